// SPDX-License-Identifier: MIT
#include "status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "requests.h"

const char twr_no_cluster[] =
	"this node has not joined a cluster: as root, run 'twinrail invite' on one node and 'twinrail join TOKEN' on the others";

const char *const twr_rail_state_names[] = {
	[TWR_RAIL_UNKNOWN] = "unknown",
	[TWR_RAIL_UP] = "up",
	[TWR_RAIL_DOWN] = "down",
	[TWR_RAIL_PROVING] = "proving",
	[TWR_RAIL_FAILED] = "failed",
	[TWR_RAIL_SILENT] = "silent",
	NULL,
};

const char *const twr_drop_names[TWR_DROPS] = {
	[TWR_DROP_TRUNCATED] = "truncated",
	[TWR_DROP_FORGED] = "forged",
	[TWR_DROP_REPLAYED] = "replayed",
};

static const struct twr_pack_field rail_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_status_rail, id, TWR_AS_U8, .below = TWR_PEER_RAILS),
	TWR_FIELD(twr_status_rail, state, TWR_AS_NAME(twr_rail_state_names)),
	TWR_FIELD(twr_status_rail, local, TWR_AS_TEXT),
	TWR_FIELD(twr_status_rail, remote, TWR_AS_TEXT),
	TWR_FIELD(twr_status_rail, gid, TWR_AS_TEXT),
	TWR_FIELD(twr_status_rail, mtu, TWR_AS_U16),
	TWR_FIELD(twr_status_rail, tx_bytes, TWR_AS_U64),
	TWR_FIELD(twr_status_rail, rx_bytes, TWR_AS_U64),
	TWR_FIELD(twr_status_rail, reason, TWR_AS_TEXT),
	TWR_FIELD(twr_status_rail, remote_gid, TWR_AS_BYTES),
	TWR_LATER,
	TWR_FIELD(twr_status_rail, remote_ipv4, TWR_AS_BYTES),
	{ 0 },
};

static const struct twr_pack_field peer_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_status_peer, name, TWR_AS_TEXT),
	TWR_FIELD(twr_status_peer, joined, TWR_AS_U8),
	TWR_FIELD(twr_status_peer, hops, TWR_AS_U8),
	TWR_FIELD(twr_status_peer, note, TWR_AS_TEXT),
	TWR_COUNTED(twr_status_peer, rails, rail_count, 1, TWR_AS(rail_format)),
	TWR_LATER,
	TWR_FIELD(twr_status_peer, ports, TWR_AS_U8),
	TWR_LATER,
	TWR_FIELD(twr_status_peer, id, TWR_AS_U64),
	TWR_LATER,
	TWR_FIELD(twr_status_peer, elsewhere, TWR_AS_U8),
	TWR_LATER,
	TWR_FIELD(twr_status_peer, address, TWR_AS_U32),
	TWR_FIELD(twr_status_peer, routed, TWR_AS_U8),
	{ 0 },
};

static const struct twr_pack_field node_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_status, node, TWR_AS_TEXT),
	TWR_FIELD(twr_status, backend, TWR_AS_TEXT),
	TWR_FIELD(twr_status, topology, TWR_AS_TEXT),
	TWR_FIELD(twr_status, cluster, TWR_AS_U64),
	TWR_FIELD(twr_status, half_mbit, TWR_AS_U32),
	TWR_FIELD(twr_status, halves, TWR_AS_U8),
	TWR_FIELD(twr_status, active_halves, TWR_AS_U8),
	TWR_FIELD(twr_status, module_fault, TWR_AS_TEXT),
	TWR_FIELD(twr_status, module.domains, TWR_AS_U64),
	TWR_FIELD(twr_status, module.regions, TWR_AS_U64),
	TWR_FIELD(twr_status, module.rings, TWR_AS_U64),
	TWR_FIELD(twr_status, module.channels, TWR_AS_U64),
	TWR_FIELD(twr_status, module.pinned_bytes, TWR_AS_U64),
	TWR_FIELD(twr_status, module.wakeups, TWR_AS_U64),
	TWR_FIELD(twr_status, peer_count, TWR_AS_U16),
	TWR_FIELD(twr_status, backend_why, TWR_AS_TEXT),
	TWR_ARRAY(twr_status, devices, TWR_AS_TEXT),
	TWR_FIELD(twr_status, epoch, TWR_AS_U32),
	TWR_ARRAY(twr_status, dropped, TWR_AS_U64),
	TWR_LATER,
	TWR_FIELD(twr_status, save_error, TWR_AS_U16),
	TWR_FIELD(twr_status, traffic_class, TWR_AS_U8),
	TWR_FIELD(twr_status, module_lacks_class, TWR_AS_U8),
	TWR_FIELD(twr_status, id, TWR_AS_U64),
	TWR_LATER,
	TWR_FIELD(twr_status, address, TWR_AS_U32),
	TWR_FIELD(twr_status, address_fault, TWR_AS_TEXT),
	{ 0 },
};

static int compare_peers(const void *left, const void *right)
{
	const struct twr_status_peer *a = left, *b = right;

	return a->joined != b->joined ? b->joined - a->joined : strverscmp(a->name, b->name);
}

void twr_status_sort(struct twr_status *status)
{
	qsort(status->peers, status->peer_count, sizeof(*status->peers), compare_peers);
}

void twr_status_pack(struct twr_packer *out, const struct twr_status *status)
{
	twr_pack_fields(out, node_format, status);
	for (unsigned int i = 0; i < status->peer_count; i++)
		twr_pack_fields(out, peer_format, &status->peers[i]);
}

int twr_status_unpack(struct twr_unpacker *in, struct twr_status *status)
{
	if (!twr_unpack_fields(in, node_format, status))
		return twr_daemon_garbled();
	status->peers = calloc(status->peer_count + 1, sizeof(*status->peers));
	if (!status->peers)
		return twr_fail(-ENOMEM, "out of memory");
	for (unsigned int i = 0; i < status->peer_count; i++) {
		if (!twr_unpack_fields(in, peer_format, &status->peers[i])) {
			free(status->peers);
			status->peers = NULL;
			return twr_daemon_garbled();
		}
	}
	twr_status_sort(status);
	return 0;
}

int twr_daemon_status(struct twr_status *status, unsigned int flags)
{
	const struct twr_daemon_request request = { .ask = TWR_ASK_STATUS, .flags = flags };
	twr_auto_free struct twr_daemon_reply reply;
	int error = twr_daemon_finish(twr_daemon_send(&request, 0), 0, &reply);

	*status = (struct twr_status){ 0 };
	return error ?: twr_status_unpack(&reply.body, status);
}
