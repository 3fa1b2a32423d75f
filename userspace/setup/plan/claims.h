/* SPDX-License-Identifier: MIT */
/* Which subnets are spoken for, as the planner goes from strand to strand. */
#ifndef TWR_SETUP_PLAN_CLAIMS_H
#define TWR_SETUP_PLAN_CLAIMS_H

#include "plan.h"

/* Every address of every half, and a new subnet for each strand. */
#define TWR_MAX_CLAIMS (TWR_MAX_NODES * TWR_HALVES * TWR_SETTING_ADDRESSES + 2 * TWR_SITE_LINKS)

struct twr_subnet_claims {
	const struct twr_site *site;
	uint64_t members[2 * TWR_SITE_LINKS]; /* a mask of the nodes on each strand */
	unsigned int count;
	struct twr_subnet_claim {
		struct twr_prefix prefix;
		unsigned int strand;
		struct twr_strand_end holder;
	} all[TWR_MAX_CLAIMS];
};

void twr_subnet_claim(struct twr_subnet_claims *claims, unsigned int strand,
		      struct twr_strand_end holder, const struct twr_prefix *prefix);
/* Whether something stands in the way of @strand using @prefix. If so, @why says what. */
bool twr_subnet_clashes(const struct twr_subnet_claims *claims, unsigned int strand,
			const struct twr_prefix *prefix, char why[TWR_WHY_SIZE]);
/* Whether @prefix overlaps a half's subnet, or another network that a node has. */
bool twr_subnet_is_in_use(const struct twr_subnet_claims *claims, const struct twr_prefix *prefix);
/*
 * Finds a /24 that overlaps nothing known on any node, for a strand or for the cluster addresses.
 * Returns whether there is one.
 */
bool twr_subnet_find_free(const struct twr_subnet_claims *claims, bool for_cluster,
			  struct twr_prefix *subnet);
/* Whether a half or another host has that address, with any length. */
bool twr_address_is_used(const struct twr_site *site, uint32_t number);

#endif /* TWR_SETUP_PLAN_CLAIMS_H */
