/* SPDX-License-Identifier: MIT */
/* One call of the program's, as a value: which way it goes, and sending it there. */
#ifndef TWR_FRONT_CALL_H
#define TWR_FRONT_CALL_H

#include <stdbool.h>

#include "nccl/api.h"

struct twr_comm;

enum twr_front_op {
	TWR_FRONT_ALL_GATHER,
	TWR_FRONT_ALL_REDUCE,
	TWR_FRONT_ALL_TO_ALL,
	TWR_FRONT_BROADCAST,
	TWR_FRONT_GATHER,
	TWR_FRONT_RECEIVE,
	TWR_FRONT_REDUCE,
	TWR_FRONT_REDUCE_SCATTER,
	TWR_FRONT_SCATTER,
	TWR_FRONT_SEND,
	TWR_FRONT_DESTROY_REDUCTION, /* no work for a stream, but it must follow the calls before it */
};

struct twr_front_call {
	enum twr_front_op op;
	const void *in;
	void *out;
	size_t count;
	int type;
	int reduction;
	int rank; /* the root or the peer */
	struct twr_nccl_comm *comm;
	void *stream;
};

struct twr_front_member;

/* Depends only on what all ranks must pass alike, or have voted on, so they all give the same answer. */
bool twr_front_call_wins(const struct twr_front_call *call, const struct twr_front_member *member);
/* The first of @calls wins. Returns how many are served with it: broadcasts or reduces may be several. */
size_t twr_front_run_length(const struct twr_front_call *calls, size_t count,
			    const struct twr_front_member *member);
/* For such a run. Returns 0 or -errno. */
int twr_front_call_serve(const struct twr_front_call *calls, size_t count, struct twr_comm *comm);
/* Returns NCCL's result. */
int twr_front_call_forward(const struct twr_front_call *call);

#endif /* TWR_FRONT_CALL_H */
