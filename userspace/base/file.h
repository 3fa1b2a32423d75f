/* SPDX-License-Identifier: MIT */
/* Whole files. Both return 0, or -errno with the cause in twr_last_error(). */
#ifndef TWR_BASE_FILE_H
#define TWR_BASE_FILE_H

#include <stdio.h>

/* The caller frees *@text, which is NULL after a failure. */
int twr_file_load(const char *path, char **text);
/* Leaves the old file or the whole new one, whenever the power goes. */
int twr_file_replace(const char *path, void (*write)(FILE *out, const void *context),
		     const void *context);

#endif /* TWR_BASE_FILE_H */
