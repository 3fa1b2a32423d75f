// SPDX-License-Identifier: MIT
/* The service: the thread that listens to the daemon and to the devices. */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/wait.h"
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

static void lose(struct twr_verbs *verbs, struct twr_verbs_half *half)
{
	half->lost = true;
	twr_verbs_review(verbs);
	twr_alarm_wake(&verbs->builder_alarm);
}

/*
 * Once mlx5 has failed or left the bus, posts succeed and nothing ever completes, so this is the
 * only news of it. A queue pair's errors show in its completions.
 */
static void take_events(struct twr_verbs *verbs, struct twr_verbs_half *half)
{
	struct ibv_async_event event;
	bool fatal = false;

	while (!twr_ibv.get_async_event(half->context, &event)) {
		fatal |= event.event_type == IBV_EVENT_DEVICE_FATAL;
		if (event.event_type == IBV_EVENT_PORT_ERR ||
		    event.event_type == IBV_EVENT_PORT_ACTIVE)
			half->down = event.event_type == IBV_EVENT_PORT_ERR;
		twr_ibv.ack_async_event(&event);
	}
	if (fatal || errno != EAGAIN)
		lose(verbs, half);
	else
		twr_verbs_review(verbs);
}

static void follow_rails(struct twr_verbs *verbs)
{
	twr_verbs_review(verbs);
	verbs->half_wanted = twr_verbs_missing_half(verbs, 0);
	if (verbs->half_wanted)
		twr_alarm_wake(&verbs->builder_alarm);
}

/* What the service waits on. Its halves stay open, since only it gives one up. */
struct watch {
	struct twr_verbs_half *halves[TWR_ENG_HALVES];
	bool unlisted[TWR_ENG_HALVES];
	struct pollfd polls[POLLS];
};

static void prepare(const struct twr_verbs *verbs, struct watch *watch)
{
	memset(watch, 0, sizeof(*watch));
	for (unsigned int i = 0; i < POLLS; i++)
		watch->polls[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	watch->polls[POLL_KICK].fd = verbs->kick;
	watch->polls[POLL_DAEMON].fd = verbs->daemon;
	for (unsigned int i = 0; i < TWR_ENG_HALVES; i++) {
		struct twr_verbs_half *half = verbs->halves[i];

		if (!half || half->lost)
			continue;
		watch->halves[i] = half;
		watch->polls[POLL_HALVES + 2 * i].fd = half->context->async_fd;
		watch->polls[POLL_HALVES + 2 * i + 1].fd = half->events->fd;
	}
}

/* Some drivers send no event, and only take the device out of sysfs. Needs no lock. */
static void look_for_halves(struct watch *watch)
{
	for (unsigned int i = 0; i < TWR_ENG_HALVES; i++) {
		const struct twr_verbs_half *half = watch->halves[i];

		watch->unlisted[i] = half && half->listed &&
				     access(half->context->device->dev_path, F_OK) &&
				     errno == ENOENT;
	}
}

static void serve(struct twr_verbs *verbs, const struct watch *watch)
{
	const struct pollfd *polls = watch->polls;
	eventfd_t kicks;

	if (polls[POLL_KICK].revents)
		eventfd_read(verbs->kick, &kicks);
	/* A goodbye on the rails says more than the daemon's word that the process has gone. */
	for (unsigned int i = 0; i < TWR_ENG_HALVES; i++) {
		if (polls[POLL_HALVES + 2 * i + 1].revents)
			twr_pairs_receive(watch->halves[i]);
		if (polls[POLL_HALVES + 2 * i].revents)
			take_events(verbs, watch->halves[i]);
		if (watch->unlisted[i])
			lose(verbs, watch->halves[i]);
	}
	if (polls[POLL_DAEMON].revents && twr_verbs_daemon_listen(verbs))
		follow_rails(verbs);
}

/* The poller stands still while this has the lock, which is once for each wake-up. */
void *twr_verbs_service_run(void *argument)
{
	struct twr_verbs *verbs = argument;
	uint64_t tick_ns = 0;
	struct watch watch;

	twr_host_lock(&verbs->host);
	while (!verbs->stopping) {
		bool tick;

		prepare(verbs, &watch);
		twr_host_unlock(&verbs->host);
		poll(watch.polls, POLLS, twr_deadline_left(tick_ns));
		tick = !twr_deadline_left(tick_ns);
		if (tick)
			look_for_halves(&watch);
		twr_host_lock(&verbs->host);
		serve(verbs, &watch);
		if (tick) {
			follow_rails(verbs);
			tick_ns = twr_deadline_after(
				twr_verbs_daemon_keep(verbs) ? TICK_MS : HURRIED_TICK_MS);
		}
	}
	twr_host_unlock(&verbs->host);
	return NULL;
}
