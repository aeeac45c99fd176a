// shoal.Library: the calls of libshoal. See protos/library.proto.
#include "master/services/library/guest.h"
#include "master/services/services.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define KIND(name) SHOAL__CALL__KIND__##name

enum {
    KNOWN_OPS = 1024,
    KNOWN_CONSTANTS = 1024,
    MOST_CALLERS = 1024,
    LONGEST_CALLER = 64,
    OPERAND_BYTES = 16,
};

typedef struct {
    Server *server;
    GHashTable *guests; // from their streams
} Host;

static GHashTable *handle_table(void *release) {
    return g_hash_table_new_full(NULL, NULL, NULL, release);
}

static Guest *guest_create(Server *server, RpcCall *stream) {
    Guest *guest = g_new(Guest, 1);
    *guest = (Guest){
        server,
        stream,
        roster_enter(server_roster(server), "library"),
        .tensors = handle_table(eager_release),
        .functions = handle_table(function_free),
        .models = handle_table(eager_model_release),
        .threads = handle_table(NULL),
        .callers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .identity = {"Identity", .reads_variables = true},
        .ops = recent_create(KNOWN_OPS, known_op_free),
        .constants = recent_create(KNOWN_CONSTANTS, (GDestroyNotify)eager_release),
        .key = g_byte_array_new(),
    };
    guest->identity.digest = eager_op_digest(&guest->identity);
    guest->context =
        eager_create(server_workers(server), &server_options(server)->target, &guest->counts);
    return guest;
}

static void guest_free(Guest *guest) {
    abandon_threads(guest);
    free(guest->upload.tensor.data);
    g_hash_table_unref(guest->tensors);
    g_hash_table_unref(guest->functions);
    g_hash_table_unref(guest->models);
    g_hash_table_unref(guest->threads);
    recent_free(guest->ops);
    recent_free(guest->constants);
    eager_free(guest->context);
    g_hash_table_unref(guest->callers);
    g_byte_array_unref(guest->key);
    listing_remove(guest->listing);
    g_free(guest);
}

static bool greet(Errand *errand, Error *error) {
    const Guest *guest = errand->guest;
    if (!server_options(guest->server)->access.token) // so the client is this user's, on loopback
        errand->reply.shortcut = (char *)rpc_offer_shortcut(guest->stream);
    return errand->call->number == SHOAL__CONSTANT__CONSTANT_VERSION ||
           FAIL(error, ERROR_PRECONDITION, "this libshoal cannot talk to Shoal " SHOAL_VERSION);
}

static bool refuse(Errand *errand, Error *error) {
    return FAIL(error, ERROR_INVALID, "%s", errand->call->text);
}

static bool wait_for_work(Errand *errand, Error *error) {
    return eager_wait(errand->guest->context, error);
}

// Work from before the failure may fail too.
static bool recover(Errand *errand, Error *error) {
    abandon_threads(errand->guest);
    wait_for_work(errand, error);
    errand->guest->failure.code = ERROR_NONE;
    return true;
}

static void free_objects(Guest *guest, const Shoal__Call *call) {
    for (size_t i = 0; i < call->n_objects; i++) {
        void *handle = GSIZE_TO_POINTER(call->objects[i]);
        if (!g_hash_table_remove(guest->tensors, handle) &&
            !g_hash_table_remove(guest->functions, handle))
            g_hash_table_remove(guest->models, handle);
    }
}

typedef struct {
    Handler *handle;
    // The least that it needs.
    size_t operands;
    size_t objects;
    size_t arrays;
    bool gives_tensors; // at least as many as the call asks for
} CallKind;

