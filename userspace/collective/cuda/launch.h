/* SPDX-License-Identifier: MIT */
/* What the GPU executor's two sides share. Addresses are the GPU's. */
#ifndef TWR_COLLECTIVE_CUDA_LAUNCH_H
#define TWR_COLLECTIVE_CUDA_LAUNCH_H

#include "collective/protocol/fusion.h"
#include "collective/protocol/norm.h"
#include "collective/protocol/pipe.h"
#include "collective/prefetch/table.h"
#include "collective/protocol/step.h"

#define TWR_WARP 32U
#define TWR_GPU_VECTOR 16U /* the bytes that a thread moves at a time */
#define TWR_WARP_TILE 4096U /* shared memory for each warp, where warps work on their own */

/* What a lane remembers of one of its slots. */
struct twr_slot_state {
	uint16_t primed; /* how its last step was tagged, or zero; see tagged.h */
	uint16_t delay; /* clock cycles from ringing to the first look for the peers' data */
};

/* In device memory, so that a graph's replay carries on from whatever ran last. */
struct twr_gpu_state {
	struct twr_slot_state slots[TWR_MAX_LANES * TWR_SLOTS];
	uint32_t failed;
	uint32_t arrivals; /* staged: the blocks that have staged their part */
	uint32_t released; /* staged: one more than the last step whose puts have come */
	struct twr_counters counters;
	uint32_t busy[TWR_MAX_LANES + 1 + 2 * TWR_MAX_PIPES]; /* a kernel is using that doorbell */
};

/* A kernel's way to its peers. */
struct twr_port {
	struct twr_gpu_state *state;
	char *send;
	const char *receive;
	struct twr_call_span *timeline;
	struct twr_prefetch_table *prefetch;
	struct twr_ring_view ring;
	const char *sent; /* the ring's sent counters */
	uint32_t sent_stride;
	struct twr_wire wire;
	int32_t timeout_ms; /* negative for none */
	uint32_t admits_early; /* the next kernel may start before the output is written */
	uint32_t memory_bytes_per_ns;
	uint32_t unfenced; /* the ring is */
};

/* The argument of a kernel that has its schedule built in. */
struct twr_launch {
	const char *in;
	char *out;
	uint64_t call;
	struct twr_plan plan;
	uint32_t span; /* staged: shared memory for each rank's data */
	uint32_t slice; /* staged: each block's bytes of a chunk */
	uint16_t groups, rows; /* tagged: its warps that move data, as tagged.cu lays them out */
	uint32_t reciprocal; /* tagged: 2^16 / @groups, rounded up */
	uint16_t site; /* if not zero, the blocks beyond the lanes prefetch */
	uint8_t learns; /* the site gets its hint from the graph */
	uint8_t followed; /* by another collective of its graph; see twr_graph_follow() */
	uint32_t pace_ns; /* between the starts of two lanes */
	struct twr_port port;
	struct twr_norm norm;
};

/* What a kernel that runs any schedule needs besides. struct twr_work explains most fields. */
struct twr_work_launch {
	struct twr_launch launch;
	uint64_t out_bytes;
	uint64_t in_rows, out_rows;
	uint64_t *received;
	struct twr_fusion fusion;
	uint32_t most_shift; /* no slice of an unpacked move has more than 1 << this bytes */
};

/* The argument of a kernel that is given one schedule. */
struct twr_schedule_launch {
	struct twr_work_launch work;
	struct twr_schedule schedule;
};

/* The works that fit in 4 KiB and in 2 KiB. The larger its argument, the later a kernel starts. */
#define TWR_BATCH_WORKS 4U
#define TWR_SHORT_BATCH_WORKS 2U

/* What a block needs in order to fetch its works. It is kept together, to spare cache misses. */
struct twr_batch_index {
	const struct twr_schedule *schedules[TWR_BATCH_WORKS];
	uint8_t works_of[TWR_MAX_LANES]; /* by lane: a bit for each work that it runs */
};

/* The argument of a kernel that runs works one after another, each lane at its own pace. */
struct twr_batch_launch {
	struct twr_work_launch works[TWR_BATCH_WORKS];
	struct twr_batch_index index;
};

/* A short batch's index lies where a full batch has its later works. */
struct twr_short_batch_launch {
	struct twr_work_launch works[TWR_SHORT_BATCH_WORKS];
	struct twr_batch_index index;
};

/* The argument of any collective's kernel. They all begin alike. */
union twr_any_launch {
	struct twr_work_launch work;
	struct twr_schedule_launch scheduled;
	struct twr_batch_launch batch;
	struct twr_short_batch_launch short_batch;
};

struct twr_flows_launch {
	struct twr_port port;
	struct twr_flows flows;
};

/* The shared memory that normalising so many rows takes: a float for each, and for each group. */
TWR_SHARED uint32_t twr_norm_scratch(const struct twr_norm *norm, uint32_t rows)
{
	return rows * (1 + twr_norm_groups(norm->row)) * (uint32_t)sizeof(float);
}

/* The most of one term that a warp takes at a time is 1 << this. @terms is a count. */
TWR_SHARED uint32_t twr_slice_shift(uint32_t terms)
{
	return 12 - (terms > 1) - (terms > 2) - (terms > 4) - (terms > 8);
}

/* As twr_slice_shift(), in any plan. Unless the plan is packed, the shift is at most @most. */
TWR_SHARED uint32_t twr_move_shift(const struct twr_plan *plan, struct twr_move move, uint32_t most)
{
	uint32_t fitting = twr_slice_shift(twr_count_bits(move.terms));

	if (plan->packed)
		return twr_count_bits(TWR_SLICE_BYTES - 1);
	return fitting < most ? fitting : most;
}

#endif /* TWR_COLLECTIVE_CUDA_LAUNCH_H */
