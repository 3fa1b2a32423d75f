/* SPDX-License-Identifier: MIT */
/* The part of the planner that gives each strand one subnet, and each half an address in it. */
#ifndef TWR_SETUP_PLAN_SUBNETS_H
#define TWR_SETUP_PLAN_SUBNETS_H

#include "plan.h"

/*
 * Edits the addresses in @plan's changes, which start as the halves' own, and then gives out the
 * cluster addresses. Returns 0 or -errno.
 */
int twr_setup_plan_subnets(struct twr_setup_plan *plan, const struct twr_site *site);

#endif /* TWR_SETUP_PLAN_SUBNETS_H */
