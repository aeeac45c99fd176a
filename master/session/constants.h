// Constants on the workers. A model's weights are sent and kept once, however many of its programs
// use them, for as long as one does.
#pragma once

#include "worker/worker.h"

typedef struct ConstantPool ConstantPool;
typedef struct Constant Constant;

ConstantPool *constants_create(Workers *workers);
void constants_free(ConstantPool *pool); // after every constant is released

// The tensor is needed only during the call. NULL on failure.
Constant *constant_acquire(ConstantPool *pool, const Tensor *tensor, Layout layout, Error *error);
void constant_release(Constant *constant);
Handle constant_handle(const Constant *constant);
