// SPDX-License-Identifier: MIT
/*
 * Ranks on one machine meet with no daemon. A rank's claim is a socket name that only one process
 * can hold. The others connect to rank 0's, and it deals out the secrets once all are there.
 */
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/socket.h"
#include "base/wait.h"
#include "local.h"

#define RETRY_MS 2
#define MAX_GUESTS (2 * TWR_MAX_RANKS)

/* The only message, in both directions. */
struct note {
	uint16_t version; /* stays first in every version */
	uint16_t rank; /* who asks; from rank 0, who disagrees with it */
	uint32_t ranks; /* as that rank has it */
	uint32_t present; /* from rank 0: a mask. With all of them, @team is filled. */
	uint32_t pid;
	struct twr_job_key job;
	struct twr_team_rank team[TWR_MAX_RANKS];
};

struct meeting {
	struct note self;
	uint64_t deadline;
	uint32_t present;
	/* Rank 0 alone: its claim, then its guests. A guest's rank is 0 until it has spoken. */
	struct pollfd sockets[1 + MAX_GUESTS];
	int rank_at[1 + MAX_GUESTS];
	uint32_t pids[TWR_MAX_RANKS];
};

static uint32_t everyone(const struct meeting *meeting)
{
	return (1U << meeting->self.ranks) - 1;
}

static struct twr_socket_name name_of(const struct meeting *meeting, int rank)
{
	return twr_socket_name("job", meeting->self.job.bytes, meeting->self.job.length, rank);
}

static int fail_system(int error)
{
	return twr_fail(error, "cannot meet the job's other ranks: %s",
			error == -EACCES ? "another user holds the job's socket" :
					   strerror(-error));
}

static int fail_late(const struct meeting *meeting)
{
	char missing[4 * TWR_MAX_RANKS + 1] = "";
	uint32_t absent = meeting->present ? everyone(meeting) & ~meeting->present : 1;
	int used = 0;

	for (int rank = 0; rank < TWR_MAX_RANKS; rank++)
		if (absent & 1U << rank)
			used += snprintf(missing + used, sizeof(missing) - used, "%s%d",
					 used ? ", " : "", rank);
	return twr_fail(-ETIMEDOUT, "timed out waiting for rank %s of %u to join the job", missing,
			meeting->self.ranks);
}

/* 0 if @note is from a rank that can be in one job with this one. */
static int check_note(const struct meeting *meeting, const struct note *note, int length)
{
	if (note->version != TWR_LOCAL_VERSION || length != sizeof(*note))
		return twr_fail(
			-EPROTONOSUPPORT,
			"version mismatch: another rank's library speaks local version %u, and this one %u",
			note->version, TWR_LOCAL_VERSION);
	if (memcmp(&note->job, &meeting->self.job, sizeof(note->job)) != 0)
		return twr_fail(-EADDRINUSE, "the job's name collides with another's; rename it");
	if (note->ranks != meeting->self.ranks || note->rank >= note->ranks)
		return twr_fail(
			-EINVAL,
			"the ranks disagree on the job's size: rank %u says %u, and rank %u says %u",
			meeting->self.rank, meeting->self.ranks, note->rank, note->ranks);
	return 0;
}

/* -EAGAIN if rank 0 went away; it may be an earlier job's, or be started again. */
static int follow(struct meeting *meeting, int socket, struct twr_team *team)
{
	if (twr_socket_send(socket, &meeting->self, sizeof(meeting->self), -1))
		return -EAGAIN;
	for (;;) {
		struct note note = { 0 };
		int length = twr_socket_receive(socket, &note, sizeof(note), NULL);
		int left = twr_deadline_slice(meeting->deadline);
		int error;

		if (length == -EAGAIN && left) {
			poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, left);
			continue;
		}
		if (length <= 0)
			return -EAGAIN;
		error = check_note(meeting, &note, length);
		if (error)
			return error;
		meeting->present = note.present;
		if (note.present == everyone(meeting)) {
			memcpy(team->ranks, note.team, sizeof(note.team));
			return 0;
		}
	}
}

static int join(struct meeting *meeting, struct twr_team *team)
{
	struct twr_socket_name name = name_of(meeting, 0);

	do {
		int socket = twr_socket_connect(&name);
		int error = socket;

		if (socket >= 0) {
			error = follow(meeting, socket, team);
			twr_fd_close(socket);
		} else if (error != -EAGAIN) {
			return fail_system(error);
		}
		if (error != -EAGAIN)
			return error;
		poll(NULL, 0, RETRY_MS);
	} while (twr_deadline_slice(meeting->deadline));
	return fail_late(meeting);
}

static void tell_all(struct meeting *meeting, const struct note *note)
{
	for (int i = 1; i <= MAX_GUESTS; i++)
		if (meeting->rank_at[i])
			twr_socket_send(meeting->sockets[i].fd, note, sizeof(*note), -1);
}

