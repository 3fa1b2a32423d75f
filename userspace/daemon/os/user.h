/* SPDX-License-Identifier: MIT */
/* A user's name may come from a directory server, so a task looks it up. */
#ifndef TWR_DAEMON_OS_USER_H
#define TWR_DAEMON_OS_USER_H

#include "task.h"

/* Returns the task's id, or -errno. */
int twr_user_look_up(struct twr_tasks *tasks, uid_t uid);
/* Reads how that task ended. False if it failed. @name is NULL for a uid that has none. */
bool twr_user_found(const char *failure, const char **name);

#endif /* TWR_DAEMON_OS_USER_H */
