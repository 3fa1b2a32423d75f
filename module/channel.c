// SPDX-License-Identifier: GPL-2.0
/* The calls on channels. What the engine asks of their rails is in ops.c. */
#include "channel.h"

#include <linux/module.h>
#include <linux/random.h>

#include "netlink.h"
#include "ops.h"
#include "peer.h"
#include "poller.h"
#include "quota.h"
#include "region.h"

/* How long a close waits for its goodbye to be acknowledged. */
#define TWR_CLOSE_MS 2000

static unsigned int heal_ms = TWR_HEAL_MS;
module_param(heal_ms, uint, 0644);
MODULE_PARM_DESC(heal_ms, "how long a new channel may be without a path; 0 turns healing off");

/* The engine has removed the channel, or never had it. */
static void release(struct twr_mod_channel *channel)
{
	cancel_work_sync(&channel->work);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		twr_rail_close(&channel->rails[side]);
	twr_quota_return(channel->domain->user, TWR_KIND_CHANNEL, 0);
	mutex_destroy(&channel->lock);
	kvfree(channel);
}

/* -EAGAIN if a rail is on a half where the regions have no keys. */
static int choose_rails(struct twr_mod_channel *channel, const struct twr_ioc_open *arg)
{
	struct twr_mod_peer *peer =
		arg->peer_id ? twr_peer_find(arg->peer_id) : twr_peer_named(arg->peer);
	u32 usable;

	if (!twr_netlink_attached())
		return -ENOTCONN;
	if (!peer)
		return -EHOSTUNREACH;
	usable = twr_peer_usable(peer, ~0UL, arg->flags & TWR_OPEN_UNPROVED) & channel->allowed;
	if (!usable && !(arg->flags & TWR_OPEN_DETOUR))
		return -ENETDOWN;
	channel->eng.peer = peer->id;
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		u32 ids = usable & (side ? TWR_RAILS_HALF_B : TWR_RAILS_HALF_A);
		struct twr_mod_path *path = &channel->paths[side];

		channel->eng.rails[side].id = ids ? __ffs(ids) : TWR_NO_RAIL;
		*path = ids ? peer->paths[__ffs(ids)] : (struct twr_mod_path){};
		if (ids && !test_bit(path->half->index, &channel->domain->halves_ready))
			return -EAGAIN;
	}
	return 0;
}

static int open_rails(struct twr_mod_channel *channel, const struct twr_ioc_open *arg)
{
	int error, register_error;

	do {
		register_error = twr_regions_reregister(channel->domain);
		twr_engine_lock();
		error = choose_rails(channel, arg);
		twr_engine_unlock();
	} while (error == -EAGAIN && !register_error);
	if (error)
		return error == -EAGAIN ? register_error : error;

	for (int side = 0; side < TWR_CHANNEL_RAILS && !error; side++) {
		const struct twr_mod_path *path = &channel->paths[side];

		if (path->half)
			error = twr_rail_open(&channel->rails[side], path,
					      channel->domain->pds[path->half->index]);
	}
	return error;
}

/* The peer may have gone while the rails were being opened. */
static int give_to_engine(struct twr_mod_channel *channel, struct twr_ioc_open *arg)
{
	int error;

	channel->peer = twr_peer_find(channel->eng.peer);
	if (!channel->peer)
		return -EHOSTUNREACH;
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		if (channel->rails[side].qp)
			twr_ops_present_rail(channel, side);
	twr_engine.heal_ms = READ_ONCE(heal_ms);
	error = twr_eng_channel_open(&channel->domain->eng, &channel->eng, arg);
	if (!error)
		twr_peer_add_channel(channel);
	return error;
}

