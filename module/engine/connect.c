// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The control path, on which two ends find each other. An end repeats its offer until it is open,
 * and answers any offer from an end that is not, so any message may be lost.
 */
#include "internal.h"

static void address_message(const struct twr_eng_channel *channel, struct twr_wire_control *control,
			    enum twr_wire_type type)
{
	control->header = twr_wire_header(channel, type);
	memcpy(control->secret, channel->secret, sizeof(control->secret));
	control->nonce = cpu_to_le64(channel->nonce);
	control->peer_nonce = cpu_to_le64(channel->peer_nonce);
}

void twr_eng_send_offer(struct twr_eng_channel *channel)
{
	struct twr_wire_offer offer = {
		.flags = cpu_to_le32((channel->connected ? TWR_OFFER_CONNECTED : 0) |
				     (channel->state == TWR_CHANNEL_OPEN ? TWR_OFFER_OPEN : 0)),
	};

	address_message(channel, &offer.control, TWR_WIRE_OFFER);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		const struct twr_eng_rail *rail = &channel->rails[side];

		offer.rails[side].id = cpu_to_le32(rail->id);
		offer.rails[side].qpn = cpu_to_le32(rail->local.qpn);
		offer.rails[side].psn = cpu_to_le32(rail->local.psn);
	}
	channel->engine->ops->control(channel, &offer, sizeof(offer));
}

void twr_eng_send_close(struct twr_eng_channel *channel)
{
	struct twr_wire_close message = { .leave = twr_wire_leave(channel) };

	address_message(channel, &message.control, TWR_WIRE_CLOSE);
	channel->engine->ops->control(channel, &message, sizeof(message));
}

static void open_if_ready(struct twr_eng_channel *channel)
{
	if (channel->state != TWR_CHANNEL_CONNECTING || channel->farewell)
		return;
	if (channel->connected && channel->peer_connected) {
		channel->was_open = true;
		twr_eng_channel_set_state(channel, TWR_CHANNEL_OPEN);
	}
}

void twr_eng_peer_connected(struct twr_eng_channel *channel)
{
	channel->peer_connected = true;
	open_if_ready(channel);
}

void twr_eng_channel_connected(struct twr_eng_channel *channel)
{
	if (twr_channel_ended(channel))
		return;
	channel->connected = true;
	open_if_ready(channel);
	twr_eng_send_offer(channel);
}

/* Both ends keep the rails that both have offered. */
static void accept_offer(struct twr_eng_channel *channel, const struct twr_wire_offer *offer)
{
	channel->peer_nonce = le64_to_cpu(offer->control.nonce);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct twr_eng_rail *rail = &channel->rails[side];

		if (le32_to_cpu(offer->rails[side].id) != rail->id)
			rail->id = TWR_NO_RAIL;
		if (rail->id == TWR_NO_RAIL)
			continue;
		rail->remote.qpn = le32_to_cpu(offer->rails[side].qpn);
		rail->remote.psn = le32_to_cpu(offer->rails[side].psn);
		if (!channel->first)
			channel->first = rail;
		channel->last = rail;
	}
	if (channel->first)
		channel->engine->ops->connect(channel);
	else
		twr_eng_channel_fail(channel, TWR_FAULT_NO_RAIL, 0);
}

static void receive_offer(struct twr_eng_channel *channel, const struct twr_wire_offer *offer)
{
	u32 flags = le32_to_cpu(offer->flags);

	if (!channel->peer_nonce)
		accept_offer(channel, offer);
	if (twr_channel_ended(channel))
		return;
	if (flags & TWR_OFFER_CONNECTED)
		twr_eng_peer_connected(channel);
	/* An end that is not connected yet answers when it is. */
	if (channel->connected && !(flags & TWR_OFFER_OPEN))
		twr_eng_send_offer(channel);
}

/* Takes the same time wherever the secrets differ. */
static bool same_secret(const u8 *a, const u8 *b)
{
	u8 difference = 0;

	for (int i = 0; i < TWR_SECRET_SIZE; i++)
		difference |= a[i] ^ b[i];
	return !difference;
}

struct twr_eng_channel *twr_eng_channel_by_secret(struct twr_eng *engine, u64 peer,
						  const u8 *secret)
{
	twr_list_for_each(node, &engine->channels) {
		struct twr_eng_channel *channel = container_of(node, struct twr_eng_channel, node);

		if (channel->peer == peer && same_secret(channel->secret, secret))
			return channel;
	}
	return NULL;
}

/* A secret can be used again, so a message may be from or for an earlier channel. */
static bool is_stale(const struct twr_eng_channel *channel, const struct twr_wire_control *control)
{
	u64 theirs = le64_to_cpu(control->nonce), ours = le64_to_cpu(control->peer_nonce);

	return !theirs || (ours && ours != channel->nonce) ||
	       (channel->peer_nonce && theirs != channel->peer_nonce);
}

void twr_eng_control(struct twr_eng *engine, u64 peer, const void *bytes, size_t length)
{
	union {
		struct twr_wire_control control;
		struct twr_wire_offer offer;
		struct twr_wire_close close;
	} message;
	const struct twr_wire_header *header = &message.control.header;
	struct twr_eng_channel *channel;

	if (length < sizeof(message.control))
		return;
	memset(&message, 0, sizeof(message));
	memcpy(&message, bytes, length < sizeof(message) ? length : sizeof(message));
	channel = twr_eng_channel_by_secret(engine, peer, message.control.secret);
	if (!channel || is_stale(channel, &message.control))
		return;
	if (le16_to_cpu(header->version) != TWR_WIRE_VERSION) {
		twr_eng_channel_fail(channel, TWR_FAULT_VERSION, le16_to_cpu(header->version));
		return;
	}
	if (le32_to_cpu(header->epoch) != channel->epoch)
		return;

	switch (le16_to_cpu(header->type)) {
	case TWR_WIRE_OFFER:
		if (length >= sizeof(message.offer))
			receive_offer(channel, &message.offer);
		break;
	case TWR_WIRE_CLOSE:
		/* An end that never met this one leaves it free to wait for another. */
		if (length >= sizeof(message.close) &&
		    (channel->peer_nonce || message.control.peer_nonce))
			twr_eng_peer_left(channel, &message.close.leave);
		break;
	default:
		break;
	}
}
