// SPDX-License-Identifier: MIT
#include "text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/format.h"

#define COLUMNS 80
#define PARAGRAPH_SIZE 2048

size_t twr_text_print(FILE *out, const char *text)
{
	size_t width = 0;

	while (*text) {
		char shown[TWR_SHOWN_SIZE];

		width += twr_text_show(&text, shown) ? 1 : strlen(shown);
		if (out)
			fputs(shown, out);
	}
	return width;
}

bool twr_text_wants_colour(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return isatty(fileno(out)) && !(no_colour && *no_colour) &&
	       !(terminal && !strcmp(terminal, "dumb"));
}

/* A command in quotes is one word, so that it can be copied, unless it is longer than @most. */
static size_t word_length(const char *text, size_t most)
{
	const char *close = *text == '`' || *text == '\'' ? strchr(text + 1, *text) : NULL;
	size_t length = close ? close - text + strcspn(close, " ") : most + 1;

	return length <= most ? length : strcspn(text, " ");
}

/* A word that is wider than @widest is cut. */
static void wrap(FILE *out, const char *first, const char *text, size_t widest)
{
	size_t indent = twr_text_print(out, first), column = indent;

	for (size_t spaces; text[spaces = strspn(text, " ")];) {
		size_t length = word_length(text + spaces, widest), width;
		char word[PARAGRAPH_SIZE];

		text += spaces;
		for (length = length < widest ? length : widest;; length--) {
			snprintf(word, sizeof(word), "%.*s", (int)length, text);
			width = twr_text_print(NULL, word);
			if (width <= widest)
				break;
		}
		if (column > indent && column + spaces + width > COLUMNS) {
			fprintf(out, "\n%*s", (int)indent, "");
			column = indent;
		} else {
			column += fprintf(out, "%*s", (int)spaces, "");
		}
		column += twr_text_print(out, word);
		text += length;
	}
	fputc('\n', out);
}

void twr_text_hang(FILE *out, const char *first, const char *text)
{
	wrap(out, first, text, PARAGRAPH_SIZE - 1);
}

void twr_text_fit(FILE *out, const char *first, const char *text)
{
	wrap(out, first, text + strspn(text, " "), COLUMNS - strlen(first));
}

void twr_text_paragraph(FILE *out, const char *format, ...)
{
	char text[PARAGRAPH_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	twr_text_hang(out, "", text);
}

const char *twr_text_bytes(char *text, size_t size, uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	double value = (double)bytes;
	unsigned int unit = 0;

	for (; value >= 1024; unit++)
		value /= 1024;
	return twr_format(text, size, "%.*f %s", unit ? 1 : 0, value, units[unit]);
}
