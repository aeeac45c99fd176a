#include "common/formats/array_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    SIEVE_BYTES = 1 << 20,
    // Moving this many unwanted bytes takes about as long as one more system call.
    GAP_BYTES = 4096,
};

typedef struct {
    const ArrayFile *file;
    const View *view;
    bool writing;
    char *sieve; // a stretch of the file, gaps included
    Error *error;
} Transfer;

// The bytes of the file from a box's first element to its last.
typedef struct {
    int64_t offset;
    int64_t bytes;
} Span;

Box box_halve(Box *box, int axis) {
    Box rest = *box;
    Range range = box->at[axis];
    box->at[axis].end = rest.at[axis].start = range.start + (range.end - range.start) / 2;
    return rest;
}

static Span span_of(const ArrayFile *file, const Box *box) {
    Dims first = box_start(box);
    Dims last = first;
    for (int i = 0; i < box->rank; i++)
        last.at[i] = box->at[i].end - 1;
    int64_t start = dims_offset(file->type.shape, &first);
    int64_t end = dims_offset(file->type.shape, &last) + 1;
    int bytes = dtype_bytes(file->type.dtype);
    return (Span){file->offset + start * bytes, (end - start) * bytes};
}

// How many separate stretches a box of this shape takes up, in an array with these strides.
static int64_t count_runs(Dims shape, Dims strides) {
    int64_t run = 1;
    for (int i = shape.rank - 1; i >= 0 && (shape.at[i] == 1 || strides.at[i] == run); i--)
        run *= shape.at[i];
    return dims_product(shape) / run;
}

static bool move_bytes(const Transfer *transfer, bool writing, char *data, Span span) {
    int descriptor = transfer->file->descriptor;
    for (int64_t done = 0; done < span.bytes;) {
        size_t left = (size_t)(span.bytes - done);
        ssize_t moved = writing ? pwrite(descriptor, data + done, left, span.offset + done)
                                : pread(descriptor, data + done, left, span.offset + done);
        if (moved == 0)
            return FAIL(transfer->error, ERROR_DAMAGED, "the file is truncated");
        if (moved < 0 && errno != EINTR)
            return FAIL_ERRNO(transfer->error, "cannot %s", writing ? "write" : "read");
        done += MAX(moved, 0);
    }
    return true;
}

// A sieve writes back other writers' bytes with its own, so it must shut them out meanwhile.
static bool lock(const Transfer *transfer, Span span, short type) {
    struct flock range = {.l_type = type, .l_start = span.offset, .l_len = span.bytes};
    return TEMP_FAILURE_RETRY(fcntl(transfer->file->descriptor, F_OFD_SETLKW, &range)) == 0;
}

static bool move_through_sieve(Transfer *transfer, const Box *box, Span span) {
    if (!transfer->sieve)
        transfer->sieve = g_malloc(SIEVE_BYTES);
    Type type = transfer->file->type;
    View sieve = {type.dtype, transfer->sieve, box_start(box), dims_strides(type.shape)};
    if (!move_bytes(transfer, false, sieve.data, span))
        return false;
    if (!transfer->writing) {
        view_copy(transfer->view, &sieve, box);
        return true;
    }
    view_copy(&sieve, transfer->view, box);
    return move_bytes(transfer, true, sieve.data, span);
}

// Halves the box until a piece is one run on both sides, or is worth moving with its gaps.
static bool move_box(Transfer *transfer, Box box) {
    Type type = {transfer->file->type.dtype, box_shape(&box)};
    Span span = span_of(transfer->file, &box);
    int64_t runs = count_runs(type.shape, dims_strides(transfer->file->type.shape));
    bool direct = runs == 1 && count_runs(type.shape, transfer->view->strides) == 1;
    bool dense = span.bytes <= SIEVE_BYTES && span.bytes - type_bytes(type) <= runs * GAP_BYTES;
    bool locked = transfer->writing && (direct || dense) && lock(transfer, span, F_WRLCK);

    // On a file system that has no locks, every writer goes run by run.
    if (direct || (dense && (locked || !transfer->writing))) {
        Dims first = box_start(&box);
        char *data = view_element(transfer->view, &first);
        bool ok = direct ? move_bytes(transfer, transfer->writing, data, span)
                         : move_through_sieve(transfer, &box, span);
        if (locked)
            lock(transfer, span, F_UNLCK);
        return ok;
    }
    int axis = 0;
    while (type.shape.at[axis] == 1)
        axis++;
    Box rest = box_halve(&box, axis);
    return move_box(transfer, box) && move_box(transfer, rest);
}

static bool move(Transfer transfer, const Box *box) {
    bool ok = dims_product(box_shape(box)) == 0 || move_box(&transfer, *box);
    g_free(transfer.sieve);
    return ok;
}

bool array_file_read(const ArrayFile *file, const View *view, const Box *box, Error *error) {
    return move((Transfer){file, view, .writing = false, .error = error}, box);
}

bool array_file_write(const ArrayFile *file, const View *view, const Box *box, Error *error) {
    return move((Transfer){file, view, .writing = true, .error = error}, box);
}
