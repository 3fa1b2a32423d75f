/* SPDX-License-Identifier: MIT */
/* Our lines on a job's standard error. */
#ifndef TWR_BASE_SAY_H
#define TWR_BASE_SAY_H

/* One line, in one write. Control characters in it, which may be a peer's, become '?'. */
void twr_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same, unless it would repeat the last line. */
void twr_say_once(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Says it and ends the process at once: exit handlers would wait for the GPU. */
_Noreturn void twr_die(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif /* TWR_BASE_SAY_H */
