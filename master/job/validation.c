#include "master/job/validation.h"

#include "master/job/input/batches.h"

#include <math.h>

static bool score_batch(const Validation *validation, Session *session, const Batch *batch,
                        double *mean, Error *error) {
    Request request = batch_request(batch, validation->request);
    g_autoptr(Call) call = session_prepare(session, &request, error);
    const Tensor *scores =
        call && call_run(call, error) ? call_fetch(call, 0, batch->arena, error) : NULL;
    if (!scores)
        return false;
    if (call_fetches_strings(call, 0) || !dtype_is(scores->type.dtype, KIND_ORDERED))
        return FAIL(error, ERROR_INVALID, "'%s' is not a real number", request.fetches.at[0]);
    double sum = 0;
    for (int64_t i = 0; i < tensor_count(scores); i++)
        sum += tensor_get_real(scores, i);
    *mean = sum / (double)tensor_count(scores);
    return true;
}

bool validation_score(const Validation *validation, Session *session, double *score, Error *error) {
    g_autoptr(Batches) batches =
        batches_start(&validation->rows, (Position){0}, session_workers(session));
    double sum = 0, rows = 0;
    for (;;) {
        g_autoptr(Batch) batch = NULL;
        double mean = 0;
        if (!batches_next(batches, &batch, error))
            return FAIL_IN(error, "validation");
        // The rows that fill a batch up would count too.
        if (!batch || batch->is_padded)
            break;
        if (!score_batch(validation, session, batch, &mean, error))
            return FAIL_IN(error, "validation");
        sum += mean * (double)batch->rows;
        rows += (double)batch->rows;
    }
    *score = sum / rows;
    return rows > 0 ||
           FAIL(error, ERROR_INVALID,
                "validation: the model takes only full batches, and there are fewer rows");
}

uint64_t validation_signature(const Validation *validation) {
    const Request *request = &validation->request;
    uint64_t signature = dataset_signature(&validation->rows) + validation->maximises +
                         tables_signature(request, &validation->rows);
    for (int i = 0; i < request->feeds.count; i++)
        signature += request->feeds.at[i].path ? file_signature(request->feeds.at[i].path, 0) : 0;
    return request->fetches.count > 0 ? text_signature(request->fetches.at[0], signature) : 0;
}

bool validation_prefers(const Validation *validation, double score, double other) {
    return !isnan(score) &&
           (isnan(other) || (validation->maximises ? score > other : score < other));
}
