/* SPDX-License-Identifier: MIT */
/* The library's own threads, and how they sleep. */
#ifndef TWR_BASE_THREAD_H
#define TWR_BASE_THREAD_H

#include <pthread.h>
#include <stdint.h>

/* The thread takes none of the process's signals. Returns 0 or -errno. */
int twr_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* Sleeps while @word holds @value, for at most @ns; UINT64_MAX is for ever. May return early. */
void twr_futex_wait(uint32_t *word, uint32_t value, uint64_t ns);
void twr_futex_wake_all(uint32_t *word);

/* Lets one thread sleep until others have something for it. Start it zeroed. */
struct twr_alarm {
	uint32_t state;
};

/* Returns at once if there has been a wake since it last returned. */
void twr_alarm_sleep(struct twr_alarm *alarm, uint64_t ns);
/* A release of what came before. Makes a system call only if the thread is asleep. */
void twr_alarm_wake(struct twr_alarm *alarm);

#endif /* TWR_BASE_THREAD_H */
