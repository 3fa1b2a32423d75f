/* SPDX-License-Identifier: MIT */
/* Launches the program's calls, on Twinrail or on NCCL, in their order. Results are NCCL's. */
#ifndef TWR_FRONT_LAUNCH_H
#define TWR_FRONT_LAUNCH_H

#include "call.h"
#include "member.h"

/* A call outside any group of NCCL's, or one that needs no order. */
int twr_launch_one(const struct twr_front_call *call);
/* The calls of a group, for which NCCL's group is open. Closes that. */
int twr_launch_group(const struct twr_front_call *calls, size_t count);

/* Takes note that a non-blocking NCCL has launched the member's last call. */
void twr_launch_settle(struct twr_front_member *member);

/* Of two results, the one to return: the first error, else work in progress, else success. */
static inline int twr_worse(int first, int second)
{
	return !first || (first == TWR_NCCL_IN_PROGRESS && second) ? second : first;
}

#endif /* TWR_FRONT_LAUNCH_H */
