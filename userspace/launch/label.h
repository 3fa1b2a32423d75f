/* SPDX-License-Identifier: MIT */
/*
 * A container is its engine's child, and outlives a client that is killed. So a job's containers
 * get a label by which they can be stopped. For those that a script starts, the job's PATH leads
 * "docker" and "podman" to links to this program, which adds the label.
 */
#ifndef TWR_LAUNCH_LABEL_H
#define TWR_LAUNCH_LABEL_H

#include "command.h"

/* Makes the job's label, which may change the environment, and adds @command to @argv. */
void twr_label_job(struct twr_words *argv, const struct twr_command *command);
/* Has the engines "stop" or "kill" its containers. Returns whether there were any, or -errno. */
int twr_label_stop(const struct twr_command *command, const char *verb);
/* Returns only if this program was not started through one of those links. */
void twr_label_pass_to_engine(char *const *argv);

#endif /* TWR_LAUNCH_LABEL_H */
