// SPDX-License-Identifier: MIT
#include "report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "exam.h"

#define ONE(check) (1ULL << TWR_CHECK_##check)
#define SLOWNESS \
	(ONE(NIC_THROTTLED) | ONE(SWITCH_DETOUR) | ONE(DUPLEX_DEGRADED) | ONE(SLOWER_THAN_BEFORE))
#define DEAD_LINK (ONE(HALF_IDLE) | ONE(FIREWALL) | ONE(HCA_LIST) | ONE(GID_PINNED))

/* How much of a check needs the word of the daemon and the peers. */
enum reach {
	ALONE,
	PARTLY_PEERS,
	PEERS,
};

static const struct check {
	const char *id, *title;
	twr_check_function *run;
	enum reach reach;
	uint64_t hides; /* its symptoms, on the nodes for which it warns or finds a fault */
} checks[TWR_CHECKS] = {
	[TWR_CHECK_PCIE_ERRORS] = { "pcie-errors", "The network card's PCIe link has had errors",
				    twr_check_pcie_errors, ALONE,
				    SLOWNESS | ONE(HALF_IDLE) | ONE(NO_CARRIER) },
	[TWR_CHECK_CABLE_REJECTED] = { "cable-rejected", "The network card has turned a cable off",
				       twr_check_cable_rejected, ALONE,
				       DEAD_LINK | ONE(NIC_ABSENT) | ONE(NO_CARRIER) |
					       ONE(CABLE_ERRORS) | ONE(CONTROL_INTERFACE) },
	[TWR_CHECK_NIC_ABSENT] = { "nic-absent", "The fast network card is not there",
				   twr_check_nic_absent, ALONE,
				   DEAD_LINK | ONE(NO_CARRIER) | ONE(CONTROL_INTERFACE) |
					   ONE(TCP_FALLBACK) },
	[TWR_CHECK_LINUX_BOND] = { "linux-bond", "A Linux bond holds half of a port",
				   twr_check_linux_bond, ALONE,
				   DEAD_LINK | SLOWNESS | ONE(SHARED_SUBNET) | ONE(ARP_FLUX) |
					   ONE(MTU_MISMATCH) | ONE(ADDRESS_UNMANAGED) |
					   ONE(PACKET_LOSS) },
	[TWR_CHECK_NO_CARRIER] = { "no-carrier", "A port has no link", twr_check_no_carrier, ALONE,
				   DEAD_LINK | ONE(CONTROL_INTERFACE) },
	[TWR_CHECK_PINNING_BROKEN] = { "pinning-broken", "This kernel cannot pin memory for RDMA",
				       twr_check_pinning_broken, ALONE, 0 },
	[TWR_CHECK_GPU_UNAVAILABLE] = { "gpu-unavailable", "The GPU or its driver has failed",
					twr_check_gpu_unavailable, ALONE, ONE(GPU_THROTTLED) },
	[TWR_CHECK_GPU_THROTTLED] = { "gpu-throttled", "The GPU is stuck at a low clock",
				      twr_check_gpu_throttled, ALONE, ONE(SLOWER_THAN_BEFORE) },
	[TWR_CHECK_PCIE_DEGRADED] = { "pcie-degraded", "The network card's PCIe link is slow",
				      twr_check_pcie_degraded, ALONE,
				      ONE(DUPLEX_DEGRADED) | ONE(SLOWER_THAN_BEFORE) },
	[TWR_CHECK_LINK_SLOW] = { "link-slow", "A port has linked below 200G", twr_check_link_slow,
				  ALONE, ONE(DUPLEX_DEGRADED) | ONE(SLOWER_THAN_BEFORE) },
	[TWR_CHECK_CABLE_ERRORS] = { "cable-errors", "A cable is corrupting data or dropping out",
				     twr_check_cable_errors, ALONE, ONE(PACKET_LOSS) },
	[TWR_CHECK_MTU_MISMATCH] = { "mtu-mismatch", "The largest packet differs along a path",
				     twr_check_mtu_mismatch, PARTLY_PEERS, 0 },
	[TWR_CHECK_PACKET_LOSS] = { "packet-loss", "A path is losing packets",
				    twr_check_packet_loss, ALONE,
				    ONE(DUPLEX_DEGRADED) | ONE(SLOWER_THAN_BEFORE) |
					    ONE(FIREWALL) },
	[TWR_CHECK_NIC_THROTTLED] = { "nic-throttled", "A network card is far below its speed",
				      twr_check_nic_throttled, PEERS,
				      ONE(DUPLEX_DEGRADED) | ONE(SLOWER_THAN_BEFORE) },
	[TWR_CHECK_SWITCH_DETOUR] = { "switch-detour", "Traffic takes a bad way through a switch",
				      twr_check_switch_detour, PEERS, 0 },
	[TWR_CHECK_HALF_IDLE] = { "half-idle", "Half of a port is not working", twr_check_half_idle,
				  PARTLY_PEERS, 0 },
	[TWR_CHECK_DUPLEX_DEGRADED] = { "duplex-degraded", "A link is slow when both ends send",
					twr_check_duplex_degraded, PEERS, 0 },
	[TWR_CHECK_SLOWER_THAN_BEFORE] = { "slower-than-before", "A node is slower than it was",
					   twr_check_slower_than_before, PARTLY_PEERS, 0 },
	[TWR_CHECK_SHARED_SUBNET] = { "shared-subnet", "Both halves of a port are in one subnet",
				      twr_check_shared_subnet, ALONE, ONE(FIREWALL) },
	[TWR_CHECK_ARP_FLUX] = { "arp-flux", "One half of a port answers for the other",
				 twr_check_arp_flux, ALONE, ONE(FIREWALL) },
	[TWR_CHECK_LAN_OVERLAP] = { "lan-overlap",
				    "The fast network's addresses clash with another",
				    twr_check_lan_overlap, PARTLY_PEERS, 0 },
	[TWR_CHECK_FIREWALL] = { "firewall", "A firewall blocks TCP between nodes",
				 twr_check_firewall, PEERS, 0 },
	[TWR_CHECK_ADDRESS_UNMANAGED] = { "address-unmanaged", "A network setting will not last",
					  twr_check_address_unmanaged, ALONE, 0 },
	[TWR_CHECK_MEMORY_LOW] = { "memory-low", "Memory is nearly used up", twr_check_memory_low,
				   ALONE, 0 },
	[TWR_CHECK_FIRMWARE_UNOFFICIAL] = { "firmware-unofficial",
					    "A version is not one of the vendor's known ones",
					    twr_check_firmware_unofficial, ALONE, 0 },
	[TWR_CHECK_FIRMWARE_OLD] = { "firmware-old", "There is newer firmware",
				     twr_check_firmware_old, ALONE, 0 },
	[TWR_CHECK_FIRMWARE_MIXED] = { "firmware-mixed", "Firmware versions differ",
				       twr_check_firmware_mixed, PARTLY_PEERS, 0 },
	[TWR_CHECK_VERSION_SKEW] = { "version-skew", "Software versions differ between nodes",
				     twr_check_version_skew, PEERS, 0 },
	[TWR_CHECK_NOT_ON_TWINRAIL] = { "not-on-twinrail", "An NCCL job is not on Twinrail",
					twr_check_not_on_twinrail, ALONE, 0 },
	[TWR_CHECK_TCP_FALLBACK] = { "tcp-fallback", "A job uses slow TCP in place of RDMA",
				     twr_check_tcp_fallback, ALONE, 0 },
	[TWR_CHECK_GID_PINNED] = { "gid-pinned", "A setting ties NCCL to the wrong address",
				   twr_check_gid_pinned, ALONE, 0 },
	[TWR_CHECK_HCA_LIST] = { "hca-list", "A setting gives NCCL the wrong devices",
				 twr_check_hca_list, ALONE, 0 },
	[TWR_CHECK_CONTROL_INTERFACE] = { "control-interface",
					  "A setting names the wrong interface or address",
					  twr_check_control_interface, ALONE, 0 },
	[TWR_CHECK_NCCL_CONFIG] = { "nccl-config", "NCCL's own set-up may hang a job",
				    twr_check_nccl_config, ALONE, 0 },
	[TWR_CHECK_MODULE_UNAVAILABLE] = { "module-unavailable",
					   "Twinrail's kernel module is not loaded",
					   twr_check_module_unavailable, ALONE, ONE(HALF_IDLE) },
	[TWR_CHECK_NOT_ADJACENT] = { "not-adjacent", "Some nodes have no cable between them",
				     twr_check_not_adjacent, PEERS, 0 },
	[TWR_CHECK_SECOND_CABLE] = { "second-cable", "A second cable is a spare, not more speed",
				     twr_check_second_cable, PEERS, 0 },
	[TWR_CHECK_HOTPLUG_ARMED] = { "hotplug-armed", "The network card powers off without a link",
				      twr_check_hotplug_armed, ALONE, 0 },
};

