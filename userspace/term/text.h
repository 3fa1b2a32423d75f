/* SPDX-License-Identifier: MIT */
/* Prints text, which may be a peer's or a user's, for a terminal. */
#ifndef TWR_TERM_TEXT_H
#define TWR_TERM_TEXT_H

#include <stdio.h>

#include "base/utf8.h"

/* Prints @text as twr_text_show() has it, and returns its width. With a NULL @out it only counts. */
size_t twr_text_print(FILE *out, const char *text);
/* Prints a line of text, broken at spaces to fit 80 columns, but not inside a quoted command. */
void twr_text_paragraph(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Likewise, with @first before the first line, and as much blank before the others. */
void twr_text_hang(FILE *out, const char *first, const char *text);
/* Likewise, but it also breaks a command or a word that no line can hold. @first must be short. */
void twr_text_fit(FILE *out, const char *first, const char *text);
/* In the largest binary unit that fits. The macro's text lasts until the end of the block. */
const char *twr_text_bytes(char *text, size_t size, uint64_t bytes);
#define TWR_BYTES_TEXT(bytes) twr_text_bytes((char[16]){ 0 }, 16, bytes)
/* Only a terminal does, and not with NO_COLOR. */
bool twr_text_wants_colour(FILE *out);

#endif /* TWR_TERM_TEXT_H */
