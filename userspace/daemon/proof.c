// SPDX-License-Identifier: MIT
#include "proof.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "lib/error.h"
#include "node.h"

/* Four full packets at the largest MTU, and a ragged end. */
#define PAYLOAD (4 * 4096 + 61)
#define PATIENCE_MS 10000
#define SLOT 0

struct layout {
	struct twr_signal arrived, checked;
	uint8_t out[PAYLOAD], in[PAYLOAD];
};

struct rig {
	struct twr_domain *domain;
	struct twr_ring *ring;
	struct twr_channel *channel;
	struct layout *memory;
	struct twr_request request; /* what every put has in common */
};

/* Differs by attempt and by direction, so that nothing stale or reflected passes. */
static void fill(uint8_t data[PAYLOAD], const struct twr_proof *proof, bool from_leader)
{
	uint8_t seed[randombytes_SEEDBYTES] = { from_leader };

	memcpy(seed + 1, proof->secret, TWR_SECRET_SIZE);
	randombytes_buf_deterministic(data, PAYLOAD, seed);
}

static int connect_rig(struct rig *rig, const struct twr_proof *proof)
{
	const struct twr_channel_options options = {
		.size = sizeof(options),
		.flags = TWR_OPEN_UNPROVED,
		.rails = 1U << proof->rail,
	};
	struct twr_channel_info channel = { .size = sizeof(channel) };
	struct twr_region_info memory = { .size = sizeof(memory) };
	struct twr_region *region;

	if (twr_domain_open(&rig->domain, proof->backend) ||
	    twr_ring_create(rig->domain, &rig->ring, 1, 2, 0) ||
	    twr_region_alloc(rig->domain, &region, sizeof(*rig->memory), TWR_REGION_REMOTE) ||
	    twr_region_query(region, &memory) ||
	    twr_channel_open(rig->ring, &rig->channel, proof->peer, proof->secret, &options) ||
	    twr_channel_connect(rig->channel, PATIENCE_MS) ||
	    twr_channel_export(rig->channel, SLOT, region) ||
	    twr_channel_import(rig->channel, SLOT, NULL, PATIENCE_MS) ||
	    twr_channel_query(rig->channel, &channel))
		return -1;
	rig->memory = memory.address;
	rig->request = (struct twr_request){
		.op = TWR_OP_PUT,
		.channel = channel.handle,
		.src_region = memory.handle,
		.dst_slot = SLOT,
		.signal_slot = SLOT,
		.src_offset = offsetof(struct layout, out),
		.dst_offset = offsetof(struct layout, in),
		.signal_value = 1,
	};
	return 0;
}

/* Puts @length bytes under @signal, and waits for the peer to do the same. */
static int swap(struct rig *rig, size_t length, const struct twr_signal *signal)
{
	struct twr_request request = rig->request;

	request.length = length;
	request.signal_offset = (const char *)signal - (const char *)rig->memory;
	return twr_put(rig->ring, 0, &request, 1) ||
	       twr_signal_wait(rig->channel, signal, request.signal_value, PATIENCE_MS);
}

static int exchange(struct rig *rig, const struct twr_proof *proof)
{
	uint8_t expected[PAYLOAD];

	fill(rig->memory->out, proof, proof->leader);
	fill(expected, proof, !proof->leader);
	if (swap(rig, PAYLOAD, &rig->memory->arrived))
		return -1;
	if (memcmp(rig->memory->in, expected, PAYLOAD) != 0)
		return twr_fail(-EIO, "the data from %s arrived corrupted", proof->peer);
	return swap(rig, 0, &rig->memory->checked);
}

int twr_proof_run(const void *argument)
{
	struct rig rig = { 0 };
	bool failed = connect_rig(&rig, argument) || exchange(&rig, argument);

	if (failed)
		fputs(twr_last_error(), stderr);
	twr_domain_close(rig.domain);
	return failed;
}
