/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_DOMAIN_H
#define TWR_DOMAIN_H

#include <linux/klist.h>
#include <linux/mutex.h>
#include <linux/wait.h>

#include "engine/engine.h"
#include "half.h"

/* An open file. */
struct twr_mod_domain {
	struct klist_node node;
	struct mm_struct *mm;
	const void *opener; /* its file table; only ever compared */
	struct twr_user *user;
	bool greeted;

	struct mutex lock; /* set-up calls */
	struct mutex nic_lock; /* the fields down to the gap; main.c says more */
	bool shut;
	struct list_head regions, rings, channels;
	struct ib_pd *pds[TWR_ENG_HALVES];

	/* Changed under the engine lock too. These have a PD, and every sound region's keys. */
	unsigned long halves_ready;
	bool reregistration_stopped;
	unsigned int reregistration_wakes; /* seen by the re-registration thread; 0 without one */
	bool drained; /* its puts have had their time to finish */

	/* Under the engine lock: who is in ib_reg_user_mr(), and since when. */
	struct task_struct *registrar;
	unsigned long registrar_since;

	wait_queue_head_t waiters; /* woken when a channel changes */
	struct twr_eng_domain eng;
};

struct twr_mod_domain *twr_domain_create(void);
/* Tells the peers and releases all that the domain holds. Harmless a second time. */
void twr_domain_shut(struct twr_mod_domain *domain);
/* The same for a process that has gone. The peers of all its domains are told at once. */
void twr_domain_orphan(struct twr_mod_domain *domain);
void twr_domain_destroy(struct twr_mod_domain *domain);

/* Takes both its locks, unless the domain is shut or the caller is killed. */
int twr_domain_lock(struct twr_mod_domain *domain);
void twr_domain_unlock(struct twr_mod_domain *domain);

/* The domain's protection domain on @half, made at first need. The domain is locked. */
struct ib_pd *twr_domain_pd(struct twr_mod_domain *domain, const struct twr_mod_half *half);

/* A task that stalls in the meantime is killed, if it holds up the removal of a half. */
void twr_domain_set_registrar(struct twr_mod_domain *domain, struct task_struct *task);

/*
 * Sleeps until @check, called under the engine lock, stops returning -EAGAIN, and returns that,
 * -ETIMEDOUT or -EINTR. Only a short wait may have the domain locked.
 */
int twr_domain_wait(struct twr_mod_domain *domain, int (*check)(struct twr_mod_domain *, void *),
		    void *arg, unsigned int timeout_ms, unsigned int task_state);

/* The half is marked as gone. */
void twr_domains_forget_half(const struct twr_mod_half *half);

#endif /* TWR_DOMAIN_H */
