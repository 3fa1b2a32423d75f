// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A channel's life: how it is opened, what can be asked of it, and the ways in which it ends. */
#include "internal.h"

int twr_eng_channel_check(const struct twr_ioc_open *arg)
{
	if (strnlen(arg->peer, sizeof(arg->peer)) == sizeof(arg->peer) ||
	    (arg->flags & ~TWR_OPEN_UNPROVED) || arg->rails >> TWR_PEER_RAILS ||
	    !twr_is_zero(arg->reserved, sizeof(arg->reserved)))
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
	memcpy(channel->secret, arg->secret, sizeof(channel->secret));
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		channel->rails[side].channel = channel;
	ring->channels[index] = channel;
	twr_list_init(&channel->active_node);
	twr_list_append(&engine->channels, &channel->node);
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
	memset(arg->rails, 0, sizeof(arg->rails));
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		arg->rails[side].id = channel->rails[side].id;
		arg->rails[side].tx_bytes = channel->rails[side].tx_bytes;
	}
	return 0;
}

void twr_eng_channel_halt(struct twr_eng_channel *channel)
{
	if (!channel->halted)
		channel->engine->ops->halt(channel);
	channel->halted = true;
}

/*
 * The one way out. The rails stop before the status or a done counter tells the process that its
 * sources are free, and the status comes before the counters, so that no dropped put looks sent.
 */
static void end(struct twr_eng_channel *channel, enum twr_fault fault, u64 reason)
{
	twr_eng_channel_halt(channel);
	channel->fault = fault;
	channel->reason = reason;
	twr_eng_channel_set_state(channel, fault ? TWR_CHANNEL_FAILED : TWR_CHANNEL_CLOSED);

	twr_for_each_rail(rail, channel)
		twr_eng_rail_drop_parts(rail);
	twr_eng_ring_drop_transfers(channel->ring, channel);
	for (u32 slot = 0; slot < TWR_ENG_SLOTS; slot++) {
		if (channel->exports[slot])
			channel->exports[slot]->users--;
		channel->exports[slot] = NULL;
	}
	twr_list_remove(&channel->active_node);
	twr_list_remove(&channel->node);
}

void twr_eng_channel_fail(struct twr_eng_channel *channel, enum twr_fault fault, u64 reason)
{
	bool aborted = fault == TWR_FAULT_ABORTED;

	if (twr_channel_ended(channel))
		return;
	if (!channel->farewell) {
		channel->farewell = aborted ? TWR_FAREWELL_ABORTED : TWR_FAREWELL_FAILED;
		channel->farewell_reason = aborted ? reason : fault;
	}
	end(channel, fault, reason);
	twr_eng_send_close(channel);
}

void twr_eng_peer_left(struct twr_eng_channel *channel, const struct twr_wire_leave *leave)
{
	u64 reason = le64_to_cpu(leave->reason);

	switch (le32_to_cpu(leave->farewell)) {
	case TWR_FAREWELL_CLOSED:
		end(channel, TWR_FAULT_NONE, 0);
		break;
	case TWR_FAREWELL_DIED:
		end(channel, TWR_FAULT_PEER_DIED, 0);
		break;
	case TWR_FAREWELL_ABORTED:
		end(channel, TWR_FAULT_PEER_ABORTED, reason);
		break;
	default:
		end(channel, TWR_FAULT_PEER_FAILED, reason);
		break;
	}
}

static void leave(struct twr_eng_channel *channel, enum twr_wire_farewell farewell, u64 reason)
{
	if (twr_channel_ended(channel) || channel->farewell)
		return;
	channel->farewell = farewell;
	channel->farewell_reason = reason;
	if (channel->state != TWR_CHANNEL_OPEN)
		return;
	twr_for_each_rail(rail, channel)
		twr_eng_rail_owe(rail, TWR_OWE_GOODBYE);
}

int twr_eng_channel_close(struct twr_eng_channel *channel, const struct twr_ioc_close *arg)
{
	bool aborting = arg->flags & TWR_CLOSE_ABORT;

	if ((arg->flags & ~TWR_CLOSE_ABORT) || (arg->reason && !aborting))
		return -EINVAL;
	leave(channel, aborting ? TWR_FAREWELL_ABORTED : TWR_FAREWELL_CLOSED, arg->reason);
	return 0;
}

void twr_eng_channel_abandon(struct twr_eng_channel *channel)
{
	leave(channel, TWR_FAREWELL_DIED, 0);
}

static bool said_goodbye(const struct twr_eng_channel *channel)
{
	return channel->state == TWR_CHANNEL_OPEN && channel->farewell &&
	       twr_list_empty(&channel->active_node);
}

bool twr_eng_channel_left(const struct twr_eng_channel *channel)
{
	return channel->state != TWR_CHANNEL_OPEN || said_goodbye(channel);
}

void twr_eng_channel_remove(struct twr_eng_channel *channel)
{
	struct twr_eng_domain *domain = channel->ring->domain;

	if (!twr_channel_ended(channel)) {
		bool told = said_goodbye(channel);

		twr_eng_channel_abandon(channel);
		end(channel, TWR_FAULT_NONE, 0);
		if (!told)
			twr_eng_send_close(channel);
	}
	twr_eng_ring_note_close(channel->ring);
	channel->ring->channels[channel->status_index] = NULL;
	twr_table_remove(&domain->channel_table, domain->channels, TWR_ENG_CHANNELS,
			 &channel->handle);
}
