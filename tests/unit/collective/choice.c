// SPDX-License-Identifier: MIT
/* Finding the topology, and what the planner chooses on it. */
#include "../lib/test.h"
#include "collective/protocol/planner.h"
#include "collective/protocol/step.h"

static struct twr_planner *planner_for(enum twr_cabling cabling, unsigned int ranks,
				       unsigned int rank, enum twr_algo algo)
{
	uint16_t near[TWR_MAX_RANKS];
	struct twr_topology topology;

	twr_topology_cable(near, cabling, NULL, ranks);
	topology = twr_topology_find(near, ranks);
	return twr_planner_create(&topology, rank, algo);
}

/* The job has the nodes in @chosen of a ring of eight, and its ranks are shuffled. */
static void check_part_of_ring(unsigned int chosen, uint32_t *seed)
{
	unsigned int ranks = 0, gaps = 0, relayed = 0, seen = 0;
	uint16_t near[TWR_MAX_RANKS] = { 0 };
	struct twr_topology topology;
	uint8_t nodes[8] = { 0 };

	for (unsigned int node = 0; node < 8; node++) {
		unsigned int place = ((*seed = *seed * 1664525 + 1013904223) >> 16) % (ranks + 1);

		if (!(chosen >> node & 1))
			continue;
		gaps += !(chosen >> (node + 1) % 8 & 1);
		nodes[ranks++] = nodes[place];
		nodes[place] = node;
	}
	for (unsigned int a = 0; a < ranks; a++)
		for (unsigned int b = 0; b < ranks; b++)
			near[a] |=
				((nodes[a] + 1) % 8 == nodes[b] || (nodes[b] + 1) % 8 == nodes[a])
				<< b;
	topology = twr_topology_find(near, ranks);
	for (unsigned int i = 0; i < ranks; i++) {
		seen |= 1U << topology.order[i];
		relayed += __builtin_popcount(twr_topology_neighbours(&topology, i) & ~near[i]);
	}
	assert_int_equal(seen, (1U << ranks) - 1);
	assert_int_equal(relayed, gaps ? 2 * (gaps - 1) : 0);
	assert_int_equal(topology.cabling, ranks <= 2 ? TWR_CABLING_MESH :
					   gaps	      ? TWR_CABLING_LINE :
							TWR_CABLING_RING);
}

static void a_job_relays_only_across_its_gaps(void **state)
{
	uint32_t seed = 1;

	(void)state;
	for (unsigned int i = 0; i < 255 * 8; i++)
		check_part_of_ring(1 + i % 255, &seed);
}

static void check_fit(const struct twr_planner *planner, const struct twr_planner *other,
		      const struct twr_need *need)
{
	const struct twr_layout *layout = &planner->layout;
	struct twr_plan plan, same;
	const struct twr_schedule *schedule = twr_plan(planner, need, &plan);
	uint64_t chunk = (uint64_t)plan.piece * plan.pieces;

	assert_non_null(twr_plan(other, need, &same));
	assert_memory_equal(&plan, &same, sizeof(plan));
	assert_int_equal(plan.piece % TWR_PIECE_ALIGN, 0);
	assert_in_range(plan.piece * schedule->cells + plan.packed * TWR_DIRECTORY_BYTES, 1,
			schedule->floods ? layout->flood_capacity : layout->capacity);
	assert_true(twr_cell_bytes(&plan) * schedule->send_cells <=
		    layout->send_pieces * layout->capacity);
	assert_in_range(plan.lanes, 1, layout->lanes);
	if (need->uneven)
		twr_plan_settle(&plan, need->bytes);
	assert_true(plan.piece * plan.pieces <= chunk);
	assert_true(!plan.packed || plan.piece % TWR_SLICE_BYTES == 0);
	chunk = (uint64_t)plan.piece * plan.pieces;
	assert_int_equal(plan.chunks, need->bytes ? (need->bytes - 1) / chunk + 1 : 1);
	assert_int_equal(chunk % (need->granule ? need->granule : 1), 0);
}

