/* SPDX-License-Identifier: MIT */
/* Whether `twinrail enable` holds on this node. docs/guide/jobs.md describes the files. */
#ifndef TWR_ENABLED_H
#define TWR_ENABLED_H

#include <stdbool.h>

/* Engines keep paths in this folder, so it is no part of the package, and can outlast a purge. */
#define TWR_RUNTIME_FOLDER "/var/lib/twinrail-runtime"
/* A link to twinrail-runtime. Without it, the scripts beside it only pass containers on. */
#define TWR_ENABLED_NAME "enabled"
#define TWR_ENABLED_FILE TWR_RUNTIME_FOLDER "/" TWR_ENABLED_NAME
/* Our runtime's name, which Docker stores in each container. */
#define TWR_DOCKER_NAME "twinrail"
#define TWR_DOCKER_RUNTIME TWR_RUNTIME_FOLDER "/docker"
#define TWR_DOCKER_CONFIG "/etc/docker/daemon.json"
/* Has an empty file for each running container that was given Twinrail, named by its id. */
#define TWR_MARK_FOLDER "/run/twinrail-runtime"

/* Whether a new container with a GPU and the host's network gets Twinrail. Any user may ask. */
bool twr_node_is_enabled(void);

#endif /* TWR_ENABLED_H */
