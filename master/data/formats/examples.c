#include "master/data/formats/examples.h"

#include "master/data/formats/example_wire.h"

#include <inttypes.h>
#include <stdlib.h>

// What one example has of a feature.
typedef struct {
    Stored stored;
    int64_t count; // -1 if it lacks the feature
} Found;

typedef struct {
    Bytes key;
    Found *found; // for each example
} Slot;

// The keys that are wanted, in the order of compare_slots.
typedef struct {
    Slot *at;
    size_t count;
    int64_t example;
} Slots;

typedef struct {
    const Feature *feature;
    Dims batch; // the examples' shape
    int64_t count;
    Found *found; // for each example
    int64_t total;
    int64_t longest;
    Run *run;
    Error *error;
} Parse;

static int compare_slots(const void *a, const void *b) {
    Bytes left = ((const Slot *)a)->key, right = ((const Slot *)b)->key;
    if (left.length != right.length)
        return left.length < right.length ? -1 : 1;
    return memcmp(left.data, right.data, left.length);
}

static Slot *slot_for(const Slots *slots, Bytes key) {
    return bsearch(&(Slot){key}, slots->at, slots->count, sizeof(Slot), compare_slots);
}

static Stored *stored_for(void *context, Bytes key) {
    const Slots *slots = context;
    Slot *slot = slot_for(slots, key);
    return slot ? &slot->found[slots->example].stored : NULL;
}

static bool index_examples(Arena *arena, Features features, const Strings *examples, Slots *slots,
                           Error *error) {
    int64_t count = strings_count(examples);
    Tensor *room =
        tensor_create(arena, (Type){DTYPE_U8, DIMS(features.count, count, sizeof(Found))}, error);
    if (!room)
        return false;
    *slots = (Slots){ARENA_ARRAY(arena, Slot, features.count), (size_t)features.count};
    for (int i = 0; i < features.count; i++)
        slots->at[i] = (Slot){features.at[i].key, (Found *)room->data + i * count};
    qsort(slots->at, slots->count, sizeof(Slot), compare_slots);
    for (; slots->example < count; slots->example++)
        if (!example_read(examples->at[slots->example], stored_for, slots))
            return FAIL(error, ERROR_INVALID, "example %" PRId64 " is not a serialised tf.Example",
                        slots->example);
    return true;
}

static const char *dtype_text(DType dtype) {
    return dtype ? dtype_name(dtype) : "string";
}

static bool count_values(Parse *parse, Found *found) {
    found->count = -1;
    if (!found->stored.exists)
        return true;
    if (found->stored.dtype != parse->feature->dtype)
        return FAIL(parse->error, ERROR_INVALID, "it is %s, and not %s",
                    dtype_text(found->stored.dtype), dtype_text(parse->feature->dtype));
    found->count = stored_values(&found->stored, NULL);
    parse->total += found->count;
    parse->longest = MAX(parse->longest, found->count);
    return found->count >= 0 || FAIL(parse->error, ERROR_INVALID, "its values are malformed");
}

// NULL on failure.
static void *add_column(const Parse *parse, DType dtype, Dims shape) {
    Column column = {dtype, false, shape};
    if (!column_allocate(parse->run->object.arena, &column, 1, parse->error))
        return NULL;
    run_add(parse->run, column);
    return column.cells;
}

static char *put(const Parse *parse, char *into, Found found) {
    if (found.count <= 0)
        return into;
    stored_values(&found.stored, into);
    if (parse->feature->dtype)
        return into + found.count * dtype_bytes(parse->feature->dtype);
    for (Bytes *text = (Bytes *)into; text < (Bytes *)into + found.count; text++)
        *text = bytes_copy(parse->run->object.arena, text->data, text->length);
    return into + (size_t)found.count * sizeof(Bytes);
}

static bool add_values(const Parse *parse) {
    char *into = add_column(parse, parse->feature->dtype, DIMS(parse->total));
    for (int64_t i = 0; into && i < parse->count; i++)
        into = put(parse, into, parse->found[i]);
    return into != NULL;
}

