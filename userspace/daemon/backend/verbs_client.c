// SPDX-License-Identifier: MIT
#include "verbs_client.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/socket.h"
#include "daemon/core/io.h"
#include "daemon/os/connection.h"

/* What one tenant may say before the others get their turn. */
#define BATCH 32
/* More than its socket can hold. */
#define LAST_WORDS 65536
#define EVENTS 64
/* With more closes unfinished, only root is admitted. */
#define MOST_CLOSING 256
/* Proofs are tenants too. */
#define TENANTS_FOR_ROOT 512
#define CATCH_UP_MS 20

int twr_tenants_open(struct twr_tenants *tenants)
{
	twr_list_init(&tenants->all);
	twr_list_init(&tenants->users);
	twr_list_init(&tenants->draining);
	randombytes_buf(tenants->hash_key, sizeof(tenants->hash_key));
	tenants->epoll = epoll_create1(EPOLL_CLOEXEC);
	return tenants->epoll < 0 ?
		       twr_fail(-errno, "cannot watch verbs domains: %s", strerror(errno)) :
		       0;
}

static void forget(struct twr_tenants *tenants, struct twr_tenant *tenant)
{
	if (tenant->locker >= 0)
		twr_connection_close(tenant->locker, &tenants->closing);
	if (!--tenant->user->tenants) {
		twr_list_remove(&tenant->user->node);
		free(tenant->user);
	}
	twr_list_remove(&tenant->node);
	tenants->count--;
	free(tenant);
}

/* Returns the time at which the next one ends. */
static uint64_t end_drains(struct twr_tenants *tenants, uint64_t now)
{
	twr_for_each_in(tenant, struct twr_tenant, &tenants->draining) {
		if (tenant->drained_at > now)
			return tenant->drained_at;
		forget(tenants, tenant);
	}
	return UINT64_MAX;
}

static void dismiss(struct twr_tenants *tenants, struct twr_tenant *tenant, bool died)
{
	bool drains = died && !twr_list_empty(&tenant->leases);

	twr_tenant_end_leases(tenants, tenant, died);
	/* A task that has just been forked still has copies, so a close would leave them watched. */
	if (tenant->fd >= 0) {
		epoll_ctl(tenants->epoll, EPOLL_CTL_DEL, tenant->fd, NULL);
		twr_connection_close(tenant->fd, &tenants->closing);
	}
	if (tenant->process >= 0) {
		epoll_ctl(tenants->epoll, EPOLL_CTL_DEL, tenant->process, NULL);
		close(tenant->process);
	}
	if (!drains) {
		forget(tenants, tenant);
		return;
	}
	tenant->drained_at = *tenants->now + TWR_DRAIN_MS;
	twr_list_remove(&tenant->node);
	twr_list_append(&tenants->draining, &tenant->node);
}

void twr_tenants_close(struct twr_tenants *tenants)
{
	twr_for_each_tenant(tenant, tenants)
		dismiss(tenants, tenant, false);
	end_drains(tenants, UINT64_MAX);
	close(tenants->epoll);
}

static struct twr_tenant_user *find_user(struct twr_tenants *tenants, uid_t uid)
{
	struct twr_tenant_user *added;

	twr_for_each_in(user, struct twr_tenant_user, &tenants->users) {
		if (user->uid == uid)
			return user;
	}
	added = calloc(1, sizeof(*added));
	if (added) {
		added->uid = uid;
		twr_list_append(&tenants->users, &added->node);
	}
	return added;
}

