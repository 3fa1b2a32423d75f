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

/* Far longer than a NIC needs to register all of memory. */
#define TWR_STALL_MS 10000
#define TWR_STALL_STEP_MS 500

/* A walk may sleep, and holds up only the destruction of the domain that it is at. */
static DEFINE_KLIST(domains, NULL, NULL);

static struct twr_mod_domain *next_domain(struct klist_iter *walk)
{
	struct klist_node *node = klist_next(walk);

	return node ? container_of(node, struct twr_mod_domain, node) : NULL;
}

struct twr_mod_domain *twr_domain_create(void)
{
	struct twr_user *user = twr_quota_enter();
	struct twr_mod_domain *domain;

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
	mutex_init(&domain->nic_lock);
	INIT_LIST_HEAD(&domain->regions);
	INIT_LIST_HEAD(&domain->rings);
	INIT_LIST_HEAD(&domain->channels);
	init_waitqueue_head(&domain->waiters);
	twr_eng_domain_init(&domain->eng, &twr_engine);
	domain->eng.user = twr_quota_share(user);

	/* Behind any walk that is under way, which it could otherwise prolong for ever. */
	klist_add_head(&domain->node, &domains);
	return domain;
}

int twr_domain_lock(struct twr_mod_domain *domain)
{
	if (mutex_lock_killable(&domain->lock))
		return -EINTR;
	if (mutex_lock_killable(&domain->nic_lock)) {
		mutex_unlock(&domain->lock);
		return -EINTR;
	}
	if (domain->shut) {
		twr_domain_unlock(domain);
		return -ENODEV;
	}
	return 0;
}

void twr_domain_unlock(struct twr_mod_domain *domain)
{
	mutex_unlock(&domain->nic_lock);
	mutex_unlock(&domain->lock);
}

struct ib_pd *twr_domain_pd(struct twr_mod_domain *domain, const struct twr_mod_half *half)
{
	struct ib_pd *pd = domain->pds[half->index];

	if (pd)
		return pd;
	pd = ib_alloc_pd(half->device, 0);
	if (!IS_ERR(pd))
		domain->pds[half->index] = pd;
	return pd;
}

static void free_pd(struct twr_mod_domain *domain, unsigned int index)
{
	if (!domain->pds[index])
		return;
	twr_engine_lock();
	__clear_bit(index, &domain->halves_ready);
	twr_engine_unlock();
	ib_dealloc_pd(domain->pds[index]);
	domain->pds[index] = NULL;
}

int twr_domain_wait(struct twr_mod_domain *domain, int (*check)(struct twr_mod_domain *, void *),
		    void *arg, unsigned int timeout_ms, unsigned int task_state)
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

static int check_idle(struct twr_mod_domain *domain, void *unused)
{
	return twr_eng_domain_idle(&domain->eng) ? 0 : -EAGAIN;
}

/* Finished puts wake nobody, to keep that off the poller's path, so this looks in steps. */
static void drain(struct twr_mod_domain *domain, unsigned long deadline)
{
	if (READ_ONCE(domain->drained))
		return;
	while (time_before(jiffies, deadline) &&
	       twr_domain_wait(domain, check_idle, NULL, TWR_DRAIN_STEP_MS, TASK_UNINTERRUPTIBLE))
		twr_poller_wake();
	WRITE_ONCE(domain->drained, true);
}

void twr_domain_shut(struct twr_mod_domain *domain)
{
	drain(domain, jiffies + msecs_to_jiffies(TWR_DRAIN_MS));

	mutex_lock(&domain->lock);
	mutex_lock(&domain->nic_lock);
	domain->shut = true;
	twr_channels_abandon(domain, TWR_GOODBYE_MS);
	twr_rings_destroy(domain);
	twr_regions_destroy(domain);
	for (int i = 0; i < TWR_ENG_HALVES; i++)
		free_pd(domain, i);
	twr_domain_unlock(domain);
}

/* Its files close one after another, so each domain would otherwise wait for those before it. */
static void abandon_all_of(const struct mm_struct *mm)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(TWR_DRAIN_MS);
	struct twr_mod_domain *domain;
	struct klist_iter walk;

	klist_iter_init(&domains, &walk);
	while ((domain = next_domain(&walk))) {
		if (domain->mm != mm)
			continue;
		drain(domain, deadline);
		twr_engine_lock();
		twr_eng_domain_abandon(&domain->eng);
		twr_engine_unlock_and_wake();
	}
	klist_iter_exit(&walk);
}

void twr_domain_orphan(struct twr_mod_domain *domain)
{
	if (!READ_ONCE(domain->drained) && !atomic_read(&domain->mm->mm_users))
		abandon_all_of(domain->mm);
	twr_domain_shut(domain);
}

void twr_domain_destroy(struct twr_mod_domain *domain)
{
	twr_domain_shut(domain);
	klist_remove(&domain->node);
	twr_quota_return(domain->user, TWR_KIND_DOMAIN, 0);
	mmdrop(domain->mm);
	mutex_destroy(&domain->nic_lock);
	mutex_destroy(&domain->lock);
	kvfree(domain);
}

void twr_domain_set_registrar(struct twr_mod_domain *domain, struct task_struct *task)
{
	twr_engine_lock();
	domain->registrar = task;
	domain->registrar_since = jiffies;
	twr_engine_unlock();
}

struct watchdog {
	struct delayed_work work;
	struct twr_mod_domain *domain;
};

/*
 * A registration walks the page tables again, with the NIC in hand. A process that has mapped
 * something there which never answers could keep the NIC from leaving, and so from coming back.
 */
static void kill_if_stalled(struct work_struct *work)
{
	struct watchdog *watchdog = container_of(work, struct watchdog, work.work);
	struct twr_mod_domain *domain = watchdog->domain;
	struct task_struct *task = NULL;

	twr_engine_lock();
	if (domain->registrar && jiffies - domain->registrar_since > msecs_to_jiffies(TWR_STALL_MS))
		task = get_task_struct(domain->registrar);
	twr_engine_unlock();
	schedule_delayed_work(&watchdog->work, msecs_to_jiffies(TWR_STALL_STEP_MS));
	if (!task)
		return;
	pr_warn_ratelimited("killing %s[%d]: its page fault holds up the removal of a NIC\n",
			    task->comm, task_tgid_nr(task));
	send_sig(SIGKILL, task, 1);
	put_task_struct(task);
}

void twr_domains_forget_half(const struct twr_mod_half *half)
{
	struct watchdog watchdog;
	struct klist_iter walk;

	INIT_DELAYED_WORK_ONSTACK(&watchdog.work, kill_if_stalled);
	klist_iter_init(&domains, &walk);
	while ((watchdog.domain = next_domain(&walk))) {
		struct twr_mod_domain *domain = watchdog.domain;

		schedule_delayed_work(&watchdog.work, 1);
		mutex_lock(&domain->nic_lock);
		cancel_delayed_work_sync(&watchdog.work);
		twr_ops_forget_half(domain, half);
		twr_regions_forget_half(domain, half);
		free_pd(domain, half->index);
		mutex_unlock(&domain->nic_lock);
	}
	klist_iter_exit(&walk);
	destroy_delayed_work_on_stack(&watchdog.work);
}
