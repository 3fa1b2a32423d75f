/* SPDX-License-Identifier: MIT */
/*
 * A claim lasts as long as its connection, so a daemon that restarts has lost them all. The process
 * then makes each again on a spare connection, which it keeps for as long as the first stays open.
 */
#ifndef TWR_CONTROL_RECLAIM_H
#define TWR_CONTROL_RECLAIM_H

#include "rendezvous.h"

/* @fd holds a claim that has been granted. Its owner may still close it at any time. */
void twr_reclaim_watch(int fd, const struct twr_job_key *job, int rank, int ranks);
/* Claims again what a daemon has lost, and lets go of what has been closed. Never waits. */
void twr_reclaim_tend(void);

#endif /* TWR_CONTROL_RECLAIM_H */
