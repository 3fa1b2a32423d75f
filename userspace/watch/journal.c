// SPDX-License-Identifier: MIT
#include "journal.h"

#include <string.h>

#define MOST_RELAPSES 5
#define FORGET_MS UINT64_C(7200000)

static const struct twr_alert *find(const struct twr_alerts *alerts, const struct twr_alert *like)
{
	twr_for_each_facts(alert, alerts->list) {
		if (twr_alert_is(alert, like))
			return alert;
	}
	return NULL;
}

/* With no room, it takes the place of one that is only remembered. */
static void admit(struct twr_journal *journal, const struct twr_alert *alert, uint64_t now)
{
	struct twr_journal_entry *place = NULL;

	for (unsigned int i = 0; i < journal->count; i++) {
		struct twr_journal_entry *entry = &journal->entries[i];

		if (twr_alert_is(&entry->alert, alert))
			return;
		if (!entry->present && !entry->logged)
			place = entry;
	}
	if (journal->count < TWR_LENGTH(journal->entries))
		place = &journal->entries[journal->count++];
	if (place)
		*place = (struct twr_journal_entry){ *alert, .present = true, .since = now };
}

static bool cannot_tell(const struct twr_look *look, const struct twr_journal_entry *entry)
{
	if (entry->shared)
		return look->shared_stands;
	return look->gpu_idle &&
	       !strcmp(entry->alert.id.text, twr_check_id(TWR_CHECK_GPU_THROTTLED));
}

static void observe(struct twr_journal_entry *entry, const struct twr_look *look, uint64_t now)
{
	const struct twr_alert *own = find(&look->own, &entry->alert);
	const struct twr_alert *seen = own ? own : find(&look->shared, &entry->alert);
	bool present = seen || (entry->present && cannot_tell(look, entry));

	if (seen) {
		entry->alert = *seen;
		entry->shared = !own;
	}
	if (present == entry->present)
		return;
	entry->relapses += present && entry->relapses < MOST_RELAPSES;
	entry->present = present;
	entry->since = now;
}

static uint64_t settle(const struct twr_journal *journal, struct twr_journal_entry *entry,
		       uint64_t now)
{
	enum twr_severity severity = entry->alert.fault.value ? TWR_FAULT : TWR_WARN;
	uint64_t due =
		entry->since +
		(entry->present ? TWR_RAISE_MS : (uint64_t)TWR_CLEAR_MS << 2 * entry->relapses);

	if (entry->present ? entry->logged >= severity : !entry->logged)
		return UINT64_MAX;
	if (now < due)
		return due;
	entry->logged = entry->present ? severity : TWR_INFO;
	journal->say(&entry->alert, entry->present);
	return UINT64_MAX;
}

uint64_t twr_journal_note(struct twr_journal *journal, const struct twr_look *look, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	unsigned int kept = 0;

	twr_for_each_facts(alert, look->own.list)
		admit(journal, alert, now);
	twr_for_each_facts(alert, look->shared.list)
		admit(journal, alert, now);
	for (unsigned int i = 0; i < journal->count; i++) {
		struct twr_journal_entry *entry = &journal->entries[i];
		uint64_t due;

		observe(entry, look, now);
		due = settle(journal, entry, now);
		next = due < next ? due : next;
		if (entry->present || entry->logged || now - entry->since < FORGET_MS)
			journal->entries[kept++] = *entry;
	}
	journal->count = kept;
	return next;
}

void twr_journal_alerts(const struct twr_journal *journal, struct twr_alerts *alerts)
{
	for (unsigned int i = 0; i < journal->count; i++) {
		const struct twr_journal_entry *entry = &journal->entries[i];

		if (entry->present && entry->logged)
			twr_alerts_add(alerts, &entry->alert);
		else if (entry->present)
			twr_state(alerts->head.doubt, "%s is suspected at %s", entry->alert.id.text,
				  entry->alert.where.text);
	}
}
