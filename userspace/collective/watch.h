/* SPDX-License-Identifier: MIT */
/* How the CPU waits for a signal from every peer. A failure here fails the communicator. */
#ifndef TWR_WATCH_H
#define TWR_WATCH_H

#include "communicator.h"

struct twr_watch {
	uint32_t row; /* where rank 0's signal is, in the receive region */
	uint64_t value; /* what a peer that agrees with this rank sends */
	uint64_t mask; /* the bits of it that tell a new signal from the last */
	uint64_t call; /* for the failure's text */
	uint64_t seen[TWR_MAX_RANKS - 1]; /* out: by peer index */
};

int twr_watch(struct twr_comm *comm, struct twr_watch *watch);

/* Waits for every peer's put of @step, and checks that they all make @call. */
int twr_watch_step(struct twr_comm *comm, struct twr_step step, uint64_t call);

/* The ring gave @error: fails the communicator, over a channel that has ended if there is one. */
int twr_watch_blame(struct twr_comm *comm, uint64_t call, int error);

#endif /* TWR_WATCH_H */
