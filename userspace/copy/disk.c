// SPDX-License-Identifier: MIT
#include "disk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "protocol.h"

static int move(int fd, char *buffer, size_t length, off_t offset, bool writes)
{
	size_t room = roundup(length, TWR_DISK_ALIGN);
	bool direct = !fcntl(fd, F_SETFL, O_DIRECT);

	for (size_t done = 0; done < length;) {
		ssize_t count = writes ? pwrite(fd, buffer + done, room - done, offset + done) :
					 pread(fd, buffer + done, room - done, offset + done);

		if (count < 0 && errno == EINVAL && direct && !fcntl(fd, F_SETFL, 0))
			direct = false;
		else if (count <= 0)
			return count ? -errno : -ENODATA;
		else
			done += count;
	}
	if (direct)
		return 0;
	/* Without direct I/O the pages are dropped afterwards, and only clean ones can be. */
	if (writes && fdatasync(fd))
		return -errno;
	posix_fadvise(fd, offset, (off_t)room, POSIX_FADV_DONTNEED);
	return 0;
}

int twr_disk_read(int fd, void *buffer, size_t length, uint32_t block)
{
	return move(fd, buffer, length, (off_t)(block * TWR_COPY_BLOCK), false);
}

int twr_disk_write(int fd, const void *buffer, size_t length, uint32_t block)
{
	return move(fd, (void *)buffer, length, (off_t)(block * TWR_COPY_BLOCK), true);
}
