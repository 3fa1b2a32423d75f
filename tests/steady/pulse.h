/* SPDX-License-Identifier: MIT */
/* How a job that runs under faults talks to tests/lab/twrlab/faults.py. */
#ifndef TWR_TEST_PULSE_H
#define TWR_TEST_PULSE_H

#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#define PULSE_MS 20

/* Call it after each checked step. It says so now and then, and whether the input has ended. */
static inline bool pulse(void)
{
	static long long last_ms;
	struct timespec now;
	long long ms;

	clock_gettime(CLOCK_MONOTONIC, &now);
	ms = now.tv_sec * 1000LL + now.tv_nsec / 1000000;
	if (ms - last_ms < PULSE_MS)
		return false;
	last_ms = ms;
	puts("pulse");
	fflush(stdout);
	return poll(&(struct pollfd){ .events = POLLIN }, 1, 0) > 0;
}

#endif /* TWR_TEST_PULSE_H */
