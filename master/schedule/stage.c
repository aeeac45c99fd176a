// Each node joins the groups of its operands wherever they share a course and that is predicted
// to be faster. A group that is best run in several blocks becomes a stage.
#include "common/base/numbers.h"
#include "common/primitives/primitives.h"
#include "master/partition/cost.h"
#include "master/schedule/blocking.h"
#include "master/schedule/schedule.h"

#include <math.h>

enum {
    MOST_BUFFERS = 320, // summed over a group's nodes; bounds the time that pricing it takes
    MOST_OPERANDS = 32,
    LARGE_BLOCK_BYTES = 1 << 20,
    VAST_BYTES = 4 << 20,
    SMALL_VALUE_BYTES = 8 * 1024, // stays in the first-level cache without blocking
};

// Accepts a merge that changes nothing, such as with a view, for what it may lead to.
static const double TOLERANCE = 1.0001;
// Sheets gain most once all that reads their largest values has joined.
static const double WITH_SHEETS = 1.01;
static const double LOSS_OF_SHEETS = 0.95;
static const double DIVIDED_PRODUCT_SECONDS = 4e-6;

typedef struct {
    LIST(Course) courses; // with no sheets
    Course best;
    Blocking blocking;
} Courses;

typedef struct {
    Grouping grouping;
    const Target *target;
    int *labels;    // by node id: scratch for comparing two courses
    bool *waits;    // by node id: it has yet to try its operands' groups
    bool is_shared; // the region at hand; see Course
} Stager;

static bool can_run_in_blocks(const Node *node, const DimRule *rule) {
    const Primitive *primitive = node->primitive;
    return (primitive == &prim_fusion || primitive == &prim_concatenate ||
            primitive->class == CLASS_ROUTINE || primitive->class == CLASS_VIEW) &&
           dims_find(rule->extents, 0) < 0;
}

static void price_course(Stager *stager, Courses *courses, Course course, const Group *a,
                         const Group *b) {
    Blocking blocking = best_blocking(&stager->grouping, &course, a, b, stager->target);
    if (courses->courses.count == 0 || blocking.seconds < courses->blocking.seconds) {
        courses->best = course;
        courses->blocking = blocking;
    }
}

static void add_course(Stager *stager, Courses *courses, Course course, const Group *a,
                       const Group *b) {
    course.is_shared = stager->is_shared;
    price_course(stager, courses, course, a, b);
    LIST_PUSH(stager->grouping.arena, &courses->courses, course);
}

// Where one label alone leaves blocks too large for the cache.
static void try_sheets(Stager *stager, Courses *courses, const Group *a, const Group *b) {
    if (courses->blocking.block_bytes < LARGE_BLOCK_BYTES && !stager->target->distort)
        return;
    for (int i = 0; i < courses->courses.count; i++) {
        Course course = courses->courses.at[i];
        for (int outer = 0; outer < courses->courses.count; outer++)
            if (add_sheets(&stager->grouping, &course, &courses->courses.at[outer]))
                price_course(stager, courses, course, a, b);
    }
}

// NULL if it has none.
static Courses *courses_of_node(Stager *stager, Node *node) {
    Arena *arena = stager->grouping.arena;
    const Member *member = &stager->grouping.members[node->id];
    Courses *courses = ARENA_NEW(arena, Courses);
    for (int label = 0; label < member->rule->extents.rank; label++) {
        if (!can_run_in_blocks(node, member->rule) || !label_is_divisible(member->rule, label) ||
            member->rule->addressed >> label & 1)
            continue;
        Course course = {.units = member->rule->extents.at[label]};
        LIST_PUSH(arena, &course.strands, ((Strand){node, label}));
        add_course(stager, courses, course, member->group, NULL);
    }
    return courses->courses.count > 0 ? courses : NULL;
}

// Whether a worker makes just the range of an operand's axis that it reads. Blocks are counted
// from the start of that range.
static bool same_ranges(const Grouping *grouping, const Node *reader, int operand, int axis) {
    const DimRule *rule = grouping->members[reader->id].rule;
    Split made = split_for_layout(reader->operands.at[operand]->layout);
    Split read = split_for_layout(operand_layout(reader, rule, reader->split, operand));
    int m = split_mesh_axis(made, axis);
    return m == split_mesh_axis(read, axis) &&
           (m < 0 || (made.columns == read.columns && cuts_equal(made.over[m], read.over[m])));
}

