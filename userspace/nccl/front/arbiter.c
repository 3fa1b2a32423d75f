// SPDX-License-Identifier: MIT
/* The arbiter: a listener that lasts as long as its process, and a thread for each connection. */
#include "arbiter.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/thread.h"

/* Connections that have yet to show that they know an id. More wait in the kernel's queue. */
#define MAX_UNKNOWN 32
#define GREETING_S 20
#define RETRY_US 100000

struct round {
	uint64_t number;
	enum twr_outcome outcome;
	uint32_t ranks, present; /* a bit for each rank */
	int voters[TWR_MAX_RANKS];
	struct twr_ballot *ballots; /* while it is open */
	struct round *next;
};

/* Nothing is forgotten, since a late voter must learn what the others were told. */
struct known_id {
	struct twr_id id; /* with the root's own port */
	struct round *rounds;
	struct known_id *next;
};

static struct {
	pthread_mutex_t lock;
	union twr_address address; /* zeros until it listens */
	struct known_id *ids;
	sem_t room; /* for unknown connections */
} arbiter = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* Rounds, under the lock */

static struct round *find_round(struct known_id *known, uint64_t number)
{
	struct round *round = known->rounds;

	while (round && round->number != number)
		round = round->next;
	if (round)
		return round;
	round = calloc(1, sizeof(*round));
	if (round) {
		*round = (struct round){ .number = number, .next = known->rounds };
		known->rounds = round;
	}
	return round;
}

/* An answer is far smaller than a socket's buffer. */
static void answer(int voter, uint8_t outcome, const struct round *round)
{
	send(voter, &outcome, sizeof(outcome), MSG_NOSIGNAL);
	if (outcome == TWR_OUTCOME_COMPLETE)
		send(voter, round->ballots, round->ranks * sizeof(*round->ballots), MSG_NOSIGNAL);
}

static void close_round(struct round *round, enum twr_outcome outcome)
{
	if (!round || round->outcome)
		return;
	for (uint32_t rank = 0; rank < round->ranks; rank++)
		if (round->present >> rank & 1)
			answer(round->voters[rank], outcome, round);
	free(round->ballots);
	round->ballots = NULL;
	/* Whoever comes after all the ranks is one too many. */
	round->outcome = outcome == TWR_OUTCOME_COMPLETE ? TWR_OUTCOME_CONFUSED : outcome;
}

static bool fits(struct round *round, const struct twr_casting *casting)
{
	if (casting->ranks > TWR_MAX_RANKS || casting->rank >= casting->ranks)
		return false;
	if (!round->ranks) {
		round->ranks = casting->ranks;
		round->ballots = calloc(round->ranks, sizeof(*round->ballots));
	}
	return round->ballots && round->ranks == casting->ranks &&
	       !(round->present >> casting->rank & 1);
}

static void cast(struct round *round, const struct twr_casting *casting, int voter)
{
	if (!round->outcome && !fits(round, casting))
		close_round(round, TWR_OUTCOME_CONFUSED);
	if (round->outcome) {
		answer(voter, round->outcome, round);
		return;
	}
	round->ballots[casting->rank] = casting->ballot;
	round->voters[casting->rank] = voter;
	round->present |= 1U << casting->rank;
	if (round->present == (1U << round->ranks) - 1)
		close_round(round, TWR_OUTCOME_COMPLETE);
}

/* Connections */

/* The id that has @size bytes like @part at @offset. */
static struct known_id *find_id(size_t offset, const void *part, size_t size)
{
	struct known_id *known;

	pthread_mutex_lock(&arbiter.lock);
	for (known = arbiter.ids; known; known = known->next)
		if (!memcmp((const char *)&known->id + offset, part, size))
			break;
	pthread_mutex_unlock(&arbiter.lock);
	return known;
}

static void serve_voter(int voter, struct known_id *known, const struct twr_casting *casting)
{
	struct pollfd end = { voter, POLLIN, 0 };
	struct round *round;

	pthread_mutex_lock(&arbiter.lock);
	round = find_round(known, casting->round);
	if (round)
		cast(round, casting, voter);
	pthread_mutex_unlock(&arbiter.lock);
	if (!round)
		return;
	/* It closes once it has the answer, or before that to withdraw. */
	while (poll(&end, 1, -1) < 0)
		;
	pthread_mutex_lock(&arbiter.lock);
	close_round(round, TWR_OUTCOME_WITHDRAWN);
	pthread_mutex_unlock(&arbiter.lock);
}

static bool pass_on(int from, int to)
{
	char bytes[4096];
	ssize_t length = recv(from, bytes, sizeof(bytes), 0);

	return length > 0 && send(to, bytes, length, MSG_NOSIGNAL) == length;
}

