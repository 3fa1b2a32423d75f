// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A rail's send queue. Chains complete in the order of their posting, and a chain's slots come
 * free only with its completion, so both are counted here and a post never finds the queue full.
 */
#include "internal.h"

void twr_eng_rail_owe(struct twr_eng_rail *rail, enum twr_owed what)
{
	rail->owed |= what;
	twr_channel_activate(rail->channel);
}

static __always_inline struct twr_eng_record *take_oldest(struct twr_eng_rail *rail)
{
	const struct twr_eng_part part = rail->parts[rail->head++ % TWR_ENG_SEND_DEPTH];
	struct twr_eng *engine = rail->channel->engine;

	rail->used_slots -= part.slots;
	engine->urgent -= part.urgent;
	rail->bytes_in_flight -= part.bytes;
	if (!rail->bytes_in_flight && part.bytes)
		engine->senders[rail->half]--;
	return part.record;
}

static void forget_queue(struct twr_eng_rail *rail)
{
	while (rail->head != rail->tail)
		take_oldest(rail);
	rail->owed = 0;
	rail->peer_left = false;
	rail->refused = false;
	memset(&rail->watch, 0, sizeof(rail->watch));
}

void twr_eng_channel_halt(struct twr_eng_channel *channel)
{
	if (channel->halted)
		return;
	if (twr_channel_detoured(channel))
		forget_queue(channel->first);
	twr_eng_detour_end(channel);
	channel->stopping = !channel->engine->ops->halt(channel);
	channel->halted = true;
	twr_for_each_rail(rail, channel)
		forget_queue(rail);
	/* The peer will withdraw again, if the channel heals. */
	channel->owes_withdrawal = false;
	channel->blocked &= ~TWR_BLOCKED_REFUSED;
	twr_list_remove(&channel->active_node);
}

/* Returns false if the rail has failed. */
static bool reap(struct twr_eng_rail *rail)
{
	int count = rail->ops->poll(rail);

	if (!count)
		return true;
	/* As unsigned, an error is too many as well. */
	if (unlikely((u32)count > rail->tail - rail->head)) {
		twr_eng_rail_failed(rail, count == -ETIMEDOUT ? TWR_FAULT_RAIL_TIMEOUT :
								TWR_FAULT_RAIL_ERROR);
		return false;
	}
	while (count--) {
		struct twr_eng_record *record = take_oldest(rail);

		if (likely(record))
			twr_record_finish(record);
	}
	return true;
}

/* Returns whether the confirmation is on its way. */
static bool confirm_withdrawal(struct twr_eng_channel *channel)
{
	struct twr_eng_import *import = &channel->imports[channel->withdrawn_slot];

	if (!twr_eng_ring_passed_withdrawal(channel->ring))
		return false;
	twr_eng_log_forget(channel, import->address, import->withdrawn);
	import->withdrawn = 0;
	channel->owes_withdrawal = false;
	twr_eng_rail_owe(channel->first, TWR_OWE_CONFIRM);
	return true;
}

/* Does what may let puts flow again. Returns whether the channel needs no more serving for that. */
static bool unblock(struct twr_eng_channel *channel)
{
	if (!twr_log_at(channel, TWR_LOG_HISTORY - 1)->put &&
	    !twr_log_at(channel, TWR_LOG_HISTORY)->put)
		channel->blocked &= ~TWR_BLOCKED_LOG;
	if (channel->blocked & TWR_BLOCKED_REFUSED) {
		twr_eng_rail_failed(channel->first->refused ? channel->first : channel->last,
				    TWR_FAULT_RAIL_ERROR);
		return false;
	}
	if (!twr_channel_healing(channel) || channel->farewell)
		return true;
	twr_eng_recover_serve(channel);
	return !twr_channel_healing(channel);
}

static void pay(struct twr_eng_rail *rail)
{
	while (rail->owed && twr_rail_has_room(rail) && !rail->refused)
		twr_eng_send_owed(rail);
}

/* Messages go straight after the reaping, before puts can take the room. */
void twr_eng_channel_serve(struct twr_eng_channel *channel)
{
	u32 pending = 0;

	if (unlikely(channel->owes_withdrawal) && !channel->farewell)
		pending = !confirm_withdrawal(channel) && !channel->withdrawal_is_late;
	twr_for_each_rail(rail, channel) {
		if (rail->used_slots && !reap(rail))
			return;
		if (unlikely(rail->owed))
			pay(rail);
		pending |= rail->used_slots | rail->owed;
	}
	if (unlikely(channel->blocked) && !unblock(channel))
		return;
	if (pending)
		return;
	twr_list_remove(&channel->active_node);
	if (unlikely(channel->farewell))
		channel->engine->ops->changed(channel);
}
