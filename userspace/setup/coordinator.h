/* SPDX-License-Identifier: MIT */
/* The coordinator's steps. An int is 0 or -errno, with the cause in twr_last_error(). */
#ifndef TWR_SETUP_COORDINATOR_H
#define TWR_SETUP_COORDINATOR_H

#include "agents.h"

/* Finds the cabling, and makes a plan whose new addresses nobody has. Leaves all as it was. */
int twr_coordinator_plan(struct twr_agents *agents, struct twr_setup_plan *plan);
/* Fails if a job runs on any node. */
int twr_coordinator_check_idle(const struct twr_agents *agents);

/*
 * These carry the plan out, in this order. After a failure of any, the caller gives
 * TWR_ORDER_ROLL_BACK. The first tries jumbo frames, and makes @plan again with what it finds.
 */
int twr_coordinator_try_jumbo(struct twr_agents *agents, struct twr_setup_plan *plan);
int twr_coordinator_apply(struct twr_agents *agents, const struct twr_setup_plan *plan);
int twr_coordinator_join(struct twr_agents *agents, const struct twr_setup_plan *plan);
int twr_coordinator_prove(struct twr_agents *agents, const struct twr_setup_plan *plan,
			  unsigned int *rails);
int twr_coordinator_commit(struct twr_agents *agents);

/* Fills in each agent's report of what enabling, or disabling, would do. */
int twr_coordinator_plan_engines(struct twr_agents *agents, bool on);
/* Does it. A job needs Twinrail on all nodes or none, so enabling is taken back if one fails. */
int twr_coordinator_switch_engines(struct twr_agents *agents, bool on);

#endif /* TWR_SETUP_COORDINATOR_H */
