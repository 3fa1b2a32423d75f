// SPDX-License-Identifier: MIT
#include "say.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void say(bool once, const char *format, va_list arguments)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static char last[2048];
	char line[sizeof(last)];

	vsnprintf(line, sizeof(line), format, arguments);
	for (char *at = line; *at; at++)
		if ((unsigned char)*at < ' ' || *at == '\177')
			*at = '?';
	pthread_mutex_lock(&lock);
	if (!once || strcmp(line, last) != 0)
		dprintf(STDERR_FILENO, "twinrail: %s\n", line);
	memcpy(last, line, strlen(line) + 1);
	pthread_mutex_unlock(&lock);
}

void twr_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(false, format, arguments);
	va_end(arguments);
}

void twr_say_once(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(true, format, arguments);
	va_end(arguments);
}

void twr_die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(false, format, arguments);
	va_end(arguments);
	_exit(1);
}
