// SPDX-License-Identifier: MIT
/* Which kernel a call gets, and that its launch fits GB10, on every cabling and at every size. */
#include "collective/cuda/shape.h"

#include "../lib/test.h"

#define ROW 10240U

static struct twr_planner *planner_for(unsigned int ranks, enum twr_cabling cabling,
				       enum twr_algo algo)
{
	uint16_t near[TWR_MAX_RANKS];
	struct twr_topology topology;

	twr_topology_cable(near, cabling, NULL, ranks);
	topology = twr_topology_find(near, ranks);
	return twr_planner_create(&topology, 0, algo);
}

/* With a @row, the work has a norm and is cut between rows if it can be. */
static struct twr_work sum_of(const struct twr_planner *planner, uint64_t bytes, uint32_t row)
{
	struct twr_need need = { TWR_COLLECTIVE_ALL_REDUCE, bytes, .rounds = true, .granule = row,
				 .packable = bytes % 3 };
	struct twr_work work = {
		.call = twr_call(TWR_COLLECTIVE_ALL_REDUCE, bytes / 2, TWR_BF16, TWR_SUM),
		.out_bytes = bytes,
		.norm.row = row,
	};

	work.schedule = twr_plan(planner, &need, &work.plan);
	need.granule = 0;
	if (!work.schedule)
		work.schedule = twr_plan(planner, &need, &work.plan);
	return work;
}

static void check_fit(const struct twr_work *work, unsigned int ranks, unsigned int staged_blocks)
{
	struct twr_shape shape = twr_shape_of(work, ranks, staged_blocks);
	uint64_t chunk = (uint64_t)work->plan.piece * work->plan.pieces;

	assert_in_range(shape.shared_bytes, 1, TWR_MAX_SHARED_BYTES);
	assert_in_range(shape.threads, 64, 1024);
	assert_int_equal(shape.threads % 32, 0);
	if (twr_kernel_is_staged(shape.kernel)) {
		assert_in_range(shape.blocks, 1, staged_blocks);
		assert_true((uint64_t)shape.slice * shape.blocks >= work->plan.piece);
		return;
	}
	assert_int_equal(shape.blocks, work->plan.lanes);
	if (shape.kernel >= TWR_KERNEL_SCHEDULE) {
		assert_int_equal(shape.threads & (shape.threads - 1), 0);
		assert_int_equal(shape.kernel == TWR_KERNEL_SCHEDULE, work->plan.packed);
		return;
	}
	assert_true(shape.blocks * chunk >= work->out_bytes);
	assert_int_equal(work->out_bytes % 16, 0);
	assert_true(shape.shared_bytes >=
		    (uint64_t)work->plan.piece * ranks + twr_kernel_is_fused(shape.kernel) * chunk);
	if (twr_kernel_is_fused(shape.kernel) && shape.blocks > 1)
		assert_true(work->norm.row && chunk % work->norm.row == 0);
}

static void check_sizes(const struct twr_planner *planner)
{
	for (uint64_t bytes = 0; bytes < 100000000; bytes += 8 + bytes / 64 * 8) {
		uint32_t row = 16 + bytes % 40009 / 16 * 16;
		struct twr_work plain = sum_of(planner, bytes, 0);
		struct twr_work rows = sum_of(planner, (bytes / row + 1) * row, row);

		check_fit(&plain, planner->layout.ranks, 1 + bytes % 63);
		check_fit(&rows, planner->layout.ranks, 1 + bytes % 63);
	}
}

static void every_launch_fits(void **state)
{
	(void)state;
	for (unsigned int ranks = 1; ranks <= TWR_MAX_RANKS; ranks += 1 + ranks / 4) {
		for (enum twr_algo algo = 0; algo <= TWR_ALGO_BY_SIZE; algo++) {
			bool ring = ranks > 3 && ranks % 2 && algo != TWR_ALGO_STAGED;
			struct twr_planner *planner = planner_for(
				ranks, ring ? TWR_CABLING_RING : TWR_CABLING_MESH, algo);

			check_sizes(planner);
			twr_planner_destroy(planner);
		}
	}
}

static enum twr_kernel kernel_for(unsigned int ranks, enum twr_cabling cabling, uint64_t bytes,
				  uint32_t row)
{
	struct twr_planner *planner = planner_for(ranks, cabling, TWR_ALGO_BY_SIZE);
	struct twr_work work = sum_of(planner, bytes, row);
	enum twr_kernel kernel = twr_shape_of(&work, ranks, 1).kernel;

	twr_planner_destroy(planner);
	return kernel;
}

static void the_decode_sizes_get_their_own_kernels(void **state)
{
	(void)state;
	assert_int_equal(kernel_for(2, TWR_CABLING_MESH, 480 << 10, 0), TWR_KERNEL_ONESHOT);
	assert_int_equal(kernel_for(8, TWR_CABLING_MESH, 480 << 10, 0), TWR_KERNEL_TWOSHOT);
	assert_int_equal(kernel_for(4, TWR_CABLING_RING, ROW, 0), TWR_KERNEL_FLOOD);
	assert_int_equal(kernel_for(2, TWR_CABLING_MESH, 60 << 10, ROW), TWR_KERNEL_ONESHOT_NORM);
	assert_int_equal(kernel_for(4, TWR_CABLING_MESH, 320 << 10, ROW), TWR_KERNEL_TWOSHOT_NORM);
	assert_int_equal(kernel_for(4, TWR_CABLING_RING, ROW, ROW), TWR_KERNEL_FLOOD_NORM);
	assert_int_equal(kernel_for(2, TWR_CABLING_MESH, ROW + 2, 0), TWR_KERNEL_BATCH);
}

static void short_pieces_are_shared_among_more_warps(void **state)
{
	static const struct {
		uint64_t bytes;
		unsigned int slice, warps;
	} cases[] = {
		{ 2, 512, 2 }, { 4098, 512, 16 }, { ROW + 2, 1024, 16 }, { 9 << 20, 4096, 8 }
	};
	struct twr_planner *planner = planner_for(2, TWR_CABLING_MESH, TWR_ALGO_BY_SIZE);

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct twr_work work = sum_of(planner, cases[i].bytes, 0);
		struct twr_shape shape = twr_shape_of(&work, 2, 1);

		assert_int_equal(1U << shape.most_shift, cases[i].slice);
		assert_int_equal(shape.threads, 32 * cases[i].warps);
	}
	twr_planner_destroy(planner);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_launch_fits),
		cmocka_unit_test(the_decode_sizes_get_their_own_kernels),
		cmocka_unit_test(short_pieces_are_shared_among_more_warps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
