/* SPDX-License-Identifier: MIT */
#ifndef TWR_TEST_LIB_H
#define TWR_TEST_LIB_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <twinrail.h>

#define PATIENCE_MS 60000

#define assert_holds(text, words)                                     \
	do {                                                          \
		if (!strstr(text, words))                             \
			fail_msg("\"%s\" lacks \"%s\"", text, words); \
	} while (0)

#define assert_refused(call, error, words)             \
	do {                                           \
		assert_int_equal(-(call), error);      \
		assert_holds(twr_last_error(), words); \
	} while (0)

#define assert_ok(call)                                              \
	do {                                                         \
		if (call)                                            \
			fail_msg("%s: %s", #call, twr_last_error()); \
	} while (0)

#endif /* TWR_TEST_LIB_H */
