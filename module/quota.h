/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_QUOTA_H
#define TWR_QUOTA_H

#include <linux/types.h>

enum twr_kind {
	TWR_KIND_DOMAIN,
	TWR_KIND_REGION,
	TWR_KIND_RING,
	TWR_KIND_CHANNEL,
	TWR_KINDS,
};

struct twr_usage {
	u32 count[TWR_KINDS];
	u64 bytes; /* of regions and rings */
};

struct twr_user;

/* Charges the caller's user with a domain. The user lasts until all it is charged is returned. */
struct twr_user *twr_quota_enter(void);
/* Its share of the poller, which is the engine's to change. */
struct twr_eng_user *twr_quota_share(struct twr_user *user);
int twr_quota_charge(struct twr_user *user, enum twr_kind kind, u64 bytes);
void twr_quota_return(struct twr_user *user, enum twr_kind kind, u64 bytes);
/* Counts a message to the daemon, whose socket all users share. The caller has the engine lock. */
bool twr_quota_may_speak(struct twr_user *user);
struct twr_usage twr_quota_total(void);
void twr_quota_check_empty(void);

/* Whether the caller may have this many pages pinned. */
bool twr_memlock_allows(u64 pages);

#endif /* TWR_QUOTA_H */
