// SPDX-License-Identifier: MIT
#include "bench/link.h"

#include "bench/pattern.h"
#include "bench/sampler.h"

#define PUT_BYTES (256U << 10)
#define PUT_WORDS (PUT_BYTES / sizeof(uint64_t))
#define MAX_PUTS TWR_BENCH_TEAM_DEPTH
#define BURST_NS (500 * TWR_NS_PER_MS)
#define STREAM_BUDGET_NS (400 * TWR_NS_PER_MS)
#define PING_BUDGET_NS (200 * TWR_NS_PER_MS)

/*
 * Both ranks have one of these. No byte of a burst lands on another, so all of it can be checked
 * after the clock has stopped.
 */
struct area {
	uint64_t words[MAX_PUTS * PUT_WORDS];
	struct twr_signal signals[MAX_PUTS];
	struct twr_signal ping_signal;
	uint64_t ping_in;
	uint64_t ping_out;
};

/* Where a burst's words are: in the area, or in a region with relaxed ordering. Signals never move. */
enum ordering {
	STRICT,
	RELAXED,
	ORDERINGS,
};

struct link {
	struct twr_bench_team *team;
	struct twr_channel *channel;
	struct twr_region_info regions[ORDERINGS]; /* each in the free slot of its number */
	enum ordering ordering;
	struct area *area;
	bool sending;
	unsigned int puts; /* in a burst */
	uint32_t round; /* seeds the data, and is the value of the signals */
};

static struct twr_request request(const struct link *link, size_t from, size_t to, size_t length,
				  size_t signal)
{
	return (struct twr_request){
		.op = TWR_OP_PUT,
		.channel = link->team->handles[!link->team->rank],
		.src_region = link->regions[link->ordering].handle,
		.dst_slot = TWR_BENCH_TEAM_FREE_SLOT + link->ordering,
		.signal_slot = TWR_BENCH_TEAM_FREE_SLOT,
		.src_offset = from,
		.dst_offset = to,
		.length = length,
		.signal_offset = signal,
		.signal_value = link->round,
	};
}

/* Until the peer's NIC has everything. A put that was dropped is done too, hence the check. */
static int flush(struct link *link)
{
	int error = twr_ring_flush(link->team->ring, TWR_BENCH_TEAM_FREE_DOORBELL, 0,
				   TWR_BENCH_TEAM_TIMEOUT_MS);

	return error ? error : twr_channel_check(link->channel);
}

static int send_burst(struct link *link, struct twr_sample *sample)
{
	uint64_t *words = link->regions[link->ordering].address;
	struct twr_request requests[MAX_PUTS];
	uint64_t start;
	int error;

	for (uint32_t i = 0; i < link->puts * PUT_WORDS; i++)
		words[i] = twr_pattern_word(link->round, i);
	for (size_t i = 0; i < link->puts; i++)
		requests[i] =
			request(link, i * PUT_BYTES, i * PUT_BYTES, PUT_BYTES,
				offsetof(struct area, signals) + i * sizeof(struct twr_signal));
	error = twr_bench_team_barrier(link->team);
	start = twr_monotonic_ns();
	if (!error)
		error = twr_put(link->team->ring, TWR_BENCH_TEAM_FREE_DOORBELL, requests,
				link->puts);
	if (!error)
		error = flush(link);
	sample->ns = twr_monotonic_ns() - start;
	return error ? error : twr_bench_team_barrier(link->team);
}

static int receive_burst(struct link *link, struct twr_sample *sample)
{
	const uint64_t *words = link->regions[link->ordering].address;
	int error = twr_bench_team_barrier(link->team);

	for (unsigned int i = link->puts; !error && i--;)
		error = twr_signal_wait(link->channel, &link->area->signals[i], link->round,
					TWR_BENCH_TEAM_TIMEOUT_MS);
	if (!error)
		error = twr_bench_team_barrier(link->team);
	for (uint32_t i = 0; !error && i < link->puts * PUT_WORDS; i++)
		sample->wrong += words[i] != twr_pattern_word(link->round, i);
	return error;
}

static int burst(void *context, struct twr_sample *sample)
{
	struct link *link = context;

	link->round++;
	return link->sending ? send_burst(link, sample) : receive_burst(link, sample);
}

