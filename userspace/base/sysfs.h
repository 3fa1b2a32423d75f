/* SPDX-License-Identifier: MIT */
/* Reading sysfs, where any file may be missing, empty or gone a moment later. */
#ifndef TWR_BASE_SYSFS_H
#define TWR_BASE_SYSFS_H

#include <stdbool.h>
#include <stddef.h>

/* Opens a folder for the calls below, or returns -1, which they take as a folder with no files. */
int twr_sysfs_open(const char *format, ...) __attribute__((format(printf, 1, 2)));
void twr_sysfs_close(int folder);

/* Reads a file without its last newline. Returns whether there was any text. */
bool twr_sysfs_read(int folder, char *text, size_t size, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
/* The number that a file begins with, or zero. */
unsigned long twr_sysfs_number(int folder, const char *path);

/* Calls @visit for each entry of a folder, in order of name. */
void twr_sysfs_list(int folder, const char *path, void (*visit)(const char *name, void *context),
		    void *context);

#endif /* TWR_BASE_SYSFS_H */
