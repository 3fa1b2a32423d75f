// SPDX-License-Identifier: MIT
#include "bench/reduce.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "bench/ops.h"
#include "bench/rig.h"
#include "collective/calls.h"
#include "gpu/memory.h"

#define BASELINE "staged"
#define SWEEP_BUDGET_NS (50 * TWR_NS_PER_MS)
/* Fewer calls make a sample where they are large, so that the buffers stay within this. */
#define SAMPLE_BYTES (8U << 20)

static const unsigned int block_counts[] = {
	1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, TWR_STAGED_MAX_BLOCKS,
};

struct run {
	struct twr_bench_team *team;
	const struct twr_bench_plan *plan;
	struct twr_reduce_report *report;
	bool gpu;
	struct twr_rig rig;
	struct twr_load loads[TWR_PLAN_MAX_SIZES];
	struct twr_comm *comm;
};

static int choose_device(struct run *run)
{
	enum twr_bench_device device = run->plan->device;
	int error = device == TWR_DEVICE_CPU ? 0 : twr_cuda_enter();
	uint64_t no_gpu = error || device == TWR_DEVICE_CPU;

	if (error && device == TWR_DEVICE_GPU)
		return error;
	if (error)
		twr_bench_team_progress(run->team, "using the CPU: %s", twr_last_error());
	error = twr_bench_team_pool(run->team, &no_gpu, 1, TWR_POOL_MAX);
	run->gpu = !no_gpu;
	return error;
}

static struct twr_load load_of(const struct run *run, unsigned int index, unsigned int max_calls)
{
	const struct twr_bench_plan *plan = run->plan;
	struct twr_load load = { .call = TWR_CALL_OP, .op = plan->op, .type = plan->type };
	uint64_t unit = (uint64_t)twr_pattern_width(plan->type) * run->team->ranks;

	if (plan->model) {
		load.bytes = (uint64_t)plan->model->hidden * plan->tokens;
		load.bytes *= twr_pattern_width(plan->type);
		load.calls = plan->model->all_reduces;
		load.work = true;
		return load;
	}
	load.bytes = plan->op == TWR_BENCH_OP_BARRIER ? 0 : plan->sizes[index];
	if (twr_ops[plan->op].has_parts)
		load.bytes = roundup(load.bytes, unit);
	load.calls = max_calls;
	while (load.calls > 1 && load.calls * load.bytes > SAMPLE_BYTES)
		load.calls /= 2;
	return load;
}

static int open_rig(struct run *run)
{
	struct twr_reduce_report *report = run->report;
	const struct twr_rig_ops *ops = &twr_cpu_rig;
	int error;

#ifdef TWR_HAVE_CUDA
	if (run->gpu)
		ops = &twr_gpu_rig;
#endif
	report->device = ops->device;
	report->work_bytes = ops->work_bytes;
	report->case_count = run->plan->model || run->plan->op == TWR_BENCH_OP_BARRIER ?
				     1 :
				     run->plan->size_count;
	for (unsigned int i = 0; i < report->case_count; i++) {
		run->loads[i] = load_of(run, i, ops->max_calls);
		report->cases[i].bytes = run->loads[i].bytes;
		report->cases[i].calls = run->loads[i].calls;
	}
	error = twr_rig_open(&run->rig, ops, run->team, run->plan, run->loads, report->case_count);
	snprintf(report->device_name, sizeof(report->device_name), "%s", run->rig.name);
	return error;
}

static int measure(struct run *run, const struct twr_load *load, uint64_t budget_ns,
		   struct twr_timing *timing)
{
	return twr_rig_measure(&run->rig, run->comm, load, budget_ns, load->work ? 1 : load->calls,
			       timing);
}

