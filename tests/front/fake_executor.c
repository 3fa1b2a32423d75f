// SPDX-License-Identifier: MIT
/* Linked in place of the GPU executor: a "kernel" is the CPU executor, on a fake stream. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/wait.h"
#include "collective/core/communicator.h"
#include "collective/cuda/executor.h"
#include "gpu/driver.h"

struct kernel {
	struct twr_comm *comm;
	struct twr_work work;
};

struct twr_gpu {
	unsigned int running;
};

static void run_kernel(void *argument)
{
	struct kernel *kernel = argument;
	const volatile struct twr_failure *failure = kernel->comm->send.address;

	if (twr_host_run(kernel->comm, &kernel->work))
		for (uint64_t since = twr_monotonic_ns();
		     twr_monotonic_ns() - since < failure->hold_ms * TWR_NS_PER_MS;)
			usleep(1000);
	__atomic_fetch_sub(&kernel->comm->gpu->running, 1, __ATOMIC_RELEASE);
	free(kernel);
}

int twr_gpu_run(struct twr_comm *comm, const struct twr_work *work, void *stream)
{
	int error = twr_comm_check(comm);

	for (; work; work = work->next) {
		struct kernel *kernel = malloc(sizeof(*kernel));

		*kernel = (struct kernel){ comm, *work };
		__atomic_fetch_add(&comm->gpu->running, 1, __ATOMIC_RELAXED);
		cuLaunchHostFunc(stream, run_kernel, kernel);
	}
	return error;
}

int twr_gpu_joined(struct twr_comm *)
{
	return 0;
}

/* The front serves no messages. */
int twr_gpu_flow(struct twr_comm *, const struct twr_flows *, void *)
{
	abort();
}

uint64_t *twr_gpu_rows(struct twr_comm *comm)
{
	return comm->rows;
}

int twr_gpu_create(struct twr_comm *comm)
{
	comm->gpu = calloc(1, sizeof(*comm->gpu));
	return 0;
}

void twr_gpu_finish(struct twr_comm *comm)
{
	while (__atomic_load_n(&comm->gpu->running, __ATOMIC_ACQUIRE))
		usleep(200);
}

void twr_gpu_destroy(struct twr_comm *comm)
{
	free(comm->gpu);
	comm->gpu = NULL;
}

void twr_gpu_learn(struct twr_comm *, void *)
{
}

struct twr_prefetch_state twr_gpu_observe(struct twr_comm *, const struct twr_call_span *,
					  unsigned int)
{
	return (struct twr_prefetch_state){ 0 };
}

/* The front makes no call on the CPU. */
void twr_gpu_lend_lanes(struct twr_comm *)
{
	abort();
}

void twr_gpu_return_lanes(struct twr_comm *)
{
	abort();
}

/* Only this library sees it. $FAKE_HURRY makes its time pass as many times faster. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	const char *hurry = getenv("FAKE_HURRY");
	long factor = hurry ? strtol(hurry, NULL, 10) : 1;
	int result = (int)syscall(SYS_clock_gettime, clock, now);

	if (factor > 1) {
		*now = (struct timespec){ .tv_sec = now->tv_sec * factor +
						    now->tv_nsec * factor / (long)TWR_NS_PER_S };
	}
	return result;
}
