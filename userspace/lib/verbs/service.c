// SPDX-License-Identifier: MIT
/* The service: the thread that listens to the daemon and to the devices. */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/wait.h"
#include "verbs.h"

/* How stale the daemon's counters may be, and how soon a daemon that has restarted is found. */
#define TICK_MS 250
#define HURRIED_TICK_MS 50

enum {
	POLL_KICK,
	POLL_DAEMON,
	POLL_HALVES, /* for each: its device's events, and its receive queues' */
	POLLS = POLL_HALVES + 2 * TWR_ENG_HALVES,
};

void twr_verbs_kick(struct twr_verbs *verbs)
{
	eventfd_write(verbs->kick, 1);
}

static struct twr_verbs_half *half_in_use(const struct twr_verbs *verbs, unsigned int index)
{
	struct twr_verbs_half *half = verbs->halves[index];

	return half && !half->lost ? half : NULL;
}

static void lose(struct twr_verbs *verbs, struct twr_verbs_half *half)
{
	WRITE_ONCE(half->lost, true);
	twr_alarm_wake(&verbs->builder_alarm);
}

/*
 * Once mlx5 has failed or left the bus, posts succeed and nothing ever completes, so this is the
 * only news of it. A queue pair's errors show in its completions, and the daemon follows the port.
 */
static bool survives_events(struct twr_verbs_half *half)
{
	struct ibv_async_event event;
	bool fatal = false;

	while (!twr_ibv.get_async_event(half->context, &event)) {
		fatal |= event.event_type == IBV_EVENT_DEVICE_FATAL;
		twr_ibv.ack_async_event(&event);
	}
	return !fatal && errno == EAGAIN;
}

/* Some drivers send no event, and only take the device out of sysfs. */
static void look_for_halves(struct twr_verbs *verbs)
{
	for (unsigned int i = 0; i < TWR_ENG_HALVES; i++) {
		struct twr_verbs_half *half = half_in_use(verbs, i);
		bool gone;

		if (!half || !half->listed)
			continue;
		twr_host_unlock(&verbs->host);
		gone = access(half->context->device->dev_path, F_OK) && errno == ENOENT;
		twr_host_lock(&verbs->host);
		if (gone)
			lose(verbs, half);
	}
}

static void list_fds(const struct twr_verbs *verbs, struct pollfd polls[POLLS])
{
	for (unsigned int i = 0; i < POLLS; i++)
		polls[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	polls[POLL_KICK].fd = verbs->kick;
	polls[POLL_DAEMON].fd = verbs->daemon;
	for (unsigned int i = 0; i < TWR_ENG_HALVES; i++) {
		const struct twr_verbs_half *half = half_in_use(verbs, i);

		if (half) {
			polls[POLL_HALVES + 2 * i].fd = half->context->async_fd;
			polls[POLL_HALVES + 2 * i + 1].fd = half->events->fd;
		}
	}
}

static void serve(struct twr_verbs *verbs, const struct pollfd polls[POLLS])
{
	eventfd_t kicks;

	if (polls[POLL_KICK].revents)
		eventfd_read(verbs->kick, &kicks);
	/* A goodbye on the rails says more than the daemon's word that the process has gone. */
	for (unsigned int i = 0; i < TWR_ENG_HALVES; i++) {
		if (polls[POLL_HALVES + 2 * i + 1].revents)
			twr_pairs_receive(verbs->halves[i]);
		if (polls[POLL_HALVES + 2 * i].revents && !survives_events(verbs->halves[i]))
			lose(verbs, verbs->halves[i]);
	}
	if (polls[POLL_DAEMON].revents)
		twr_tenancy_listen(verbs);
}

void *twr_verbs_service_run(void *argument)
{
	struct twr_verbs *verbs = argument;
	struct pollfd polls[POLLS];
	uint64_t tick_ns = 0;

	twr_host_lock(&verbs->host);
	while (!verbs->stopping) {
		if (!twr_deadline_left(tick_ns)) {
			look_for_halves(verbs);
			tick_ns = twr_deadline_after(twr_tenancy_keep(verbs) ? TICK_MS :
									       HURRIED_TICK_MS);
		}
		list_fds(verbs, polls);
		twr_host_unlock(&verbs->host);
		poll(polls, POLLS, twr_deadline_left(tick_ns));
		twr_host_lock(&verbs->host);
		serve(verbs, polls);
	}
	twr_host_unlock(&verbs->host);
	return NULL;
}
