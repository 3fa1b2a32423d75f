// SPDX-License-Identifier: MIT
/* The second half of the NIC: a thread that copies while the poller does. */
#include <sched.h>

#include "lib/wait.h"
#include "local.h"

/* As long as the poller stays up, since decoding has gaps. */
#define SPIN_NS TWR_NS_PER_S
#define SPINS_PER_YIELD 2048U

/* Pairs with the release in twr_copier_give(). */
static bool has_job(const struct twr_copier *copier)
{
	return __atomic_load_n(&copier->given, __ATOMIC_ACQUIRE) != copier->taken;
}

/* False once the copier is to stop. */
static bool await_job(struct twr_copier *copier)
{
	uint64_t idle_since = 0;

	for (unsigned int spins = 1; !has_job(copier); spins++) {
		twr_cpu_relax();
		if (spins % SPINS_PER_YIELD)
			continue;
		if (READ_ONCE(copier->stopping))
			return false;
		if (!idle_since)
			idle_since = twr_monotonic_ns();
		if (copier->taken && twr_monotonic_ns() - idle_since < SPIN_NS)
			sched_yield();
		else
			twr_alarm_sleep(&copier->alarm, UINT64_MAX);
	}
	return true;
}

static void *run_copier(void *argument)
{
	struct twr_copier *copier = argument;

	while (await_job(copier)) {
		twr_rail_copy_next(copier->jobs[copier->taken % TWR_COPIER_JOBS]);
		/* Pairs with the acquire in twr_copier_give(), which then reuses the place. */
		__atomic_store_n(&copier->taken, copier->taken + 1, __ATOMIC_RELEASE);
	}
	return NULL;
}

bool twr_copier_give(struct twr_copier *copier, struct twr_local_rail *rail)
{
	uint32_t given = copier->given;

	if (given - copier->taken_seen == TWR_COPIER_JOBS)
		copier->taken_seen = __atomic_load_n(&copier->taken, __ATOMIC_ACQUIRE);
	if (given - copier->taken_seen == TWR_COPIER_JOBS)
		return false;
	copier->jobs[given % TWR_COPIER_JOBS] = rail;
	__atomic_store_n(&copier->given, given + 1, __ATOMIC_RELEASE);
	twr_alarm_wake(&copier->alarm);
	return true;
}

int twr_copier_start(struct twr_copier *copier)
{
	int error = twr_thread_start(&copier->thread, "twr-copier", run_copier, copier);

	copier->running = !error;
	return error;
}

void twr_copier_stop(struct twr_copier *copier)
{
	if (!copier->running)
		return;
	WRITE_ONCE(copier->stopping, true);
	twr_alarm_wake(&copier->alarm);
	pthread_join(copier->thread, NULL);
}
