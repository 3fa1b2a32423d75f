// SPDX-License-Identifier: MIT
#include "coordinator.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/wait.h"
#include "control/protocol.h"
#include "setup/plan/verdict.h"

/* How long a port that has just been set up is given to train, and a switch to open it. */
#define TRAINING_MS 8000
/* Spanning tree can keep a port shut for half a minute after its link has blinked. */
#define FRAMES_MS 40000
#define RAILS_MS 45000
/* A size counts as dropped after this many exchanges in which small frames came. */
#define EXCHANGES_TO_CONDEMN 3
#define MOST_REPLANS 64
#define PAUSE_US 250000

/* Like twr_agents_ask(), but for steps that are not to be taken after an interrupt. */
static int ask(struct twr_agents *agents, uint64_t nodes)
{
	return twr_interrupted ? twr_fail(-EINTR, "interrupted") : twr_agents_ask(agents, nodes);
}

static int garbled(const struct twr_agents *agents, unsigned int node)
{
	return twr_fail(-EBADMSG, "%s: its agent's reply is garbled",
			agents->site.nodes[node].name);
}

static uint64_t new_round(void)
{
	uint64_t round = twr_monotonic_ns();

	return getrandom(&round, sizeof(round), GRND_NONBLOCK) < 0 ? twr_monotonic_ns() : round;
}

static int exchange(struct twr_agents *agents, uint64_t round)
{
	int error;

	twr_agents_begin(agents, TWR_ORDER_BEACON);
	for (unsigned int i = 0; i < agents->site.count; i++) {
		twr_pack(&agents->of[i].request, round, 8);
		twr_pack(&agents->of[i].request, i, 1);
	}
	error = ask(agents, TWR_EVERY_NODE);
	for (unsigned int i = 0; !error && i < agents->site.count; i++) {
		twr_reception_unpack(&agents->of[i].reply, &agents->site.nodes[i].hearing);
		error = agents->of[i].reply.bad ? garbled(agents, i) : 0;
	}
	return error;
}

/* Whether more listening could show another cable, or another end of one. */
static bool may_hear_more(const struct twr_site *site)
{
	for (unsigned int i = 0; i < site->count * TWR_HALVES; i++) {
		const struct twr_survey_half *half =
			&site->nodes[i / TWR_HALVES].halves[i % TWR_HALVES];
		bool cabled =
			site->cabling.link_of[i / TWR_HALVES][i % TWR_HALVES / 2] != TWR_NO_LINK;

		if (*half->netdev && !half->up && !half->carrier)
			return true;
		if (half->carrier && !cabled && site->count > 1)
			return true;
	}
	return twr_judge_frames(site) == -ENETDOWN;
}

static int find_cabling(struct twr_agents *agents)
{
	uint64_t round = new_round(), deadline = twr_deadline_after(TRAINING_MS);
	struct twr_site *site = &agents->site;

	for (unsigned int quiet = 0, count = 1;; count++) {
		int error = exchange(agents, round);

		if (error)
			return error;
		twr_site_read_hearings(site);
		if (may_hear_more(site) && twr_deadline_left(deadline))
			continue;
		if (count > 1 && (!twr_judge_frames(site) || ++quiet >= EXCHANGES_TO_CONDEMN))
			return 0;
	}
}

static struct twr_prefix new_address(const struct twr_site *site, const struct twr_setup_plan *plan,
				     unsigned int node, unsigned int half)
{
	const struct twr_setting *want = &plan->changes[node][half].setting;

	if (want->count &&
	    !twr_setting_has(&site->nodes[node].halves[half].setting, &want->addresses[0].prefix))
		return want->addresses[0].prefix;
	return twr_ipv4(0, 32);
}

/* Asks on each link who has the addresses that the plan gives out, and lists those taken. */
static int find_taken(struct twr_agents *agents, const struct twr_setup_plan *plan)
{
	struct twr_site *site = &agents->site;
	uint64_t nodes = 0;
	int error;

	twr_agents_begin(agents, TWR_ORDER_ARP);
	for (unsigned int i = 0; i < site->count * TWR_HALVES; i++) {
		struct twr_prefix address = new_address(site, plan, i / TWR_HALVES, i % TWR_HALVES);

		twr_pack_fields(&agents->of[i / TWR_HALVES].request, twr_ipv4_format, &address);
		nodes |= (uint64_t) !!twr_ipv4_number(&address) << i / TWR_HALVES;
	}
	error = ask(agents, nodes);
	for (unsigned int node = 0; !error && node < site->count; node++) {
		unsigned int taken = nodes >> node & 1 ? twr_unpack(&agents->of[node].reply, 1) : 0;

		for (unsigned int half = 0; half < TWR_HALVES; half++) {
			if (taken >> half & 1 && site->taken_count < TWR_MAX_TAKEN)
				site->taken[site->taken_count++] =
					twr_ipv4(twr_ipv4_number(&plan->changes[node][half]
									  .setting.addresses[0]
									  .prefix),
						 32);
		}
	}
	return error;
}

