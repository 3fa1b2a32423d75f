/* SPDX-License-Identifier: MIT */
/*
 * Turns looks into changes of health. An alert is raised once it has lasted, and cleared once it
 * has stayed away; each time that it comes back, it must stay away longer. Pure. Times are in ms.
 */
#ifndef TWR_JOURNAL_H
#define TWR_JOURNAL_H

#include "look.h"

#define TWR_RAISE_MS 2000
#define TWR_CLEAR_MS 3000 /* and four times as long for each relapse, up to 51 minutes */

/* Start it zeroed, but for @say. */
struct twr_journal {
	void (*say)(const struct twr_alert *alert, bool raised);
	unsigned int count;
	struct twr_journal_entry {
		struct twr_alert alert;
		bool present, shared;
		enum twr_severity logged; /* TWR_INFO unless it stands raised */
		unsigned int relapses;
		uint64_t since; /* when @present last changed */
	} entries[4 * TWR_MAX_ALERTS];
};

/* Returns when another look could raise or clear something, or UINT64_MAX. */
uint64_t twr_journal_note(struct twr_journal *journal, const struct twr_look *look, uint64_t now);
/* Adds those that stand raised and were still there at the last look. */
void twr_journal_alerts(const struct twr_journal *journal, struct twr_alerts *alerts);

#endif /* TWR_JOURNAL_H */
