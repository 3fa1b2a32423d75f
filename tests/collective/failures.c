// SPDX-License-Identifier: MIT
/* Scenarios in which a rank misbehaves. It is always the last. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/wait.h"
#include "collective/core/comm.h"
#include "rank.h"

#define LATE_MS 3000U

static bool is_last(const struct rank *rank)
{
	return rank->number == rank->job->ranks - 1;
}

static struct batch one_call(const struct rank *rank, enum twr_type type, size_t count)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch, (struct call){ .type = type, .count = count });
	return batch;
}

/* Off a mesh, a failure also ends the call before it on ranks that are still in that one. */
static bool warm_up(struct rank *rank)
{
	struct batch batch = one_call(rank, TWR_BF16, DECODE_COUNT);
	bool right = repeat(rank, &batch, 3);

	if (rank->job->barrier)
		pthread_barrier_wait(rank->job->barrier);
	else if (rank->reorders)
		usleep(500000);
	return right;
}

/*
 * The last rank comes late, so that it has nobody to wait for, and then ends as a child of Python's
 * multiprocessing does: it destroys nothing and runs no handler.
 */
static bool exits_after(struct rank *rank, struct call call)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch, call);
	if (is_last(rank) && rank->job->cued && puts("ready") >= 0)
		getchar();
	if (is_last(rank))
		usleep(200000);
	if (!repeat(rank, &batch, 1))
		return false;
	if (is_last(rank))
		_exit(0);
	usleep(200000);
	return !twr_comm_check(rank->comm) || complain(rank, "%s", twr_last_error());
}

static bool exits(struct rank *rank)
{
	return exits_after(rank, (struct call){ .type = TWR_BF16, .count = DECODE_COUNT });
}

static bool exits_primed(struct rank *rank)
{
	return warm_up(rank) && exits(rank);
}

static bool exits_large(struct rank *rank)
{
	return exits_after(rank, (struct call){ .type = TWR_BF16, .count = 500000 });
}

/* For two ranks. */
static bool exits_sending(struct rank *rank)
{
	return exits_after(rank, (struct call){ is_last(rank) ? SEND : RECEIVE, TWR_BYTES,
						.peer = !rank->number, .count = TWR_EAGER_BYTES });
}

bool says(const struct rank *rank, const char *words)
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

/* The last rank sends plain bytes where the others expect a directory. */
static bool corrupt(struct rank *rank)
{
	struct batch batch = { 0 };

	twr_comm_set_packing(rank->comm, is_last(rank) ? TWR_PACK_NEVER : TWR_PACK_ALWAYS);
	batch_add(rank, &batch,
		  (struct call){ BROADCAST, TWR_BF16, .peer = rank->job->ranks - 1,
				 .count = 4 << 20 });
	return fails(rank, &batch, -EBADMSG, "is corrupt");
}

#define A_GROUP "a group of broadcasts or reduces"

/* The runs' second calls differ. A mesh finds that after a void offer, and a ring after its vote. */
static bool other_run(struct rank *rank)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch,
		  (struct call){ BROADCASTS, TWR_BF16, .peer = is_last(rank) ? 1 : 2,
				 .count = 200000 });
	return fails(rank, &batch, -EPROTO, is_on_mesh(rank) ? "broadcast from root" : A_GROUP);
}

/* The last rank's first call has fewer lanes, whether it is grouped or not. */
static bool other_first(struct rank *rank, bool cut)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch,
		  (struct call){ BROADCASTS, TWR_BF16, .cut = cut && is_last(rank),
				 .count = is_last(rank) ? 3000 : 200000 });
	return fails(rank, &batch, -EPROTO, is_on_mesh(rank) ? A_GROUP : "broadcast from root 0");
}

static bool other_offer(struct rank *rank)
{
	return other_first(rank, false);
}

static bool other_single(struct rank *rank)
{
	return other_first(rank, true);
}

/* For a GPU. Nobody ends the hold, so the kernel must, by its clock. */
static bool held(struct rank *rank)
{
	uint64_t start = twr_monotonic_ns(), took_ms;

	twr_comm_hold_failure(rank->comm, true);
	if (!other_count(rank))
		return false;
	took_ms = (twr_monotonic_ns() - start) / TWR_NS_PER_MS;
	return (took_ms > TWR_HOLD_MS * 0.99 && took_ms < TWR_HOLD_MS * 1.5) ||
	       complain(rank, "the stream was held for %llu ms", (unsigned long long)took_ms);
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
		  (struct call){ .type = TWR_BF16,
				 .count = 30720,
				 .kind = is_last(rank) ? ALL_GATHER : ALL_REDUCE });
	return warm_up(rank) && fails(rank, &batch, -EPROTO, "ranks disagree");
}

