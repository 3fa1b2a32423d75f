// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The timers: liveness, rails that have gone quiet, repeated messages, and deadlines. */
#include "internal.h"

/* Offers are repeated, and idle rails tried, this often. A poller at rest ticks no oftener. */
#define TWR_ROUND_MS 250U
#define TWR_TICK_MS 50U
/* A poller that could not run for longer than this does not hold the time against its peers. */
#define TWR_LONGEST_TICK_MS 1000U
#define TWR_ANSWER_MS 30000U
/* An excuse answers an offer, so while it holds, another comes every round. */
#define TWR_EXCUSE_MS (4 * TWR_ROUND_MS)
/* A process that leaves the news of its detour unread for this long is not running. */
#define TWR_UNREAD_MS 500U
/* A channel waits this long for a daemon, unless its own deadline is longer. */
#define TWR_DAEMON_WAIT_MS 120000U
/* Of one user's channels, this many are tried in a round. */
#define TWR_TRIED_CHANNELS 64U

/*
 * A NIC takes four seconds to give up on a silent rail. With another rail to turn to, the engine
 * gives it just long enough to repeat a lost packet, and longer if healing does not seem to help.
 */
#define TWR_QUIET_MS 550U
#define TWR_UNEASY_MS 200U
#define TWR_WITNESSES 2U
/* A wait for a tick, or for an answer, that is longer than any rest of the poller is a stall. */
#define TWR_STALL_MS (TWR_ROUND_MS + TWR_TICK_MS)

static struct twr_eng_rail *sibling(struct twr_eng_rail *rail)
{
	return rail == rail->channel->first ? rail->channel->last : rail->channel->first;
}

static bool got_on(const struct twr_eng_rail *rail)
{
	return rail->head != rail->watch.head;
}

/*
 * A stall of either node, or of the cable, silences both rails, and one is then first to answer.
 * That time says nothing against the other, which may have yet to repeat a packet.
 */
static void time_silence(struct twr_eng_channel *channel, u32 elapsed_ms)
{
	bool stall_ended = elapsed_ms > TWR_STALL_MS;

	twr_for_each_rail(rail, channel)
		stall_ended |= got_on(rail) && rail->watch.quiet_ms + elapsed_ms > TWR_STALL_MS;
	twr_for_each_rail(rail, channel) {
		if (stall_ended || got_on(rail) || !rail->watch.busy) {
			rail->watch.quiet_ms = 0;
			rail->watch.witnesses = 0;
		} else {
			rail->watch.quiet_ms += elapsed_ms;
			rail->watch.witnesses += got_on(sibling(rail));
		}
	}
}

static bool has_spare(const struct twr_eng_channel *channel)
{
	u32 usable = channel->engine->ops->usable(channel);

	return usable & ~(1U << channel->first->id | 1U << channel->last->id);
}

/* Returns false if it has failed one. */
static bool judge_silence(struct twr_eng_channel *channel)
{
	u32 limit = TWR_QUIET_MS;

	if (twr_channel_healing(channel))
		limit *= 1 + channel->healing.attempts / 3;
	twr_for_each_rail(rail, channel) {
		bool all_quiet = sibling(rail)->watch.quiet_ms >= TWR_UNEASY_MS;

		if (rail->watch.quiet_ms < limit)
			continue;
		if (all_quiet ? !has_spare(channel) : rail->watch.witnesses < TWR_WITNESSES)
			continue;
		if (all_quiet && sibling(rail) != rail)
			twr_eng_hold_rail(sibling(rail));
		twr_eng_rail_failed(rail, TWR_FAULT_RAIL_TIMEOUT);
		return false;
	}
	return true;
}

/* Each has a moment of its own, so that a crowd of idle channels never holds up a busy one. */
static bool is_to_be_tried(const struct twr_eng_channel *channel, u32 elapsed_ms)
{
	u32 rounds = 1 + (channel->ring->domain->user->channels - 1) / TWR_TRIED_CHANNELS;
	u32 moment = channel->engine->clock_ms + (channel->nonce >> 1);

	return moment % (rounds * TWR_ROUND_MS) < elapsed_ms;
}

static void watch_rails(struct twr_eng_channel *channel, u32 elapsed_ms)
{
	bool tried = is_to_be_tried(channel, elapsed_ms);

	time_silence(channel, elapsed_ms);
	if (channel->healing.deadline_ms && !judge_silence(channel))
		return;
	twr_for_each_rail(rail, channel) {
		/* The receiving side of a broken path gets no error, so it has to send something. */
		bool due = tried || sibling(rail)->watch.quiet_ms >= TWR_UNEASY_MS;

		if (due && twr_rail_idle(rail))
			twr_eng_rail_owe(rail, TWR_OWE_LIVENESS);
		rail->watch.head = rail->head;
		rail->watch.busy = !twr_rail_idle(rail);
	}
	channel->withdrawal_is_late = true;
	twr_eng_channel_serve(channel);
}

