// SPDX-License-Identifier: MIT
/* A put makes no system call while the poller is awake. Seccomp counts a thread's attempts. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cases.h"

#define PUTS 10000
#define DEEP 16384
#define TRIES 5

struct trial {
	struct end *end;
	struct path *path;
	unsigned int puts;
	bool awake;
	int error;
};

static volatile sig_atomic_t attempts;

static void count_attempt(int signal)
{
	(void)signal;
	attempts++;
}

/* All but the handler's return and the thread's exit are counted, and not carried out. */
static void trap_system_calls(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = COUNT(filter), .filter = filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		skip("this kernel has no seccomp filters");
}

static void *put_under_watch(void *argument)
{
	struct trial *trial = argument;
	struct twr_request request = request_for(trial->end, trial->path, 0, 8, 1, 1);

	if (trial->awake) {
		OK(twr_put(trial->path->ring, 0, &request, 1));
		OK(twr_ring_flush(trial->path->ring, 0, 0, PATIENCE_MS));
		while (__atomic_load_n(&trial->path->view.header->flags, __ATOMIC_RELAXED))
			sleep_ms(1);
	} else {
		await_sleep(trial->path);
	}
	trap_system_calls();
	for (unsigned int i = 0; i < trial->puts && !trial->error; i++)
		trial->error = twr_put(trial->path->ring, 0, &request, 1);
	syscall(SYS_exit, 0); /* the C library's way out makes other calls */
	return NULL;
}

static int count_system_calls(struct end *end, unsigned int puts, bool awake)
{
	struct path path = path_open(end, 1, DEEP, 0);
	struct trial trial = { .end = end, .path = &path, .puts = puts, .awake = awake };
	unsigned int tries = 0;
	pthread_t thread;

	path_connect(end, &path);
	if (end->side)
		return -1;
	signal(SIGSYS, count_attempt);
	/* A sleeping poller gets up for its timers, and a put that meets it then needs no call. */
	do {
		CHECK(!pthread_create(&thread, NULL, put_under_watch, &trial));
		CHECK(!pthread_join(thread, NULL));
		OK(trial.error);
	} while (++tries < TRIES && !awake && !attempts);
	OK(twr_put(path.ring, 0, NULL, 0)); /* makes up for a wake that was trapped */
	/* In parts, since an emulator on a busy host takes minutes for them all. */
	for (unsigned int parts = 10; parts--;)
		OK(twr_ring_flush(path.ring, 0, puts * parts / 10, PATIENCE_MS));
	CHECK(path.view.done[0] == puts * tries + awake);
	return attempts;
}

static void no_system_call_while_awake(struct end *end)
{
	int count = count_system_calls(end, PUTS, true);

	CHECK(end->side || count == 0);
}

/* This also shows that the count can be other than zero. */
static void one_system_call_while_asleep(struct end *end)
{
	int count = count_system_calls(end, 1, false);

	CHECK(end->side || count == 1);
}

const struct test_case syscall_cases[] = {
	{ "no_system_call_while_awake", no_system_call_while_awake, 0, NAMED_IN_LAB },
	{ "one_system_call_while_asleep", one_system_call_while_asleep, 0, NAMED_IN_LAB },
	{ 0 },
};