static struct batch many_calls(const struct rank *rank)
{
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < 8; i++)
		batch_add(rank, &batch,
			  (struct call){ .type = TWR_BF16,
					 .count = 30720,
					 .kind = i == 5 ? ALL_GATHER : ALL_REDUCE });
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

static bool refused(struct rank *rank, struct call usual, struct call last, int error,
		    const char *words)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch, is_last(rank) ? last : usual);
	return warm_up(rank) && fails(rank, &batch, error, words);
}

#define CALL(what, ...)                                                     \
	(struct call)                                                       \
	{                                                                   \
		.kind = (what), .type = TWR_BF16, .count = 999, __VA_ARGS__ \
	}

static bool other_reduction(struct rank *rank)
{
	return refused(rank, CALL(REDUCE_SCATTER), CALL(REDUCE_SCATTER, .reduction = TWR_MAX),
		       -EPROTO, "reduce-scatter (");
}

/* In one step, so that no rank can finish on a ring before it hears of the other root. */
static bool other_root(struct rank *rank)
{
	return refused(rank, CALL(BROADCAST), CALL(BROADCAST, .peer = 1), -EPROTO,
		       "broadcast from root");
}

static bool other_width(struct rank *rank)
{
	return refused(rank, CALL(UNEVEN, .width = 2), CALL(UNEVEN, .width = 3), -EPROTO,
		       "uneven all-to-all with width");
}

static bool short_in(struct rank *rank)
{
	return refused(rank, CALL(UNEVEN, .width = 2), CALL(UNEVEN, .width = 2, .no_in_rows = true),
		       -ERANGE, "in_rows");
}

static bool short_out(struct rank *rank)
{
	return refused(rank, CALL(UNEVEN, .width = 2),
		       CALL(UNEVEN, .width = 2, .no_out_rows = true), -ERANGE, "out_rows");
}

/* The slots are primed for the usual call, so only the signal tells the last rank's from it. */
static bool primed_for(struct rank *rank, struct call last)
{
	twr_comm_set_tagged_bytes(rank->comm, 2 * DECODE_COUNT);
	return refused(rank, (struct call){ .type = TWR_BF16, .count = DECODE_COUNT }, last,
		       -EPROTO, "ranks disagree");
}

static bool other_tagged(struct rank *rank)
{
	return primed_for(rank, (struct call){ .type = TWR_F16, .count = DECODE_COUNT });
}

static bool past_crossover(struct rank *rank)
{
	return primed_for(rank, (struct call){ .type = TWR_BF16, .count = DECODE_COUNT + 8 });
}

/* For two ranks. The last one's second call is where it hears of it. */
static bool other_message(struct rank *rank)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch,
		  is_last(rank) ? CALL(SEND) :
				  (struct call){ RECEIVE, TWR_F16, .peer = 1, .count = 999 });
	batch_add(rank, &batch, CALL(ALL_REDUCE));
	return warm_up(rank) && fails(rank, &batch, -EPROTO, "send or receive with count 999");
}

/* For two ranks, which each send more than the pipes hold. */
static bool both_send(struct rank *rank)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch,
		  (struct call){ SEND, TWR_F32, .peer = !rank->number, .count = 1000000 });
	batch_add(rank, &batch, CALL(ALL_REDUCE));
	return fails(rank, &batch, -EDEADLK, "use twr_send_receive()");
}

const struct scenario failure_scenarios[] = {
	{ .name = "exits", .run = exits },
	{ .name = "exits-primed", .run = exits_primed },
	{ .name = "exits-large", .run = exits_large },
	{ .name = "exits-sending", .run = exits_sending },
	{ .name = "other-count", .run = other_count },
	{ .name = "corrupt", .run = corrupt },
	{ .name = "other-run", .run = other_run },
	{ .name = "other-offer", .run = other_offer },
	{ .name = "other-single", .run = other_single },
	{ .name = "held", .run = held },
	{ .name = "other-plan", .run = other_plan },
	{ .name = "zero-count", .run = zero_count },
	{ .name = "other-type", .run = other_type },
	{ .name = "other-collective", .run = other_collective },
	{ .name = "other-algo", .last_algo = "staged" },
	{ .name = "killed", .run = killed },
	{ .name = "leaves", .run = leaves },
	{ .name = "late", .run = late, .timeout_ms = LATE_MS },
	{ .name = "other-reduction", .run = other_reduction },
	{ .name = "other-tagged", .run = other_tagged },
	{ .name = "past-crossover", .run = past_crossover },
	{ .name = "other-root", .run = other_root },
	{ .name = "other-width", .run = other_width },
	{ .name = "short-in", .run = short_in },
	{ .name = "short-out", .run = short_out },
	{ .name = "other-message", .run = other_message },
	{ .name = "both-send", .run = both_send },
	{ 0 },
};

bool is_victim(const struct job *job, unsigned int number)
{
	return !strcmp(job->scenario, "killed") && number == job->ranks - 1;
}
