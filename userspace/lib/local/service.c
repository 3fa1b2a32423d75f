// SPDX-License-Identifier: MIT
/* The thread that makes the local NIC's system calls. It sleeps unless a channel is changing. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fork.h"
#include "local.h"

#define RETRY_MS 2
#define EVENTS_AT_ONCE 32

/* An event names its channel by handle, since the channel may be closed before it is read. */
#define EVENT_KICK 0
#define EVENT_PEER_EXITED (1ULL << 32)

static int watch(struct twr_local *local, int fd, uint64_t data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u64 = data };

	return epoll_ctl(local->epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

int twr_service_watch(struct twr_link *link, int fd, bool is_pidfd)
{
	return watch(link->local, fd, link->channel.handle | (is_pidfd ? EVENT_PEER_EXITED : 0));
}

void twr_service_forget(struct twr_link *link, int *fd)
{
	if (*fd < 0)
		return;
	epoll_ctl(link->local->epoll, EPOLL_CTL_DEL, *fd, NULL);
	twr_fd_close(*fd);
	*fd = -1;
}

void twr_service_kick(struct twr_local *local)
{
	if (!local->kicked)
		eventfd_write(local->event, 1);
	local->kicked = true;
}

static void note_event(struct twr_local *local, uint64_t data)
{
	struct twr_eng_channel *channel = twr_eng_channel_find(&local->host.domain, (uint32_t)data);
	eventfd_t count;

	if (data == EVENT_KICK) {
		eventfd_read(local->event, &count);
		local->kicked = false;
	} else if (channel) {
		twr_link_of(channel)->readable = true;
		twr_link_of(channel)->peer_exited |= !!(data & EVENT_PEER_EXITED);
	}
}

static void *run_service(void *argument)
{
	struct twr_local *local = argument;
	bool retry = false, stopping = false;

	while (!stopping) {
		struct epoll_event events[EVENTS_AT_ONCE];
		int count = epoll_wait(local->epoll, events, EVENTS_AT_ONCE, retry ? RETRY_MS : -1);

		twr_host_lock(&local->host);
		for (int i = 0; i < count; i++)
			note_event(local, events[i].data.u64);
		retry = false;
		twr_list_for_each(node, &local->links)
			retry |= twr_link_serve(container_of(node, struct twr_link, node));
		stopping = local->stopping;
		twr_host_unlock(&local->host);
	}
	return NULL;
}

static void close_descriptors(struct twr_local *local)
{
	twr_fd_close(local->event);
	twr_fd_close(local->epoll);
}

int twr_service_start(struct twr_local *local)
{
	int error;

	local->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (local->epoll < 0)
		return -errno;
	local->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	error = local->event < 0 ? -errno : watch(local, local->event, EVENT_KICK);
	if (!error)
		error = twr_thread_start(&local->service, "twr-service", run_service, local);
	if (error)
		close_descriptors(local);
	return error;
}

void twr_service_stop(struct twr_local *local)
{
	twr_host_lock(&local->host);
	local->stopping = true;
	twr_service_kick(local);
	twr_host_unlock(&local->host);
	pthread_join(local->service, NULL);
	close_descriptors(local);
}
