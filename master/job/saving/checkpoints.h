// A job's checkpoints: where it has got to, and whether one belongs to it.
#pragma once

#include "master/job/job.h"
#include "master/job/saving/snapshot.h"

typedef struct {
    int64_t step; // how many have run
    Position next;
    bool trains;
    ResultMark *marks; // for each of the job's files
    bool owes_results; // the step was the last, and its results could not be written
    int64_t best_step; // or 0
    double best_score;
    uint64_t best_validation; // the signature of the one that gave it
} Milestone;

typedef struct Checkpoints Checkpoints;

// Call it after the job's inits. The result belongs to `arena`. NULL on failure.
Checkpoints *checkpoints_open(Arena *arena, const Job *job, const Keeper *keeper, Error *error);

// Restores the newest whole checkpoint and fills in the milestone, or leaves both alone if there is
// none. Fails if there are only damaged ones, or one that another job wrote.
bool checkpoints_resume(Checkpoints *checkpoints, Milestone *milestone, Error *error);

bool checkpoints_restore(const Checkpoints *checkpoints, int64_t step, Error *error);
bool checkpoints_write(const Checkpoints *checkpoints, const Milestone *milestone, Error *error);

// The last part of writing: names the newest and the best, and removes those that are too old.
bool checkpoints_publish(const Checkpoints *checkpoints, const Milestone *milestone, Error *error);
