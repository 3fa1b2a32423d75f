// SPDX-License-Identifier: MIT
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "error.h"
#include "format.h"
#include "sysfs.h"
#include "wait.h"

#define PROGRAM_MS 75000
#define MOST_ANCESTORS 64

const char *twr_own_path(void)
{
	static char path[PATH_MAX];

	return *path || readlink("/proc/self/exe", path, sizeof(path) - 1) > 0 ? path : "twinrail";
}

bool twr_output_collect(int fd, char *text, size_t size)
{
	char more[128];
	ssize_t count = read(fd, more, sizeof(more));
	size_t length = strlen(text);

	for (ssize_t i = 0; i < count; i++) {
		bool blank = (unsigned char)more[i] <= ' ';

		if (blank && (!length || text[length - 1] == ' '))
			continue;
		if (length == size - 1)
			memmove(text, text + 1, --length);
		text[length++] = blank ? ' ' : more[i];
	}
	text[length] = '\0';
	return count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
}

static int start(pid_t *pid, const char *const *argv, int output)
{
	posix_spawn_file_actions_t actions;
	int error;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	error = posix_spawnp(pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return error;
}

int twr_program_run(const char *const *argv, char *said, size_t size)
{
	uint64_t deadline = twr_deadline_after(PROGRAM_MS);
	int ends[2], status = -1, error;
	bool ended = false;
	pid_t pid;

	*said = '\0';
	if (pipe2(ends, O_CLOEXEC))
		return twr_fail(-errno, "cannot run %s: %s", argv[0], strerror(errno));
	error = start(&pid, argv, ends[1]);
	close(ends[1]);
	while (!error && !ended && twr_deadline_left(deadline)) {
		if (poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1,
			 twr_deadline_left(deadline)) > 0)
			ended = !twr_output_collect(ends[0], said, size);
	}
	close(ends[0]);
	if (error)
		return twr_fail(-error, "cannot run %s: %s", argv[0], strerror(error));
	if (!ended)
		kill(pid, SIGKILL);
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		;
	if (!ended)
		return twr_fail(-ETIMEDOUT, "%s did not end in %d s", argv[0], PROGRAM_MS / 1000);
	return status ? twr_fail(-EIO, "%s failed: %s", argv[0], said) : 0;
}

bool twr_program_exists(const char *name)
{
	struct twr_words folders = { 0 };
	bool found = *name == '/' && !access(name, X_OK);
	char path[PATH_MAX];

	twr_words_split(&folders, getenv("PATH") ?: "", ":");
	twr_for_each_word(folder, &folders) {
		twr_print(path, "%s/%s", *folder, name);
		found |= *name && !access(path, X_OK);
	}
	twr_words_free(&folders);
	return found;
}

void twr_process_words(struct twr_words *words, long pid, const char *file_name)
{
	char path[64], *word = NULL;
	size_t size = 0;
	FILE *file;

	twr_print(path, "/proc/%ld/%s", pid, file_name);
	file = fopen(path, "re");
	if (!file)
		return;
	while (getdelim(&word, &size, '\0', file) > 0)
		twr_words_add(words, word);
	free(word);
	fclose(file);
}

static long parent_of(long pid)
{
	char status[1024];
	const char *line;

	twr_sysfs_read(AT_FDCWD, status, sizeof(status), "/proc/%ld/status", pid);
	line = strstr(status, "\nPPid:");
	return line ? strtol(line + strlen("\nPPid:"), NULL, 10) : 0;
}

bool twr_ancestor_environment(struct twr_words *env, const char *name, const char *value)
{
	long pid = getpid();

	for (unsigned int step = 0; pid > 1 && step < MOST_ANCESTORS;
	     step++, pid = parent_of(pid)) {
		const char *found;

		twr_process_words(env, pid, "environ");
		found = twr_env_get(env, name);
		if (found && (!value || !strcmp(found, value)))
			return true;
		twr_words_free(env);
	}
	return false;
}
