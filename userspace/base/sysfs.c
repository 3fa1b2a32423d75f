// SPDX-License-Identifier: MIT
#include "sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static __attribute__((format(printf, 3, 0))) int open_in(int folder, int flags, const char *format,
							 va_list args)
{
	char path[PATH_MAX];

	if (vsnprintf(path, sizeof(path), format, args) >= (int)sizeof(path))
		return -1;
	return openat(folder, path, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int twr_sysfs_open(const char *format, ...)
{
	va_list args;
	int folder;

	va_start(args, format);
	folder = open_in(AT_FDCWD, O_DIRECTORY, format, args);
	va_end(args);
	return folder;
}

void twr_sysfs_close(int folder)
{
	if (folder >= 0)
		close(folder);
}

bool twr_sysfs_read(int folder, char *text, size_t size, const char *format, ...)
{
	ssize_t length = 0;
	va_list args;
	int fd;

	va_start(args, format);
	fd = open_in(folder, 0, format, args);
	va_end(args);
	if (fd >= 0) {
		length = read(fd, text, size - 1);
		close(fd);
	}
	if (length > 0 && text[length - 1] == '\n')
		length--;
	text[length > 0 ? length : 0] = '\0';
	return length > 0;
}

unsigned long twr_sysfs_number(int folder, const char *path)
{
	char text[32];

	twr_sysfs_read(folder, text, sizeof(text), "%s", path);
	return *text == '-' ? 0 : strtoul(text, NULL, 10);
}

void twr_sysfs_list(int folder, const char *path, void (*visit)(const char *name, void *context),
		    void *context)
{
	struct dirent **entries;
	int count = scandirat(folder, path, &entries, NULL, alphasort);

	if (count < 0)
		return;
	for (int i = 0; i < count; i++) {
		if (entries[i]->d_name[0] != '.')
			visit(entries[i]->d_name, context);
		free(entries[i]);
	}
	free(entries);
}
