// SPDX-License-Identifier: MIT
#include "protocol.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/format.h"
#include "base/wait.h"

#define RETRY_MS 50

int64_t twr_daemon_now_ms(void)
{
	return (int64_t)(twr_monotonic_ns() / TWR_NS_PER_MS);
}

static int address_with(struct sockaddr_un *address, const char *suffix)
{
	const size_t room = sizeof(address->sun_path) - sizeof(TWR_GUEST_SUFFIX);
	const char *path = secure_getenv(TWR_SOCKET_VARIABLE);

	if (!path || !*path)
		path = TWR_SOCKET_PATH;
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) > room)
		return twr_fail(-ENAMETOOLONG, "%s is longer than the %zu bytes of a socket's path",
				TWR_SOCKET_VARIABLE, room);
	twr_print(address->sun_path, "%s%s", path, suffix);
	return 0;
}

int twr_daemon_address(struct sockaddr_un *address)
{
	return address_with(address, "");
}

int twr_daemon_guest_address(struct sockaddr_un *address)
{
	return address_with(address, TWR_GUEST_SUFFIX);
}

bool twr_guests_may_ask(const uint8_t *request, size_t size)
{
	struct twr_unpacker in = { .data = request, .left = size };
	unsigned int ask = twr_unpack(&in, 4) >> 16;

	if (ask == TWR_ASK_RPC) {
		twr_unpack_record(&in);
		in = twr_unpack_record(&in);
		return twr_unpack(&in, 1) == TWR_GUEST_RPC;
	}
	return ask == TWR_ASK_STATUS || ask == TWR_ASK_MAP || ask == TWR_ASK_JOBS ||
	       ask == TWR_ASK_ALERTS;
}

void twr_daemon_ask(struct twr_packer *request, enum twr_ask ask)
{
	twr_pack(request, TWR_SOCKET_VERSION, 2);
	twr_pack(request, ask, 2);
}

int twr_daemon_late(void)
{
	return twr_fail(-ETIMEDOUT, "twinraild does not answer; read its log, and restart it");
}

int twr_daemon_garbled(void)
{
	return twr_fail(-EBADMSG, "twinraild's reply is malformed; is it the same release?");
}

static int stopped(void)
{
	return twr_fail(-ECONNRESET, "twinraild stopped before it answered; read its log");
}

static int unreachable(int error, const char *path)
{
	if (error == ENOENT || error == ECONNREFUSED)
		return twr_fail(
			-ECONNREFUSED,
			"no daemon: twinraild is not running (nothing listens at %s); start it with 'sudo systemctl start twinraild'",
			path);
	if (error == EACCES)
		return twr_fail(-EACCES,
				"this user may not reach twinraild at %s; add it to the group %s",
				path, TWR_GROUP);
	if (error == EAGAIN)
		return twr_daemon_late();
	return twr_fail(-error, "cannot reach twinraild at %s: %s", path, strerror(error));
}

static int dial(int fd, const struct sockaddr_un *address, int patience_ms)
{
	const struct timeval limit = { .tv_sec = TWR_DAEMON_GRACE_MS / 1000 };
	uint64_t deadline = twr_deadline_after(patience_ms);

	/* This bounds connect() too, which waits while a stuck daemon's backlog is full. */
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	while (connect(fd, (const struct sockaddr *)address, sizeof(*address))) {
		int error = errno;
		bool absent = error == ENOENT || error == ECONNREFUSED;

		if (error == EINTR)
			continue;
		if (!absent || !twr_deadline_slice(deadline))
			return unreachable(error, address->sun_path);
		poll(NULL, 0, RETRY_MS);
	}
	return 0;
}

int twr_daemon_send(const struct twr_packer *request, int patience_ms)
{
	struct sockaddr_un address;
	int fd, error = twr_daemon_address(&address);

	if (error)
		return error;
	if (request->full)
		return twr_fail(-E2BIG, "the request is too long for twinraild");
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return unreachable(errno, address.sun_path);
	error = dial(fd, &address, patience_ms);
	if (error == -EACCES && twr_guests_may_ask(request->data, request->length) &&
	    !twr_daemon_guest_address(&address))
		error = dial(fd, &address, 0);
	if (error) {
		close(fd);
		return error;
	}
	/* A daemon that has already hung up may have said why, so the reply tells the rest. */
	if (TEMP_FAILURE_RETRY(send(fd, request->data, request->length, MSG_NOSIGNAL)) < 0)
		shutdown(fd, SHUT_WR);
	return fd;
}

int twr_daemon_offer(const struct twr_packer *request)
{
	struct sockaddr_un address;
	int fd;

	if (twr_daemon_address(&address))
		return -1;
	fd = twr_close_on_fork(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (fd < 0 || (!connect(fd, (const struct sockaddr *)&address, sizeof(address)) &&
		       send(fd, request->data, request->length, MSG_NOSIGNAL) >= 0))
		return fd;
	twr_fd_close(fd);
	return -1;
}

int twr_daemon_knock(enum twr_ask ask)
{
	struct twr_packer request = TWR_PACKER(8);

	twr_daemon_ask(&request, ask);
	return twr_daemon_offer(&request);
}

static bool readable(int fd, int64_t timeout_ms)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };
	uint64_t deadline =
		timeout_ms < 0 ? UINT64_MAX : twr_monotonic_ns() + timeout_ms * TWR_NS_PER_MS;

	while (poll(&entry, 1, twr_deadline_slice(deadline)) <= 0)
		if (!twr_deadline_slice(deadline))
			return false;
	return true;
}

static int read_header(struct twr_unpacker *reply)
{
	unsigned int version = twr_unpack(reply, 2);
	char text[TWR_ERROR_SIZE];
	int error;

	if (!reply->bad && version != TWR_SOCKET_VERSION)
		return twr_fail(
			-EPROTONOSUPPORT,
			"version mismatch: twinraild speaks socket version %u and this program %u; use the same release for both",
			version, TWR_SOCKET_VERSION);
	error = (int)twr_unpack(reply, 2);
	twr_unpack_text(reply, text, sizeof(text));
	if (reply->bad)
		return twr_daemon_garbled();
	return error ? twr_fail(-error, "%s", text) : 0;
}

int twr_daemon_receive(int fd, const struct twr_packer *buffer, struct twr_unpacker *body,
		       int64_t timeout_ms)
{
	ssize_t length;

	if (!readable(fd, timeout_ms))
		return twr_fail(-EAGAIN, "twinraild has not answered yet");
	length = recv(fd, buffer->data, buffer->size, MSG_DONTWAIT);
	/* A hang-up that left our request unread is reported once, ahead of any reply. */
	if (length < 0 && errno == ECONNRESET)
		length = recv(fd, buffer->data, buffer->size, MSG_DONTWAIT);
	if (length <= 0)
		return stopped();
	*body = (struct twr_unpacker){ .data = buffer->data, .left = length };
	return read_header(body);
}

int twr_daemon_call(const struct twr_packer *request, int patience_ms,
		    const struct twr_packer *buffer, struct twr_unpacker *body, int64_t timeout_ms)
{
	int error, fd = twr_daemon_send(request, patience_ms);

	if (fd < 0)
		return fd;
	error = twr_daemon_receive(fd, buffer, body, timeout_ms + TWR_DAEMON_GRACE_MS);
	close(fd);
	return error == -EAGAIN ? twr_daemon_late() : error;
}
