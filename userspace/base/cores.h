/* SPDX-License-Identifier: MIT */
/* Which cores a thread that spins should run on. */
#ifndef TWR_BASE_CORES_H
#define TWR_BASE_CORES_H

#include <pthread.h>
#include <sched.h>

/* Leaves the fastest in @cores. @folder holds cpuN/cpu_capacity; with none, all are alike. */
void twr_fast_cores(cpu_set_t *cores, const char *folder);
/* Of those that the thread may use. */
void twr_keep_to_fast_cores(pthread_t thread);

#endif /* TWR_BASE_CORES_H */
