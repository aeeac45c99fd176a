// What the master may ask of a worker at any time, and the worker's answer.
#pragma once

#include "worker/collectives/inquiries.h"
#include "worker/execute/recorder.h"

// A Respondent, whose context is the worker's Recorder.
Respondent answer_inquiry;

// On the master. Empties every worker's trace.
Events ask_for_traces(Inquiries *inquiries, int workers, Arena *arena);