/* Leaves the best count set. The caller measures it afresh, so that a lucky try does not stand. */
static int sweep_blocks(struct run *run, const struct twr_load *load, unsigned int *blocks,
			uint64_t *wrong)
{
	double best_us = 0;

	for (size_t i = 0; i < sizeof(block_counts) / sizeof(block_counts[0]); i++) {
		struct twr_timing timing;
		int error = twr_comm_set_staged_blocks(run->comm, block_counts[i]);

		if (!error)
			error = measure(run, load, SWEEP_BUDGET_NS, &timing);
		if (error)
			return error;
		*wrong += timing.wrong;
		if (!i || timing.p50_us < best_us) {
			best_us = timing.p50_us;
			*blocks = block_counts[i];
		}
	}
	return twr_comm_set_staged_blocks(run->comm, *blocks);
}

/* Ranks pair off along the cables. An odd one out sends to itself. */
static unsigned int partner_of(const struct twr_topology *topology, unsigned int rank)
{
	unsigned int place = 0;

	while (topology->order[place] != rank)
		place++;
	return (place ^ 1) < topology->ranks ? topology->order[place ^ 1] : rank;
}

static struct twr_sum_order order_of(const struct twr_topology *topology,
				     const struct twr_plan *plan)
{
	struct twr_sum_order order = { .piece = plan->piece / sizeof(uint16_t),
				       .pieces = plan->pieces };
	bool closed = topology->cabling != TWR_CABLING_LINE && topology->ranks > 2;

	if (plan->algo == TWR_ALGO_HALVING)
		order.kind = TWR_SUM_BY_HALVES;
	if (plan->algo == TWR_ALGO_RING)
		order.kind = closed ? TWR_SUM_ON_A_RING : TWR_SUM_ON_A_LINE;
	memcpy(order.along, topology->order, sizeof(order.along));
	return order;
}

/* Asks the planner what it will do, and suits the data to that. */
static void foresee(const struct run *run, struct twr_load *load, struct twr_reduce_row *row)
{
	const struct twr_planner *planner = run->comm->planner;
	const struct twr_op_info *op = &twr_ops[load->op];
	struct twr_point *point = &row->point;
	size_t part = op->has_parts ? load->bytes / run->team->ranks : load->bytes;
	const struct twr_call_args call = { .count = part / twr_type_info(load->type)->size,
					    .type = load->type,
					    .reduction = twr_reduces(op->collective) ? TWR_SUM : 0,
					    .collective = op->collective };

	if (run->plan->nccl) {
		row->algo = "NCCL";
		load->whole = true;
		return;
	}
	row->algo = "pipes";
	load->peer = partner_of(&planner->topology, run->team->rank);
	if (load->op == TWR_BENCH_OP_SEND_RECEIVE)
		return;
	point->plan = twr_call_plan(run->comm, &call).plan;
	point->collective = op->collective;
	point->effort = planner->choices[op->collective][point->plan.algo].effort;
	row->algo = twr_algo_names[point->plan.algo];
	load->whole = twr_reduces(op->collective) &&
		      (point->plan.algo == TWR_ALGO_HALVING || point->plan.algo == TWR_ALGO_RING);
	load->order = order_of(&planner->topology, &point->plan);
}

/* The same data and the same reference serve, since packing changes no bit of a result. */
static int measure_unpacked(struct run *run, const struct twr_load *load, uint64_t budget_ns,
			    struct twr_reduce_row *row)
{
	int error;

	twr_comm_set_packing(run->comm, TWR_PACK_NEVER);
	error = measure(run, load, budget_ns, &row->unpacked);
	twr_comm_set_packing(run->comm, run->plan->packing);
	return error;
}

static int measure_row(struct run *run, struct twr_load *load, struct twr_reduce_row *row)
{
	uint64_t budget_ns = run->plan->budget_ns ? run->plan->budget_ns : run->rig.ops->budget_ns;
	char size[TWR_SIZE_TEXT];
	uint64_t wrong = 0;
	int error = 0;

	foresee(run, load, row);
	twr_bench_team_progress(run->team, "%s of %s, %s",
				load->work ? "decode step with all-reduces" :
					     twr_ops[load->op].name,
				twr_format_size(size, load->bytes), row->algo);
	if (run->gpu && !strcmp(row->algo, BASELINE))
		error = sweep_blocks(run, load, &row->blocks, &wrong);
	if (!error)
		error = measure(run, load, budget_ns, &row->timing);
	if (!error && row->point.plan.packed)
		error = measure_unpacked(run, load, budget_ns, row);
	row->point.ns = (uint64_t)(row->timing.p50_us * 1e3);
	row->timing.wrong += wrong + row->unpacked.wrong;
	run->report->wrong += row->timing.wrong;
	return error;
}

