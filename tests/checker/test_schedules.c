// SPDX-License-Identifier: MIT
/* The proofs: every schedule that the planner has, for every rank count and cabling. */
#include <stdio.h>

#include "../unit/lib/test.h"
#include "checker.h"

static unsigned int proved;

static struct checker *open_shuffled(enum twr_cabling cabling, unsigned int ranks)
{
	static uint32_t seed = 1;
	uint8_t order[TWR_MAX_RANKS] = { 0 };
	uint16_t near[TWR_MAX_RANKS];

	for (unsigned int i = 0; i < ranks; i++) {
		seed = seed * 1664525 + 1013904223;
		order[i] = order[(seed >> 16) % (i + 1)];
		order[(seed >> 16) % (i + 1)] = i;
	}
	twr_topology_cable(near, cabling, order, ranks);
	return checker_open(near, ranks, (ranks + 5 * cabling) % TWR_MAX_LANES);
}

static void prove(struct checker *checker, struct call call)
{
	const char *why = checker_run(checker, call);

	if (why)
		fail_msg("%u ranks, %s, collective %d, algorithm %d, root %u: %s",
			 checker->world.ranks,
			 twr_cabling_names[checker->ranks->planner->topology.cabling],
			 call.collective, call.algo, call.root, why);
}

static void prove_collective(struct checker *checker, enum twr_collective collective)
{
	unsigned int roots = twr_has_root(collective) ? checker->world.ranks : 1;
	bool mesh = checker->ranks->planner->topology.cabling == TWR_CABLING_MESH;
	struct call call = { .collective = collective };

	assert_true(checker_has(checker, call));
	for (call.algo = 0; call.algo < TWR_ALGO_BY_SIZE; call.algo++)
		for (call.root = 0; call.root < roots && checker_has(checker, call);
		     call.root++, proved++)
			prove(checker, call);
	if (collective == TWR_COLLECTIVE_ALL_TO_ALL)
		prove(checker, (struct call){ collective, mesh ? TWR_ALGO_ONESHOT : TWR_ALGO_RING,
					      0, true });
}

static void every_schedule_is_right(void **state)
{
	(void)state;
	for (unsigned int ranks = 1; ranks <= TWR_MAX_RANKS; ranks++) {
		for (enum twr_cabling cabling = 0; cabling < TWR_CABLINGS; cabling++) {
			struct checker *checker = open_shuffled(cabling, ranks);

			for (int collective = 1; collective < TWR_PLANNED_COLLECTIVES; collective++)
				prove_collective(checker, collective);
			checker_close(checker);
		}
	}
	printf("%u schedules are proved\n", proved);
}

/*
 * What a rank knows depends only on which of the last few steps were floods, since every step
 * hears from every neighbour. These bits hold each run of four calls of the two kinds.
 */
static void any_call_may_follow_any(void **state)
{
	static const uint32_t floods = 0x0f65U << 3;

	(void)state;
	for (unsigned int ranks = 3; ranks <= TWR_MAX_RANKS; ranks++) {
		for (enum twr_cabling cabling = TWR_CABLING_RING; cabling < TWR_CABLINGS;
		     cabling++) {
			struct checker *checker = open_shuffled(cabling, ranks);

			for (unsigned int i = 0; i < 19; i++)
				prove(checker,
				      (struct call){ TWR_COLLECTIVE_ALL_GATHER,
						     .algo = floods >> i & 1 ? TWR_ALGO_ONESHOT :
									       TWR_ALGO_RING });
			checker_close(checker);
		}
	}
}

static void every_pipe_is_right(void **state)
{
	(void)state;
	for (unsigned int ranks = 2; ranks <= TWR_MAX_RANKS; ranks++) {
		for (enum twr_cabling cabling = 0; cabling < TWR_CABLING_LINE; cabling++) {
			struct checker *checker = open_shuffled(cabling, ranks);
			const char *why = checker_run_pipes(checker);

			if (why)
				fail_msg("%u ranks: %s", ranks, why);
			checker_close(checker);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_schedule_is_right),
		cmocka_unit_test(any_call_may_follow_any),
		cmocka_unit_test(every_pipe_is_right),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
