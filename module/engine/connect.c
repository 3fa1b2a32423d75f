// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The control path, on which two ends find each other, and again in each epoch. An end repeats its
 * offer until both are connected, and answers any offer that lacks that, so any message may be lost.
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

static struct twr_wire_paths pack_paths(struct twr_eng_paths paths)
{
	return (struct twr_wire_paths){ .usable = paths.usable,
					.held = paths.held,
					.failed = paths.failed,
					.detour = paths.detour };
}

static struct twr_eng_paths unpack_paths(struct twr_wire_paths paths)
{
	return (struct twr_eng_paths){ .usable = paths.usable,
				       .held = paths.held,
				       .failed = paths.failed,
				       .detour = paths.detour };
}

void twr_eng_send_offer(struct twr_eng_channel *channel)
{
	struct twr_wire_offer offer = {
		.flags = cpu_to_le32((channel->made ? 0 : TWR_OFFER_UNMADE) |
				     (channel->connected ? TWR_OFFER_CONNECTED : 0) |
				     (twr_channel_linked(channel) ? TWR_OFFER_OPEN : 0)),
		.paths = pack_paths(channel->healing.ours),
		.heal_ms = cpu_to_le32(channel->healing.deadline_ms),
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

void twr_eng_send_notice(struct twr_eng_channel *channel, struct twr_eng_paths paths)
{
	struct twr_wire_notice notice = { .paths = pack_paths(paths) };

	address_message(channel, &notice.control, TWR_WIRE_NOTICE);
	channel->engine->ops->control(channel, &notice, sizeof(notice));
}

void twr_eng_send_excuse(struct twr_eng_channel *channel, enum twr_fault fault)
{
	struct twr_wire_excuse excuse = { .fault = cpu_to_le32(fault) };

	address_message(channel, &excuse.control, TWR_WIRE_EXCUSE);
	channel->engine->ops->control(channel, &excuse, sizeof(excuse));
}

/* Both ends' queue pairs have just come to be connected. */
static void start_traffic(struct twr_eng_channel *channel)
{
	if (channel->farewell)
		return;
	if (twr_channel_healing(channel))
		twr_eng_recover_begin(channel);
	if (channel->state == TWR_CHANNEL_CONNECTING) {
		channel->was_open = true;
		twr_eng_channel_set_state(channel, TWR_CHANNEL_OPEN);
	}
}

void twr_eng_peer_connected(struct twr_eng_channel *channel)
{
	if (channel->peer_connected)
		return;
	channel->peer_connected = true;
	if (channel->connected)
		start_traffic(channel);
}

void twr_eng_channel_connected(struct twr_eng_channel *channel)
{
	if (!twr_eng_backend_answered(channel))
		return;
	channel->connected = true;
	if (channel->peer_connected)
		start_traffic(channel);
	twr_eng_send_offer(channel);
}

void twr_eng_set_rails_in_use(struct twr_eng_channel *channel)
{
	channel->first = &channel->rails[channel->rails[0].id == TWR_NO_RAIL];
	channel->last = &channel->rails[channel->rails[1].id != TWR_NO_RAIL];
}

void twr_eng_connect_if_ready(struct twr_eng_channel *channel)
{
	if (!channel->made || !channel->offered)
		return;
	twr_for_each_rail(rail, channel)
		rail->remote = channel->far[twr_eng_rail_side(rail)];
	channel->asked = true;
	if (twr_channel_detoured(channel))
		twr_eng_channel_connected(channel);
	else
		channel->engine->ops->connect(channel);
}

static bool offers(const struct twr_wire_offer *offer, const struct twr_eng_rail *rail)
{
	return rail->id != TWR_NO_RAIL &&
	       le32_to_cpu(offer->rails[twr_eng_rail_side(rail)].id) == rail->id;
}

/* The first rails were made before the ends met, so both keep those that both have offered. */
static bool keep_common_rails(struct twr_eng_channel *channel, const struct twr_wire_offer *offer)
{
	if (!offers(offer, &channel->rails[0]) && !offers(offer, &channel->rails[1])) {
		if (channel->healing.deadline_ms &&
		    (!channel->picky ||
		     (twr_eng_channel_paths(channel).usable & offer->paths.usable)))
			twr_eng_begin_epoch(channel, channel->epoch + 1);
		else
			twr_eng_channel_fail(channel, TWR_FAULT_NO_RAIL, 0);
		return false;
	}
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		if (!offers(offer, &channel->rails[side]))
			channel->rails[side].id = TWR_NO_RAIL;
	twr_eng_set_rails_in_use(channel);
	return true;
}

static void meet(struct twr_eng_channel *channel, const struct twr_wire_offer *offer)
{
	struct twr_eng_healing *healing = &channel->healing;
	u32 theirs = le32_to_cpu(offer->heal_ms);

	channel->peer_nonce = le64_to_cpu(offer->control.nonce);
	channel->met_ms = channel->engine->clock_ms;
	healing->since_ms = channel->met_ms;
	if (theirs < healing->deadline_ms)
		healing->deadline_ms = theirs;
	if (twr_channel_healing(channel) && !healing->deadline_ms)
		twr_eng_give_up(channel);
}

/* Returns whether the channel is now in the offer's epoch. */
static bool catch_up(struct twr_eng_channel *channel, u32 epoch)
{
	if (epoch == channel->epoch)
		return true;
	if (channel->epoch - epoch < 1U << 31)
		twr_eng_send_offer(channel);
	else
		twr_eng_begin_epoch(channel, epoch);
	return !channel->over && epoch == channel->epoch;
}

static void receive_offer(struct twr_eng_channel *channel, const struct twr_wire_offer *offer)
{
	u32 flags = le32_to_cpu(offer->flags);

	if (!channel->peer_nonce)
		meet(channel, offer);
	if (channel->over || !catch_up(channel, le32_to_cpu(offer->control.header.epoch)))
		return;
	channel->healing.theirs = unpack_paths(offer->paths);
	channel->healing.heard = true;
	twr_eng_renew_if_ready(channel);

	if (!channel->offered && !(flags & TWR_OFFER_UNMADE)) {
		if (!twr_channel_healing(channel) && !keep_common_rails(channel, offer))
			return;
		for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
			channel->far[side].qpn = le32_to_cpu(offer->rails[side].qpn);
			channel->far[side].psn = le32_to_cpu(offer->rails[side].psn);
		}
		channel->offered = true;
		twr_eng_connect_if_ready(channel);
	}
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

struct twr_list *twr_eng_bucket(struct twr_eng *engine, const u8 *secret)
{
	u32 hash = 0;

	for (int i = 0; i < TWR_SECRET_SIZE; i++)
		hash = hash * 31 + secret[i];
	return &engine->buckets[hash % TWR_ENG_BUCKETS];
}

struct twr_eng_channel *twr_eng_channel_by_secret(struct twr_eng *engine, u64 peer,
						  const u8 *secret)
{
	twr_list_for_each(node, twr_eng_bucket(engine, secret)) {
		struct twr_eng_channel *channel =
			container_of(node, struct twr_eng_channel, bucket_node);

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

/* Whether the sender has met an end of ours, and waits for an answer from it. */
static bool expects_answer(const struct twr_wire_control *control)
{
	u16 type = le16_to_cpu(control->header.type);

	return control->peer_nonce && type != TWR_WIRE_CLOSE && type != TWR_WIRE_EXCUSE;
}

bool twr_eng_control(struct twr_eng *engine, u64 peer, const void *bytes, size_t length)
{
	union {
		struct twr_wire_control control;
		struct twr_wire_offer offer;
		struct twr_wire_notice notice;
		struct twr_wire_excuse excuse;
		struct twr_wire_close close;
	} message;
	const struct twr_wire_header *header = &message.control.header;
	struct twr_eng_channel *channel;

	if (length < sizeof(message.control))
		return true;
	memset(&message, 0, sizeof(message));
	memcpy(&message, bytes, length < sizeof(message) ? length : sizeof(message));
	channel = twr_eng_channel_by_secret(engine, peer, message.control.secret);
	/*
	 * A sender may have met this very end, which has since taken another partner. It is not
	 * answered until the end is over.
	 */
	if (!channel || is_stale(channel, &message.control))
		return !expects_answer(&message.control) ||
		       (channel && channel->nonce == le64_to_cpu(message.control.peer_nonce)) ||
		       twr_eng_answer_for_ended(engine, peer, &message.control);
	if (le16_to_cpu(header->version) != TWR_WIRE_VERSION) {
		twr_eng_channel_fail(channel, TWR_FAULT_VERSION, le16_to_cpu(header->version));
		return true;
	}

	switch (le16_to_cpu(header->type)) {
	case TWR_WIRE_OFFER:
		if (length >= offsetof(struct twr_wire_offer, heal_ms))
			receive_offer(channel, &message.offer);
		break;
	case TWR_WIRE_NOTICE:
		if (length >= sizeof(message.notice) &&
		    le32_to_cpu(header->epoch) == channel->epoch)
			twr_eng_receive_notice(channel, unpack_paths(message.notice.paths));
		break;
	case TWR_WIRE_EXCUSE:
		twr_eng_receive_excuse(channel, le32_to_cpu(message.excuse.fault));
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
	return true;
}
