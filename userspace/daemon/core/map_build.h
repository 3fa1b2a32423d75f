/* SPDX-License-Identifier: MIT */
/* Adverts in, a map out. */
#ifndef TWR_DAEMON_CORE_MAP_BUILD_H
#define TWR_DAEMON_CORE_MAP_BUILD_H

#include "advert.h"

struct twr_map_entry {
	uint64_t id;
	const char *name;
	const struct twr_advert *advert;
};

/* The first entry is the node itself. Sorts @entries. A link needs the word of both its ends. */
void twr_map_build(struct twr_map *map, struct twr_map_entry *entries, unsigned int count);

#endif /* TWR_DAEMON_CORE_MAP_BUILD_H */
