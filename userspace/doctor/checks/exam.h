/* SPDX-License-Identifier: MIT */
/* What a check is given, and how it answers. Each is run once for every node that gave facts. */
#ifndef TWR_DOCTOR_CHECKS_EXAM_H
#define TWR_DOCTOR_CHECKS_EXAM_H

#include <inttypes.h>

#include "base/format.h"
#include "matrix.h"
#include "report.h"

struct twr_exam {
	const struct twr_cluster_facts *cluster;
	struct twr_matrix matrix;
	enum twr_check check;
	const struct twr_facts *node;
	const char *name; /* the node's */
	bool first; /* its turn is the one in which to say what concerns the whole cluster */

	struct twr_report *report;
	size_t finding_room, skip_room;
	bool out_of_memory;
	struct twr_finding spare; /* takes what is written once memory has run out */
};

/* Whether a fact of this node is known. If not, the check is listed as skipped, with the reason. */
#define twr_need(exam, fact) twr_exam_need(exam, &(fact).gap)
bool twr_exam_need(struct twr_exam *exam, const uint8_t *gap);
void twr_skip(struct twr_exam *exam, const char *format, ...) __attribute__((format(printf, 2, 3)));
void twr_skip_until_probed(struct twr_exam *exam);

/* A finding about this node, for the caller to give its evidence and fix. Valid until the next. */
struct twr_finding *twr_find(struct twr_exam *exam, enum twr_severity severity);
struct twr_finding *twr_find_on(struct twr_exam *exam, enum twr_severity severity,
				const struct twr_half_facts *half);
struct twr_finding *twr_find_between(struct twr_exam *exam, enum twr_severity severity,
				     const struct twr_facts *peer);
struct twr_finding *twr_find_in_cluster(struct twr_exam *exam, enum twr_severity severity);

#define twr_for_each_nic_half(half, exam) twr_for_each_facts(half, (exam)->node->halves)

/* Whether the node has any half. If nothing says why not, the check is listed as skipped. */
bool twr_need_halves(struct twr_exam *exam);
/* The name that `ip link` shows, or else the RDMA device's. */
const char *twr_half_name(const struct twr_half_facts *half);
/* Adds an item to a list with commas, unless it is there already. */
#define twr_list_item(array, ...) twr_append_item(array, sizeof(array), __VA_ARGS__)
void twr_append_item(char *text, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* "13.1 Gb/s" or "6.0 Mbit/s", which lasts until the end of the block. */
#define TWR_RATE(kbit) twr_rate_format((char[32]){ 0 }, (double)(kbit))
const char *twr_rate_format(char text[32], double kbit);

typedef void twr_check_function(struct twr_exam *exam);

/* nic.c */
twr_check_function twr_check_pcie_errors, twr_check_pcie_degraded, twr_check_nic_absent,
	twr_check_hotplug_armed;
/* Completes a finding about functions that are on the bus, and have no RDMA device. */
void twr_explain_dead_card(const struct twr_exam *exam, struct twr_finding *finding);
/* links.c */
twr_check_function twr_check_cable_rejected, twr_check_no_carrier, twr_check_link_slow,
	twr_check_cable_errors;
/* halves.c */
twr_check_function twr_check_half_idle;
/* host.c */
twr_check_function twr_check_pinning_broken, twr_check_gpu_unavailable, twr_check_gpu_throttled,
	twr_check_memory_low, twr_check_module_unavailable;
/* versions.c */
twr_check_function twr_check_firmware_unofficial, twr_check_firmware_old, twr_check_firmware_mixed,
	twr_check_version_skew;
/* addresses.c */
twr_check_function twr_check_shared_subnet, twr_check_arp_flux, twr_check_lan_overlap,
	twr_check_linux_bond, twr_check_address_unmanaged;
/* paths.c */
twr_check_function twr_check_mtu_mismatch, twr_check_firewall, twr_check_second_cable,
	twr_check_not_adjacent;
/* speed.c */
twr_check_function twr_check_nic_throttled, twr_check_switch_detour, twr_check_packet_loss,
	twr_check_duplex_degraded, twr_check_slower_than_before;
/* launch.c */
twr_check_function twr_check_tcp_fallback, twr_check_gid_pinned, twr_check_hca_list,
	twr_check_control_interface, twr_check_nccl_config, twr_check_not_on_twinrail;

#endif /* TWR_DOCTOR_CHECKS_EXAM_H */
