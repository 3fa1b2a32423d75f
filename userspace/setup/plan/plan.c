// SPDX-License-Identifier: MIT
#include "plan.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"
#include "subnets.h"

const struct twr_pack_field twr_change_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_change, apply, TWR_AS_U8),
	TWR_FIELD(twr_change, narrow, TWR_AS_U8),
	TWR_FIELD(twr_change, setting, TWR_AS(twr_setting_format)),
	TWR_LATER,
	TWR_FIELD(twr_change, arp_ignore, TWR_AS_U8),
	{ 0 },
};

void twr_site_read_hearings(struct twr_site *site)
{
	struct twr_strand_end worst[2];
	struct twr_strand strand;

	twr_cabling_find(&site->cabling, site->nodes, site->count);
	memset(site->drops_own_mtu, 0, sizeof(site->drops_own_mtu));
	for (unsigned int number = 0; number < 2 * site->cabling.count; number++) {
		twr_cabling_strand(&strand, &site->cabling, site->nodes, number);
		site->drops_own_mtu[number / 2] |=
			twr_strand_passage(&strand, site->nodes, worst) == TWR_PASSES_SMALL;
	}
	twr_for_each(node, site->nodes, site->count) {
		for (unsigned int half = 0; half < TWR_HALVES; half++)
			node->halves[half].carrier = node->hearing.carriers >> half & 1;
		for (unsigned int i = 0; i < node->peer_count; i++) {
			if (twr_site_find(site, node->peers[i].name) < 0)
				site->outsiders[node - site->nodes] |= node->peers[i].halves;
		}
	}
}

int twr_site_find(const struct twr_site *site, const char *name)
{
	for (unsigned int i = 0; i < site->count; i++) {
		if (!strcmp(site->nodes[i].name, name))
			return (int)i;
	}
	return -1;
}

bool twr_site_has_outsider(const struct twr_site *site, unsigned int node, unsigned int half)
{
	return site->outsiders[node] >> half & 1;
}

/* Refusals */

static int check_node(const struct twr_site *site, unsigned int index)
{
	const struct twr_survey *node = &site->nodes[index];

	if (*node->fault)
		return twr_fail(-ENODEV, "%s: %s", node->name, node->fault);
	if (twr_site_find(site, node->name) != (int)index)
		return twr_fail(
			-EEXIST,
			"two nodes are called %s; rename one with 'hostnamectl set-hostname', and restart its twinraild",
			node->name);
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		const struct twr_survey_half *half = &node->halves[i];

		if (!*half->netdev || site->cabling.link_of[index][i / 2] == TWR_NO_LINK)
			continue;
		if (half->enslaved)
			return twr_fail(
				-EBUSY,
				"%s of %s %s, and cannot carry a rail there; take it out first",
				half->netdev, node->name, half->why);
		if (!half->carrier)
			return twr_fail(-ENETDOWN, "%s of %s %s; see 'twinrail doctor'",
					half->netdev, node->name,
					!half->up && half->hold ?
						half->why :
						"has no link, though its twin has one");
	}
	return 0;
}

static bool are_linked(const struct twr_site *site, unsigned int a, unsigned int b)
{
	for (unsigned int i = 0; i < TWR_PORTS * TWR_PORTS; i++) {
		unsigned int link = site->cabling.link_of[a][i / TWR_PORTS];

		if (link != TWR_NO_LINK && link == site->cabling.link_of[b][i % TWR_PORTS])
			return true;
	}
	return site->nodes[a].cluster && site->nodes[a].cluster == site->nodes[b].cluster;
}

static int check_reach(const struct twr_site *site)
{
	uint8_t queue[TWR_MAX_NODES] = { 0 };
	uint64_t reached = 1;

	for (unsigned int at = 0, count = 1; at < count; at++) {
		for (unsigned int node = 0; node < site->count; node++) {
			if (!(reached >> node & 1) && are_linked(site, queue[at], node)) {
				reached |= 1ULL << node;
				queue[count++] = node;
			}
		}
	}
	for (unsigned int node = 0; node < site->count; node++) {
		if (!(reached >> node & 1))
			return twr_fail(
				-EHOSTUNREACH,
				"no cable or switch leads from %s to %s; check the cables, and name every node in between",
				site->nodes[0].name, site->nodes[node].name);
	}
	return 0;
}

