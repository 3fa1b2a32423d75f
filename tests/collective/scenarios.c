// SPDX-License-Identifier: MIT
/* What the ranks of a test job do. Where one must misbehave, it is the last. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collective/comm.h"
#include "lib/wait.h"
#include "rank.h"
#include "reference.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define DECODE_COUNT 5120U
#define LATE_MS 3000U

static bool is_last(const struct rank *rank)
{
	return rank->number == rank->job->ranks - 1;
}

static bool repeat(struct rank *rank, struct batch *batch, unsigned int runs)
{
	for (unsigned int run = 0; run < runs; run++) {
		enum outcome outcome = batch_run(rank, batch);

		if (outcome != RIGHT)
			return outcome != WRONG && complain(rank, "%s", twr_last_error());
	}
	return true;
}

static struct batch one_call(const struct rank *rank, enum twr_type type, size_t count)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch, (struct call){ .type = type, .count = count });
	return batch;
}

static bool warm_up(struct rank *rank)
{
	struct batch batch = one_call(rank, TWR_BF16, DECODE_COUNT);

	return repeat(rank, &batch, 3);
}

/* Around the ends of a vector, a piece and a chunk, in every type and at every alignment. */
static bool small_counts(struct rank *rank)
{
	static const size_t counts[] = { 0, 1, 3, 7, 8, 9, 63, 65, 2047, 2049, 5120, 8193, 30720 };
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < 9 * LENGTH(counts); i++)
		batch_add(rank, &batch,
			  (struct call){ .type = TWR_BF16 + i % 3,
					 .count = counts[i % LENGTH(counts)],
					 .gather = i >= 6 * LENGTH(counts),
					 .in_skew = i % 2 ? (i / 2 + rank->number) % 8 : 0,
					 .out_skew = i % 4 ? (i / 4 + rank->number) % 8 : 0,
					 .in_place = (i + rank->number) % 5 < 2 });
	return repeat(rank, &batch, 2);
}

/* The whole pattern in each type, then enough to use every slot of every lane again. */
static bool data(struct rank *rank)
{
	struct batch batch = { 0 };

	if (twr_comm_pinned_bytes(rank->comm) > 64U << 20)
		return complain(rank, "%zu bytes are pinned", twr_comm_pinned_bytes(rank->comm));
	for (enum twr_type type = TWR_BF16; type <= TWR_F32; type++)
		batch_add(rank, &batch,
			  (struct call){ .type = type,
					 .count = PATTERN_PERIOD,
					 .in_skew = rank->number % 2,
					 .in_place = type == TWR_F16 });
	batch_add(rank, &batch, (struct call){ .type = TWR_BF16, .count = (5U << 18) + 1 });
	for (enum twr_type type = TWR_BF16; type <= TWR_F32; type++) /* the brief kernels */
		batch_add(rank, &batch,
			  (struct call){ .type = type, .count = 1U << 17 >> (type == TWR_F32) });
	batch_add(rank, &batch, (struct call){ .type = TWR_F32, .count = 300001, .gather = true });
	return small_counts(rank) && repeat(rank, &batch, 1);
}

/* More than any algorithm can stage at once. */
static bool bulk(struct rank *rank)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch,
		  (struct call){ .type = TWR_F32, .count = 4500001, .in_place = true });
	batch_add(rank, &batch, (struct call){ .type = TWR_BF16, .count = 4500003, .out_skew = 1 });
	batch_add(rank, &batch,
		  (struct call){ .type = TWR_F16,
				 .count = 3000000 / rank->job->ranks,
				 .gather = true,
				 .in_place = true });
	return repeat(rank, &batch, 2);
}

/* Enough decode steps for a signal's step number to wrap, with other block counts for staged. */
static bool decode(struct rank *rank)
{
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < MAX_CALLS; i++)
		batch_add(rank, &batch,
			  (struct call){ .type = TWR_BF16,
					 .count = i % 16 ? DECODE_COUNT : 6 * DECODE_COUNT,
					 .in_place = i % 2 });
	twr_comm_set_staged_blocks(rank->comm, rank->number % 2 ? 1 : TWR_STAGED_MAX_BLOCKS);
	return repeat(rank, &batch, 34);
}

/* A rank that has finished leaves at once, and without destroying its communicator. */
static bool exits(struct rank *rank)
{
	struct batch batch = one_call(rank, TWR_BF16, 500000);

	if (!repeat(rank, &batch, 1))
		return false;
	if (is_last(rank))
		exit(0);
	usleep(200000);
	return !twr_comm_check(rank->comm) || complain(rank, "%s", twr_last_error());
}

static bool says(const struct rank *rank, const char *words)
{
	return strstr(twr_last_error(), words) ||
	       complain(rank, "the error lacks \"%s\": %s", words, twr_last_error());
}

static bool names_last(const struct rank *rank)
{
	char name[32];

	snprintf(name, sizeof(name), "rank %u on ", rank->job->ranks - 1);
	return says(rank, name);
}

/* @batch fails with @error over the last rank, and so does the same again, wholly. */
static bool fails(struct rank *rank, struct batch *batch, int error, const char *words)
{
	enum outcome outcome = batch_run(rank, batch);

	if (outcome == RIGHT || outcome == WRONG)
		return outcome == RIGHT && complain(rank, "the call did not fail");
	if (batch_run(rank, batch) != POISONED)
		return complain(rank, "a later call was not poisoned");
	if (twr_comm_check(rank->comm) != error)
		return complain(rank, "the error is not %d: %s", error, twr_last_error());
	printf("rank %u: %s\n", rank->number, twr_last_error());
	return says(rank, words) && names_last(rank);
}

