// SPDX-License-Identifier: MIT
#include "remote.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/child.h"
#include "base/error.h"
#include "base/format.h"
#include "base/process.h"
#include "base/wait.h"
#include "control/protocol.h"

#define BAD_USAGE 2
#define SSH_FAILED 255
#define NOT_FOUND 127
/* ssh may be waiting for the user to type something. */
#define GREETING_MS 300000
#define EXIT_MS 3000

volatile sig_atomic_t twr_interrupted;

static char last_password[256];

const char *twr_host_fault(const char *host)
{
	const char *at = strrchr(host, '@');

	if (!*host || (at && (at == host || !at[1])))
		return "it has no name in it";
	if (strlen(host) >= TWR_HOST_TEXT - TWR_NAME_SIZE)
		return "it is too long";
	if (*host == '-' || (at && at[1] == '-'))
		return "it begins with a dash";
	for (; *host; host++) {
		if (!isalnum((unsigned char)*host) && !strchr("._-@:%", *host))
			return "only letters, digits and . _ - @ : % may be in one";
	}
	return NULL;
}

/* Under sudo, ssh runs as the user did, with the same keys, agent and settings. */
static bool become_user(void)
{
	const char *name = getenv("SUDO_USER");
	const struct passwd *user = name && !geteuid() ? getpwnam(name) : NULL;
	struct twr_words env = { 0 };

	if (!user || !user->pw_uid)
		return true;
	if (twr_ancestor_environment(&env, "LOGNAME", user->pw_name) ||
	    twr_ancestor_environment(&env, "USER", user->pw_name)) {
		environ = env.at;
	} else {
		setenv("HOME", user->pw_dir, 1);
		setenv("USER", user->pw_name, 1);
		setenv("LOGNAME", user->pw_name, 1);
		setenv("SHELL", user->pw_shell, 1);
	}
	return !initgroups(user->pw_name, user->pw_gid) && !setgid(user->pw_gid) &&
	       !setuid(user->pw_uid);
}

/* Any login shell reads this alike. A build that is not installed is looked for where ours is. */
static void remote_command(char *command, size_t size, const char *subcommand)
{
	const char *path = twr_own_path();

	if (*path == '/' && twr_word_is_plain(path))
		twr_format(command, size, "sh -c 'PATH=$PATH:%.*s; exec twinrail %s --agent'",
			   (int)(strrchr(path, '/') - path), path, subcommand);
	else
		twr_format(command, size, "twinrail %s --agent", subcommand);
}

static _Noreturn void become_child(const char *host, const char *subcommand)
{
	struct twr_words argv = { 0 };
	char command[1024];

	/* Ctrl-C is the coordinator's to act on, and it needs the agents for that. */
	signal(SIGINT, SIG_IGN);
	signal(SIGPIPE, SIG_DFL);
	remote_command(command, sizeof(command), subcommand);
	if (!*host) {
		twr_words_split(&argv, TWR_TEXT("twinrail %s --agent", subcommand), " ");
		execv(twr_own_path(), argv.at);
	} else if (become_user()) {
		execlp("ssh", "ssh", "-T", "-a", "-x", "-oClearAllForwardings=yes",
		       "-oRemoteCommand=none", "-oConnectTimeout=15", "-oServerAliveInterval=5",
		       "-oServerAliveCountMax=6", "--", host, command, NULL);
	}
	dprintf(STDERR_FILENO, "cannot run %s: %s\n", *host ? "ssh" : "twinrail", strerror(errno));
	_exit(SSH_FAILED);
}

static int start(struct twr_remote *remote, const char *subcommand)
{
	struct twr_child child = { .streams = { TWR_STREAM_PIPE, TWR_STREAM_PIPE, TWR_STREAM_PIPE },
				   .own_session = !*remote->host };

	remote->pid = twr_child_fork(&child);
	if (remote->pid < 0)
		return twr_fail(remote->pid, "cannot start a process: %s", strerror(-remote->pid));
	if (!remote->pid)
		become_child(remote->host, subcommand);
	remote->to = child.streams[STDIN_FILENO];
	remote->from = child.streams[STDOUT_FILENO];
	remote->errors = child.streams[STDERR_FILENO];
	fcntl(remote->errors, F_SETFL, O_NONBLOCK);
	return 0;
}

void twr_remote_listen(struct twr_remote *remote)
{
	twr_child_collect(&remote->errors, remote->said, sizeof(remote->said));
}