/* The checker proves the schedules for any piece that fits. */
static void every_plan_fits_covers_and_is_the_same_on_all_ranks(void **state)
{
	(void)state;
	for (unsigned int i = 0; i < TWR_MAX_RANKS * TWR_CABLINGS * (TWR_ALGO_BY_SIZE + 1); i++) {
		unsigned int ranks = 1 + i % TWR_MAX_RANKS, rest = i / TWR_MAX_RANKS;
		struct twr_planner *first =
			planner_for(rest % TWR_CABLINGS, ranks, 0, rest / TWR_CABLINGS);
		struct twr_planner *other =
			planner_for(rest % TWR_CABLINGS, ranks, ranks / 2, first->algo);

		for (uint64_t bytes = 0, n = i; bytes <= 8 * TWR_MAX_COUNT;
		     bytes += 1 + bytes / 3, n++) {
			struct twr_need need = { 1 + n % (TWR_PLANNED_COLLECTIVES - 1), bytes,
						 .rounds = n % 5, .packable = n % 11 % 2 };

			need.root = twr_has_root(need.collective) ? n / 6 % ranks : 0;
			need.uneven = need.collective == TWR_COLLECTIVE_ALL_TO_ALL && n / 6 % 2;
			need.granule = need.collective == TWR_COLLECTIVE_ALL_REDUCE && n / 6 % 2 ?
					       1536 :
					       0;
			check_fit(first, other, &need);
		}
		twr_planner_destroy(first);
		twr_planner_destroy(other);
	}
}

static enum twr_algo chosen(const struct twr_planner *planner, enum twr_collective collective,
			    uint64_t bytes, bool rounds)
{
	struct twr_need need = { collective, bytes, .rounds = rounds };
	struct twr_plan plan;

	twr_plan(planner, &need, &plan);
	return plan.algo;
}

static void a_ring_floods_small_messages_only(void **state)
{
	(void)state;
	for (unsigned int ranks = 4; ranks <= 8; ranks++) {
		struct twr_planner *ring =
			planner_for(TWR_CABLING_RING, ranks, 0, TWR_ALGO_BY_SIZE);

		assert_int_equal(chosen(ring, TWR_COLLECTIVE_ALL_REDUCE, 10240, true),
				 TWR_ALGO_ONESHOT);
		assert_int_equal(chosen(ring, TWR_COLLECTIVE_ALL_REDUCE, 4 << 20, true),
				 TWR_ALGO_RING);
		assert_int_equal(chosen(ring, TWR_COLLECTIVE_BROADCAST, 1024, false),
				 TWR_ALGO_ONESHOT);
		assert_int_equal(chosen(ring, TWR_COLLECTIVE_BROADCAST, 64 << 20, false),
				 TWR_ALGO_RING);
		twr_planner_destroy(ring);
	}
}

static void constants_move_the_choice_but_never_a_floats_bits(void **state)
{
	struct twr_planner *mesh = planner_for(TWR_CABLING_MESH, 8, 0, TWR_ALGO_BY_SIZE);

	(void)state;
	assert_int_equal(chosen(mesh, TWR_COLLECTIVE_ALL_REDUCE, 64 << 20, false),
			 TWR_ALGO_TWOSHOT);
	assert_int_not_equal(chosen(mesh, TWR_COLLECTIVE_BROADCAST, 64 << 20, false),
			     TWR_ALGO_ONESHOT);
	/* A switch that drops when many send to one. */
	mesh->model.node_mbit_s /= 4;
	assert_int_equal(chosen(mesh, TWR_COLLECTIVE_ALL_REDUCE, 64 << 20, false),
			 TWR_ALGO_HALVING);
	assert_int_equal(chosen(mesh, TWR_COLLECTIVE_ALL_REDUCE, 64 << 20, true), TWR_ALGO_TWOSHOT);
	mesh->model.step_ns *= 1000;
	assert_int_equal(chosen(mesh, TWR_COLLECTIVE_ALL_REDUCE, 256 << 10, true),
			 TWR_ALGO_ONESHOT);
	twr_planner_destroy(mesh);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_job_relays_only_across_its_gaps),
		cmocka_unit_test(every_plan_fits_covers_and_is_the_same_on_all_ranks),
		cmocka_unit_test(a_ring_floods_small_messages_only),
		cmocka_unit_test(constants_move_the_choice_but_never_a_floats_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
