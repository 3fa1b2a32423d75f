// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Which parts in doubt have landed, from the log and what the peer's signals hold behind the fence.
 *
 * A part that has not landed must be sent again. A part whose put the receiver may have seen must
 * not be: its source and its destination may be in other use by now. The receiver can see a put
 * only if its value sets it apart from the puts before and after it on that signal. So:
 *
 *  - A word that holds a part's value, or a later part's, is not written again.
 *  - If the value sets the part apart, that also proves that its data landed. A later part on the
 *    same rail came behind it, and one on the other rail was rung only once it had been seen.
 *  - A part that is proved proves all before it on its side, which went in order on one rail.
 *  - The data of any other part is sent again. Nobody can have seen its put, so that is harmless.
 */
#include "internal.h"

#define TWR_WEIGHED 1U /* its signal has been read */
#define TWR_PROVED 2U
#define TWR_FOREIGN 4U /* its word holds what no put wrote */

void twr_eng_verdict_begin(struct twr_eng_channel *channel)
{
	for (u32 i = 0; i < TWR_ENG_LOG; i++) {
		struct twr_eng_record *record = &channel->log[i];

		if (!record->put)
			continue;
		record->findings = 0;
		record->missing &= record->words | (record->bytes ? TWR_DATA : 0);
	}
}

bool twr_eng_verdict_needs(const struct twr_eng_record *record)
{
	return record->put && record->words && !(record->findings & TWR_WEIGHED);
}

/* The place of the first record from @index on that sets @word of the signal, or TWR_ENG_LOG. */
static u32 next_on_word(struct twr_eng_channel *channel, u32 index, u64 address, u8 word)
{
	for (; index < TWR_ENG_LOG; index++) {
		const struct twr_eng_record *record = twr_log_at(channel, index);

		if ((record->words & word) && record->signal == address)
			break;
	}
	return index;
}

static void weigh_word(struct twr_eng_channel *channel, u64 address, u8 word, u64 holds)
{
	u32 first = next_on_word(channel, 0, address, word), reached = 0, next;
	bool written = false;
	u64 before = 0; /* as fresh memory holds */

	for (u32 i = first; i < TWR_ENG_LOG; i = next_on_word(channel, i + 1, address, word)) {
		written |= !twr_log_at(channel, i)->put;
		if (twr_log_at(channel, i)->value == holds)
			reached = i + 1;
	}
	for (u32 i = first; i < TWR_ENG_LOG; i = next) {
		struct twr_eng_record *record = twr_log_at(channel, i);
		bool apart = record->value != before;

		next = next_on_word(channel, i + 1, address, word);
		apart &= next == TWR_ENG_LOG || twr_log_at(channel, next)->value != record->value;
		before = record->value;
		record->findings |= TWR_WEIGHED;
		if (i < reached) {
			record->missing &= ~word;
			record->findings |= apart ? TWR_PROVED : 0;
		} else if (written && !reached) {
			record->findings |= TWR_FOREIGN;
		}
	}
}

void twr_eng_verdict_weigh(struct twr_eng_channel *channel, u64 address,
			   const struct twr_signal *holds)
{
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		weigh_word(channel, address, 1U << side, holds->word[side]);
}

bool twr_eng_verdict_reach(struct twr_eng_channel *channel)
{
	bool covered[TWR_CHANNEL_RAILS] = { false, false };

	for (u32 i = TWR_ENG_LOG; i--;) {
		struct twr_eng_record *record = twr_log_at(channel, i);

		if (!record->put)
			continue;
		if (covered[record->side]) {
			record->missing = 0;
		} else if (record->findings & TWR_FOREIGN) {
			return false;
		} else if (record->findings & TWR_PROVED) {
			record->missing &= ~TWR_DATA;
			covered[record->side] = true;
		}
	}
	return true;
}

void twr_eng_log_forget(struct twr_eng_channel *channel, u64 address, u64 length)
{
	for (u32 i = 0; i < TWR_ENG_LOG; i++)
		if (!channel->log[i].put && channel->log[i].signal - address < length)
			channel->log[i].words = 0;
}
