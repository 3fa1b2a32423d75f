/* SPDX-License-Identifier: MIT */
/* Reads a whole file. durable.h writes them. */
#ifndef TWR_BASE_FILE_H
#define TWR_BASE_FILE_H

#include <stddef.h>

#define TWR_LARGEST_FILE (16 << 20)

/*
 * Reads a regular file of at most @most bytes, adds a NUL, and never waits for any other file. Returns
 * 0, or -errno with the cause in twr_last_error(). The caller frees *@bytes, which is NULL after a failure.
 */
int twr_file_load_bytes(const char *path, size_t most, char **bytes, size_t *length);
/* The same for a file that must be text. */
int twr_file_load(const char *path, size_t most, char **text);

#endif /* TWR_BASE_FILE_H */
