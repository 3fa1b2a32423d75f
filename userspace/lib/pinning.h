/* SPDX-License-Identifier: MIT */
/* Why memory could not be pinned. */
#ifndef TWR_PINNING_H
#define TWR_PINNING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Whether a machine has kernel 7.0's fault, in which free memory is counted as CMA's and so cannot
 * be pinned. The arguments are what `uname -r` prints, /proc/meminfo and /proc/cmdline.
 */
bool twr_pinning_broken(const char *release, const char *meminfo, const char *cmdline);

/* 0 if the CPU can read and write it all, else -EFAULT. */
int twr_memory_check(uint64_t address, uint64_t length);
/* Whether pinning @length bytes more would pass this process's memlock limit. */
bool twr_pinning_over_limit(size_t length);

/* Sets the last error for the engine's -EFAULT, -EDQUOT or -ENOMEM, and returns a -errno. */
int twr_pinning_explain(int error, const void *address, size_t length);

#endif /* TWR_PINNING_H */
