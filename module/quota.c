// SPDX-License-Identifier: GPL-2.0
/* What each user holds, and may hold. The sum is also the module's leak check. */
#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/jiffies.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "engine/engine.h"
#include "quota.h"

/* A NIC's tables for a region are up to 2% of its size, and no memory cgroup pays for them. */
#define TWR_USER_RAM_TIMES 4
/* Enough for each of a user's channels to repeat its offer. */
#define TWR_USER_MESSAGES 4096
#define TWR_USER_MESSAGES_MS 250

struct twr_user {
	struct list_head node;
	kuid_t uid;
	struct twr_eng_user eng;
	u32 count[TWR_KINDS];
	u64 bytes;

	/* Under the engine lock: */
	unsigned long speaking_since;
	u32 messages;
};

static const u32 caps[TWR_KINDS] = {
	[TWR_KIND_DOMAIN] = 1024,
	[TWR_KIND_REGION] = 65536,
	[TWR_KIND_RING] = 4096,
	[TWR_KIND_CHANNEL] = 4096,
};

static DEFINE_MUTEX(users_mutex);
static LIST_HEAD(users);
static struct twr_usage total;

static int charge(struct twr_user *user, enum twr_kind kind, u64 bytes)
{
	if (user->count[kind] == caps[kind] ||
	    (user->bytes + bytes) >> PAGE_SHIFT > TWR_USER_RAM_TIMES * totalram_pages())
		return -EMFILE;
	user->count[kind]++;
	user->bytes += bytes;
	total.count[kind]++;
	total.bytes += bytes;
	return 0;
}

static struct twr_user *find_or_add(kuid_t uid)
{
	struct twr_user *user;

	list_for_each_entry(user, &users, node)
		if (uid_eq(user->uid, uid))
			return user;
	user = kzalloc(sizeof(*user), GFP_KERNEL);
	if (user) {
		user->uid = uid;
		twr_eng_user_init(&user->eng);
		list_add(&user->node, &users);
	}
	return user;
}

struct twr_user *twr_quota_enter(void)
{
	struct twr_user *user;
	int error;

	mutex_lock(&users_mutex);
	user = find_or_add(current_uid());
	error = user ? charge(user, TWR_KIND_DOMAIN, 0) : -ENOMEM;
	mutex_unlock(&users_mutex);
	return error ? ERR_PTR(error) : user;
}

struct twr_eng_user *twr_quota_share(struct twr_user *user)
{
	return &user->eng;
}

int twr_quota_charge(struct twr_user *user, enum twr_kind kind, u64 bytes)
{
	int error;

	mutex_lock(&users_mutex);
	error = charge(user, kind, bytes);
	mutex_unlock(&users_mutex);
	return error;
}

void twr_quota_return(struct twr_user *user, enum twr_kind kind, u64 bytes)
{
	mutex_lock(&users_mutex);
	user->count[kind]--;
	user->bytes -= bytes;
	total.count[kind]--;
	total.bytes -= bytes;
	if (!user->count[TWR_KIND_DOMAIN]) {
		list_del(&user->node);
		kfree(user);
	}
	mutex_unlock(&users_mutex);
}

bool twr_quota_may_speak(struct twr_user *user)
{
	if (jiffies - user->speaking_since >= msecs_to_jiffies(TWR_USER_MESSAGES_MS)) {
		user->speaking_since = jiffies;
		user->messages = 0;
	}
	return user->messages++ < TWR_USER_MESSAGES;
}

struct twr_usage twr_quota_total(void)
{
	struct twr_usage usage;

	mutex_lock(&users_mutex);
	usage = total;
	mutex_unlock(&users_mutex);
	return usage;
}

void twr_quota_check_empty(void)
{
	WARN(memchr_inv(&total, 0, sizeof(total)),
	     "twinrail leaked %u domains, %u regions, %u rings, %u channels, %llu bytes\n",
	     total.count[TWR_KIND_DOMAIN], total.count[TWR_KIND_REGION], total.count[TWR_KIND_RING],
	     total.count[TWR_KIND_CHANNEL], total.bytes);
}

bool twr_memlock_allows(u64 pages)
{
	return pages <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT || capable(CAP_IPC_LOCK);
}
