// SPDX-License-Identifier: GPL-2.0
/*
 * Between the engine and a channel's rails, both ways. A command to the NIC's firmware takes
 * milliseconds, which the poller cannot spare, so each is work for the channel's worker.
 */
#include "ops.h"

#include "reregister.h"
#include "netlink.h"
#include "peer.h"
#include "poller.h"
#include "quota.h"
#include "region.h"

/* In the order in which they are done. */
enum what {
	WORK_HALT = 1,
	WORK_RENEW = 2,
	WORK_CONNECT = 4,
};

static struct workqueue_struct *workers;

static struct twr_mod_rail *rail_of(const struct twr_eng_rail *eng)
{
	return &twr_channel_of(eng->channel)->rails[twr_eng_rail_side(eng)];
}

static void ask(struct twr_mod_channel *channel, enum what what)
{
	channel->pending |= what;
	queue_work(workers, &channel->work);
}

static int op_post(struct twr_eng_rail *rail, const struct twr_wr *chain, unsigned int count)
{
	return twr_rail_post(rail_of(rail), chain, count);
}

static int op_poll(struct twr_eng_rail *rail)
{
	return twr_rail_poll(rail_of(rail));
}

static void op_connect(struct twr_eng_channel *eng)
{
	ask(twr_channel_of(eng), WORK_CONNECT);
}

static bool op_halt(struct twr_eng_channel *eng)
{
	struct twr_mod_channel *channel = twr_channel_of(eng);
	bool reading = false;

	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		channel->rails[side].listening = false;
		reading |= twr_eng_rail_reads_sources(&eng->rails[side]);
	}
	channel->pending = 0;
	ask(channel, WORK_HALT);
	return !reading;
}

static void op_answer(struct twr_eng *engine, u64 peer, const void *message, size_t length)
{
	twr_netlink_control(peer, message, length);
}

static void op_control(struct twr_eng_channel *eng, const void *message, size_t length)
{
	if (twr_quota_may_speak(twr_channel_of(eng)->domain->user))
		twr_netlink_control(eng->peer, message, length);
}

static void op_changed(struct twr_eng_channel *eng)
{
	struct twr_mod_channel *channel = twr_channel_of(eng);

	if (TWR_STATUS_ENDED(eng->state))
		twr_peer_drop_channel(channel);
	wake_up_all(&channel->domain->waiters);
}

static u32 op_usable(const struct twr_eng_channel *eng)
{
	const struct twr_mod_channel *channel = twr_channel_of(eng);

	return twr_peer_usable(channel->peer, channel->domain->halves_ready, false) &
	       channel->allowed;
}

/* The engine chose from what was usable when the epoch began. */
static void op_renew(struct twr_eng_channel *eng)
{
	struct twr_mod_channel *channel = twr_channel_of(eng);
	u32 usable = op_usable(eng);

	memset(channel->paths, 0, sizeof(channel->paths));
	twr_for_each_rail(rail, eng) {
		rail->counters = &channel->peer->counters[rail->id];
		if (usable & BIT(rail->id))
			channel->paths[rail->id & 1] = channel->peer->paths[rail->id];
	}
	ask(channel, WORK_RENEW);
}

/* The daemon hears of links and devices for itself. */
static void op_failed(struct twr_eng_rail *rail, enum twr_fault fault)
{
	if (fault == TWR_FAULT_RAIL_TIMEOUT || fault == TWR_FAULT_RAIL_ERROR)
		twr_netlink_rail_failed(rail->channel->peer, rail->id, fault);
}

static enum twr_fault op_excuse(const struct twr_eng_channel *eng)
{
	if (!twr_netlink_attached())
		return TWR_FAULT_NO_DAEMON;
	if (!op_usable(eng) && twr_reregistration_is_behind(twr_channel_of(eng)->domain))
		return TWR_FAULT_STOPPED;
	return TWR_FAULT_NONE;
}

const struct twr_eng_ops twr_ops = {
	.post = op_post,
	.poll = op_poll,
	.connect = op_connect,
	.halt = op_halt,
	.control = op_control,
	.changed = op_changed,
	.map = twr_region_map_page,
	.usable = op_usable,
	.renew = op_renew,
	.answer = op_answer,
	.failed = op_failed,
	.excuse = op_excuse,
};

/* The worker */

void twr_ops_present_rail(struct twr_mod_channel *channel, int side)
{
	struct twr_mod_rail *rail = &channel->rails[side];

	rail->eng->half = rail->path.half->index;
	rail->eng->local.qpn = rail->qp->qp_num;
	rail->eng->local.psn = rail->psn;
	rail->eng->counters = &channel->peer->counters[rail->eng->id];
	rail->listening = true;
	strscpy(channel->devices[side], rail->qp->device->name, sizeof(channel->devices[side]));
	channel->named_rails[side] = rail->eng->id;
}

/* A queue pair that still acknowledged liveness writes would hide the fault from the peer. */
static void halt_rails(struct twr_mod_channel *channel)
{
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		twr_rail_halt(&channel->rails[side]);
	twr_engine_lock();
	twr_eng_channel_halted(&channel->eng);
	twr_engine_unlock_and_wake();
}

