/* SPDX-License-Identifier: MIT */
/* A plan: how one call is cut into the chunks that a schedule (schedule.h) runs on. */
#ifndef TWR_PLAN_H
#define TWR_PLAN_H

#include <stdbool.h>
#include <stdint.h>

#include "schedule.h"
#include "topology.h"

#ifdef __CUDACC__
#define TWR_SHARED static __device__ __forceinline__
#define twr_count_bits __popc
#else
#define TWR_SHARED static inline
#define twr_count_bits __builtin_popcount
#endif

#define TWR_MAX_LANES 16U
#define TWR_SLOTS 2U

/* Pieces start on this boundary, in their part of the message and in staging. */
#define TWR_PIECE_ALIGN 128U

/* A GPU's fastest all-reduces keep a piece of every rank in this much shared memory. */
#define TWR_TILE_BYTES (64U << 10)
/* One block normalises this much in less time than a kernel of its own would add. */
#define TWR_NORM_CHUNK_BYTES (24U << 10)

/* clang-format off */
/* The numbers cross the wire, as do those of the algorithms. The names are for messages. */
#define TWR_COLLECTIVES(X)                                                                        \
	X(BARRIER, 1, "barrier")                                                                  \
	X(ALL_REDUCE, 2, "all-reduce")                                                            \
	X(ALL_GATHER, 3, "all-gather")                                                            \
	X(REDUCE_SCATTER, 4, "reduce-scatter")                                                    \
	X(BROADCAST, 5, "broadcast")                                                              \
	X(ALL_TO_ALL, 6, "all-to-all")                                                            \
	X(REDUCE, 7, "reduce")
/* These borrow the schedules of those above. COUNTS is the all-gather with which UNEVEN begins. */
#define TWR_BORROWING_COLLECTIVES(X)                                                              \
	X(COUNTS, 8, "uneven all-to-all")                                                         \
	X(UNEVEN, 9, "uneven all-to-all")                                                         \
	X(ALL_REDUCE_NORM, 10, "all-reduce and RMSNorm")                                          \
	X(MESSAGE, 11, "send or receive")                                                         \
	X(FUSED, 12, "a group of broadcasts or reduces")

enum twr_collective {
#define TWR_KIND(kind, number, name) TWR_COLLECTIVE_##kind = (number),
	TWR_COLLECTIVES(TWR_KIND)
	TWR_PLANNED_COLLECTIVES,
	TWR_BORROWING_COLLECTIVES(TWR_KIND)
#undef TWR_KIND
};
/* clang-format on */

TWR_SHARED bool twr_has_root(enum twr_collective collective)
{
	return collective == TWR_COLLECTIVE_BROADCAST || collective == TWR_COLLECTIVE_REDUCE;
}

/* Whether the input has a part for each rank. */
TWR_SHARED bool twr_scatters(enum twr_collective collective)
{
	return collective == TWR_COLLECTIVE_REDUCE_SCATTER ||
	       collective == TWR_COLLECTIVE_ALL_TO_ALL;
}

/* Whether the output has a part from each rank. */
TWR_SHARED bool twr_gathers(enum twr_collective collective)
{
	return collective == TWR_COLLECTIVE_ALL_GATHER || collective == TWR_COLLECTIVE_ALL_TO_ALL;
}

TWR_SHARED bool twr_reduces(enum twr_collective collective)
{
	return collective == TWR_COLLECTIVE_ALL_REDUCE || collective == TWR_COLLECTIVE_REDUCE ||
	       collective == TWR_COLLECTIVE_REDUCE_SCATTER;
}

/* The names that twr_comm_options.algo takes, ending with NULL. */
extern const char *const twr_algo_names[];

enum twr_algo {
	TWR_ALGO_ONESHOT, /* one step, in which every rank gets all that it needs */
	TWR_ALGO_TWOSHOT, /* two: each rank gets its own piece, and then shares it */
	TWR_ALGO_STAGED, /* one-shot on one lane, in chunks so large that nothing overlaps */
	TWR_ALGO_HALVING, /* recursive halving, and doubling */
	TWR_ALGO_RING, /* from neighbour to neighbour, both ways at once */
	TWR_ALGO_ORDERED, /* as a ring, but the terms travel whole, and are added in rank order */
	TWR_ALGO_BY_SIZE,
};

