// SPDX-License-Identifier: GPL-2.0
/* RoCE devices as they come and go. Which of them are used, and with whom, the daemon decides. */
#include "half.h"

#include <linux/device/driver.h>

#include "domain.h"
#include "netlink.h"
#include "ops.h"
#include "peer.h"
#include "poller.h"

/* Far longer than mlx5 needs, so that only another driver's probe can outlast it. */
#define TWR_PROBE_MS 5000

static struct twr_mod_half *halves[TWR_ENG_HALVES];
static struct ib_client client;

/* Every probe that was running at this time has ended. */
static ktime_t probed;
static DECLARE_WAIT_QUEUE_HEAD(probe_waiters);

/*
 * mlx5 calls add_device() in the middle of its probe, and oopses on a registration until that ends.
 * A probe that fails calls remove_device(), which therefore must never wait for this work.
 */
static void await_probes(struct work_struct *work)
{
	ktime_t now = ktime_get();

	wait_for_device_probe();
	/* Pairs with is_probed(): a registration sees all that the probe has set up. */
	smp_store_release(&probed, now);
	wake_up_all(&probe_waiters);
}

static DECLARE_WORK(probe_work, await_probes);

static bool is_probed(const struct twr_mod_half *half)
{
	/* Pairs with await_probes(). */
	return !ktime_before(smp_load_acquire(&probed), half->arrived);
}

int twr_half_await_driver(const struct twr_mod_half *half)
{
	s64 left_ms = TWR_PROBE_MS - ktime_ms_delta(ktime_get(), half->arrived);

	if (left_ms > 0 &&
	    wait_event_killable_timeout(probe_waiters, is_probed(half) || READ_ONCE(half->gone),
					msecs_to_jiffies(left_ms)) < 0)
		return -EINTR;
	return READ_ONCE(half->gone) ? -ENOLINK : 0;
}

static struct twr_mod_half *present(unsigned int index)
{
	return halves[index] && !halves[index]->gone ? halves[index] : NULL;
}

struct twr_mod_half *twr_half_at(unsigned int index)
{
	struct twr_mod_half *half;

	twr_engine_lock();
	half = present(index);
	twr_engine_unlock();
	return half;
}

struct twr_mod_half *twr_half_named(const char *name)
{
	for (int i = 0; i < TWR_ENG_HALVES; i++)
		if (present(i) && !strncmp(halves[i]->device->name, name, IB_DEVICE_NAME_MAX))
			return halves[i];
	return NULL;
}

/* A NIC takes seconds to give up on a write, and tells a receiver nothing. */
static void set_link(struct twr_mod_half *half, bool up, enum twr_fault fault)
{
	twr_engine_lock();
	half->down = !up;
	if (!up)
		twr_ops_half_failed(half, fault);
	twr_eng_paths_changed(&twr_engine);
	twr_engine_unlock_and_wake();
}

static void handle_event(struct ib_event_handler *handler, struct ib_event *event)
{
	struct twr_mod_half *half = container_of(handler, struct twr_mod_half, events);

	switch (event->event) {
	case IB_EVENT_DEVICE_FATAL:
		set_link(half, false, TWR_FAULT_RAIL_ERROR);
		break;
	case IB_EVENT_PORT_ACTIVE:
	case IB_EVENT_PORT_ERR:
		set_link(half, event->event == IB_EVENT_PORT_ACTIVE, TWR_FAULT_LINK_DOWN);
		break;
	case IB_EVENT_GID_CHANGE:
		break;
	default:
		return;
	}
	twr_netlink_half_event(TWR_EVENT_HALF_CHANGED, handler->device->name);
}

static int insert(struct twr_mod_half *half)
{
	int error = -ENOSPC;

	twr_engine_lock();
	for (int i = 0; i < TWR_ENG_HALVES && error; i++) {
		if (halves[i])
			continue;
		half->index = i;
		halves[i] = half;
		error = 0;
	}
	twr_engine_unlock();
	return error;
}

static int add_device(struct ib_device *device)
{
	struct twr_mod_half *half;

	if (!rdma_protocol_roce(device, TWR_PORT) || !device->ops.reg_user_mr)
		return -EOPNOTSUPP;
	half = kzalloc(sizeof(*half), GFP_KERNEL);
	if (!half)
		return -ENOMEM;
	half->device = device;
	half->arrived = ktime_get();
	if (insert(half)) {
		pr_warn("not using %s: there are %u devices already\n", device->name,
			TWR_ENG_HALVES);
		kfree(half);
		return -ENOSPC;
	}

	ib_set_client_data(device, &client, half);
	queue_work(system_long_wq, &probe_work);
	INIT_IB_EVENT_HANDLER(&half->events, device, handle_event);
	ib_register_event_handler(&half->events);
	twr_netlink_half_event(TWR_EVENT_HALF_ADDED, device->name);
	return 0;
}

/* The device goes when this returns, whoever still has a file open. */
static void remove_device(struct ib_device *device, void *data)
{
	struct twr_mod_half *half = data;

	ib_unregister_event_handler(&half->events);

	/* Channels move off it first, without waiting for any set-up call. */
	twr_engine_lock();
	WRITE_ONCE(half->gone, true);
	twr_peers_forget_half(half);
	twr_ops_half_failed(half, TWR_FAULT_NIC_REMOVED);
	twr_eng_paths_changed(&twr_engine);
	twr_engine_unlock_and_wake();

	wake_up_all(&probe_waiters);
	twr_domains_forget_half(half);
	twr_engine_lock();
	halves[half->index] = NULL;
	twr_engine_unlock();

	twr_netlink_half_event(TWR_EVENT_HALF_REMOVED, device->name);
	kfree(half);
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

int twr_halves_init(void)
{
	int error = ib_register_client(&client);

	/* A device may have been added before the failure. */
	if (error)
		cancel_work_sync(&probe_work);
	return error;
}

void twr_halves_exit(void)
{
	ib_unregister_client(&client);
	cancel_work_sync(&probe_work);
}
