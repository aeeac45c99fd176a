#include "master/optimise/optimise.h"
#include "master/optimise/rules/rules.h"

bool fold_constants(Program *program, Error *error) {
    static const Rule *const tables[] = {folding_rules, decided_control_rules, NULL};
    return apply_rules(program, (RuleSet){.tables = tables}, error);
}

bool simplify(Program *program, Error *error) {
    // Later rules may assume that no tensor is empty. Folding comes after the rules that make
    // constants smaller first.
    static const Rule *const tables[] = {
        empty_rules,   arithmetic_rules, broadcast_rules,       reshape_rules, slice_rules,
        folding_rules, check_rules,      decided_control_rules, region_rules,  counted_loop_rules,
        NULL,
    };
    return apply_rules(program, (RuleSet){.tables = tables}, error);
}
