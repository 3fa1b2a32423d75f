// SPDX-License-Identifier: MIT
/* An engine with puts in flight, given any messages from its peer, on the rails and off them. */
#include "engine/wire.h"
#include "fuzz.h"
#include "sim/fabric.h"

/* Most of a message's start must be right for the rest to be read, so the input changes it. */
static void tell(struct sim_end *end, u32 way, u16 type, struct twr_unpacker piece)
{
	union {
		struct twr_wire_control control;
		u8 bytes[256];
	} message = { 0 };
	struct twr_eng_channel *channel = &end->channel;

	message.control.header = twr_wire_header(channel, type);
	if (way >= TWR_CHANNEL_RAILS) {
		memcpy(message.control.secret, channel->secret, TWR_SECRET_SIZE);
		message.control.nonce = cpu_to_le64(channel->peer_nonce);
	}
	for (size_t i = 0; i < piece.left; i++)
		message.bytes[i] ^= piece.data[i];
	if (way >= TWR_CHANNEL_RAILS)
		twr_eng_control(&end->engine, channel->peer, &message, piece.left);
	else
		twr_eng_receive(&channel->rails[way], &message, piece.left);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct twr_unpacker in = { .data = data, .left = size };
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_request request;

	sim_connect(sim, 0, 1);
	request = sim_request(end, 0, 20000, 0, 1);
	sim_ring(end, 0, &request);
	while (in.left && !in.bad) {
		u32 action = twr_unpack(&in, 1);

		twr_eng_turn(&end->engine, sim->now_ns += action / 64 * 100 * SIM_MS);
		tell(end, action % 4, action / 4 % 16, fuzz_piece(&in, 1));
	}
	sim_destroy(sim);
	return 0;
}