static const CallKind kinds[] = {
    [KIND(HELLO)] = {greet},
    [KIND(REFUSE)] = {refuse},
    [KIND(RECOVER)] = {recover},
    [KIND(WAIT)] = {wait_for_work},
    [KIND(UPLOAD)] = {take_upload, .arrays = 1},
    [KIND(STRINGS)] = {take_strings, .arrays = 1},
    [KIND(FETCH)] = {fetch_tensor, 1},
    [KIND(TYPE)] = {tell_type, 1},
    [KIND(FORMAT)] = {format_tensor, 1},
    [KIND(OP)] = {apply_op, .gives_tensors = true},
    [KIND(VARIABLE)] = {make_variable, 1},
    [KIND(READ_FILE)] = {read_file},
    [KIND(WRITE_FILE)] = {write_file, 1},
    [KIND(SAVE)] = {save_variables},
    [KIND(RESTORE)] = {restore_variables},
    [KIND(REPLICATE)] = {hint_replicate, 1},
    [KIND(SPLIT)] = {hint_split, 1},
    [KIND(PIN)] = {hint_pin, 1},
    [KIND(TRACK)] = {begin_tracking},
    [KIND(GRADIENTS)] = {give_gradients, 1},
    [KIND(RECORD)] = {begin_recording},
    [KIND(PARAMETER)] = {add_parameter, .arrays = 1},
    [KIND(RETURN)] = {end_recording},
    [KIND(CALL)] = {call_function, 0, 1, .gives_tensors = true},
    [KIND(WHILE)] = {call_while, 0, 2},
    [KIND(IF)] = {call_if, 1, 2, .gives_tensors = true},
    [KIND(LOAD_MODEL)] = {load_model},
    [KIND(SIGNATURE)] = {find_signature, 0, 1},
    [KIND(SUBGRAPH)] = {cut_subgraph, 0, 1},
    [KIND(MODEL_VARIABLE)] = {find_model_variable, 0, 1},
};

static const CallKind *kind_of(const Shoal__Call *call, Error *error) {
    const CallKind *kind = (size_t)call->kind < G_N_ELEMENTS(kinds) ? &kinds[call->kind] : NULL;
    if (kind && kind->handle && call->operands.len % OPERAND_BYTES == 0 &&
        call->operands.len / OPERAND_BYTES >= kind->operands && call->n_objects >= kind->objects &&
        call->n_arrays >= kind->arrays)
        return kind;
    error_set(error, ERROR_INVALID, "Shoal " SHOAL_VERSION " does not understand it");
    return NULL;
}

// Those of the function that the call runs, if any.
static Types parameters_of(const Errand *errand) {
    const Shoal__Call *call = errand->call;
    Error ignored;
    const GuestFunction *function =
        call->n_objects > 0 && call->kind != KIND(OP) ? find_function(errand, 0, &ignored) : NULL;
    return function ? eager_callable_parameters(function->callable) : (Types){0};
}

static bool keep_results(const Errand *errand, const CallKind *kind, Error *error) {
    const Shoal__Call *call = errand->call;
    guint given = errand->results->len;
    // shoal_op always names one result, also of an op that has none.
    if (kind->gives_tensors && call->result_count > MAX(given, call->kind == KIND(OP)))
        return FAIL(error, ERROR_INVALID, "it gives %u results, not %u", given, call->result_count);
    for (guint i = 0; i < MIN(given, call->result_count); i++)
        g_hash_table_insert(errand->guest->tensors, GSIZE_TO_POINTER(call->first_result + i),
                            eager_hold(errand->results->pdata[i]));
    return true;
}

static const char *lasting_name(Guest *guest, const char *caller) {
    char *name = g_hash_table_lookup(guest->callers, caller);
    if (name)
        return name;
    if (g_hash_table_size(guest->callers) == MOST_CALLERS || strlen(caller) > LONGEST_CALLER)
        return "unnamed";
    g_hash_table_add(guest->callers, name = g_strdup(caller));
    return name;
}

static void note_failure(Guest *guest, const char *caller, Error *error) {
    // A failure in the data already names the earlier call that caused it.
    if (!g_str_has_prefix(error->message, "call "))
        error_add_context(error, "call %" PRId64 " (%s)", guest->calls, caller);
    // The program has no nodes, so "node 'Exp' (Exp of int32[2])" becomes "Exp of int32[2]".
    g_autoptr(GRegex) node =
        g_regex_new("\\): \\Knode '(\\w+)' \\((\\1[^)]*)\\)", G_REGEX_RAW, 0, NULL);
    g_autofree char *text = g_regex_replace(node, error->message, -1, 0, "\\2", 0, NULL);
    error_set(&guest->failure, error->code, "%s", text ? text : error->message);
}

static void perform(Errand *errand) {
    Guest *guest = errand->guest;
    const Shoal__Call *call = errand->call;
    const char *caller = lasting_name(guest, call->caller);
    eager_name_call(guest->context, caller, guest->calls);
    eager_switch_strand(guest->context, call->thread);
    Error error;
    const CallKind *kind = kind_of(call, &error);
    if (!kind || !read_operands(errand, parameters_of(errand), &error) ||
        !kind->handle(errand, &error) || !keep_results(errand, kind, &error))
        note_failure(guest, caller, &error);
    g_ptr_array_set_size(errand->operands, 0);
    g_ptr_array_set_size(errand->results, 0);
}

