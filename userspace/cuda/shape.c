// SPDX-License-Identifier: MIT
#include "shape.h"

#include <sys/param.h>

#include "launch.h"

#define WARP 32U
#define MAX_THREADS 512U

const char *const twr_kernel_names[TWR_KERNELS] = {
	[TWR_KERNEL_ONESHOT] = "oneshot",
	[TWR_KERNEL_TWOSHOT] = "twoshot",
	[TWR_KERNEL_STAGED] = "staged",
	[TWR_KERNEL_BRIEF_ONESHOT] = "brief_oneshot",
	[TWR_KERNEL_BRIEF_STAGED] = "brief_staged",
	[TWR_KERNEL_ALL_GATHER] = "all_gather",
};

static bool is_brief(const struct twr_plan *plan, const struct twr_shape *shape)
{
	return plan->algo != TWR_ALGO_TWOSHOT && plan->chunks == plan->lanes &&
	       shape->span == shape->slice && plan->bytes % TWR_GPU_VECTOR == 0;
}

/* A block takes no more of a multiprocessor than its part needs. */
struct twr_shape twr_shape_of(enum twr_collective collective, const struct twr_plan *plan,
			      unsigned int ranks, unsigned int staged_blocks, bool aligned)
{
	struct twr_shape shape = { .kernel = (enum twr_kernel)plan->algo, .blocks = plan->lanes };
	unsigned int lines = plan->piece / TWR_PIECE_ALIGN;
	bool staged = plan->algo == TWR_ALGO_STAGED;

	if (staged) {
		shape.blocks = MIN(staged_blocks, lines);
		lines = howmany(lines, shape.blocks);
	} else if (plan->lanes > TWR_CHANNEL_RAILS) {
		/* With a rail for each lane, none would wait for the wire. */
		shape.paced_bytes = plan->piece * (ranks - 1);
	}
	shape.slice = lines * TWR_PIECE_ALIGN;
	shape.span = MIN(lines, TWR_MAX_SHARED_BYTES / TWR_PIECE_ALIGN / ranks) * TWR_PIECE_ALIGN;
	/* One warp more than the data needs is free to write the requests. */
	shape.threads = MIN(roundup(shape.span / TWR_GPU_VECTOR, WARP) + WARP, MAX_THREADS);
	if (collective == TWR_COLLECTIVE_ALL_GATHER)
		shape.kernel = TWR_KERNEL_ALL_GATHER;
	else if (aligned && is_brief(plan, &shape))
		shape.kernel = staged ? TWR_KERNEL_BRIEF_STAGED : TWR_KERNEL_BRIEF_ONESHOT;
	return shape;
}
