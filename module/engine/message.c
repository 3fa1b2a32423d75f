// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The messages that travel on the rails. An end has one export unconfirmed and one question
 * unanswered at most, so no more than five are ever on their way, and receive buffers never run out.
 */
#include "internal.h"

int twr_eng_channel_export(struct twr_eng_channel *channel, const struct twr_ioc_export *arg)
{
	struct twr_eng_region *region = twr_region_lookup(channel->ring->domain, arg->region);
	u32 slot = arg->slot & (TWR_ENG_SLOTS - 1);

	if (arg->reserved || arg->slot >= TWR_ENG_SLOTS)
		return -EINVAL;
	if (arg->region && !region)
		return -EBADF;
	if (region && !region->remote)
		return -EACCES;
	if (region && !region->length)
		return -ESTALE;
	if (twr_channel_ended(channel) || channel->farewell)
		return -EPIPE;
	if (channel->state != TWR_CHANNEL_OPEN)
		return -ENOTCONN;
	if (channel->exporting)
		return -EAGAIN;
	if (region && channel->exports[slot])
		return -EEXIST;
	if (!region && !channel->exports[slot])
		return -ENOENT;

	if (region) {
		channel->exports[slot] = region;
		region->users++;
	}
	channel->exporting = true;
	channel->withdrawing = !region;
	channel->export_slot = slot;
	if (twr_channel_linked(channel))
		twr_eng_rail_owe(channel->first, TWR_OWE_EXPORT);
	return 0;
}

static void describe_export(const struct twr_eng_channel *channel, struct twr_wire_export *message)
{
	const struct twr_eng_region *region = channel->exports[channel->export_slot];

	message->header = twr_wire_header(channel, TWR_WIRE_EXPORT);
	message->slot = cpu_to_le32(channel->export_slot);
	if (channel->withdrawing)
		return;
	message->address = cpu_to_le64(region->address);
	message->length = cpu_to_le64(region->length);
	twr_for_each_rail(rail, channel)
		message->rkey[rail->id & 1] = cpu_to_le32(region->keys[rail->half].rkey);
}

/* Sends the first thing that the rail owes. */
void twr_eng_send_owed(struct twr_eng_rail *rail)
{
	struct twr_eng_channel *channel = rail->channel;
	struct twr_eng_part part = { .slots = 1, .urgent = 1 };
	union twr_wire_message message;
	struct twr_wr wr = { .op = TWR_WR_SEND_INLINE, .bytes = &message };
	u32 what = rail->owed & -rail->owed;

	memset(&message, 0, sizeof(message));
	rail->owed &= ~what;
	switch (what) {
	case TWR_OWE_ANSWER:
		wr.bytes = channel->healing.answer;
		wr.length = channel->healing.answer_length;
		break;
	case TWR_OWE_QUESTION:
		wr.length = twr_eng_recover_ask(channel, &message);
		if (!wr.length)
			return;
		break;
	case TWR_OWE_CONFIRM:
		message.header = twr_wire_header(channel, TWR_WIRE_CONFIRM);
		wr.length = sizeof(message.header);
		break;
	case TWR_OWE_EXPORT:
		describe_export(channel, &message.exported);
		wr.length = sizeof(message.exported);
		break;
	case TWR_OWE_GOODBYE:
		message.goodbye.header = twr_wire_header(channel, TWR_WIRE_GOODBYE);
		message.goodbye.leave = twr_wire_leave(channel);
		wr.length = sizeof(message.goodbye);
		break;
	default:
		/* Liveness: an empty write needs no key, and only the peer's NIC to answer it. */
		wr.op = TWR_WR_WRITE_INLINE;
		part.urgent = twr_channel_healing(channel);
		break;
	}
	twr_rail_send(rail, &wr, 1);
	twr_rail_track(rail, part);
}

static bool receive_export(struct twr_eng_channel *channel, const struct twr_wire_export *message)
{
	u64 address = le64_to_cpu(message->address), length = le64_to_cpu(message->length);
	u32 slot = le32_to_cpu(message->slot);
	struct twr_eng_import *import = &channel->imports[slot & (TWR_ENG_SLOTS - 1)];

	if (slot >= TWR_ENG_SLOTS || address + length < address)
		return false;
	if (length) {
		*import = (struct twr_eng_import){ .address = address, .length = length };
		for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
			import->rkey[side] = le32_to_cpu(message->rkey[side]);
		twr_eng_rail_owe(channel->first, TWR_OWE_CONFIRM);
		return true;
	}
	/* Once it is confirmed, the slot and even the key can come to mean another region. */
	if (import->length)
		import->withdrawn = import->length;
	import->length = 0;
	twr_eng_ring_note_withdrawal(channel->ring);
	channel->withdrawn_slot = slot;
	channel->owes_withdrawal = true;
	channel->withdrawal_is_late = false;
	twr_channel_activate(channel);
	return true;
}

static bool receive_confirm(struct twr_eng_channel *channel)
{
	if (!channel->exporting || (channel->first->owed & TWR_OWE_EXPORT))
		return false;
	if (channel->withdrawing) {
		channel->exports[channel->export_slot]->users--;
		channel->exports[channel->export_slot] = NULL;
	}
	channel->exporting = false;
	return true;
}

/* Each rail's goodbye is behind that rail's data, so with the last one everything has landed. */
static void receive_goodbye(struct twr_eng_rail *rail, const struct twr_wire_goodbye *message)
{
	struct twr_eng_channel *channel = rail->channel;

	rail->peer_left = true;
	if (channel->first->peer_left && channel->last->peer_left)
		twr_eng_peer_left(channel, &message->leave);
}

static bool dispatch(struct twr_eng_rail *rail, const union twr_wire_message *message,
		     size_t length)
{
	struct twr_eng_channel *channel = rail->channel;

	if (length < sizeof(message->header) ||
	    le16_to_cpu(message->header.version) != TWR_WIRE_VERSION)
		return false;
	if (le32_to_cpu(message->header.epoch) != channel->epoch)
		return true;
	/* This can overtake the offer that says the same. */
	twr_eng_peer_connected(channel);

	switch (le16_to_cpu(message->header.type)) {
	case TWR_WIRE_EXPORT:
		return length >= sizeof(message->exported) &&
		       receive_export(channel, &message->exported);
	case TWR_WIRE_CONFIRM:
		return receive_confirm(channel);
	case TWR_WIRE_GOODBYE:
		if (length < sizeof(message->goodbye))
			return false;
		receive_goodbye(rail, &message->goodbye);
		return true;
	case TWR_WIRE_ASK_KEYS:
	case TWR_WIRE_KEYS:
	case TWR_WIRE_ASK_SIGNALS:
	case TWR_WIRE_SIGNALS:
		return twr_eng_recover_receive(channel, message, length);
	default:
		return true;
	}
}

void twr_eng_receive(struct twr_eng_rail *rail, const void *bytes, size_t length)
{
	struct twr_eng_channel *channel = rail->channel;
	union twr_wire_message message;

	if (!channel->connected || rail->id == TWR_NO_RAIL)
		return;
	memset(&message, 0, sizeof(message));
	memcpy(&message, bytes, length < sizeof(message) ? length : sizeof(message));
	if (dispatch(rail, &message, length))
		channel->engine->ops->changed(channel);
	else
		twr_eng_channel_fail(channel, TWR_FAULT_PROTOCOL, 0);
}
