// SPDX-License-Identifier: MIT
#include "addresses.h"

#include <errno.h>

#include "base/error.h"
#include "routing/routing.h"

#define HOSTS (1U << (32 - TWR_ROUTING_PREFIX))

/* The addresses that there are, the one with the best right first. */
struct holders {
	unsigned int count;
	struct holder {
		uint32_t address;
		int node; /* negative for a member that was not reached, whose address cannot move */
	} all[TWR_SURVEY_PEERS + TWR_MAX_NODES];
};

static void list_holders(struct holders *holders, const struct twr_setup_plan *plan,
			 const struct twr_site *site)
{
	const struct twr_survey *inviter = &site->nodes[plan->inviter];

	twr_for_each(peer, inviter->peers, inviter->peer_count) {
		if (peer->address && twr_site_find(site, peer->name) < 0)
			holders->all[holders->count++] = (struct holder){ peer->address, -1 };
	}
	for (unsigned int joins = 0; joins < 2; joins++) {
		for (unsigned int i = 0; i < site->count; i++) {
			if (site->nodes[i].address && plan->joins[i] == joins)
				holders->all[holders->count++] =
					(struct holder){ site->nodes[i].address, (int)i };
		}
	}
}

/*
 * The first subnet of a node that was reached and is in no network's way, or else a new one. Zero if
 * none is free. What other members have announced decides nothing.
 */
static uint32_t choose_subnet(struct twr_setup_plan *plan, const struct holders *holders,
			      const struct twr_subnet_claims *claims)
{
	struct twr_prefix subnet;
	bool first = true;

	twr_for_each(holder, holders->all, holders->count) {
		if (holder->node < 0)
			continue;
		subnet = twr_ipv4(twr_routing_subnet(holder->address), TWR_ROUTING_PREFIX);
		if (!twr_subnet_is_in_use(claims, &subnet))
			return twr_ipv4_number(&subnet);
		if (first)
			twr_words_format(
				&plan->notes,
				"The cluster addresses move, because %s overlaps another network of a node.",
				TWR_PREFIX(&subnet));
		first = false;
	}
	return twr_subnet_find_free(claims, true, &subnet) ? twr_ipv4_number(&subnet) : 0;
}

int twr_setup_plan_addresses(struct twr_setup_plan *plan, const struct twr_subnet_claims *claims)
{
	const struct twr_site *site = claims->site;
	struct holders holders = { 0 };
	bool taken[HOSTS] = { true };
	uint32_t subnet, host = 0;

	if (site->no_address || site->count < 2)
		return 0;
	list_holders(&holders, plan, site);
	subnet = choose_subnet(plan, &holders, claims);
	if (!subnet)
		return twr_fail(
			-EADDRNOTAVAIL,
			"every private IPv4 range is in use on some node, so there is none for the cluster addresses; give --no-address");
	twr_for_each(holder, holders.all, holders.count) {
		if (twr_routing_subnet(holder->address) != subnet || taken[holder->address % HOSTS])
			continue;
		taken[holder->address % HOSTS] = true;
		if (holder->node >= 0)
			plan->addresses[holder->node] = holder->address;
	}
	for (unsigned int i = 0; i < site->count; i++) {
		if (!site->nodes[i].takes_address)
			twr_words_format(
				&plan->notes,
				"%s gets no cluster address until its Twinrail is upgraded.",
				site->nodes[i].name);
		if (!site->nodes[i].takes_address || plan->addresses[i])
			continue;
		while (taken[host])
			host++;
		plan->addresses[i] = subnet + host++;
	}
	return 0;
}
