/* SPDX-License-Identifier: MIT */
/*
 * A schedule: what one rank does to one chunk of one collective, as plain data.
 *
 * A message is cut into chunks, which are dealt out to lanes in turn. A lane has its own doorbell,
 * staging and signals, and never waits for another lane. For each of its chunks it runs
 *
 *	for each stage of the schedule:
 *		do the stage's moves, in any order or all at once;
 *		if this is the last stage, stop;
 *		write the stage's requests, and ring;
 *		wait for the signal of every awaited rank, and check that it made the same call;
 *		count the step (and the flood).
 *
 * Ringing and waiting are one step of the lane. In every step a rank puts once to each neighbour,
 * if only a signal, and all ranks take the same number of steps. That is the only flow control:
 *
 * - Steps use a lane's two slots in turn. A move reads what came in the step before it, and stages
 *   into the slot of the step after it. A neighbour's signal for step n therefore shows that it has
 *   finished with step n - 1, which frees that step's requests, its source and its place there.
 * - A flood is a step in which the engines also pass each put on, until every rank has every rank's.
 *   Its data lands in two slots of its own, which floods use in turn: any rank's signal for flood
 *   k shows that it has finished with flood k - 1, and so have the engines on the way to it.
 * - Every call begins with a step on lane 0, so ranks that disagree find out there.
 *
 * tests/checker proves these for every schedule. A vote's refusal has the steps of an all-gather.
 */
#ifndef TWR_SCHEDULE_H
#define TWR_SCHEDULE_H

#include <stdint.h>

#define TWR_MAX_STAGES 32U
#define TWR_MAX_MOVES 160U
#define TWR_MAX_CELLS 32U /* of a send slot */
#define TWR_MAX_ORDERS 240U /* "ring" on a switch of 16: 16 steps, 15 neighbours */

/*
 * A piece of the caller's buffers: piece @index of the chunk, in part @to of the input and part
 * @from of the output. A buffer that has only one part calls it zero.
 */
struct twr_block {
	uint8_t from;
	uint8_t to;
	uint8_t index;
};

enum {
	TWR_MOVE_REDUCE = 1, /* combines the terms and rounds; otherwise copies the only one */
	TWR_MOVE_FINISH = 2, /* no term is missing now, so an average divides */
	TWR_MOVE_FROM_OUT =
		4, /* this rank's term is in the output, where an earlier stage left it */
	TWR_MOVE_TO_OUT = 8,
	TWR_MOVE_TO_SEND = 16,
};

/*
 * Staging is counted in cells, each as long as the plan's piece. Outside a flood, the term of a rank
 * that is no neighbour has come by the way of its floods, and lies a cell further on for each rank
 * that has passed it on.
 */
struct twr_move {
	uint16_t terms; /* ranks, combined lowest first. This rank's is the block of the input. */
	uint8_t flags; /* TWR_MOVE_* */
	uint8_t take; /* any other rank's term is this cell of what it put */
	uint8_t give; /* the cell of the send slot, with TWR_MOVE_TO_SEND */
	struct twr_block block;
};

#define TWR_ZERO_CELL 0xffU /* in no slot: 8 bytes that are always zero, and need no move */

/* What some cells of a put are. All but the last travel whole. */
struct twr_cargo {
	uint8_t from; /* the first cell, in the send slot */
	uint8_t to; /* where that lands, in this rank's place at the peer */
	uint8_t cells;
	struct twr_block last;
};

#define TWR_MAX_CARGOES 64U /* number zero is empty */

enum twr_order_kind {
	TWR_ORDER_PUT, /* from the send slot to the neighbour @peer */
	TWR_ORDER_WAIT, /* holds the orders behind it until @origin's put of this flood is here */
	TWR_ORDER_FORWARD, /* passes @origin's put on to the neighbour @peer */
};

/* One request; twr_order_request() makes it. */
struct twr_order {
	uint8_t kind : 2; /* enum twr_order_kind */
	uint8_t cargo : 6; /* in the schedule's @cargoes */
	uint8_t peer : 4;
	uint8_t origin : 4;
};

/* Where a stage's moves and orders begin. The next stage's begin where they end. */
struct twr_stage {
	uint16_t moves;
	uint16_t orders;
};

struct twr_schedule {
	/* These are the same on every rank. */
	uint8_t steps; /* one less than the stages */
	uint8_t floods; /* nonzero if its one step is a flood */
	uint8_t pieces; /* in each part of a chunk */
	uint8_t cells; /* the most that one rank's place must hold */
	uint8_t send_cells; /* the most that a send slot must hold */

	struct twr_stage stages[TWR_MAX_STAGES + 1];
	struct twr_move moves[TWR_MAX_MOVES];
	struct twr_order orders[TWR_MAX_ORDERS];
	struct twr_cargo cargoes[TWR_MAX_CARGOES];
} __attribute__((aligned(16))); /* a GPU fetches it in vectors */

#endif /* TWR_SCHEDULE_H */
