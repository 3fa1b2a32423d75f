/* SPDX-License-Identifier: MIT */
/*
 * Reads and writes blocks past the page cache, which on a Spark is the GPU's memory too. A buffer
 * must be aligned, and a length is rounded up. Each call returns 0 or -errno.
 */
#ifndef TWR_COPY_DISK_H
#define TWR_COPY_DISK_H

#include <stddef.h>
#include <stdint.h>

#define TWR_DISK_ALIGN 4096U

/* -ENODATA if the file is too short. */
int twr_disk_read(int fd, void *buffer, size_t length, uint32_t block);
int twr_disk_write(int fd, const void *buffer, size_t length, uint32_t block);

#endif /* TWR_COPY_DISK_H */
