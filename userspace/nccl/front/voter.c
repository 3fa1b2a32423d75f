// SPDX-License-Identifier: MIT
/* A rank's side of one round at the arbiter. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "arbiter.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/wait.h"

/* The arbiter's node may be the one that a shrink has left out. */
#define CONNECT_S 20
#define LOOK_MS 20
/* For the answer to a withdrawal, which a frozen arbiter never gives. */
#define WITHDRAWAL_MS 10000

int twr_address_connect(const union twr_address *address)
{
	const struct timeval limit = { .tv_sec = CONNECT_S };
	const int on = 1;
	int fd = twr_close_on_fork(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
	int error;

	if (fd < 0)
		return fd;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	if (!TEMP_FAILURE_RETRY(connect(fd, &address->any, sizeof(*address))))
		return fd;
	error = errno == EINPROGRESS ? ETIMEDOUT : errno;
	twr_fd_close(fd);
	errno = error;
	return -1;
}

/* A rank that withdraws still waits for the answer, since the round may have been completed. */
static bool receive(const struct twr_round *round, int fd, char *bytes, size_t length)
{
	uint64_t deadline = twr_deadline_after(round->patience_ms);
	struct pollfd arbiter = { fd, POLLIN, 0 };
	bool withdrawn = false;

	while (length && !*round->cancelled) {
		ssize_t part;

		if (!twr_deadline_left(deadline)) {
			if (withdrawn)
				return false;
			shutdown(fd, SHUT_WR);
			withdrawn = true;
			deadline = twr_deadline_after(WITHDRAWAL_MS);
		}
		if (poll(&arbiter, 1, LOOK_MS) < 1)
			continue;
		part = recv(fd, bytes, length, 0);
		if (part <= 0)
			return false;
		bytes += part;
		length -= part;
	}
	return !length;
}

static int hear(const struct twr_round *round, int fd, struct twr_ballot *ballots)
{
	char outcome = TWR_OUTCOME_OPEN;

	receive(round, fd, &outcome, sizeof(outcome));
	switch (outcome) {
	case TWR_OUTCOME_COMPLETE:
		if (receive(round, fd, (char *)ballots, round->ranks * sizeof(*ballots)))
			return 0;
		break;
	case TWR_OUTCOME_BYPASSED:
		return twr_fail(
			-ENOTCONN,
			"a rank runs without Twinrail; see that `twinrail enable` or `twinrail run` reaches every rank");
	case TWR_OUTCOME_WITHDRAWN:
		return twr_fail(-ETIMEDOUT,
				"a rank has ended, or came later than another could wait");
	case TWR_OUTCOME_CONFUSED:
		return twr_fail(-EINVAL, "the ranks disagree on their numbers");
	}
	return twr_fail(
		-ECONNRESET,
		"the process that made the communicator's id has ended, or does not answer");
}

int twr_round_vote(const struct twr_round *round, const struct twr_ballot *own,
		   struct twr_ballot *ballots)
{
	struct twr_casting casting = {
		.round = round->number, .rank = round->rank, .ranks = round->ranks, .ballot = *own
	};
	struct twr_id id;
	int fd, error;

	memcpy(&id, round->id, sizeof(id));
	casting.tail = id.tail;
	fd = twr_address_connect(&id.root);
	if (fd < 0 || TEMP_FAILURE_RETRY(send(fd, &casting, sizeof(casting), MSG_NOSIGNAL)) < 0)
		error = twr_fail(-errno,
				 "cannot reach the process that made the communicator's id: %m");
	else
		error = hear(round, fd, ballots);
	twr_fd_close(fd);
	return error;
}

bool twr_id_is_marked(const struct twr_nccl_id *id)
{
	return !memcmp(id->bytes + offsetof(struct twr_id, tail.mark), TWR_ARBITER_MARK,
		       strlen(TWR_ARBITER_MARK));
}
