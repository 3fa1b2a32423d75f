// SPDX-License-Identifier: MIT
#include "user.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_WAIT_S 60
/* A task can say something only by failing, so a name comes as a failure that begins like this. */
#define FOUND "user "

static int look_up(const void *uid)
{
	const struct passwd *user;

	alarm(LONGEST_WAIT_S);
	errno = 0;
	user = getpwuid(*(const uid_t *)uid);
	if (user)
		fprintf(stderr, FOUND "%s", user->pw_name);
	else if (errno && errno != ENOENT && errno != ESRCH)
		fputs(strerror(errno), stderr);
	else
		return 0;
	return 1;
}

int twr_user_look_up(struct twr_tasks *tasks, uid_t uid)
{
	return twr_task_start(tasks, look_up, &uid, true);
}

bool twr_user_found(const char *failure, const char **name)
{
	*name = failure && !strncmp(failure, FOUND, strlen(FOUND)) ? failure + strlen(FOUND) : NULL;
	return *name || !failure;
}
