#include "common/rpc/shortcut.h"

#include <fcntl.h>
#include <grpc/byte_buffer.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_BYTES = 32 << 10
};

// The client posts, and may go back to empty from any state. The server takes and answers.
typedef enum {
    SLOT_EMPTY,
    SLOT_POSTED,
    SLOT_TAKEN,
    SLOT_ANSWERED,
} SlotState;

typedef struct {
    atomic_uint state;
    atomic_uint is_watched;
    _Atomic uint64_t earlier_requests;
    _Atomic uint64_t bytes;
    char data[MOST_BYTES];
} Slot;

struct Shortcut {
    Slot *slot;
    int file;         // or -1
    char *invitation; // "PROCESS FILE NAME"
};

static Shortcut *map_file(int file) {
    Slot *slot = mmap(NULL, sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return slot == MAP_FAILED ? NULL : g_memdup2(&(Shortcut){slot, -1}, sizeof(Shortcut));
}

void shortcut_free(Shortcut *shortcut) {
    shortcut_withdraw_invitation(shortcut);
    munmap(shortcut->slot, sizeof(Slot));
    g_free(shortcut->invitation);
    g_free(shortcut);
}

static bool move_on(Slot *slot, unsigned from, SlotState to) {
    return atomic_compare_exchange_strong(&slot->state, &from, to);
}

static RpcMessage *copy_out(const Slot *slot) {
    size_t bytes = slot->bytes;
    grpc_slice slice = grpc_slice_from_copied_buffer(slot->data, MIN(bytes, MOST_BYTES));
    RpcMessage *message = rpc_raw_message(grpc_raw_byte_buffer_create(&slice, 1));
    grpc_slice_unref(slice);
    return message;
}

Shortcut *shortcut_create(void) {
    g_autofree char *name = g_uuid_string_random();
    int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return NULL;
    // Pages that a client had cut off would kill whoever touched them.
    bool is_ready = ftruncate(file, sizeof(Slot)) == 0 &&
                    fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    Shortcut *shortcut = is_ready ? map_file(file) : NULL;
    if (!shortcut) {
        close(file);
        return NULL;
    }
    shortcut->file = file;
    shortcut->invitation = g_strdup_printf("%d %d %s", getpid(), file, name);
    return shortcut;
}

const char *shortcut_invitation(const Shortcut *shortcut) {
    return shortcut->invitation;
}

void shortcut_withdraw_invitation(Shortcut *shortcut) {
    if (shortcut->file >= 0)
        close(shortcut->file);
    shortcut->file = -1;
}

void shortcut_set_watched(Shortcut *shortcut, bool is_watched) {
    shortcut->slot->is_watched = is_watched;
}

RpcMessage *shortcut_take(Shortcut *shortcut, uint64_t earlier_requests) {
    Slot *slot = shortcut->slot;
    bool is_next = slot->state == SLOT_POSTED && slot->earlier_requests == earlier_requests;
    return is_next && move_on(slot, SLOT_POSTED, SLOT_TAKEN) ? copy_out(slot) : NULL;
}

bool shortcut_answer(Shortcut *shortcut, grpc_byte_buffer *message) {
    Slot *slot = shortcut->slot;
    size_t bytes = grpc_byte_buffer_length(message);
    if (slot->state != SLOT_TAKEN)
        return false;
    if (bytes > MOST_BYTES) {
        move_on(slot, SLOT_TAKEN, SLOT_EMPTY);
        return false;
    }
    rpc_raw_copy(&(RpcMessage){.body = message, .wire_bytes = bytes}, slot->data);
    slot->bytes = bytes;
    return move_on(slot, SLOT_TAKEN, SLOT_ANSWERED);
}

static bool links_to_memory(const char *path, const char *name) {
    g_autofree char *target = g_file_read_link(path, NULL);
    g_autofree char *expected = g_strdup_printf("/memfd:%s (deleted)", name);
    return g_strcmp0(target, expected) == 0;
}

// On another host, or through a tunnel, the numbers may be some other process's. The name is not.
Shortcut *shortcut_join(const char *invitation) {
    if (!g_regex_match_simple("^[0-9]+ [0-9]+ [-0-9a-f]{36}$", invitation, G_REGEX_RAW, 0))
        return NULL;
    g_auto(GStrv) words = g_strsplit(invitation, " ", -1);
    g_autofree char *path = g_strdup_printf("/proc/%s/fd/%s", words[0], words[1]);
    int file = links_to_memory(path, words[2]) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    struct stat facts;
    bool fits = fstat(file, &facts) == 0 && facts.st_size == sizeof(Slot);
    Shortcut *shortcut = fits ? map_file(file) : NULL;
    close(file);
    return shortcut;
}

static bool may_be_answered(const Slot *slot) {
    unsigned state = slot->state;
    return state == SLOT_TAKEN || (state == SLOT_POSTED && slot->is_watched);
}

Passage shortcut_ask(Shortcut *shortcut, const void *data, size_t bytes, uint64_t earlier_requests,
                     int64_t deadline) {
    Slot *slot = shortcut->slot;
    if (bytes > MOST_BYTES || !slot->is_watched)
        return (Passage){0};
    memcpy(slot->data, data, bytes);
    slot->bytes = bytes;
    slot->earlier_requests = earlier_requests;
    slot->state = SLOT_POSTED;
    while (may_be_answered(slot) && g_get_monotonic_time() < deadline)
        sched_yield(); // the server may share this core
    unsigned state = atomic_exchange(&slot->state, SLOT_EMPTY);
    return (Passage){state != SLOT_POSTED, state == SLOT_ANSWERED ? copy_out(slot) : NULL};
}