static void relay(int rank, struct known_id *known)
{
	struct pollfd ends[] = { { rank, POLLIN, 0 }, { -1, POLLIN, 0 } };
	int root;

	while ((root = twr_address_connect(&known->id.root)) < 0 && errno == EMFILE)
		usleep(RETRY_US);
	ends[1].fd = root;
	pthread_mutex_lock(&arbiter.lock);
	for (uint64_t number = 0; number < TWR_VOTE_ROUNDS; number++)
		close_round(find_round(known, number), TWR_OUTCOME_BYPASSED);
	pthread_mutex_unlock(&arbiter.lock);
	while (root >= 0) {
		if (poll(ends, 2, -1) < 0)
			continue;
		if ((ends[0].revents && !pass_on(rank, root)) ||
		    (ends[1].revents && !pass_on(root, rank)))
			break;
	}
	twr_fd_close(root);
}

static void *serve(void *argument)
{
	const struct timeval limit = { .tv_sec = GREETING_S };
	int fd = (int)(intptr_t)argument;
	struct known_id *relayed = NULL, *voted = NULL;
	char greeting[sizeof(uint64_t)];
	struct twr_casting casting;

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	if (recv(fd, greeting, sizeof(greeting), MSG_PEEK | MSG_WAITALL) == sizeof(greeting)) {
		relayed = find_id(offsetof(struct twr_id, magic), greeting, sizeof(greeting));
		if (!memcmp(greeting, TWR_ARBITER_MARK, sizeof(greeting)) &&
		    recv(fd, &casting, sizeof(casting), MSG_WAITALL) == sizeof(casting))
			voted = find_id(offsetof(struct twr_id, tail), &casting.tail,
					sizeof(casting.tail));
	}
	sem_post(&arbiter.room);
	if (voted)
		serve_voter(fd, voted, &casting);
	else if (relayed)
		relay(fd, relayed);
	twr_fd_close(fd);
	return NULL;
}

static bool start_thread(void *(*run)(void *), int fd)
{
	pthread_t thread;

	return !twr_thread_start(&thread, "twr-arbiter", run, (void *)(intptr_t)fd) &&
	       !pthread_detach(thread);
}

/* A shortage of descriptors or threads only delays a rank: dropping it would hang the job. */
static void *listen_for_ever(void *listener)
{
	sem_init(&arbiter.room, false, MAX_UNKNOWN);
	for (;;) {
		int fd;

		TEMP_FAILURE_RETRY(sem_wait(&arbiter.room));
		while ((fd = twr_close_on_fork(
				accept4((int)(intptr_t)listener, NULL, NULL, SOCK_CLOEXEC))) < 0)
			usleep(RETRY_US);
		while (!start_thread(serve, fd))
			usleep(RETRY_US);
	}
	return NULL;
}

/* Marking */

static void forget_in_child(void)
{
	memset(&arbiter, 0, sizeof(arbiter));
	pthread_mutex_init(&arbiter.lock, NULL);
}

/* NCCL has one address for all the ids of a process. */
static bool listen_beside(union twr_address address)
{
	socklen_t size = sizeof(address);
	int fd;

	address.v4.sin_port = arbiter.address.v4.sin_port;
	if (arbiter.address.any.sa_family)
		return !memcmp(&address.v6, &arbiter.address.v6, sizeof(address.v6));
	fd = twr_close_on_fork(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
	if (fd < 0 || bind(fd, &address.any, size) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, &address.any, &size) || !start_thread(listen_for_ever, fd)) {
		twr_fd_close(fd);
		return false;
	}
	arbiter.address = address;
	pthread_atfork(NULL, NULL, forget_in_child);
	return true;
}

/* With NCCL_COMM_ID each rank makes the id for itself, and a key would differ. */
static bool can_mark(const struct twr_id *id)
{
	static const struct twr_id_tail zeros;
	int family = id->root.any.sa_family;

	return (family == AF_INET || family == AF_INET6) &&
	       !memcmp(&id->tail, &zeros, sizeof(zeros)) && !getenv("NCCL_COMM_ID");
}

void twr_arbiter_mark(struct twr_nccl_id *id)
{
	struct known_id *known = calloc(1, sizeof(*known));
	struct twr_id marked;

	memcpy(&marked, id, sizeof(marked));
	pthread_mutex_lock(&arbiter.lock);
	if (known && can_mark(&marked) && !getentropy(marked.tail.key, sizeof(marked.tail.key)) &&
	    listen_beside(marked.root)) {
		memcpy(marked.tail.mark, TWR_ARBITER_MARK, sizeof(marked.tail.mark));
		*known = (struct known_id){ .id = marked, .next = arbiter.ids };
		arbiter.ids = known;
		marked.root.v4.sin_port = arbiter.address.v4.sin_port;
		memcpy(id, &marked, sizeof(marked));
	} else {
		free(known);
	}
	pthread_mutex_unlock(&arbiter.lock);
}