static bool disagree(struct rank *rank, enum twr_type type, size_t count, const char *words)
{
	struct batch batch =
		is_last(rank) ? one_call(rank, type, count) : one_call(rank, TWR_BF16, 30720);

	return warm_up(rank) && fails(rank, &batch, -EPROTO, words);
}

static bool other_count(struct rank *rank)
{
	return disagree(rank, TWR_BF16, 30719, "count 307");
}

/* So much more that it gets other lanes, and beyond two ranks another algorithm. */
static bool other_plan(struct rank *rank)
{
	return disagree(rank, TWR_BF16, 3000000, "ranks disagree");
}

static bool zero_count(struct rank *rank)
{
	return disagree(rank, TWR_BF16, 0, "ranks disagree");
}

static bool other_type(struct rank *rank)
{
	return disagree(rank, TWR_F16, 30720, "and type ");
}

static bool other_collective(struct rank *rank)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch,
		  (struct call){ .type = TWR_BF16, .count = 30720, .gather = is_last(rank) });
	return warm_up(rank) && fails(rank, &batch, -EPROTO, "ranks disagree");
}

static struct batch many_calls(const struct rank *rank)
{
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < 8; i++)
		batch_add(rank, &batch,
			  (struct call){ .type = TWR_BF16, .count = 30720, .gather = i == 5 });
	return batch;
}

/* It dies while the others are in the middle of a batch, which may be a graph. */
static bool killed(struct rank *rank)
{
	struct batch batch = many_calls(rank);
	uint64_t start, took_ms;

	batch.count = is_last(rank) ? 3 : batch.count;
	if (!warm_up(rank))
		return false;
	start = twr_monotonic_ns();
	if (is_last(rank)) {
		repeat(rank, &batch, 1);
		usleep(100000);
		raise(SIGKILL);
	}
	if (!fails(rank, &batch, -ECONNRESET, "died"))
		return false;
	took_ms = (twr_monotonic_ns() - start) / TWR_NS_PER_MS;
	printf("rank %u: failed after %llu ms\n", rank->number, (unsigned long long)took_ms);
	return true;
}

static bool leaves(struct rank *rank)
{
	struct batch batch = many_calls(rank);

	return warm_up(rank) &&
	       (is_last(rank) || fails(rank, &batch, -EPIPE, "destroyed its communicator"));
}

/* The late rank is told too, when it comes. */
static bool late(struct rank *rank)
{
	struct batch batch = many_calls(rank);

	if (!warm_up(rank))
		return false;
	if (is_last(rank))
		usleep((LATE_MS + 1500) * 1000);
	return fails(rank, &batch, -ETIMEDOUT, "is late");
}

static const struct scenario {
	const char *name;
	bool (*run)(struct rank *rank); /* NULL if creation must fail */
	unsigned int timeout_ms;
	const char *last_algo;
} scenarios[] = {
	{ .name = "small", .run = small_counts },
	{ .name = "data", .run = data },
	{ .name = "bulk", .run = bulk },
	{ .name = "decode", .run = decode },
	{ .name = "exits", .run = exits },
	{ .name = "other-count", .run = other_count },
	{ .name = "other-plan", .run = other_plan },
	{ .name = "zero-count", .run = zero_count },
	{ .name = "other-type", .run = other_type },
	{ .name = "other-collective", .run = other_collective },
	{ .name = "other-algo", .last_algo = "staged" },
	{ .name = "killed", .run = killed },
	{ .name = "leaves", .run = leaves },
	{ .name = "late", .run = late, .timeout_ms = LATE_MS },
};

bool is_victim(const struct job *job, unsigned int number)
{
	return !strcmp(job->scenario, "killed") && number == job->ranks - 1;
}

static bool run_scenario(struct rank *rank, const struct scenario *scenario)
{
	const struct job *job = rank->job;
	struct twr_comm_options options = {
		.size = sizeof(options),
		.flags = job->executor == ON_HOST ? TWR_COMM_HOST_ONLY : 0,
		.backend = job->backend,
		.timeout_ms = scenario->timeout_ms ? scenario->timeout_ms : job->timeout_ms,
		.algo = scenario->last_algo && is_last(rank) ? scenario->last_algo : job->algo,
	};
	int error = twr_comm_create(&rank->comm, job->name, (int)rank->number, (int)job->ranks,
				    &options);
	bool passed;

	if (!scenario->run)
		passed = error == -EPROTO ? says(rank, "disagree on the algorithm") :
					    complain(rank, "creation gave %d", error);
	else
		passed = error ? complain(rank, "%s", twr_last_error()) : scenario->run(rank);
	twr_comm_destroy(rank->comm);
	return passed;
}

bool run_rank(const struct job *job, unsigned int number)
{
	struct rank rank = { .job = job, .number = number };
	const struct scenario *scenario = scenarios;
	bool passed;

	while (strcmp(scenario->name, job->scenario) != 0)
		if (++scenario == scenarios + LENGTH(scenarios))
			return complain(&rank, "no such scenario");
	rank.arena =
		mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (rank.arena == MAP_FAILED)
		return complain(&rank, "no memory");
	/* Before the ranks meet, so that a slow machine makes none of them late. */
	pattern_for(TWR_BF16, job->ranks);
	if (job->executor != ON_HOST && device_open(&rank))
		passed = complain(&rank, "%s", twr_last_error());
	else
		passed = run_scenario(&rank, scenario);
	if (rank.device)
		device_close(&rank);
	munmap(rank.arena, ARENA_BYTES);
	return passed;
}
