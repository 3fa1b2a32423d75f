/* SPDX-License-Identifier: MIT */
/* All that starting a job needs to know of this machine. The deciding is done elsewhere. */
#ifndef TWR_MACHINE_H
#define TWR_MACHINE_H

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>

#include "collective/tuning.h"
#include "network.h"
#include "words.h"

#define TWR_PLUGIN_FILE "twinrail-net.so"
#define TWR_FRONT_FILE "twinrail-nccl.so"
#define TWR_PROBE_FILE "twinrail-probe"

struct twr_machine {
	/* Absolute, or empty where it is not installed. */
	char plugin[PATH_MAX], front[PATH_MAX], probe[PATH_MAX];
	bool root;
	rlim_t memlock; /* the hard limit */
	char costs[TWR_TUNING_SIZE]; /* for TWR_COSTS_VARIABLE; empty unless they were measured */

	/* With the local backend, the rest is empty but for @network. */
	bool local;
	struct twr_network network;
	char socket_folder[PATH_MAX], socket_name[NAME_MAX + 1];
	bool has_device, has_socket_folder;
	bool on_verbs; /* the daemon is, so there may never be a device */
	struct twr_words groups; /* the numbers of those that own the device and the socket */
	struct twr_words verbs_devices; /* paths, if @network has devices */
	char fault[512]; /* why no job can use Twinrail now, or empty */
};

/* Returns 0, or -errno with the cause in twr_last_error(). Free @machine either way. */
int twr_machine_read(struct twr_machine *machine, bool local);
void twr_machine_free(struct twr_machine *machine);

/* The interface of the best default route in @table, which is laid out as /proc/net/route. */
void twr_default_route(char name[IF_NAMESIZE], FILE *table);

#endif /* TWR_MACHINE_H */
