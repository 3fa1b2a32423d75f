/* SPDX-License-Identifier: MIT */
/* What each rank says in a vote, and what follows from all of it. */
#ifndef TWR_FRONT_BALLOT_H
#define TWR_FRONT_BALLOT_H

#include <stddef.h>
#include <stdint.h>
#include <twinrail.h>

/* Covers the ballot, the steps of the vote, and which calls are served. */
#define TWR_FRONT_VERSION 4

enum twr_answer {
	TWR_ANSWER_YES = 1,
	TWR_ANSWER_NO = 2, /* this rank cannot use Twinrail */
	TWR_ANSWER_ERROR = 3, /* its settings are wrong, so it must not run at all */
	TWR_ANSWER_WAITED = 4, /* no, since another did not come; that one may know why */
};

/* Its size, the places of its fields and the first round of the vote stay so in every version. */
struct twr_ballot {
	uint8_t version;
	uint8_t answer; /* enum twr_answer */
	uint8_t strict;
	uint8_t has_cap; /* the recipe says how many channels NCCL makes */
	uint8_t has_plugin; /* NCCL has been given ours, in place of any other */
	uint8_t has_verbs; /* NCCL's own RDMA transport would work */
	uint8_t has_algorithm; /* the recipe says which NCCL is to use */
	uint8_t reserved;
	uint8_t process[16]; /* random, and the same for all that one copy of NCCL makes */
	uint8_t job[16]; /* random; rank 0's is the job's secret */
	char backend[16];
	char node[64];
	char why[392];
};

_Static_assert(sizeof(struct twr_ballot) == 512, "a ballot's size never changes");

enum twr_verdict {
	TWR_VERDICT_SERVE,
	TWR_VERDICT_FORWARD,
	TWR_VERDICT_FORBID, /* it would be forwarded, but a rank is strict */
	TWR_VERDICT_REFUSE,
};

/* Takes any bytes. Unless the verdict is to serve, @why gets the reason. */
enum twr_verdict twr_ballots_count(const struct twr_ballot *ballots, int ranks, char *why,
				   size_t size);

#endif /* TWR_FRONT_BALLOT_H */
