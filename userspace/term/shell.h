/* SPDX-License-Identifier: MIT */
/* Prints text that a POSIX shell reads back unchanged, and that cannot act on a terminal. */
#ifndef TWR_TERM_SHELL_H
#define TWR_TERM_SHELL_H

#include <stdio.h>

void twr_shell_word(FILE *out, const char *word);
/* @words ends with NULL. A newline follows. */
void twr_shell_line(FILE *out, char *const *words);

#endif /* TWR_TERM_SHELL_H */
