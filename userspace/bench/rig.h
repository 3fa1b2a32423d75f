/* SPDX-License-Identifier: MIT */
/*
 * A rig holds one rank's buffers on the CPU or on the GPU, and plays a load on them:
 *
 *   fill | meet | start | call, call, ... | stop | meet | check
 *
 * Only the calls are timed, and the meetings keep one rank's filling and checking away from
 * another's calls. With work, each call's input comes from the work before it, not from the fill.
 */
#ifndef TWR_BENCH_RIG_H
#define TWR_BENCH_RIG_H

#include <stdbool.h>

#include "bench/nccl.h"
#include "bench/plan.h"
#include "bench/sampler.h"

enum twr_call {
	TWR_CALL_OP,
	TWR_CALL_ROUND_TRIP,
	TWR_CALL_NOTHING, /* for the work alone */
};

struct twr_load {
	enum twr_call call;
	enum twr_bench_op op;
	unsigned int calls;
	enum twr_type type;
	uint64_t bytes; /* a call */
	bool work;
	bool whole; /* see struct twr_batch */
	struct twr_sum_order order;
	unsigned int peer;
};

struct twr_rig;

struct twr_rig_ops {
	const char *device;
	uint64_t budget_ns; /* for one figure; a sample on a GPU is many calls */
	unsigned int max_calls; /* in a sample of calls alone */
	size_t work_bytes; /* what one piece of work reads */
	size_t weight_bytes; /* what the pieces take turns in, so that caches do not help */

	/* May wait for every kernel on the GPU, as may close. Close also follows a failed open. */
	int (*open)(struct twr_rig *rig);
	void (*close)(struct twr_rig *rig);
	/* After the load or the communicator has changed. Also only while no rank samples. */
	int (*prepare)(struct twr_rig *rig);
	twr_sample_fn *sample;

	/* The parts of twr_rig_play(). */
	int (*fill)(struct twr_rig *rig);
	int (*start)(struct twr_rig *rig);
	int (*work)(struct twr_rig *rig, unsigned int call, const char *weights);
	int (*stop)(struct twr_rig *rig);
	int (*check)(struct twr_rig *rig);
};

struct twr_rig {
	const struct twr_rig_ops *ops;
	struct twr_bench_team *team;
	size_t buffer_bytes; /* of the input, and of the output */
	size_t weight_bytes;
	uint16_t *fill; /* in host memory; see struct twr_batch */
	struct twr_comm *comm;
	struct twr_bench_nccl nccl; /* once joined, it makes the timed calls */
	struct twr_load load;
	struct twr_batch batch;

	/* The ops set these, and the batch's buffers. */
	char name[64];
	char *weights;
	void *stream;
	void *state;
};

extern const struct twr_rig_ops twr_cpu_rig;
#ifdef TWR_HAVE_CUDA
extern const struct twr_rig_ops twr_gpu_rig;
#endif

/* Makes room for any one of @loads. Close @rig whether or not this succeeds. Collective. */
int twr_rig_open(struct twr_rig *rig, const struct twr_rig_ops *ops, struct twr_bench_team *team,
		 const struct twr_bench_plan *plan, const struct twr_load *loads,
		 unsigned int count);
void twr_rig_close(struct twr_rig *rig);

/* Times are for a whole load divided by @calls. Collective. */
int twr_rig_measure(struct twr_rig *rig, struct twr_comm *comm, const struct twr_load *load,
		    uint64_t budget_ns, unsigned int calls, struct twr_timing *timing);

/* For the ops: the CPU does this for each sample, and the GPU captures it once. */
int twr_rig_play(struct twr_rig *rig);

#endif /* TWR_BENCH_RIG_H */