/* Membership */

static bool has_members(const struct twr_survey *node)
{
	for (unsigned int i = 0; i < node->peer_count; i++) {
		if (node->peers[i].joined)
			return true;
	}
	return false;
}

/* A cluster with members wins over one without, whose node the daemon lets move. */
static int plan_joins(struct twr_setup_plan *plan, const struct twr_site *site)
{
	const struct twr_survey *inviter = site->nodes;

	twr_for_each(node, site->nodes, site->count) {
		if (has_members(node) && has_members(inviter) && node->cluster != inviter->cluster)
			return twr_fail(
				-EEXIST,
				"%s and %s are in different clusters; run 'twinrail leave' on each node of one of them",
				inviter->name, node->name);
		if (has_members(node) + !!node->cluster > has_members(inviter) + !!inviter->cluster)
			inviter = node;
	}
	plan->inviter = inviter - site->nodes;
	for (unsigned int i = 0; i < site->count && site->count > 1; i++)
		plan->joins[i] = !inviter->cluster || site->nodes[i].cluster != inviter->cluster;
	return 0;
}

/* The MTU */

struct mtus {
	uint32_t low, high;
	bool was_narrow, outsiders;
	const struct twr_survey *holder;
	const struct twr_survey_half *held;
};

static struct mtus read_mtus(const struct twr_site *site, const struct twr_site_link *link)
{
	struct mtus mtus = { .low = UINT32_MAX };

	for (unsigned int i = 0; i < 2 * link->count; i++) {
		unsigned int node = link->ends[i / 2].node,
			     place = 2 * link->ends[i / 2].port + i % 2;
		const struct twr_survey_half *half = &site->nodes[node].halves[place];

		if (!*half->netdev)
			continue;
		mtus.low = half->setting.mtu < mtus.low ? half->setting.mtu : mtus.low;
		mtus.high = half->setting.mtu > mtus.high ? half->setting.mtu : mtus.high;
		mtus.was_narrow |= half->was_narrow && !site->retest_mtu;
		mtus.outsiders |= twr_site_has_outsider(site, node, place);
		if (half->hold == TWR_HOLD_ALL) {
			mtus.holder = &site->nodes[node];
			mtus.held = half;
		}
	}
	return mtus;
}

/* The MTU for every half of a link, or zero to leave each its own. */
static uint32_t choose_mtu(struct twr_setup_plan *plan, const struct twr_site *site,
			   unsigned int number, const struct mtus *mtus, bool *narrow)
{
	const struct twr_site_link_end *end = site->cabling.links[number].ends;
	const char *netdev = site->nodes[end->node].halves[2 * end->port].netdev;
	const char *node = site->nodes[end->node].name;
	bool lossy = site->drops_own_mtu[number];

	*narrow = false;
	if (mtus->low >= TWR_JUMBO_MTU && mtus->low == mtus->high && !lossy)
		return 0;
	if (mtus->held) {
		twr_words_format(&plan->notes,
				 "%s of %s %s, so the MTU on its cable stays as it is.",
				 mtus->held->netdev, mtus->holder->name, mtus->held->why);
		return 0;
	}
	/* A newcomer may catch up with the members, but they cannot move without the others. */
	if (mtus->outsiders && (mtus->high < TWR_JUMBO_MTU || lossy))
		return 0;
	if (mtus->low >= TWR_JUMBO_MTU && !lossy)
		return mtus->low;
	*narrow = lossy || site->jumbo[number] == TWR_JUMBO_DROPPED || mtus->was_narrow;
	if (!*narrow) {
		plan->to_try[number] = site->jumbo[number] == TWR_JUMBO_UNTRIED;
		return TWR_JUMBO_MTU;
	}
	twr_words_format(
		&plan->notes,
		"The path from %s of %s drops jumbo frames. If you allow them on the switch, run 'twinrail setup --retest-mtu'.",
		netdev, node);
	if (mtus->outsiders)
		return 0;
	return lossy && mtus->low > TWR_PLAIN_MTU ? TWR_PLAIN_MTU : mtus->low;
}

