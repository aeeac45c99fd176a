#include "tests/unit/support/suite.h"

#include <errno.h>

int main(void) {
    TCase *tests = tcase_create(program_invocation_short_name);
    tcase_set_timeout(tests, 120);
    add_tests(tests);
    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures > 0;
}
