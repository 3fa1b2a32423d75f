/* SPDX-License-Identifier: MIT */
#ifndef TWR_ERRAND_TASK_H
#define TWR_ERRAND_TASK_H

#include "chore.h"
#include "loop.h"

struct twr_errand_task {
	const struct twr_settings *settings;
	const struct twr_node *node;
	const struct twr_chore *chore;
};

/* A task's body, for a struct twr_errand_task: does the chore, and leaves its answer. */
int twr_errand_run(const void *argument);

#endif /* TWR_ERRAND_TASK_H */
