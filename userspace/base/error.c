// SPDX-License-Identifier: MIT
#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <twinrail.h>

static _Thread_local char last_error[512] = "no error";

int twr_fail(int error, const char *format, ...)
{
	char text[sizeof(last_error)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(last_error, text, sizeof(text));
	return error;
}

const char *twr_last_error(void)
{
	return last_error;
}

const char *twr_version(void)
{
	return TWR_RELEASE;
}
