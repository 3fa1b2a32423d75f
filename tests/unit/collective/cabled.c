// SPDX-License-Identifier: MIT
/* Every collective and message on the CPU executor, on each cabling, over the local backend. */
#include "../lib/test.h"
#include "rank.h"

#define MESH TWR_CABLING_MESH
#define RING TWR_CABLING_RING
#define LINE TWR_CABLING_LINE

static void check(const char *scenario, unsigned int ranks, enum twr_cabling cabling,
		  const char *algo)
{
	struct job job = { .scenario = scenario,
			   .ranks = ranks,
			   .cabling = cabling,
			   .algo = algo,
			   .timeout_ms = 120000 };
	bool alone = !strcmp(scenario, "killed") || !strcmp(scenario, "exits");

	if (!(alone ? run_as_processes : run_as_threads)(job))
		fail_msg("%s failed on a %s of %u", scenario, twr_cabling_names[cabling], ranks);
}

static void every_type_and_reduction_gives_the_references_bits(void **state)
{
	(void)state;
	for (unsigned int ranks = 1; ranks <= 8; ranks += 1 + (ranks == 6))
		check("types", ranks, MESH, NULL);
	check("types", 5, RING, "oneshot");
	check("types", 4, RING, "ring");
	check("types", 3, MESH, "halving");
}

static void so_does_every_collective_on_every_cabling(void **state)
{
	(void)state;
	for (unsigned int ranks = 1; ranks <= 8; ranks += 1 + (ranks == 6)) {
		check("collectives", ranks, MESH, NULL);
		check("large", ranks, MESH, NULL);
		if (ranks < 3)
			continue;
		check("collectives", ranks, ranks % 3 ? RING : LINE, NULL);
		check("large", ranks, ranks == 3 ? LINE : RING, NULL);
	}
	check("collectives", 16, RING, NULL);
}

static void so_does_every_algorithm(void **state)
{
	static const char *const algos[] = { "oneshot", "twoshot", "halving", "ring", "staged" };

	(void)state;
	for (unsigned int i = 0; i < LENGTH(algos); i++)
		check("collectives", 4 + i % 2, MESH, algos[i]);
	check("large", 6, MESH, "halving");
	check("large", 4, RING, "oneshot");
	check("collectives", 6, RING, "ring");
}

static void tagged_sums_give_the_same_bits(void **state)
{
	(void)state;
	check("tags", 2, MESH, NULL);
	check("tags", 5, MESH, "twoshot");
	check("tags", 4, RING, "oneshot");
}

static void packed_calls_give_the_same_bits(void **state)
{
	(void)state;
	check("packed", 2, MESH, NULL);
	check("packed", 3, MESH, "twoshot");
	check("packed", 4, MESH, "halving");
	check("packed", 4, RING, "ring");
	check("packed", 3, LINE, "ring");
	check("corrupt", 2, MESH, NULL);
}

static void ranks_that_group_differently_stay_in_step(void **state)
{
	(void)state;
	check("rooted", 2, MESH, NULL);
	check("rooted", 4, MESH, NULL);
	check("rooted", 4, RING, NULL);
	check("rooted", 3, LINE, "ordered");
	check("fused", 2, MESH, NULL);
	check("fused", 4, RING, NULL);
	check("fused", 5, MESH, NULL);
	check("other-run", 4, MESH, NULL);
	check("other-run", 4, RING, NULL);
	check("other-offer", 2, MESH, NULL);
	check("other-single", 3, MESH, NULL);
}

/* The reference adds in rank order and rounds once, whatever the size. */
static void an_ordered_sum_has_the_same_bits_at_any_size(void **state)
{
	(void)state;
	check("data", 4, RING, "ordered");
	check("large", 5, RING, "ordered");
	check("packed", 6, RING, "ordered");
}

static void flood_numbers_wrap(void **state)
{
	(void)state;
	check("skew", 4, RING, NULL);
}

static void messages_arrive(void **state)
{
	static const char *const scenarios[] = { "messages", "send-first", "pipeline" };

	(void)state;
	for (unsigned int i = 0; i < LENGTH(scenarios); i++) {
		check(scenarios[i], 2, MESH, NULL);
		check(scenarios[i], 5, RING, NULL);
	}
	check("send-first", 9, MESH, NULL);
	check("all-pairs", 4, LINE, NULL);
}

static void every_rank_names_the_one_at_fault(void **state)
{
	static const char *const scenarios[] = {
		"other-collective", "other-plan",   "other-reduction", "other-root",
		"other-width",	    "short-in",	    "short-out",       "killed",
		"leaves",	    "other-tagged", "past-crossover",
	};

	(void)state;
	for (unsigned int i = 0; i < LENGTH(scenarios); i++) {
		check(scenarios[i], 3, MESH, NULL);
		check(scenarios[i], 6, RING, NULL);
	}
	check("exits", 5, RING, NULL);
	check("other-message", 2, MESH, NULL);
	check("both-send", 2, MESH, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_type_and_reduction_gives_the_references_bits),
		cmocka_unit_test(so_does_every_collective_on_every_cabling),
		cmocka_unit_test(so_does_every_algorithm),
		cmocka_unit_test(tagged_sums_give_the_same_bits),
		cmocka_unit_test(packed_calls_give_the_same_bits),
		cmocka_unit_test(ranks_that_group_differently_stay_in_step),
		cmocka_unit_test(an_ordered_sum_has_the_same_bits_at_any_size),
		cmocka_unit_test(flood_numbers_wrap),
		cmocka_unit_test(messages_arrive),
		cmocka_unit_test(every_rank_names_the_one_at_fault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
