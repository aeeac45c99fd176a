// Constants on the workers. A model's weights are sent and kept once, however many of its programs
// use them, for as long as one does.
#pragma once

#include "worker/worker.h"

typedef struct ConstantPool ConstantPool;
typedef struct Constant Constant;

ConstantPool *constants_create(Workers *workers);
void constants_free(ConstantPool *pool); // after every constant is released

// Each gives a reference. The key tells the contents and the layout. The first gives NULL if there
// is no such constant, and the second takes over the handle.
Constant *constant_find(ConstantPool *pool, const char *key);
Constant *constant_keep(ConstantPool *pool, const char *key, Handle tensor);
void constant_release(Constant *constant);
Handle constant_handle(const Constant *constant);