static bool give_sparse(const Parse *parse) {
    int rank = parse->batch.rank + 1;
    int64_t *indices = add_column(parse, DTYPE_I64, DIMS(parse->total, rank));
    for (int64_t i = 0; indices && i < parse->count; i++) {
        for (int64_t j = 0; j < parse->found[i].count; j++, indices += rank) {
            indices[0] = i;
            indices[rank - 1] = j;
        }
    }
    int64_t *shape = indices && add_values(parse) ? add_column(parse, DTYPE_I64, DIMS(rank)) : NULL;
    if (!shape)
        return false;
    shape[0] = parse->count;
    shape[rank - 1] = parse->longest;
    return true;
}

static bool give_ragged(const Parse *parse) {
    Type type = {parse->feature->split_dtype, DIMS(parse->count + 1)};
    Tensor splits = {type, add_values(parse) ? add_column(parse, type.dtype, type.shape) : NULL};
    Scalar end = {0};
    for (int64_t i = 0; splits.data && i < parse->count; i++) {
        end.integer += MAX(parse->found[i].count, 0);
        tensor_set(&splits, i + 1, end);
    }
    return splits.data != NULL;
}

static bool give_dense(const Parse *parse) {
    const Feature *feature = parse->feature;
    Dims shape = feature->shape;
    bool is_padded = shape.rank > 0 && shape.at[0] < 0;
    int64_t unit = dims_product(dims_slice(shape, is_padded, shape.rank));
    if (is_padded)
        shape.at[0] = parse->longest / MAX(unit, 1);
    Column fallback = feature->fallback;
    char *into = add_column(parse, feature->dtype, dims_join(parse->batch, shape));
    if (!into || !column_copy(parse->run->object.arena, &fallback, 1, parse->error))
        return false;
    size_t bytes = column_element_bytes(&fallback);
    for (int64_t i = 0, each = dims_product(shape); i < parse->count; i++) {
        int64_t count = parse->found[i].count;
        if (!is_padded && count < 0 && bytes == 0 && each > 0)
            return FAIL(parse->error, ERROR_INVALID,
                        "it is required, but example %" PRId64 " lacks it", i);
        if (count >= 0 && (is_padded && unit > 0 ? count % unit != 0 : count != each))
            return FAIL(parse->error, ERROR_INVALID,
                        "example %" PRId64 " has %" PRId64 " values, which do not fit the shape %s",
                        i, count, partial_shape_text((PartialShape){true, feature->shape}).text);
        into = put(parse, into, parse->found[i]);
        int64_t fills = is_padded ? each - MAX(count, 0) : count < 0;
        for (int64_t fill = 0; fill < fills; fill++)
            into = mempcpy(into, fallback.cells, bytes);
    }
    return true;
}

static bool give(Parse *parse) {
    for (int64_t i = 0; i < parse->count; i++)
        if (!count_values(parse, &parse->found[i]))
            return FAIL_IN(parse->error, "example %" PRId64, i);
    FeatureLayout layout = parse->feature->layout;
    return (layout == FEATURE_DENSE    ? give_dense
            : layout == FEATURE_SPARSE ? give_sparse
                                       : give_ragged)(parse);
}

Run **examples_parse(Arena *arena, Features features, const Strings *examples, Error *error) {
    if (examples->shape.rank > 1) {
        error_set(error, ERROR_INVALID, "the examples must be a scalar or a vector, not %s",
                  dims_text(examples->shape).text);
        return NULL;
    }
    g_autoptr(Arena) scratch = arena_create();
    int64_t count = strings_count(examples);
    Slots slots;
    if (!index_examples(scratch, features, examples, &slots, error))
        return NULL;
    Run **runs = ARENA_ARRAY(arena, Run *, features.count);
    for (int i = 0; i < features.count; i++) {
        runs[i] = object_leave(arena, run_create(1));
        Found *found = slot_for(&slots, features.at[i].key)->found;
        Parse parse = {&features.at[i], examples->shape, count, found, .run = runs[i], error};
        if (!give(&parse)) {
            error_add_context(error, "feature '%.200s'", features.at[i].key.data);
            return NULL;
        }
    }
    return runs;
}