static void send_reply(Errand *errand) {
    Guest *guest = errand->guest;
    errand->reply.code = guest->failure.code;
    if (guest->failure.code)
        errand->reply.text = guest->failure.message;
    rpc_send(guest->stream, &errand->reply, NULL);
    const Tensor *tensor = guest->failure.code ? NULL : errand->download;
    for (int64_t done = 0, bytes = tensor ? type_bytes(tensor->type) : 0, part; done < bytes;
         done += part) {
        part = MIN(bytes - done, SHOAL__CONSTANT__CONSTANT_CHUNK_BYTES);
        rpc_send_raw(guest->stream, (char *)tensor->data + done, (size_t)part, errand->request);
    }
}

static bool take_calls(Guest *guest, const RpcMessage *raw, Error *error) {
    g_autoptr(RpcMessage) message = rpc_unpack(raw->body, &shoal__request__descriptor, error);
    if (!message)
        return false;
    const Shoal__Request *request = message->body;
    g_autoptr(GPtrArray) operands = eager_values_create();
    g_autoptr(GPtrArray) results = eager_values_create();
    for (size_t i = 0; i < request->n_calls && rpc_still_wanted(guest->stream, error); i++) {
        const Shoal__Call *call = request->calls[i];
        Errand errand = {guest, call, message, operands, results, SHOAL__REPLY__INIT};
        if (expect_upload(guest, call) && i + 1 < request->n_calls)
            return FAIL(error, ERROR_INVALID, "a call stands between an upload and its bytes");
        guest->calls += call->kind != KIND(FREE) && call->kind != KIND(HELLO);
        if (call->kind == KIND(FREE))
            free_objects(guest, call);
        else if (!guest->failure.code || call->kind == KIND(RECOVER))
            perform(&errand);
        if (call->wants_reply)
            send_reply(&errand);
    }
    return true;
}

// The stream's guest, once no sweep is using it, or NULL.
static Guest *await_guest(const Host *host, RpcCall *stream) {
    Guest *guest = g_hash_table_lookup(host->guests, stream);
    for (Error ignored; guest && server_is_using(host->server, guest);)
        server_wait(host->server, &ignored);
    return guest;
}

static bool take_request(void *state, RpcCall *stream, RpcMessage *raw, Error *error) {
    Host *host = state;
    Guest *guest = await_guest(host, stream);
    if (!guest && !roster_has_room(server_roster(host->server), error))
        return false;
    if (!guest)
        g_hash_table_insert(host->guests, stream, guest = guest_create(host->server, stream));
    server_allow_pauses(host->server, guest);
    if (guest->upload.missing > 0)
        return take_chunk(guest, raw, error);
    bool ok = take_calls(guest, raw, error);
    listing_update(guest->listing, rpc_facts(stream)->peer, guest->counts.batches,
                   guest->counts.compilations);
    return ok;
}

static void end_stream(void *state, RpcCall *stream) {
    Host *host = state;
    Guest *guest = await_guest(host, stream);
    if (g_hash_table_remove(host->guests, stream)) {
        guest_free(guest);
        workers_trim(server_workers(host->server));
    }
    rpc_finish(stream, NULL);
}

static void *create(Server *server) {
    return g_memdup2(&(Host){server, g_hash_table_new(NULL, NULL)}, sizeof(Host));
}

// Tidying may run a loop, and other guests come and go while that pauses.
static void sweep(void *state, const GArray *connections G_GNUC_UNUSED) {
    Host *host = state;
    g_autoptr(GList) streams = g_hash_table_get_keys(host->guests);
    for (const GList *link = streams; link; link = link->next) {
        Guest *guest = g_hash_table_lookup(host->guests, link->data);
        if (!guest || server_is_using(host->server, guest))
            continue;
        server_attend(host->server, guest->stream);
        server_allow_pauses(host->server, guest);
        eager_tidy(guest->context);
    }
    server_attend(host->server, NULL);
}

static const RpcMethod methods[] = {
    {"Run", NULL, take_request, .ended = end_stream},
    {0},
};

const Service library_service = {"shoal.Library", methods, create, .sweep = sweep};
