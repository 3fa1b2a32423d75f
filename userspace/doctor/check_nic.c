// SPDX-License-Identifier: MIT
/* The card, its PCIe links and its ports. */
#include <string.h>

#include "exam.h"

#define MARKER "/etc/nvidia/cx7-hotplug-enabled"
/* A card that rejects its cable leaves about 20 s after boot. */
#define REJECTION_S 60
/* A reboot of the far end is two changes, or four with its firmware's own link. */
#define MANY_FLAPS 10
#define FLAPS_AN_HOUR 20
#define MANY_CRC_ERRORS 10
#define CRC_ERRORS_AN_HOUR 60

static bool need_functions(struct twr_exam *exam)
{
	if (!exam->node->functions.count && twr_need(exam, exam->node->host.pci_devices))
		twr_skip(exam, "there is no ConnectX card on the PCI bus");
	return exam->node->functions.count;
}

static struct twr_finding *find_at(struct twr_exam *exam, const char *addresses)
{
	struct twr_finding *finding = twr_find(exam, TWR_FAULT);

	twr_print(finding->where, "%s%s%s", exam->name, *addresses ? ", PCI " : "", addresses);
	return finding;
}

void twr_check_pcie_errors(struct twr_exam *exam)
{
	const struct twr_host_facts *host = &exam->node->host;
	char addresses[160] = "", counts[512] = "";
	struct twr_finding *finding;

	need_functions(exam);
	twr_for_each_facts(function, exam->node->functions) {
		twr_need(exam, function->fatal);
		twr_need(exam, function->nonfatal);
		if (function->fatal.value <= 0 && function->nonfatal.value <= 0)
			continue;
		twr_list_item(addresses, "%s", function->address.text);
		twr_list_item(counts,
			      "%s has had %" PRId64 " fatal and %" PRId64
			      " non-fatal uncorrectable errors",
			      function->address.text, function->fatal.value,
			      function->nonfatal.value);
	}
	if (twr_need(exam, host->smmu_timeouts) && host->smmu_timeouts.value > 0)
		twr_list_item(counts,
			      "\"CMD_SYNC timeout\" is in the kernel's log %" PRId64 " time%s",
			      host->smmu_timeouts.value, host->smmu_timeouts.value > 1 ? "s" : "");
	if (!*counts)
		return;
	finding = find_at(exam, addresses);
	twr_print(
		finding->evidence,
		"Since boot, %s. Machines in this state have lost the card or locked up, and one lost its root filesystem.",
		counts);
	twr_print(
		finding->fix,
		"Stop all jobs and reboot %s now. Then update its BIOS, and run one job at a time.",
		exam->name);
}

static bool is_degraded(struct twr_exam *exam, const struct twr_function_facts *link)
{
	bool narrow = twr_need(exam, link->width) && link->width.value < TWR_SPARK_PCIE_WIDTH;
	bool slow = twr_need(exam, link->speed_mt) && link->speed_mt.value < TWR_SPARK_PCIE_MT;

	return narrow || slow;
}

static void note_link(struct twr_exam *exam, const struct twr_function_facts *link,
		      char addresses[160], char readings[512])
{
	char width[32] = "", speed[32] = "";

	if (!is_degraded(exam, link))
		return;
	if (twr_known(link->width))
		twr_print(width, " x%" PRId64, link->width.value);
	if (twr_known(link->speed_mt))
		twr_print(speed, " %.1f GT/s", (double)link->speed_mt.value / 1000);
	twr_append_item(addresses, 160, "%s", link->address.text);
	twr_append_item(readings, 512, "%s runs at%s%s", link->address.text, speed, width);
}

/* A root port counts only above a card: with the card powered off, it has no link. */
void twr_check_pcie_degraded(struct twr_exam *exam)
{
	char addresses[160] = "", readings[512] = "";
	struct twr_finding *finding;

	need_functions(exam);
	twr_for_each_facts(function, exam->node->functions) {
		const struct twr_function_facts *root =
			twr_facts_function(exam->node, function->root_port.text);

		if (function->is_root_port.value)
			continue;
		if (twr_known(function->device) && function->device.value != TWR_PCI_CONNECTX7) {
			twr_skip(exam, "%s is not a Spark's network card", function->address.text);
			continue;
		}
		note_link(exam, function, addresses, readings);
		if (root)
			note_link(exam, root, addresses, readings);
	}
	if (!*readings)
		return;
	finding = find_at(exam, addresses);
	twr_print(
		finding->evidence,
		"%s. A healthy link runs at 32.0 GT/s x4; this one holds the port to about 163 Gb/s or less, not 196.",
		readings);
	twr_print(
		finding->fix,
		"On %s, update the BIOS with `sudo fwupdmgr refresh && sudo fwupdmgr update`, and reboot.",
		exam->name);
}