/* What the rows are held against: a step's work alone, or on a GPU the bare round trip. */
static int measure_floor(struct run *run)
{
	struct twr_load load = run->loads[0];
	struct twr_timing timing = { 0 };
	int error = 0;

	if (load.work) {
		twr_bench_team_progress(run->team, "decode step, the work alone");
		load.call = TWR_CALL_NOTHING;
		error = measure(run, &load, run->rig.ops->budget_ns, &timing);
		run->report->work_us = timing.p50_us;
	} else if (run->gpu && !run->plan->budget_ns) {
		twr_bench_team_progress(run->team, "bare doorbell round trip");
		load.call = TWR_CALL_ROUND_TRIP;
		load.calls = run->rig.ops->max_calls;
		error = measure(run, &load, run->rig.ops->budget_ns, &timing);
		run->report->floor_us = timing.p50_us;
	}
	return error;
}

static int create_comm(struct run *run, bool baseline)
{
	struct twr_bench_team *team = run->team;
	struct twr_comm_options options = {
		.size = sizeof(options),
		.flags = run->gpu ? 0 : TWR_COMM_HOST_ONLY,
		.timeout_ms = TWR_BENCH_TEAM_TIMEOUT_MS,
		.algo = baseline ? BASELINE : run->plan->algo,
	};
	char job[TWR_MAX_JOB_NAME + 1];
	int error =
		twr_comm_prepare_on(&run->comm, team->domain, team->rank, team->ranks, &options);

	if (error)
		return error;
	snprintf(job, sizeof(job), "bench.%u", team->communicators++);
	error = twr_comm_join(run->comm, job, team->job, TWR_BENCH_TEAM_TIMEOUT_MS);
	if (error)
		return error;
	run->report->cabling = run->comm->planner->topology.cabling;
	twr_comm_set_packing(run->comm, run->plan->packing);
	if (run->plan->tagged_bytes)
		twr_comm_set_tagged_bytes(run->comm, run->plan->tagged_bytes);
	return 0;
}

/* One communicator at a time, so that an idle one costs the other nothing. */
static int measure_algo(struct run *run, bool baseline)
{
	int error = create_comm(run, baseline);

	for (unsigned int i = 0; !error && i < run->report->case_count; i++) {
		struct twr_reduce_case *each = &run->report->cases[i];

		error = measure_row(run, &run->loads[i], baseline ? &each->baseline : &each->row);
	}
	if (!error && !baseline)
		error = measure_floor(run);
	if (error) {
		char cause[1024];

		snprintf(cause, sizeof(cause), "%s", twr_last_error());
		twr_comm_destroy(run->comm);
		return twr_fail(error, "%s", cause);
	}
	return twr_comm_destroy(run->comm);
}

int twr_bench_reduce(struct twr_bench_team *team, const struct twr_bench_plan *plan,
		     struct twr_reduce_report *report)
{
	struct run run = { .team = team, .plan = plan, .report = report };
	int error = choose_device(&run);

	*report = (struct twr_reduce_report){ .compared = false };
	if (!error)
		error = open_rig(&run);
	/* A rank that could not get ready is missed here at once; a rendezvous would wait for it. */
	if (!error)
		error = twr_bench_team_barrier(team);
	if (!error && plan->nccl)
		error = twr_bench_nccl_join(&run.rig.nccl, team);
	report->nccl_version = run.rig.nccl.version;
	if (!error)
		error = measure_algo(&run, false);
	report->compared = run.gpu && plan->compare && !plan->nccl &&
			   plan->op == TWR_BENCH_OP_ALL_REDUCE &&
			   report->cabling == TWR_CABLING_MESH;
	if (!error && report->compared)
		error = measure_algo(&run, true);
	twr_rig_close(&run.rig);
	return error;
}
