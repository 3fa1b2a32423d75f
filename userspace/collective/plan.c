// SPDX-License-Identifier: MIT
/* Ranks that plan differently cannot talk: any change here needs a new TWR_COLLECTIVE_VERSION. */
#include "plan.h"

#include <stddef.h>

#include "comm.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

/* Staging for pieces, both ways. With signals and the ring, a communicator stays under 64 MiB. */
#define STAGING_BYTES (32 * MIB)
#define LANE_CAPACITY (64 * KIB)
#define STAGED_CAPACITY (8 * MIB)

/* What a 200G port carries in the time of a step: a second step must save more than this. */
#define STEP_BYTES (128 * KIB)

const char *const twr_algo_names[] = {
	[TWR_ALGO_ONESHOT] = "oneshot",
	[TWR_ALGO_TWOSHOT] = "twoshot",
	[TWR_ALGO_STAGED] = "staged",
	[TWR_ALGO_BY_SIZE] = NULL,
};

/*
 * How to cut what one peer gets in a phase. Each put costs the engine time, which argues for
 * long pieces; nothing overlaps the staging of the first ones, which argues for few and short.
 */
static const struct shape {
	uint64_t up_to;
	uint32_t lanes;
	uint32_t piece;
} shapes[] = {
	{ 128 * KIB, TWR_MAX_LANES, 8 * KIB },
	{ 256 * KIB, TWR_MAX_LANES, 16 * KIB },
	{ 2 * MIB, TWR_MAX_LANES, 32 * KIB },
	{ UINT64_MAX, TWR_MAX_LANES, LANE_CAPACITY },
};

static uint64_t divide_up(uint64_t value, uint64_t by)
{
	return (value + by - 1) / by;
}

static uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

struct twr_layout twr_plan_layout(unsigned int ranks, enum twr_algo algo)
{
	bool staged = algo == TWR_ALGO_STAGED;
	struct twr_layout layout = {
		.ranks = ranks,
		.lanes = staged ? 1 : TWR_MAX_LANES,
		.capacity = staged ? STAGED_CAPACITY : LANE_CAPACITY,
		.send_pieces = staged || algo == TWR_ALGO_ONESHOT || ranks == 1 ? 1 : ranks - 1,
	};
	uint64_t pieces = (uint64_t)layout.lanes * TWR_SLOTS * (layout.send_pieces + ranks - 1);

	while (pieces * layout.capacity > STAGING_BYTES)
		layout.capacity /= 2;
	return layout;
}

static enum twr_algo choose_algo(uint64_t ranks, enum twr_algo algo, uint64_t bytes)
{
	if (ranks == 1)
		return TWR_ALGO_ONESHOT;
	if (algo != TWR_ALGO_BY_SIZE)
		return algo;
	/* A rank sends (ranks - 1) * bytes in one shot, and 2 / ranks of that in two. */
	if (bytes * (ranks - 1) * (ranks - 2) > STEP_BYTES * ranks)
		return TWR_ALGO_TWOSHOT;
	return TWR_ALGO_ONESHOT;
}

static struct shape choose_shape(const struct twr_layout *layout, enum twr_algo algo,
				 uint64_t share)
{
	const struct shape *shape = shapes;

	if (algo == TWR_ALGO_STAGED)
		return (struct shape){ .lanes = 1, .piece = layout->capacity };
	while (share > shape->up_to)
		shape++;
	return (struct shape){ .lanes = least(shape->lanes, layout->lanes),
			       .piece = least(shape->piece, layout->capacity) };
}

struct twr_plan twr_plan_all_reduce(const struct twr_layout *layout, enum twr_algo algo,
				    uint64_t bytes)
{
	struct twr_plan plan = { .bytes = bytes, .algo = choose_algo(layout->ranks, algo, bytes) };
	uint64_t share, even;
	struct shape shape;

	plan.pieces = plan.algo == TWR_ALGO_TWOSHOT ? layout->ranks : 1;
	share = bytes ? divide_up(bytes, plan.pieces) : 1;
	shape = choose_shape(layout, plan.algo, share);
	even = divide_up(share, divide_up(share, shape.piece));
	plan.piece = divide_up(even, TWR_PIECE_ALIGN) * TWR_PIECE_ALIGN;
	plan.chunks = divide_up(share, plan.piece);
	plan.lanes = least(shape.lanes, plan.chunks);
	return plan;
}

struct twr_plan twr_plan_all_gather(const struct twr_layout *layout, uint64_t bytes)
{
	return twr_plan_all_reduce(layout, TWR_ALGO_ONESHOT, bytes);
}
