// SPDX-License-Identifier: MIT
/*
 * twinrail-scale SIDE PEER CHANNELS REGIONS, on two nodes: what so many cost, as one line of JSON.
 * Each channel has a ring of its own, which is the worst case for the poller.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <twinrail.h>

#include "rig.h"

#define PATIENCE_MS 300000
#define BUSY_MS 1500
#define BATCH 64U

static void must(int error)
{
	require(!error, twr_last_error());
}

/* What the kernel has allocated, but for the process's own pages. */
static long kernel_kib(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	char line[128];
	long total = 0;

	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "SUnreclaim:", 11) || !strncmp(line, "VmallocUsed:", 12))
			total += strtol(strchr(line, ':') + 1, NULL, 10);
	fclose(file);
	return total;
}

static struct twr_channel *open_channel(struct twr_domain *domain, struct twr_ring **ring,
					const char *peer, unsigned int number)
{
	uint8_t secret[TWR_SECRET_SIZE] = { 0 };
	struct twr_channel *channel;

	snprintf((char *)secret, sizeof(secret), "scale %u", number);
	must(twr_ring_create(domain, ring, 16, number ? 2 : BATCH, 0));
	must(twr_channel_open(*ring, &channel, peer, secret, NULL));
	must(twr_channel_connect(channel, PATIENCE_MS));
	return channel;
}

static double puts_a_second(struct twr_ring *ring, uint32_t channel)
{
	struct twr_request requests[BATCH];
	uint64_t start = now_ms(), count = 0;

	for (unsigned int i = 0; i < BATCH; i++)
		requests[i] = (struct twr_request){ .op = TWR_OP_PUT, .channel = channel };
	for (; now_ms() - start < BUSY_MS; count += BATCH) {
		must(twr_put(ring, 0, requests, BATCH));
		must(twr_ring_flush(ring, 0, 0, PATIENCE_MS));
	}
	return (double)count * 1000 / (double)(now_ms() - start);
}

int main(int argc, char **argv)
{
	struct twr_channel_info info = { .size = sizeof(info) };
	unsigned long side, channels, regions;
	struct twr_ring *ring, *idle;
	struct twr_domain *domain;
	struct twr_region *region;
	struct twr_channel *busy;
	uint64_t times[3];
	double rates[2];
	long sizes[3];

	require(argc == 5, "the arguments are SIDE PEER CHANNELS REGIONS");
	side = strtoul(argv[1], NULL, 10);
	channels = strtoul(argv[3], NULL, 10);
	regions = strtoul(argv[4], NULL, 10);
	must(twr_domain_open(&domain, TWR_BACKEND_AUTO));
	busy = open_channel(domain, &ring, argv[2], 0);
	must(twr_region_alloc(domain, &region, 4096, TWR_REGION_REMOTE));
	must(twr_channel_export(busy, 0, region));
	must(twr_channel_import(busy, 0, NULL, PATIENCE_MS));
	must(twr_channel_query(busy, &info));
	rates[0] = side ? 0 : puts_a_second(ring, info.handle);
	open_channel(domain, &idle, argv[2], 1);

	times[0] = now_ms();
	sizes[0] = kernel_kib();
	for (unsigned int i = 0; i < channels; i++)
		open_channel(domain, &idle, argv[2], 2 + i);
	times[1] = now_ms();
	sizes[1] = kernel_kib();
	for (unsigned int i = 0; i < regions && !side; i++)
		must(twr_region_alloc(domain, &region, 4096, TWR_REGION_REMOTE));
	times[2] = now_ms();
	sizes[2] = kernel_kib();

	nap_us(600000);
	rates[1] = side ? 0 : puts_a_second(ring, info.handle);
	while (side && !twr_channel_check(busy))
		nap_us(50000);
	printf("{\"channels_ms\": %llu, \"channels_kib\": %ld, \"regions_ms\": %llu, \"regions_kib\": %ld, \"puts_alone\": %.0f, \"puts_in_crowd\": %.0f}\n",
	       (unsigned long long)(times[1] - times[0]), sizes[1] - sizes[0],
	       (unsigned long long)(times[2] - times[1]), sizes[2] - sizes[1], rates[0], rates[1]);
	must(twr_domain_close(domain));
	return 0;
}
