// SPDX-License-Identifier: MIT
#include "job.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "base/format.h"
#include "base/sysfs.h"
#include "base/thread.h"
#include "base/wait.h"
#include "control/reclaim.h"
#include "control/requests.h"
#include "domain.h"
#include "recent.h"

#define REPORT_EVERY_NS (TWR_NS_PER_S / 2)

uint64_t twr_job_calls[TWR_CALL_KINDS] __attribute__((aligned(TWR_RING_ALIGN)));

static struct {
	pthread_mutex_t lock;
	struct twr_list channels;
	struct twr_job_report closed; /* all but the calls, and the bytes of open channels */
} tally;

static struct {
	pthread_mutex_t lock; /* the thread never takes it */
	unsigned int users, parts;
	bool running, stop;
	pthread_t thread;
	struct twr_alarm alarm;
} reporter;

/* Also in a child, which has neither its parent's channels nor its threads. */
static void reset(void)
{
	memset(twr_job_calls, 0, sizeof(twr_job_calls));
	memset(&tally, 0, sizeof(tally));
	memset(&reporter, 0, sizeof(reporter));
	pthread_mutex_init(&tally.lock, NULL);
	pthread_mutex_init(&reporter.lock, NULL);
	twr_list_init(&tally.channels);
}

/* Before any constructor of the library's users. */
static __attribute__((constructor(101))) void start(void)
{
	reset();
	pthread_atfork(NULL, NULL, reset);
}

/* Counting */

static void add_bytes_of(struct twr_job_report *report, const struct twr_channel *channel)
{
	struct twr_ioc_query state = { .channel = channel->handle };

	if (twr_domain_call(channel->ring->domain, TWR_IOC_CHANNEL_QUERY, &state))
		return;
	for (unsigned int half = 0; half < TWR_CHANNEL_RAILS; half++) {
		if (state.rails[half].id != TWR_NO_RAIL)
			twr_job_report_add_bytes(report, channel->peer, state.rails[half].id,
						 state.rails[half].tx_bytes);
	}
}

void twr_job_add_channel(struct twr_channel *channel)
{
	pthread_mutex_lock(&tally.lock);
	twr_list_append(&tally.channels, &channel->job_node);
	pthread_mutex_unlock(&tally.lock);
}

void twr_job_remove_channel(struct twr_channel *channel)
{
	pthread_mutex_lock(&tally.lock);
	twr_list_remove(&channel->job_node);
	add_bytes_of(&tally.closed, channel);
	pthread_mutex_unlock(&tally.lock);
}

void twr_job_note_prefetch(uint32_t gain_ns)
{
	pthread_mutex_lock(&tally.lock);
	tally.closed.prefetch_tried = true;
	tally.closed.prefetch_gain_ns = gain_ns;
	pthread_mutex_unlock(&tally.lock);
}

void twr_job_note_packing(uint64_t plain, uint64_t packed)
{
	pthread_mutex_lock(&tally.lock);
	tally.closed.plain_bytes += plain;
	tally.closed.packed_bytes += packed;
	pthread_mutex_unlock(&tally.lock);
}

void twr_job_read(struct twr_job_report *report)
{
	pthread_mutex_lock(&tally.lock);
	*report = tally.closed;
	twr_list_for_each(node, &tally.channels)
		add_bytes_of(report, container_of(node, struct twr_channel, job_node));
	pthread_mutex_unlock(&tally.lock);

	/* Inference engines name their workers, and that name says more than "python3". */
	if (!twr_sysfs_read(report->program, sizeof(report->program), "/proc/self/comm"))
		twr_print(report->program, "%s", program_invocation_short_name);
	report->parts = __atomic_load_n(&reporter.parts, __ATOMIC_RELAXED);
	for (unsigned int kind = 0; kind < TWR_CALL_KINDS; kind++)
		report->calls[kind] = __atomic_load_n(&twr_job_calls[kind], __ATOMIC_RELAXED);
}

void twr_job_describe(char *text, size_t size)
{
	struct twr_job_report report;

	twr_job_read(&report);
	twr_format(text, size, "served %" PRIu64 ", forwarded %" PRIu64,
		   report.calls[TWR_CALLS_SERVED], report.calls[TWR_CALLS_FORWARDED]);
	for (unsigned int i = 0; i < report.rail_count; i++)
		twr_append(text, size, ", sent %" PRIu64 " bytes to %s on rail %u",
			   report.rails[i].tx_bytes, report.rails[i].peer, report.rails[i].id);
}

/* Reporting. No call waits, so a stuck daemon cannot hold up a job's end. */

/* A daemon that takes reports never answers. */
static bool daemon_listens(int fd)
{
	char answer;

	return recv(fd, &answer, sizeof(answer), MSG_PEEK) < 0 && errno == EAGAIN;
}

/* Returns whether a communicator is busy. @last is the report that went with no calls, or empty. */
static bool report_if_changed(int fd, struct twr_packer *last)
{
	static uint8_t bytes[TWR_TIMED_REPORT_MAX];
	struct twr_packer message = { .data = bytes, .size = sizeof(bytes) }, timed;
	struct twr_job_report report;
	bool busy;

	twr_job_read(&report);
	timed = *twr_pack_fields(&message, twr_job_report_format, &report);
	busy = twr_recent_pack(&timed, twr_monotonic_ns());
	if (busy && send(fd, bytes, timed.length, MSG_NOSIGNAL) >= 0) {
		last->length = 0;
	} else if ((message.length != last->length || memcmp(bytes, last->data, last->length)) &&
		   send(fd, bytes, message.length, MSG_NOSIGNAL) >= 0) {
		last->length = 0;
		twr_pack_bytes(last, message.data, message.length);
	}
	return busy;
}

static void *keep_reporting(void *unused)
{
	struct twr_packer last = TWR_PACKER(TWR_JOB_REPORT_MAX);
	int fd = -1;

	while (!__atomic_load_n(&reporter.stop, __ATOMIC_RELAXED)) {
		bool busy;

		if (fd < 0 || !daemon_listens(fd)) {
			twr_fd_close(fd);
			fd = twr_daemon_offer(
				&(struct twr_daemon_request){ .ask = TWR_ASK_REPORT });
			last.length = 0;
		}
		busy = fd >= 0 && report_if_changed(fd, &last);
		twr_reclaim_tend();
		twr_alarm_sleep(&reporter.alarm, busy ? REPORT_EVERY_NS / 2 : REPORT_EVERY_NS);
	}
	twr_reclaim_tend();
	twr_fd_close(fd);
	return unused;
}

void twr_job_add_part(enum twr_job_part part)
{
	__atomic_fetch_or(&reporter.parts, 1U << part, __ATOMIC_RELAXED);
}

void twr_job_enter(enum twr_job_part part)
{
	pthread_mutex_lock(&reporter.lock);
	twr_job_add_part(part);
	reporter.users++;
	if (!reporter.running) {
		reporter.stop = false;
		reporter.running = !twr_thread_start(&reporter.thread, TWR_REPORT_THREAD,
						     keep_reporting, NULL);
	}
	pthread_mutex_unlock(&reporter.lock);
}

void twr_job_leave(void)
{
	pthread_mutex_lock(&reporter.lock);
	if (reporter.users && !--reporter.users && reporter.running) {
		__atomic_store_n(&reporter.stop, true, __ATOMIC_RELAXED);
		twr_alarm_wake(&reporter.alarm);
		pthread_join(reporter.thread, NULL);
		reporter.running = false;
	}
	pthread_mutex_unlock(&reporter.lock);
}
