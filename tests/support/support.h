/* What every cmocka test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

/** Fails with the error's message. `call` passes &err. */
#define assert_ok(call)                         \
	do {                                    \
		struct usp_error err = { 0 };   \
		if ((call) != USP_OK)           \
			test_fail(err.message); \
	} while (0)

/** cmocka's own assertions are not known to end the test, which misleads the analyzer. */
#define require(condition) ((condition) ? (void)0 : test_fail(#condition))

__attribute__((noreturn)) void test_fail(const char *message);
__attribute__((noreturn)) void test_skip(const char *why);

/** A path below UNSPOOL_CORPUS, valid until the next call. Skips the test if that is not set. */
const char *test_corpus(const char *relative);

/** A path in a folder that is removed at exit, valid until the next call. */
const char *test_scratch(const char *name);

/** The next number of a seeded sequence. */
uint64_t test_random(uint64_t *state);

int test_exit_status(int failures);
#define RUN_TESTS(tests) test_exit_status(cmocka_run_group_tests(tests, NULL, NULL))