/* A communicator's staging, fixed at creation. wire.h and pipe.h have the offsets. */
struct twr_layout {
	uint32_t ranks;
	uint32_t lanes;
	uint32_t capacity; /* of a neighbour's place in a slot */
	uint32_t send_pieces; /* a send slot holds this many times as much */
	uint32_t links; /* the places in a slot */
	uint32_t flood_capacity; /* of a rank's place in a flood's slot; zero on a mesh */
	uint32_t pipes; /* to each peer */
};

struct twr_layout twr_plan_layout(unsigned int ranks, enum twr_cabling cabling, enum twr_algo algo);

/* One rank's part of an uneven gather or scatter, and where it is in the buffer that has them all. */
struct twr_part {
	uint64_t in, out, bytes;
};

struct twr_plan {
	uint64_t bytes; /* of each part; with @rows, of each row */
	uint64_t chunks; /* at least one, so that even an empty call meets its peers */
	uint16_t algo; /* enum twr_algo */
	bool tagged; /* its pieces travel as tagged.h says */
	bool packed; /* or as packed.h says */
	uint32_t lanes;
	uint32_t piece; /* the bytes of one block; a part's end cuts the last ones short */
	uint32_t pieces; /* in each part of a chunk */
	const uint64_t *rows; /* only in an uneven all-to-all: rows[from * ranks + to] */
	const struct twr_part *parts; /* only in a fused call, where @bytes is the most of any */
};

/* Some bytes of a part. */
struct twr_piece {
	uint64_t offset;
	uint32_t length;
};

TWR_SHARED struct twr_piece twr_part_piece(const struct twr_plan *plan, uint64_t bytes,
					   uint64_t chunk, uint32_t index)
{
	uint64_t start = (chunk * plan->pieces + index) * plan->piece;
	uint64_t offset = start < bytes ? start : bytes;
	uint64_t left = bytes - offset;
	struct twr_piece piece = { offset, left < plan->piece ? (uint32_t)left : plan->piece };

	return piece;
}

/* For a plan without @rows or @parts. */
TWR_SHARED struct twr_piece twr_plan_piece(const struct twr_plan *plan, uint64_t chunk,
					   uint32_t index)
{
	return twr_part_piece(plan, plan->bytes, chunk, index);
}

TWR_SHARED struct twr_piece twr_block_piece(const struct twr_plan *plan, uint32_t ranks,
					    uint64_t chunk, struct twr_block block)
{
	uint64_t rows = plan->rows ? plan->rows[block.from * ranks + block.to] : 1;

	return twr_part_piece(
		plan, plan->parts ? plan->parts[block.from | block.to].bytes : rows * plan->bytes,
		chunk, block.index);
}

/* Where @block's part begins in the input of its sender. */
TWR_SHARED uint64_t twr_block_in(const struct twr_plan *plan, uint32_t ranks,
				 struct twr_block block)
{
	uint64_t rows = plan->rows ? 0 : block.to;

	for (uint32_t to = 0; plan->rows && to < block.to; to++)
		rows += plan->rows[block.from * ranks + to];
	return plan->parts ? plan->parts[block.to].in : rows * plan->bytes;
}

/* Where it begins in the output of its receiver. */
TWR_SHARED uint64_t twr_block_out(const struct twr_plan *plan, uint32_t ranks,
				  struct twr_block block)
{
	uint64_t rows = plan->rows ? 0 : block.from;

	for (uint32_t from = 0; plan->rows && from < block.from; from++)
		rows += plan->rows[from * ranks + block.to];
	return plan->parts ? plan->parts[block.from].out : rows * plan->bytes;
}

/* Below this, one more lane costs more than it hides. */
#define TWR_LEAST_PIECE 8192U
/* Packing adds a trip to host memory to each step, which a part of up to this size does not repay. */
#define TWR_UNPACKED_BYTES (512U << 10)

/*
 * An uneven plan comes with every lane, and with the longest piece that fits, a power of two. Once
 * the largest part is known, this cuts it as every other rank does. Lanes from @chunks on are idle.
 */
TWR_SHARED void twr_plan_settle(struct twr_plan *plan, uint64_t largest)
{
	uint32_t shift = twr_count_bits(TWR_PIECE_ALIGN - 1);

	while (1U << shift < plan->piece &&
	       (uint64_t)(1U << shift < TWR_LEAST_PIECE ? 1 : plan->lanes) << shift < largest)
		shift++;
	plan->piece = 1U << shift;
	plan->packed &= largest > TWR_UNPACKED_BYTES;
	plan->chunks = largest ? ((largest - 1) >> shift) + 1 : 1;
}

#endif /* TWR_PLAN_H */
