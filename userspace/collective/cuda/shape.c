// SPDX-License-Identifier: MIT
/* A block takes no more of a multiprocessor than its part needs. */
#include "shape.h"

#include <sys/param.h>

#include "launch.h"

/* Enough loads in flight for a lane. Few lanes or packed ones get twice as many, to hide latency. */
#define MOVING_WARPS 8U
/* The shortest slice has 1 << LEAST_SHIFT bytes: one vector for each thread of a warp. */
#define LEAST_SHIFT 9U

/* One warp more than the data needs is free to write the requests. */
static unsigned int threads_for(unsigned int bytes, unsigned int most)
{
	return MIN(roundup(bytes / TWR_GPU_VECTOR, TWR_WARP) + TWR_WARP, most);
}

static bool is_in_vectors(const struct twr_work *work)
{
	return ((uintptr_t)work->in | (uintptr_t)work->out | work->plan.bytes) % TWR_GPU_VECTOR ==
	       0;
}

static struct twr_shape shape_staged(const struct twr_work *work, unsigned int ranks,
				     unsigned int blocks)
{
	unsigned int lines = work->plan.piece / TWR_PIECE_ALIGN;
	struct twr_shape shape = { .blocks = MIN(blocks, lines), .rows = 1 };
	bool brief;

	shape.slice = howmany(lines, shape.blocks) * TWR_PIECE_ALIGN;
	shape.span = MIN(shape.slice, TWR_TILE_BYTES / TWR_PIECE_ALIGN / ranks * TWR_PIECE_ALIGN);
	shape.threads = threads_for(shape.span, TWR_MAX_THREADS);
	shape.shared_bytes = ranks * shape.span;
	brief = is_in_vectors(work) && work->plan.chunks == 1 && shape.span == shape.slice;
	shape.kernel = (brief ? TWR_KERNEL_BRIEF_STAGED : TWR_KERNEL_STAGED) +
		       TWR_CALL_TYPE(work->call) - TWR_BF16;
	return shape;
}

/* What the norm adds to a tile, or zero if no kernel could do it with the all-reduce. */
static uint64_t norm_bytes(const struct twr_work *work)
{
	const struct twr_norm *norm = &work->norm;
	uint64_t chunk = (uint64_t)work->plan.piece * work->plan.pieces;

	if (!twr_norm_fuses(&work->plan, norm->row) || !is_in_vectors(work) ||
	    ((uintptr_t)norm->residual | (uintptr_t)norm->weight | norm->row) % TWR_GPU_VECTOR)
		return 0;
	return chunk + twr_norm_scratch(norm, chunk / norm->row);
}

/* False if none of decode.cu's or tagged.cu's kernels can do it. A barrier is an empty sum to them. */
static bool shape_decode(struct twr_shape *shape, const struct twr_work *work, unsigned int ranks)
{
	const struct twr_plan *plan = &work->plan;
	bool barrier = TWR_CALL_COLLECTIVE(work->call) == TWR_COLLECTIVE_BARRIER;
	uint64_t tile = (uint64_t)plan->piece * ranks, more = norm_bytes(work);

	if (!(barrier || twr_sums_floats(work->call)) || !(plan->tagged || is_in_vectors(work)) ||
	    plan->packed || plan->algo > TWR_ALGO_STAGED || plan->chunks > plan->lanes ||
	    tile > TWR_TILE_BYTES)
		return false;
	shape->kernel = plan->algo == TWR_ALGO_TWOSHOT ? TWR_KERNEL_TWOSHOT :
			work->schedule->floods	       ? TWR_KERNEL_FLOOD :
							 TWR_KERNEL_ONESHOT;
	if (more && tile + more <= TWR_MAX_SHARED_BYTES) {
		shape->kernel += TWR_KERNEL_ONESHOT_NORM;
		tile += more;
	}
	shape->shared_bytes = tile;
	/* The norm is many instructions, all on the way out. */
	shape->threads = threads_for(plan->piece * plan->pieces,
				     TWR_MAX_THREADS << twr_kernel_is_fused(shape->kernel));
	if (plan->tagged) {
		unsigned int groups = twr_groups(plan->piece);

		shape->kernel += TWR_KERNEL_TAGGED;
		shape->mover_rows = MIN(ranks - 1, TWR_MAX_GROUPS / groups);
		shape->threads = MAX(shape->threads, (1 + shape->mover_rows * groups) * TWR_WARP);
	}
	return true;
}