/* The halves of @paths, and their PDs, stay for as long as the channel is locked. */
static void renew_rails(struct twr_mod_channel *channel, const struct twr_mod_path *paths)
{
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		twr_rail_close(&channel->rails[side]);
		if (paths[side].half)
			twr_rail_open(&channel->rails[side], &paths[side],
				      channel->domain->pds[paths[side].half->index]);
	}

	twr_engine_lock();
	for (int side = 0; side < TWR_CHANNEL_RAILS && !channel->eng.over; side++) {
		if (channel->rails[side].qp) {
			twr_ops_present_rail(channel, side);
		} else {
			if (channel->named_rails[side] != channel->eng.rails[side].id)
				channel->devices[side][0] = '\0';
			twr_eng_rail_failed(&channel->eng.rails[side], TWR_FAULT_RAIL_ERROR);
		}
	}
	twr_eng_channel_renewed(&channel->eng);
	twr_engine_unlock_and_wake();
}

/* The rails in use and their far endpoints do not change until this has answered. */
static void connect_rails(struct twr_mod_channel *channel)
{
	struct twr_eng_rail *failed = NULL;

	twr_for_each_rail(rail, &channel->eng)
		if (!failed && twr_rail_connect(rail_of(rail)))
			failed = rail;

	twr_engine_lock();
	if (failed)
		twr_eng_rail_failed(failed, TWR_FAULT_RAIL_ERROR);
	twr_eng_channel_connected(&channel->eng);
	twr_engine_unlock_and_wake();
}

static void do_pending(struct work_struct *work)
{
	struct twr_mod_channel *channel = container_of(work, struct twr_mod_channel, work);
	struct twr_mod_path paths[TWR_CHANNEL_RAILS];
	unsigned int pending;

	mutex_lock(&channel->lock);
	twr_engine_lock();
	pending = channel->pending;
	channel->pending = 0;
	memcpy(paths, channel->paths, sizeof(paths));
	twr_engine_unlock();

	if (pending & WORK_HALT)
		halt_rails(channel);
	if (pending & WORK_RENEW)
		renew_rails(channel, paths);
	if (pending & WORK_CONNECT)
		connect_rails(channel);
	mutex_unlock(&channel->lock);
}

void twr_ops_init_channel(struct twr_mod_channel *channel)
{
	INIT_WORK(&channel->work, do_pending);
	INIT_LIST_HEAD(&channel->peer_node);
	mutex_init(&channel->lock);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		channel->rails[side].eng = &channel->eng.rails[side];
}

/* What happens to paths */

static bool same_path(const struct twr_mod_path *a, const struct twr_mod_path *b)
{
	return a->half == b->half && a->gid_index == b->gid_index && a->mtu == b->mtu &&
	       !memcmp(&a->remote_gid, &b->remote_gid, sizeof(a->remote_gid)) &&
	       !memcmp(a->remote_mac, b->remote_mac, ETH_ALEN);
}

void twr_ops_path_changed(struct twr_mod_peer *peer, u8 id)
{
	const struct twr_mod_path *path = &peer->paths[id];

	twr_list_for_each(node, &twr_engine.channels) {
		struct twr_eng_channel *eng = container_of(node, struct twr_eng_channel, node);
		struct twr_eng_rail *rail = &eng->rails[id & 1];

		if (eng->peer == peer->id && rail->id == id && eng->healing.deadline_ms &&
		    !eng->spoiled && path->half && path->proved &&
		    !same_path(path, &twr_channel_of(eng)->paths[id & 1]))
			twr_eng_rail_failed(rail, TWR_FAULT_RAIL_ERROR);
	}
	twr_eng_paths_changed(&twr_engine);
}

static void fail_rails_on(struct twr_mod_channel *channel, const struct twr_mod_half *half,
			  enum twr_fault fault)
{
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		if (channel->paths[side].half != half)
			continue;
		if (half->gone)
			channel->paths[side].half = NULL;
		twr_eng_rail_failed(&channel->eng.rails[side], fault);
	}
}

void twr_ops_half_failed(const struct twr_mod_half *half, enum twr_fault fault)
{
	twr_list_for_each(node, &twr_engine.channels)
		fail_rails_on(twr_channel_of(container_of(node, struct twr_eng_channel, node)),
			      half, fault);
}

void twr_ops_forget_half(struct twr_mod_domain *domain, const struct twr_mod_half *half)
{
	struct twr_mod_channel *channel;

	list_for_each_entry(channel, &domain->channels, node) {
		mutex_lock(&channel->lock);
		for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
			struct twr_mod_rail *rail = &channel->rails[side];
			bool there = rail->qp && rail->path.half == half;

			/* It may have been in the middle of its open when the others were failed. */
			twr_engine_lock();
			fail_rails_on(channel, half, TWR_FAULT_NIC_REMOVED);
			rail->listening &= !there;
			twr_engine_unlock_and_wake();
			if (there)
				twr_rail_close(rail);
		}
		mutex_unlock(&channel->lock);
	}
}

int twr_ops_init(void)
{
	workers = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND, 0);
	return workers ? 0 : -ENOMEM;
}

void twr_ops_exit(void)
{
	destroy_workqueue(workers);
}
