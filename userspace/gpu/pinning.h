/* SPDX-License-Identifier: MIT */
/* Why memory could not be pinned. */
#ifndef TWR_GPU_PINNING_H
#define TWR_GPU_PINNING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Whether a machine has the fault that came with kernel 7.0, in which free memory is counted as
 * CMA's and so cannot be pinned. @release is what `uname -r` prints; the sizes are /proc/meminfo's.
 */
bool twr_pinning_broken(const char *release, int64_t cma_total, int64_t cma_free, bool kho_off);
/* Whether the kernel's command line has the cure for that. */
bool twr_kho_is_off(const char *cmdline);

/* 0 if the CPU can read and write it all, else -EFAULT. */
int twr_memory_check(uint64_t address, uint64_t length);
/* Whether pinning @length bytes more would pass this process's memlock limit. */
bool twr_pinning_over_limit(size_t length);

/* Sets the last error for the engine's -EFAULT, -EDQUOT or -ENOMEM, and returns a -errno. */
int twr_pinning_explain(int error, const void *address, size_t length);

#endif /* TWR_GPU_PINNING_H */
