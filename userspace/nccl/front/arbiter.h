/* SPDX-License-Identifier: MIT */
/*
 * Ranks must vote before NCCL chooses a network, when all that they share is a unique id. An id
 * holds the TCP address of NCCL's root, a thread in the process that made it. We put an arbiter's
 * port there instead. The arbiter gathers ballots, and relays NCCL's own connections to the root.
 * So a rank without the front shows itself as soon as it comes, and one that is late is waited for.
 */
#ifndef TWR_FRONT_ARBITER_H
#define TWR_FRONT_ARBITER_H

#include <netinet/in.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "ballot.h"
#include "control/rendezvous.h"
#include "nccl/api.h"

#define TWR_ARBITER_MARK "twinrail"
/* A question takes as many rounds, with numbers from its own on. That of a new id is zero. */
#define TWR_VOTE_ROUNDS 2

union twr_address {
	struct sockaddr any;
	struct sockaddr_in v4; /* its port is also @v6's */
	struct sockaddr_in6 v6;
};

/* What is in a struct twr_nccl_id. */
struct twr_id {
	uint64_t magic; /* NCCL starts each connection to the root with it */
	union twr_address root;
	char rest[68];
	struct twr_id_tail {
		char mark[8];
		uint8_t key[16];
	} tail; /* NCCL leaves zeros here */
};

_Static_assert(sizeof(struct twr_id) == sizeof(struct twr_nccl_id), "it must fill an id");

/* All that a voter sends. To withdraw, it ends its half of the connection. */
struct twr_casting {
	struct twr_id_tail tail;
	uint64_t round;
	uint32_t rank, ranks;
	struct twr_ballot ballot;
};

/* The arbiter answers with this byte. Every voter of a round gets the same. */
enum twr_outcome {
	TWR_OUTCOME_OPEN,
	TWR_OUTCOME_COMPLETE, /* the ballots follow, by rank */
	TWR_OUTCOME_BYPASSED, /* a rank has gone on to NCCL's root */
	TWR_OUTCOME_WITHDRAWN,
	TWR_OUTCOME_CONFUSED, /* two have one rank, or count the ranks differently */
};

/* arbiter.c: puts this process's arbiter in an id that NCCL has just made, or leaves it alone. */
void twr_arbiter_mark(struct twr_nccl_id *id);

/* voter.c */

struct twr_round {
	const struct twr_nccl_id *id;
	uint64_t number;
	int rank, ranks; /* at most TWR_MAX_RANKS */
	int patience_ms; /* after which the rank withdraws; negative for never */
	const atomic_bool *cancelled;
};

bool twr_id_is_marked(const struct twr_nccl_id *id);
/* With a marked id: gives every rank all @ballots, or every rank -errno with the last error set. */
int twr_round_vote(const struct twr_round *round, const struct twr_ballot *own,
		   struct twr_ballot *ballots);
/* Returns a connected socket, or -1 with errno. */
int twr_address_connect(const union twr_address *address);

#endif /* TWR_FRONT_ARBITER_H */