const char *twr_check_id(enum twr_check check)
{
	return check < TWR_CHECKS ? checks[check].id : "all";
}

const char *twr_check_title(enum twr_check check)
{
	return checks[check].title;
}

const char *twr_severity_name(enum twr_severity severity)
{
	static const char *const names[] = { "info", "warn", "fault" };

	return names[severity];
}

const char *twr_health_name(enum twr_health health)
{
	static const char *const names[] = { "good", "unknown", "warn", "fault" };

	return names[health];
}

/* Why this node can say nothing of peers, or NULL. */
static const char *loneliness(const struct twr_facts *node)
{
	if (twr_known(node->daemon.absence))
		return node->daemon.absence.text;
	if (node->host.saved.value)
		return "a saved machine tells nothing of its peers or its speed";
	if (node->members.count)
		return NULL;
	return node->daemon.joined.value ? "no other member of the cluster is known" :
					   "it is in no cluster; `twinrail setup` makes one";
}

static void examine(struct twr_exam *exam, enum twr_check check)
{
	exam->check = check;
	exam->first = true;
	for (unsigned int i = 0; i < exam->cluster->count; i++) {
		const struct twr_facts *node = exam->cluster->nodes[i];
		const char *alone = loneliness(node);

		exam->node = node;
		exam->name = node->host.name.text;
		if (twr_known(node->host.silence)) {
			if (check == TWR_CHECKS)
				twr_skip(exam, "%s", node->host.silence.text);
		} else if (check < TWR_CHECKS) {
			if (alone && checks[check].reach != ALONE)
				twr_skip(exam, "%s%s",
					 checks[check].reach == PEERS ?
						 "" :
						 "checked only within the node: ",
					 alone);
			if (!alone || checks[check].reach != PEERS)
				checks[check].run(exam);
			exam->first = false;
		}
	}
}

