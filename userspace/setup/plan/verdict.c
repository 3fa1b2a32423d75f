// SPDX-License-Identifier: MIT
#include "verdict.h"

#include <errno.h>
#include <string.h>

#include "base/error.h"

static const struct twr_status_rail *find_rail(const struct twr_status *status, const char *peer,
					       const char *device)
{
	twr_for_each(at, status->peers, status->peer_count) {
		for (unsigned int i = 0; at->joined && i < at->rail_count; i++) {
			if (!strcmp(at->name, peer) && !strcmp(at->rails[i].local, device))
				return &at->rails[i];
		}
	}
	return NULL;
}

static int judge_state(const struct twr_survey *node, unsigned int half, const char *peer,
		       const struct twr_status_rail *rail)
{
	if (rail && rail->state == TWR_RAIL_UP)
		return 0;
	return twr_fail(-ENETDOWN, "the rail from %s of %s to %s is %s%s%s",
			node->halves[half].netdev, node->name, peer,
			rail ? twr_rail_state_names[rail->state] : "not there",
			rail && *rail->reason ? ": " : "", rail ? rail->reason : "");
}

/* A rail that was proved before the change may still be listed as up. */
static bool is_current(const struct twr_status_rail *rail, const struct twr_setting *near,
		       const struct twr_setting *far)
{
	struct twr_prefix gid = twr_gid_ipv4(rail->remote_gid);

	if (rail->mtu != twr_path_mtu(near->mtu < far->mtu ? near->mtu : far->mtu))
		return false;
	if (twr_gid_kind(rail->remote_gid) != TWR_GID_IPV4)
		return true;
	twr_for_each(at, far->addresses, far->count) {
		if (twr_is_static(at) ? twr_ipv4_number(&at->prefix) == twr_ipv4_number(&gid) :
					twr_prefix_overlap(&at->prefix, &gid))
			return true;
	}
	return false;
}

static int judge_half(const struct twr_site *site, const struct twr_setup_plan *plan,
		      unsigned int node, unsigned int half, const struct twr_status *status)
{
	unsigned int link = site->cabling.link_of[node][half / 2];
	const struct twr_survey *survey = &site->nodes[node];
	struct twr_strand strand = { 0 };
	int count = 0;

	if (link != TWR_NO_LINK && *survey->halves[half].netdev)
		twr_cabling_strand(&strand, &site->cabling, site->nodes, 2 * link + half % 2);
	twr_for_each(end, strand.ends, strand.count) {
		const char *peer = site->nodes[end->node].name;
		const struct twr_status_rail *rail =
			find_rail(status, peer, survey->halves[half].device);

		if (end->node == node)
			continue;
		if (judge_state(survey, half, peer, rail))
			return -ENETDOWN;
		if (!is_current(rail, &plan->changes[node][half].setting,
				&plan->changes[end->node][end->half].setting))
			return twr_fail(
				-ENETDOWN,
				"the rail from %s of %s to %s has not been proved with its new setting",
				survey->halves[half].netdev, survey->name, peer);
		count++;
	}
	twr_for_each(peer, survey->peers, survey->peer_count) {
		if (peer->halves_up >> half & 1 && twr_site_find(site, peer->name) < 0 &&
		    judge_state(survey, half, peer->name,
				find_rail(status, peer->name, survey->halves[half].device)))
			return -ENETDOWN;
	}
	return count;
}

/* A way may lead through a node that was left out or has no address, or a half with no IPv4. */
static bool must_be_routed(const struct twr_site *site, const struct twr_setup_plan *plan)
{
	for (unsigned int i = 0; i < site->count * TWR_HALVES; i++) {
		unsigned int node = i / TWR_HALVES, half = i % TWR_HALVES;

		if (!plan->addresses[node] || site->outsiders[node] ||
		    (site->cabling.link_of[node][half / 2] != TWR_NO_LINK &&
		     !plan->changes[node][half].setting.count))
			return false;
	}
	return true;
}

static int judge_address(const struct twr_site *site, const struct twr_setup_plan *plan,
			 unsigned int node, const struct twr_status *status)
{
	const char *name = site->nodes[node].name;

	if (!plan->addresses[node])
		return 0;
	if (*status->address_fault)
		return twr_fail(-ENETDOWN, "the cluster address of %s is not in force: %s", name,
				status->address_fault);
	if (status->address != plan->addresses[node])
		return twr_fail(-ENETDOWN,
				"twinraild on %s has not taken its cluster address; restart it",
				name);
	twr_for_each(peer, status->peers, status->peer_count) {
		int other = peer->joined ? twr_site_find(site, peer->name) : -1;

		if (other >= 0 && plan->addresses[other] &&
		    (peer->address != plan->addresses[other] ||
		     (!peer->routed && must_be_routed(site, plan))))
			return twr_fail(-ENETDOWN, "%s has no route to the cluster address of %s",
					name, peer->name);
	}
	return 0;
}

int twr_judge_rails(const struct twr_site *site, const struct twr_setup_plan *plan,
		    unsigned int node, const struct twr_status *status)
{
	int total = 0;

	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		int count = judge_half(site, plan, node, half, status);

		if (count < 0)
			return count;
		total += count;
	}
	return judge_address(site, plan, node, status) ?: total;
}

int twr_judge_frames(const struct twr_site *site)
{
	struct twr_strand_end ends[2];
	struct twr_strand strand;

	for (unsigned int number = 0; number < 2 * site->cabling.count; number++) {
		const struct twr_survey *from, *to;
		enum twr_passage passage;

		twr_cabling_strand(&strand, &site->cabling, site->nodes, number);
		passage = twr_strand_passage(&strand, site->nodes, ends);
		if (!passage)
			continue;
		from = &site->nodes[ends[0].node];
		to = &site->nodes[ends[1].node];
		if (passage == TWR_PASSES_NONE)
			return twr_fail(-ENETDOWN, "no frame gets from %s of %s to %s of %s",
					from->halves[ends[0].half].netdev, from->name,
					to->halves[ends[1].half].netdev, to->name);
		return twr_fail(-EMSGSIZE, "frames of %u bytes do not get from %s of %s to %s",
				from->hearing.sent[ends[0].half], from->halves[ends[0].half].netdev,
				from->name, to->name);
	}
	return 0;
}

enum twr_jumbo twr_judge_jumbo(const struct twr_site *site, unsigned int link)
{
	enum twr_jumbo verdict = TWR_JUMBO_PASSES;
	struct twr_strand_end ends[2];
	struct twr_strand strand;

	for (unsigned int side = 0; side < 2; side++) {
		enum twr_passage passage;

		twr_cabling_strand(&strand, &site->cabling, site->nodes, 2 * link + side);
		passage = twr_strand_passage(&strand, site->nodes, ends);
		if (passage == TWR_PASSES_NONE)
			return TWR_JUMBO_UNTRIED;
		for (unsigned int i = 0; i < strand.count; i++) {
			if (passage ||
			    site->nodes[strand.ends[i].node].hearing.sent[strand.ends[i].half] <
				    TWR_JUMBO_MTU)
				verdict = TWR_JUMBO_DROPPED;
		}
	}
	return verdict;
}
