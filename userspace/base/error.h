/* SPDX-License-Identifier: MIT */
/* The text behind twr_last_error(). */
#ifndef TWR_BASE_ERROR_H
#define TWR_BASE_ERROR_H

/* Sets this thread's last error, and returns @error, a -errno. Arguments may be the old text. */
int twr_fail(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif /* TWR_BASE_ERROR_H */
