// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * From new rails back to traffic. Each end recovers its own puts, and answers the other's questions:
 *
 *   ask for the imports' new keys, ask what the signals in doubt hold, send again what is missing
 *
 * The peer made its new rails only after it had destroyed the old, and no put is posted until the
 * end, so what it reads cannot change.
 */
#include "internal.h"

enum stage {
	ASKING_KEYS, /* the cursor is a slot */
	ASKING_SIGNALS, /* from here on it is a place in the log */
	JUDGING,
	REPLAYING,
};

#define ITEMS(length, array) (((length) - sizeof(struct twr_wire_header)) / sizeof((array)[0]))
#define LENGTH(count, array) (sizeof(struct twr_wire_header) + (count) * sizeof((array)[0]))

static void enter(struct twr_eng_healing *healing, enum stage stage)
{
	healing->stage = stage;
	healing->cursor = 0;
}

void twr_eng_recover_begin(struct twr_eng_channel *channel)
{
	enter(&channel->healing, ASKING_KEYS);
	channel->healing.asked_count = 0;
	twr_eng_verdict_begin(channel);
	twr_eng_rail_owe(channel->first, TWR_OWE_QUESTION);
	if (channel->exporting)
		twr_eng_rail_owe(channel->first, TWR_OWE_EXPORT);
	/* The channel has not healed until every rail has carried something. */
	twr_for_each_rail(rail, channel)
		twr_eng_rail_owe(rail, TWR_OWE_LIVENESS);
}

/* Asking */

static u32 ask_keys(struct twr_eng_channel *channel, struct twr_wire_ask_keys *message)
{
	struct twr_eng_healing *healing = &channel->healing;
	u32 count = 0;

	for (; healing->cursor < TWR_ENG_SLOTS && count < TWR_ENG_ASKED; healing->cursor++) {
		const struct twr_eng_import *import = &channel->imports[healing->cursor];

		if (!import->length && !import->withdrawn)
			continue;
		healing->asked[count] = healing->cursor;
		message->slots[count++] = cpu_to_le32(healing->cursor);
	}
	message->header = twr_wire_header(channel, TWR_WIRE_ASK_KEYS);
	healing->asked_count = count;
	return count ? LENGTH(count, message->slots) : 0;
}

static u32 ask_signals(struct twr_eng_channel *channel, struct twr_wire_ask_signals *message)
{
	struct twr_eng_healing *healing = &channel->healing;
	u32 count = 0;

	for (; healing->cursor < TWR_ENG_LOG && count < TWR_WIRE_SIGNALS_ASKED; healing->cursor++) {
		const struct twr_eng_record *record = twr_log_at(channel, healing->cursor);

		/* The two parts of a striped put are neighbours. */
		if (!twr_eng_verdict_needs(record) ||
		    (count && healing->asked[count - 1] == record->signal))
			continue;
		healing->asked[count] = record->signal;
		message->places[count++] = (struct twr_wire_place){
			.slot = cpu_to_le32(record->put->signal_slot),
			.address = cpu_to_le64(record->signal),
		};
	}
	message->header = twr_wire_header(channel, TWR_WIRE_ASK_SIGNALS);
	healing->asked_count = count;
	return count ? LENGTH(count, message->places) : 0;
}

u32 twr_eng_recover_ask(struct twr_eng_channel *channel, union twr_wire_message *message)
{
	struct twr_eng_healing *healing = &channel->healing;
	u32 length;

	if (healing->stage == ASKING_KEYS) {
		length = ask_keys(channel, &message->ask_keys);
		if (length)
			return length;
		enter(healing, ASKING_SIGNALS);
	}
	length = ask_signals(channel, &message->ask_signals);
	if (!length)
		enter(healing, JUDGING);
	return length;
}

static bool expects(struct twr_eng_channel *channel, enum stage stage, size_t items)
{
	struct twr_eng_healing *healing = &channel->healing;

	return twr_channel_healing(channel) && healing->stage == stage && healing->asked_count &&
	       items >= healing->asked_count;
}

static bool ask_next(struct twr_eng_channel *channel)
{
	channel->healing.asked_count = 0;
	twr_eng_rail_owe(channel->first, TWR_OWE_QUESTION);
	return true;
}

static bool take_keys(struct twr_eng_channel *channel, const struct twr_wire_keys *message)
{
	for (u32 i = 0; i < channel->healing.asked_count; i++)
		for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
			channel->imports[channel->healing.asked[i]].rkey[side] =
				le32_to_cpu(message->rkeys[i][side]);
	return ask_next(channel);
}

static bool take_signals(struct twr_eng_channel *channel, const struct twr_wire_signals *message)
{
	for (u32 i = 0; i < channel->healing.asked_count; i++) {
		struct twr_signal holds;

		for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
			holds.word[side] = le64_to_cpu(message->words[i][side]);
		twr_eng_verdict_weigh(channel, channel->healing.asked[i], &holds);
	}
	return ask_next(channel);
}

/* Answering */

static const struct twr_eng_region *exported(const struct twr_eng_channel *channel, __le32 wire)
{
	u32 slot = le32_to_cpu(wire);

	return slot < TWR_ENG_SLOTS ? channel->exports[slot & (TWR_ENG_SLOTS - 1)] : NULL;
}

static bool owe_answer(struct twr_eng_channel *channel, const void *answer, size_t length)
{
	if (channel->first->owed & TWR_OWE_ANSWER)
		return false;
	memcpy(channel->healing.answer, answer, length);
	channel->healing.answer_length = length;
	/* Nothing follows a goodbye, which is answer enough. */
	if (!channel->farewell)
		twr_eng_rail_owe(channel->first, TWR_OWE_ANSWER);
	return true;
}

