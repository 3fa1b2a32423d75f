// SPDX-License-Identifier: MIT
#include "path.h"

#include <string.h>

void twr_links_match(const uint8_t hears[TWR_PORTS], uint8_t remote[TWR_PORTS])
{
	unsigned int taken = 0;

	for (unsigned int port = 0; port < TWR_PORTS; port++) {
		remote[port] = hears[port] & 1U << port ? port : TWR_NO_PORT;
		taken |= hears[port] & 1U << port;
	}
	for (unsigned int port = 0; port < TWR_PORTS; port++) {
		unsigned int spare = hears[port] & ~taken;

		if (remote[port] == TWR_NO_PORT && spare) {
			remote[port] = __builtin_ctz(spare);
			taken |= 1U << remote[port];
		}
	}
}

static void set_end(struct twr_path_end *end, const struct twr_half *half, enum twr_gid_kind kind)
{
	memcpy(end->gid, half->gids[kind].raw, sizeof(end->gid));
	memcpy(end->mac, half->mac, sizeof(end->mac));
}

unsigned int twr_paths_offer(struct twr_path paths[TWR_PATH_KINDS], const struct twr_half *local,
			     const struct twr_half *remote)
{
	unsigned int count = 0;

	for (enum twr_gid_kind kind = 0; kind < TWR_GID_KINDS; kind++) {
		struct twr_path *path = &paths[count];

		path->v1 = 0;
		set_end(&path->local, local, kind);
		set_end(&path->remote, remote, kind);
		path->mtu = local->mtu < remote->mtu ? local->mtu : remote->mtu;
		if (twr_gid_kind(path->local.gid) == kind && twr_gid_kind(path->remote.gid) == kind)
			count++;
	}
	if (count && twr_gid_kind(local->v1.raw) == TWR_GID_LINK_LOCAL &&
	    !memcmp(paths[count - 1].local.gid, local->v1.raw, TWR_GID_SIZE)) {
		paths[count] = paths[count - 1];
		paths[count++].v1 = 1;
	}
	return count;
}

struct twr_path twr_path_mirror(const struct twr_path *path)
{
	struct twr_path mirror = *path;

	mirror.local = path->remote;
	mirror.remote = path->local;
	return mirror;
}

bool twr_path_equal(const struct twr_path *a, const struct twr_path *b)
{
	return !memcmp(a, b, sizeof(*a));
}

const char *twr_path_obstacle(const struct twr_path *path, const struct twr_half *half)
{
	enum twr_gid_kind kind = twr_gid_kind(path->local.gid);

	if (!half->present)
		return "is gone";
	if (!half->active)
		return "has no link; check the cable";
	if (memcmp(half->mac, path->local.mac, TWR_MAC_SIZE) != 0 || kind == TWR_GID_KINDS ||
	    memcmp(half->gids[kind].raw, path->local.gid, TWR_GID_SIZE) != 0)
		return "has changed its address";
	if (path->v1 && memcmp(half->v1.raw, path->local.gid, TWR_GID_SIZE) != 0)
		return "has no RoCE v1; give it an IPv4 address";
	if (half->mtu < path->mtu)
		return "has a smaller MTU now";
	return NULL;
}

uint16_t twr_path_gid_index(const struct twr_path *path, const struct twr_half *half)
{
	return path->v1 ? half->v1.index : half->gids[twr_gid_kind(path->local.gid)].index;
}

const char *twr_path_kind_name(const struct twr_path *path)
{
	static const char *const names[TWR_GID_KINDS + 1] = {
		[TWR_GID_IPV4] = "ipv4",
		[TWR_GID_LINK_LOCAL] = "link-local",
		[TWR_GID_KINDS] = "",
	};

	return path->v1 ? "link-local v1" : names[twr_gid_kind(path->local.gid)];
}
