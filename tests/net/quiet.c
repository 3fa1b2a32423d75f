// SPDX-License-Identifier: MIT
/* The data path makes no system call and no allocation. Seccomp counts a thread's attempts. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"

#define STEP 9000UL

struct trial {
	struct connection connection;
	void *requests[TWR_NET_REQUESTS];
	int done[TWR_NET_REQUESTS];
	int results;
};

static volatile sig_atomic_t attempts;
static __thread bool watched;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-*) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

void *malloc(size_t size)
{
	if (watched)
		attempts++;
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	if (watched)
		attempts++;
	return __libc_calloc(count, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-inconsistent-*) */

static void count_attempt(int signal)
{
	(void)signal;
	attempts++;
}

static void watch_this_thread(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ .len = COUNT(rules), .filter = rules }));
	watched = true;
}

/* Nothing here waits, so the poller, which the first message woke, has no time to fall asleep. */
static void *post_under_watch(void *argument)
{
	struct trial *trial = argument;
	const struct connection *connection = &trial->connection;

	trial->requests[0] = post(connection, 0, STEP);
	usleep(100000);
	watch_this_thread();
	for (unsigned int i = 1; i < TWR_NET_REQUESTS; i++)
		trial->results |= net_post(connection->end, connection->bytes + i * STEP, STEP,
					   connection->memory, &trial->requests[i]);
	for (unsigned int i = 0; i < TWR_NET_REQUESTS && trial->requests[i]; i++)
		trial->results |= net.test(trial->requests[i], &trial->done[i], NULL);
	/* One attempt shows that the watch works. The C library's way out would make more. */
	syscall(SYS_getppid);
	syscall(SYS_exit, 0);
	return NULL;
}

void quiet_data_path(void)
{
	struct trial trial = { .connection = open_connection(TWR_NET_REQUESTS * STEP) };
	pthread_t thread;

	signal(SIGSYS, count_attempt);
	attempts = 0;
	if (!side)
		meet();
	CHECK(!pthread_create(&thread, NULL, post_under_watch, &trial));
	CHECK(!pthread_join(thread, NULL));
	if (side)
		meet();
	CHECK(attempts == 1 && !trial.results);
	/* A sender on a slow wire may have found some receives not posted yet. */
	for (unsigned int i = 0; i < TWR_NET_REQUESTS; i++)
		if (!trial.done[i])
			finish(trial.requests[i] ? trial.requests[i] :
						   post(&trial.connection, 0, STEP));
	close_connection(&trial.connection);
}