int twr_channel_open(struct twr_mod_domain *domain, struct twr_ioc_open *arg)
{
	struct twr_mod_channel *channel;
	int error;

	error = twr_eng_channel_check(arg);
	if (error)
		return error;
	if ((arg->flags & TWR_OPEN_UNPROVED) && !capable(CAP_NET_ADMIN))
		return -EPERM;
	channel = kvzalloc(sizeof(*channel), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!channel)
		return -ENOMEM;
	error = twr_quota_charge(domain->user, TWR_KIND_CHANNEL, 0);
	if (error) {
		kvfree(channel);
		return error;
	}
	channel->domain = domain;
	channel->eng.nonce = get_random_u64() | 1;
	channel->allowed = arg->rails ?: ~0U;
	twr_ops_init_channel(channel);

	error = open_rails(channel, arg);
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

int twr_channel_export(struct twr_mod_domain *domain, const struct twr_ioc_export *arg)
{
	struct twr_eng_channel *eng;
	int error;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, arg->channel);
	error = eng ? twr_eng_channel_export(eng, arg) : -EBADF;
	twr_engine_unlock_and_wake();
	return error;
}

int twr_channel_detour(struct twr_mod_domain *domain, struct twr_ioc_detour *arg)
{
	struct twr_eng_channel *eng;
	int error;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, arg->channel);
	error = eng ? twr_eng_channel_detour(eng, arg) : -EBADF;
	twr_engine_unlock_and_wake();
	return error;
}

static int check_wait(struct twr_mod_domain *domain, void *data)
{
	struct twr_ioc_wait *arg = data;
	struct twr_eng_channel *eng = twr_eng_channel_find(&domain->eng, arg->channel);

	return eng ? twr_eng_channel_wait(eng, arg) : -EBADF;
}

int twr_channel_wait(struct twr_mod_domain *domain, struct twr_ioc_wait *arg)
{
	return twr_domain_wait(domain, check_wait, arg, arg->timeout_ms, TASK_INTERRUPTIBLE);
}

int twr_channel_query(struct twr_mod_domain *domain, struct twr_ioc_query *arg)
{
	struct twr_eng_channel *eng;
	int error;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, arg->channel);
	error = eng ? twr_eng_channel_query(eng, arg) : -EBADF;
	for (int side = 0; side < TWR_CHANNEL_RAILS && !error; side++)
		strscpy(arg->rails[side].device, twr_channel_of(eng)->devices[side],
			sizeof(arg->rails[side].device));
	twr_engine_unlock();
	return error;
}

/* The domain is locked. */
static int remove_handle(struct twr_mod_domain *domain, u32 handle)
{
	struct twr_mod_channel *channel;
	struct twr_eng_channel *eng;

	twr_engine_lock();
	eng = twr_eng_channel_find(&domain->eng, handle);
	if (eng)
		twr_eng_channel_stop(eng);
	twr_engine_unlock_and_wake();
	if (!eng)
		return -EBADF;

	channel = twr_channel_of(eng);
	flush_work(&channel->work);
	twr_engine_lock();
	twr_eng_channel_remove(eng);
	twr_engine_unlock_and_wake();
	list_del(&channel->node);
	release(channel);
	return 0;
}

static int check_left(struct twr_mod_domain *domain, void *handle)
{
	struct twr_eng_channel *eng = twr_eng_channel_find(&domain->eng, *(u32 *)handle);

	return eng && !twr_eng_channel_left(eng) ? -EAGAIN : 0;
}

int twr_channel_close(struct twr_mod_domain *domain, struct twr_ioc_close *arg)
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

static int check_all_left(struct twr_mod_domain *domain, void *unused)
{
	struct twr_mod_channel *channel;

	list_for_each_entry(channel, &domain->channels, node)
		if (!twr_eng_channel_left(&channel->eng))
			return -EAGAIN;
	return 0;
}

void twr_channels_abandon(struct twr_mod_domain *domain, unsigned int timeout_ms)
{
	struct twr_mod_channel *channel, *next;

	if (list_empty(&domain->channels))
		return;
	twr_engine_lock();
	twr_eng_domain_abandon(&domain->eng);
	twr_engine_unlock_and_wake();

	twr_domain_wait(domain, check_all_left, NULL, timeout_ms, TASK_UNINTERRUPTIBLE);
	list_for_each_entry_safe(channel, next, &domain->channels, node)
		remove_handle(domain, channel->eng.handle);
}
