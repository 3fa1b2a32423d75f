// SPDX-License-Identifier: MIT
/*
 * One node's part in `twinrail run --all`. The main thread takes orders and stops the command. Only
 * a second one writes to the coordinator, so that output which nobody reads never delays a stop.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/error.h"
#include "base/process.h"
#include "base/thread.h"
#include "base/wait.h"
#include "cli.h"
#include "launch/label.h"
#include "launch/settings.h"
#include "run_all.h"
#include "setup/nodes.h"

/* From SIGTERM to SIGKILL, as with `docker stop`. */
#define GRACE_MS 10000
/* For output from what the command has left running. */
#define LINGER_MS 1000
#define LOOK_US 20000
#define PIPE_BYTES 65536
#define ENGINE_FAILED 125

struct agent {
	struct twr_words words;
	struct twr_command command;
	struct twr_child child;
	int status; /* the command's, or -1 */
	int signals;
	int news[2]; /* a pipe to the second thread, which carries @status and then ends */
	char trouble[512];
	uint8_t buffer[TWR_AGENT_MESSAGE_MAX + 1];
};

bool twr_run_send(int fd, enum twr_run_kind kind, const void *bytes, size_t length, int ms)
{
	twr_auto_free uint8_t *data = twr_zalloc(1, 1 + length);
	struct twr_packer message = { .data = data, .size = 1 + length };

	twr_pack(&message, kind, 1);
	twr_pack_bytes(&message, bytes, length);
	return twr_message_send(fd, &message, twr_deadline_after(ms));
}

bool twr_run_receive(int fd, uint8_t *buffer, struct twr_run_message *message, int ms)
{
	struct twr_unpacker in;

	if (!twr_message_receive(fd, buffer, &in, twr_deadline_after(ms)) || !in.left)
		return false;
	buffer[in.left] = '\0';
	*message = (struct twr_run_message){ *buffer, in.left - 1, (char *)buffer + 1 };
	return true;
}

static void tell(enum twr_run_kind kind, const void *bytes, size_t length)
{
	twr_run_send(STDOUT_FILENO, kind, bytes, length, -1);
}

/* Output */

/* One read empties a pipe, so the last round loses nothing, however slowly it is taken. */
static void *relay(void *context)
{
	static const enum twr_run_kind kinds[] = { TWR_RUN_EXITED, TWR_RUN_OUTPUT, TWR_RUN_ERRORS };
	static char bytes[PIPE_BYTES];
	struct agent *agent = context;
	struct pollfd fds[] = { { .fd = agent->news[0], .events = POLLIN },
				{ .fd = agent->child.streams[STDOUT_FILENO], .events = POLLIN },
				{ .fd = agent->child.streams[STDERR_FILENO], .events = POLLIN } };
	uint64_t end = twr_deadline_after(-1);

	for (int left = 1; left && (fds[0].fd >= 0 || fds[1].fd >= 0 || fds[2].fd >= 0);) {
		left = twr_deadline_left(end);
		if (!poll(fds, TWR_LENGTH(fds),
			  left < TWR_AGENT_PING_MS ? left : TWR_AGENT_PING_MS))
			tell(TWR_RUN_PING, "", 0);
		for (size_t i = 0; i < TWR_LENGTH(fds); i++) {
			ssize_t count = fds[i].revents ? read(fds[i].fd, bytes, sizeof(bytes)) : -1;

			if (count > 0)
				tell(kinds[i], bytes, count);
			if (!count)
				twr_release_fd(&fds[i].fd);
			if (!count && !i)
				end = twr_deadline_after(LINGER_MS);
		}
	}
	tell(TWR_RUN_DONE, agent->trouble, strlen(agent->trouble));
	_exit(EXIT_SUCCESS);
}

/* Stopping */

/* Returns whether any child is left. Orphans become ours, so that is whether any process is. */
static bool reap(struct agent *agent)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid != agent->child.pid || agent->status >= 0)
			continue;
		agent->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		dprintf(agent->news[1], "%c", agent->status);
	}
	return !pid;
}

