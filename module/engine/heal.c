// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Epochs: giving up a channel's rails, and choosing the next. See docs/internals/protocol.md.
 *
 * Either end may begin an epoch, and the other follows. Each then states its paths once, and both
 * choose from the two statements by the same rule. Whatever changes after that begins another
 * epoch, so nothing is ever negotiated.
 */
#include "internal.h"

/* A rail that fails is held out this long, and twice as long each time that it does so again. */
#define TWR_HOLD_MS 2000U
#define TWR_HOLD_DOUBLINGS 5U
/* It is forgiven if it lasts this long after a hold. */
#define TWR_PROBATION_MS 60000U

/* New rails that fail as soon as they are made would otherwise keep the NIC's firmware busy. */
#define TWR_QUICK_ATTEMPTS 3U
#define TWR_ATTEMPT_MS 200U

/* Notices of a second rail go every round at first, and then every so many rounds. */
#define TWR_NOTICES 16U

struct twr_eng_paths twr_eng_channel_paths(const struct twr_eng_channel *channel)
{
	struct twr_eng_paths paths = { .usable = channel->engine->ops->usable(channel),
				       .failed = channel->healing.failed,
				       .detour = channel->detour.ready };

	for (int id = 0; id < TWR_PEER_RAILS; id++)
		if (channel->healing.holds[id].until_ms > channel->engine->clock_ms)
			paths.held |= 1U << id;
	return paths;
}

#define TWR_DETOUR (1U << TWR_DETOUR_RAIL)

/* A mask of the lowest rail on each half that both ends have. A detour beats only held ones. */
static u32 choose(struct twr_eng_paths ours, struct twr_eng_paths theirs)
{
	u32 common = ours.usable & theirs.usable, trusted = common & ~(ours.held | theirs.held);
	u32 rested = common & ~(ours.failed | theirs.failed);
	u32 pool = trusted ? trusted : rested ? rested : common;
	u32 a = pool & TWR_RAILS_HALF_A, b = pool & TWR_RAILS_HALF_B;

	if (!trusted && ours.detour && theirs.detour)
		return TWR_DETOUR;
	return (a & -a) | (b & -b);
}

static bool has_both_halves(u32 rails)
{
	return (rails & TWR_RAILS_HALF_A) && (rails & TWR_RAILS_HALF_B);
}

static u32 rails_made(const struct twr_eng_channel *channel)
{
	u32 rails = 0;

	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		if (channel->rails[side].id != TWR_NO_RAIL)
			rails |= 1U << channel->rails[side].id;
	return rails;
}

void twr_eng_give_up(struct twr_eng_channel *channel)
{
	const struct twr_eng_healing *healing = &channel->healing;
	u8 rail = channel->rails[channel->rails[0].id == TWR_NO_RAIL].id;

	if (healing->cause)
		twr_eng_channel_fail(channel, healing->cause, healing->cause_rail);
	else
		twr_eng_channel_fail(channel, TWR_FAULT_NO_PATH, rail);
}

void twr_eng_begin_epoch(struct twr_eng_channel *channel, u32 epoch)
{
	struct twr_eng_healing *healing = &channel->healing;

	if (!healing->deadline_ms || channel->farewell) {
		twr_eng_give_up(channel);
		return;
	}
	if (!twr_channel_healing(channel)) {
		healing->since_ms = channel->engine->clock_ms;
		healing->attempts = 0;
		healing->daemon_wait_ms = 0;
	}
	channel->blocked |= TWR_BLOCKED_HEALING;
	channel->epoch = epoch ? epoch : 1; /* to a detour, zero means none */
	channel->made = false;
	channel->offered = false;
	channel->connected = false;
	channel->peer_connected = false;
	channel->spoiled = true;
	healing->heard = false;
	healing->ours = twr_eng_channel_paths(channel);
	if (!channel->asked)
		twr_eng_channel_halt(channel);
	twr_eng_send_offer(channel);
}

void twr_eng_renew_if_ready(struct twr_eng_channel *channel)
{
	struct twr_eng_healing *healing = &channel->healing;
	u32 rails = choose(healing->ours, healing->theirs);
	u64 now = channel->engine->clock_ms;

	if (channel->spoiled && healing->heard && !rails)
		twr_eng_detour_alert(channel);
	if (!channel->spoiled || channel->asked || channel->stopping || channel->farewell ||
	    !healing->heard || !rails)
		return;
	if (healing->attempts >= TWR_QUICK_ATTEMPTS && now - healing->made_ms < TWR_ATTEMPT_MS)
		return;
	healing->attempts++;
	healing->failed = 0;
	healing->made_ms = now;

	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		channel->rails[side].id = TWR_NO_RAIL;
	for (int id = 0; id < TWR_PEER_RAILS; id++)
		if (rails & 1U << id)
			channel->rails[id & 1].id = id;
	twr_eng_set_rails_in_use(channel);
	if (rails == TWR_DETOUR)
		twr_eng_detour_begin(channel);
	twr_eng_detour_alert(channel);
	channel->spoiled = false;
	channel->halted = false;
	channel->asked = true;
	channel->engine->ops->renew(channel);
}

