// SPDX-License-Identifier: MIT
#include "message.h"

#include <stdarg.h>
#include <stdio.h>

#include "text.h"

static __attribute__((format(printf, 1, 0))) void complain(const char *format, va_list args)
{
	char message[2048];

	vsnprintf(message, sizeof(message), format, args);
	fputs("twinrail: ", stderr);
	twr_text_print(stderr, message);
	fputc('\n', stderr);
}

void twr_cli_say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
}

int twr_cli_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	return TWR_EXIT_FAILURE;
}

int twr_cli_usage(const char *command, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	complain(format, args);
	va_end(args);
	fprintf(stderr, "Try 'twinrail %s%s--help'.\n", command, *command ? " " : "");
	return TWR_EXIT_USAGE;
}
