/* SPDX-License-Identifier: MIT */
#ifndef TWR_TEST_LIFETIME_CASES_H
#define TWR_TEST_LIFETIME_CASES_H

#include "rig.h"

/*
 * One round on a rig that is only mapped, and that the caller drops. Returns false if the path
 * failed it first. What must hold whatever the path does is required.
 */
typedef bool lifetime_case(struct rig *rig, unsigned int *seed);

lifetime_case across_fork, passed_descriptor, unmap_under_pin, kill_anywhere, close_racing_calls,
	rewritten_ring;
lifetime_case fail_each_allocation, churn;
lifetime_case other_user, nonsense_calls, nonsense_netlink;

#endif /* TWR_TEST_LIFETIME_CASES_H */
