// Top-k of float32 or int32, by gathering a few times k candidates and sorting those.
#pragma once

#include "worker/cpu/routine.h"

bool shortlist_suits(const Node *node);
int64_t shortlist_scratch_bytes(const Node *node);

// A RowVisitor for prim_top_k and prim_top_distinct.
void shortlist_row(const Job *job, const Call *call, const char *row, void *list);
