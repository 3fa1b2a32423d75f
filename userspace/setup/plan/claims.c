// SPDX-License-Identifier: MIT
#include "claims.h"

#include "base/format.h"
#include "routing/routing.h"

#define IP(a, b, c) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8)

/*
 * The private ranges, starting where routers, VPNs and container engines seldom go. Only the
 * cluster addresses start with the first, so that no half of a newcomer is likely to be there.
 */
static const struct pool {
	uint32_t first, last;
} pools[] = {
	{ IP(10, 214, 0), IP(10, 214, 255) },	  { IP(10, 213, 0), IP(10, 213, 255) },
	{ IP(192, 168, 213), IP(192, 168, 253) }, { IP(172, 16, 213), IP(172, 31, 255) },
	{ IP(10, 0, 0), IP(10, 255, 255) },	  { IP(192, 168, 2), IP(192, 168, 255) },
	{ IP(172, 16, 0), IP(172, 16, 255) },
};

void twr_subnet_claim(struct twr_subnet_claims *claims, unsigned int strand,
		      struct twr_strand_end holder, const struct twr_prefix *prefix)
{
	for (unsigned int i = 0; i < claims->count; i++) {
		if (claims->all[i].strand == strand &&
		    twr_same_subnet(&claims->all[i].prefix, prefix))
			return;
	}
	claims->all[claims->count++] = (struct twr_subnet_claim){ *prefix, strand, holder };
}

static const struct twr_prefix *network_over(const struct twr_survey *node,
					     const struct twr_prefix *prefix, bool soft_too)
{
	for (unsigned int i = 0; i < node->network_count; i++) {
		const struct twr_survey_network *network = &node->networks[i];

		if ((soft_too || !network->soft) && twr_prefix_overlap(&network->prefix, prefix))
			return &network->prefix;
	}
	return NULL;
}

static bool half_is_over(const struct twr_survey_half *half, const struct twr_prefix *prefix)
{
	for (unsigned int i = 0; i < half->setting.count; i++) {
		if (twr_prefix_overlap(&half->setting.addresses[i].prefix, prefix))
			return true;
	}
	return false;
}

/* A half that leads to no node of the site keeps its addresses, and their routes. */
static const struct twr_survey_half *idle_half_over(const struct twr_subnet_claims *claims,
						    unsigned int node,
						    const struct twr_prefix *prefix)
{
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		const struct twr_survey_half *half = &claims->site->nodes[node].halves[i];
		unsigned int link = claims->site->cabling.link_of[node][i / 2];

		if ((link == TWR_NO_LINK || !claims->members[2 * link + i % 2]) &&
		    half_is_over(half, prefix))
			return half;
	}
	return NULL;
}

bool twr_subnet_clashes(const struct twr_subnet_claims *claims, unsigned int strand,
			const struct twr_prefix *prefix, char why[TWR_WHY_SIZE])
{
	const struct twr_survey *nodes = claims->site->nodes;
	uint64_t members = claims->members[strand];
	/* Every link has 169.254.0.0/16 to itself, so only a node with it twice is in trouble. */
	uint64_t concerned = twr_prefix_is_link_local(prefix) ? members : UINT64_MAX;

	for (unsigned int node = 0; node < claims->site->count; node++) {
		const struct twr_prefix *network = network_over(&nodes[node], prefix, false);
		const struct twr_survey_half *idle = idle_half_over(claims, node, prefix);

		if (network && concerned >> node & 1) {
			twr_format(why, TWR_WHY_SIZE, "it overlaps %s, another network of %s",
				   TWR_PREFIX(network), nodes[node].name);
			return true;
		}
		if (idle && members >> node & 1) {
			twr_format(why, TWR_WHY_SIZE, "it shares a subnet with %s of %s",
				   idle->netdev, nodes[node].name);
			return true;
		}
	}
	twr_for_each(at, claims->all, claims->count) {
		const struct twr_survey *holder = &nodes[at->holder.node];

		if (at->strand != strand && claims->members[at->strand] & concerned &&
		    twr_prefix_overlap(&at->prefix, prefix)) {
			twr_format(why, TWR_WHY_SIZE, "it shares a subnet with %s of %s",
				   holder->halves[at->holder.half].netdev, holder->name);
			return true;
		}
	}
	return false;
}

bool twr_subnet_is_in_use(const struct twr_subnet_claims *claims, const struct twr_prefix *prefix)
{
	bool used = false;

	twr_for_each(claim, claims->all, claims->count)
		used |= twr_prefix_overlap(&claim->prefix, prefix);
	for (unsigned int node = 0; node < claims->site->count; node++)
		used |= network_over(&claims->site->nodes[node], prefix, false) ||
			idle_half_over(claims, node, prefix);
	return used;
}

/* Something known that overlaps @prefix, or NULL. */
static const struct twr_prefix *anything_over(const struct twr_subnet_claims *claims,
					      const struct twr_prefix *prefix)
{
	const struct twr_site *site = claims->site;

	for (unsigned int i = 0; i < claims->count; i++) {
		if (twr_prefix_overlap(&claims->all[i].prefix, prefix))
			return &claims->all[i].prefix;
	}
	for (unsigned int i = 0; i < site->taken_count; i++) {
		if (twr_prefix_overlap(&site->taken[i], prefix))
			return prefix;
	}
	twr_for_each(node, site->nodes, site->count) {
		const struct twr_prefix *network = network_over(node, prefix, true);

		if (network)
			return network;
		if (twr_routing_subnet(node->address) == twr_ipv4_number(prefix))
			return prefix;
		for (unsigned int half = 0; half < TWR_HALVES; half++) {
			if (half_is_over(&node->halves[half], prefix))
				return prefix;
		}
	}
	return NULL;
}

bool twr_subnet_find_free(const struct twr_subnet_claims *claims, bool for_cluster,
			  struct twr_prefix *subnet)
{
	twr_for_each(pool, pools + !for_cluster, TWR_LENGTH(pools) - !for_cluster) {
		for (uint64_t number = pool->first; number <= pool->last; number++) {
			const struct twr_prefix *obstacle;

			*subnet = twr_ipv4(number, 24);
			obstacle = anything_over(claims, subnet);
			if (!obstacle)
				return true;
			number |= UINT32_MAX >> (obstacle->length < 24 ? obstacle->length : 24);
		}
	}
	return false;
}

bool twr_address_is_used(const struct twr_site *site, uint32_t number)
{
	for (unsigned int i = 0; i < site->taken_count; i++) {
		if (twr_ipv4_number(&site->taken[i]) == number)
			return true;
	}
	for (unsigned int i = 0; i < site->count * TWR_HALVES; i++) {
		const struct twr_setting *setting =
			&site->nodes[i / TWR_HALVES].halves[i % TWR_HALVES].setting;

		for (unsigned int k = 0; k < setting->count; k++) {
			if (twr_ipv4_number(&setting->addresses[k].prefix) == number)
				return true;
		}
	}
	return false;
}
