/* SPDX-License-Identifier: MIT */
/*
 * Work that may block runs in a child process, which cannot stall the loop, can be killed, and
 * leaves nothing pinned. A task's id is its process's. It dies with the daemon.
 */
#ifndef TWR_DAEMON_OS_TASK_H
#define TWR_DAEMON_OS_TASK_H

#include <poll.h>
#include <sys/types.h>

#include "daemon/core/io.h"

#define TWR_MAX_TASKS (TWR_MAX_PEERS * TWR_PEER_RAILS + TWR_MAX_WORKERS)
#define TWR_TAIL_SIZE 304

struct twr_tasks {
	unsigned int count;
	struct twr_task {
		int (*body)(const void *argument);
		pid_t pid;
		int errors; /* its standard error, or -1 once that has ended */
		bool cancelled;
		bool ours; /* it explains its own failure, so its exit status adds nothing */
		char tail[TWR_TAIL_SIZE];
	} of[TWR_MAX_TASKS];
};

/*
 * Runs @body in a child that holds none of our descriptors. Returns its id, or -errno. @body returns
 * an exit status, or -errno to fail with its last error.
 */
int twr_task_start(struct twr_tasks *tasks, int (*body)(const void *argument), const void *argument,
		   bool ours);
void twr_task_cancel(struct twr_tasks *tasks, int id);
/* Kills the tasks with this @body unless they are fewer than @at_least. Their ends are reported. */
void twr_tasks_kill(const struct twr_tasks *tasks, int (*body)(const void *argument),
		    uint64_t at_least);
/* For a task that changes its credentials, which undoes the tie. Returns whether it still holds. */
bool twr_task_tie(pid_t daemon);

/* Fills @polls, and returns how many. */
unsigned int twr_tasks_watch(const struct twr_tasks *tasks, struct pollfd *polls);
void twr_tasks_read(struct twr_tasks *tasks, const struct pollfd *polls, unsigned int count);
/* After SIGCHLD. Calls @ended for each that was not cancelled, as for twr_node_task_ended(). */
void twr_tasks_reap(struct twr_tasks *tasks, struct twr_node *node,
		    void (*ended)(struct twr_node *node, int task, const char *failure));
/* Kills them all, and waits until they have let go of the module. */
void twr_tasks_stop(struct twr_tasks *tasks);

#endif /* TWR_DAEMON_OS_TASK_H */
