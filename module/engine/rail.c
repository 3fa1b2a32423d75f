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

static void finish_oldest(struct twr_eng_rail *rail)
{
	const struct twr_eng_part *part = &rail->parts[rail->head++ % TWR_ENG_SEND_DEPTH];

	rail->used_slots -= part->slots;
	rail->channel->engine->urgent -= part->urgent;
	if (part->put)
		twr_eng_part_finished(part);
}

bool twr_eng_rail_reads_sources(const struct twr_eng_rail *rail)
{
	for (u32 i = rail->head; i != rail->tail; i++)
		if (rail->parts[i % TWR_ENG_SEND_DEPTH].bytes)
			return true;
	return false;
}

/* The rail must have been halted. */
void twr_eng_rail_drop_parts(struct twr_eng_rail *rail)
{
	while (rail->head != rail->tail)
		finish_oldest(rail);
	rail->owed = 0;
}

void twr_eng_rail_failed(struct twr_eng_rail *rail, enum twr_fault fault)
{
	if (twr_channel_ended(rail->channel) || rail->id == TWR_NO_RAIL)
		return;
	rail->counters->errors++;
	twr_eng_channel_fail(rail->channel, fault, rail->id);
}

/* Returns false if the channel has ended. */
static bool reap(struct twr_eng_rail *rail)
{
	int count = rail->channel->engine->ops->poll(rail);

	if (unlikely(count < 0 || (u32)count > rail->tail - rail->head)) {
		twr_eng_rail_failed(rail, count == -ETIMEDOUT ? TWR_FAULT_RAIL_TIMEOUT :
								TWR_FAULT_RAIL_ERROR);
		return false;
	}
	while (count--)
		finish_oldest(rail);
	return true;
}

/* Messages go straight after the reaping, before puts can take the room. */
void twr_eng_channel_serve(struct twr_eng_channel *channel)
{
	bool idle = true;

	if (unlikely(channel->owes_withdrawal) && !channel->farewell) {
		idle = twr_eng_ring_passed_withdrawal(channel->ring);
		channel->owes_withdrawal = !idle;
		if (idle)
			twr_eng_rail_owe(channel->first, TWR_OWE_CONFIRM);
	}
	twr_for_each_rail(rail, channel) {
		if (rail->head != rail->tail && !reap(rail))
			return;
		while (unlikely(rail->owed) && twr_rail_has_room(rail))
			if (!twr_eng_send_owed(rail))
				return;
		idle &= twr_rail_idle(rail);
	}
	if (!idle)
		return;
	twr_list_remove(&channel->active_node);
	if (unlikely(channel->farewell))
		channel->engine->ops->changed(channel);
}
