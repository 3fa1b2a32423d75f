/* SPDX-License-Identifier: MIT */
/* Which halves make a rail, and with which addresses. */
#ifndef TWR_DAEMON_CORE_PATH_H
#define TWR_DAEMON_CORE_PATH_H

#include "facts/ports.h"

#define TWR_NO_PORT 0xff

/* A rail's addresses, as one of its ends sees them. Has no padding. */
struct twr_path {
	struct twr_path_end {
		uint8_t gid[TWR_GID_SIZE];
		uint8_t mac[TWR_MAC_SIZE];
	} local, remote;
	uint16_t mtu;
	uint16_t v1; /* 1 for link-local GIDs of RoCE v1 */
};

#define TWR_PATH_KINDS (TWR_GID_KINDS + 1)

/*
 * Gives each local port one of the peer's ports that it hears, or TWR_NO_PORT, and no port twice.
 * @hears holds a mask of the peer's ports for each. On a switch, equal numbers go together.
 */
void twr_links_match(const uint8_t hears[TWR_PORTS], uint8_t remote[TWR_PORTS]);

/*
 * A path for each kind of GID that both halves have, best first. Returns how many. The last is on
 * RoCE v1, for verbs on a half with no address; whether the remote half has that, its end decides.
 */
unsigned int twr_paths_offer(struct twr_path paths[TWR_PATH_KINDS], const struct twr_half *local,
			     const struct twr_half *remote);

/* @path as the other end sees it. */
struct twr_path twr_path_mirror(const struct twr_path *path);
bool twr_path_equal(const struct twr_path *a, const struct twr_path *b);

/* NULL if @half can be the local end of @path, or what is wrong with it, to follow its name. */
const char *twr_path_obstacle(const struct twr_path *path, const struct twr_half *half);
/* For a path with no obstacle. */
uint16_t twr_path_gid_index(const struct twr_path *path, const struct twr_half *half);

const char *twr_path_kind_name(const struct twr_path *path);

#endif /* TWR_DAEMON_CORE_PATH_H */
