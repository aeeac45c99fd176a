// Scoring the variables as they are on rows that are not trained on.
#pragma once

#include "master/job/input/dataset.h"
#include "master/session/session.h"

typedef struct {
    Dataset rows;    // with no inputs if there is no validation
    Request request; // its other feeds, and the one fetch; it keeps nothing
    bool maximises;
} Validation;

// The mean of the fetch's elements, with each batch weighted by its rows.
bool validation_score(const Validation *validation, Session *session, double *score, Error *error);

// Changes if the rows, the other feeds, the fetch or the direction do.
uint64_t validation_signature(const Validation *validation);

// NaN is never better.
bool validation_prefers(const Validation *validation, double score, double other);
