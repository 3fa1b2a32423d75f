// SPDX-License-Identifier: MIT
/* What a process can do to its domain at the worst moment. */
#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PUT 20000

static bool flows(struct rig *rig)
{
	rig_send(rig, PUT);
	return rig_flush(rig);
}

static void reap(pid_t child)
{
	int status;

	require(waitpid(child, &status, 0) == child && !status, "the child ends well");
}

static void require_refusals(struct rig *rig)
{
	for (unsigned int step = 1; step < RIG_STEPS; step++) {
		struct rig copy = *rig;

		require(rig_steps[step](&copy) == -EPERM, "another address space is refused");
	}
	require(rig_dismantle(rig) == -EPERM, "another address space cannot close a channel");
}

/* The parent's pages must stay the pinned ones, though both processes write to them. */
bool across_fork(struct rig *rig, unsigned int *seed)
{
	pid_t child;
	bool flowed;

	if (rig_connect(rig))
		return false;
	rig_send(rig, PUT);
	child = fork();
	if (!child) {
		require_refusals(rig);
		memset(rig->ring, 0xff, RIG_RING_SIZE);
		nap_us(rand_r(seed) % 20000);
		_exit(0);
	}
	flowed = flows(rig);
	reap(child);
	return flowed && flows(rig);
}

static int pass(int socket, int fd)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr message = { .msg_iov = &byte,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	if ((fd < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) <= 0)
		return -1;
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

/* The opener ends under traffic, with the file in a socket or in other hands. */
bool passed_descriptor(struct rig *rig, unsigned int *seed)
{
	unsigned int choice = rand_r(seed);
	int ends[2], status;
	pid_t child;

	require(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), "there is a socket");
	child = fork();
	if (!child) {
		if (rig_connect(rig))
			_exit(1);
		rig_send(rig, PUT);
		pass(ends[1], rig->fd);
		if (choice & 1)
			close(rig->fd);
		_exit(0);
	}
	close(ends[1]);
	waitpid(child, &status, 0);
	if (!status && choice & 2) {
		rig->fd = pass(ends[0], -1);
		require_refusals(rig);
	}
	close(ends[0]);
	return !status;
}

struct racer {
	pthread_t thread;
	struct rig rig;
	unsigned int seed;
	bool stop;
};

static bool goes_on(struct racer *racer)
{
	return !__atomic_load_n(&racer->stop, __ATOMIC_RELAXED);
}

static void start_racer(struct racer *racer, const struct rig *rig, unsigned int *seed,
			void *(*run)(void *))
{
	*racer = (struct racer){ .rig = *rig, .seed = rand_r(seed) };
	require(!pthread_create(&racer->thread, NULL, run, racer), "a thread starts");
}

static void interrupt(int number)
{
	(void)number;
}

static void stop_racer(struct racer *racer)
{
	__atomic_store_n(&racer->stop, true, __ATOMIC_RELAXED);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	for (; pthread_tryjoin_np(racer->thread, NULL); nap_us(2000))
		pthread_kill(racer->thread, SIGUSR1);
}

/* Registers the regions again whenever the NIC has come back. */
static void *mend(void *argument)
{
	struct racer *racer = argument;

	for (; goes_on(racer); nap_us(1000))
		rig_call(&racer->rig, TWR_IOC_MEND, &(struct twr_ioc_mend){ 0 });
	return NULL;
}

static void replace(uint8_t *memory, size_t size)
{
	require(mmap(memory, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		     -1, 0) == memory,
		"memory can be mapped over a pin");
}

/* The mirror goes on writing, and the engine too, to pages that the process no longer has. */
bool unmap_under_pin(struct rig *rig, unsigned int *seed)
{
	static const uint8_t zeros[RIG_SIZE];
	struct racer reregistration;

	if (rig_connect(rig))
		return false;
	rig_send(rig, PUT);
	start_racer(&reregistration, rig, seed, mend);
	replace(rig->memory, RIG_SIZE);
	replace(rig->ring, RIG_RING_SIZE);
	nap_us(rand_r(seed) % 400000);
	stop_racer(&reregistration);
	require(!memcmp(rig->memory, zeros, RIG_SIZE) && !memcmp(rig->ring, zeros, RIG_RING_SIZE),
		"new pages at a pinned address are left alone");
	return rand_r(seed) % 2 || !rig_dismantle(rig);
}

