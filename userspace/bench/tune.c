// SPDX-License-Identifier: MIT
#include "bench/tune.h"

#include <string.h>
#include <time.h>

#include "collective/comm.h"

#define BUDGET_NS (150 * TWR_NS_PER_MS)

/* The broadcast feeds one neighbour at a time, where the others feed all at once. */
static const struct series {
	enum twr_bench_op op;
	enum twr_algo algo;
	bool needs_mesh;
	uint64_t sizes[5];
} all_series[] = {
	{ TWR_BENCH_OP_ALL_REDUCE,
	  TWR_ALGO_ONESHOT,
	  false,
	  { 256, 10 << 10, 60 << 10, 480 << 10 } },
	{ TWR_BENCH_OP_ALL_REDUCE,
	  TWR_ALGO_TWOSHOT,
	  true,
	  { 4 << 10, 60 << 10, 480 << 10, 4 << 20 } },
	{ TWR_BENCH_OP_ALL_REDUCE, TWR_ALGO_HALVING, true, { 4 << 10, 480 << 10, 4 << 20 } },
	{ TWR_BENCH_OP_ALL_REDUCE,
	  TWR_ALGO_RING,
	  false,
	  { 4 << 10, 60 << 10, 480 << 10, 4 << 20 } },
	{ TWR_BENCH_OP_BROADCAST, TWR_ALGO_RING, false, { 4 << 10, 4 << 20 } },
};

static int measure_series(struct twr_bench_team *team, struct twr_bench_plan plan,
			  const struct series *series, struct twr_tune_report *report)
{
	int error;

	plan.op = series->op;
	plan.algo = twr_algo_names[series->algo];
	for (plan.size_count = 0; series->sizes[plan.size_count]; plan.size_count++)
		plan.sizes[plan.size_count] = series->sizes[plan.size_count];
	error = twr_bench_reduce(team, &plan, &report->last);
	report->wrong += report->last.wrong;
	for (unsigned int i = 0; !error && i < plan.size_count; i++)
		report->points[report->count++] = report->last.cases[i].row.point;
	return error;
}

int twr_bench_tune(struct twr_bench_team *team, const struct twr_bench_plan *plan,
		   struct twr_tune_report *report)
{
	struct twr_bench_plan each = { .device = plan->device,
				       .cabling = plan->cabling,
				       .type = TWR_BF16,
				       .budget_ns = BUDGET_NS };
	const char *backend = "";

	*report = (struct twr_tune_report){ .count = 0 };
	for (size_t i = 0; i < sizeof(all_series) / sizeof(all_series[0]); i++) {
		int error = 0;

		if (!all_series[i].needs_mesh || report->last.cabling == TWR_CABLING_MESH)
			error = measure_series(team, each, &all_series[i], report);
		if (error)
			return error;
		each.device = strcmp(report->last.device, "gpu") ? TWR_DEVICE_CPU : TWR_DEVICE_GPU;
	}
	if (team->rank)
		return 0;
	twr_domain_backend(team->domain, &backend);
	report->costs =
		twr_fit_costs(strcmp(backend, "local") ? &twr_spark_costs : &twr_local_costs,
			      report->points, report->count);
	report->costs.measured = time(NULL);
	return 0;
}
