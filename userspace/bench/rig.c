// SPDX-License-Identifier: MIT
#include "bench/rig.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/error.h"
#include "bench/ops.h"

/* As a framework's allocator aligns a tensor. */
#define BUFFER_ALIGN 256

static uint64_t stride_of(const struct twr_load *load)
{
	return roundup(MAX(load->bytes, 1), BUFFER_ALIGN);
}

/* Only rank 0 has read the file. The others pool their zeros with its values. */
static int share_fill(struct twr_rig *rig, const struct twr_bench_plan *plan)
{
	size_t bytes = plan->fill_count * sizeof(*rig->fill),
	       count = howmany(bytes, sizeof(uint64_t));
	uint64_t *words = calloc(count, sizeof(*words));
	int error = 0;

	if (!words)
		return twr_fail(-ENOMEM, "no memory for a fill of %zu bytes", bytes);
	if (!rig->team->rank)
		memcpy(words, plan->fill, bytes);
	for (size_t at = 0; !error && at < count; at += TWR_MAX_SAMPLES)
		error = twr_bench_team_pool(rig->team, words + at, MIN(count - at, TWR_MAX_SAMPLES),
					    TWR_POOL_MAX);
	rig->batch.fill = rig->fill = (uint16_t *)words;
	rig->batch.fill_count = plan->fill_count;
	return error;
}

int twr_rig_open(struct twr_rig *rig, const struct twr_rig_ops *ops, struct twr_bench_team *team,
		 const struct twr_bench_plan *plan, const struct twr_load *loads,
		 unsigned int count)
{
	*rig = (struct twr_rig){
		.ops = ops,
		.team = team,
		.batch = { .rank = (uint32_t)team->rank, .ranks = (uint32_t)team->ranks },
	};
	for (const struct twr_load *load = loads; load < loads + count; load++) {
		if (load->calls * stride_of(load) > rig->buffer_bytes)
			rig->buffer_bytes = load->calls * stride_of(load);
		if (load->work)
			rig->weight_bytes = ops->weight_bytes;
	}
	return (plan->fill_count ? share_fill(rig, plan) : 0) ?: ops->open(rig);
}

void twr_rig_close(struct twr_rig *rig)
{
	if (rig->ops)
		rig->ops->close(rig);
	free(rig->fill);
}

static int make_call(struct twr_rig *rig, unsigned int call)
{
	if (rig->load.work) {
		size_t place = call * rig->ops->work_bytes % rig->weight_bytes;
		int error = rig->ops->work(rig, call, rig->weights + place);

		if (error)
			return error;
	}
	if (rig->load.call == TWR_CALL_NOTHING)
		return 0;
	if (rig->load.call == TWR_CALL_ROUND_TRIP)
		return twr_barrier(rig->comm, rig->stream);
	if (rig->nccl.comm)
		return twr_bench_nccl_call(&rig->nccl, &rig->batch, call, rig->stream);
	return twr_op_call(rig->comm, &rig->batch, call, rig->stream);
}

int twr_rig_play(struct twr_rig *rig)
{
	bool has_data = rig->load.call == TWR_CALL_OP && rig->load.bytes;
	int error = has_data && !rig->load.work ? rig->ops->fill(rig) : 0;

	if (!error)
		error = twr_barrier(rig->comm, rig->stream);
	if (!error)
		error = rig->ops->start(rig);
	for (unsigned int call = 0; !error && call < rig->load.calls; call++)
		error = make_call(rig, call);
	if (!error)
		error = rig->ops->stop(rig);
	if (!error)
		error = twr_barrier(rig->comm, rig->stream);
	return !error && has_data ? rig->ops->check(rig) : error;
}

int twr_rig_measure(struct twr_rig *rig, struct twr_comm *comm, const struct twr_load *load,
		    uint64_t budget_ns, unsigned int calls, struct twr_timing *timing)
{
	int error;

	rig->comm = comm;
	rig->load = *load;
	rig->batch.stride = stride_of(load);
	rig->batch.count = (uint32_t)(load->bytes / twr_pattern_width(load->type));
	rig->batch.calls = load->calls;
	rig->batch.type = load->type;
	rig->batch.op = load->op;
	rig->batch.peer = load->peer;
	rig->batch.whole = load->whole;
	rig->batch.order = load->order;
	rig->batch.chained = load->work;
	/* NCCL connects at its first call of a kind, which is best kept out of a graph. */
	error = rig->nccl.comm ? twr_bench_nccl_call(&rig->nccl, &rig->batch, 0, rig->stream) : 0;
	if (!error)
		error = rig->ops->prepare(rig);
	if (error)
		return error;
	return twr_sample_team(rig->team, rig->ops->sample, rig, budget_ns, calls, timing);
}
