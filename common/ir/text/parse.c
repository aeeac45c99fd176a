#include "common/ir/primitive.h"
#include "common/ir/text.h"
#include "common/ir/text/scan.h"
#include "common/ir/text/words.h"
#include "common/ir/verify.h"

#include <string.h>

typedef LIST(const char *) ValueNames;

typedef struct {
    Scanner scanner;
    Program *program;
    Arena *scratch;
    GHashTable *values; // of the region being read, by name
    int depth;
    LIST(int) lines; // by node id
} Parser;

static bool parse_names(Parser *parser, ValueNames *names) {
    while (scan_accept(&parser->scanner, '%')) {
        Word word;
        if (!scan_word(&parser->scanner, &word))
            return false;
        LIST_PUSH(parser->scratch, names,
                  arena_copy(parser->scratch, word.text, strlen(word.text) + 1));
    }
    return names->count == 0 || scan_symbol(&parser->scanner, '=');
}

static bool define(Parser *parser, ValueNames names, Values values) {
    Error *error = parser->scanner.error;
    if (names.count != values.count)
        return FAIL(error, ERROR_INVALID, "%d names are given to %d values", names.count,
                    values.count);
    for (int i = 0; i < names.count; i++)
        if (!g_hash_table_insert(parser->values, (void *)names.at[i], values.at[i]))
            return FAIL(error, ERROR_INVALID, "%%%s is defined twice", names.at[i]);
    return true;
}

static bool parse_uses(Parser *parser, Arena *arena, Values *values) {
    while (scan_accept(&parser->scanner, '%')) {
        Word word;
        if (!scan_word(&parser->scanner, &word))
            return false;
        Value *value = g_hash_table_lookup(parser->values, word.text);
        if (!value)
            return FAIL(parser->scanner.error, ERROR_INVALID,
                        "%%%s is not defined earlier in this region", word.text);
        LIST_PUSH(arena, values, value);
    }
    return true;
}

static bool parse_cut(Scanner *scanner, Cut *cut) {
    *cut = (Cut){.granule = 1};
    if (!scan_count(scanner, &cut->label) ||
        (scan_accept(scanner, '/') && !scan_integer(scanner, &cut->granule)))
        return false;
    if (!scan_accept_word(scanner, "halo"))
        return true;
    int64_t *fields[] = {&cut->halo.granules, &cut->halo.low, &cut->halo.high, &cut->halo.divisor};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        if (!scan_symbol(scanner, i == 0 ? '(' : ',') || !scan_integer(scanner, fields[i]))
            return false;
    return scan_symbol(scanner, ')');
}

static bool parse_mesh_axis(Scanner *scanner, Layout *layout, int mesh_axis) {
    if (scan_accept_word(scanner, "split")) {
        layout->kind = layout->kind == LAYOUT_PARTIAL ? LAYOUT_PARTIAL : LAYOUT_SPLIT;
        return scan_symbol(scanner, '(') && parse_cut(scanner, &layout->over[mesh_axis]) &&
               scan_symbol(scanner, ')');
    }
    if (layout->kind != LAYOUT_PARTIAL && scan_accept_word(scanner, "partial")) {
        layout->kind = LAYOUT_PARTIAL;
        layout->partial[mesh_axis] = true;
        return scan_symbol(scanner, '(') && scan_combiner(scanner, &layout->combiner) &&
               scan_symbol(scanner, ')');
    }
    scan_accept_word(scanner, "replicated");
    return true;
}

static bool parse_layout(Scanner *scanner, Layout *layout) {
    if (scan_accept_word(scanner, "worker")) {
        *layout = layout_pinned(0);
        return scan_symbol(scanner, '(') && scan_count(scanner, &layout->pin.worker) &&
               scan_symbol(scanner, ')');
    }
    if (!scan_accept_word(scanner, "mesh"))
        return parse_mesh_axis(scanner, layout, 0);
    return scan_symbol(scanner, '(') && scan_count(scanner, &layout->columns) &&
           scan_symbol(scanner, ',') && parse_mesh_axis(scanner, layout, 0) &&
           scan_symbol(scanner, ',') && parse_mesh_axis(scanner, layout, 1) &&
           scan_symbol(scanner, ')');
}

static bool parse_place(Scanner *scanner, Place *place) {
    if (!scan_accept(scanner, '@'))
        return true;
    int space;
    if (!scan_choice(scanner, space_words, SPACE_COUNT, &space))
        return false;
    place->space = (Space)space;
    return scan_symbol(scanner, '+') && scan_integer(scanner, &place->offset);
}

static bool parse_description(Scanner *scanner, Value *value) {
    return scan_type(scanner, &value->type) && parse_layout(scanner, &value->layout) &&
           parse_place(scanner, &value->place);
}

