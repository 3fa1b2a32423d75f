// SPDX-License-Identifier: GPL-2.0
/*
 * Each process lends a thread that registers its regions again on a NIC that has come back.
 * Its other threads may be replaying GPU graphs or sitting in NCCL, and make no call for hours.
 */
#include "reregister.h"

#include <linux/sched/signal.h>

#include "peer.h"
#include "poller.h"
#include "region.h"

#define TWR_REREGISTER_RETRY_MS 1000

static DECLARE_WAIT_QUEUE_HEAD(threads);
static unsigned int wakes = 1; /* changed under the engine lock */

void twr_reregistration_wake(void)
{
	WRITE_ONCE(wakes, wakes + 1);
	wake_up_all(&threads);
}

bool twr_reregistration_is_behind(const struct twr_mod_domain *domain)
{
	unsigned int seen = READ_ONCE(domain->reregistration_wakes);

	return seen && seen != wakes && !READ_ONCE(domain->reregistration_stopped);
}

static int reregister_once(struct twr_mod_domain *domain)
{
	int error = twr_domain_lock(domain);

	if (error)
		return error;
	if (!list_empty(&domain->channels))
		error = twr_regions_reregister(domain);
	twr_domain_unlock(domain);
	return error;
}

int twr_reregister(struct twr_mod_domain *domain, const struct twr_ioc_mend *arg)
{
	if ((arg->flags & ~TWR_MEND_STOP) || arg->reserved)
		return -EINVAL;
	if (arg->flags) {
		WRITE_ONCE(domain->reregistration_stopped, true);
		wake_up_all(&threads);
	}
	while (!READ_ONCE(domain->reregistration_stopped)) {
		unsigned int seen = READ_ONCE(wakes);
		int error = reregister_once(domain);
		long timeout =
			error ? msecs_to_jiffies(TWR_REREGISTER_RETRY_MS) : MAX_SCHEDULE_TIMEOUT;

		WRITE_ONCE(domain->reregistration_wakes, seen);
		if (READ_ONCE(domain->shut))
			return -ENODEV;
		if (error == -EDQUOT)
			pr_info_ratelimited(
				"%s[%d] cannot use a half: its memlock limit is reached\n",
				current->comm, task_tgid_nr(current));
		wait_event_interruptible_timeout(threads,
						 READ_ONCE(wakes) != seen ||
							 READ_ONCE(domain->reregistration_stopped),
						 timeout);
		if (signal_pending(current))
			return -EINTR;
	}
	return 0;
}
