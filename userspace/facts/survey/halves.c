// SPDX-License-Identifier: MIT
/* Unlike twr_ports_read(), this keeps a half whose files are damaged, and says what is unknown. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/format.h"
#include "survey.h"

#define RDMA(half, file) TWR_PATH("sys/class/infiniband/%s/%s", (half)->device.text, file)
#define NETDEV(half, file) TWR_PATH("sys/class/net/%s/%s", (half)->netdev.text, file)
#define SLOTS 16
#define PCI_ADDRESS "0000:01:00.0"

struct search {
	struct twr_facts *facts;
	const struct twr_tree *tree;
	struct twr_half_facts *half;
};

static void take_first(const char *name, void *context)
{
	struct twr_word *word = context;

	if (!twr_known(*word))
		twr_state(*word, "%s", name);
}

static bool is_pci_address(const char *text)
{
	for (size_t i = 0; i < sizeof(PCI_ADDRESS); i++) {
		if (isdigit((unsigned char)PCI_ADDRESS[i]) ? !isxdigit((unsigned char)text[i]) :
							     text[i] != PCI_ADDRESS[i])
			return false;
	}
	return true;
}

static void try_function(const char *address, void *context)
{
	const struct search *search = context;
	struct twr_half_facts *half = search->half;

	if (twr_tree_has(search->tree, TWR_PATH("sys/bus/pci/devices/%s/infiniband/%s", address,
						half->device.text)) ||
	    (twr_known(half->netdev) &&
	     twr_tree_has(search->tree,
			  TWR_PATH("sys/bus/pci/devices/%s/net/%s", address, half->netdev.text))))
		twr_state(half->pci, "%s", address);
}

static void find_pci(const struct search *search)
{
	struct twr_half_facts *half = search->half;

	half->pci = twr_tree_link(search->tree, RDMA(half, "device"));
	if (!is_pci_address(half->pci.text))
		half->pci =
			twr_tree_value(search->tree, RDMA(half, "device/uevent"), "PCI_SLOT_NAME");
	if (!is_pci_address(half->pci.text) && !half->soft.value)
		twr_tree_list(search->tree, "sys/bus/pci/devices", try_function, (void *)search);
	if (!is_pci_address(half->pci.text))
		half->pci = (struct twr_word){ .gap = TWR_GAP_MISSING };
}

static void try_netdev(const char *name, void *context)
{
	const struct search *search = context;

	if (twr_tree_has(search->tree, TWR_PATH("sys/class/net/%s/device/infiniband/%s", name,
						search->half->device.text)))
		take_first(name, &search->half->netdev);
}

static void find_netdev(const struct search *search)
{
	const struct twr_tree *tree = search->tree;
	struct twr_half_facts *half = search->half;

	half->netdev = twr_tree_word(tree, RDMA(half, "parent"));
	half->soft = twr_number(twr_known(half->netdev));
	twr_tree_list(tree, RDMA(half, "device/net"), take_first, &half->netdev);
	for (int i = 0; i < SLOTS && !twr_known(half->netdev); i++) {
		half->netdev =
			twr_tree_word(tree, RDMA(half, TWR_PATH("ports/1/gid_attrs/ndevs/%d", i)));
		if (twr_known(half->netdev) && !twr_tree_has(tree, NETDEV(half, "")))
			half->netdev = (struct twr_word){ .gap = TWR_GAP_MISSING };
	}
	if (!twr_known(half->netdev))
		twr_tree_list(tree, "sys/class/net", try_netdev, (void *)search);
	find_pci(search);
	if (twr_known(half->pci))
		twr_tree_list(tree, TWR_PATH("sys/bus/pci/devices/%s/net", half->pci.text),
			      take_first, &half->netdev);
}

static char read_slot(const struct twr_tree *tree, const struct twr_half_facts *half, int index)
{
	struct twr_word gid = twr_tree_word(tree, RDMA(half, TWR_PATH("ports/1/gids/%d", index)));
	struct twr_word type =
		twr_tree_word(tree, RDMA(half, TWR_PATH("ports/1/gid_attrs/types/%d", index)));
	struct in6_addr address;
	char letter = TWR_SLOT_IPV6;

	if (gid.gap == TWR_GAP_MISSING && !twr_known(type))
		return TWR_SLOT_HOLE;
	if (inet_pton(AF_INET6, gid.text, &address) != 1)
		return TWR_SLOT_UNKNOWN;
	if (!address.s6_addr32[2] && !address.s6_addr32[3])
		return TWR_SLOT_HOLE;
	if (IN6_IS_ADDR_V4MAPPED(&address))
		letter = TWR_SLOT_IPV4;
	else if (IN6_IS_ADDR_LINKLOCAL(&address))
		letter = TWR_SLOT_LINK_LOCAL;
	if (strstr(type.text, "v2"))
		return (char)toupper(letter);
	return (char)(strstr(type.text, "v1") ? letter : TWR_SLOT_UNKNOWN);
}

static void read_slots(const struct twr_tree *tree, struct twr_half_facts *half)
{
	half->slots.gap =
		twr_tree_has(tree, RDMA(half, "ports/1/gids/0")) ? TWR_KNOWN : TWR_GAP_MISSING;
	for (int i = 0; i < SLOTS && twr_known(half->slots); i++)
		half->slots.text[i] = read_slot(tree, half, i);
}

/* "4: ACTIVE" */
static struct twr_number read_state(const struct twr_tree *tree, const struct twr_half_facts *half)
{
	struct twr_word word = twr_tree_word(tree, RDMA(half, "ports/1/state"));

