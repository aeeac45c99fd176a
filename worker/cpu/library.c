#include "worker/cpu/library.h"

#include "common/base/memory.h"
#include "common/base/numbers.h"

#include <dnnl_debug.h>
#include <stdlib.h>
#include <string.h>

// The library's handles on one thread's buffers.
typedef struct {
    dnnl_stream_t stream;
    dnnl_memory_t roles[ROLE_COUNT];
    dnnl_memory_t plain_weights;
    dnnl_memory_t scratch;
} Handles;

typedef struct {
    Form form;
    dnnl_primitive_t primitive;
    dnnl_primitive_t packer; // NULL if the weights are read as they lie
    dnnl_memory_desc_t packed;
    int64_t scratch_bytes;
    Handles *threads;
} Variant;

typedef struct {
    const Variant *variant;
    int64_t offset;
    void *data;
} Pack;

typedef struct {
    const Variant *variant;
    void *packed; // NULL unless the weights are packed once
    int64_t offsets[ROLE_COUNT];
    int64_t repeats;
    int64_t steps[ROLE_COUNT];
} Part;

typedef struct {
    Arena *arena;
    const Library *library;
    const Job *job;
    dnnl_engine_t engine;
    LIST(Variant *) variants;
    LIST(Pack) packs;
    Part *parts;
} Product;

void piece_set_memory(Piece *piece, const Job *job, int role, const Box *box, Dims order) {
    const Dims *strides = &job->strides[role];
    Dims sizes = dims_pick(box_shape(box), order);
    Dims steps = dims_pick(*strides, order);
    dnnl_memory_desc_init_by_strides(&piece->form.memory[role], order.rank, sizes.at, dnnl_f32,
                                     steps.at);
    for (int axis = 0; axis < box->rank; axis++)
        piece->offsets[role] += box->at[axis].start * strides->at[axis];
}

static bool succeeded(dnnl_status_t status, Error *error) {
    return status == dnnl_success ||
           FAIL(error, status == dnnl_out_of_memory ? ERROR_EXHAUSTED : ERROR_INTERNAL,
                "oneDNN refuses the product: %s", dnnl_status2str(status));
}

#define DEFINE_RELEASE(kind)                                                                       \
    static void release_##kind(void *handle) {                                                     \
        dnnl_##kind##_destroy(handle);                                                             \
    }

DEFINE_RELEASE(engine)
DEFINE_RELEASE(stream)
DEFINE_RELEASE(memory)
DEFINE_RELEASE(primitive)
DEFINE_RELEASE(primitive_desc)
DEFINE_RELEASE(primitive_attr)
DEFINE_RELEASE(post_ops)

