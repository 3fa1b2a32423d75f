/* SPDX-License-Identifier: MIT */
/* Judges whether what the daemons say proves a plan. Pure. */
#ifndef TWR_SETUP_PLAN_VERDICT_H
#define TWR_SETUP_PLAN_VERDICT_H

#include "control/status.h"
#include "plan.h"

/*
 * Whether @node has every rail that the cabling allows, on the planned addresses and MTU, and still
 * has those to members that were not reached. Returns their number, or -errno with the first that
 * is missing in twr_last_error().
 */
int twr_judge_rails(const struct twr_site *site, const struct twr_setup_plan *plan,
		    unsigned int node, const struct twr_status *status);
/* Whether the last beacons passed on every strand, at its MTU. 0 or -errno likewise. */
int twr_judge_frames(const struct twr_site *site);
/* What the last beacons, sent with the link's halves widened, say of it. */
enum twr_jumbo twr_judge_jumbo(const struct twr_site *site, unsigned int link);

#endif /* TWR_SETUP_PLAN_VERDICT_H */
