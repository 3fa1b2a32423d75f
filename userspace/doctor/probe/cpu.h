/* SPDX-License-Identifier: MIT */
/* Whether other programs left a probe short of CPU. */
#ifndef TWR_DOCTOR_PROBE_CPU_H
#define TWR_DOCTOR_PROBE_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* In clock ticks, over all CPUs. Only differences mean anything. */
struct twr_cpu_time {
	int64_t all, others;
};

struct twr_cpu_time twr_cpu_time_read(void);
bool twr_cpu_was_busy(struct twr_cpu_time since);

#endif /* TWR_DOCTOR_PROBE_CPU_H */
