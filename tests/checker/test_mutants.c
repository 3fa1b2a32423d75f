// SPDX-License-Identifier: MIT
/* The checker must catch each of these mistakes, and name it. */
#include <stdio.h>

#include "../unit/lib/test.h"
#include "checker.h"

#define RANKS 6U
#define VICTIM 2U

enum mutation {
	DROP_A_TERM = 1,
	COUNT_TWICE,
	NEVER_FINISH,
	OTHER_CELL,
	OTHER_PIECE,
	SHORT_PUT,
	SKIP_A_NEIGHBOUR,
	LOSE_A_PUT,
	FORWARD_UNSEEN,
	WAIT_FIRST,
	SPOIL_INPUT,
	DELETE_MOVE, /* and the move's number on top */
};

static void mutate(struct twr_schedule *schedule, unsigned int rank, unsigned int how)
{
	struct twr_move *last = &schedule->moves[schedule->stages[schedule->steps + 1].moves - 1];
	struct twr_order *orders = schedule->orders, first = orders[0], second = orders[1];

	if (how == WAIT_FIRST) {
		orders[0] = orders[2];
		orders[1] = orders[4];
		orders[2] = first;
		orders[4] = second;
	}
	if (rank != VICTIM)
		return;
	if (how == DROP_A_TERM)
		last->terms &= last->terms - 1;
	else if (how == COUNT_TWICE)
		*last = (struct twr_move){ last->terms | 1U << VICTIM,
					   last->flags | TWR_MOVE_REDUCE, last->take, 0,
					   last->block };
	else if (how == NEVER_FINISH)
		last->flags &= ~TWR_MOVE_FINISH;
	else if (how == OTHER_CELL)
		last->take ^= 1;
	else if (how == OTHER_PIECE)
		last->block.index--;
	else if (how == SHORT_PUT)
		schedule->cargoes[1].cells--;
	else if (how == SKIP_A_NEIGHBOUR)
		orders[0].peer = VICTIM + 2;
	else if (how == LOSE_A_PUT)
		schedule->stages[0].orders++;
	else if (how == FORWARD_UNSEEN)
		orders[2].origin = orders[4].origin;
	else if (how == SPOIL_INPUT)
		schedule->moves[0].flags |= TWR_MOVE_TO_OUT;
	else if (how >= DELETE_MOVE)
		schedule->moves[how - DELETE_MOVE].flags &= ~(TWR_MOVE_TO_OUT | TWR_MOVE_TO_SEND);
}

static struct checker *open_on(enum twr_cabling cabling, unsigned int how, enum sabotage sabotage)
{
	uint16_t near[TWR_MAX_RANKS];
	struct checker *checker;

	twr_topology_cable(near, cabling, NULL, RANKS);
	checker = checker_open(near, RANKS, 0);
	checker->mutate = how ? mutate : NULL;
	checker->how = how;
	checker->sabotage = sabotage;
	return checker;
}

static void expect(struct checker *checker, const char *why, const char *words)
{
	if (!why)
		fail_msg("the checker missed \"%s\"", words);
	else
		assert_holds(why, words);
	checker_close(checker);
}

#define ON(cabling, collective, algo)                                  \
	TWR_CABLING_##cabling,                                         \
	{                                                              \
		TWR_COLLECTIVE_##collective, TWR_ALGO_##algo, 0, false \
	}

static void each_mistake_is_named(void **state)
{
	static const struct {
		enum twr_cabling cabling;
		struct call call;
		enum mutation how;
		enum sabotage sabotage;
		const char *words;
	} mutants[] = {
		{ ON(MESH, ALL_REDUCE, ONESHOT), DROP_A_TERM, HONEST, "contribution missing" },
		{ ON(MESH, ALL_REDUCE, TWOSHOT), COUNT_TWICE, HONEST, "contribution twice" },
		{ ON(RING, REDUCE_SCATTER, RING), NEVER_FINISH, HONEST, "wrong output" },
		{ ON(RING, ALL_GATHER, RING), OTHER_CELL, HONEST, "rank 2" },
		{ ON(MESH, ALL_REDUCE, TWOSHOT), OTHER_PIECE, HONEST, "share output" },
		{ ON(LINE, ALL_TO_ALL, RING), SHORT_PUT, HONEST, "not been delivered" },
		{ ON(RING, ALL_REDUCE, RING), SKIP_A_NEIGHBOUR, HONEST,
		  "link that does not exist" },
		{ ON(MESH, ALL_REDUCE, HALVING), LOSE_A_PUT, HONEST, "deadlock" },
		{ ON(RING, ALL_GATHER, ONESHOT), FORWARD_UNSEEN, HONEST, "overwritten" },
		{ ON(RING, BARRIER, ONESHOT), WAIT_FIRST, HONEST, "deadlock" },
		{ ON(MESH, ALL_REDUCE, ONESHOT), SPOIL_INPUT, HONEST, "has overwritten" },
		{ ON(MESH, ALL_REDUCE, ONESHOT), 0, ONE_SLOT, "overwritten before it was read" },
		{ ON(MESH, ALL_GATHER, ONESHOT), 0, SHALLOW_QUEUE, "overwrites a request" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(mutants) / sizeof(mutants[0]); i++) {
		struct checker *checker =
			open_on(mutants[i].cabling, mutants[i].how, mutants[i].sabotage);

		expect(checker, checker_run(checker, mutants[i].call), mutants[i].words);
	}
}

static void pipes_need_their_credits(void **state)
{
	(void)state;
	for (enum sabotage sabotage = NO_CREDITS; sabotage <= EARLY_CREDITS; sabotage++) {
		struct checker *checker = open_on(TWR_CABLING_MESH, 0, sabotage);

		expect(checker, checker_run_pipes(checker), "overwritten");
	}
}

static unsigned int delete_each_move(enum twr_cabling cabling, struct call call)
{
	struct checker *checker = open_on(cabling, 0, HONEST);
	const struct twr_schedule *schedule =
		checker->ranks[VICTIM].planner->choices[call.collective][call.algo].schedules;
	unsigned int caught = 0, moves = schedule ? schedule->stages[schedule->steps + 1].moves : 0;
	bool floods = schedule && schedule->floods;

	checker_close(checker);
	for (unsigned int move = 0; move < moves; move++) {
		/* A flood carries a rank's own part too, only to keep the cells in one put. */
		if (call.collective == TWR_COLLECTIVE_REDUCE_SCATTER && floods && move == VICTIM)
			continue;
		checker = open_on(cabling, DELETE_MOVE + move, HONEST);
		expect(checker, checker_run(checker, call), "rank");
		caught++;
	}
	return caught;
}

/* This also shows that no schedule has a move that it does not need. */
static void the_loss_of_any_move_is_caught(void **state)
{
	unsigned int caught = 0;

	(void)state;
	for (enum twr_cabling cabling = 0; cabling < TWR_CABLINGS; cabling++)
		for (int collective = 1; collective < TWR_PLANNED_COLLECTIVES; collective++)
			for (int algo = 0; algo < TWR_ALGO_BY_SIZE; algo++)
				caught += delete_each_move(
					cabling, (struct call){ collective, algo, 0, false });
	printf("%u lost moves are caught\n", caught);
	assert_true(caught > 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_mistake_is_named),
		cmocka_unit_test(pipes_need_their_credits),
		cmocka_unit_test(the_loss_of_any_move_is_caught),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
