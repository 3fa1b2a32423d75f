// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The ways in which a channel ends, and how its peer gets to know. */
#include "internal.h"

/* A peer that misses all of these asks once its liveness writes fail, and is answered then. */
#define TWR_FAREWELL_REPEATS 3

static struct twr_eng_ended record_of(const struct twr_eng_channel *channel)
{
	struct twr_eng_ended ended = {
		.peer = channel->peer,
		.nonce = channel->nonce,
		.peer_nonce = channel->peer_nonce,
		.reason = channel->farewell_reason,
		.epoch = channel->epoch,
		.farewell = channel->farewell,
	};

	memcpy(ended.secret, channel->secret, sizeof(ended.secret));
	return ended;
}

static struct twr_wire_close close_message(const struct twr_eng_ended *ended)
{
	struct twr_wire_close message = {
		.control.header.version = cpu_to_le16(TWR_WIRE_VERSION),
		.control.header.type = cpu_to_le16(TWR_WIRE_CLOSE),
		.control.header.epoch = cpu_to_le32(ended->epoch),
		.control.nonce = cpu_to_le64(ended->nonce),
		.control.peer_nonce = cpu_to_le64(ended->peer_nonce),
		.leave.farewell = cpu_to_le32(ended->farewell),
		.leave.reason = cpu_to_le64(ended->reason),
	};

	memcpy(message.control.secret, ended->secret, sizeof(ended->secret));
	return message;
}

static void speak_for(struct twr_eng *engine, const struct twr_eng_ended *ended)
{
	struct twr_wire_close message = close_message(ended);

	engine->ops->answer(engine, ended->peer, &message, sizeof(message));
}

/* Even a goodbye that was acknowledged is lost if the peer halts its rails before it reads it. */
static void tell_peer(struct twr_eng_channel *channel, bool said_goodbye)
{
	struct twr_eng_ended ended = record_of(channel);
	struct twr_wire_close message = close_message(&ended);
	struct twr_eng *engine = channel->engine;

	if (!said_goodbye)
		engine->ops->control(channel, &message, sizeof(message));
	if (!engine->ops->answer)
		return;
	if (channel->peer_nonce && !said_goodbye && channel->farewell != TWR_FAREWELL_CLOSED) {
		ended.repeats = TWR_FAREWELL_REPEATS;
		engine->repeating = true;
	}
	engine->ended[engine->ended_count++ % TWR_ENG_ENDED] = ended;
}

/*
 * The nonce is as hard to guess as the secret, and is compared in one step. Where a secret is used
 * again, the asker may be a later end than ours knew, which has heard one of its last offers.
 */
bool twr_eng_answer_for_ended(struct twr_eng *engine, u64 peer,
			      const struct twr_wire_control *control)
{
	for (u32 i = 0; i < TWR_ENG_ENDED; i++) {
		struct twr_eng_ended ended = engine->ended[i];

		if (ended.peer != peer || ended.nonce != le64_to_cpu(control->peer_nonce))
			continue;
		ended.peer_nonce = le64_to_cpu(control->nonce);
		speak_for(engine, &ended);
		return true;
	}
	return false;
}

void twr_eng_repeat_farewells(struct twr_eng *engine)
{
	engine->repeating = false;
	for (u32 i = 0; i < TWR_ENG_ENDED; i++) {
		struct twr_eng_ended *ended = &engine->ended[i];

		if (!ended->repeats)
			continue;
		speak_for(engine, ended);
		if (--ended->repeats)
			engine->repeating = true;
	}
}

/* The status comes before the done counters, so that no dropped put looks sent. */
void twr_eng_channel_conclude(struct twr_eng_channel *channel)
{
	if (twr_channel_ended(channel))
		return;
	channel->fault = channel->last_fault;
	twr_eng_channel_set_state(channel,
				  channel->fault ? TWR_CHANNEL_FAILED : TWR_CHANNEL_CLOSED);

	for (u32 i = 0; i < TWR_ENG_LOG; i++)
		if (channel->log[i].put)
			twr_record_finish(&channel->log[i]);
	twr_eng_ring_drop_transfers(channel->ring, channel);
	for (u32 slot = 0; slot < TWR_ENG_SLOTS; slot++) {
		if (channel->exports[slot])
			channel->exports[slot]->users--;
		channel->exports[slot] = NULL;
	}
}

/* The rails stop before the status or a done counter tells the process that its sources are free. */
static void conclude_if_stopped(struct twr_eng_channel *channel)
{
	if (channel->ring->fault)
		twr_eng_ring_settle(channel->ring);
	else if (!channel->stopping)
		twr_eng_channel_conclude(channel);
}