bool twr_eng_backend_answered(struct twr_eng_channel *channel)
{
	if (channel->over || !channel->asked)
		return false;
	channel->asked = false;
	if (!channel->spoiled)
		return true;
	twr_eng_channel_halt(channel);
	twr_eng_renew_if_ready(channel);
	return false;
}

void twr_eng_channel_renewed(struct twr_eng_channel *channel)
{
	struct twr_eng_detour *detour = &channel->detour;

	/* The fence is whole only when the process, too, writes nothing of an older epoch. */
	detour->fencing = channel->asked && detour->seen != detour->epoch;
	if (detour->fencing || !twr_eng_backend_answered(channel))
		return;
	if (detour->epoch) {
		channel->first = &detour->rail;
		channel->last = &detour->rail;
	}
	channel->made = true;
	twr_eng_send_offer(channel);
	twr_eng_connect_if_ready(channel);
}

void twr_eng_hold_rail(struct twr_eng_rail *rail)
{
	struct twr_eng_hold *hold = &rail->channel->healing.holds[rail->id];
	u64 now = rail->channel->engine->clock_ms;

	if (!hold->until_ms || now > hold->until_ms + TWR_PROBATION_MS)
		hold->doublings = 0;
	else if (now >= hold->until_ms && hold->doublings < TWR_HOLD_DOUBLINGS)
		hold->doublings++;
	hold->until_ms = now + (TWR_HOLD_MS << hold->doublings);
	rail->channel->healing.failed |= 1U << rail->id;
}

/* What this node can see for itself says more than a write that failed, which may be its echo. */
static int weight(enum twr_fault fault)
{
	return fault == TWR_FAULT_NIC_REMOVED ? 3 : fault == TWR_FAULT_LINK_DOWN ? 2 : !!fault;
}

void twr_eng_rail_failed(struct twr_eng_rail *rail, enum twr_fault fault)
{
	struct twr_eng_channel *channel = rail->channel;
	struct twr_eng_healing *healing = &channel->healing;

	if (channel->over || rail->id == TWR_NO_RAIL)
		return;
	if (rail->id == TWR_DETOUR_RAIL) {
		if (!channel->spoiled)
			twr_eng_begin_epoch(channel, channel->epoch + 1);
		return;
	}
	if (weight(fault) >= weight(healing->cause)) {
		healing->cause = fault;
		healing->cause_rail = rail->id;
	}
	if (channel->spoiled)
		return;
	if (rail->counters)
		rail->counters->errors++;
	if (channel->engine->ops->failed)
		channel->engine->ops->failed(rail, fault);
	twr_eng_hold_rail(rail);
	twr_eng_begin_epoch(channel, channel->epoch + 1);
}

static bool could_gain_a_rail(const struct twr_eng_channel *channel)
{
	return channel->healing.deadline_ms && channel->state == TWR_CHANNEL_OPEN &&
	       channel->first == channel->last && !twr_channel_healing(channel) &&
	       !channel->farewell;
}

/* A rail that is held out is never worth stopping for. */
static bool is_gain(const struct twr_eng_channel *channel, struct twr_eng_paths ours,
		    struct twr_eng_paths theirs)
{
	u32 rails = choose(ours, theirs) & ~(ours.held | theirs.held);

	return twr_channel_detoured(channel) ? rails & ~TWR_DETOUR : has_both_halves(rails);
}

/* Traffic stops for a second rail only when both ends are known to have one. */
void twr_eng_receive_notice(struct twr_eng_channel *channel, struct twr_eng_paths theirs)
{
	if (could_gain_a_rail(channel) && is_gain(channel, twr_eng_channel_paths(channel), theirs))
		twr_eng_begin_epoch(channel, channel->epoch + 1);
}

static bool wants_other_rails(const struct twr_eng_channel *channel, struct twr_eng_paths paths)
{
	if (channel->spoiled)
		return paths.usable != channel->healing.ours.usable ||
		       paths.detour != channel->healing.ours.detour;
	/* A rail that has lost its proof may still work, and is kept if there is no other. */
	return paths.usable && (rails_made(channel) & ~paths.usable);
}

void twr_eng_channel_review(struct twr_eng_channel *channel)
{
	struct twr_eng_healing *healing = &channel->healing;
	struct twr_eng_paths paths;

	if (!healing->deadline_ms || channel->farewell)
		return;
	paths = twr_eng_channel_paths(channel);
	if (wants_other_rails(channel, paths)) {
		twr_eng_begin_epoch(channel, channel->epoch + 1);
	} else if (!could_gain_a_rail(channel) || !is_gain(channel, paths, paths)) {
		healing->notices = 0;
	} else {
		if (healing->notices < TWR_NOTICES || !(healing->notices % TWR_NOTICES))
			twr_eng_send_notice(channel, paths);
		healing->notices++;
	}
}

void twr_eng_paths_changed(struct twr_eng *engine)
{
	twr_list_for_each(node, &engine->channels)
		twr_eng_channel_review(container_of(node, struct twr_eng_channel, node));
}
