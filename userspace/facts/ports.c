// SPDX-License-Identifier: MIT
#include "ports.h"

#include <stdlib.h>
#include <string.h>

#include "base/sysfs.h"

#define MAX_DEVICES 32

struct search {
	const char *root;
	struct twr_half found[MAX_DEVICES];
	size_t count;
};

static int compare_halves(const void *left, const void *right)
{
	const struct twr_half *a = left, *b = right;
	int order = strcmp(a->pci, b->pci);

	/* Physical ports first, so that software devices never take their places. */
	if (twr_port_is_known(&a->port) != twr_port_is_known(&b->port))
		return twr_port_is_known(&a->port) ? -1 : 1;
	return order ? order : memcmp(a->mac, b->mac, sizeof(a->mac));
}

static void place(struct twr_ports *ports, const struct twr_half *half)
{
	for (struct twr_half *a = ports->halves; a < ports->halves + TWR_HALVES; a += 2) {
		if (!a->present) {
			*a = *half;
			return;
		}
		if (twr_port_is_same(&a->port, &half->port)) {
			if (!a[1].present)
				a[1] = *half;
			return;
		}
	}
}

void twr_ports_pair(struct twr_ports *ports, struct twr_half *found, size_t count)
{
	memset(ports, 0, sizeof(*ports));
	qsort(found, count, sizeof(*found), compare_halves);
	for (size_t i = 0; i < count; i++)
		place(ports, &found[i]);
}

static void visit(const char *device, void *context)
{
	struct search *search = context;

	if (search->count < MAX_DEVICES &&
	    twr_half_read(&search->found[search->count], search->root, device))
		search->count++;
}

static void find_ports(struct twr_ports *ports, const char *root)
{
	int folder = twr_sysfs_open("%s/sys/class", root);
	struct search search = { .root = root };

	twr_sysfs_list(folder, "infiniband", visit, &search);
	twr_sysfs_close(folder);
	twr_ports_pair(ports, search.found, search.count);
}

static void respell(const char *device, void *name)
{
	if (!strcasecmp(device, name))
		memcpy(name, device, strlen(device));
}

/* A name typed in another letter case still finds its device. */
static void read_named(struct twr_half *half, const char *root, const char *typed)
{
	char name[TWR_NAME_SIZE];
	int folder;

	if (twr_half_read(half, root, typed))
		return;
	memcpy(name, half->device, sizeof(name));
	folder = twr_sysfs_open("%s/sys/class", root);
	twr_sysfs_list(folder, "infiniband", respell, name);
	twr_sysfs_close(folder);
	twr_half_read(half, root, name);
}

void twr_ports_read(struct twr_ports *ports, const char *root, const struct twr_port_names *names)
{
	if (!*names->devices[0]) {
		find_ports(ports, root);
		return;
	}
	memset(ports, 0, sizeof(*ports));
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		if (*names->devices[i])
			read_named(&ports->halves[i], root, names->devices[i]);
	}
}
