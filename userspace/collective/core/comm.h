/* SPDX-License-Identifier: MIT */
/* What our own benchmarks and tests may ask of a communicator, beyond twinrail.h. */
#ifndef TWR_COMM_H
#define TWR_COMM_H

#include <stdbool.h>
#include <twinrail.h>

#include "collective/protocol/packed.h"
#include "collective/protocol/planner.h"

/* The most blocks that "staged" can run with. */
#define TWR_STAGED_MAX_BLOCKS 64U

/*
 * Creation in two halves, for a caller that asks the other ranks in between whether to go on. The
 * first does all that can fail alone; the second gives the others @timeout_ms at each stage. After
 * a failed join, or none, the communicator is good only for twr_comm_destroy().
 */
int twr_comm_prepare(struct twr_comm **comm, int rank, int ranks,
		     const struct twr_comm_options *options);
/* The same, on a domain that stays the caller's, and must outlive the communicator. */
int twr_comm_prepare_on(struct twr_comm **result, struct twr_domain *domain, int rank, int ranks,
			const struct twr_comm_options *given);
/* @secret is as in struct twr_comm_options, whose own is not read by the first half. */
int twr_comm_join(struct twr_comm *comm, const char *job, const char *secret, int timeout_ms);

/*
 * Between those two: plans as if rank r had only the neighbours in @near[r], which must last until
 * the join. This is how ranks on one machine try a ring.
 */
void twr_comm_assume(struct twr_comm *comm, const uint16_t *near);

/* Between those two as well, and on all ranks: as if options.algo had been "ordered". */
void twr_comm_keep_order(struct twr_comm *comm);

/*
 * From now on a rank that is alive is waited for without limit, and no kernel lets the next one
 * start early. The caller orders the calls on streams, and waits for them before it destroys.
 */
void twr_comm_act_as_nccl(struct twr_comm *comm);
/*
 * While @hold is set, a kernel that finds a failure stays on its stream for up to TWR_HOLD_MS, so
 * that the caller can act before anything reads the poisoned output.
 */
#define TWR_HOLD_MS 10000
void twr_comm_hold_failure(struct twr_comm *comm, bool hold);
/* Fails the communicator here and on every peer, which ends its kernels. From any thread. */
void twr_comm_abort(struct twr_comm *comm);

/* A collective's arguments. Those that it does not take are zero. */
struct twr_call_args {
	const void *in;
	void *out;
	size_t count;
	enum twr_type type;
	enum twr_reduction reduction;
	int root;
	enum twr_collective collective;
};

/*
 * Makes @count broadcasts or reduces, which have rising roots and differ only in those, their
 * buffers and their counts. Each count is from 1 to below 2^36. Other ranks may make the same calls
 * in other runs, but not through twr_broadcast(); see protocol/fusion.h.
 */
int twr_comm_rooted(struct twr_comm *comm, const struct twr_call_args *calls, unsigned int count,
		    void *stream);

/* From now on, the caller passes each graph to twr_comm_captured() as its capture ends. */
void twr_comm_learn_weights(struct twr_comm *comm);
/* Finds the weights that follow @comm's calls in the CUgraph, if it has any. From any thread. */
void twr_comm_captured(struct twr_comm *comm, void *graph);

struct twr_prefetch_state {
	uint32_t found; /* calls in graphs whose weights are known */
	uint32_t trials; /* that have ended */
	uint32_t gain_ns; /* for each call; zero if prefetching is off */
};

/* As the monitor last saw it. */
struct twr_prefetch_state twr_comm_prefetch_state(struct twr_comm *comm);

/* "kernel" or "local". */
const char *twr_comm_backend(const struct twr_comm *comm);
/* Its regions and its ring, together. */
size_t twr_comm_pinned_bytes(const struct twr_comm *comm);

struct twr_phrase {
	char is[112];
};

/* Any value of twr_call(), in words. */
struct twr_phrase twr_describe_call(uint64_t call);

/*
 * How many blocks later launches of "staged" use on this rank, from 1 to TWR_STAGED_MAX_BLOCKS.
 * A graph keeps the count that it was captured with.
 */
int twr_comm_set_staged_blocks(struct twr_comm *comm, unsigned int blocks);

/* Overrules the tuning's tagged_bytes. All ranks must do so alike, between the same two calls. */
void twr_comm_set_tagged_bytes(struct twr_comm *comm, uint32_t bytes);

/* Likewise. */
void twr_comm_set_packing(struct twr_comm *comm, enum twr_packing packing);
/* Since creation, on this rank. From any thread. */
struct twr_savings twr_comm_savings(const struct twr_comm *comm);

/* What twr_all_reduce_rmsnorm() does to the sum, here in @data, as a call of its own. */
int twr_comm_rmsnorm(struct twr_comm *comm, void *data, void *residual, const void *weight,
		     size_t rows, size_t hidden, enum twr_type type, float epsilon, void *stream);

#endif /* TWR_COMM_H */
