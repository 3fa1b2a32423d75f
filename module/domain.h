/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_DOMAIN_H
#define TWR_DOMAIN_H

#include <linux/mutex.h>
#include <linux/wait.h>

#include "engine/engine.h"
#include "half.h"

/* An open file. */
struct twr_domain {
	struct list_head node;
	struct mm_struct *mm;
	const void *opener; /* its file table; only ever compared */
	struct twr_user *user;
	bool greeted;

	struct mutex lock; /* set-up calls, and the fields down to the gap */
	bool shut;
	struct list_head regions, rings, channels;
	struct ib_pd *pds[TWR_ENG_HALVES];

	/* Changed under the engine lock too. These have a PD, and every sound region's keys. */
	unsigned long halves_ready;
	bool mending_stopped;

	wait_queue_head_t waiters; /* woken when a channel changes */
	struct twr_eng_domain eng;
};

struct twr_domain *twr_domain_create(void);
/* Tells the peers and releases all that the domain holds. Harmless a second time. */
void twr_domain_shut(struct twr_domain *domain);
void twr_domain_destroy(struct twr_domain *domain);

/* Takes domain->lock and twr_halves_rwsem, unless the domain is shut or the caller is killed. */
int twr_domain_lock(struct twr_domain *domain);
void twr_domain_unlock(struct twr_domain *domain);

/* The domain's protection domain on @half, made at first need. The domain is locked. */
struct ib_pd *twr_domain_pd(struct twr_domain *domain, const struct twr_half *half);

/*
 * Sleeps until @check, called under the engine lock, stops returning -EAGAIN, and returns that,
 * -ETIMEDOUT or -EINTR. Only a short wait may have the domain locked.
 */
int twr_domain_wait(struct twr_domain *domain, int (*check)(struct twr_domain *, void *), void *arg,
		    unsigned int timeout_ms, unsigned int task_state);

/* The caller holds twr_halves_rwsem for writing. */
void twr_domains_forget_half(const struct twr_half *half);

#endif /* TWR_DOMAIN_H */
