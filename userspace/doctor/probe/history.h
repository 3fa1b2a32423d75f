/* SPDX-License-Identifier: MIT */
/* What a node remembers of its own probes and counters: the file "probes" in its state folder. */
#ifndef TWR_DOCTOR_PROBE_HISTORY_H
#define TWR_DOCTOR_PROBE_HISTORY_H

#include "facts/survey/counters.h"

struct twr_past_rail {
	struct twr_word local, peer, remote;
	struct twr_word life; /* of the link, which ends when its carrier does */
	struct twr_number nominal_kbit;
	struct twr_line earlier; /* the latest good results */
	struct twr_speed_facts speed;
};

struct twr_past_gpu {
	struct twr_word boot;
	struct twr_number date;
	struct twr_line earlier_memory, earlier_gflops;
	struct twr_gpu_facts last;
};

struct twr_history {
	struct twr_past_gpu gpu;
	TWR_LIST(struct twr_past_rail, TWR_FACT_RAILS) rails;
	TWR_LIST(struct twr_reading, 2 * TWR_FACT_HALVES)
	readings; /* two a half, the older first */
};

/* Changes the history, and returns whether it did. */
typedef bool twr_history_editor(struct twr_history *history, void *context);
/*
 * Runs @edit on what is stored in @folder, with other processes locked out, and then replaces the
 * file. Returns 0, or -errno with the cause in twr_last_error(). A file that it cannot read stays.
 */
int twr_history_edit(const char *folder, twr_history_editor *edit, void *context);

/* The rest is pure. @now is a fresh reading of the half concerned. */

/* Completes @speed with the usual result. */
void twr_history_note_rail(struct twr_history *history, const struct twr_rail_facts *rail,
			   const struct twr_reading *now, int64_t nominal_kbit,
			   struct twr_speed_facts speed);
/* NULL unless it was probed since its link last came up. */
const struct twr_speed_facts *twr_history_speed(const struct twr_history *history,
						const struct twr_rail_facts *rail,
						const struct twr_reading *now);

void twr_history_note_gpu(struct twr_history *history, const char *boot, int64_t date,
			  struct twr_gpu_facts gpu);
/* NULL unless it was probed lately, and since boot. */
const struct twr_gpu_facts *twr_history_gpu(const struct twr_history *history, const char *boot,
					    int64_t date);

/* Gives the oldest reading that compares with @now, and keeps @now if that is due. */
bool twr_history_note_reading(struct twr_history *history, const struct twr_reading *now,
			      struct twr_reading *oldest);

#endif /* TWR_DOCTOR_PROBE_HISTORY_H */
