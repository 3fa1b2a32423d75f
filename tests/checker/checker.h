/* SPDX-License-Identifier: MIT */
/* Runs the library's own schedules, offsets and requests in the world of world.h. */
#ifndef TWR_CHECKER_H
#define TWR_CHECKER_H

#include "world.h"

/* A call has three chunks, so that it uses a slot again. The last is cut short. */
#define CHUNKS 3U
#define GRAIN 32U /* every length is a multiple of this */
#define MAX_GRAINS (CHUNKS * 2 * TWR_MAX_RANKS * CELL / GRAIN)
#define QUEUE 128U

struct call {
	enum twr_collective collective;
	enum twr_algo algo;
	unsigned int root;
	bool uneven;
};

/* Faults that no change to a schedule can express. */
enum sabotage {
	HONEST,
	ONE_SLOT,
	SHALLOW_QUEUE,
	NO_CREDITS,
	EARLY_CREDITS,
};

struct rank {
	struct twr_planner *planner;
	struct twr_schedule schedule; /* of the call under way */
	struct twr_step step;
	uint64_t chunk;
	unsigned int stage;
	uint32_t awaited;
	uint32_t began; /* its time at the call's start */
	/* Requests, numbered as the doorbell counts. */
	uint32_t rung, taken;
	struct queued {
		struct twr_request request;
		struct clock rung;
		uint32_t taken; /* the engine's time then */
	} queue[QUEUE];
	struct grain {
		struct value value;
		uint32_t written, read; /* by which move, counted over the whole run */
	} out[MAX_GRAINS];
};

struct checker {
	struct world world;
	enum sabotage sabotage;
	void (*mutate)(struct twr_schedule *schedule, unsigned int rank, unsigned int how);
	unsigned int how;
	struct call call;
	uint32_t calls, moves;
	struct twr_plan plan;
	uint64_t rows[TWR_MAX_RANKS * TWR_MAX_RANKS];
	struct rank ranks[TWR_MAX_RANKS];
};

/* lanes.c: ranks that are cabled as @near, each on @lane. */
struct checker *checker_open(const uint16_t *near, unsigned int ranks, unsigned int lane);
void checker_close(struct checker *checker);
bool checker_has(const struct checker *checker, struct call call);
/* Runs @call after those before it. Returns what is wrong, after which the checker is spent. */
const char *checker_run(struct checker *checker, struct call call);

/* contents.c: what the moves make of the data, and what the call must make of it. */
void cut_call(struct checker *checker);
void do_moves(struct checker *checker, unsigned int number, struct twr_step heard);
void judge_output(struct checker *checker, unsigned int rank);

/* pipes.c: every pipe of every pair of neighbours. */
const char *checker_run_pipes(struct checker *checker);

#endif /* TWR_CHECKER_H */