// Whether each value that `readers` takes from `makers` comes in the blocks that it is wanted in.
static bool blocks_pass(const Stager *stager, const Course *readers, const Group *makers) {
    const Grouping *grouping = &stager->grouping;
    for (int s = 0; s < readers->strands.count; s++) {
        Strand reader = readers->strands.at[s];
        for (int i = 0; i < reader.node->operands.count; i++) {
            const Value *value = reader.node->operands.at[i];
            if (group_making(grouping, value) != makers)
                continue;
            int made =
                axis_with_label(&grouping->members[value->node->id].rule->results[value->index],
                                stager->labels[value->node->id]);
            int read = axis_with_label(&grouping->members[reader.node->id].rule->operands[i],
                                       reader.label);
            if (made < 0 || made != read || !same_ranges(grouping, reader.node, i, read))
                return false;
        }
    }
    return true;
}

static void try_courses(Stager *stager, Courses *merged, const Group *groups[2],
                        const Course *pair[2]) {
    Course joined = {.units = greatest_common_divisor(pair[0]->units, pair[1]->units)};
    if (joined.units == 1)
        return;
    for (int side = 0; side < 2; side++)
        for (int s = 0; s < pair[side]->strands.count; s++)
            stager->labels[pair[side]->strands.at[s].node->id] = pair[side]->strands.at[s].label;
    if (!blocks_pass(stager, pair[0], groups[1]) || !blocks_pass(stager, pair[1], groups[0]))
        return;
    for (int side = 0; side < 2; side++)
        for (int s = 0; s < pair[side]->strands.count; s++)
            LIST_PUSH(stager->grouping.arena, &joined.strands, pair[side]->strands.at[s]);
    add_course(stager, merged, joined, groups[0], groups[1]);
}

static bool has_sheets(const Courses *courses) {
    return courses->best.strands.at[0].sheets.count > 0;
}

static int count_buffers(const Group *group) {
    int count = 0;
    for (int m = 0; m < group->members.count; m++)
        count += group->members.at[m]->operands.count + group->members.at[m]->results.count;
    return count;
}

static bool is_too_small(const Stager *stager, const Value *value) {
    return layout_bytes(value->type, value->layout, stager->target->workers) < SMALL_VALUE_BYTES &&
           !stager->target->distort;
}

static void try_merge(Stager *stager, const Node *node, const Value *operand, const Node *latest) {
    Grouping *grouping = &stager->grouping;
    Group *own = grouping->members[node->id].group;
    Group *other = group_making(grouping, operand);
    if (!other || other == own || !other->state ||
        count_buffers(own) + count_buffers(other) > MOST_BUFFERS || is_too_small(stager, operand) ||
        !groups_can_merge(grouping, own, other, latest))
        return;
    const Courses *first = other->state;
    const Courses *second = own->state;
    Courses *merged = ARENA_NEW(grouping->arena, Courses);
    for (int a = 0; a < first->courses.count; a++)
        for (int b = 0; b < second->courses.count; b++)
            try_courses(stager, merged, (const Group *[]){other, own},
                        (const Course *[]){&first->courses.at[a], &second->courses.at[b]});
    try_sheets(stager, merged, other, own);
    if (merged->courses.count == 0)
        return;
    bool loses_sheets = (has_sheets(first) || has_sheets(second)) && !has_sheets(merged);
    double tolerance = loses_sheets ? LOSS_OF_SHEETS : has_sheets(merged) ? WITH_SHEETS : TOLERANCE;
    if (merged->blocking.seconds > (first->blocking.seconds + second->blocking.seconds) * tolerance)
        return;
    groups_merge(grouping, other, own);
    other->state = merged;
}

// Attention's scores over a long sequence are many times their factors.
static int64_t vast_growth(const Node *product) {
    return MAX(VAST_BYTES, type_bytes(node_result(product)->type) / 4 * 3);
}

// Such a node is better done next to its reader than next to its operand's maker, if not both.
static bool only_spreads(const Node *node) {
    int64_t growth = 0;
    for (int i = 0; i < node->results.count; i++)
        growth += type_bytes(node->results.at[i]->type);
    for (int i = 0; i < node->operands.count && growth > 0; i++)
        growth -= type_bytes(operand_type(node, i));
    return node->primitive == &prim_fusion && growth > (is_product(node) ? vast_growth(node) : 0);
}