static bool involves(const struct twr_finding *finding, const struct twr_facts *node)
{
	return node && (finding->node == node || finding->peer == node);
}

static bool hides(const struct twr_finding *cause, const struct twr_finding *symptom)
{
	return cause->severity != TWR_INFO && checks[cause->check].hides >> symptom->check & 1 &&
	       (involves(symptom, cause->node) || involves(symptom, cause->peer));
}

static bool repeats(const struct twr_finding *a, const struct twr_finding *b)
{
	return a->check == b->check && !strcmp(a->where, b->where) &&
	       !strcmp(a->evidence, b->evidence);
}

static bool is_shown(const struct twr_report *report, const struct twr_finding *finding)
{
	for (const struct twr_finding *other = report->findings;
	     other < report->findings + report->finding_count; other++) {
		if (hides(other, finding) || (other < finding && repeats(other, finding)))
			return false;
	}
	return true;
}

/* They are in the order of the checks already, and keep it within a severity. */
static bool rank_findings(struct twr_report *report)
{
	struct twr_finding *ranked = calloc(report->finding_count + 1, sizeof(*ranked));
	size_t count = 0;

	if (!ranked)
		return false;
	for (int severity = TWR_FAULT; severity >= TWR_INFO; severity--) {
		for (size_t i = 0; i < report->finding_count; i++) {
			const struct twr_finding *finding = &report->findings[i];

			if ((int)finding->severity == severity && is_shown(report, finding))
				ranked[count++] = *finding;
		}
	}
	free(report->findings);
	report->findings = ranked;
	report->finding_count = count;
	return true;
}

int twr_diagnose(struct twr_report *report, const struct twr_cluster_facts *cluster)
{
	struct twr_exam exam = { .cluster = cluster, .report = report };

	*report = (struct twr_report){ 0 };
	exam.out_of_memory = twr_matrix_make(&exam.matrix, cluster);
	examine(&exam, TWR_CHECKS);
	for (enum twr_check check = 0; check < TWR_CHECKS; check++)
		examine(&exam, check);
	twr_matrix_free(&exam.matrix);
	if (exam.out_of_memory || !rank_findings(report))
		return twr_fail(-ENOMEM, "out of memory for the report");
	return 0;
}

void twr_report_free(struct twr_report *report)
{
	free(report->findings);
	free(report->skips);
	*report = (struct twr_report){ 0 };
}

enum twr_health twr_report_health(const struct twr_report *report)
{
	enum twr_severity worst = report->finding_count ? report->findings->severity : TWR_INFO;

	if (worst != TWR_INFO)
		return worst == TWR_FAULT ? TWR_HEALTH_FAULT : TWR_HEALTH_WARN;
	for (size_t i = 0; i < report->skip_count; i++) {
		if (!report->skips[i].wants_probe)
			return TWR_HEALTH_UNKNOWN;
	}
	return TWR_HEALTH_GOOD;
}