/* The low bit of an event's pointer marks the process, as against the socket. */
static int watch(const struct twr_tenants *tenants, struct twr_tenant *tenant, int fd)
{
	struct epoll_event event = {
		.events = EPOLLIN,
		.data.u64 = (uintptr_t)tenant | (fd == tenant->process),
	};

	return epoll_ctl(tenants->epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static void greet(const struct twr_tenants *tenants, int fd)
{
	struct twr_packer reply = TWR_PACKER(TWR_REPLY_MAX);
	const char *devices[TWR_HALVES];
	unsigned int count = 0;

	twr_reply_begin(&reply);
	twr_for_each_ledger_peer(peer, tenants->ledger) {
		for (unsigned int id = 0; id < TWR_PEER_RAILS && count < TWR_HALVES; id++) {
			const struct twr_module_rail *held = &peer->rails[id].held;
			unsigned int i = 0;

			while (i < count && strcmp(devices[i], held->device) != 0)
				i++;
			if (held->proved && i == count)
				devices[count++] = held->device;
		}
	}
	twr_pack(&reply, count, 1);
	for (unsigned int i = 0; i < count; i++)
		twr_pack_text(&reply, devices[i]);
	twr_talk_send(fd, &reply);
}

/* It is connected to itself, so nobody else can send to it. Without one, a tenant's calls wait. */
static void give_locker(struct twr_tenant *tenant)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	struct twr_packer out = TWR_PACKER(2);
	socklen_t size = sizeof(name);
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	tenant->locker = fd;
	twr_pack(&out, TWR_TALK_LOCKER, 2);
	if (fd >= 0 && !bind(fd, (void *)&name, sizeof(name.sun_family)) &&
	    !getsockname(fd, (void *)&name, &size) && !connect(fd, (void *)&name, size))
		twr_socket_send(tenant->fd, out.data, out.length, fd);
}

int twr_tenants_admit(struct twr_tenants *tenants, int fd, uid_t uid, pid_t pid)
{
	struct twr_tenant *tenant = calloc(1, sizeof(*tenant));
	int error;

	if (tenant)
		tenant->user = find_user(tenants, uid);
	if (!tenant || !tenant->user) {
		free(tenant);
		return -ENOMEM;
	}
	tenant->fd = tenant->process = tenant->locker = -1;
	twr_list_init(&tenant->leases);
	twr_list_append(&tenants->all, &tenant->node);
	tenants->count++;
	if (++tenant->user->tenants > TWR_USER_TENANTS)
		error = -EMFILE;
	else if (tenants->count > TWR_MAX_TENANTS - (uid ? TENANTS_FOR_ROOT : 0))
		error = -ENFILE;
	else if (uid && __atomic_load_n(&tenants->closing, __ATOMIC_RELAXED) > MOST_CLOSING)
		error = -EBUSY;
	else
		error = watch(tenants, tenant, fd);
	if (error) {
		dismiss(tenants, tenant, false);
		return error;
	}
	tenant->fd = fd;
	tenant->pid = pid;
	tenants->admissions++;
	/* A child that has kept the socket open must not hide its parent's death. */
	tenant->process = pid ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	if (tenant->process >= 0)
		watch(tenants, tenant, tenant->process);
	greet(tenants, fd);
	give_locker(tenant);
	return 0;
}

/* Returns whether the connection is still there. */
static bool listen_to(struct twr_tenants *tenants, struct twr_tenant *tenant, unsigned int most)
{
	uint8_t bytes[TWR_TALK_MAX];

	while (most--) {
		struct msghdr next = { .msg_iov = &(struct iovec){ bytes, sizeof(bytes) },
				       .msg_iovlen = 1 };
		ssize_t size = recvmsg(tenant->fd, &next, MSG_DONTWAIT | MSG_PEEK);

		/* A hang-up that left our messages unread is reported ahead of its own. */
		if (size < 0 && errno == ECONNRESET)
			continue;
		if (size <= 0)
			return size < 0 && errno == EAGAIN;
		/* No tenant passes descriptors here; see connection.h. */
		if (next.msg_flags & MSG_CTRUNC)
			return false;
		recv(tenant->fd, NULL, 0, MSG_DONTWAIT);
		twr_tenant_receive(tenants, tenant,
				   (struct twr_unpacker){ .data = bytes, .left = size });
	}
	return true;
}

/* One event at a time, since a tenant that is dismissed may have had two. */
void twr_tenants_serve(struct twr_tenants *tenants)
{
	struct epoll_event event;

	for (unsigned int i = 0; i < EVENTS && epoll_wait(tenants->epoll, &event, 1, 0) > 0; i++) {
		struct twr_tenant *tenant =
			(struct twr_tenant *)(uintptr_t)(event.data.u64 & ~1ULL);
		bool ended = event.data.u64 & 1;

		if (!listen_to(tenants, tenant, ended ? LAST_WORDS : BATCH) || ended)
			dismiss(tenants, tenant, true);
	}
}

uint64_t twr_tenants_turn(struct twr_tenants *tenants)
{
	uint64_t graves_at = twr_graves_turn(tenants),
		 drains_at = end_drains(tenants, *tenants->now);
	uint64_t wake_at = MIN(graves_at, drains_at);

	twr_for_each_ledger_peer(peer, tenants->ledger) {
		if (peer->changed)
			twr_leases_note(tenants, peer->id, TWR_NEWS_PEER);
		peer->changed = false;
	}
	twr_for_each_tenant(tenant, tenants) {
		uint64_t when = tenant->behind ? twr_tenant_tell(tenants, tenant) : UINT64_MAX;

		if (!when)
			when = *tenants->now + CATCH_UP_MS;
		if (when < wake_at)
			wake_at = when;
	}
	return wake_at;
}

void twr_tenants_add_usage(const struct twr_tenants *tenants, struct twr_module_stats *stats)
{
	twr_for_each_tenant(tenant, tenants) {
		stats->domains++;
		stats->regions += tenant->usage.regions;
		stats->rings += tenant->usage.rings;
		stats->pinned_bytes += tenant->usage.pinned_bytes;
	}
	twr_for_each_in(user, struct twr_tenant_user, &tenants->users)
		stats->channels += user->leases;
}
