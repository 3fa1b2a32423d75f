/* SPDX-License-Identifier: MIT */
/* Waiting on memory that an engine, a NIC or a GPU writes. */
#ifndef TWR_BASE_WAIT_H
#define TWR_BASE_WAIT_H

#include <stdbool.h>
#include <stdint.h>
#include <twinrail.h>

#include "engine/port.h"

#define TWR_NS_PER_US 1000ULL
#define TWR_NS_PER_MS 1000000ULL
#define TWR_NS_PER_S 1000000000ULL

/*
 * The other side may be a device, which on Arm is outside the CPUs' inner shareable domain.
 *
 * twr_acquire_from_device(): later reads and writes come after the read of a signal, a done
 *	counter or a status word. Pairs with the NIC's order of writes, or twr_release_to_ring().
 * twr_release_to_device(): earlier reads and writes come before a store to a doorbell or a
 *	signal. Pairs with twr_acquire_doorbell(), or with the waiter's acquire. On x86 it also
 *	covers non-temporal stores, which no ordinary store waits for.
 * twr_fence_after_ring(): the doorbell is visible before TWR_RING_ASLEEP is read. Pairs with
 *	twr_fence_before_sleep().
 */
#if defined(__aarch64__)
#define twr_acquire_from_device() __asm__ volatile("dmb oshld" ::: "memory")
#define twr_release_to_device() __asm__ volatile("dmb osh" ::: "memory")
#define twr_cpu_relax() __asm__ volatile("isb" ::: "memory")
#elif defined(__x86_64__)
#define twr_acquire_from_device() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define twr_release_to_device() __asm__ volatile("sfence" ::: "memory")
#define twr_cpu_relax() __builtin_ia32_pause()
#else
#error "Twinrail's barriers are written for arm64 and x86-64 only"
#endif
#define twr_fence_after_ring() twr_fence_before_sleep()

/* Whether every word of @signal holds @value. If so, the put's data can be read. */
static inline bool twr_signal_arrived(const struct twr_signal *signal, uint64_t value)
{
	for (unsigned int rail = 0; rail < TWR_CHANNEL_RAILS; rail++)
		if (READ_ONCE(signal->word[rail]) != value)
			return false;
	twr_acquire_from_device();
	return true;
}

uint64_t twr_monotonic_ns(void);

/* Start it as { .timeout_ms = n }. It reads no clock until a wait has lasted a little. */
struct twr_backoff {
	int timeout_ms; /* negative for ever; zero never pauses */
	unsigned int spins;
	uint64_t start_ns;
};

/* Call between looks: it spins, later yields, and at last naps. False once the time is up. */
bool twr_backoff_pause(struct twr_backoff *backoff);

/* For waits that sleep: the moment @timeout_ms from now, or never for a negative one. */
uint64_t twr_deadline_after(int timeout_ms);
/* Milliseconds until @deadline_ns, rounded up and at most INT_MAX; zero once it has passed. */
int twr_deadline_left(uint64_t deadline_ns);

/*
 * From now on this thread's long waits run @check, unless it is NULL. Once that has returned
 * nonzero, a backoff and a slice both end as if their time were up.
 */
void twr_interruptible(int (*check)(void));
/* As twr_deadline_left(), but short enough for that. The caller holds no lock. */
int twr_deadline_slice(uint64_t deadline_ns);
/* -EINTR, with its text, if a wait has been interrupted; else @error. */
int twr_unless_interrupted(int error);

#endif /* TWR_BASE_WAIT_H */
