/* SPDX-License-Identifier: MIT */
/* What the two backends between nodes have in common, and the choice between them. */
#ifndef TWR_LIB_NETWORK_H
#define TWR_LIB_NETWORK_H

#include "backend.h"

/* While the daemon runs on verbs, there is a file with its socket's name and this ending. */
#define TWR_VERBS_MARK ".verbs"

/* Opens the kernel backend if this process can use it, and otherwise the verbs backend. */
int twr_network_open(struct twr_domain **domain);

/* Backends' ops. */
int twr_network_alloc(void *context, struct twr_memory *memory, size_t length, bool gpu);
void twr_network_free(void *context, struct twr_memory *memory);
int twr_network_rendezvous(void *context, struct twr_team *team, const struct twr_job_key *job,
			   int rank, int ranks, int timeout_ms);

#endif /* TWR_LIB_NETWORK_H */
