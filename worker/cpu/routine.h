// How the CPU does one node's work, a part at a time: by a generated kernel or by one in C.
#pragma once

#include "common/ir/dim_rule.h"
#include "worker/codegen/cpu/emit.h"

enum {
    MOST_BLOCK_CUTS = 1 + MOST_SHEET_LABELS
};

// All that is known about a node's work before it runs. Buffers are the node's operands and then
// its results. It belongs to the arena that `prepare` is given.
typedef struct {
    const Node *node;
    const DimRule *rule;
    const Dims *strides;   // for each buffer, in elements
    const int64_t *shifts; // for each buffer: bytes from its element with index 0 to its start
    bool combining;        // results that lack a cut label join what their buffers hold already

    // The label ranges of each part that this worker runs. Only cut labels are not whole.
    int64_t part_count;
    Box first_part;
    struct {
        Cut cut;
        int64_t count;
        int64_t end;           // of the label's range over all parts
    } blocks[MOST_BLOCK_CUTS]; // as nth_block_cut numbers them
    int cut_count;

    KernelCache *kernels;
    const Region *region; // of its stage, if the node has blocks
} Job;

// The job of the given worker. It has no parts if that worker has nothing to do.
Job *job_create(Arena *arena, const Program *program, const Node *node, int rank);

// Part i is the first, moved on by so many `steps` along each of its cuts, and clipped.
void job_part(const Job *job, int64_t part, Box *ranges, int64_t steps[MOST_BLOCK_CUTS]);

// Whether a result must hold its combiner's identity before the job runs, even with no parts.
bool job_starts_from_identity(const Job *job, int result);

// The bytes from the start of one of a job's buffers to an element.
int64_t job_offset(const Job *job, int buffer, Dims index);

// One part of a job. No range is empty.
typedef struct {
    char *const *buffers; // where the element with index 0 would be
    const Box *ranges;
    void *scratch; // the thread's own
    Fault *fault;
} Call;

typedef struct {
    void *state;
    int64_t scratch_bytes;
    Nodes checks;
} Prepared;

typedef struct {
    const Primitive *primitive;

    // Makes every allocation that running needs. The arena owns them.
    bool (*prepare)(Arena *arena, const Job *job, Prepared *prepared, Error *error);

    void (*run)(void *state, const Call *call);
} Routine;

extern const Routine routine_fusion;
extern const Routine routine_top_k;
extern const Routine routine_top_distinct;
extern const Routine routine_sort;
extern const Routine routine_first_equal;
extern const Routine routine_kth_largest;
extern const Routine routine_cholesky;
extern const Routine routine_lower_solve;
extern const Routine routine_concatenate;

// The routine for a primitive, or NULL.
const Routine *routine_find(const Primitive *primitive);

// The value that is in one of a job's buffers.
const Value *job_buffer(const Job *job, int buffer);

// The elements of a routine's buffer that go with the given label ranges.
Box job_buffer_box(const Job *job, int buffer, const Box *ranges);

// For a routine of one operand and one result: visits each row of both, which is all that has one
// index along the axes before the operand's last.
typedef void (*RowVisitor)(const Job *job, const Call *call, const char *operand, void *result);
void job_for_each_row(const Job *job, const Call *call, RowVisitor visit);

// One of a job's buffers, as a call gives it.
View job_view(const Job *job, char *const *buffers, int buffer);