// Makes a library object that the arena owns. The handle is the first of the call's arguments.
#define CREATE(p, error, kind, function, handle, ...)                                              \
    (succeeded(function((handle), ##__VA_ARGS__), (error)) &&                                      \
     (arena_adopt((p)->arena, *(handle), release_##kind), true))

static bool create_attributes(Product *p, dnnl_primitive_attr_t *attributes, Error *error) {
    dnnl_post_ops_t sum;
    return CREATE(p, error, primitive_attr, dnnl_primitive_attr_create, attributes) &&
           succeeded(
               dnnl_primitive_attr_set_scratchpad_mode(*attributes, dnnl_scratchpad_mode_user),
               error) &&
           (!p->job->combining ||
            (CREATE(p, error, post_ops, dnnl_post_ops_create, &sum) &&
             succeeded(dnnl_post_ops_append_sum(sum, 1), error) &&
             succeeded(dnnl_primitive_attr_set_post_ops(*attributes, sum), error)));
}

static bool create_handles(Product *p, const Variant *v, const dnnl_memory_desc_t *scratch,
                           Handles *h, Error *error) {
    const dnnl_memory_desc_t *memory = v->form.memory;
    const dnnl_memory_desc_t *layouts[] = {&memory[SOURCE], &v->packed, &memory[TARGET],
                                           &memory[WEIGHTS], scratch};
    dnnl_memory_t *handles[] = {&h->roles[SOURCE], &h->roles[WEIGHTS], &h->roles[TARGET],
                                &h->plain_weights, &h->scratch};
    for (size_t i = 0; i < G_N_ELEMENTS(handles); i++)
        if (!CREATE(p, error, memory, dnnl_memory_create, handles[i], layouts[i], p->engine,
                    DNNL_MEMORY_NONE))
            return false;
    return CREATE(p, error, stream, dnnl_stream_create, &h->stream, p->engine,
                  dnnl_stream_default_flags);
}

static bool create_packer(Product *p, Variant *v, Error *error) {
    dnnl_primitive_desc_t description;
    return dnnl_memory_desc_equal(&v->packed, &v->form.memory[WEIGHTS]) ||
           (CREATE(p, error, primitive_desc, dnnl_reorder_primitive_desc_create, &description,
                   &v->form.memory[WEIGHTS], p->engine, &v->packed, p->engine, NULL) &&
            CREATE(p, error, primitive, dnnl_primitive_create, &v->packer, description));
}

static bool create_variant(Product *p, Variant *v, Error *error) {
    Form wanted = v->form;
    const dnnl_memory_desc_t *plain = &v->form.memory[WEIGHTS];
    if (p->library->always_packs || p->job->constant[WEIGHTS])
        dnnl_memory_desc_init_by_tag(&wanted.memory[WEIGHTS], plain->ndims, plain->dims, dnnl_f32,
                                     dnnl_format_tag_any);
    Operation operation;
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t description;
    if (!succeeded(p->library->describe(p->job, &wanted, &operation), error) ||
        !create_attributes(p, &attributes, error) ||
        !CREATE(p, error, primitive_desc, dnnl_primitive_desc_create, &description, &operation,
                attributes, p->engine, NULL) ||
        !CREATE(p, error, primitive, dnnl_primitive_create, &v->primitive, description))
        return false;
    v->packed = *dnnl_primitive_desc_query_md(description, dnnl_query_weights_md, 0);
    const dnnl_memory_desc_t *scratch =
        dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
    v->scratch_bytes = round_up((int64_t)dnnl_memory_desc_get_size(scratch), MEMORY_ALIGNMENT);
    v->threads = ARENA_ARRAY(p->arena, Handles, p->job->threads);
    for (int thread = 0; thread < p->job->threads; thread++)
        if (!create_handles(p, v, scratch, &v->threads[thread], error))
            return false;
    return create_packer(p, v, error);
}

static const Variant *variant_for(Product *p, const Form *form, Error *error) {
    for (int i = 0; i < p->variants.count; i++)
        if (memcmp((const char *)&p->variants.at[i]->form, (const char *)form, sizeof *form) == 0)
            return p->variants.at[i];
    Variant *variant = ARENA_NEW(p->arena, Variant);
    memcpy(&variant->form, form, sizeof *form);
    LIST_PUSH(p->arena, &p->variants, variant);
    return create_variant(p, variant, error) ? variant : NULL;
}

// Parts that share weights are neighbours, so only the latest pack can serve again.
static void *pack_for(Product *p, const Variant *variant, int64_t offset, Error *error) {
    const Pack *latest = p->packs.count > 0 ? &p->packs.at[p->packs.count - 1] : NULL;
    if (latest && latest->offset == offset &&
        dnnl_memory_desc_equal(&latest->variant->packed, &variant->packed))
        return latest->data;
    void *data = memory_allocate((int64_t)dnnl_memory_desc_get_size(&variant->packed), error);
    if (data) {
        arena_adopt(p->arena, data, free);
        LIST_PUSH(p->arena, &p->packs, ((Pack){variant, offset, data}));
    }
    return data;
}

static bool prepare_part(Product *p, int64_t index, Prepared *prepared, Error *error) {
    Piece piece;
    memset(&piece, 0, sizeof piece);
    Box ranges;
    job_part(p->job, index, &ranges);
    p->library->cut_piece(p->job, &ranges, &piece);
    Part *part = &p->parts[index];
    *part = (Part){variant_for(p, &piece.form, error), .repeats = piece.repeats};
    if (!part->variant)
        return false;
    memcpy(part->offsets, piece.offsets, sizeof piece.offsets);
    memcpy(part->steps, piece.steps, sizeof piece.steps);
    int64_t scratch_bytes = part->variant->scratch_bytes;
    bool packs_once = part->variant->packer && p->job->constant[WEIGHTS];
    if (part->variant->packer && !packs_once)
        scratch_bytes += (int64_t)dnnl_memory_desc_get_size(&part->variant->packed);
    prepared->scratch_bytes = MAX(prepared->scratch_bytes, scratch_bytes);
    part->packed = packs_once ? pack_for(p, part->variant, piece.offsets[WEIGHTS], error) : NULL;
    return part->packed || !packs_once;
}

bool library_prepare(Arena *arena, const Library *library, const Job *job, Prepared *prepared,
                     Error *error) {
    Product *p = prepared->state = ARENA_NEW(arena, Product);
    *p = (Product){arena, library, job, .parts = ARENA_ARRAY(arena, Part, job->part_count)};
    if (!CREATE(p, error, engine, dnnl_engine_create, &p->engine, dnnl_cpu, 0))
        return false;
    for (int64_t part = 0; part < job->part_count; part++)
        if (!prepare_part(p, part, prepared, error))
            return false;
    return true;
}

// With its scratch space given, the library can fail only if the process has no memory left.
static void execute(dnnl_primitive_t primitive, const Handles *h, const dnnl_exec_arg_t *arguments,
                    int count) {
    dnnl_status_t status = dnnl_primitive_execute(primitive, h->stream, count, arguments);
    if (status != dnnl_success)
        g_error("oneDNN failed: %s", dnnl_status2str(status));
}

static void pack_weights(const Variant *variant, const Handles *h, float *plain, void *packed) {
    dnnl_memory_set_data_handle(h->plain_weights, plain);
    dnnl_memory_set_data_handle(h->roles[WEIGHTS], packed);
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, h->plain_weights},
                                   {DNNL_ARG_TO, h->roles[WEIGHTS]}};
    execute(variant->packer, h, arguments, G_N_ELEMENTS(arguments));
}

void library_load_constants(void *state, char *const *buffers) {
    const Product *p = state;
    for (int i = 0; i < p->packs.count; i++) {
        const Pack *pack = &p->packs.at[i];
        pack_weights(pack->variant, pack->variant->threads,
                     (float *)buffers[WEIGHTS] + pack->offset, pack->data);
    }
}

void library_run(void *state, const Call *call) {
    const Part *part = &((const Product *)state)->parts[call->part];
    const Variant *variant = part->variant;
    const Handles *h = &variant->threads[call->thread];
    float *weights = (float *)call->buffers[WEIGHTS] + part->offsets[WEIGHTS];
    if (variant->packer && !part->packed)
        pack_weights(variant, h, weights, (char *)call->scratch + variant->scratch_bytes);
    else
        dnnl_memory_set_data_handle(h->roles[WEIGHTS], part->packed ? part->packed : weights);
    dnnl_memory_set_data_handle(h->scratch, call->scratch);
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, h->roles[SOURCE]},
                                   {DNNL_ARG_WEIGHTS, h->roles[WEIGHTS]},
                                   {DNNL_ARG_DST, h->roles[TARGET]},
                                   {DNNL_ARG_SCRATCHPAD, h->scratch}};
    for (int64_t i = 0; i < part->repeats; i++) {
        for (int role = SOURCE; role <= TARGET; role += TARGET - SOURCE)
            dnnl_memory_set_data_handle(h->roles[role], (float *)call->buffers[role] +
                                                            part->offsets[role] +
                                                            i * part->steps[role]);
        execute(variant->primitive, h, arguments, G_N_ELEMENTS(arguments));
    }
}
