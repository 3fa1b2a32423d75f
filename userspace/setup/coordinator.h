/* SPDX-License-Identifier: MIT */
/* The coordinator's steps. An int is 0 or -errno, with the cause in twr_last_error(). */
#ifndef TWR_SETUP_COORDINATOR_H
#define TWR_SETUP_COORDINATOR_H

#include "agents.h"

/* Finds the cabling, and makes a plan whose new addresses nobody has. Leaves all as it was. */
int twr_conduct_plan(struct twr_setup_crew *crew, struct twr_setup_plan *plan);
/* Fails if a job runs on any node. */
int twr_conduct_check_idle(const struct twr_setup_crew *crew);

/*
 * These carry the plan out, in this order. After a failure of any, the caller gives
 * TWR_ORDER_ROLL_BACK. The first tries jumbo frames, and makes @plan again with what it finds.
 */
int twr_conduct_try_jumbo(struct twr_setup_crew *crew, struct twr_setup_plan *plan);
int twr_conduct_apply(struct twr_setup_crew *crew, const struct twr_setup_plan *plan);
int twr_conduct_join(struct twr_setup_crew *crew, const struct twr_setup_plan *plan);
int twr_conduct_prove(struct twr_setup_crew *crew, const struct twr_setup_plan *plan,
		      unsigned int *rails);
int twr_conduct_commit(struct twr_setup_crew *crew);

/* Fills in each hand's report of what enabling, or disabling, would do. */
int twr_conduct_plan_engines(struct twr_setup_crew *crew, bool on);
/* Does it. A job needs Twinrail on all nodes or none, so enabling is taken back if one fails. */
int twr_conduct_switch_engines(struct twr_setup_crew *crew, bool on);

#endif /* TWR_SETUP_COORDINATOR_H */
