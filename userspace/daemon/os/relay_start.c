// SPDX-License-Identifier: MIT
/* The daemon's side of the relay. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "log.h"
#include "relay.h"
#include "worker.h"

/* The running program, and not its file, which an upgrade may have replaced. */
static void become_relay(int orders)
{
	static const char *const argv[] = { "twinraild", TWR_RELAY_FLAG, NULL };
	char *const environment[] = { NULL };
	sigset_t none;
	int program;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	if (dup2(orders, STDIN_FILENO) < 0)
		return;
	closefrom(STDERR_FILENO + 1);
	program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	if (program >= 0 && twr_become_worker())
		fexecve(program, (char *const *)argv, environment);
	twr_say("cannot start the relay: %s", strerror(errno));
}

/* It is a grandchild, so that it is none of the daemon's tasks. */
static int start(void)
{
	int ends[2], error;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return -errno;
	child = fork();
	if (!child) {
		if (!fork())
			become_relay(ends[0]);
		_exit(0);
	}
	error = -errno;
	close(ends[0]);
	if (child < 0) {
		close(ends[1]);
		return error;
	}
	waitpid(child, NULL, 0);
	return ends[1];
}

int twr_relay_give(int *orders, const struct twr_relay_order *order)
{
	int fd;

	if (*orders && write(*orders, order, sizeof(*order)) >= 0)
		return 0;
	if (*orders && errno != EPIPE)
		return -errno;
	fd = start();
	if (fd < 0)
		return fd;
	if (*orders)
		close(*orders);
	*orders = fd;
	return write(fd, order, sizeof(*order)) < 0 ? -errno : 0;
}
