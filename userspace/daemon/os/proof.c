// SPDX-License-Identifier: MIT
#include "proof.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "daemon/core/node.h"
#include "lib/probe_channel.h"

/* Four full packets at the largest MTU, and a ragged end. */
#define PAYLOAD (4 * 4096 + 61)
#define PATIENCE_MS 10000

struct layout {
	struct twr_signal arrived, checked;
	uint8_t out[PAYLOAD], in[PAYLOAD];
};

/* Differs by attempt and by direction, so that nothing stale or reflected passes. */
static void fill(uint8_t data[PAYLOAD], const struct twr_proof *proof, bool from_leader)
{
	uint8_t seed[randombytes_SEEDBYTES] = { from_leader };

	memcpy(seed + 1, proof->secret, TWR_SECRET_SIZE);
	randombytes_buf_deterministic(data, PAYLOAD, seed);
}

/* Puts @length bytes under @signal, and waits for the peer to do the same. */
static int swap(struct twr_probe_channel *probe, size_t length, const struct twr_signal *signal)
{
	struct twr_request request = probe->put;

	request.src_offset = offsetof(struct layout, out);
	request.dst_offset = offsetof(struct layout, in);
	request.length = length;
	request.signal_offset = (const char *)signal - (const char *)probe->memory;
	request.signal_value = 1;
	return twr_put(probe->ring, 0, &request, 1) ||
	       twr_signal_wait(probe->channel, signal, request.signal_value, PATIENCE_MS);
}

static int exchange(struct twr_probe_channel *probe, const struct twr_proof *proof)
{
	struct layout *memory = probe->memory;
	uint8_t expected[PAYLOAD];

	fill(memory->out, proof, proof->leader);
	fill(expected, proof, !proof->leader);
	if (swap(probe, PAYLOAD, &memory->arrived))
		return -1;
	if (memcmp(memory->in, expected, PAYLOAD) != 0)
		return twr_fail(-EIO, "the data from %s arrived corrupted", proof->peer);
	return swap(probe, 0, &memory->checked);
}

int twr_proof_run(const void *argument)
{
	const struct twr_proof *proof = argument;
	const struct twr_probe_channel_plan plan = {
		.backend = proof->backend,
		.peer = proof->peer,
		.peer_id = proof->peer_id,
		.secret = proof->secret,
		.flags = TWR_OPEN_UNPROVED,
		.rail = proof->rail,
		.depth = 2,
		.bytes = sizeof(struct layout),
		.timeout_ms = PATIENCE_MS,
	};
	struct twr_probe_channel probe = { 0 };
	bool failed = twr_probe_channel_connect(&probe, &plan) || exchange(&probe, proof);

	if (failed)
		fputs(twr_last_error(), stderr);
	twr_domain_close(probe.domain);
	return failed;
}
