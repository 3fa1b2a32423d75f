// SPDX-License-Identifier: MIT
#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "format.h"

#define LARGEST (16 << 20)

int twr_file_load(const char *path, char **text)
{
	int error = 0, fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat file;

	*text = NULL;
	if (fd < 0)
		return twr_fail(-errno, "cannot open %s: %m", path);
	if (fstat(fd, &file) || !S_ISREG(file.st_mode) || file.st_size > LARGEST)
		error = twr_fail(-EFBIG, "%s is not an ordinary file of at most %d MiB", path,
				 LARGEST >> 20);
	else
		*text = calloc(1, file.st_size + 1);
	if (!error && (!*text || read(fd, *text, file.st_size) < 0)) {
		error = twr_fail(-errno, "cannot read %s: %m", path);
		free(*text);
		*text = NULL;
	}
	close(fd);
	return error;
}

int twr_file_replace(const char *path, void (*write)(FILE *out, const void *context),
		     const void *context)
{
	char draft[PATH_MAX];
	struct stat old;
	int error = 0;
	FILE *out;

	if (!stat(path, &old) && !S_ISREG(old.st_mode))
		return twr_fail(-EINVAL, "cannot write %s: it is not an ordinary file", path);
	twr_print(draft, "%s.%d.new", path, getpid());
	out = fopen(draft, "wxe");
	if (!out)
		return twr_fail(-errno, "cannot write %s: %m", path);
	write(out, context);
	if (fflush(out) || ferror(out) || fsync(fileno(out)) || rename(draft, path)) {
		error = twr_fail(errno ? -errno : -EIO, "cannot write %s: %m", path);
		unlink(draft);
	}
	fclose(out);
	return error;
}