/* The one way out. */
static void end(struct twr_eng_channel *channel, enum twr_fault fault, u64 reason)
{
	channel->over = true;
	channel->connected = false;
	channel->blocked |= TWR_BLOCKED_LEAVING;
	channel->last_fault = fault;
	channel->reason = reason;
	twr_list_remove(&channel->node);
	twr_list_remove(&channel->bucket_node);
	channel->ring->domain->user->channels--;
	twr_eng_channel_halt(channel);
	twr_eng_detour_alert(channel);
	conclude_if_stopped(channel);
}

void twr_eng_channel_halted(struct twr_eng_channel *channel)
{
	if (!channel->stopping)
		return;
	channel->stopping = false;
	if (channel->over)
		conclude_if_stopped(channel);
	else
		twr_eng_renew_if_ready(channel);
}

void twr_eng_channel_fail(struct twr_eng_channel *channel, enum twr_fault fault, u64 reason)
{
	bool aborted = fault == TWR_FAULT_ABORTED;

	if (channel->over)
		return;
	if (!channel->farewell) {
		channel->farewell = aborted ? TWR_FAREWELL_ABORTED : TWR_FAREWELL_FAILED;
		channel->farewell_reason = aborted ? reason : fault;
	}
	end(channel, fault, reason);
	tell_peer(channel, false);
}

void twr_eng_peer_left(struct twr_eng_channel *channel, const struct twr_wire_leave *leave)
{
	u32 farewell = le32_to_cpu(leave->farewell);
	u64 reason = le64_to_cpu(leave->reason);
	bool died = farewell == TWR_FAREWELL_DIED;

	switch (farewell) {
	case TWR_FAREWELL_CLOSED:
		end(channel, TWR_FAULT_NONE, 0);
		break;
	case TWR_FAREWELL_DIED:
		end(channel, reason == TWR_FAULT_PEER_RESTARTED ? reason : TWR_FAULT_PEER_DIED, 0);
		break;
	case TWR_FAREWELL_ABORTED:
		end(channel, TWR_FAULT_PEER_ABORTED, reason);
		break;
	default:
		/* Its deadline came a moment before ours, and both ends should blame the path. */
		if (TWR_FAULT_OF_PATH(reason) && twr_channel_healing(channel)) {
			twr_eng_give_up(channel);
			return;
		}
		end(channel, TWR_FAULT_PEER_FAILED, reason);
		break;
	}
	/*
	 * The peer needs no word, but an end that has heard a late offer will ask. A peer that was
	 * reported dead by mistake is told, since its puts have been dropped.
	 */
	channel->farewell = died ? TWR_FAREWELL_FAILED : TWR_FAREWELL_CLOSED;
	channel->farewell_reason = died ? channel->last_fault : 0;
	tell_peer(channel, !died);
}

/* While the channel heals, a goodbye could overtake parts that have yet to be sent again. */
static bool can_say_goodbye(const struct twr_eng_channel *channel)
{
	return channel->state == TWR_CHANNEL_OPEN && !channel->over &&
	       !twr_channel_healing(channel);
}

static void leave(struct twr_eng_channel *channel, enum twr_wire_farewell farewell, u64 reason)
{
	if (channel->over || channel->farewell)
		return;
	channel->farewell = farewell;
	channel->farewell_reason = reason;
	channel->blocked |= TWR_BLOCKED_LEAVING;
	if (!can_say_goodbye(channel))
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
	return can_say_goodbye(channel) && channel->farewell && twr_rail_idle(channel->first) &&
	       twr_rail_idle(channel->last);
}

bool twr_eng_channel_left(const struct twr_eng_channel *channel)
{
	return !can_say_goodbye(channel) || said_goodbye(channel);
}

void twr_eng_channel_stop(struct twr_eng_channel *channel)
{
	bool told = said_goodbye(channel);

	if (channel->over)
		return;
	twr_eng_channel_abandon(channel);
	end(channel, TWR_FAULT_NONE, 0);
	tell_peer(channel, told);
}

void twr_eng_channel_remove(struct twr_eng_channel *channel)
{
	struct twr_eng_domain *domain = channel->ring->domain;

	twr_eng_channel_stop(channel);
	twr_eng_channel_conclude(channel);
	twr_eng_ring_note_close(channel->ring);
	channel->ring->channels[channel->status_index] = NULL;
	twr_table_remove(&domain->channel_table, domain->channels, TWR_ENG_CHANNELS,
			 &channel->handle);
}