// The node joins its operands' groups, and then so do those of their makers that have waited.
static void join_operands(Stager *stager, const Node *node, const Node *latest) {
    stager->waits[node->id] = false;
    bool has_courses = stager->grouping.members[node->id].group->state;
    // Twice, since one merge can remove the cycle that stopped another.
    int tries = has_courses && node->operands.count <= MOST_OPERANDS ? 2 * node->operands.count : 0;
    for (int i = 0; i < tries / 2; i++) {
        const Node *maker = node->operands.at[i]->node;
        if (maker && stager->waits[maker->id] && is_product(maker))
            try_merge(stager, node, node->operands.at[i], latest);
    }
    for (int i = 0; i < tries; i++)
        try_merge(stager, node, node->operands.at[i % node->operands.count], latest);
    for (int i = 0; i < node->operands.count; i++) {
        const Node *maker = node->operands.at[i]->node;
        if (maker && stager->waits[maker->id])
            join_operands(stager, maker, latest);
    }
}

static const Courses *final_courses(Stager *stager, const Group *group) {
    const Courses *courses = group->state;
    bool has_view = false;
    for (int m = 0; m < group->members.count; m++)
        has_view |= group->members.at[m]->primitive->class == CLASS_VIEW;
    if (!courses || !has_view)
        return courses;
    Courses *final = ARENA_NEW(stager->grouping.arena, Courses);
    for (int i = 0; i < courses->courses.count; i++) {
        Course course = courses->courses.at[i];
        course.is_final = true;
        add_course(stager, final, course, group, NULL);
    }
    try_sheets(stager, final, group, NULL);
    return final;
}

static Node *outline_stage(void *context, const Group *group) {
    Stager *stager = context;
    const Courses *courses = final_courses(stager, group);
    if (!courses || courses->blocking.blocks == 1)
        return NULL;
    const Course *course = &courses->best;
    for (int s = 0; s < course->strands.count; s++) {
        Strand strand = course->strands.at[s];
        int64_t extent = stager->grouping.members[strand.node->id].rule->extents.at[strand.label];
        strand.node->block =
            (Cut){strand.label, courses->blocking.block_units * (extent / course->units)};
        strand.node->sheets = strand.sheets;
    }
    Attributes attributes = {.count = courses->blocking.blocks_per_cell};
    return group_outline(&stager->grouping, group, &prim_stage, &attributes);
}

// In a loop around a product that the threads will divide, keeping other work on one saves nothing.
static bool surrounds_divided_product(const Stager *stager, const Region *region) {
    for (int n = 0; region != stager->grouping.program->main && n < region->nodes.count; n++) {
        const Node *node = region->nodes.at[n];
        const DimRule *rule = stager->grouping.members[node->id].rule;
        if (node->primitive == &prim_fusion && is_product(node) &&
            arithmetic_seconds(node, rule) >= DIVIDED_PRODUCT_SECONDS)
            return true;
    }
    return false;
}

static void stage_region(Region *region, void *context) {
    Stager *stager = context;
    grouping_enter(&stager->grouping, region);
    stager->is_shared = surrounds_divided_product(stager, region);
    for (int n = 0; n < region->nodes.count; n++) {
        Node *node = region->nodes.at[n];
        Group *group = stager->grouping.members[node->id].group;
        group->state = courses_of_node(stager, node);
        // A view goes with what it views.
        const Node *viewed =
            node->primitive->class == CLASS_VIEW ? node->operands.at[0]->node : NULL;
        stager->waits[node->id] = viewed ? stager->waits[viewed->id] : only_spreads(node);
        if (!stager->waits[node->id])
            join_operands(stager, node, node);
    }
    for (int n = region->nodes.count - 1; n >= 0; n--)
        if (stager->waits[region->nodes.at[n]->id])
            join_operands(stager, region->nodes.at[n], region->nodes.at[region->nodes.count - 1]);
    grouping_leave(&stager->grouping, region, outline_stage, stager);
}

bool form_stages(Program *program, const Target *target, Error *error G_GNUC_UNUSED) {
    g_autoptr(Arena) arena = arena_create();
    Stager stager = {grouping_create(arena, program), target,
                     ARENA_ARRAY(arena, int, program->node_count),
                     ARENA_ARRAY(arena, bool, program->node_count)};
    for_each_region(program->main, stage_region, &stager);
    return true;
}
