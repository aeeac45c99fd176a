// Every kind of dataset.
#pragma once

#include "master/data/dataset.h"

extern const DatasetKind range_kind, tensors_kind, slices_kind;                    // sources.c
extern const DatasetKind lines_kind, csv_kind, records_kind, fixed_kind;           // files.c
extern const DatasetKind same_kind, take_kind, skip_kind, shard_kind, repeat_kind; // sequences.c
extern const DatasetKind counted_kind, forgiving_kind, cache_kind, unique_kind,
    options_kind;                                                               // likewise
extern const DatasetKind concatenate_kind, zip_kind, directed_kind;             // joins.c
extern const DatasetKind batch_kind, padded_batch_kind, unbatch_kind;           // batches.c
extern const DatasetKind shuffle_kind, random_kind;                             // shuffle.c
extern const DatasetKind map_kind, filter_kind, take_while_kind, examples_kind; // mapping.c
extern const DatasetKind scan_kind;                                             // likewise
extern const DatasetKind interleave_kind;                                       // interleave.c
extern const DatasetKind window_kind, groups_kind;                              // windows.c

static inline int64_t input_cardinality(const Dataset *dataset) {
    return dataset->inputs.at[0]->cardinality;
}

// Makes the first axis of a run's one element count its elements. Fails unless all columns agree.
bool run_unstack(Run *run, Error *error);