/* Counts the slices of the stage that has the most, or of the first that has @enough. */
static unsigned int most_slices(const struct twr_work *work, unsigned int shift,
				unsigned int enough)
{
	const struct twr_schedule *schedule = work->schedule;
	unsigned int most = 0;

	for (unsigned int stage = 0; stage <= schedule->steps && most < enough; stage++) {
		unsigned int slices = 0;

		for (unsigned int i = schedule->stages[stage].moves;
		     i < schedule->stages[stage + 1].moves; i++)
			slices += 1 + ((work->plan.piece - 1) >>
				       twr_move_shift(&work->plan, schedule->moves[i], shift));
		most = MAX(most, slices);
	}
	return most;
}

/* A block has a warp for each slice, and one to spare. Slices are as short as that allows. */
static void shape_schedule(struct twr_shape *shape, const struct twr_work *work)
{
	const struct twr_plan *plan = &work->plan;
	unsigned int most = MOVING_WARPS << (plan->packed || plan->lanes <= TWR_MAX_LANES / 2);
	unsigned int warps = 2, slices;

	shape->most_shift = LEAST_SHIFT;
	while ((slices = most_slices(work, shape->most_shift, most)) >= most &&
	       shape->most_shift < twr_slice_shift(1))
		shape->most_shift++;
	while (warps <= slices && warps < most)
		warps *= 2;
	shape->kernel = plan->packed || plan->rows ? TWR_KERNEL_SCHEDULE : TWR_KERNEL_BATCH;
	shape->threads = warps * TWR_WARP;
	shape->shared_bytes = warps * TWR_WARP_TILE;
}

static unsigned int first_step_bytes(const struct twr_work *work)
{
	const struct twr_schedule *schedule = work->schedule;
	unsigned int cells = 0;

	for (unsigned int i = schedule->stages[0].orders; i < schedule->stages[1].orders; i++)
		if (schedule->orders[i].kind == TWR_ORDER_PUT)
			cells += schedule->cargoes[schedule->orders[i].cargo].cells;
	return cells * work->plan.piece;
}

struct twr_shape twr_shape_of(const struct twr_work *work, unsigned int ranks,
			      unsigned int staged_blocks)
{
	struct twr_shape shape = { .blocks = work->plan.lanes, .rows = 1 };

	if (work->plan.algo == TWR_ALGO_STAGED && twr_sums_floats(work->call) &&
	    !work->schedule->floods)
		return shape_staged(work, ranks, staged_blocks);
	if (!shape_decode(&shape, work, ranks))
		shape_schedule(&shape, work);
	/* An uneven call's pieces are not known yet. */
	if (!work->plan.rows)
		shape.paced_bytes = first_step_bytes(work);
	return shape;
}

bool twr_is_decode(const struct twr_work *work, unsigned int ranks)
{
	return twr_shape_of(work, ranks, 1).kernel < TWR_KERNEL_STAGED;
}

struct twr_shape twr_shape_of_norm(const struct twr_work *work)
{
	unsigned int groups = twr_norm_groups(work->norm.row);

	return (struct twr_shape){
		.kernel = TWR_KERNEL_NORM,
		.blocks = work->out_bytes / work->norm.row,
		.rows = 1,
		.threads = MIN(groups, 2 * TWR_MAX_THREADS / TWR_WARP) * TWR_WARP,
		.shared_bytes = twr_norm_scratch(&work->norm, 1),
	};
}

/* Each block may wait for any block of a peer, so all must be resident. */
struct twr_shape twr_shape_of_flows(const struct twr_flows *flows)
{
	struct twr_shape shape = { .kernel = TWR_KERNEL_PIPE, .blocks = 1, .rows = flows->count };
	unsigned int warps = 1;

	for (unsigned int i = 0; i < flows->count; i++) {
		shape.blocks = MAX(shape.blocks, flows->flows[i].pipes);
		warps = MAX(warps,
			    MIN(howmany(flows->flows[i].piece, TWR_WARP_TILE), MOVING_WARPS));
	}
	shape.threads = warps * TWR_WARP;
	shape.shared_bytes = warps * TWR_WARP_TILE;
	return shape;
}