/* A process group would miss those that have left it, as torchrun's workers do. */
static void list_descendants(struct twr_words *pids)
{
	DIR *all = opendir("/proc");

	twr_words_free(pids);
	for (const struct dirent *entry; all && (entry = readdir(all));) {
		long above = twr_process_parent(strtol(entry->d_name, NULL, 10));

		while (above > 1 && above != getpid())
			above = twr_process_parent(above);
		if (above == getpid())
			twr_words_add(pids, entry->d_name);
	}
	if (all)
		closedir(all);
}

/* Returns whether any was there to get it. */
static bool signal_each(const struct twr_words *pids, int number)
{
	bool any = false;

	twr_for_each_word(pid, pids)
		any |= !kill((pid_t)strtol(*pid, NULL, 10), number);
	return any;
}

/*
 * Signal 0 only waits. The others are repeated, since a process may fork meanwhile. SIGTERM comes
 * again only when all that got it have ended, for their traps may start processes to clean up.
 * For the same reason, the list is whole before the first of them is signalled.
 */
static bool end_processes(struct agent *agent, int number)
{
	uint64_t deadline = twr_deadline_after(GRACE_MS);
	twr_auto_words signalled = { 0 };

	while (reap(agent)) {
		if (!twr_deadline_left(deadline))
			return false;
		if (number == SIGKILL || (number && !signal_each(&signalled, 0))) {
			list_descendants(&signalled);
			signal_each(&signalled, number);
		}
		usleep(LOOK_US);
	}
	return true;
}

static void stop(struct agent *agent)
{
	bool is_client = agent->command.kind == TWR_COMMAND_CONTAINER, in_time;
	int error;

	/* A client then ends by itself, when it has passed on the last lines and done --rm. */
	if (is_client && twr_label_stop(&agent->command, "stop") > 0)
		end_processes(agent, 0);
	in_time = end_processes(agent, SIGTERM);
	if (!in_time && !end_processes(agent, SIGKILL))
		twr_print(agent->trouble, "some of its processes could not be killed");
	/* A container may have been starting. The engine also fails if one has just ended. */
	error = twr_label_stop(&agent->command, in_time && !is_client ? "stop" : "kill");
	if (error < 0)
		error = twr_label_stop(&agent->command, "kill");
	if (error < 0 && (agent->status < ENGINE_FAILED || agent->status >= 128))
		twr_print(agent->trouble, "its container may still run: %s", twr_last_error());
}

/* Returns whether the command is to be stopped. */
static bool watch(struct agent *agent)
{
	struct pollfd fds[] = { { .fd = STDIN_FILENO, .events = POLLIN },
				{ .fd = agent->signals, .events = POLLIN } };
	uint64_t deadline = twr_deadline_after(TWR_AGENT_SILENCE_MS);
	struct twr_run_message order;
	struct signalfd_siginfo caught;

	while (poll(fds, TWR_LENGTH(fds), twr_deadline_left(deadline))) {
		if (read(agent->signals, &caught, sizeof(caught)) > 0 &&
		    caught.ssi_signo != SIGCHLD) {
			twr_print(agent->trouble, "its agent got SIG%s",
				  sigabbrev_np((int)caught.ssi_signo));
			return true;
		}
		reap(agent);
		if (!fds[0].revents)
			continue;
		if (!twr_run_receive(STDIN_FILENO, agent->buffer, &order, TWR_AGENT_SILENCE_MS))
			break;
		if (order.kind == TWR_RUN_STOP || order.kind == TWR_RUN_RELEASE)
			return order.kind == TWR_RUN_STOP;
		deadline = twr_deadline_after(TWR_AGENT_SILENCE_MS);
	}
	twr_print(agent->trouble, "it stopped its command, since it heard nothing more from here");
	return true;
}

/* Starting */

