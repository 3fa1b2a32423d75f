// SPDX-License-Identifier: MIT
#include "../lib/test.h"
#include "bench/fit.h"
#include "collective/protocol/planner.h"

/* What a cluster that obeyed the model exactly would measure. */
static unsigned int make_points(const struct twr_costs *truth, enum twr_cabling cabling,
				struct twr_point *points)
{
	struct twr_topology topology = { cabling, 4, { 0, 1, 2, 3 } };
	unsigned int count = 0;

	for (enum twr_algo algo = 0; algo < TWR_ALGO_BY_SIZE; algo++) {
		struct twr_planner *planner = twr_planner_create(&topology, 0, algo);
		const struct twr_choice *choice =
			&planner->choices[TWR_COLLECTIVE_ALL_REDUCE][algo];

		for (uint64_t bytes = 1024;
		     choice->schedules && algo != TWR_ALGO_STAGED && bytes < 5000000; bytes *= 16) {
			struct twr_need need = { TWR_COLLECTIVE_ALL_REDUCE, .bytes = bytes };
			struct twr_point *point = &points[count++];

			twr_plan(planner, &need, &point->plan);
			point->effort = choice->effort;
			point->ns = twr_model_ns(truth, &point->effort, &point->plan);
		}
		twr_planner_destroy(planner);
	}
	return count;
}

static void assert_near(uint64_t found, uint64_t right, uint64_t percent)
{
	assert_in_range(found, right - right * percent / 100, right + right * percent / 100);
}

static void the_fit_finds_clusters_far_from_the_start(void **state)
{
	static const struct twr_costs truths[] = {
		{ 0, 1000, 4000, 1500, 300, 190000, 60000, 900000, 0, 0, { 0 } },
		{ 0, 50000, 900000, 400000, 100000, 100, 100, 20000, 0, 0, { 0 } },
	};
	struct twr_point points[20];

	(void)state;
	for (unsigned int i = 0; i < 4; i++) {
		const struct twr_costs *truth = &truths[i / 2];
		unsigned int count = make_points(truth, i % 2, points);
		struct twr_costs found = twr_fit_costs(&twr_spark_costs, points, count);

		assert_near(found.node_mbit_s, truth->node_mbit_s, 10);
		for (const struct twr_point *point = points; point < points + count; point++)
			assert_near(twr_model_ns(&found, &point->effort, &point->plan), point->ns,
				    10);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_fit_finds_clusters_far_from_the_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
