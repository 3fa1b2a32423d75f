// SPDX-License-Identifier: MIT
#include "half.h"

#include <arpa/inet.h>
#include <netinet/ether.h>
#include <stdio.h>
#include <string.h>

#include "base/sysfs.h"

#define PORT_ACTIVE 4

/* What the kernel sets aside for the IP, UDP and RDMA headers when it picks a port's MTU. */
#define ROCE_HEADERS 96

/* A table has up to 1024 entries and fills from the bottom: this many holes in a row end it. */
#define LAST_HOLE 32

/* A card whose firmware has no GUID shows zeros. */
static bool names_a_card(const char *id)
{
	return id[strspn(id, "0:")];
}

bool twr_port_is_known(const struct twr_port_id *port)
{
	return *port->name && (names_a_card(port->switch_id) || names_a_card(port->guid));
}

/*
 * Either id will do. Only a function that manages an e-switch has a switch id, and from Linux 7.0
 * it may end in a byte that differs between the functions of one card.
 */
bool twr_port_is_same(const struct twr_port_id *a, const struct twr_port_id *b)
{
	if (!*a->name || strcmp(a->name, b->name) != 0)
		return false;
	return (names_a_card(a->switch_id) && !strcmp(a->switch_id, b->switch_id)) ||
	       (names_a_card(a->guid) && !strcmp(a->guid, b->guid));
}

enum twr_gid_kind twr_gid_kind(const uint8_t raw[TWR_GID_SIZE])
{
	struct in6_addr address;

	memcpy(&address, raw, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return TWR_GID_IPV4;
	/* A bare fe80:: is how some drivers show an empty entry. */
	if (IN6_IS_ADDR_LINKLOCAL(&address) && (address.s6_addr32[2] || address.s6_addr32[3]))
		return TWR_GID_LINK_LOCAL;
	return TWR_GID_KINDS;
}

uint16_t twr_path_mtu(unsigned long netdev_mtu)
{
	for (unsigned int mtu = 4096; mtu >= 256; mtu /= 2) {
		if (netdev_mtu >= mtu + ROCE_HEADERS)
			return mtu;
	}
	return 0;
}

static void consider_gid(struct twr_half *half, int folder, unsigned int index, bool v1)
{
	struct twr_gid gid = { .index = index }, *place;
	enum twr_gid_kind kind;
	char text[64];

	twr_sysfs_read(folder, text, sizeof(text), "ports/1/gid_attrs/ndevs/%u", index);
	if (strcmp(text, half->netdev) != 0)
		return;
	twr_sysfs_read(folder, text, sizeof(text), "ports/1/gids/%u", index);
	if (inet_pton(AF_INET6, text, gid.raw) != 1)
		return;
	kind = twr_gid_kind(gid.raw);
	if (v1 ? kind != TWR_GID_LINK_LOCAL : kind == TWR_GID_KINDS)
		return;
	place = v1 ? &half->v1 : &half->gids[kind];
	if (twr_gid_kind(place->raw) != kind)
		*place = gid;
}

static void read_gids(struct twr_half *half, int folder)
{
	char type[32];

	for (unsigned int index = 0, holes = 0; holes < LAST_HOLE && index <= UINT16_MAX; index++) {
		if (twr_sysfs_read(folder, type, sizeof(type), "ports/1/gid_attrs/types/%u", index))
			holes = 0;
		else
			holes++;
		if (!strcmp(type, "RoCE v2") || !strcmp(type, "IB/RoCE v1"))
			consider_gid(half, folder, index, *type == 'I');
	}
}

static void take_netdev(const char *name, void *context)
{
	struct twr_half *half = context;

	if (!*half->netdev && strlen(name) < sizeof(half->netdev))
		memcpy(half->netdev, name, strlen(name));
}

/* A soft-RoCE device names its parent, a PCI function lists its netdev, and any has a first GID. */
static void find_netdev(struct twr_half *half, int folder)
{
	char name[64];

	if (twr_sysfs_read(folder, name, sizeof(name), "parent"))
		take_netdev(name, half);
	twr_sysfs_list(folder, "device/net", take_netdev, half);
	if (twr_sysfs_read(folder, name, sizeof(name), "ports/1/gid_attrs/ndevs/0"))
		take_netdev(name, half);
}

static void read_pci(struct twr_half *half, int folder)
{
	static const char key[] = "PCI_SLOT_NAME=";
	char uevent[512];
	const char *slot;

	twr_sysfs_read(folder, uevent, sizeof(uevent), "device/uevent");
	slot = strstr(uevent, key);
	if (!slot)
		return;
	slot += strlen(key);
	snprintf(half->pci, sizeof(half->pci), "%.*s", (int)strcspn(slot, "\n"), slot);
}

static bool read_netdev(struct twr_half *half, const char *root)
{
	int folder = twr_sysfs_open("%s/sys/class/net/%s", root, half->netdev);
	struct twr_port_id *port = &half->port;
	struct ether_addr mac;
	char address[32];

	half->ifindex = twr_sysfs_number(folder, "ifindex");
	half->mtu = twr_path_mtu(twr_sysfs_number(folder, "mtu"));
	half->active = twr_sysfs_number(folder, "carrier");
	twr_sysfs_read(folder, port->name, sizeof(port->name), "phys_port_name");
	twr_sysfs_read(folder, port->switch_id, sizeof(port->switch_id), "phys_switch_id");
	twr_sysfs_read(folder, address, sizeof(address), "address");
	twr_sysfs_close(folder);
	if (!ether_aton_r(address, &mac))
		return false;
	memcpy(half->mac, &mac, sizeof(half->mac));
	return half->ifindex && half->mtu;
}

bool twr_half_read(struct twr_half *half, const char *root, const char *device)
{
	int folder = twr_sysfs_open("%s/sys/class/infiniband/%s", root, device);
	struct twr_half found;
	char layer[32];

	memset(half, 0, sizeof(*half));
	snprintf(half->device, sizeof(half->device), "%s", device);
	found = *half;
	twr_sysfs_read(folder, layer, sizeof(layer), "ports/1/link_layer");
	find_netdev(&found, folder);
	if (!strcmp(layer, "Ethernet") && *found.netdev && read_netdev(&found, root)) {
		found.present = true;
		found.active &= twr_sysfs_number(folder, "ports/1/state") == PORT_ACTIVE;
		twr_sysfs_read(folder, found.port.guid, sizeof(found.port.guid), "sys_image_guid");
		read_pci(&found, folder);
		read_gids(&found, folder);
		*half = found;
	}
	twr_sysfs_close(folder);
	return half->present;
}
