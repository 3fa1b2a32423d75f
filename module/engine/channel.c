// SPDX-License-Identifier: GPL-2.0 OR MIT
/* How a channel is opened, and what can be asked of it. */
#include "internal.h"

int twr_eng_channel_check(const struct twr_ioc_open *arg)
{
	if (strnlen(arg->peer, sizeof(arg->peer)) == sizeof(arg->peer) ||
	    (arg->flags & ~(TWR_OPEN_UNPROVED | TWR_OPEN_NO_HEALING) &&
	     arg->flags != TWR_OPEN_DETOUR) ||
	    (arg->traffic_class && (arg->traffic_class & ~0xffU) != TWR_OWN_CLASS) ||
	    arg->rails >> TWR_PEER_RAILS || arg->reserved)
		return -EINVAL;
	return 0;
}

void twr_eng_channel_set_state(struct twr_eng_channel *channel, enum twr_channel_state state)
{
	channel->state = state;
	twr_release_to_ring();
	WRITE_ONCE(channel->ring->status[channel->status_index], state | channel->fault << 8);
	channel->engine->ops->changed(channel);
}

int twr_eng_channel_open(struct twr_eng_domain *domain, struct twr_eng_channel *channel,
			 struct twr_ioc_open *arg)
{
	struct twr_eng_ring *ring = twr_eng_ring_find(domain, arg->ring);
	struct twr_eng *engine = domain->engine;
	u32 index = 0;
	int error;

	if (!ring)
		return -EBADF;
	if (ring->fault)
		return -EPIPE;
	if (twr_eng_channel_by_secret(engine, channel->peer, arg->secret))
		return -EADDRINUSE;
	while (ring->channels[index])
		if (++index == TWR_ENG_RING_CHANNELS)
			return -EMFILE;
	error = twr_table_add(&domain->channel_table, domain->channels, TWR_ENG_CHANNELS,
			      &channel->handle);
	if (error)
		return error;

	channel->engine = engine;
	channel->ring = ring;
	channel->status_index = index;
	channel->epoch = 1;
	channel->made = true;
	channel->picky = arg->rails;
	channel->traffic_class = arg->traffic_class;
	memcpy(channel->secret, arg->secret, sizeof(channel->secret));
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		channel->rails[side].channel = channel;
		channel->rails[side].ops = engine->ops;
	}
	if (arg->flags & TWR_OPEN_DETOUR)
		twr_eng_detour_allow(channel);
	ring->channels[index] = channel;
	domain->user->channels++;
	twr_list_init(&channel->active_node);
	twr_list_append(&engine->channels, &channel->node);
	twr_list_append(twr_eng_bucket(engine, channel->secret), &channel->bucket_node);
	if (engine->ops->renew && !(arg->flags & (TWR_OPEN_UNPROVED | TWR_OPEN_NO_HEALING))) {
		channel->healing.deadline_ms = arg->heal_ms ? arg->heal_ms : engine->heal_ms;
		channel->healing.ours = twr_eng_channel_paths(channel);
	}
	twr_eng_channel_set_state(channel, TWR_CHANNEL_CONNECTING);
	twr_eng_send_offer(channel);

	arg->handle = channel->handle;
	arg->status_index = index;
	return 0;
}

int twr_eng_channel_wait(const struct twr_eng_channel *channel, struct twr_ioc_wait *arg)
{
	bool ready;

	if (arg->reserved || arg->slot >= (arg->what == TWR_WAIT_IMPORTED ? TWR_ENG_SLOTS : 1))
		return -EINVAL;
	arg->length = 0;
	switch (arg->what) {
	case TWR_WAIT_OPEN:
		ready = channel->was_open;
		break;
	case TWR_WAIT_EXPORTED:
		ready = !channel->exporting;
		break;
	case TWR_WAIT_IMPORTED:
		arg->length = channel->imports[arg->slot & (TWR_ENG_SLOTS - 1)].length;
		ready = arg->length;
		break;
	default:
		return -EINVAL;
	}
	if (ready)
		return 0;
	return twr_channel_ended(channel) ? -EPIPE : -EAGAIN;
}

int twr_eng_channel_query(const struct twr_eng_channel *channel, struct twr_ioc_query *arg)
{
	if (!twr_is_zero(arg->reserved, sizeof(arg->reserved)))
		return -EINVAL;
	arg->status = channel->state | channel->fault << 8;
	arg->reason = channel->reason;
	arg->healings = channel->healing.count;
	arg->healing = twr_channel_healing(channel) && channel->peer_nonce && !channel->over;
	memset(arg->rails, 0, sizeof(arg->rails));
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		arg->rails[side].id = channel->rails[side].id;
		arg->rails[side].tx_bytes =
			channel->rails[side].tx_before + channel->rails[side].tx_bytes;
	}
	return 0;
}
