#include "common/kernel/elements.h"

#include "common/ir/dim_rule.h"
#include "common/primitives/regions.h"

#include <string.h>
#include <xxhash.h>

// Compared as bytes, up to the index's rank.
typedef struct {
    const Value *value;
    const Term *guard;
    int64_t rank;
    Affine at[MAX_RANK];
} Key;

static size_t key_bytes(const Key *key) {
    return offsetof(Key, at) + sizeof(Affine) * (size_t)key->rank;
}

static guint hash_key(const void *key) {
    return (guint)XXH3_64bits(key, key_bytes(key));
}

static gboolean keys_equal(const void *a, const void *b) {
    return key_bytes(a) == key_bytes(b) && memcmp(a, b, key_bytes(a)) == 0;
}

static Key key_of(const Value *value, const Index *index) {
    Key key = {value, index->guard, index->rank};
    memcpy(key.at, index->at, sizeof(Affine) * (size_t)index->rank);
    return key;
}

static void remember(Elements *elements, const Value *value, const Index *index, const Term *term) {
    Key key = key_of(value, index);
    g_hash_table_insert(elements->known, g_memdup2(&key, key_bytes(&key)), (void *)term);
}

Index index_of_loops(const Kernel *kernel, unsigned omitted) {
    Index index = {0};
    for (int loop = 0; loop < kernel->extents.rank; loop++)
        if (!(omitted >> loop & 1))
            index.at[index.rank++] =
                kernel->extents.at[loop] == 1 ? (Affine){0} : affine_loop(loop);
    return index;
}

static Affine address_of(Elements *elements, int buffer, const Index *index) {
    Kernel *k = elements->kernel;
    Affine address = {0};
    for (int axis = 0; axis < index->rank; axis++)
        address = affine_add(
            k, address, affine_scale(k, index->at[axis], elements->strides[buffer].at[axis], 0));
    return address;
}

static const Term *apply_elementwise(Elements *elements, Node *node, const Index *index) {
    Kernel *k = elements->kernel;
    const Term *x[3] = {0};
    for (int i = 0; i < node->operands.count; i++)
        x[i] = element_of(elements, node->operands.at[i], index);
    if (node->primitive == &prim_convert)
        return term_convert(k, x[0], node->attributes->dtype);
    if (node->primitive == &prim_bitcast)
        return term_bitcast(k, x[0], node->attributes->dtype);
    if (node->primitive != &prim_check)
        return term_apply(k, node->primitive, x);
    if (index->guard)
        x[0] = term_binary(k, &prim_bit_or, x[0], term_unary(k, &prim_bit_not, index->guard));
    return term_check(k, node, x[0], x[1]);
}

const Term *element_of(Elements *elements, const Value *value, const Index *index) {
    Key key = key_of(value, index);
    const Term *term = g_hash_table_lookup(elements->known, &key);
    if (term)
        return term;
    Node *node = value->node;
    if (!node)
        term = term_load(elements->kernel, value->type.dtype, value->index,
                         address_of(elements, value->index, index), index->guard);
    else if (node->primitive->class == CLASS_ELEMENTWISE)
        term = apply_elementwise(elements, node, index);
    else if (node->primitive->class == CLASS_ACCUMULATE)
        term = node->primitive->accumulate(elements, node, -1);
    else
        term = node->primitive->element(elements, node, index);
    remember(elements, value, index, term);
    return term;
}

const Term *element_or(Elements *elements, const Value *value, const Index *index,
                       const Term *inside, const Term *otherwise) {
    Kernel *k = elements->kernel;
    if (inside && inside->kind == TERM_CONSTANT && !inside->constant.bits)
        return otherwise;
    Index guarded = *index;
    guarded.guard = term_both(k, index->guard, inside);
    const Term *element = element_of(elements, value, &guarded);
    return inside ? term_select(k, inside, element, otherwise) : element;
}

void elements_store(Elements *elements, int buffer, const Index *index, const Term *value,
                    Combiner combiner) {
    Store store = {value, buffer, address_of(elements, buffer, index), index->guard, combiner};
    LIST_PUSH(elements->kernel->arena, &elements->kernel->stores, store);
}

static void bound_loop(Kernel *k, Cut cut) {
    if (is_cut(cut) && cut.label < k->extents.rank && k->extents.at[cut.label] > 1)
        k->bounded |= 1U << cut.label;
}

static Kernel *kernel_with_loops(Arena *arena, const Node *fusion) {
    Kernel *k = kernel_create(arena);
    k->extents = fusion->attributes->shape;
    for (int i = 0; i < fusion->attributes->axes.rank; i++)
        k->accumulating |= 1U << fusion->attributes->axes.at[i];
    for (int m = 0; m < MESH_AXES; m++)
        bound_loop(k, fusion->split.over[m]);
    for (int n = 0; n < count_block_cuts(fusion); n++)
        bound_loop(k, nth_block_cut(fusion, n));
    if (fusion->attributes->limited)
        k->bounded |= 1U << fusion->attributes->axis;
    k->buffer_count = fusion->operands.count + fusion->results.count;
    return k;
}

// `offsets` are added to the index of each result that covers all the loops.
static void store_results(Elements *elements, const Node *fusion, const Dims *offsets) {
    const Region *region = fusion->regions.at[0];
    Kernel *k = elements->kernel;
    for (int i = 0; i < region->results.count; i++) {
        const Value *result = region->results.at[i];
        int buffer = fusion->operands.count + i;
        if (result->node && result->node->primitive->class == CLASS_ACCUMULATE) {
            result->node->primitive->accumulate(elements, result->node, buffer);
            continue;
        }
        bool follows = result->type.shape.rank < k->extents.rank;
        Index index = index_of_loops(k, follows ? k->accumulating : 0);
        for (int axis = 0; axis < index.rank; axis++) {
            index.at[axis].constant += offsets->at[axis];
            if (result->type.shape.at[axis] == 1) // it may be an accumulated axis that is kept
                index.at[axis] = (Affine){0};
        }
        elements_store(elements, buffer, &index, element_of(elements, result, &index),
                       COMBINE_NONE);
    }
}

Kernel *kernel_of_fusion(Arena *arena, const Node *fusion, const Dims *strides, const Box *ranges,
                         bool combining) {
    Kernel *k = kernel_with_loops(arena, fusion);
    g_autoptr(GHashTable) known = g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
    Elements elements = {k, strides, combining, known, ranges, fusion_lookup(fusion)};
    store_results(&elements, fusion, &(Dims){0});
    return k;
}

Kernel *kernel_unrolled(Arena *arena, const Node *fusion, const Dims *strides, unsigned loops) {
    Kernel *k = kernel_with_loops(arena, fusion);
    Dims copies = k->extents;
    for (int loop = 0; loop < copies.rank; loop++)
        (loops >> loop & 1 ? &k->extents : &copies)->at[loop] = 1;
    g_autoptr(GHashTable) known = g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
    Elements elements = {k, strides, .known = known};
    Dims copy = dims_filled(copies.rank, 0);
    do
        store_results(&elements, fusion, &copy);
    while (dims_advance(&copy, &copies));
    return k;
}
