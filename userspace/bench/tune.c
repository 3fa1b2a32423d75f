// SPDX-License-Identifier: MIT
#include "bench/tune.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/memory.h"
#include "collective/core/comm.h"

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

/* Sets @bytes to the size up to which an all-reduce is quicker with tags than without. */
static int find_crossover(struct twr_bench_team *team, struct twr_bench_plan plan,
			  struct twr_tune_report *report, uint32_t *bytes)
{
	static const uint32_t kib[] = { 2, 5, 10, 16, 24, 32, 48, 64, 96 };
	double signalled_us[TWR_LENGTH(kib)] = { 0 };
	int error;

	plan.op = TWR_BENCH_OP_ALL_REDUCE;
	for (; plan.size_count < TWR_LENGTH(kib); plan.size_count++)
		plan.sizes[plan.size_count] = kib[plan.size_count] << 10;
	error = twr_bench_reduce(team, &plan, &report->last);
	if (error)
		return error;
	report->wrong += report->last.wrong;
	for (unsigned int i = 0; i < plan.size_count; i++)
		signalled_us[i] = report->last.cases[i].row.timing.p50_us;
	plan.tagged_bytes = plan.sizes[plan.size_count - 1];
	error = twr_bench_reduce(team, &plan, &report->last);
	report->wrong += report->last.wrong;
	*bytes = TWR_NEVER_TAGGED;
	for (unsigned int i = 0;
	     i < plan.size_count && report->last.cases[i].row.timing.p50_us < signalled_us[i]; i++)
		*bytes = plan.sizes[i];
	return error;
}

/*
 * Times a ring's reduce-scatter, since no call codes more for each byte that it sends. If the wire
 * is the limit even then, the codec is at least as fast as this says, which is enough for the
 * planner to pack. A GPU needs a long call to hide the start of its pipeline.
 */
static int measure_codec(struct twr_bench_team *team, struct twr_bench_plan plan,
			 struct twr_tune_report *report, uint32_t *mbit_s)
{
	const struct twr_point *point = &report->last.cases[0].row.point;
	int error;

	plan.op = TWR_BENCH_OP_REDUCE_SCATTER;
	plan.algo = twr_algo_names[TWR_ALGO_RING];
	plan.packing = TWR_PACK_ALWAYS;
	plan.sizes[0] = (uint64_t)team->ranks << (plan.device == TWR_DEVICE_GPU ? 24 : 20);
	plan.size_count = 1;
	error = twr_bench_reduce(team, &plan, &report->last);
	report->wrong += report->last.wrong;
	if (!error && point->plan.packed)
		*mbit_s = howmany(point->plan.bytes * point->effort.staged_cells /
					  point->plan.pieces * 8000,
				  point->ns);
	return error;
}

/* The model prices plain, signalled steps, so the points are measured without tags or packing. */
int twr_bench_tune(struct twr_bench_team *team, const struct twr_bench_plan *plan,
		   struct twr_tune_report *report)
{
	struct twr_bench_plan each = { .device = plan->device,
				       .type = TWR_BF16,
				       .budget_ns = BUDGET_NS,
				       .packing = TWR_PACK_NEVER,
				       .tagged_bytes = TWR_NEVER_TAGGED };
	uint32_t crossover = TWR_TAGGED_BYTES, pack_mbit_s = TWR_GPU_PACK_MBIT_S;
	int error = 0;
	const char *backend = "";

	*report = (struct twr_tune_report){ .count = 0 };
	for (size_t i = 0; i < TWR_LENGTH(all_series); i++) {
		if (!all_series[i].needs_mesh || report->last.cabling == TWR_CABLING_MESH)
			error = measure_series(team, each, &all_series[i], report);
		if (error)
			return error;
		each.device = strcmp(report->last.device, "gpu") ? TWR_DEVICE_CPU : TWR_DEVICE_GPU;
	}
	/* Only a GPU gains by tags, and a CPU's rate of packing would keep GPUs from it. */
	if (each.device == TWR_DEVICE_GPU)
		error = find_crossover(team, each, report, &crossover) ?:
				measure_codec(team, each, report, &pack_mbit_s);
	if (error || team->rank)
		return error;
	twr_domain_backend(team->domain, &backend);
	report->costs =
		twr_fit_costs(strcmp(backend, "local") ? &twr_spark_costs : &twr_local_costs,
			      report->points, report->count);
	report->costs.tagged_bytes = crossover;
	report->costs.pack_mbit_s = pack_mbit_s;
	report->costs.measured = time(NULL);
	return 0;
}
