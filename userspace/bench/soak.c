// SPDX-License-Identifier: MIT
#include "bench/soak.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/error.h"
#include "base/format.h"
#include "base/thread.h"
#include "bench/reduce.h"

/* Two sizes take one rail, and two are striped. */
#define SMALL_SIZES "64,4K,10K,60K"
#define SIZE_BUDGET_NS (200 * TWR_NS_PER_MS)

#define PUTS 16
#define PUT_BYTES (128U << 10)
#define PUT_WORDS (PUT_BYTES / sizeof(uint64_t))
/* Only the last word of each packet is set and checked, so that a CPU can keep the wire full. */
#define PACKET_WORDS 512
#define LOOK_MS 10

/*
 * A rank sends each neighbour a round of puts, and checks theirs. Two inboxes take turns, since a
 * neighbour may be one round ahead.
 */
struct area {
	uint64_t out[PUTS][PUT_WORDS];
	struct inbox {
		uint64_t words[PUTS][PUT_WORDS];
		struct twr_signal signals[PUTS];
	} inboxes[2][2]; /* from the rank before or after, by the round's parity */
};

struct bulk {
	struct twr_bench_team *team;
	struct twr_region_info region;
	atomic_bool stop;
	uint32_t round;
	uint64_t puts, wrong;
	int error;
	char cause[1024];
};

static int neighbour(const struct bulk *bulk, unsigned int side)
{
	return side ? bulk->team->after : bulk->team->before;
}

static uint64_t stamp(const struct bulk *bulk, unsigned int put, unsigned int word)
{
	return twr_pattern_word(bulk->round, put * PUT_WORDS + word);
}

static int send_round(struct bulk *bulk, unsigned int side)
{
	size_t inbox = offsetof(struct area, inboxes[!side][bulk->round % 2]);
	struct twr_request requests[PUTS];

	for (unsigned int put = 0; put < PUTS; put++)
		requests[put] = (struct twr_request){
			.op = TWR_OP_PUT,
			.channel = bulk->team->handles[neighbour(bulk, side)],
			.src_region = bulk->region.handle,
			.dst_slot = TWR_BENCH_TEAM_FREE_SLOT,
			.signal_slot = TWR_BENCH_TEAM_FREE_SLOT,
			.src_offset = offsetof(struct area, out[put]),
			.dst_offset = inbox + offsetof(struct inbox, words[put]),
			.length = PUT_BYTES,
			.signal_offset = inbox + offsetof(struct inbox, signals[put]),
			.signal_value = bulk->round,
		};
	return twr_put(bulk->team->ring, TWR_BENCH_TEAM_FREE_DOORBELL, requests, PUTS);
}

/* A put is read the moment that its signal comes, and from its end, which lands last. */
static int check_round(struct bulk *bulk, unsigned int side)
{
	const struct area *area = bulk->region.address;
	const struct inbox *inbox = &area->inboxes[side][bulk->round % 2];

	for (unsigned int put = 0; put < PUTS;) {
		int error = twr_signal_wait(bulk->team->channels[neighbour(bulk, side)],
					    &inbox->signals[put], bulk->round, LOOK_MS);

		if (error == -ETIMEDOUT && !bulk->stop)
			continue;
		if (error)
			return error == -ETIMEDOUT ? 0 : error;
		for (unsigned int end = PUT_WORDS; end; end -= PACKET_WORDS)
			bulk->wrong += inbox->words[put][end - 1] != stamp(bulk, put, end - 1);
		bulk->puts++;
		put++;
	}
	return 0;
}

static int exchange_round(struct bulk *bulk)
{
	struct area *area = bulk->region.address;
	int error = 0;

	bulk->round++;
	for (unsigned int put = 0; put < PUTS; put++) {
		for (unsigned int end = PUT_WORDS; end; end -= PACKET_WORDS)
			area->out[put][end - 1] = stamp(bulk, put, end - 1);
	}
	for (unsigned int side = 0; !error && side < 2; side++)
		error = neighbour(bulk, side) < 0 ? 0 : send_round(bulk, side);
	for (unsigned int side = 0; !error && side < 2; side++)
		error = neighbour(bulk, side) < 0 ? 0 : check_round(bulk, side);
	if (error)
		return error;
	return twr_ring_flush(bulk->team->ring, TWR_BENCH_TEAM_FREE_DOORBELL, 0,
			      TWR_BENCH_TEAM_TIMEOUT_MS);
}

static void *run_bulk(void *context)
{
	struct bulk *bulk = context;

	while (!bulk->error && !bulk->stop)
		bulk->error = exchange_round(bulk);
	twr_print(bulk->cause, "%s", twr_last_error());
	return NULL;
}

static int run_small_calls(struct twr_bench_team *team, const struct twr_bench_plan *plan,
			   struct twr_soak_report *report)
{
	struct twr_bench_plan pass = { .device = plan->device,
				       .type = TWR_BF16,
				       .budget_ns = SIZE_BUDGET_NS };
	uint64_t deadline = twr_deadline_after((int)plan->seconds * 1000), left_ms = 1;
	int error = twr_parse_sizes(SMALL_SIZES, &pass);

	while (!error && left_ms) {
		struct twr_reduce_report sums;

		error = twr_bench_reduce(team, &pass, &sums);
		if (error)
			return error;
		report->device = sums.device;
		report->wrong_elements += sums.wrong;
		for (unsigned int i = 0; i < sums.case_count; i++)
			report->calls +=
				(uint64_t)sums.cases[i].calls * sums.cases[i].row.timing.samples;
		left_ms = twr_deadline_left(deadline);
		error = twr_bench_team_pool(team, &left_ms, 1, TWR_POOL_MAX);
	}
	return error;
}

int twr_bench_soak(struct twr_bench_team *team, const struct twr_bench_plan *plan,
		   struct twr_soak_report *report)
{
	struct bulk bulk = { .team = team };
	pthread_t thread;
	int error = twr_bench_team_share(team, &bulk.region, sizeof(struct area),
					 TWR_BENCH_TEAM_FREE_SLOT, 0);

	if (error)
		return error;
	twr_bench_team_progress(team, "small all-reduces beside bulk, for %u s", plan->seconds);
	team->progress = NULL; /* or every pass would name its sizes */
	*report = (struct twr_soak_report){ 0 };
	error = twr_thread_start(&thread, "twr-bulk", run_bulk, &bulk);
	if (error)
		return twr_fail(error, "cannot start a thread: %s", strerror(-error));
	error = run_small_calls(team, plan, report);
	bulk.stop = true;
	pthread_join(thread, NULL);
	if (error || bulk.error)
		return error ? error : twr_fail(bulk.error, "%s", bulk.cause);

	report->puts = bulk.puts;
	report->wrong_words = bulk.wrong;
	error = twr_bench_team_pool(team, &report->puts, 1, TWR_POOL_SUM);
	return error ? error : twr_bench_team_pool(team, &report->wrong_words, 1, TWR_POOL_SUM);
}