	if (!twr_known(word))
		return twr_no_number(word.gap);
	if (*word.text < '1' || *word.text > '5' || (word.text[1] && word.text[1] != ':'))
		return twr_no_number(TWR_GAP_GARBLED);
	return twr_number(*word.text - '0');
}

static struct twr_word read_firmware(const struct twr_tree *tree, const struct twr_half_facts *half)
{
	struct twr_word word = twr_tree_word(tree, RDMA(half, "fw_ver"));
	int length = 0;

	sscanf(word.text, "%*9[0-9].%*9[0-9].%*9[0-9]%n", &length);
	if (twr_known(word) && (!length || (word.text[length] && word.text[length] != ' ')))
		return (struct twr_word){ .gap = TWR_GAP_GARBLED };
	word.text[length] = '\0';
	return word;
}

/* The master is a link, or in a flattened copy a folder or a file with the name. */
static void read_bond(const struct twr_tree *tree, struct twr_half_facts *half)
{
	struct twr_word master = twr_tree_link(tree, NETDEV(half, "master"));

	if (!twr_known(master))
		master = twr_tree_value(tree, NETDEV(half, "master/uevent"), "INTERFACE");
	if (!twr_known(master))
		master = twr_tree_word(tree, NETDEV(half, "master"));
	if (twr_tree_has(tree, NETDEV(half, "bonding_slave")) ||
	    twr_tree_has(tree, NETDEV(half, "master/bonding")) ||
	    twr_tree_has(tree, TWR_PATH("sys/class/net/%s/bonding", master.text)) ||
	    (!strncmp(master.text, "bond", 4) && !twr_tree_has(tree, NETDEV(half, "brport"))))
		twr_state(half->bond, "%s", twr_known(master) ? master.text : "a bond");
	else
		half->bond.gap = TWR_KNOWN;
}

static void read_netdev(const struct twr_tree *tree, struct twr_half_facts *half)
{
	if (!twr_known(half->netdev) || !twr_tree_has(tree, NETDEV(half, ""))) {
		half->carrier = half->mtu = half->speed_mbit = twr_no_number(TWR_GAP_MISSING);
		half->bond.gap = TWR_GAP_MISSING;
		return;
	}
	half->carrier = twr_tree_number(tree, NETDEV(half, "carrier"), 0, 1);
	half->mtu = twr_tree_number(tree, NETDEV(half, "mtu"), 68, UINT16_MAX + 1);
	half->speed_mbit = twr_tree_number(tree, NETDEV(half, "speed"), -1, UINT32_MAX);
	if (twr_known(half->speed_mbit) &&
	    (half->speed_mbit.value <= 0 || half->speed_mbit.value == UINT32_MAX))
		half->speed_mbit = twr_no_number(TWR_GAP_UNSUPPORTED);
	half->up = twr_tree_number(tree, NETDEV(half, "flags"), 0, UINT32_MAX);
	half->up.value &= IFF_UP;
	if (twr_known(half->up) && !half->up.value)
		half->carrier = twr_number(0);
	read_bond(tree, half);
}

