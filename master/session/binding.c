#include "master/session/binding.h"

#include "common/formats/npy_strings.h"
#include "master/session/claims.h"

typedef struct {
    int feed;
    Layout layout;
    Handle tensor;
} PlacedFeed;

struct FeedSet {
    Workers *workers;
    const Request *request;
    GArray *placed;
};

FeedSet *feeds_create(Workers *workers, const Request *request) {
    FeedSet *feeds = g_new(FeedSet, 1);
    *feeds = (FeedSet){workers, request, g_array_new(false, false, sizeof(PlacedFeed))};
    return feeds;
}

void feeds_free(FeedSet *feeds) {
    for (guint i = 0; i < feeds->placed->len; i++)
        workers_drop(feeds->workers, g_array_index(feeds->placed, PlacedFeed, i).tensor);
    g_array_unref(feeds->placed);
    g_free(feeds);
}

static bool place_feed(FeedSet *feeds, const Slot *slot, Handle *out, Error *error) {
    for (guint i = 0; i < feeds->placed->len; i++) {
        const PlacedFeed *placed = &g_array_index(feeds->placed, PlacedFeed, i);
        if (placed->feed == slot->feed && layout_equal(placed->layout, slot->layout)) {
            *out = placed->tensor;
            return true;
        }
    }
    const Feed *feed = &feeds->request->feeds.at[slot->feed];
    if (feed->stored) {
        *out = feed->stored;
        return workers_relayout(feeds->workers, feed->stored, slot->layout, error);
    }
    workers_name_transfer(feeds->workers, feed->name);
    bool ok = feed->tensor ? workers_put(feeds->workers, feed->tensor, slot->layout, out, error)
                           : workers_read_npy(feeds->workers, feed->path, feed->type, slot->layout,
                                              out, error);
    workers_name_transfer(feeds->workers, NULL);
    if (!ok)
        return FAIL_IN(error, "feed '%s'", feed->name);
    PlacedFeed placed = {slot->feed, slot->layout, *out};
    g_array_append_val(feeds->placed, placed);
    return true;
}

struct Binding {
    const LoadedProgram *program;
    Workers *workers;
    Handle *inputs;  // borrowed
    Handle *outputs; // owned, except those updated in place; 0 until a step makes them
};

Binding *binding_create(const LoadedProgram *program, FeedSet *feeds, Error *error) {
    Binding *binding = g_new(Binding, 1);
    *binding = (Binding){program, program->runtime->workers,
                         g_new0(Handle, (size_t)program->inputs.count + 1),
                         g_new0(Handle, (size_t)program->outputs.count + 1)};
    for (int i = 0; i < program->inputs.count; i++) {
        const Slot *slot = &program->inputs.at[i];
        if (slot->constant) {
            binding->inputs[i] = constant_handle(slot->constant);
        } else if (slot->kind == PORT_FEED &&
                   !place_feed(feeds, slot, &binding->inputs[i], error)) {
            binding_free(binding);
            return NULL;
        }
    }
    return binding;
}

void binding_free(Binding *binding) {
    for (int i = 0; i < binding->program->outputs.count; i++)
        if (binding->outputs[i] && binding->program->outputs.at[i].updated_input < 0)
            workers_drop(binding->workers, binding->outputs[i]);
    g_free(binding->inputs);
    g_free(binding->outputs);
    g_free(binding);
}

static bool settle_variables(const LoadedProgram *program, Error *error) {
    VariableStore *variables = program->runtime->variables;
    uint64_t moves = variables ? variables_moves(variables) : 0;
    for (int i = 0; i < program->outputs.count; i++) {
        int input = program->outputs.at[i].updated_input;
        const Slot *slot = input >= 0 ? &program->inputs.at[input] : NULL;
        if (slot && slot->variable &&
            !(slot->variable->settled && layout_equal(slot->variable->layout, slot->layout)) &&
            !variables_settle(variables, slot->name, slot->layout, error))
            return false;
    }
    if (variables && variables_moves(variables) != moves) // old shards have left gaps in the heap
        workers_trim(program->runtime->workers);
    return true;
}

static bool run_and_store(Binding *binding, Error *error) {
    const LoadedProgram *program = binding->program;
    if (!settle_variables(program, error))
        return false;
    for (int i = 0; i < program->inputs.count; i++)
        if (program->inputs.at[i].variable)
            binding->inputs[i] = program->inputs.at[i].variable->tensor;
    for (int i = 0; i < program->outputs.count; i++)
        if (program->outputs.at[i].updated_input >= 0)
            binding->outputs[i] = binding->inputs[program->outputs.at[i].updated_input];

    if (!workers_run(binding->workers, program->handle, binding->inputs, binding->outputs, error))
        return false;

    // A variable that is replaced whole takes turns between two tensors, so that a step that
    // fails leaves its value alone.
    for (int i = 0; i < program->outputs.count; i++) {
        const Slot *slot = &program->outputs.at[i];
        if (slot->kind == PORT_VARIABLE && slot->updated_input < 0)
            binding->outputs[i] =
                variables_assign(program->runtime->variables, slot->name,
                                 (Variable){slot->type, slot->layout, binding->outputs[i]});
    }
    variables_rest(program->runtime->variables, program->resting);
    return true;
}

