// SPDX-License-Identifier: MIT
#include "subnets.h"

#include <errno.h>

#include "addresses.h"
#include "base/error.h"
#include "base/format.h"
#include "claims.h"

struct work {
	struct twr_setup_plan *plan;
	const struct twr_site *site;
	struct twr_subnet_claims claims;
	bool done[2 * TWR_SITE_LINKS];
	bool left[2 * TWR_SITE_LINKS]; /* just as it is */
	bool again; /* the pass is to be repeated */
	/* The strand in hand. */
	unsigned int number;
	struct twr_strand strand;
};

#define for_each_end(end, work) twr_for_each(end, (work)->strand.ends, (work)->strand.count)

static const struct twr_survey_half *half_at(const struct work *work,
					     const struct twr_strand_end *end)
{
	return &work->site->nodes[end->node].halves[end->half];
}

static struct twr_change *change_at(const struct work *work, const struct twr_strand_end *end)
{
	return &work->plan->changes[end->node][end->half];
}

/* Whether its addresses must stay. A member out of our reach may be using them. */
static bool is_fixed(const struct work *work, const struct twr_strand_end *end)
{
	const struct twr_survey_half *half = half_at(work, end);

	return half->hold ||
	       (half->setting.count && twr_site_has_outsider(work->site, end->node, end->half));
}

static void claim_all(struct work *work, const struct twr_strand_end *end)
{
	const struct twr_setting *setting = &half_at(work, end)->setting;

	for (unsigned int i = 0; i < setting->count; i++)
		twr_subnet_claim(&work->claims, work->number, *end, &setting->addresses[i].prefix);
}

static bool is_broadcast(const struct twr_prefix *address)
{
	return address->length < 31 && !(~twr_ipv4_number(address) << address->length);
}

/* The address that the half can keep in @subnet, or NULL. Of two that are alike, one keeps it. */
static const struct twr_address *keeps(const struct work *work, const struct twr_strand_end *end,
				       const struct twr_prefix *subnet)
{
	const struct twr_setting *setting = &half_at(work, end)->setting;
	const struct twr_address *found = NULL;
	bool fixed = is_fixed(work, end);

	for (unsigned int i = 0; !found && i < setting->count && (!i || !fixed); i++) {
		if (twr_same_subnet(&setting->addresses[i].prefix, subnet) &&
		    !is_broadcast(&setting->addresses[i].prefix))
			found = &setting->addresses[i];
	}
	for_each_end(other, work) {
		bool wins = is_fixed(work, other) == fixed ? other < end : !fixed;

		if (found && wins &&
		    twr_setting_has(&half_at(work, other)->setting, &found->prefix))
			return NULL;
	}
	return found;
}

/* The first host of @subnet from @after on that is free, or zero. */
static uint32_t next_host(const struct work *work, const struct twr_prefix *subnet, uint32_t after)
{
	uint32_t span = UINT32_MAX >> subnet->length, base = twr_ipv4_number(subnet) & ~span;
	uint32_t edge = span > 1; /* a /31 has no network or broadcast address */
	uint64_t host = after ? after + 1ULL : base + edge;

	for (; host <= base + span - edge; host++) {
		if (!twr_address_is_used(work->site, host))
			return host;
	}
	return 0;
}

/* How well @subnet suits the strand: zero for not at all, and twice its ends if nothing moves. */
static unsigned int score(const struct work *work, const struct twr_prefix *subnet)
{
	unsigned int points = 0;
	bool leased = false;
	uint32_t host = 0;

	if (subnet->length < 8 || subnet->length > 31)
		return 0;
	for_each_end(end, work) {
		const struct twr_address *kept = keeps(work, end, subnet);

		if (kept) {
			points += 1 + (kept == half_at(work, end)->setting.addresses);
			leased |= !twr_is_static(kept);
			continue;
		}
		host = next_host(work, subnet, host);
		if (!host || is_fixed(work, end))
			return 0;
	}
	/* Only its server can give out the addresses of a leased subnet. */
	return host && leased ? 0 : points;
}

/* The best subnet that an end has already, or NULL. */
static const struct twr_prefix *choose(const struct work *work, unsigned int *best)
{
	const struct twr_prefix *choice = NULL;
	char why[TWR_WHY_SIZE];

	*best = 0;
	for_each_end(end, work) {
		const struct twr_setting *setting = &half_at(work, end)->setting;

		for (unsigned int i = 0; i < setting->count; i++) {
			const struct twr_prefix *subnet = &setting->addresses[i].prefix;
			unsigned int points;

			if (choice && twr_same_subnet(choice, subnet))
				continue;
			points = score(work, subnet);
			if (points > *best &&
			    !twr_subnet_clashes(&work->claims, work->number, subnet, why)) {
				*best = points;
				choice = subnet;
			}
		}
	}
	return choice;
}

static void explain(const struct work *work, const struct twr_strand_end *end)
{
	const struct twr_setting *old = &half_at(work, end)->setting;
	struct twr_change *change = change_at(work, end);

	if (old->count && !twr_subnet_clashes(&work->claims, work->number,
					      &old->addresses[0].prefix, change->why))
		twr_print(change->why, "it does not fit the addresses at the other end");
}

