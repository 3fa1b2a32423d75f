// SPDX-License-Identifier: MIT
/* Sums worked out by hand hold both the library and the tests' reference to the rules. */
#include "collective/sum.h"

#include <fenv.h>

#include "../lib/test.h"
#include "reference.h"

static const struct known {
	enum twr_type type;
	unsigned int count;
	uint32_t terms[3], sum;
} known[] = {
	{ TWR_BF16, 2, { 0x3f80, 0x3b80 }, 0x3f80 }, /* 1 + 2^-8 ties, down to even */
	{ TWR_BF16, 2, { 0x3f81, 0x3b80 }, 0x3f82 }, /* and up to even */
	{ TWR_BF16, 3, { 0x3f80, 0x3b80, 0x3b80 }, 0x3f81 }, /* it rounds once, not twice */
	{ TWR_BF16, 3, { 0x7f00, 0x3f80, 0xff00 }, 0x0000 }, /* in rank order, the 1 is lost */
	{ TWR_BF16, 3, { 0x7f00, 0xff00, 0x3f80 }, 0x3f80 },
	{ TWR_BF16, 2, { 0x8000, 0x8000 }, 0x8000 },
	{ TWR_BF16, 2, { 0x8000, 0x0000 }, 0x0000 },
	{ TWR_BF16, 2, { 0x0001, 0x0001 }, 0x0002 },
	{ TWR_BF16, 2, { 0x7f7f, 0x7b00 }, 0x7f80 }, /* the tie above the largest is infinity */
	{ TWR_BF16, 2, { 0x7f80, 0xff80 }, 0x7fff },
	{ TWR_BF16, 1, { 0xff81 }, 0x7fff },
	{ TWR_F16, 2, { 0x3c00, 0x1000 }, 0x3c00 },
	{ TWR_F16, 2, { 0x3c01, 0x1000 }, 0x3c02 },
	{ TWR_F16, 2, { 0x03ff, 0x0001 }, 0x0400 },
	{ TWR_F16, 2, { 0x7bff, 0x4bff }, 0x7bff }, /* 65504 + just under 16 */
	{ TWR_F16, 2, { 0x7bff, 0x4c00 }, 0x7c00 },
	{ TWR_F16, 3, { 0x7bff, 0x7bff, 0xfbff }, 0x7bff }, /* fp32 holds what fp16 cannot */
	{ TWR_F16, 2, { 0xfc01, 0x3c00 }, 0x7fff },
	{ TWR_F32, 2, { 0x3f800001, 0x33800000 }, 0x3f800002 },
	{ TWR_F32, 2, { 0x00800000, 0x80000001 }, 0x007fffff },
	{ TWR_F32, 1, { 0x80000000 }, 0x80000000 },
	{ TWR_F32, 1, { 0xff800001 }, 0x7fffffff },
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define for_each_known(row) \
	for (const struct known *row = known; row < known + sizeof(known) / sizeof(known[0]); row++)
/* NOLINTEND(bugprone-macro-parentheses) */

static uint32_t library_sum(const struct known *row)
{
	const char *terms[] = { (const char *)&row->terms[0], (const char *)&row->terms[1],
				(const char *)&row->terms[2] };
	const struct twr_type_info *type = twr_type_info(row->type);
	uint32_t sum = 0;

	twr_reduce(type, TWR_SUM, 1, (char *)&sum, terms, row->count, type->size);
	return sum;
}

static void both_give_the_known_sums(void **state)
{
	(void)state;
	for_each_known(row) {
		assert_int_equal(reference_sum(row->type, row->terms, row->count), row->sum);
		assert_int_equal(library_sum(row), row->sum);
	}
}

static void flush_denormals(void)
{
#ifdef __aarch64__
	__builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1U << 24);
#else
	__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
}

static void the_threads_modes_change_nothing_and_are_kept(void **state)
{
	volatile float tiny = 0x1p-140F;

	(void)state;
	fesetround(FE_UPWARD);
	flush_denormals();
	for_each_known(row)
		assert_int_equal(library_sum(row), row->sum);
	assert_true(tiny + tiny == 0);
	assert_int_equal(fegetround(), FE_UPWARD);
	fesetenv(FE_DFL_ENV);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_give_the_known_sums),
		cmocka_unit_test(the_threads_modes_change_nothing_and_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