static bool tell_keys(struct twr_eng_channel *channel, const struct twr_wire_ask_keys *question,
		      size_t count)
{
	struct twr_wire_keys answer = { .header = twr_wire_header(channel, TWR_WIRE_KEYS) };

	if (count > TWR_ENG_ASKED)
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct twr_eng_region *region = exported(channel, question->slots[i]);

		if (!region)
			return false;
		twr_for_each_rail(rail, channel)
			answer.rkeys[i][rail->id & 1] = cpu_to_le32(region->keys[rail->half].rkey);
	}
	return owe_answer(channel, &answer, LENGTH(count, answer.rkeys));
}

static bool tell_signals(struct twr_eng_channel *channel,
			 const struct twr_wire_ask_signals *question, size_t count)
{
	struct twr_wire_signals answer = { .header = twr_wire_header(channel, TWR_WIRE_SIGNALS) };

	if (count > TWR_WIRE_SIGNALS_ASKED)
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct twr_eng_region *region = exported(channel, question->places[i].slot);
		u64 address = le64_to_cpu(question->places[i].address);
		struct twr_signal holds;

		if (!region || !twr_eng_region_signal(channel->engine, region,
						      address - region->address, &holds))
			return false;
		for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
			answer.words[i][side] = cpu_to_le64(holds.word[side]);
	}
	return owe_answer(channel, &answer, LENGTH(count, answer.words));
}

bool twr_eng_recover_receive(struct twr_eng_channel *channel, const union twr_wire_message *message,
			     size_t length)
{
	switch (le16_to_cpu(message->header.type)) {
	case TWR_WIRE_ASK_KEYS:
		return tell_keys(channel, &message->ask_keys,
				 ITEMS(length, message->ask_keys.slots));
	case TWR_WIRE_ASK_SIGNALS:
		return tell_signals(channel, &message->ask_signals,
				    ITEMS(length, message->ask_signals.places));
	case TWR_WIRE_KEYS:
		return expects(channel, ASKING_KEYS, ITEMS(length, message->keys.rkeys)) &&
		       take_keys(channel, &message->keys);
	default:
		return expects(channel, ASKING_SIGNALS, ITEMS(length, message->signals.words)) &&
		       take_signals(channel, &message->signals);
	}
}

/* Replaying */

/* A part keeps its bounds, so that it is cut where it was, and sets only the words that lack it. */
static void replay(struct twr_eng_rail *rail, struct twr_eng_record *record)
{
	const struct twr_eng_import *imports = rail->channel->imports;
	const u64 values[TWR_CHANNEL_RAILS] = { record->value, record->value };
	struct twr_eng_part part = { .record = record, .urgent = 1 };
	const struct twr_eng_put *put = record->put;
	u32 words = record->missing & TWR_WORDS, side = rail->id & 1;
	struct twr_wr chain[TWR_ENG_CHAIN];

	if (!(record->missing & TWR_DATA))
		record->bytes = 0;
	if (record->bytes)
		chain[part.slots++] =
			twr_wr_data(record->src, put->source->keys[rail->half].lkey, record->bytes,
				    record->dst, imports[put->dst_slot].rkey[side]);
	if (words)
		chain[part.slots++] =
			twr_wr_signal(values, words == TWR_WORDS, words >> 1, record->signal,
				      imports[put->signal_slot].rkey[side]);
	part.bytes = record->bytes;
	twr_rail_send(rail, chain, part.slots);
	twr_rail_track(rail, part);
}

/* Returns whether all that was in doubt is on its way. */
static bool replay_log(struct twr_eng_channel *channel)
{
	for (u32 *index = &channel->healing.cursor; *index < TWR_ENG_LOG; ++*index) {
		struct twr_eng_record *record = twr_log_at(channel, *index);
		struct twr_eng_rail *rail = record->side ? channel->last : channel->first;

		if (!record->put)
			continue;
		if (!record->missing)
			twr_record_finish(record);
		else if (twr_rail_has_room(rail) && !rail->refused)
			replay(rail, record);
		else
			return false;
	}
	return true;
}

static void resume(struct twr_eng_channel *channel)
{
	struct twr_eng_ring *ring = channel->ring;

	channel->blocked &= ~(TWR_BLOCKED_HEALING | TWR_BLOCKED_LOG);
	channel->healing.cause = TWR_FAULT_NONE;
	channel->healing.count++;
	/* Or a rail that has been away would get every small put until it had caught up. */
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		channel->rails[side].tx_before += channel->rails[side].tx_bytes;
		channel->rails[side].tx_bytes = 0;
	}
	for (u32 i = 0; i < ring->doorbell_count; i++)
		if (ring->queues[i].transfer.channel == channel)
			twr_eng_transfer_refit(&ring->queues[i].transfer);
}

/*
 * New puts wait until the replayed ones have landed. The rest of a put may then be cut anew, for
 * there is nothing left that its signal has to stay behind.
 */
void twr_eng_recover_serve(struct twr_eng_channel *channel)
{
	struct twr_eng_healing *healing = &channel->healing;

	if (healing->stage == JUDGING) {
		if (!twr_eng_verdict_reach(channel)) {
			twr_eng_channel_fail(channel, TWR_FAULT_IN_DOUBT, 0);
			return;
		}
		enter(healing, REPLAYING);
	}
	if (healing->stage == REPLAYING && replay_log(channel) && twr_rail_idle(channel->first) &&
	    twr_rail_idle(channel->last))
		resume(channel);
}
