// SPDX-License-Identifier: GPL-2.0
/* Channels: the engine's channel, and the rails that carry it. */
#include "channel.h"

#include <linux/random.h>
#include <linux/workqueue.h>

#include "netlink.h"
#include "peer.h"
#include "poller.h"
#include "quota.h"
#include "region.h"

/* How long a close waits for its goodbye to be acknowledged. */
#define TWR_CLOSE_MS 2000

struct twr_channel {
	struct twr_eng_channel eng;
	struct twr_domain *domain;
	struct list_head node;
	struct work_struct connect, halt;
	struct twr_rail rails[TWR_CHANNEL_RAILS];
};

static struct twr_channel *to_channel(struct twr_eng_channel *eng)
{
	return container_of(eng, struct twr_channel, eng);
}

static struct twr_rail *to_rail(struct twr_eng_rail *eng)
{
	return &to_channel(eng->channel)->rails[eng->id & 1];
}

static int op_post(struct twr_eng_rail *rail, const struct twr_wr *chain, unsigned int count)
{
	return twr_rail_post(to_rail(rail), chain, count);
}

static int op_poll(struct twr_eng_rail *rail)
{
	return twr_rail_poll(to_rail(rail));
}

/* Firmware commands take milliseconds, which the poller cannot spare. */
static void op_connect(struct twr_eng_channel *eng)
{
	queue_work(system_long_wq, &to_channel(eng)->connect);
}

/* So every other job waits only for a rail that is cut off in the middle of a put. */
static bool op_halt(struct twr_eng_channel *eng)
{
	twr_for_each_rail(rail, eng)
		if (twr_eng_rail_reads_sources(rail))
			twr_rail_halt(to_rail(rail));
	queue_work(system_long_wq, &to_channel(eng)->halt);
	return true;
}

static void op_control(struct twr_eng_channel *eng, const void *message, size_t length)
{
	twr_netlink_control(eng->peer, message, length);
}

static void op_changed(struct twr_eng_channel *eng)
{
	/* The engine calls this once, at most, for a channel that a rail has ended. */
	if (eng->fault == TWR_FAULT_RAIL_TIMEOUT || eng->fault == TWR_FAULT_RAIL_ERROR)
		twr_netlink_rail_failed(eng->peer, eng->reason, eng->fault);
	wake_up_all(&to_channel(eng)->domain->waiters);
}

const struct twr_eng_ops twr_channel_ops = {
	.post = op_post,
	.poll = op_poll,
	.connect = op_connect,
	.halt = op_halt,
	.control = op_control,
	.changed = op_changed,
	.read = twr_region_read,
};

/* Needs no lock: the far endpoints no longer change, and close_rails() waits for it. */
static void connect_rails(struct work_struct *work)
{
	struct twr_channel *channel = container_of(work, struct twr_channel, connect);
	struct twr_eng_rail *failed = NULL;

	twr_for_each_rail(rail, &channel->eng)
		if (!failed && twr_rail_connect(to_rail(rail)))
			failed = rail;

	twr_engine_lock();
	if (failed)
		twr_eng_rail_failed(failed, TWR_FAULT_RAIL_ERROR);
	else
		twr_eng_channel_connected(&channel->eng);
	twr_engine_unlock_and_wake();
}

/* A queue pair that still acknowledged liveness writes would hide the end from the peer. */
static void halt_rails(struct work_struct *work)
{
	struct twr_channel *channel = container_of(work, struct twr_channel, halt);

	flush_work(&channel->connect);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		twr_rail_halt(&channel->rails[side]);
}

/* The channel has ended, or was never given to the engine. */
static void close_rails(struct twr_channel *channel)
{
	cancel_work_sync(&channel->halt);
	cancel_work_sync(&channel->connect);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		twr_rail_close(&channel->rails[side]);
}

static void release(struct twr_channel *channel)
{
	close_rails(channel);
	twr_quota_return(channel->domain->user, TWR_KIND_CHANNEL, 0);
	kvfree(channel);
}

static int choose_rails(struct twr_channel *channel, const struct twr_ioc_open *arg)
{
	struct twr_peer *peer = twr_peer_named(arg->peer);
	int error = -ENETDOWN;

	if (!twr_netlink_attached())
		return -ENOTCONN;
	if (!peer)
		return -EHOSTUNREACH;
	channel->eng.peer = peer->id;
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		u8 id = twr_peer_choose_rail(peer, side, arg);

		channel->eng.rails[side].id = id;
		channel->rails[side].eng = &channel->eng.rails[side];
		if (id == TWR_NO_RAIL)
			continue;
		channel->rails[side].path = peer->paths[id];
		error = 0;
	}
	return error;
}

static int open_rails(struct twr_channel *channel)
{
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct twr_rail *rail = &channel->rails[side];
		struct ib_pd *pd;
		int error;

		if (!rail->path.half)
			continue;
		pd = twr_domain_pd(channel->domain, rail->path.half);
		if (IS_ERR(pd))
			return PTR_ERR(pd);
		error = twr_regions_use_half(channel->domain, rail->path.half);
		if (!error)
			error = twr_rail_open(rail, pd);
		if (error)
			return error;
	}
	return 0;
}

/* The peer may have gone while the rails were being opened. */
static int give_to_engine(struct twr_channel *channel, struct twr_ioc_open *arg)
{
	struct twr_peer *peer = twr_peer_find(channel->eng.peer);

	if (!peer)
		return -EHOSTUNREACH;
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct twr_eng_rail *rail = &channel->eng.rails[side];

		if (rail->id != TWR_NO_RAIL)
			rail->counters = &peer->counters[rail->id];
	}
	return twr_eng_channel_open(&channel->domain->eng, &channel->eng, arg);
}

