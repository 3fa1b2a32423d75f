// SPDX-License-Identifier: MIT
#include "bench/sampler.h"

#include "lib/domain.h"

#define WARM_UP_LAST_ROUND 64

struct sampler {
	struct twr_bench_team *team;
	twr_sample_fn *take;
	void *context;
	uint64_t wrong;
	uint64_t samples[TWR_MAX_SAMPLES];
};

/* The team's own ring is left out. Only this thread changes the domain's rings. */
static uint64_t count_sent(const struct twr_bench_team *team)
{
	uint64_t bytes = 0;

	twr_for_each_in(ring, struct twr_ring, &team->domain->rings) {
		for (unsigned int i = 0; ring != team->ring && i < TWR_RING_CHANNELS; i++) {
			struct twr_channel_info info = { .size = sizeof(info) };

			if (ring->channels[i] && !twr_channel_query(ring->channels[i], &info))
				bytes += info.tx_bytes[0] + info.tx_bytes[1];
		}
	}
	return bytes;
}

static int take_samples(struct sampler *sampler, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct twr_sample sample = { 0 };
		int error = sampler->take(sampler->context, &sample);

		if (error)
			return error;
		sampler->samples[i] = sample.ns;
		sampler->wrong += sample.wrong;
	}
	return 0;
}

/* Rounds of doubling length. The last one tells what a sample costs, untimed part included. */
static int warm_up(struct sampler *sampler, uint64_t budget_ns, uint64_t *each_ns)
{
	for (unsigned int count = 1;; count *= 2) {
		uint64_t start = twr_monotonic_ns();
		int error = take_samples(sampler, count);
		uint64_t took = twr_monotonic_ns() - start;

		if (!error)
			error = twr_bench_team_pool(sampler->team, &took, 1, TWR_POOL_MAX);
		*each_ns = took / count;
		if (error || count == WARM_UP_LAST_ROUND || took > budget_ns / TWR_MIN_SAMPLES)
			return error;
	}
}

int twr_sample_team(struct twr_bench_team *team, twr_sample_fn *take, void *context,
		    uint64_t budget_ns, unsigned int calls, struct twr_timing *timing)
{
	struct sampler sampler = { .team = team, .take = take, .context = context };
	uint64_t each_ns = 0, wire_ns, sent;
	int error = twr_bench_team_barrier(team);

	if (!error)
		error = warm_up(&sampler, budget_ns, &each_ns);
	timing->samples = twr_samples_for(budget_ns, each_ns);
	wire_ns = twr_local_busy_ns(team->domain);
	sent = count_sent(team);
	if (!error)
		error = take_samples(&sampler, timing->samples);
	wire_ns = twr_local_busy_ns(team->domain) - wire_ns;
	sent = count_sent(team) - sent;
	if (!error)
		error = twr_bench_team_pool(team, &sent, 1, TWR_POOL_MAX);
	if (!error)
		error = twr_bench_team_pool(team, &wire_ns, 1, TWR_POOL_MAX);
	if (!error)
		error = twr_bench_team_pool(team, sampler.samples, timing->samples, TWR_POOL_MAX);
	if (!error)
		error = twr_bench_team_pool(team, &sampler.wrong, 1, TWR_POOL_SUM);
	if (error)
		return error;
	timing->p50_us = (double)twr_percentile(sampler.samples, timing->samples, 50) / 1e3 / calls;
	timing->p99_us = (double)twr_percentile(sampler.samples, timing->samples, 99) / 1e3 / calls;
	timing->wire_us = (double)wire_ns / timing->samples / 1e3 / calls;
	timing->sent_bytes = sent / timing->samples / calls;
	timing->wrong = sampler.wrong;
	return 0;
}
