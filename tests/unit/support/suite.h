// The frame of a Check suite. A test program defines add_tests; main is in suite.c.
#pragma once

#include "common/base/error.h"

#include <check.h>
#include <string.h>

void add_tests(TCase *tests);

// `call` takes `&error` and must succeed.
#define ASSERT_OK(call, error) ck_assert_msg((call), "%s", (error).message)

// `call` takes `&error` and must fail with a message that contains `text`.
#define ASSERT_FAILS(call, error, text)                                                            \
    do {                                                                                           \
        ck_assert_msg(!(call), "expected a failure that says '%s'", (text));                       \
        ck_assert_msg(strstr((error).message, (text)), "'%s' does not say '%s'", (error).message,  \
                      (text));                                                                     \
    } while (0)