static unsigned int count_functions(const struct twr_facts *node, bool root_ports)
{
	unsigned int count = 0;

	twr_for_each_facts(function, node->functions)
		count += !!function->is_root_port.value == root_ports;
	return count;
}

static void explain_absence(struct twr_exam *exam, struct twr_finding *finding)
{
	const struct twr_host_facts *host = &exam->node->host;
	bool rejected = twr_known(host->unplugged_s) && host->unplugged_s.value <= REJECTION_S;

	twr_print(
		finding->evidence,
		"There is no RDMA device: the ConnectX-7's PCIe slots are there, but no 15b3 function is in them.%s",
		host->hotplug.value ?
			" Hot-plug is on, so the card powers off while no cable is live." :
			"");
	if (rejected)
		twr_append(finding->evidence, sizeof(finding->evidence),
			   " It left %" PRId64 " s after boot.", host->unplugged_s.value);
	twr_print(
		finding->fix,
		"Plug in a cable whose other end is powered on, and reboot %s. If the card goes about 20 s after boot with a cable in, it rejects that cable: try another.",
		exam->name);
}

void twr_check_nic_absent(struct twr_exam *exam)
{
	const struct twr_facts *node = exam->node;
	unsigned int cards = count_functions(node, false), slots = count_functions(node, true);
	struct twr_finding *finding;
	char named[320] = "";

	twr_for_each_nic_half(half, exam) {
		if (!half->absent.value) {
			twr_need(exam, half->state);
			return;
		}
		twr_list_item(named, "%s", half->device.text);
	}
	if (slots && !cards) {
		explain_absence(exam, twr_find(exam, TWR_FAULT));
		return;
	}
	if (!twr_need(exam, node->host.rdma_devices))
		return;
	if (node->host.saved.value && !cards && !*named) {
		twr_skip(exam, "the saved machine shows neither the card nor its PCIe slots");
		return;
	}
	finding = twr_find(exam, TWR_FAULT);
	if (*named) {
		twr_print(finding->evidence,
			  "None of the RDMA devices that were named is there: %s.", named);
		twr_print(
			finding->fix,
			"Plug in a live cable. If `rdma link` shows other names, correct /etc/twinrail/twinrail.conf.");
	} else if (cards) {
		twr_print(
			finding->evidence,
			"The card has %u functions on the PCI bus, but no RDMA device on Ethernet.",
			cards);
		twr_print(finding->fix,
			  "Run `sudo modprobe mlx5_ib`. If that fails, `sudo dmesg` says why.");
	} else {
		twr_print(
			finding->evidence,
			"There is no RDMA device on Ethernet, and this does not look like a DGX Spark.");
		twr_print(
			finding->fix,
			"Twinrail needs an RDMA (RoCE) card between nodes. To try it on one machine, run `twinrail bench allreduce --local 2`.");
	}
}

void twr_check_hotplug_armed(struct twr_exam *exam)
{
	struct twr_finding *finding;

	if (!twr_need(exam, exam->node->host.hotplug) || !exam->node->host.hotplug.value)
		return;
	finding = twr_find(exam, TWR_INFO);
	twr_print(
		finding->evidence, MARKER
		" exists, so the card saves power by leaving while no cable is live, as when the far end reboots.");
	twr_print(finding->fix,
		  "None is needed. To keep the card on, move that file away and reboot.");
}

static void cure_link(struct twr_exam *exam, struct twr_finding *finding,
		      const struct twr_half_facts *half)
{
	if (twr_known(half->up) && !half->up.value)
		twr_print(finding->fix,
			  "On %s, run `sudo ip link set %s up`; `twinrail setup` makes that last.",
			  exam->name, twr_half_name(half));
	else
		twr_print(
			finding->fix,
			"Check the cable at both ends, then power both machines off fully and on again. On a breakout cable, set the switch port to 200G-baseCR4 with negotiation off.");
}

static bool port_is_down(const struct twr_facts *node, const struct twr_half_facts *half)
{
	const struct twr_half_facts *twin = twr_facts_twin(node, half);

	return twr_half_is_down(half) && (!twin || (twin > half && twr_half_is_down(twin)));
}