/* The node's own folders stay on the path, after the user's. */
static void set_variable(const char *word)
{
	bool path = !strncmp(word, "PATH=", strlen("PATH=")) && getenv("PATH");

	putenv(twr_asprintf("%s%s%s", word, path ? ":" : "", path ? getenv("PATH") : ""));
}

static int prepare(const char *folder)
{
	twr_auto(twr_machine_free) struct twr_machine machine = { 0 };
	twr_auto_words own = { 0 };

	if (*folder && chdir(folder))
		return twr_fail(-errno,
				"cannot work in %s: %m; start in a folder that every node has",
				folder);
	if (*folder)
		setenv("PWD", folder, true);
	twr_words_extend(&own, environ);
	machine.local = twr_settings_local(&own);
	twr_machine_read_network(&machine);
	tell(TWR_RUN_READY, machine.network.address, strlen(machine.network.address));
	return 0;
}

static int spawn(struct agent *agent, char *const *argv)
{
	agent->child = (struct twr_child){
		.streams = { TWR_STREAM_NULL, TWR_STREAM_PIPE, TWR_STREAM_PIPE },
		.own_session = true,
	};
	if (twr_child_fork(&agent->child) < 0)
		return twr_fail(-errno, "cannot start a process: %m");
	if (agent->child.pid)
		return 0;
	fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
	fcntl(STDERR_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
	/* This is all that can be done about an agent that is killed. */
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	signal(SIGINT, SIG_DFL);
	signal(SIGPIPE, SIG_DFL);
	execv(twr_own_path(), argv);
	twr_die("cannot run %s: %m", twr_own_path());
}

static int start(struct agent *agent, bool dry)
{
	const struct twr_command *command = &agent->command;
	twr_auto_words argv = { 0 };
	sigset_t signals;
	pthread_t thread;

	if (!agent->words.count || twr_command_parse(&agent->command, agent->words.at))
		return twr_fail(-EINVAL, "its Twinrail cannot read the command");
	twr_words_split(&argv, dry ? "twinrail run --dry-run --" : "twinrail run --", " ");
	if (dry)
		twr_words_extend(&argv, command->argv);
	else
		twr_label_job(&argv, command);

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	agent->signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (agent->signals < 0 || pipe2(agent->news, O_CLOEXEC) || prctl(PR_SET_CHILD_SUBREAPER, 1))
		return twr_fail(-errno, "cannot watch over a command: %m");
	if (spawn(agent, argv.at))
		return -ECHILD;
	return twr_thread_start(&thread, "relay", relay, agent) ?
		       twr_fail(-EAGAIN, "cannot start a thread") :
		       0;
}

static int await_start(struct agent *agent)
{
	struct twr_run_message order;
	int error = 0;

	while (!error && twr_run_receive(STDIN_FILENO, agent->buffer, &order, -1)) {
		if (order.kind == TWR_RUN_VARIABLE)
			set_variable(order.bytes);
		else if (order.kind == TWR_RUN_PREPARE)
			error = prepare(order.bytes);
		else if (order.kind == TWR_RUN_WORD)
			twr_words_add(&agent->words, order.bytes);
		else if (order.kind == TWR_RUN_START || order.kind == TWR_RUN_SHOW)
			return start(agent, order.kind == TWR_RUN_SHOW);
	}
	return error ?: twr_fail(-ECONNRESET, "it was given no command");
}

int twr_run_agent(bool as_root)
{
	static struct agent agent = { .status = -1 };
	struct twr_run_message ping;

	if (as_root && geteuid())
		return twr_agent_sudo("run");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	twr_nodes_greet();
	if (await_start(&agent)) {
		tell(TWR_RUN_DONE, twr_last_error(), strlen(twr_last_error()));
		return TWR_EXIT_FAILURE;
	}
	if (watch(&agent))
		stop(&agent);
	close(agent.news[1]);
	/* The other thread ends the process when all output has gone, unless nobody is there. */
	while (twr_run_receive(STDIN_FILENO, agent.buffer, &ping, TWR_AGENT_SILENCE_MS))
		;
	return TWR_EXIT_FAILURE;
}