bool binding_run(Binding *binding, Error *error) {
    Claims *claims = binding->program->runtime->claims;
    if (!claims_take(claims, binding->program, error))
        return false;
    bool ok = run_and_store(binding, error);
    claims_give_up(claims, binding->program);
    return ok;
}

// Those of its run-time sizes come next.
static int slot_of_fetch(const Binding *binding, int fetch) {
    const Slots *slots = &binding->program->outputs;
    for (int i = 0; i < slots->count; i++)
        if (slots->at[i].kind == PORT_FETCH && fetch-- == 0)
            return i;
    g_assert_not_reached();
}

// Also gives transfers its name.
static bool locate_fetch(const Binding *binding, int fetch, Handle *tensor, Dims *shape,
                         Error *error) {
    const Slots *slots = &binding->program->outputs;
    int i = slot_of_fetch(binding, fetch);
    *tensor = binding->outputs[i];
    *shape = slots->at[i].type.shape;
    workers_name_transfer(binding->workers, slots->at[i].name);
    while (++i < slots->count && slots->at[i].kind == PORT_SIZE) {
        g_autoptr(Arena) scratch = arena_create();
        const Tensor *size =
            workers_get(binding->workers, binding->outputs[i], NO_DIMS, scratch, error);
        if (!size)
            return false;
        shape->at[slots->at[i].axis] = tensor_get_integer(size, 0);
    }
    return true;
}

const Tensor *binding_fetch(const Binding *binding, int fetch, Arena *arena, Error *error) {
    Handle tensor = 0;
    Dims shape = NO_DIMS;
    const Tensor *value = locate_fetch(binding, fetch, &tensor, &shape, error)
                              ? workers_get(binding->workers, tensor, shape, arena, error)
                              : NULL;
    workers_name_transfer(binding->workers, NULL);
    return value;
}

typedef struct {
    Workers *workers;
    Handle tensor;
} Taken;

static void drop_taken(void *data) {
    const Taken *taken = data;
    workers_drop(taken->workers, taken->tensor);
}

bool binding_take_fetch(Binding *binding, int fetch, Arena *arena, Feed *feed, Error *error) {
    if (binding_fetches_strings(binding, fetch)) {
        feed->strings = binding_fetch_strings(binding, fetch, arena, error);
        feed->strings = feed->strings ? strings_copy(arena, feed->strings, error) : NULL;
        return feed->strings != NULL;
    }
    const Slots *slots = &binding->program->outputs;
    int i = slot_of_fetch(binding, fetch);
    if (i + 1 < slots->count && slots->at[i + 1].kind == PORT_SIZE) {
        feed->tensor = binding_fetch(binding, fetch, arena, error);
        feed->type = feed->tensor ? feed->tensor->type : feed->type;
        return feed->tensor != NULL;
    }
    Taken taken = {binding->workers, binding->outputs[i]};
    arena_adopt(arena, arena_copy(arena, &taken, sizeof taken), drop_taken);
    binding->outputs[i] = 0;
    feed->type = slots->at[i].type;
    feed->stored = taken.tensor;
    return true;
}

static const Strings *strings_of_fetch(const Binding *binding, int fetch) {
    return binding->program->outputs.at[slot_of_fetch(binding, fetch)].strings;
}

Dims binding_fetch_shape(const Binding *binding, int fetch) {
    const Slot *slot = &binding->program->outputs.at[slot_of_fetch(binding, fetch)];
    return slot->strings && slot->type.dtype != DTYPE_I64 ? slot->strings->shape : slot->type.shape;
}

bool binding_fetches_strings(const Binding *binding, int fetch) {
    return strings_of_fetch(binding, fetch) != NULL;
}

const Strings *binding_fetch_strings(const Binding *binding, int fetch, Arena *arena,
                                     Error *error) {
    const Strings *strings = strings_of_fetch(binding, fetch);
    const Tensor *positions = binding_fetch(binding, fetch, arena, error);
    if (positions && positions->type.dtype == DTYPE_I64)
        return strings_pick(arena, strings, positions, error);
    return positions ? strings : NULL;
}

bool binding_save(const Binding *binding, int fetch, const char *path, Error *error) {
    if (binding_fetches_strings(binding, fetch)) {
        g_autoptr(Arena) scratch = arena_create();
        const Strings *strings = binding_fetch_strings(binding, fetch, scratch, error);
        return strings && npy_write_strings(path, strings, error);
    }
    Handle tensor = 0;
    Dims shape = NO_DIMS;
    bool ok = locate_fetch(binding, fetch, &tensor, &shape, error) &&
              workers_write_npy(binding->workers, tensor, shape, path, error);
    workers_name_transfer(binding->workers, NULL);
    return ok;
}
