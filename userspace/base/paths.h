/* SPDX-License-Identifier: MIT */
/* The files that are loaded into jobs. */
#ifndef TWR_BASE_PATHS_H
#define TWR_BASE_PATHS_H

#define TWR_PLUGIN_FILE "twinrail-net.so"
#define TWR_FRONT_FILE "twinrail-nccl.so"
#define TWR_REPAIR_FILE "twinrail-sockets.so"
#define TWR_PRELOADS_FILE "ld.so.preload" /* names the front, as a container has it */

/* Where a container finds our files, and the daemon's socket. */
#define TWR_CONTAINER_FILES "/opt/twinrail"
#define TWR_CONTAINER_PLUGIN TWR_CONTAINER_FILES "/" TWR_PLUGIN_FILE
#define TWR_CONTAINER_FRONT TWR_CONTAINER_FILES "/" TWR_FRONT_FILE
#define TWR_CONTAINER_REPAIR TWR_CONTAINER_FILES "/" TWR_REPAIR_FILE
/* Is there if the container has verbs devices only because we added them. */
#define TWR_CONTAINER_VERBS_MARK TWR_CONTAINER_FILES "/added-verbs"
#define TWR_CONTAINER_PRELOADS "/etc/" TWR_PRELOADS_FILE
#define TWR_CONTAINER_SOCKETS "/run/twinrail"

#endif /* TWR_BASE_PATHS_H */