static int plan_around_other_hosts(struct twr_agents *agents, struct twr_setup_plan *plan)
{
	for (unsigned int round = 0; round < MOST_REPLANS; round++) {
		unsigned int known = agents->site.taken_count;
		int error = twr_setup_plan(plan, &agents->site) ?: find_taken(agents, plan);

		if (error || agents->site.taken_count == known)
			return error;
	}
	return twr_fail(
		-EADDRINUSE,
		"something on the switch answers for every address tried; is it doing proxy ARP?");
}

int twr_coordinator_plan(struct twr_agents *agents, struct twr_setup_plan *plan)
{
	char cause[TWR_ERROR_SIZE];
	int error, second;

	twr_for_each(node, agents->site.nodes, agents->site.count) {
		if (*node->fault)
			return twr_fail(-ENODEV, "%s: %s", node->name, node->fault);
	}
	error = twr_agents_order(agents, TWR_ORDER_WAKE) ?:
			find_cabling(agents)		 ?:
							   plan_around_other_hosts(agents, plan);
	twr_print(cause, "%s", twr_last_error());
	second = twr_agents_order(agents, TWR_ORDER_ROLL_BACK);
	return error ? twr_fail(error, "%s", cause) : second;
}

int twr_coordinator_check_idle(const struct twr_agents *agents)
{
	for (unsigned int i = 0; i < agents->site.count; i++) {
		if (*agents->site.nodes[i].job)
			return twr_fail(-EBUSY, "a job is running on %s: %s; stop it first",
					agents->site.nodes[i].name, agents->site.nodes[i].job);
	}
	return 0;
}

/* Returns the worst of the verdicts. */
static enum twr_jumbo judge_jumbo(struct twr_site *site, const struct twr_setup_plan *plan)
{
	enum twr_jumbo worst = TWR_JUMBO_PASSES;

	for (unsigned int link = 0; link < site->cabling.count; link++) {
		if (!plan->to_try[link])
			continue;
		site->jumbo[link] = twr_judge_jumbo(site, link);
		if (worst != TWR_JUMBO_UNTRIED && site->jumbo[link] != TWR_JUMBO_PASSES)
			worst = site->jumbo[link];
	}
	return worst;
}

static int listen_for_jumbo(struct twr_agents *agents, const struct twr_setup_plan *plan)
{
	uint64_t round = new_round(), deadline = twr_deadline_after(FRAMES_MS);

	for (unsigned int dropped = 0; dropped < EXCHANGES_TO_CONDEMN;) {
		int error = exchange(agents, round);
		enum twr_jumbo worst;

		if (error)
			return error;
		worst = judge_jumbo(&agents->site, plan);
		if (worst == TWR_JUMBO_PASSES)
			break;
		if (worst == TWR_JUMBO_UNTRIED && !twr_deadline_left(deadline))
			return twr_judge_frames(&agents->site);
		dropped += worst == TWR_JUMBO_DROPPED;
	}
	return 0;
}

int twr_coordinator_try_jumbo(struct twr_agents *agents, struct twr_setup_plan *plan)
{
	struct twr_site *site = &agents->site;
	bool any = false;

	twr_agents_begin(agents, TWR_ORDER_WIDEN);
	for (unsigned int node = 0; node < site->count; node++) {
		unsigned int halves = 0;

		for (unsigned int port = 0; port < TWR_PORTS; port++) {
			unsigned int link = site->cabling.link_of[node][port];

			halves |= link != TWR_NO_LINK && plan->to_try[link] ? 3U << 2 * port : 0;
		}
		twr_pack(&agents->of[node].request, halves, 1);
		any |= halves;
	}
	if (!any)
		return 0;
	return ask(agents, TWR_EVERY_NODE)			     ?:
		       listen_for_jumbo(agents, plan)		     ?:
		       twr_agents_order(agents, TWR_ORDER_ROLL_BACK) ?:
								       twr_setup_plan(plan, site);
}

int twr_coordinator_apply(struct twr_agents *agents, const struct twr_setup_plan *plan)
{
	twr_agents_begin(agents, TWR_ORDER_APPLY);
	for (unsigned int i = 0; i < agents->site.count * TWR_HALVES; i++)
		twr_pack_fields(&agents->of[i / TWR_HALVES].request, twr_change_format,
				&plan->changes[i / TWR_HALVES][i % TWR_HALVES]);
	for (unsigned int i = 0; i < agents->site.count; i++)
		twr_pack(&agents->of[i].request, plan->addresses[i], 4);
	return ask(agents, TWR_EVERY_NODE);
}