/* In a new subnet a node has the same host number as in every other. */
static void settle(struct work *work, const struct twr_prefix *subnet, bool is_new)
{
	uint32_t host = 0;

	for_each_end(end, work) {
		const struct twr_address *kept = is_new ? NULL : keeps(work, end, subnet);
		struct twr_setting *setting = &change_at(work, end)->setting;

		if (kept == half_at(work, end)->setting.addresses)
			continue;
		explain(work, end);
		setting->count = 0;
		if (kept) {
			twr_setting_add(setting, kept->prefix, kept->origin);
			continue;
		}
		host = is_new ? twr_ipv4_number(subnet) + end->node + 1 :
				next_host(work, subnet, host);
		twr_setting_add(setting, twr_ipv4(host, subnet->length), TWR_FROM_FILE);
	}
	twr_subnet_claim(&work->claims, work->number, work->strand.ends[0], subnet);
	work->done[work->number] = true;
}

static void leave(struct work *work, const struct twr_strand_end *cause, bool is_sound)
{
	const struct twr_survey_half *half = half_at(work, cause);

	for_each_end(end, work)
		claim_all(work, end);
	work->done[work->number] = true;
	work->left[work->number] = true;
	if (!is_sound)
		twr_words_format(
			&work->plan->notes,
			"%s of %s %s, so the addresses on its rail stay as they are, though they need mending.",
			half->netdev, work->site->nodes[cause->node].name,
			half->hold ? half->why : "leads to a node that was not reached");
}

/* The passes, each over the strands that are not done yet. */

static int claim_fixed(struct work *work)
{
	for_each_end(end, work) {
		work->claims.members[work->number] |= 1ULL << end->node;
		if (is_fixed(work, end))
			claim_all(work, end);
	}
	return 0;
}

/* A strand with a fixed end takes that end's subnet, or else is left. */
static void follow_fixed(struct work *work, bool may_settle)
{
	const struct twr_strand_end *cause = NULL;
	const struct twr_prefix *subnet;
	unsigned int points;

	for_each_end(end, work) {
		if ((is_fixed(work, end) ||
		     twr_site_has_outsider(work->site, end->node, end->half)) &&
		    (!cause || half_at(work, end)->hold > half_at(work, cause)->hold))
			cause = end;
	}
	if (!cause)
		return;
	subnet = choose(work, &points);
	if (!subnet || half_at(work, cause)->hold == TWR_HOLD_ALL)
		leave(work, cause, points == 2 * work->strand.count);
	else if (may_settle)
		settle(work, subnet, false);
}

/* What one that is left keeps may be in the way of another, so this is repeated. */
static int leave_stuck(struct work *work)
{
	follow_fixed(work, false);
	work->again |= work->done[work->number];
	return 0;
}

static int extend_fixed(struct work *work)
{
	follow_fixed(work, true);
	return 0;
}

static int keep_sound(struct work *work)
{
	unsigned int points;
	const struct twr_prefix *subnet = choose(work, &points);

	if (points == 2 * work->strand.count)
		settle(work, subnet, false);
	return 0;
}

static int mend(struct work *work)
{
	unsigned int points;
	const struct twr_prefix *subnet = choose(work, &points);
	struct twr_prefix fresh;

	if (!subnet && !twr_subnet_find_free(&work->claims, false, &fresh))
		return twr_fail(
			-EADDRNOTAVAIL,
			"every private IPv4 range is in use on some node, so there is no subnet for %s of %s; is a VPN routing them all?",
			half_at(work, work->strand.ends)->netdev,
			work->site->nodes[work->strand.ends[0].node].name);
	settle(work, subnet ? subnet : &fresh, !subnet);
	return 0;
}

/* Whether another end is to have it too, and has the better right. */
static bool is_double(const struct work *work, const struct twr_strand_end *end,
		      const struct twr_prefix *address)
{
	for_each_end(other, work) {
		const struct twr_setting *theirs = &change_at(work, other)->setting;
		unsigned int count = other < end || is_fixed(work, other) ? theirs->count : 1;

		for (unsigned int i = 0; other != end && i < count; i++) {
			if (twr_ipv4_number(&theirs->addresses[i].prefix) ==
			    twr_ipv4_number(address))
				return true;
		}
	}
	return false;
}

/* Further addresses stay, unless they are in something's way. */
static int sift(struct work *work)
{
	for_each_end(end, work) {
		struct twr_change *change = change_at(work, end);
		const struct twr_setting old = change->setting;

		if (work->left[work->number] || is_fixed(work, end))
			continue;
		change->setting.count = 1;
		for (const struct twr_address *at = old.addresses + 1;
		     at < old.addresses + old.count; at++) {
			if (is_double(work, end, &at->prefix)) {
				twr_print(change->why, "another node has the same address");
				continue;
			}
			if (twr_subnet_clashes(&work->claims, work->number, &at->prefix,
					       change->why))
				continue;
			twr_setting_add(&change->setting, at->prefix, at->origin);
			twr_subnet_claim(&work->claims, work->number, *end, &at->prefix);
		}
	}
	return 0;
}

int twr_setup_plan_subnets(struct twr_setup_plan *plan, const struct twr_site *site)
{
	static int (*const passes[])(struct work *) = { claim_fixed, leave_stuck, extend_fixed,
							keep_sound,  mend,	  sift };
	twr_auto_free struct work *work = twr_zalloc(1, sizeof(*work));
	int error = 0;

	work->plan = plan;
	work->site = site;
	work->claims.site = site;
	for (size_t pass = 0; pass < TWR_LENGTH(passes); pass += !work->again) {
		work->again = false;
		for (work->number = 0; !error && work->number < 2 * site->cabling.count;
		     work->number++) {
			twr_cabling_strand(&work->strand, &site->cabling, site->nodes,
					   work->number);
			if (work->strand.count &&
			    (!work->done[work->number] || passes[pass] == sift))
				error = passes[pass](work);
		}
	}
	return error ?: twr_setup_plan_addresses(plan, &work->claims);
}
