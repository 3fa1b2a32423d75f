// SPDX-License-Identifier: MIT
#include "monitor.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/thread.h"
#include "collective/cuda/executor.h"
#include "collective/core/communicator.h"
#include "lib/job.h"
#include "lib/recent.h"

#define PERIOD_NS 50000000

struct twr_comm_monitor {
	pthread_t thread;
	struct twr_alarm alarm;
	atomic_bool stopping;
	uint32_t next; /* the number of the first span that it has not read */
	struct twr_savings noted; /* what the job's report has of them */
	struct twr_call_span spans[TWR_TIMELINE_SPANS];
};

static atomic_bool exiting;
static atomic_uint in_cuda; /* monitors */

/* The wait is bounded, since a child of fork() may have inherited the count without the threads. */
static void leave_cuda(void)
{
	exiting = true;
	for (int ms = 0; in_cuda && ms < 100; ms++)
		usleep(1000);
}

/* CUDA has started by now, so this runs before it shuts down. */
static void watch_for_exit(void)
{
	atexit(leave_cuda);
}

static void tune_prefetch(struct twr_comm *comm, unsigned int count)
{
	struct twr_prefetch_state state = comm->prefetch;

	in_cuda++;
	if (!exiting)
		state = twr_gpu_observe(comm, comm->monitor->spans, count);
	in_cuda--;
	if (state.trials != comm->prefetch.trials)
		twr_job_note_prefetch(state.gain_ns);
	pthread_mutex_lock(&comm->lock);
	comm->prefetch = state;
	pthread_mutex_unlock(&comm->lock);
}

static void note_savings(struct twr_comm *comm)
{
	struct twr_savings now = twr_comm_savings(comm), *noted = &comm->monitor->noted;

	if (now.plain != noted->plain || now.wire != noted->wire)
		twr_job_note_packing(now.plain - noted->plain, now.wire - noted->wire);
	*noted = now;
}

static void *follow(void *argument)
{
	struct twr_comm *comm = argument;
	struct twr_comm_monitor *monitor = comm->monitor;
	struct twr_recent *recent =
		twr_recent_open(&comm->team, comm->wire.rank, comm->wire.layout.ranks);

	while (!monitor->stopping) {
		unsigned int count =
			twr_timeline_read(comm->timeline, &monitor->next, monitor->spans);

		if (count && comm->gpu)
			tune_prefetch(comm, count);
		twr_for_each(span, monitor->spans, count)
			twr_recent_add(recent, span->number, span->call, span->start_ns,
				       span->end_ns);
		twr_alarm_sleep(&monitor->alarm, PERIOD_NS);
		note_savings(comm);
	}
	twr_recent_close(recent);
	return NULL;
}

int twr_comm_start_monitor(struct twr_comm *comm)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int error;

	if (comm->gpu)
		pthread_once(&once, watch_for_exit);
	comm->monitor = calloc(1, sizeof(*comm->monitor));
	if (!comm->monitor)
		return twr_fail(-ENOMEM, "no memory for a communicator");
	comm->monitor->next = 1;
	error = twr_thread_start(&comm->monitor->thread, "twr-monitor", follow, comm);
	if (!error)
		return 0;
	free(comm->monitor);
	comm->monitor = NULL;
	return twr_fail(error, "cannot start a communicator's thread: %s", strerror(-error));
}

void twr_comm_stop_monitor(struct twr_comm *comm)
{
	if (!comm->monitor)
		return;
	comm->monitor->stopping = true;
	twr_alarm_wake(&comm->monitor->alarm);
	pthread_join(comm->monitor->thread, NULL);
	free(comm->monitor);
}
