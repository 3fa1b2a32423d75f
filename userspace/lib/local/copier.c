// SPDX-License-Identifier: MIT
/* A half of the NIC: a thread that copies while the poller goes on serving doorbells. */
#include <sched.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "lib/wait.h"
#include "local.h"

/* As long as the poller stays up, since decoding has gaps. */
#define SPIN_NS TWR_NS_PER_S
#define SPINS_PER_YIELD 2048U
#define LINE 64UL
#define PREFETCH_BYTES 1024UL

/*
 * A GPU across PCIe reads lines that a core holds dirty at less than half the speed of memory.
 * On arm64 the GPU is coherent, and plain stores do.
 */
void twr_copy_as_nic(char *to, const char *from, size_t length)
{
#ifdef __x86_64__
	size_t head = -(uintptr_t)to % LINE;
	bool apart = (uintptr_t)to - (uintptr_t)from >= length &&
		     (uintptr_t)from - (uintptr_t)to >= length;

	if (apart && length >= PREFETCH_BYTES) {
		memcpy(to, from, head);
		to += head;
		from += head;
		for (length -= head; length >= LINE; length -= LINE, to += LINE, from += LINE) {
			if (length > 2 * PREFETCH_BYTES)
				__builtin_prefetch(from + 2 * PREFETCH_BYTES, 0, 2);
#pragma GCC unroll 4
			for (size_t i = 0; i < LINE / sizeof(__m128i); i++)
				_mm_stream_si128((__m128i *)to + i,
						 _mm_loadu_si128((const __m128i *)from + i));
		}
	}
#endif
	memmove(to, from, length);
}

/* Pairs with the release in twr_copier_give(). */
static bool is_ready(const struct twr_copier *copier, uint32_t number)
{
	return __atomic_load_n(&copier->jobs[number % TWR_COPIER_JOBS].ready, __ATOMIC_ACQUIRE) ==
	       number + 1;
}

/* Another core wrote the chain, and perhaps a GPU the source: their misses had better overlap. */
static void prefetch_job(const struct twr_copier *copier, uint32_t number)
{
	const struct twr_job *job = &copier->jobs[number % TWR_COPIER_JOBS];

	for (size_t at = 0; at < sizeof(struct twr_chain); at += LINE)
		__builtin_prefetch((const char *)job->chain + at);
	for (size_t at = 0; at < PREFETCH_BYTES; at += LINE)
		__builtin_prefetch((const char *)job->from + at, 0, 2);
}

/* False once the copier is to stop. */
static bool await_job(struct twr_copier *copier)
{
	uint64_t idle_since = 0;

	for (unsigned int spins = 1; !is_ready(copier, copier->taken); spins++) {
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
		prefetch_job(copier, copier->taken);
		if (is_ready(copier, copier->taken + 1))
			prefetch_job(copier, copier->taken + 1);
		__builtin_prefetch(&copier->jobs[(copier->taken + 2) % TWR_COPIER_JOBS]);
		twr_rail_copy_next(copier->jobs[copier->taken % TWR_COPIER_JOBS].rail);
		/* Pairs with the acquire in twr_copier_give(), which then reuses the place. */
		__atomic_store_n(&copier->taken, copier->taken + 1, __ATOMIC_RELEASE);
	}
	return NULL;
}

bool twr_copier_give(struct twr_copier *copier, struct twr_local_rail *rail,
		     const struct twr_chain *chain)
{
	uint32_t given = copier->given;
	struct twr_job *job = &copier->jobs[given % TWR_COPIER_JOBS];

	if (given - copier->taken_seen == TWR_COPIER_JOBS)
		copier->taken_seen = __atomic_load_n(&copier->taken, __ATOMIC_ACQUIRE);
	if (given - copier->taken_seen == TWR_COPIER_JOBS)
		return false;
	job->rail = rail;
	job->chain = chain;
	job->from = chain->steps[0].from;
	__atomic_store_n(&job->ready, ++copier->given, __ATOMIC_RELEASE);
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