static void plan_mtu(struct twr_setup_plan *plan, const struct twr_site *site, unsigned int number)
{
	const struct twr_site_link *link = &site->cabling.links[number];
	struct mtus mtus = read_mtus(site, link);
	bool narrow;
	uint32_t mtu = choose_mtu(plan, site, number, &mtus, &narrow);

	for (unsigned int i = 0; i < 2 * link->count; i++) {
		struct twr_change *change =
			&plan->changes[link->ends[i / 2].node][2 * link->ends[i / 2].port + i % 2];

		change->narrow = narrow && change->setting.mtu;
		if (mtu && change->setting.mtu && (!mtus.outsiders || change->setting.mtu < mtu))
			change->setting.mtu = mtu;
	}
}

static bool needs_applying(const struct twr_site *site, unsigned int node, unsigned int place,
			   const struct twr_setting *setting)
{
	const struct twr_survey_half *half = &site->nodes[node].halves[place];
	/* With no address at all it has no GID. Its link-local one needs nobody's agreement. */
	bool mute = !half->up || (!setting->count && !half->has_ipv6);

	if (!*half->netdev || half->hold == TWR_HOLD_ALL)
		return false;
	if (site->cabling.link_of[node][place / 2] == TWR_NO_LINK)
		return site->partial && half->carrier && mute && !half->hold;
	return mute || half->unsaved || setting->mtu != half->setting.mtu ||
	       !twr_setting_same_addresses(setting, &half->setting);
}

/* Also a half with no address answers, and also one that is held: it loses nothing of its own. */
static bool needs_arp_ignore(const struct twr_site *site, unsigned int node, unsigned int place)
{
	const struct twr_survey_half *half = &site->nodes[node].halves[place];

	return half->answers_for_others && (site->cabling.link_of[node][place / 2] != TWR_NO_LINK ||
					    (site->partial && half->carrier && !half->hold));
}

static void finish_node(struct twr_setup_plan *plan, const struct twr_site *site, unsigned int node)
{
	const char *said = "";

	for (unsigned int place = 0; place < TWR_HALVES; place++) {
		const char *caveat = site->nodes[node].halves[place].caveat;
		struct twr_change *change = &plan->changes[node][place];

		change->apply = needs_applying(site, node, place, &change->setting);
		change->arp_ignore = needs_arp_ignore(site, node, place);
		if (change->apply && *caveat && strcmp(caveat, said) != 0) {
			twr_words_format(&plan->notes, "On %s, %s.", site->nodes[node].name,
					 caveat);
			said = caveat;
		}
	}
}

int twr_setup_plan(struct twr_setup_plan *plan, const struct twr_site *site)
{
	int error = 0;

	twr_words_free(&plan->notes);
	memset(plan, 0, sizeof(*plan));
	for (unsigned int node = 0; !error && node < site->count; node++) {
		error = check_node(site, node);
		for (unsigned int half = 0; half < TWR_HALVES; half++)
			plan->changes[node][half].setting = site->nodes[node].halves[half].setting;
	}
	error = error			       ?:
			check_reach(site)      ?:
			plan_joins(plan, site) ?:
						 twr_setup_plan_subnets(plan, site);
	if (error)
		return error;
	for (unsigned int link = 0; link < site->cabling.count; link++)
		plan_mtu(plan, site, link);
	for (unsigned int node = 0; node < site->count; node++)
		finish_node(plan, site, node);
	return 0;
}

bool twr_setup_plan_raises_sysctls(const struct twr_setup_plan *plan, const struct twr_site *site,
				   unsigned int node)
{
	bool lacks = site->nodes[node].hashes_no_ports;

	twr_for_each(half, site->nodes[node].halves, TWR_HALVES)
		lacks |= half->announces_any;
	return plan->addresses[node] && lacks;
}

bool twr_setup_plan_gives_address(const struct twr_setup_plan *plan, const struct twr_site *site,
				  unsigned int node)
{
	return (plan->addresses[node] && plan->addresses[node] != site->nodes[node].address) ||
	       twr_setup_plan_raises_sysctls(plan, site, node);
}

bool twr_setup_plan_is_empty(const struct twr_setup_plan *plan, const struct twr_site *site)
{
	for (unsigned int i = 0; i < site->count * TWR_HALVES; i++) {
		const struct twr_change *change = &plan->changes[i / TWR_HALVES][i % TWR_HALVES];

		if (plan->joins[i / TWR_HALVES] || change->apply || change->arp_ignore ||
		    twr_setup_plan_gives_address(plan, site, i / TWR_HALVES))
			return false;
	}
	return true;
}
