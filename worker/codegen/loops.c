#include "worker/codegen/loops.h"

bool store_is_inner(const Kernel *kernel, const Store *store) {
    return kernel->running || (affine_loops(&store->address) & kernel->accumulating) != 0;
}

void mark_store_terms(const Store *store, bool *marks) {
    const Term *inputs[] = {store->value, store->guard, store->address.dynamic};
    for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++)
        if (inputs[i])
            marks[inputs[i]->id] = true;
}

static void drop_unused_terms(Kernel *k) {
    bool *used = ARENA_ARRAY(k->arena, bool, k->terms.count);
    for (int s = 0; s < k->stores.count; s++)
        mark_store_terms(&k->stores.at[s], used);
    for (int t = k->terms.count - 1; t >= 0; t--) {
        const Term *inputs[MAX_TERM_INPUTS];
        for (int i = used[t] ? term_inputs(k->terms.at[t], inputs) : 0; i > 0; i--)
            used[inputs[i - 1]->id] = true;
    }
    int kept = 0;
    for (int t = 0; t < k->terms.count; t++) {
        if (used[t]) {
            k->terms.at[kept] = k->terms.at[t];
            k->terms.at[kept]->id = kept;
            kept++;
        }
    }
    k->terms.count = kept;
}

Affine *affine_at(Kernel *k, int i) {
    return i < k->terms.count ? &k->terms.at[i]->affine : &k->stores.at[i - k->terms.count].address;
}

static bool can_merge(Kernel *k, int outer, int inner) {
    if (has_loop(k->bounded, inner) ||
        has_loop(k->accumulating, outer) != has_loop(k->accumulating, inner) ||
        has_loop(k->ordered, outer) != has_loop(k->ordered, inner))
        return false;
    for (int i = 0; i < k->terms.count + k->stores.count; i++)
        if (affine_at(k, i)->steps[outer] != affine_at(k, i)->steps[inner] * k->extents.at[inner])
            return false;
    return true;
}

static void merge_loops(Kernel *k, Bound *bounds, Dims *spans) {
    int outer = NO_LOOP;
    for (int loop = 0; loop < k->extents.rank; loop++) {
        if (k->extents.at[loop] == 1)
            continue;
        if (has_loop(k->bounded, loop))
            bounds[loop] = (Bound){loop, 1};
        if (outer != NO_LOOP && can_merge(k, outer, loop)) {
            for (int i = 0; i < k->terms.count + k->stores.count; i++)
                affine_at(k, i)->steps[outer] = 0;
            bounds[loop] = bounds[outer];
            bounds[loop].scale *= k->extents.at[loop];
            bounds[outer] = (Bound){0};
            if (has_loop(k->bounded, outer))
                k->bounded ^= 1U << outer | 1U << loop;
            k->extents.at[loop] *= k->extents.at[outer];
            spans->at[loop] *= spans->at[outer];
            k->extents.at[outer] = spans->at[outer] = 1;
        }
        outer = loop;
    }
    for (int loop = 0; loop < k->extents.rank; loop++)
        if (k->extents.at[loop] == 1)
            k->accumulating &= ~(1U << loop);
    for (int t = 0; t < k->terms.count; t++)
        term_note_dependences(k, k->terms.at[t]);
}

void simplify_loops(Kernel *kernel, Bound *bounds, Dims *spans) {
    drop_unused_terms(kernel);
    merge_loops(kernel, bounds, spans);
}

int64_t count_iterations(const Dims *spans, unsigned loops) {
    int64_t count = 1;
    for (int loop = 0; loop < spans->rank; loop++)
        count *= has_loop(loops, loop) ? spans->at[loop] : 1;
    return count;
}

int count_accumulations(const Kernel *kernel) {
    int count = 0;
    for (int t = 0; t < kernel->terms.count; t++)
        count += kernel->terms.at[t]->kind == TERM_ACCUMULATE;
    return count;
}