static void dismiss(struct meeting *meeting, int i)
{
	if (meeting->rank_at[i])
		meeting->present &= ~(1U << meeting->rank_at[i]);
	meeting->rank_at[i] = 0;
	twr_fd_close(meeting->sockets[i].fd);
	meeting->sockets[i].fd = -1;
}

static int admit(struct meeting *meeting)
{
	int socket = twr_socket_accept(meeting->sockets[0].fd);

	if (socket < 0)
		return socket == -EAGAIN ? 0 : fail_system(socket);
	for (int i = 1; i <= MAX_GUESTS; i++) {
		if (meeting->sockets[i].fd < 0) {
			meeting->sockets[i].fd = socket;
			return 0;
		}
	}
	twr_fd_close(socket);
	return 0;
}

static int hear(struct meeting *meeting, int i)
{
	struct note note = { 0 };
	int length = twr_socket_receive(meeting->sockets[i].fd, &note, sizeof(note), NULL);
	int error;

	if (length == -EAGAIN)
		return 0;
	error = length > 0 ? check_note(meeting, &note, length) : 0;
	if (error) {
		/* Each is shown the note that it disagrees with, and fails as we do. */
		twr_socket_send(meeting->sockets[i].fd, &meeting->self, sizeof(note), -1);
		tell_all(meeting, &note);
		return error;
	}
	if (length <= 0 || meeting->rank_at[i] || meeting->present & 1U << note.rank) {
		dismiss(meeting, i);
		return 0;
	}
	meeting->rank_at[i] = note.rank;
	meeting->pids[note.rank] = note.pid;
	meeting->present |= 1U << note.rank;
	return 0;
}

static int gather(struct meeting *meeting)
{
	struct note news = meeting->self;
	int error = 0;

	while (!error && meeting->present != everyone(meeting)) {
		int left = twr_deadline_slice(meeting->deadline);

		if (news.present != meeting->present) {
			news.present = meeting->present;
			tell_all(meeting, &news);
		}
		if (!poll(meeting->sockets, 1 + MAX_GUESTS, left) && !left)
			return fail_late(meeting);
		error = admit(meeting);
		for (int i = 1; i <= MAX_GUESTS && !error; i++)
			if (meeting->sockets[i].fd >= 0)
				error = hear(meeting, i);
	}
	return error;
}

static int deal(struct meeting *meeting, struct twr_team *team)
{
	uint8_t secrets[TWR_MAX_RANKS][TWR_MAX_RANKS][TWR_SECRET_SIZE];
	struct note note = meeting->self;

	for (unsigned int rank = 0; rank < note.ranks; rank++) {
		if (getrandom(secrets[rank], sizeof(secrets[rank]), 0) < 0)
			return fail_system(-errno);
		snprintf(note.team[rank].node, TWR_NAME_SIZE, "local-pid-%u", meeting->pids[rank]);
	}
	note.present = meeting->present;
	for (int i = 0; i <= MAX_GUESTS; i++) {
		unsigned int to = meeting->rank_at[i];

		for (unsigned int rank = 0; rank < note.ranks; rank++)
			memcpy(note.team[rank].secret,
			       rank < to ? secrets[rank][to] : secrets[to][rank], TWR_SECRET_SIZE);
		if (!i)
			memcpy(team->ranks, note.team, sizeof(note.team));
		else if (to)
			twr_socket_send(meeting->sockets[i].fd, &note, sizeof(note), -1);
	}
	return 0;
}

static int lead(struct meeting *meeting, struct twr_team *team)
{
	int error;

	for (int i = 0; i <= MAX_GUESTS; i++)
		meeting->sockets[i] =
			(struct pollfd){ .fd = i ? -1 : team->claim, .events = POLLIN };
	meeting->present = 1;
	meeting->pids[0] = meeting->self.pid;
	error = gather(meeting);
	if (!error)
		error = deal(meeting, team);
	for (int i = 1; i <= MAX_GUESTS; i++)
		dismiss(meeting, i);
	return error;
}

int twr_local_rendezvous(void *context, struct twr_team *team, const struct twr_job_key *job,
			 int rank, int ranks, int timeout_ms)
{
	struct meeting meeting = {
		.self = { .version = TWR_LOCAL_VERSION,
			  .rank = rank,
			  .ranks = ranks,
			  .pid = getpid(),
			  .job = *job },
		.deadline = twr_deadline_after(timeout_ms),
	};
	struct twr_socket_name name;
	int claim, error;

	(void)context;
	name = name_of(&meeting, rank);
	claim = twr_socket_listen(&name);
	*team = (struct twr_team){ .claim = claim < 0 ? -1 : claim };
	if (claim == -EADDRINUSE)
		return twr_fail(claim,
				"rank %d of this job is already claimed; each rank joins once",
				rank);
	if (claim < 0)
		return fail_system(claim);

	error = rank ? join(&meeting, team) : lead(&meeting, team);
	if (error) {
		twr_fd_close(claim);
		team->claim = -1;
	}
	return error;
}
