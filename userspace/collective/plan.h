/* SPDX-License-Identifier: MIT */
/*
 * The planner: pure functions of facts that every rank shares. Both executors follow its plans.
 *
 * A message is cut into chunks, which are dealt out to lanes in turn. A lane has its own doorbell,
 * staging and signals, and moves in steps: in each, every rank puts once to every peer and waits
 * for every peer's put. Lanes never wait for each other, so while one has data on the wire,
 * others stage or sum.
 *
 * A lane's steps use its two slots in turn. A peer's signal for step n shows that it has finished
 * with step n - 1, which frees that step's requests, its source and its place at the peer.
 */
#ifndef TWR_PLAN_H
#define TWR_PLAN_H

#include <stdint.h>

#ifdef __CUDACC__
#define TWR_SHARED static __device__ __forceinline__
#else
#define TWR_SHARED static inline
#endif

#define TWR_MAX_LANES 16U
#define TWR_SLOTS 2U

/* Pieces start on this boundary, in the message and in staging. */
#define TWR_PIECE_ALIGN 128U

/* These numbers cross the wire. */
enum twr_algo {
	TWR_ALGO_ONESHOT, /* a step per chunk: all of it goes to every peer, and each sums it */
	TWR_ALGO_TWOSHOT, /* two steps: each rank sums its own piece, then shares the result */
	TWR_ALGO_STAGED, /* one-shot on one lane, in chunks so large that nothing overlaps */
	TWR_ALGO_BY_SIZE,
};

/* A communicator's staging, fixed at creation. wire.h has the offsets. */
struct twr_layout {
	uint32_t ranks;
	uint32_t lanes;
	uint32_t capacity; /* the longest piece */
	uint32_t send_pieces; /* in each slot */
};

struct twr_plan {
	uint64_t bytes;
	uint64_t chunks; /* at least one, so that even an empty call meets its peers */
	uint32_t algo; /* enum twr_algo */
	uint32_t lanes;
	uint32_t piece; /* the bytes of one put; the message's end cuts the last ones short */
	uint32_t pieces; /* in each chunk */
};

/* Some bytes of the message. */
struct twr_piece {
	uint64_t offset;
	uint32_t length;
};

struct twr_layout twr_plan_layout(unsigned int ranks, enum twr_algo algo);
struct twr_plan twr_plan_all_reduce(const struct twr_layout *layout, enum twr_algo algo,
				    uint64_t bytes);
/* A one-shot whose message is one rank's @bytes, and whose pieces are kept instead of summed. */
struct twr_plan twr_plan_all_gather(const struct twr_layout *layout, uint64_t bytes);

/* @index is the rank that sums the piece in a two-shot, and otherwise zero. */
TWR_SHARED struct twr_piece twr_plan_piece(const struct twr_plan *plan, uint64_t chunk,
					   uint32_t index)
{
	uint64_t start = (chunk * plan->pieces + index) * plan->piece;
	uint64_t offset = start < plan->bytes ? start : plan->bytes;
	uint64_t left = plan->bytes - offset;
	struct twr_piece piece = { offset, left < plan->piece ? (uint32_t)left : plan->piece };

	return piece;
}

#endif /* TWR_PLAN_H */
