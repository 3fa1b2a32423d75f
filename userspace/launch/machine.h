/* SPDX-License-Identifier: MIT */
/* All that starting a job needs to know of this machine. The deciding is done elsewhere. */
#ifndef TWR_MACHINE_H
#define TWR_MACHINE_H

#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/paths.h"
#include "base/words.h"
#include "collective/tuning.h"
#include "network.h"

struct twr_machine {
	char program[PATH_MAX];
	/* Absolute, or empty where it is not installed. */
	char plugin[PATH_MAX], front[PATH_MAX], repair[PATH_MAX], preloads[PATH_MAX];
	bool root;
	rlim_t memlock; /* the hard limit */
	/* The file that a job here would read, or its folder, and where a container looks for that. */
	char tuning[PATH_MAX];
	const char *tuning_target; /* NULL if there is no tuning */

	/* With the local backend, these are empty. */
	bool local;
	char socket_folder[PATH_MAX], socket_name[NAME_MAX + 1];
	bool has_device, has_socket_folder;
	struct twr_words groups; /* the numbers of those that own the device and the socket */
	struct twr_words verbs_devices; /* paths, if the daemon may be on verbs or UCX has halves */

	/* From twr_machine_read_network(). */
	struct twr_network network;
	struct ifaddrs *addresses;
	bool on_verbs; /* the daemon is, so there may never be a device */
	char fault[512]; /* why no job can use Twinrail now, or empty */
};

/*
 * Looks only at files, and so never waits. That is enough for twr_container_needs(). Returns 0, or
 * -errno with the cause in twr_last_error(). Free @machine either way.
 */
int twr_machine_read(struct twr_machine *machine, bool local);
/* Asks the daemon for the rest. Of @machine it reads only @local. */
void twr_machine_read_network(struct twr_machine *machine);
/* Fills @verbs_devices, once. */
void twr_machine_add_verbs(struct twr_machine *machine);
void twr_machine_free(struct twr_machine *machine);

/* The interface of the best default route in @table, which is laid out as /proc/net/route. */
void twr_default_route(char name[IF_NAMESIZE], FILE *table);

#endif /* TWR_MACHINE_H */
