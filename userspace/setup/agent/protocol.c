// SPDX-License-Identifier: MIT
#include "protocol.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/wait.h"

/* Once poll() has said so, a pipe takes PIPE_BUF bytes without blocking. */
static bool move(int fd, short way, uint8_t *bytes, size_t length, uint64_t deadline)
{
	while (length) {
		int ready = poll(&(struct pollfd){ .fd = fd, .events = way }, 1,
				 twr_deadline_left(deadline));
		ssize_t count = ready;

		if (ready > 0 && way == POLLIN)
			count = read(fd, bytes, length);
		else if (ready > 0)
			count = write(fd, bytes, length < PIPE_BUF ? length : PIPE_BUF);
		if (count < 0 && errno == EINTR)
			continue;
		if (count <= 0)
			return false;
		bytes += count;
		length -= count;
	}
	return true;
}

bool twr_message_send(int fd, const struct twr_packer *message, uint64_t deadline)
{
	struct twr_packer head = TWR_PACKER(4);

	twr_pack(&head, message->length, 4);
	return !message->full && move(fd, POLLOUT, head.data, head.length, deadline) &&
	       move(fd, POLLOUT, message->data, message->length, deadline);
}

bool twr_message_receive(int fd, uint8_t *buffer, struct twr_unpacker *message, uint64_t deadline)
{
	size_t length;

	if (!move(fd, POLLIN, buffer, 4, deadline))
		return false;
	length = twr_unpack(&(struct twr_unpacker){ .data = buffer, .left = 4 }, 4);
	*message = (struct twr_unpacker){ .data = buffer, .left = length };
	return length <= TWR_AGENT_MESSAGE_MAX && move(fd, POLLIN, buffer, length, deadline);
}