/* An empty second port is normal; one that has led to a peer is not. */
static void check_lost_port(struct twr_exam *exam, const struct twr_half_facts *half)
{
	const char *peer = NULL;
	struct twr_finding *finding;
	bool spare = false;

	twr_for_each_facts(rail, exam->node->rails) {
		if (!strcmp(rail->local.text, half->device.text))
			peer = rail->peer.text;
	}
	if (!peer)
		return;
	twr_for_each_rail_facts(cell, &exam->matrix)
		spare |= cell->from == exam->node && cell->up &&
			 !strcmp(cell->rail->peer.text, peer);
	finding = twr_find_on(exam, spare ? TWR_WARN : TWR_FAULT, half);
	twr_print(finding->evidence, "This port led to %s, and now has no link.%s", peer,
		  spare ? " The other cable still works." : "");
	cure_link(exam, finding, half);
}

void twr_check_no_carrier(struct twr_exam *exam)
{
	const struct twr_half_facts *first = exam->node->halves.at;
	struct twr_finding *finding;
	unsigned int down = 0;

	if (!twr_need_halves(exam))
		return;
	twr_for_each_nic_half(half, exam) {
		if (!half->absent.value)
			twr_need(exam, half->state);
		down += twr_half_is_down(half);
	}
	if (down < exam->node->halves.count) {
		twr_for_each_nic_half(half, exam) {
			if (port_is_down(exam->node, half))
				check_lost_port(exam, half);
		}
		return;
	}
	finding = twr_find(exam, TWR_FAULT);
	twr_print(finding->evidence, "The card is there, but all %u of its interfaces are down.",
		  down);
	cure_link(exam, finding, first);
}

void twr_check_link_slow(struct twr_exam *exam)
{
	twr_need_halves(exam);
	twr_for_each_nic_half(half, exam) {
		const struct twr_half_facts *twin = twr_facts_twin(exam->node, half);
		struct twr_finding *finding;

		if (twr_half_is_down(half))
			continue;
		if (!twr_half_is_sparks(exam->node, half)) {
			twr_skip(exam, "%s is not a Spark's network card", half->device.text);
			continue;
		}
		if (!twr_need(exam, half->speed_mbit) ||
		    half->speed_mbit.value >= TWR_SPARK_LINK_MBIT ||
		    (twin && twin < half && twr_half_is_active(twin) &&
		     twin->speed_mbit.value == half->speed_mbit.value))
			continue;
		finding = twr_find_on(exam, TWR_WARN, half);
		twr_print(finding->evidence,
			  "The port has linked at %gG (%" PRId64 " Mb/s), not 200G.",
			  (double)half->speed_mbit.value / 1000, half->speed_mbit.value);
		twr_print(
			finding->fix,
			"If it goes to a switch, check that port's fixed speed first. Then try another cable, rated for 200G.");
	}
}

static bool is_rising(const struct twr_half_facts *half, struct twr_number rise, int many,
		      int an_hour)
{
	return rise.value >= many &&
	       (double)rise.value * 3600 >= (double)half->span_s.value * an_hour;
}

static bool has_cable_errors(const struct twr_half_facts *half)
{
	return half && (is_rising(half, half->crc_errors, MANY_CRC_ERRORS, CRC_ERRORS_AN_HOUR) ||
			is_rising(half, half->link_downs, MANY_FLAPS / 2, FLAPS_AN_HOUR / 2) ||
			is_rising(half, half->carrier_changes, MANY_FLAPS, FLAPS_AN_HOUR));
}

/* The counters are the port's, and both halves show them: they are not added. */
void twr_check_cable_errors(struct twr_exam *exam)
{
	twr_need_halves(exam);
	twr_for_each_nic_half(half, exam) {
		const struct twr_half_facts *twin = twr_facts_twin(exam->node, half);
		struct twr_finding *finding;

		if (!twr_half_is_down(half) && twr_need(exam, half->span_s)) {
			twr_need(exam, half->crc_errors);
			twr_need(exam, half->carrier_changes);
		}
		if (!has_cable_errors(half) || (twin < half && has_cable_errors(twin)))
			continue;
		finding = twr_find_on(exam, TWR_WARN, half);
		twr_print(finding->evidence,
			  "In the last %" PRId64 " s the port received %" PRId64
			  " corrupt frames, and its link went down or up %" PRId64 " times.",
			  half->span_s.value, half->crc_errors.value,
			  half->carrier_changes.value > 2 * half->link_downs.value ?
				  half->carrier_changes.value :
				  2 * half->link_downs.value);
		twr_print(finding->fix, "Power both ends off, and swap the cable.");
	}
}