int twr_channel_open(struct twr_domain *domain, struct twr_ioc_open *arg)
{
	struct twr_channel *channel;
	int error;

	error = twr_eng_channel_check(arg);
	if (error)
		return error;
	if ((arg->flags & TWR_OPEN_UNPROVED) && !capable(CAP_NET_ADMIN))
		return -EPERM;
	channel = kvzalloc(sizeof(*channel), GFP_KERNEL_ACCOUNT);
	if (!channel)
		return -ENOMEM;
	error = twr_quota_charge(domain->user, TWR_KIND_CHANNEL, 0);
	if (error) {
		kvfree(channel);
		return error;
	}
	channel->domain = domain;
	channel->eng.nonce = get_random_u64() | 1;
	INIT_WORK(&channel->connect, connect_rails);
	INIT_WORK(&channel->halt, halt_rails);

	twr_engine_lock();
	error = choose_rails(channel, arg);
	twr_engine_unlock();
	if (!error)
		error = open_rails(channel);
	if (!error) {
		twr_engine_lock();
		error = give_to_engine(channel, arg);
		twr_engine_unlock_and_wake();
	}
	if (error) {
		release(channel);
		return error;
	}
	list_add(&channel->node, &domain->channels);
	return 0;
}

int twr_channel_export(struct twr_domain *domain, const struct twr_ioc_export *arg)
{
	struct twr_eng_channel *eng;
	int error;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, arg->channel);
	error = eng ? twr_eng_channel_export(eng, arg) : -EBADF;
	twr_engine_unlock_and_wake();
	return error;
}

static int check_wait(struct twr_domain *domain, void *data)
{
	struct twr_ioc_wait *arg = data;
	struct twr_eng_channel *eng = twr_eng_channel_find(&domain->eng, arg->channel);

	return eng ? twr_eng_channel_wait(eng, arg) : -EBADF;
}

int twr_channel_wait(struct twr_domain *domain, struct twr_ioc_wait *arg)
{
	return twr_domain_wait(domain, check_wait, arg, arg->timeout_ms, TASK_INTERRUPTIBLE);
}

int twr_channel_query(struct twr_domain *domain, struct twr_ioc_query *arg)
{
	struct twr_eng_channel *eng;
	int error;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, arg->channel);
	error = eng ? twr_eng_channel_query(eng, arg) : -EBADF;
	for (int side = 0; side < TWR_CHANNEL_RAILS && !error; side++)
		strscpy(arg->rails[side].device, to_channel(eng)->rails[side].device_name,
			sizeof(arg->rails[side].device));
	twr_engine_unlock();
	return error;
}

/* The domain is locked. */
static int remove_handle(struct twr_domain *domain, u32 handle)
{
	struct twr_eng_channel *eng;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, handle);
	if (eng)
		twr_eng_channel_remove(eng);
	twr_engine_unlock_and_wake();
	if (!eng)
		return -EBADF;
	list_del(&to_channel(eng)->node);
	release(to_channel(eng));
	return 0;
}

static int check_left(struct twr_domain *domain, void *handle)
{
	struct twr_eng_channel *eng = twr_eng_channel_find(&domain->eng, *(u32 *)handle);

	return eng && !twr_eng_channel_left(eng) ? -EAGAIN : 0;
}

int twr_channel_close(struct twr_domain *domain, struct twr_ioc_close *arg)
{
	struct twr_eng_channel *eng;
	int error;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, arg->channel);
	error = eng ? twr_eng_channel_close(eng, arg) : -EBADF;
	twr_engine_unlock_and_wake();
	if (error)
		return error;

	twr_domain_wait(domain, check_left, &arg->channel, TWR_CLOSE_MS, TASK_KILLABLE);
	error = twr_domain_lock(domain);
	if (error)
		return error;
	error = remove_handle(domain, arg->channel);
	twr_domain_unlock(domain);
	return error;
}

static int check_all_left(struct twr_domain *domain, void *unused)
{
	struct twr_channel *channel;

	list_for_each_entry(channel, &domain->channels, node)
		if (!twr_eng_channel_left(&channel->eng))
			return -EAGAIN;
	return 0;
}

void twr_channels_abandon(struct twr_domain *domain, unsigned int timeout_ms)
{
	struct twr_channel *channel, *next;

	if (list_empty(&domain->channels))
		return;
	twr_engine_lock();
	list_for_each_entry(channel, &domain->channels, node)
		twr_eng_channel_abandon(&channel->eng);
	twr_engine_unlock_and_wake();

	twr_domain_wait(domain, check_all_left, NULL, timeout_ms, TASK_UNINTERRUPTIBLE);
	list_for_each_entry_safe(channel, next, &domain->channels, node)
		remove_handle(domain, channel->eng.handle);
}

void twr_channels_forget_half(struct twr_domain *domain, const struct twr_half *half)
{
	struct twr_channel *channel;

	list_for_each_entry(channel, &domain->channels, node) {
		for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
			struct twr_rail *rail = &channel->rails[side];

			if (!rail->qp || rail->path.half != half)
				continue;
			twr_engine_lock();
			twr_eng_channel_fail(&channel->eng, TWR_FAULT_NIC_REMOVED, rail->eng->id);
			twr_engine_unlock_and_wake();
			close_rails(channel);
		}
	}
}