/* What was read before the device went is no longer true. */
static void mark_vanished(struct twr_half_facts *half)
{
	const struct twr_number number = twr_no_number(TWR_GAP_VANISHED);
	const struct twr_word word = { .gap = TWR_GAP_VANISHED };

	*half = (struct twr_half_facts){
		.device = half->device,
		.netdev = word,
		.state = number,
		.carrier = number,
		.speed_mbit = number,
		.mtu = number,
		.firmware = word,
		.slots = word,
		.bond = word,
	};
}

static void read_half(const char *device, void *context)
{
	struct search *search = context;
	const struct twr_tree *tree = search->tree;
	struct twr_word layer =
		twr_tree_word(tree, TWR_PATH("sys/class/infiniband/%s/ports/1/link_layer", device));
	struct twr_half_facts *half;

	search->half =
		strcmp(layer.text, "InfiniBand") ? twr_list_grow(search->facts->halves) : NULL;
	half = search->half;
	if (!half)
		return;
	twr_state(half->device, "%s", device);
	find_netdev(search);
	half->state = read_state(tree, half);
	half->firmware = read_firmware(tree, half);
	half->board = twr_tree_word(tree, RDMA(half, "board_id"));
	read_slots(tree, half);
	read_netdev(tree, half);
	if (!twr_tree_has(tree, RDMA(half, "")))
		mark_vanished(half);
}

static struct twr_port_id port_id(const struct twr_tree *tree, const struct twr_half_facts *half)
{
	struct twr_port_id port;

	twr_print(port.name, "%s", twr_tree_word(tree, NETDEV(half, "phys_port_name")).text);
	twr_print(port.switch_id, "%s", twr_tree_word(tree, NETDEV(half, "phys_switch_id")).text);
	twr_print(port.guid, "%s", twr_tree_word(tree, RDMA(half, "sys_image_guid")).text);
	return port;
}

/* Where sysfs does not say, a Spark's twins are at one PCI address in the domains 0 and 2. */
static bool are_twins(const struct twr_tree *tree, const struct twr_half_facts *a,
		      const struct twr_half_facts *b)
{
	struct twr_port_id left = port_id(tree, a), right = port_id(tree, b);

	if (twr_port_is_known(&left) && twr_port_is_known(&right))
		return twr_port_is_same(&left, &right);
	return !strncmp(a->pci.text, "0000:01:", 8) && !strncmp(b->pci.text, "0002:01:", 8) &&
	       !strcmp(a->pci.text + 4, b->pci.text + 4);
}

static int by_pci_address(const void *left, const void *right)
{
	const struct twr_half_facts *a = left, *b = right;
	int order = strcmp(a->pci.text, b->pci.text);

	return order ? order : strcmp(a->device.text, b->device.text);
}

static void pair_halves(struct twr_facts *facts, const struct twr_tree *tree)
{
	int ports = 0;

	qsort(facts->halves.at, facts->halves.count, sizeof(*facts->halves.at), by_pci_address);
	twr_for_each_facts(half, facts->halves) {
		for (const struct twr_half_facts *other = facts->halves.at; other < half; other++) {
			if (!twr_known(half->port) && are_twins(tree, other, half))
				half->port = other->port;
		}
		if (!twr_known(half->port))
			half->port = twr_number(ports++);
	}
}

static void read_named(struct search *search, const char *device, unsigned int place)
{
	if (twr_tree_has(search->tree, TWR_PATH("sys/class/infiniband/%s", device))) {
		read_half(device, search);
	} else {
		search->half = twr_list_grow(search->facts->halves);
		twr_state(search->half->device, "%s", device);
		search->half->absent = twr_number(true);
	}
	if (search->half)
		search->half->port = twr_number(place / 2);
}

void twr_survey_halves(struct twr_facts *facts, const struct twr_tree *tree,
		       const struct twr_port_names *names)
{
	struct search search = { .facts = facts, .tree = tree };
	bool named = names && *names->devices[0];

	facts->host.rdma_devices =
		twr_tree_list(tree, "sys/class/infiniband", named ? NULL : read_half, &search);
	/* A kernel with no RDMA driver loaded has no such class. */
	if (twr_tree_is_live(tree) && facts->host.rdma_devices.gap == TWR_GAP_MISSING &&
	    twr_tree_has(tree, "sys/class"))
		facts->host.rdma_devices = twr_number(0);
	if (!named)
		pair_halves(facts, tree);
	for (unsigned int place = 0; named && place < TWR_HALVES; place++) {
		if (*names->devices[place])
			read_named(&search, names->devices[place], place);
	}
}
