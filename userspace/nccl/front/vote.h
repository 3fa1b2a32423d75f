/* SPDX-License-Identifier: MIT */
/* The ranks of a communicator decide whether Twinrail serves it. A vote sets @comm or @refusal, or neither. */
#ifndef TWR_FRONT_VOTE_H
#define TWR_FRONT_VOTE_H

#include "member.h"

/*
 * Before NCCL makes a communicator from @member's id. Also chooses its network. If the program
 * expects the call to return at once, it is @hurried, and does not wait long for the others.
 */
void twr_vote(struct twr_front_member *member, const void *config, bool hurried);
/* After NCCL has made a child, which keeps its parent's network. */
void twr_vote_on_child(struct twr_front_member *member);

#endif /* TWR_FRONT_VOTE_H */
