// SPDX-License-Identifier: MIT
#include "task.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PIPE_BYTES 65536

bool twr_task_tie(pid_t daemon)
{
	return !prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == daemon;
}

static bool detach(pid_t daemon, int errors)
{
	int null = open("/dev/null", O_RDWR);
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	if (dup2(errors, STDERR_FILENO) < 0 || null < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(null, STDOUT_FILENO) < 0)
		return false;
	closefrom(STDERR_FILENO + 1);
	return twr_task_tie(daemon);
}

int twr_task_start(struct twr_tasks *tasks, int (*body)(const void *argument), const void *argument,
		   bool ours)
{
	pid_t pid, daemon = getpid();
	int ends[2], error;

	if (tasks->count == TWR_MAX_TASKS)
		return -EBUSY;
	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	pid = fork();
	if (!pid)
		_exit(detach(daemon, ends[1]) ? body(argument) : 126);
	error = errno;
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return error == EAGAIN ? -ENOMEM : -error;
	}
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	tasks->of[tasks->count++] =
		(struct twr_task){ .pid = pid, .errors = ends[0], .ours = ours };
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

unsigned int twr_tasks_watch(const struct twr_tasks *tasks, struct pollfd *polls)
{
	for (unsigned int i = 0; i < tasks->count; i++)
		polls[i] = (struct pollfd){ .fd = tasks->of[i].errors, .events = POLLIN };
	return tasks->count;
}

static void close_errors(struct twr_task *task)
{
	if (task->errors >= 0)
		close(task->errors);
	task->errors = -1;
}

static void read_tail(struct twr_task *task)
{
	static char text[TWR_TAIL_SIZE + PIPE_BYTES];
	ssize_t more = read(task->errors, text + task->length, PIPE_BYTES);
	size_t length;

	if (!more)
		close_errors(task);
	if (more <= 0)
		return;
	memcpy(text, task->tail, task->length);
	length = task->length + more;
	task->cut |= length > TWR_TAIL_SIZE;
	task->length = length < TWR_TAIL_SIZE ? length : TWR_TAIL_SIZE;
	memcpy(task->tail, text + length - task->length, task->length);
}

void twr_tasks_read(struct twr_tasks *tasks, const struct pollfd *polls, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		if (polls[i].revents)
			read_tail(&tasks->of[i]);
	}
}

static void describe(struct twr_task *task, int status, char text[TWR_ERROR_SIZE])
{
	while (task->length && task->tail[task->length - 1] == '\n')
		task->length--;
	for (size_t i = 0; i < task->length; i++) {
		if (task->tail[i] == '\n' || !task->tail[i])
			task->tail[i] = ' ';
	}
	*text = '\0';
	if (WIFSIGNALED(status))
		twr_format(text, TWR_ERROR_SIZE, "was killed by signal %d (%s)", WTERMSIG(status),
			   strsignal(WTERMSIG(status)));
	else if (!task->ours || !task->length)
		twr_format(text, TWR_ERROR_SIZE, "exited with status %d", WEXITSTATUS(status));
	if (task->length)
		twr_append(text, TWR_ERROR_SIZE, "%s%s%.*s", *text ? ": " : "",
			   task->cut ? "..." : "", (int)task->length, task->tail);
}

/* Ends whatever it has left running, and takes it off the list. Returns its status. */
static int reap(struct twr_tasks *tasks, unsigned int index, struct twr_task *ended)
{
	int status = 0;

	*ended = tasks->of[index];
	tasks->of[index] = tasks->of[--tasks->count];
	kill_task(ended);
	waitpid(ended->pid, &status, 0);
	if (ended->errors >= 0)
		read_tail(ended);
	close_errors(ended);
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
