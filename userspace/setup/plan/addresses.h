/* SPDX-License-Identifier: MIT */
/* The part of the planner that gives each node its cluster address. */
#ifndef TWR_SETUP_PLAN_ADDRESSES_H
#define TWR_SETUP_PLAN_ADDRESSES_H

#include "claims.h"

/* @claims has the halves' subnets, as @plan leaves them. Returns 0 or -errno. */
int twr_setup_plan_addresses(struct twr_setup_plan *plan, const struct twr_subnet_claims *claims);

#endif /* TWR_SETUP_PLAN_ADDRESSES_H */
