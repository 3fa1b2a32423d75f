// SPDX-License-Identifier: MIT
#include "wait.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <time.h>

#include "error.h"

/*
 * The spin covers a round trip. After that the waiter may be holding the core that the poller
 * needs, and yielding costs little if it is not. A nap costs tens of microseconds, which only a
 * wait that is long already can afford.
 */
#define SPINS_PER_CLOCK 32U
#define SPIN_NS (10 * TWR_NS_PER_US)
#define YIELD_NS (250 * TWR_NS_PER_MS)
#define NAP_NS (200 * TWR_NS_PER_US)
#define SLICE_MS 100

static _Thread_local struct interruption {
	int (*check)(void);
	uint64_t checked_ns;
	bool happened;
} interruption;

uint64_t twr_monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * TWR_NS_PER_S + (uint64_t)now.tv_nsec;
}

void twr_interruptible(int (*check)(void))
{
	interruption = (struct interruption){ .check = check };
}

/* The check works on a copy, since it may itself make calls on another communicator. */
static bool is_interrupted(uint64_t now)
{
	struct interruption ours = interruption;

	if (ours.check && !ours.happened && now - ours.checked_ns >= SLICE_MS * TWR_NS_PER_MS) {
		twr_interruptible(NULL);
		ours.happened = ours.check();
		ours.checked_ns = now;
		interruption = ours;
	}
	return ours.happened;
}

int twr_unless_interrupted(int error)
{
	return interruption.happened ? twr_fail(-EINTR, "its wait was interrupted") : error;
}

bool twr_backoff_pause(struct twr_backoff *backoff)
{
	uint64_t now, waited;

	if (!backoff->timeout_ms)
		return false;
	if (backoff->spins < SPINS_PER_CLOCK) {
		backoff->spins++;
		twr_cpu_relax();
		return true;
	}

	now = twr_monotonic_ns();
	if (!backoff->start_ns)
		backoff->start_ns = now;
	waited = now - backoff->start_ns;
	if (backoff->timeout_ms > 0 && waited >= (uint64_t)backoff->timeout_ms * TWR_NS_PER_MS)
		return false;

	if (waited < SPIN_NS)
		backoff->spins = 0;
	else if (waited < YIELD_NS)
		sched_yield();
	else if (is_interrupted(now))
		return false;
	else
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
	return true;
}

uint64_t twr_deadline_after(int timeout_ms)
{
	if (timeout_ms < 0)
		return UINT64_MAX;
	return twr_monotonic_ns() + (uint64_t)timeout_ms * TWR_NS_PER_MS;
}

int twr_deadline_left(uint64_t deadline_ns)
{
	uint64_t now = twr_monotonic_ns();
	uint64_t left_ms;

	if (now >= deadline_ns)
		return 0;
	left_ms = (deadline_ns - now - 1) / TWR_NS_PER_MS + 1;
	return left_ms < INT_MAX ? (int)left_ms : INT_MAX;
}

int twr_deadline_slice(uint64_t deadline_ns)
{
	int left_ms = is_interrupted(twr_monotonic_ns()) ? 0 : twr_deadline_left(deadline_ns);

	return interruption.check && left_ms > SLICE_MS ? SLICE_MS : left_ms;
}
