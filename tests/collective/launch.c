// SPDX-License-Identifier: MIT
/* Runs all of a job's ranks on this machine, over the local backend. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control/rendezvous.h"
#include "rank.h"

struct thread {
	pthread_t id;
	const struct job *job;
	unsigned int number;
	bool passed;
};

static void make_local(struct job *job)
{
	static unsigned int jobs;
	static char name[64];

	snprintf(name, sizeof(name), "collective-test-%d-%u", getpid(), jobs++);
	job->name = name;
	job->backend = TWR_BACKEND_LOCAL;
}

static void *run_thread(void *argument)
{
	struct thread *thread = argument;

	thread->passed = run_rank(thread->job, thread->number);
	return NULL;
}

bool run_as_threads(struct job job)
{
	struct thread threads[TWR_MAX_RANKS];
	pthread_barrier_t barrier;
	bool passed = true;

	make_local(&job);
	pthread_barrier_init(&barrier, NULL, job.ranks);
	job.barrier = &barrier;
	for (unsigned int i = 0; i < job.ranks; i++) {
		threads[i] = (struct thread){ .job = &job, .number = i };
		if (pthread_create(&threads[i].id, NULL, run_thread, &threads[i]))
			abort();
	}
	for (unsigned int i = 0; i < job.ranks; i++) {
		pthread_join(threads[i].id, NULL);
		passed &= threads[i].passed;
	}
	pthread_barrier_destroy(&barrier);
	return passed;
}

bool run_as_processes(struct job job)
{
	pid_t children[TWR_MAX_RANKS];
	bool passed = true;

	make_local(&job);
	fflush(NULL);
	for (unsigned int i = 0; i < job.ranks; i++) {
		children[i] = fork();
		if (children[i] < 0)
			abort();
		if (!children[i])
			exit(!run_rank(&job, i));
	}
	for (unsigned int i = 0; i < job.ranks; i++) {
		int status = -1;

		waitpid(children[i], &status, 0);
		if (is_victim(&job, i) ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL :
					 !status)
			continue;
		fprintf(stderr, "%s: rank %u ended with status %#x\n", job.scenario, i, status);
		passed = false;
	}
	return passed;
}
