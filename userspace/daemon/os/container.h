/* SPDX-License-Identifier: MIT */
/* The name of a process's container, from what its engine keeps on disk. No engine is asked. */
#ifndef TWR_DAEMON_OS_CONTAINER_H
#define TWR_DAEMON_OS_CONTAINER_H

#include "control/job_list.h"

/* @name is empty outside Docker's and podman's containers. Needs root. */
void twr_container_name(char name[TWR_CONTAINER_NAME_SIZE], long pid);

#endif /* TWR_DAEMON_OS_CONTAINER_H */
