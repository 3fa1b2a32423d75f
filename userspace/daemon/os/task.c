// SPDX-License-Identifier: MIT
#include "task.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"

#define CANNOT_RUN 126

bool twr_task_tie(pid_t daemon)
{
	return !prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == daemon;
}

static int run(int (*body)(const void *argument), const void *argument)
{
	int result = body(argument);

	if (result < 0)
		fputs(twr_last_error(), stderr);
	return result < 0 ? CANNOT_RUN : result;
}

int twr_task_start(struct twr_tasks *tasks, int (*body)(const void *argument), const void *argument,
		   bool ours)
{
	struct twr_child child = { .streams = { TWR_STREAM_NULL, TWR_STREAM_NULL, TWR_STREAM_PIPE },
				   .own_session = true };
	pid_t pid, daemon = getpid();

	if (tasks->count == TWR_MAX_TASKS)
		return -EBUSY;
	pid = twr_child_fork(&child);
	if (!pid)
		_exit(twr_task_tie(daemon) ? run(body, argument) : CANNOT_RUN);
	if (pid < 0)
		return pid == -EAGAIN ? -ENOMEM : pid;
	fcntl(child.streams[STDERR_FILENO], F_SETFL, O_NONBLOCK);
	tasks->of[tasks->count++] = (struct twr_task){
		.body = body, .pid = pid, .errors = child.streams[STDERR_FILENO], .ours = ours
	};
	return pid;
}

/* It has not been reaped, so neither id can be another's yet. It may not have its group yet. */
static void kill_task(const struct twr_task *task)
{
	kill(task->pid, SIGKILL);
	kill(-task->pid, SIGKILL);
}

void twr_task_cancel(struct twr_tasks *tasks, int id)
{
	for (struct twr_task *task = tasks->of; task < tasks->of + tasks->count; task++) {
		if (task->pid == id) {
			task->cancelled = true;
			kill_task(task);
		}
	}
}

void twr_tasks_kill(const struct twr_tasks *tasks, int (*body)(const void *argument),
		    uint64_t at_least)
{
	unsigned int count = 0;

	twr_for_each(task, tasks->of, tasks->count)
		count += task->body == body;
	twr_for_each(task, tasks->of, tasks->count) {
		if (task->body == body && count >= at_least)
			kill_task(task);
	}
}

unsigned int twr_tasks_watch(const struct twr_tasks *tasks, struct pollfd *polls)
{
	for (unsigned int i = 0; i < tasks->count; i++)
		polls[i] = (struct pollfd){ .fd = tasks->of[i].errors, .events = POLLIN };
	return tasks->count;
}

static void read_tail(struct twr_task *task)
{
	twr_child_collect(&task->errors, task->tail, sizeof(task->tail));
}

void twr_tasks_read(struct twr_tasks *tasks, const struct pollfd *polls, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		if (polls[i].revents)
			read_tail(&tasks->of[i]);
	}
}

static void describe(const struct twr_task *task, int status, char text[TWR_ERROR_SIZE])
{
	size_t length = strlen(task->tail);

	length -= length && task->tail[length - 1] == ' ';
	*text = '\0';
	if (WIFSIGNALED(status))
		twr_format(text, TWR_ERROR_SIZE, "was killed by signal %d (%s)", WTERMSIG(status),
			   strsignal(WTERMSIG(status)));
	else if (!task->ours || !length)
		twr_format(text, TWR_ERROR_SIZE, "exited with status %d", WEXITSTATUS(status));
	if (length)
		twr_append(text, TWR_ERROR_SIZE, "%s%.*s", *text ? ": " : "", (int)length,
			   task->tail);
}

/* Ends whatever it has left running, and takes it off the list. Returns its status. */
static int reap(struct twr_tasks *tasks, unsigned int index, struct twr_task *ended)
{
	int status = 0;

	*ended = tasks->of[index];
	tasks->of[index] = tasks->of[--tasks->count];
	kill_task(ended);
	waitpid(ended->pid, &status, 0);
	read_tail(ended);
	if (ended->errors >= 0)
		close(ended->errors);
	return status;
}

void twr_tasks_reap(struct twr_tasks *tasks, struct twr_node *node,
		    void (*ended)(struct twr_node *node, int task, const char *failure))
{
	for (unsigned int i = tasks->count; i--;) {
		char failure[TWR_ERROR_SIZE];
		siginfo_t info = { 0 };
		struct twr_task task;
		int status;

		waitid(P_PID, tasks->of[i].pid, &info, WEXITED | WNOHANG | WNOWAIT);
		if (!info.si_pid)
			continue;
		status = reap(tasks, i, &task);
		describe(&task, status, failure);
		if (!task.cancelled)
			ended(node, task.pid, status ? failure : NULL);
	}
}

void twr_tasks_stop(struct twr_tasks *tasks)
{
	struct twr_task task;

	while (tasks->count)
		reap(tasks, 0, &task);
}
