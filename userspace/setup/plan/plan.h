/* SPDX-License-Identifier: MIT */
/*
 * Decides, from every node's survey, what set-up changes. Pure. docs/guide/cluster.md has the
 * rules.
 */
#ifndef TWR_SETUP_PLAN_PLAN_H
#define TWR_SETUP_PLAN_PLAN_H

#include "base/words.h"
#include "cabling.h"

#define TWR_MAX_TAKEN 1024

/* What an experiment with jumbo frames has shown of a link. */
enum twr_jumbo {
	TWR_JUMBO_UNTRIED,
	TWR_JUMBO_PASSES,
	TWR_JUMBO_DROPPED,
};

struct twr_site {
	unsigned int count;
	struct twr_survey *nodes;
	struct twr_cabling cabling;
	bool partial; /* there may be nodes that are not in @nodes, and mean to join */
	bool retest_mtu;
	bool no_address; /* the cluster addresses are to stay as they are */
	uint8_t outsiders[TWR_MAX_NODES]; /* for twr_site_has_outsider() */
	/* For each link: whether it loses frames of the size that its halves are set to. */
	bool drops_own_mtu[TWR_SITE_LINKS];
	enum twr_jumbo jumbo[TWR_SITE_LINKS];
	unsigned int taken_count;
	struct twr_prefix taken[TWR_MAX_TAKEN]; /* addresses for which another host has answered */
};

struct twr_change {
	bool apply; /* otherwise @setting is the half's own */
	bool narrow; /* to be remembered: its path drops jumbo frames */
	bool arp_ignore; /* it is to answer ARP for its own addresses alone, with or without @apply */
	struct twr_setting setting;
	char why[TWR_WHY_SIZE]; /* its addresses change; may be empty */
};

extern const struct twr_pack_field twr_change_format[];

struct twr_setup_plan {
	struct twr_change changes[TWR_MAX_NODES][TWR_HALVES];
	bool to_try[TWR_SITE_LINKS]; /* its MTU goes up only if jumbo frames turn out to pass */
	bool joins[TWR_MAX_NODES];
	uint32_t addresses[TWR_MAX_NODES]; /* the cluster addresses; zero to leave a node's alone */
	unsigned int inviter; /* counts among those that join if it has no cluster yet */
	struct twr_words notes;
};

/* Works out @site's cabling, and what the beacons showed of the present MTUs. */
void twr_site_read_hearings(struct twr_site *site);
/* The index of the node with that name, or -1. */
int twr_site_find(const struct twr_site *site, const char *name);
/* Whether the half has a rail to a member that is not in @site. */
bool twr_site_has_outsider(const struct twr_site *site, unsigned int node, unsigned int half);

/*
 * @plan is zeroed, or an earlier plan. Returns 0, or -errno with the refusal in twr_last_error().
 * A running job is left to the caller, since a dry run goes on.
 */
int twr_setup_plan(struct twr_setup_plan *plan, const struct twr_site *site);
/* Whether a node that is to have a cluster address lacks a sysctl for it. */
bool twr_setup_plan_raises_sysctls(const struct twr_setup_plan *plan, const struct twr_site *site,
				   unsigned int node);
/* Whether it lacks that, or the address itself. */
bool twr_setup_plan_gives_address(const struct twr_setup_plan *plan, const struct twr_site *site,
				  unsigned int node);
bool twr_setup_plan_is_empty(const struct twr_setup_plan *plan, const struct twr_site *site);

#endif /* TWR_SETUP_PLAN_PLAN_H */
