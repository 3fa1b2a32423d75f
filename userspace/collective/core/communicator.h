/* SPDX-License-Identifier: MIT */
/* The inside of a communicator, for the calls and both executors. */
#ifndef TWR_COMMUNICATOR_H
#define TWR_COMMUNICATOR_H

#include <pthread.h>

#include "comm.h"
#include "collective/protocol/fusion.h"
#include "collective/protocol/norm.h"
#include "collective/protocol/pipe.h"
#include "collective/protocol/planner.h"
#include "collective/protocol/step.h"

struct twr_comm_monitor;
struct twr_gpu;

struct twr_comm {
	struct twr_counters counters; /* the GPU may hold newer ones */
	struct twr_wire wire;
	enum twr_algo algo;
	struct twr_planner *planner; /* once it has joined */
	struct twr_costs model; /* this rank's offer; the planner has the one that all agreed on */
	bool all_pairs, joined;
	int timeout_ms;
	const uint16_t *near; /* see twr_comm_assume() */
	int (*interrupted)(void); /* see struct twr_comm_options */
	struct twr_team team;

	struct twr_domain *domain;
	bool owns_domain;
	unsigned int generation; /* twr_fork_generation in the process that owns it */
	struct twr_ring *ring;
	struct twr_region *send_region, *receive_region;
	struct twr_region_info send, receive;
	struct twr_channel *channels[TWR_MAX_RANKS - 1]; /* by peer index; NULL until needed */
	uint32_t connected; /* a bit for each rank whose channel is ready */

	struct twr_call_span *timeline;
	struct twr_comm_monitor *monitor;
	uint64_t rows[TWR_MAX_RANKS * TWR_MAX_RANKS]; /* the CPU's counts or ballots */
	char plain[TWR_TILE_BYTES]; /* for the CPU: a tagged piece or a packed slice of each rank */
	struct twr_gpu *gpu;
	char no_gpu[256]; /* why there is none */
	struct twr_buffer_hint {
		const void *address;
		size_t bytes;
	} hint; /* for the next collective; see twr_comm_prefetch() */
	unsigned int staged_blocks;
	bool learns_weights; /* see twr_comm_learn_weights() */
	bool as_nccl; /* see twr_comm_act_as_nccl() */
	bool calling; /* a thread is inside a call */

	/* The sticky failure. Any thread may check, so the first to find one writes it under @lock. */
	pthread_mutex_t lock;
	int error;
	char message[512];
	struct twr_prefetch_state prefetch; /* under @lock too */
};

/* One call, as an executor gets it. Its arguments have been checked. */
struct twr_work {
	const char *in;
	char *out;
	size_t out_bytes; /* zero if the fusion's parts say where the output is */
	uint64_t call;
	struct twr_plan plan;
	const struct twr_schedule *schedule; /* lives as long as the communicator */
	/*
	 * With plan.rows, which the call before this one filled, the executor begins with
	 * twr_judge_rows() and twr_plan_settle(), and sets received[from] to rows[from][rank].
	 */
	uint64_t in_rows, out_rows;
	uint64_t *received;
	uint32_t site; /* for prefetching; the executor chooses it */
	bool learns; /* that site is to get its hint from the graph */
	struct twr_norm norm; /* follows the schedule; a work that is only a norm has none */
	struct twr_fusion fusion;
	/* The next work of a batch, or NULL. One lane may begin it while others are still in this one. */
	const struct twr_work *next;
};

static inline unsigned int twr_comm_peers(const struct twr_comm *comm)
{
	return comm->wire.layout.ranks - 1;
}

static inline const char *twr_comm_node(const struct twr_comm *comm, unsigned int rank)
{
	return comm->team.ranks[rank].node;
}

/* Fails for NULL, and for the copy that a child of fork() has. */
int twr_check_comm(const struct twr_comm *comm);

/* connect.c: opens a channel to every neighbour, and checks that they all agree with this rank. */
int twr_comm_connect(struct twr_comm *comm);
/* Opens those that are missing to @ranks, which must do the same. A failure is sticky. */
int twr_comm_reach(struct twr_comm *comm, uint32_t ranks);

/* cpu/schedule.c and cpu/pipe.c: the CPU executor. It blocks, and poisons all output on failure. */
int twr_host_run(struct twr_comm *comm, const struct twr_work *work);
int twr_host_flow(struct twr_comm *comm, const struct twr_flows *flows);
/* cpu/norm.c: the norm, on the sum that twr_host_run() has left in the output. */
void twr_host_normalise(const struct twr_work *work);

/* failure.c: makes a failure that the host found sticky, and tells the peers. Returns the error. */
int twr_comm_fail(struct twr_comm *comm, const struct twr_failure *failure);
/* The same, for @error and the last error's text, where no peer is to blame. */
int twr_comm_fail_locally(struct twr_comm *comm, int error);

#endif /* TWR_COMMUNICATOR_H */
