/* SPDX-License-Identifier: MIT */
/*
 * One node's part of a run, as a transaction. Until the commit every change is in the kernel or
 * in /run, so a restart forgets it, and is first entered in a journal in /run, from which any
 * process can take it back. Each call returns 0 or -errno, with the cause in twr_last_error().
 */
#ifndef TWR_SETUP_AGENT_TRANSACTION_H
#define TWR_SETUP_AGENT_TRANSACTION_H

#include "gather.h"
#include "setup/plan/plan.h"

struct twr_transaction {
	struct twr_undo_state record; /* as it was stored when the run began */
	struct twr_undo_state next; /* as the commit will store it */
	/* The halves touched, and how they were. It holds only while its serial is the record's. */
	struct twr_undo_state journal;
	struct twr_gathered found; /* the caller fills it in, before any change */
	bool committed;
};

/* Takes the node's lock, which it keeps, and rolls back what a dead run has left. */
int twr_transaction_begin(struct twr_transaction *transaction);
/* Whether anything waits for a commit or a rollback. */
bool twr_transaction_is_open(const struct twr_transaction *transaction);

/* Sets up the halves that are down, so that their cables can be found. */
int twr_transaction_wake(struct twr_transaction *transaction);
/* Gives the halves in the mask a jumbo MTU, where they can take one. */
int twr_transaction_widen(struct twr_transaction *transaction, unsigned int halves);
/* Fails if a job has started, or the node is no longer as it was surveyed. */
int twr_transaction_confirm(struct twr_transaction *transaction);
/* A zero @address leaves the cluster address as it is. */
int twr_transaction_apply(struct twr_transaction *transaction,
			  const struct twr_change changes[TWR_HALVES], uint32_t address);
/* Call before the node enters a cluster, which a rollback then has it leave. */
int twr_transaction_note_join(struct twr_transaction *transaction);
/* Fails if the default route has moved. */
int twr_transaction_check(const struct twr_transaction *transaction);
int twr_transaction_commit(struct twr_transaction *transaction, const struct twr_words *hosts);
/* Also takes back a commit of this run. */
int twr_transaction_roll_back(struct twr_transaction *transaction);

/* Rolls back, unless there was a commit. */
int twr_transaction_end(struct twr_transaction *transaction);

int twr_transaction_undo(struct twr_transaction *transaction);

/* With the lock and a zeroed transaction, twr_transaction_end() rolls back what another process left. */
int twr_transaction_lock(void);

#endif /* TWR_SETUP_AGENT_TRANSACTION_H */
