// SPDX-License-Identifier: MIT
#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"

int twr_file_load_bytes(const char *path, size_t most, char **bytes, size_t *length)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), error = 0;
	struct stat file;
	ssize_t got = 0;

	*bytes = NULL;
	if (fd < 0)
		return twr_fail(-errno, "cannot read %s: %m", path);
	if (fstat(fd, &file) || !S_ISREG(file.st_mode))
		error = twr_fail(-EINVAL, "%s is not a regular file", path);
	else if ((size_t)file.st_size > most)
		error = twr_fail(-EFBIG, "%s is longer than %zu bytes", path, most);
	else if (!(*bytes = calloc(1, file.st_size + 1)) ||
		 (got = read(fd, *bytes, file.st_size)) < 0)
		error = twr_fail(-errno, "cannot read %s: %m", path);
	else if (got != file.st_size)
		error = twr_fail(-EIO, "cannot read all of %s", path);
	if (error) {
		free(*bytes);
		*bytes = NULL;
	}
	*length = got;
	close(fd);
	return error;
}

int twr_file_load(const char *path, size_t most, char **text)
{
	size_t length = 0;
	int error = twr_file_load_bytes(path, most, text, &length);

	if (!*text || strlen(*text) == length)
		return error;
	free(*text);
	*text = NULL;
	return twr_fail(-EILSEQ, "%s is not plain text: it holds a NUL", path);
}
