// SPDX-License-Identifier: MIT
/* The report's timing of NCCL, with a stand-in for the library. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/wait.h"
#include "cli/bench.h"

static void its_calls_are_the_ones_that_are_timed_and_checked(void **state)
{
	struct twr_bench bench = { TWR_BENCH_ALLREDUCE, .local = 2, .ranks = 2 };
	struct twr_bench_result result;

	bench.plan = (struct twr_bench_plan){ .device = TWR_DEVICE_CPU,
					      .type = TWR_BF16,
					      .nccl = true,
					      .budget_ns = TWR_NS_PER_MS,
					      .sizes = { 1024 },
					      .size_count = 1 };
	twr_bench_run_ranks(&bench, NULL, &result);
	assert_int_equal(result.reduce.nccl_version, 22809);
	assert_int_equal(result.reduce.wrong, 0);
	assert_true(result.reduce.cases[0].row.timing.p50_us > 0);

	setenv("FAKE_NCCL_WRONG", "1", true);
	twr_bench_run_ranks(&bench, NULL, &result);
	assert_true(result.reduce.wrong > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(its_calls_are_the_ones_that_are_timed_and_checked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