/* Grows the burst until it lasts a good part of BURST_NS, or fills the area. */
static int size_burst(struct link *link, uint64_t *wrong)
{
	for (link->puts = 1;;) {
		struct twr_sample sample = { 0 };
		int error = burst(link, &sample);

		if (!error)
			error = twr_bench_team_pool(link->team, &sample.ns, 1, TWR_POOL_MAX);
		if (!error)
			error = twr_bench_team_pool(link->team, &sample.wrong, 1, TWR_POOL_SUM);
		if (error)
			return error;
		*wrong += sample.wrong;
		link->puts = twr_next_burst(link->puts, sample.ns, BURST_NS, MAX_PUTS);
		if (link->puts == MAX_PUTS || sample.ns > BURST_NS / 4)
			return 0;
	}
}

static int send_ping(struct link *link)
{
	struct twr_request ping =
		request(link, offsetof(struct area, ping_out), offsetof(struct area, ping_in),
			sizeof(uint64_t), offsetof(struct area, ping_signal));

	link->area->ping_out = twr_pattern_word(link->round, link->sending);
	return twr_put(link->team->ring, TWR_BENCH_TEAM_FREE_DOORBELL, &ping, 1);
}

static int receive_ping(struct link *link, struct twr_sample *sample)
{
	int error = twr_signal_wait(link->channel, &link->area->ping_signal, link->round,
				    TWR_BENCH_TEAM_TIMEOUT_MS);

	sample->wrong += link->area->ping_in != twr_pattern_word(link->round, !link->sending);
	return error;
}

static int ping_pong(void *context, struct twr_sample *sample)
{
	struct link *link = context;
	int error = twr_ring_flush(link->team->ring, TWR_BENCH_TEAM_FREE_DOORBELL,
				   TWR_BENCH_TEAM_DEPTH - 1, TWR_BENCH_TEAM_TIMEOUT_MS);
	uint64_t start = twr_monotonic_ns();

	link->round++;
	if (!error && link->sending)
		error = send_ping(link);
	if (!error)
		error = receive_ping(link, sample);
	if (link->sending)
		sample->ns = twr_monotonic_ns() - start;
	else if (!error)
		error = send_ping(link);
	return error;
}

static int measure_stream(struct link *link, enum ordering ordering, double *mbit_s,
			  uint64_t *wrong)
{
	struct twr_timing stream;
	int error;

	link->ordering = ordering;
	error = twr_sample_team(link->team, burst, link, STREAM_BUDGET_NS, 1, &stream);
	link->ordering = STRICT;
	if (error)
		return error;
	*mbit_s = twr_mbit_s((double)link->puts * PUT_BYTES, stream.p50_us);
	*wrong += stream.wrong;
	return 0;
}

static int measure_direction(struct link *link, struct twr_link_row *row)
{
	struct twr_timing pings;
	int error = size_burst(link, &row->wrong);

	if (!error)
		error = measure_stream(link, STRICT, &row->mbit_s, &row->wrong);
	if (!error && link->regions[RELAXED].length)
		error = measure_stream(link, RELAXED, &row->relaxed_mbit_s, &row->wrong);
	if (!error)
		error = twr_sample_team(link->team, ping_pong, link, PING_BUDGET_NS, 2, &pings);
	if (!error)
		error = twr_ring_flush(link->team->ring, TWR_BENCH_TEAM_FREE_DOORBELL, 0,
				       TWR_BENCH_TEAM_TIMEOUT_MS);
	if (error)
		return error;
	row->latency_us = pings.p50_us;
	row->wrong += pings.wrong;
	return 0;
}

int twr_bench_link(struct twr_bench_team *team, bool relaxed, struct twr_link_row rows[2])
{
	struct link link = { .team = team, .channel = team->channels[!team->rank] };
	struct twr_channel_info info = { .size = sizeof(info) };
	int error = twr_bench_team_share(team, &link.regions[STRICT], sizeof(struct area),
					 TWR_BENCH_TEAM_FREE_SLOT, 0);

	if (!error && relaxed)
		error = twr_bench_team_share(team, &link.regions[RELAXED], sizeof(link.area->words),
					     TWR_BENCH_TEAM_FREE_SLOT + RELAXED,
					     TWR_REGION_RELAXED);
	if (!error)
		error = twr_channel_query(link.channel, &info);
	link.area = link.regions[STRICT].address;
	for (int sender = 0; !error && sender < 2; sender++) {
		twr_bench_team_progress(team, "%s %s", sender ? "receiving from" : "sending to",
					team->found.ranks[!team->rank].node);
		link.sending = sender == team->rank;
		rows[sender] = (struct twr_link_row){ .rails = info.rails };
		error = measure_direction(&link, &rows[sender]);
	}
	return error;
}