static bool parse_port(Scanner *scanner, Port *port) {
    int kind;
    if (!scan_choice(scanner, port_kind_words, PORT_KIND_COUNT, &kind))
        return false;
    port->kind = (PortKind)kind;
    if (scan_peek(scanner) == '"' && !scan_string(scanner, &port->name))
        return false;
    if (scan_accept_word(scanner, "axis") &&
        !(scan_symbol(scanner, '=') && scan_count(scanner, &port->axis)))
        return false;
    port->pinned = scan_accept_word(scanner, "pinned");
    return true;
}

static bool parse_attribute(Scanner *scanner, const AttributeField *field, Attributes *attributes) {
    void *value = (char *)attributes + field->offset;
    if (field->kind != ATTRIBUTE_FLAG && !scan_symbol(scanner, '='))
        return false;
    switch (field->kind) {
    case ATTRIBUTE_DTYPE:
        return scan_dtype(scanner, value);
    case ATTRIBUTE_COMBINER:
        return scan_combiner(scanner, value);
    case ATTRIBUTE_INTEGER:
        return scan_integer(scanner, value);
    case ATTRIBUTE_DIMS:
        return scan_dims(scanner, value);
    case ATTRIBUTE_TENSOR:
        return scan_tensor(scanner, value);
    case ATTRIBUTE_TEXT:
        return scan_string(scanner, value);
    case ATTRIBUTE_FLAG:
        *(bool *)value = true;
    }
    return true;
}

static bool parse_pin(Scanner *scanner, Pin *pin) {
    pin->is_set = true;
    return scan_symbol(scanner, '=') && scan_count(scanner, &pin->worker);
}

static bool parse_sheet(Scanner *scanner, Sheets *sheets) {
    int label;
    if (!scan_symbol(scanner, '=') || !scan_count(scanner, &label))
        return false;
    sheets->labels[sheets->count++] = (int8_t)MIN(label, INT8_MAX);
    return true;
}

// One attribute or annotation.
static bool parse_setting(Scanner *scanner, Node *node, Attributes *attributes) {
    for (int i = 0; i < attribute_field_count; i++)
        if (scan_accept_word(scanner, attribute_fields[i].name))
            return parse_attribute(scanner, &attribute_fields[i], attributes);
    if (scan_accept_word(scanner, "split"))
        return scan_symbol(scanner, '=') && parse_cut(scanner, &node->split.over[0]);
    if (scan_accept_word(scanner, "across"))
        return scan_symbol(scanner, '=') && parse_cut(scanner, &node->split.over[1]);
    if (scan_accept_word(scanner, "columns"))
        return scan_symbol(scanner, '=') && scan_count(scanner, &node->split.columns);
    if (scan_accept_word(scanner, "worker"))
        return parse_pin(scanner, &node->split.pin);
    if (scan_accept_word(scanner, "task"))
        return parse_pin(scanner, &node->origin.pin);
    if (scan_accept_word(scanner, "block"))
        return scan_symbol(scanner, '=') && parse_cut(scanner, &node->block);
    if (node->sheets.count < MOST_SHEET_LABELS && scan_accept_word(scanner, "sheet"))
        return parse_sheet(scanner, &node->sheets);
    if (scan_accept_word(scanner, "node"))
        return scan_symbol(scanner, '=') && scan_string(scanner, &node->origin.name);
    if (scan_accept_word(scanner, "op"))
        return scan_symbol(scanner, '=') && scan_string(scanner, &node->origin.op);
    return scan_expected(scanner, "an attribute");
}

static bool parse_settings(Parser *parser, Node *node) {
    Attributes attributes = no_attributes;
    while (g_ascii_isalpha(scan_peek(&parser->scanner)))
        if (!parse_setting(&parser->scanner, node, &attributes))
            return false;
    if (!attributes_equal(&attributes, &no_attributes))
        node->attributes = arena_copy(parser->program->arena, &attributes, sizeof attributes);
    return true;
}

static bool parse_results(Parser *parser, Node *node) {
    if (!scan_accept(&parser->scanner, ':'))
        return true;
    do {
        if (!parse_description(&parser->scanner, node_add_result(parser->program, node, (Type){0})))
            return false;
    } while (scan_accept(&parser->scanner, ','));
    return true;
}

static bool infer_results(Parser *parser, Node *node) {
    int count = MAX(node_count_results(node), 0);
    g_autofree Type *types = g_new0(Type, count + 1);
    if (!node_infer(node, types, parser->scanner.error))
        return false;
    for (int i = 0; i < count; i++)
        node_add_result(parser->program, node, types[i]);
    return true;
}

static bool parse_definition(Parser *parser, Region *region);

static bool parse_region_body(Parser *parser, Region *region) {
    Scanner *scanner = &parser->scanner;
    if (!scan_line_end(scanner))
        return false;
    while (!scan_accept_word(scanner, "return"))
        if (!parse_definition(parser, region) || !scan_line_end(scanner))
            return false;
    return parse_uses(parser, parser->program->arena, &region->results) && scan_line_end(scanner) &&
           scan_symbol(scanner, '}');
}

