// SPDX-License-Identifier: MIT
#include "thread.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "wait.h"

enum {
	RUNNING,
	WOKEN,
	SLEEPING
};

int twr_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!error)
		pthread_setname_np(*thread, name);
	return -error;
}

void twr_futex_wait(uint32_t *word, uint32_t value, uint64_t ns)
{
	struct timespec time = {
		.tv_sec = (time_t)(ns / TWR_NS_PER_S),
		.tv_nsec = (long)(ns % TWR_NS_PER_S),
	};

	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, ns == UINT64_MAX ? NULL : &time);
}

void twr_futex_wake_all(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void twr_alarm_sleep(struct twr_alarm *alarm, uint64_t ns)
{
	uint32_t expected = RUNNING;

	if (__atomic_compare_exchange_n(&alarm->state, &expected, SLEEPING, false, __ATOMIC_RELAXED,
					__ATOMIC_RELAXED))
		twr_futex_wait(&alarm->state, SLEEPING, ns);
	/* Pairs with the release of any wake that this uses up. */
	__atomic_exchange_n(&alarm->state, RUNNING, __ATOMIC_ACQUIRE);
}

void twr_alarm_wake(struct twr_alarm *alarm)
{
	if (__atomic_exchange_n(&alarm->state, WOKEN, __ATOMIC_RELEASE) == SLEEPING)
		twr_futex_wake_all(&alarm->state);
}