/* All knock at once, and round a ring each is let in once its neighbour has been. */
int twr_coordinator_join(struct twr_agents *agents, const struct twr_setup_plan *plan)
{
	char token[TWR_TOKEN_SIZE];
	uint64_t newcomers = 0;
	int error;

	for (unsigned int i = 0; i < agents->site.count; i++)
		newcomers |= (uint64_t)(plan->joins[i] && i != plan->inviter) << i;
	if (!newcomers)
		return 0;
	twr_agents_begin(agents, TWR_ORDER_INVITE);
	error = ask(agents, 1ULL << plan->inviter);
	if (error)
		return error;
	twr_unpack_into(&agents->of[plan->inviter].reply, token);
	twr_agents_begin(agents, TWR_ORDER_JOIN);
	for (unsigned int i = 0; i < agents->site.count; i++)
		twr_pack_text(&agents->of[i].request, token);
	explicit_bzero(token, sizeof(token));
	return ask(agents, newcomers);
}

/* Returns -ENETDOWN for what may yet come right. */
static int count_rails(struct twr_agents *agents, const struct twr_setup_plan *plan,
		       unsigned int *rails)
{
	unsigned int ends = 0;
	int result;

	twr_agents_begin(agents, TWR_ORDER_RAILS);
	result = ask(agents, TWR_EVERY_NODE);
	if (result < 0)
		return result;
	for (unsigned int node = 0; node < agents->site.count; node++) {
		struct twr_status status;

		if (twr_status_unpack(&agents->of[node].reply, &status))
			return garbled(agents, node);
		/* A node's own fault explains why an earlier one lacks a route to it. */
		if (result >= 0 || (plan->addresses[node] && *status.address_fault))
			result = twr_judge_rails(&agents->site, plan, node, &status);
		ends += result > 0 ? result : 0;
		free(status.peers);
	}
	*rails = ends / 2;
	return result < 0 ? result : 0;
}

int twr_coordinator_prove(struct twr_agents *agents, const struct twr_setup_plan *plan,
			  unsigned int *rails)
{
	uint64_t round = new_round(), deadline = twr_deadline_after(FRAMES_MS);
	unsigned int dropped = 0;
	int error;

	do {
		error = exchange(agents, round) ?: twr_judge_frames(&agents->site);
		dropped += error == -EMSGSIZE;
	} while (error == -ENETDOWN ? twr_deadline_left(deadline) :
				      error == -EMSGSIZE && dropped <= EXCHANGES_TO_CONDEMN);
	if (error)
		return error;
	deadline = twr_deadline_after(RAILS_MS);
	while ((error = count_rails(agents, plan, rails)) == -ENETDOWN &&
	       twr_deadline_left(deadline))
		usleep(PAUSE_US);
	return error;
}

/* This node remembers how it reached the others, for the next run and for --undo. */
int twr_coordinator_commit(struct twr_agents *agents)
{
	const struct twr_agent *end = agents->of + agents->site.count;
	char way[TWR_HOST_TEXT];

	twr_agents_begin(agents, TWR_ORDER_COMMIT);
	for (struct twr_agent *agent = agents->of; agent < end; agent++) {
		bool is_here = !*agent->remote.host;

		twr_pack(&agent->request, is_here ? agents->site.count - 1 : 0, 2);
		for (const struct twr_agent *other = agents->of; is_here && other < end; other++) {
			twr_print(way, "%s=%s", agents->site.nodes[other - agents->of].name,
				  other->remote.host);
			if (other != agent)
				twr_pack_text(&agent->request, way);
		}
	}
	return ask(agents, TWR_EVERY_NODE);
}

static int ask_engines(struct twr_agents *agents, uint64_t nodes, bool on, bool apply)
{
	int error;

	twr_agents_begin(agents, TWR_ORDER_ENGINES);
	for (unsigned int i = 0; i < agents->site.count; i++) {
		twr_pack(&agents->of[i].request, on, 1);
		twr_pack(&agents->of[i].request, apply, 1);
	}
	error = twr_agents_ask(agents, nodes);
	for (unsigned int i = 0; !error && nodes == TWR_EVERY_NODE && i < agents->site.count; i++) {
		twr_engines_unpack(&agents->of[i].reply, &agents->of[i].engines);
		error = agents->of[i].reply.bad ? garbled(agents, i) : 0;
	}
	return error;
}

int twr_coordinator_plan_engines(struct twr_agents *agents, bool on)
{
	return ask_engines(agents, TWR_EVERY_NODE, on, false);
}

int twr_coordinator_switch_engines(struct twr_agents *agents, bool on)
{
	char cause[TWR_ERROR_SIZE];
	uint64_t fresh = 0;
	int error;

	for (unsigned int i = 0; i < agents->site.count; i++)
		fresh |= (uint64_t)!agents->of[i].engines.was_enabled << i;
	error = ask_engines(agents, TWR_EVERY_NODE, on, true);
	if (!error || !on)
		return error;
	twr_print(cause, "%s", twr_last_error());
	if (ask_engines(agents, fresh, false, true))
		return twr_fail(error,
				"%s; some nodes may be left enabled, so run 'twinrail disable'",
				cause);
	return twr_fail(error, "%s; no node was enabled", cause);
}
