// SPDX-License-Identifier: MIT
/* Usage: twinrail-probe LIBRARY. See image.h. It is linked statically, so it runs in any image. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "image.h"

static bool shell_runs(const char *preload)
{
	int status;
	pid_t pid = fork();

	if (!pid) {
		int quiet = open("/dev/null", O_WRONLY);

		dup2(quiet, STDOUT_FILENO);
		dup2(quiet, STDERR_FILENO);
		if (!setenv("LD_PRELOAD", preload, true))
			execl("/bin/sh", "sh", "-c", ":", NULL);
		_exit(EXIT_FAILURE);
	}
	return pid > 0 && waitpid(pid, &status, 0) == pid && !status;
}

static void say(const char *text)
{
	fwrite(text, 1, strlen(text) + 1, stdout);
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("Usage: twinrail-probe LIBRARY\n`twinrail run` starts this by itself.\n",
		      stderr);
		return 2;
	}
	/* An image with no shell gives no evidence. */
	say(shell_runs("") && !shell_runs(argv[1]) ? TWR_PROBE_UNFIT : TWR_PROBE_FIT);
	for (char **variable = environ; *variable; variable++)
		say(*variable);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
