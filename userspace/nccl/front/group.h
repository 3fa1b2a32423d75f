/* SPDX-License-Identifier: MIT */
/* A thread's group. Outside one, each of these acts at once; inside, at its outermost end. */
#ifndef TWR_FRONT_GROUP_H
#define TWR_FRONT_GROUP_H

#include "call.h"
#include "member.h"

bool twr_group_is_open(void);
int twr_group_call(const struct twr_front_call *call);
/* Takes @member, for whose making NCCL has returned @result, and starts its monitor. */
int twr_group_add_member(struct twr_front_member *member, int result);
/* Frees a member that has been removed, once NCCL has stopped its own kernels. */
void twr_group_free_member(struct twr_front_member *member);

#endif /* TWR_FRONT_GROUP_H */