void twr_eng_receive_excuse(struct twr_eng_channel *channel, u32 fault)
{
	if (!TWR_FAULT_OF_CONTROL(fault))
		return;
	channel->healing.excuse = fault;
	channel->healing.excused_until_ms = channel->engine->clock_ms + TWR_EXCUSE_MS;
}

static enum twr_fault peer_excuse(const struct twr_eng_channel *channel)
{
	bool fresh = channel->engine->clock_ms < channel->healing.excused_until_ms;

	return fresh ? channel->healing.excuse : TWR_FAULT_NONE;
}

static enum twr_fault own_excuse(const struct twr_eng_channel *channel)
{
	const struct twr_eng *engine = channel->engine;
	enum twr_fault excuse = engine->ops->excuse ? engine->ops->excuse(channel) : TWR_FAULT_NONE;

	/* With no rail left, a daemon could do nothing either. */
	if (excuse == TWR_FAULT_NO_DAEMON && !engine->ops->usable(channel))
		return TWR_FAULT_NONE;
	if (!excuse && channel->detour.alerted &&
	    engine->clock_ms - channel->detour.alerted_ms > TWR_UNREAD_MS)
		return TWR_FAULT_STOPPED;
	return excuse;
}

/* The deadline is for the path, so it stands still while a process or a daemon is awaited. */
static void keep_healing_deadline(struct twr_eng_channel *channel, u32 elapsed_ms, bool round)
{
	struct twr_eng_healing *healing = &channel->healing;
	enum twr_fault excuse = own_excuse(channel);

	if (excuse == TWR_FAULT_STOPPED && round)
		twr_eng_send_excuse(channel, excuse);
	if (!excuse)
		excuse = peer_excuse(channel);

	if (excuse == TWR_FAULT_STOPPED) {
		healing->since_ms += elapsed_ms;
	} else if (excuse == TWR_FAULT_NO_DAEMON || excuse == TWR_FAULT_PEER_DAEMON) {
		healing->since_ms += elapsed_ms;
		healing->daemon_wait_ms += elapsed_ms;
		if (healing->daemon_wait_ms > TWR_DAEMON_WAIT_MS &&
		    healing->daemon_wait_ms > healing->deadline_ms)
			twr_eng_channel_fail(channel, excuse, 0);
	} else if (channel->engine->clock_ms - healing->since_ms > healing->deadline_ms) {
		if (excuse)
			twr_eng_channel_fail(channel, excuse, 0);
		else
			twr_eng_give_up(channel);
	}
}

/* An end may be any time in coming, but one that has come and gone quiet is lost. */
static void keep_deadlines(struct twr_eng_channel *channel, u32 elapsed_ms, bool round)
{
	if (!channel->peer_nonce)
		return;
	if (twr_channel_healing(channel)) {
		keep_healing_deadline(channel, elapsed_ms, round);
	} else if (channel->state == TWR_CHANNEL_CONNECTING) {
		enum twr_fault excuse = peer_excuse(channel);

		if (excuse == TWR_FAULT_STOPPED)
			channel->met_ms += elapsed_ms;
		else if (channel->engine->clock_ms - channel->met_ms > TWR_ANSWER_MS)
			twr_eng_channel_fail(channel, excuse ? excuse : TWR_FAULT_NO_ANSWER, 0);
	}
}

static void tick(struct twr_eng_channel *channel, u32 elapsed_ms, bool round)
{
	if (channel->farewell)
		return;
	keep_deadlines(channel, elapsed_ms, round);
	if (channel->over)
		return;
	if (twr_channel_linked(channel)) {
		watch_rails(channel, elapsed_ms);
	} else {
		twr_eng_renew_if_ready(channel);
		if (round)
			twr_eng_send_offer(channel);
	}
	/* Holds run out, and notices get lost. */
	if (round && !channel->over && channel->first == channel->last)
		twr_eng_channel_review(channel);
}

void twr_eng_tick(struct twr_eng *engine, u64 now_ns)
{
	u64 elapsed_ms = now_ns / TWR_MS - engine->last_tick_ns / TWR_MS;
	bool round;

	if (elapsed_ms > TWR_LONGEST_TICK_MS)
		elapsed_ms = TWR_LONGEST_TICK_MS;
	engine->clock_ms += elapsed_ms;
	engine->last_tick_ns = now_ns;
	round = engine->clock_ms >= engine->next_round_ms;
	if (round)
		engine->next_round_ms = engine->clock_ms + TWR_ROUND_MS;

	twr_list_for_each(node, &engine->channels)
		tick(container_of(node, struct twr_eng_channel, node), elapsed_ms, round);
	if (round)
		twr_eng_cool_idle_rings(engine);
	if (round && engine->repeating)
		twr_eng_repeat_farewells(engine);
	engine->next_tick_ns = now_ns + (engine->asleep ? TWR_ROUND_MS : TWR_TICK_MS) * TWR_MS;
}