int twr_remote_close(struct twr_remote *remote)
{
	uint64_t deadline = twr_deadline_after(EXIT_MS);
	pid_t ended = remote->pid > 0 ? 0 : -1;
	int status = -1;
	size_t length;

	twr_release_fd(&remote->to);
	twr_release_fd(&remote->from);
	while (!ended && twr_deadline_left(deadline)) {
		twr_remote_listen(remote);
		ended = waitpid(remote->pid, &status, WNOHANG);
		if (!ended)
			usleep(10000);
	}
	/* An agent is left to finish its rollback, which it does as well without ssh. */
	if (!ended && *remote->host)
		kill(remote->pid, SIGTERM);
	twr_remote_listen(remote);
	twr_release_fd(&remote->errors);
	remote->pid = 0;
	length = strlen(remote->said);
	if (length && remote->said[length - 1] == ' ')
		remote->said[length - 1] = '\0';
	return ended > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void twr_remote_forget_password(void)
{
	explicit_bzero(last_password, sizeof(last_password));
}

/* A password goes to a node only when the user, asked about that node, says so. */
static int give_password(const struct twr_remote *remote, bool again)
{
	twr_auto_close int tty = open("/dev/tty", O_RDWR | O_CLOEXEC);
	char typed[sizeof(last_password)] = "";
	struct termios normal, quiet;
	ssize_t length;

	if (tty < 0 || tcgetattr(tty, &normal))
		return twr_fail(-EACCES,
				"sudo there wants a password, and there is no terminal to ask at");
	quiet = normal;
	quiet.c_lflag = (quiet.c_lflag & ~ECHO) | ECHONL | ICANON;
	tcsetattr(tty, TCSAFLUSH, &quiet);
	dprintf(tty, "%sPassword for sudo on %s%s: ", again ? "That was refused. " : "",
		*remote->host ? remote->host : "this node",
		*last_password && !again ? " (Enter for the same again)" : "");
	length = read(tty, typed, sizeof(typed) - 1);
	tcsetattr(tty, TCSAFLUSH, &normal);
	if (length > 1 || again)
		twr_print(last_password, "%.*s", (int)strcspn(typed, "\n"), typed);
	explicit_bzero(typed, sizeof(typed));
	if (length <= 0)
		return twr_fail(-EINTR, "no password was given");
	dprintf(remote->to, "%s\n", last_password);
	return 0;
}

static int take_greeting(struct twr_remote *remote, const char *text)
{
	char *end;
	unsigned long version = strtoul(text, &end, 10);

	twr_print(remote->machine, "%s", end);
	if (version == TWR_AGENT_VERSION)
		return 0;
	return twr_fail(
		-EPROTONOSUPPORT,
		"its Twinrail speaks set-up version %lu, and this one %d; install the same release on both",
		version, TWR_AGENT_VERSION);
}

/* Whatever a login script prints comes first, and is passed over. Returns 1 at the end of it all. */
static int await_greeting(struct twr_remote *remote)
{
	uint64_t deadline = twr_deadline_after(GREETING_MS);
	unsigned int asked = 0;
	char line[160] = "", byte;
	int error = 0;

	while (!error && !twr_interrupted && twr_deadline_left(deadline)) {
		struct pollfd fds[] = { { .fd = remote->from, .events = POLLIN },
					{ .fd = remote->errors, .events = POLLIN } };

		poll(fds, 2, 1000);
		twr_remote_listen(remote);
		if (strstr(remote->said, TWR_AGENT_PROMPT)) {
			*remote->said = '\0';
			error = give_password(remote, asked++);
		}
		if (!fds[0].revents)
			continue;
		if (read(remote->from, &byte, 1) != 1)
			return 1;
		if (byte != '\n')
			twr_extend(line, "%c", byte);
		else if (!strncmp(line, TWR_AGENT_GREETING, strlen(TWR_AGENT_GREETING)))
			return take_greeting(remote, line + strlen(TWR_AGENT_GREETING));
		else
			*line = '\0';
	}
	if (twr_interrupted)
		return twr_fail(-EINTR, "interrupted");
	return error ?: twr_fail(-ETIMEDOUT, "it has not answered in %d s", GREETING_MS / 1000);
}

int twr_remote_open(struct twr_remote *remote, const char *host, const char *subcommand)
{
	const char *fault = *host ? twr_host_fault(host) : NULL;
	int result, status;

	*remote = (struct twr_remote){ .to = -1, .from = -1, .errors = -1 };
	if (fault)
		return twr_fail(-EINVAL, "that is no host name: %s", fault);
	twr_print(remote->host, "%s", host);
	result = start(remote, subcommand) ?: await_greeting(remote);
	*remote->said = result ? *remote->said : '\0';
	if (!result)
		return 0;
	status = twr_remote_close(remote);
	if (result < 0)
		return result;
	if (status == NOT_FOUND)
		return twr_fail(-ENOENT, "Twinrail is not installed there: %s", remote->said);
	if (status == BAD_USAGE && strstr(remote->said, "twinrail: unknown"))
		return twr_fail(-EPROTONOSUPPORT, "its Twinrail is too old for this; upgrade it");
	return twr_fail(status == SSH_FAILED ? -EHOSTUNREACH : -EACCES, "%s",
			*remote->said ? remote->said : "the connection closed");
}

/* A Spark's name often resolves only by mDNS. */
int twr_remote_open_by_name(struct twr_remote *remote, const char *name, const char *subcommand)
{
	char first[512];
	int error = twr_remote_open(remote, name, subcommand);

	if (error != -EHOSTUNREACH || strchr(name, '.') ||
	    !strstr(twr_last_error(), "resolve hostname"))
		return error;
	twr_print(first, "%s", twr_last_error());
	error = twr_remote_open(remote, TWR_TEXT("%s.local", name), subcommand);
	return error && strstr(twr_last_error(), "resolve hostname") ?
		       twr_fail(error, "%s", first) :
		       error;
}