static _Noreturn void come_and_go(const struct rig *like)
{
	for (;;) {
		struct rig own = rig_map(like->peer, like->lane);

		if (!rig_connect(&own) && flows(&own))
			rig_dismantle(&own);
		rig_drop(&own);
	}
}

bool kill_anywhere(struct rig *rig, unsigned int *seed)
{
	pid_t child = fork();

	require(child >= 0, "it can fork");
	if (!child)
		come_and_go(rig);
	nap_us(rand_r(seed) % 1000 << rand_r(seed) % 10);
	kill(child, SIGKILL);
	return waitpid(child, NULL, 0) == child;
}

static void *call_at_random(void *argument)
{
	struct racer *racer = argument;

	while (goes_on(racer)) {
		unsigned int step = rand_r(&racer->seed) % (RIG_STEPS + 2);
		struct rig copy = racer->rig;

		if (!step)
			rig_dismantle(&copy);
		else if (step == RIG_STEPS)
			rig_call(&copy, TWR_IOC_CHANNEL_QUERY,
				 &(struct twr_ioc_query){ .channel = copy.channel });
		else if (step > RIG_STEPS)
			rig_call(&copy, TWR_IOC_WAKE, NULL);
		else if (!rig_steps[step](&copy))
			racer->rig = copy;
	}
	return NULL;
}

bool close_racing_calls(struct rig *rig, unsigned int *seed)
{
	struct racer racers[4];
	int nothing;

	if (rig_connect(rig))
		return false;
	rig_send(rig, PUT);
	for (int i = 0; i < 4; i++)
		start_racer(&racers[i], rig, seed, i ? call_at_random : mend);
	nap_us(rand_r(seed) % 60000);
	/* This closes the file, and leaves no number for another to take. */
	nothing = open("/dev/null", O_RDWR);
	require(dup2(nothing, rig->fd) == rig->fd, "the file closes");
	close(nothing);
	for (int i = 0; i < 4; i++)
		stop_racer(&racers[i]);
	return true;
}

/* Each word is wrong only for a moment, so the engine may see it either way, or both. */
static void *scribble(void *argument)
{
	static const uint32_t wrong[] = { 0, 1, 3, RIG_SIZE - 1, RIG_SIZE, 1U << 31, ~15U, ~0U };
	struct racer *racer = argument;
	const struct twr_ring_layout *layout = &racer->rig.layout;
	unsigned int words = RIG_DEPTH * sizeof(struct twr_request) / sizeof(uint32_t);

	while (goes_on(racer)) {
		uint32_t *word =
			rig_word(&racer->rig, layout->requests, rand_r(&racer->seed) % words);
		uint32_t right;

		if (!(rand_r(&racer->seed) % 64))
			word = rig_word(&racer->rig, layout->doorbells,
					1 + rand_r(&racer->seed) % (RIG_DOORBELLS - 1));
		right = __atomic_exchange_n(word, wrong[rand_r(&racer->seed) % 8],
					    __ATOMIC_SEQ_CST);
		__atomic_store_n(word, right, __ATOMIC_SEQ_CST);
	}
	return NULL;
}

bool rewritten_ring(struct rig *rig, unsigned int *seed)
{
	uint64_t until;
	struct racer racer;

	if (rig_connect(rig))
		return false;
	start_racer(&racer, rig, seed, scribble);
	for (until = now_ms() + 300; now_ms() < until && !rig_has_ended(rig); nap_us(200))
		rig_send(rig, rand_r(seed) % PUT);
	stop_racer(&racer);
	require(!rig_dismantle(rig), "a ring that was rewritten can be removed");
	return true;
}

bool churn(struct rig *rig, unsigned int *seed)
{
	if (rig_connect(rig))
		return false;
	rig_send(rig, 64);
	return rig_flush(rig) && (rand_r(seed) % 2 || !rig_dismantle(rig));
}
