/* SPDX-License-Identifier: MIT */
/*
 * What this process has done over Twinrail, for `twinrail status`. The bytes of every channel are
 * counted with no help from its owner. Nothing here can fail, and nothing needs a daemon.
 *
 * Each copy of the library in a process counts for itself, and `twinrail status` adds them up.
 */
#ifndef TWR_JOB_H
#define TWR_JOB_H

#include <stddef.h>

#include "control/job_report.h"

/*
 * Between the first enter and the last leave, a thread tells the daemon the counts, twice a second
 * if they have changed, and finds it again after a restart. Calls nest, from any thread. A library
 * that can be unloaded must have left by then. The counts outlast a leave, but not a fork().
 * While a communicator is busy the thread reports twice as often, with the calls of recent.h.
 */
void twr_job_enter(enum twr_job_part part);
void twr_job_leave(void);
/* For a part that works through another, which has entered. */
void twr_job_add_part(enum twr_job_part part);

extern uint64_t twr_job_calls[TWR_CALL_KINDS];

/* For the hot path: no lock and no system call. */
static inline void twr_job_count(enum twr_call_kind kind)
{
	__atomic_fetch_add(&twr_job_calls[kind], 1, __ATOMIC_RELAXED);
}

/* A trial of prefetching has ended, with this gain for each call. */
void twr_job_note_prefetch(uint32_t gain_ns);
/* Packing has sent another @plain bytes as @packed. */
void twr_job_note_packing(uint64_t plain, uint64_t packed);

/* The counts as they are now, closed channels included. Asks the engine about each open one. */
void twr_job_read(struct twr_job_report *report);
/* The same as one line with no newline: "served 7, forwarded 2, sent 9 bytes to node1 on rail 0". */
void twr_job_describe(char *text, size_t size);

/* For channel.c: @channel has opened, or is about to close. */
void twr_job_add_channel(struct twr_channel *channel);
void twr_job_remove_channel(struct twr_channel *channel);

#endif /* TWR_JOB_H */
