// SPDX-License-Identifier: GPL-2.0
/* A domain's life, and what it gives up when its process or a NIC goes. */
#include "domain.h"

#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "channel.h"
#include "ops.h"
#include "poller.h"
#include "quota.h"
#include "region.h"
#include "ring.h"

/*
 * A process may exit straight after its last put, so that gets time to finish, and then the
 * goodbyes do. Together they stay well inside the 2 s in which a peer must learn of a crash.
 */
#define TWR_DRAIN_MS 700
#define TWR_GOODBYE_MS 300
#define TWR_DRAIN_STEP_MS 2

/* Changed with twr_halves_rwsem read and the engine lock held. */
static LIST_HEAD(domains);

struct twr_domain *twr_domain_create(void)
{
	struct twr_user *user = twr_quota_enter();
	struct twr_domain *domain;

	if (IS_ERR(user))
		return ERR_CAST(user);
	domain = kvzalloc(sizeof(*domain), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!domain) {
		twr_quota_return(user, TWR_KIND_DOMAIN, 0);
		return ERR_PTR(-ENOMEM);
	}
	domain->user = user;
	domain->mm = current->mm;
	mmgrab(domain->mm);
	domain->opener = current->files;
	mutex_init(&domain->lock);
	INIT_LIST_HEAD(&domain->regions);
	INIT_LIST_HEAD(&domain->rings);
	INIT_LIST_HEAD(&domain->channels);
	init_waitqueue_head(&domain->waiters);
	twr_eng_domain_init(&domain->eng, &twr_engine);
	domain->eng.user = twr_quota_share(user);

	down_read(&twr_halves_rwsem);
	twr_engine_lock();
	list_add(&domain->node, &domains);
	twr_engine_unlock();
	up_read(&twr_halves_rwsem);
	return domain;
}

int twr_domain_lock(struct twr_domain *domain)
{
	if (mutex_lock_killable(&domain->lock))
		return -EINTR;
	if (down_read_killable(&twr_halves_rwsem)) {
		mutex_unlock(&domain->lock);
		return -EINTR;
	}
	if (domain->shut) {
		twr_domain_unlock(domain);
		return -ENODEV;
	}
	return 0;
}

void twr_domain_unlock(struct twr_domain *domain)
{
	up_read(&twr_halves_rwsem);
	mutex_unlock(&domain->lock);
}

struct ib_pd *twr_domain_pd(struct twr_domain *domain, const struct twr_half *half)
{
	struct ib_pd *pd = domain->pds[half->index];

	if (pd)
		return pd;
	pd = ib_alloc_pd(half->device, 0);
	if (!IS_ERR(pd))
		domain->pds[half->index] = pd;
	return pd;
}

static void free_pd(struct twr_domain *domain, unsigned int index)
{
	if (!domain->pds[index])
		return;
	twr_engine_lock();
	__clear_bit(index, &domain->halves_ready);
	twr_engine_unlock();
	ib_dealloc_pd(domain->pds[index]);
	domain->pds[index] = NULL;
}

int twr_domain_wait(struct twr_domain *domain, int (*check)(struct twr_domain *, void *), void *arg,
		    unsigned int timeout_ms, unsigned int task_state)
{
	long left = msecs_to_jiffies(timeout_ms);
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	int error;

	add_wait_queue(&domain->waiters, &wait);
	for (;;) {
		twr_engine_lock();
		error = check(domain, arg);
		twr_engine_unlock();
		if (error != -EAGAIN)
			break;
		error = signal_pending_state(task_state, current) ? -EINTR : -ETIMEDOUT;
		if (error == -EINTR || !left)
			break;
		left = wait_woken(&wait, task_state, left);
	}
	remove_wait_queue(&domain->waiters, &wait);
	return error;
}

static int check_idle(struct twr_domain *domain, void *unused)
{
	return twr_eng_domain_idle(&domain->eng) ? 0 : -EAGAIN;
}

/* Finished puts wake nobody, to keep that off the poller's path, so this looks in steps. */
static void drain(struct twr_domain *domain)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(TWR_DRAIN_MS);

	while (twr_domain_wait(domain, check_idle, NULL, TWR_DRAIN_STEP_MS, TASK_UNINTERRUPTIBLE) &&
	       time_before(jiffies, deadline))
		twr_poller_wake();
}

void twr_domain_shut(struct twr_domain *domain)
{
	drain(domain);

	mutex_lock(&domain->lock);
	down_read(&twr_halves_rwsem);
	domain->shut = true;
	twr_channels_abandon(domain, TWR_GOODBYE_MS);
	twr_rings_destroy(domain);
	twr_regions_destroy(domain);
	for (int i = 0; i < TWR_ENG_HALVES; i++)
		free_pd(domain, i);
	twr_domain_unlock(domain);
}

void twr_domain_destroy(struct twr_domain *domain)
{
	twr_domain_shut(domain);

	down_read(&twr_halves_rwsem);
	twr_engine_lock();
	list_del(&domain->node);
	twr_engine_unlock();
	up_read(&twr_halves_rwsem);

	twr_quota_return(domain->user, TWR_KIND_DOMAIN, 0);
	mmdrop(domain->mm);
	mutex_destroy(&domain->lock);
	kvfree(domain);
}

void twr_domains_forget_half(const struct twr_half *half)
{
	struct twr_domain *domain;

	list_for_each_entry(domain, &domains, node) {
		twr_ops_forget_half(domain, half);
		twr_regions_forget_half(domain, half);
		free_pd(domain, half->index);
	}
}
