// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bench/stats.h"

static void percentiles_are_by_nearest_rank(void **state)
{
	uint64_t few[] = { 50, UINT64_MAX, 10, 40, 20 };
	uint64_t many[1000];

	(void)state;
	assert_int_equal(twr_percentile(few, 1, 99), 50);
	assert_int_equal(twr_percentile(few, 5, 50), 40);
	assert_int_equal(twr_percentile(few, 5, 99), UINT64_MAX);
	for (uint64_t i = 0; i < 1000; i++)
		many[i] = i * 7 % 1000 + 1;
	assert_int_equal(twr_percentile(many, 1000, 50), 500);
	assert_int_equal(twr_percentile(many, 1000, 99), 990);
}

static void samples_fill_the_budget_within_limits(void **state)
{
	(void)state;
	assert_int_equal(twr_samples_for(1000, 10), 100);
	assert_int_equal(twr_samples_for(1000, 5000), TWR_MIN_SAMPLES);
	assert_int_equal(twr_samples_for(UINT64_MAX, 0), TWR_MAX_SAMPLES);
}

static void bursts_grow_by_steps(void **state)
{
	(void)state;
	assert_int_equal(twr_next_burst(1, 0, 1000, 128), 8);
	assert_int_equal(twr_next_burst(8, 250, 1000, 128), 32);
	assert_int_equal(twr_next_burst(64, 1, 1000, 128), 128);
	assert_int_equal(twr_next_burst(1, 5000, 1000, 128), 1);
}

static void rates_are_in_megabits(void **state)
{
	(void)state;
	assert_true(twr_mbit_s(1e6, 1e6) == 8);
	assert_true(twr_bus_mbit_s(1000, 2, 8) == 1000);
	assert_true(twr_bus_mbit_s(1000, 4, 8) == 1500);
	assert_true(twr_mbit_s(1000, 0) == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_by_nearest_rank),
		cmocka_unit_test(samples_fill_the_budget_within_limits),
		cmocka_unit_test(bursts_grow_by_steps),
		cmocka_unit_test(rates_are_in_megabits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
