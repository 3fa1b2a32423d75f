// SPDX-License-Identifier: MIT
/*
 * An engine that heals, with puts in flight, given any messages from its peer, on the rails and off
 * them, and any reports from the process that carries its detour.
 */
#include "engine/wire.h"
#include "fuzz.h"
#include "sim/fabric.h"

enum way {
	CONTROL = TWR_CHANNEL_RAILS,
	DETOUR
};

union message {
	struct twr_wire_control control;
	struct twr_wire_offer offer;
	u8 bytes[256];
};

static union message begin(const struct twr_eng_channel *channel, enum way way, u16 type)
{
	union message message = { .bytes = { 0 } };

	message.control.header = twr_wire_header(channel, type);
	if (way == CONTROL) {
		memcpy(message.control.secret, channel->secret, TWR_SECRET_SIZE);
		message.control.nonce = cpu_to_le64(channel->peer_nonce);
	}
	return message;
}

static void report(struct twr_eng_channel *channel, u32 flags, u32 completed, const u8 *message,
		   size_t length)
{
	struct twr_ioc_detour arg = {
		.flags = flags,
		.epoch = channel->detour.epoch,
		.completed = completed,
		.count = TWR_DETOUR_BATCH,
		.message_length = length,
	};

	memcpy(arg.message, message, length < sizeof(arg.message) ? length : sizeof(arg.message));
	twr_eng_channel_detour(channel, &arg);
}

/* Most of a message's start must be right for the rest to be read, so the input changes it. */
static void tell(struct sim_end *end, enum way way, u16 type, struct twr_unpacker piece)
{
	struct twr_eng_channel *channel = &end->channel;
	union message message = begin(channel, way, type);

	for (size_t i = 0; i < piece.left; i++)
		message.bytes[i] ^= piece.data[i];
	if (way == CONTROL)
		twr_eng_control(&end->engine, channel->peer, &message, piece.left);
	else if (way == DETOUR)
		report(channel, TWR_DETOUR_READY, 0, message.bytes, piece.left);
	else if (!end->qps[way].halted)
		twr_eng_receive(&channel->rails[way], &message, piece.left);
}

/* Healing takes several offers that fit together, which changed bytes would seldom make. */
static void offer(struct sim_end *end, u32 choices)
{
	struct twr_eng_channel *channel = &end->channel;
	const u32 epochs[] = { channel->epoch, channel->epoch + 1, channel->epoch + INT32_MAX, 0 };
	union message message = begin(channel, CONTROL, TWR_WIRE_OFFER);

	message.control.header.epoch = cpu_to_le32(epochs[choices % 4]);
	message.offer.flags = cpu_to_le32(choices / 4 % 8);
	message.offer.paths.usable = choices / 32 % 4;
	message.offer.paths.detour = choices / 128;
	twr_eng_control(&end->engine, channel->peer, &message, sizeof(message.offer));
}

static void complete_all(struct sim_end *end)
{
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		end->qps[side].carried = end->qps[side].posted;
}

static void put(struct sim_end *end, u64 length)
{
	struct twr_request request = sim_request(end, 0, length, 0, end->rung[0] + 1);

	if (end->rung[0] - end->ring.done[0] < end->ring.depth)
		sim_ring(end, 0, &request);
}

static void act(struct sim_end *end, u32 action, struct twr_unpacker *in)
{
	u32 detail = twr_unpack(in, 1);

	switch (action) {
	case 0:
		tell(end, detail % 4, detail / 4 % 16, fuzz_piece(in, 1));
		break;
	case 1:
	case 2:
		offer(end, detail);
		break;
	case 3:
		report(&end->channel, detail % 4, detail / 64, (const u8 *)"", 0);
		break;
	case 4:
		complete_all(end);
		break;
	case 5:
		put(end, (u64)detail * detail * 8);
		break;
	case 6:
		end->usable = detail % 4;
		twr_eng_paths_changed(&end->engine);
		break;
	default:
		end->sim->now_ns += (u64)detail * 4 * SIM_MS;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct twr_unpacker in = { .data = data, .left = size };
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];

	end->open_flags = TWR_OPEN_DETOUR;
	sim_heal(end, 3);
	sim_heal(end->peer, 3);
	sim_connect(sim, 0, 1);
	put(end, 20000);
	while (in.left && !in.bad) {
		u32 action = twr_unpack(&in, 1);

		if (action & 8 && !end->channel.over)
			sim_answer(end);
		twr_eng_turn(&end->engine, sim->now_ns);
		act(end, action % 8, &in);
	}
	sim_destroy(sim);
	return 0;
}