static bool parse_region(Parser *parser, Node *node) {
    if (parser->depth == MAX_REGION_DEPTH)
        return FAIL(parser->scanner.error, ERROR_INVALID, "regions nest more than %d deep",
                    MAX_REGION_DEPTH);
    Region *region = region_create(parser->program);
    LIST_PUSH(parser->program->arena, &node->regions, region);
    GHashTable *outer = parser->values;
    g_autoptr(GHashTable) inner = g_hash_table_new(g_str_hash, g_str_equal);
    parser->values = inner;
    parser->depth++;
    bool ok = parse_region_body(parser, region);
    parser->depth--;
    parser->values = outer;
    return ok;
}

static bool parse_node(Parser *parser, Region *region, ValueNames names) {
    Scanner *scanner = &parser->scanner;
    Word word;
    if (!scan_word(scanner, &word))
        return false;
    const Primitive *primitive = primitive_find(word.text);
    if (!primitive)
        return FAIL(scanner->error, ERROR_INVALID, "there is no primitive '%s'", word.text);
    Node *node = node_create(parser->program, primitive, NULL, NO_VALUES, (Origin){0});
    LIST_PUSH(parser->scratch, &parser->lines, scanner->line);
    LIST_PUSH(parser->program->arena, &region->nodes, node);
    if (!parse_uses(parser, parser->program->arena, &node->operands) ||
        !parse_settings(parser, node) || !parse_results(parser, node))
        return false;
    while (scan_accept(scanner, '{'))
        if (!parse_region(parser, node))
            return false;
    if (node->results.count == 0 && names.count > 0 && !infer_results(parser, node))
        return false;
    return define(parser, names, node->results);
}

static bool parse_definition(Parser *parser, Region *region) {
    Scanner *scanner = &parser->scanner;
    ValueNames names = {0};
    if (!parse_names(parser, &names))
        return false;
    bool is_main = region == parser->program->main;
    if (!scan_accept_word(scanner, is_main ? "input" : "parameter"))
        return parse_node(parser, region, names);
    Port port = {0};
    if (is_main && !parse_port(scanner, &port))
        return false;
    Value *value = is_main ? program_add_input(parser->program, port, (Type){0})
                           : region_add_parameter(parser->program, region, (Type){0});
    return scan_symbol(scanner, ':') && parse_description(scanner, value) &&
           define(parser, names, VALUES(value));
}

static bool parse_output(Parser *parser) {
    Port port = {0};
    Values values = {0};
    if (!parse_port(&parser->scanner, &port) || !parse_uses(parser, parser->scratch, &values))
        return false;
    if (values.count != 1)
        return FAIL(parser->scanner.error, ERROR_INVALID, "an output takes one value");
    program_add_output(parser->program, port, values.at[0]);
    return true;
}

static bool parse_total(Scanner *scanner, const char *name, int64_t *bytes) {
    return !scan_accept_word(scanner, name) ||
           (scan_symbol(scanner, '=') && scan_integer(scanner, bytes));
}

static bool parse_totals(Scanner *scanner, Program *program) {
    if (scan_accept_word(scanner, "workers") &&
        !(scan_symbol(scanner, '=') && scan_count(scanner, &program->workers)))
        return false;
    return parse_total(scanner, "private", &program->private_bytes) &&
           parse_total(scanner, "window", &program->window_bytes) &&
           parse_total(scanner, "block", &program->block_bytes) && scan_line_end(scanner);
}

static bool parse_program(Parser *parser) {
    Scanner *scanner = &parser->scanner;
    scan_skip_empty_lines(scanner);
    if (scan_accept_word(scanner, "program") && !parse_totals(scanner, parser->program))
        return false;
    while (scan_peek(scanner) != '\0') {
        bool ok = scan_accept_word(scanner, "output")
                      ? parse_output(parser)
                      : parse_definition(parser, parser->program->main);
        if (!ok || !scan_line_end(scanner))
            return false;
    }
    return true;
}

Program *program_from_text(const char *text, Error *error) {
    g_autoptr(Program) program = program_create();
    g_autoptr(Arena) scratch = arena_create();
    g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
    Parser parser = {
        {text, text + strlen(text), 1, program->arena, error}, program, scratch, values};
    if (!parse_program(&parser)) {
        error_add_context(error, "line %d", parser.scanner.line);
        return NULL;
    }
    const Node *culprit;
    if (!program_verify_locating(program, &culprit, error)) {
        if (culprit)
            error_add_context(error, "line %d", parser.lines.at[culprit->id]);
        error->code = ERROR_INVALID;
        return NULL;
    }
    return g_steal_pointer(&program);
}
