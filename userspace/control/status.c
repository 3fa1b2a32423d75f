// SPDX-License-Identifier: MIT
#include "status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "protocol.h"

const char twr_no_cluster[] =
	"this node has not joined a cluster: as root, run 'twinrail invite' on one node and 'twinrail join TOKEN' on the others";

const char *const twr_drop_names[TWR_DROPS] = {
	[TWR_DROP_TRUNCATED] = "truncated",
	[TWR_DROP_FORGED] = "forged",
	[TWR_DROP_REPLAYED] = "replayed",
};

static void pack_rail(struct twr_packer *out, const struct twr_status_rail *rail)
{
	size_t begin = twr_pack_begin(out);

	twr_pack(out, rail->id, 1);
	twr_pack_text(out, rail->state);
	twr_pack_text(out, rail->local);
	twr_pack_text(out, rail->remote);
	twr_pack_text(out, rail->gid);
	twr_pack(out, rail->mtu, 2);
	twr_pack(out, rail->tx_bytes, 8);
	twr_pack(out, rail->rx_bytes, 8);
	twr_pack_text(out, rail->reason);
	twr_pack_bytes(out, rail->remote_gid, sizeof(rail->remote_gid));
	twr_pack_bytes(out, &rail->remote_ipv4, sizeof(rail->remote_ipv4));
	twr_pack_end(out, begin);
}

static bool unpack_rail(struct twr_unpacker in, struct twr_status_rail *rail)
{
	rail->id = twr_unpack(&in, 1);
	twr_unpack_text(&in, rail->state, sizeof(rail->state));
	twr_unpack_text(&in, rail->local, sizeof(rail->local));
	twr_unpack_text(&in, rail->remote, sizeof(rail->remote));
	twr_unpack_text(&in, rail->gid, sizeof(rail->gid));
	rail->mtu = twr_unpack(&in, 2);
	rail->tx_bytes = twr_unpack(&in, 8);
	rail->rx_bytes = twr_unpack(&in, 8);
	twr_unpack_text(&in, rail->reason, sizeof(rail->reason));
	twr_unpack_bytes(&in, rail->remote_gid, sizeof(rail->remote_gid));
	if (in.left)
		twr_unpack_bytes(&in, &rail->remote_ipv4, sizeof(rail->remote_ipv4));
	return !in.bad && rail->id < TWR_PEER_RAILS;
}

void twr_status_pack_peer(struct twr_packer *out, const struct twr_status_peer *peer)
{
	size_t begin = twr_pack_begin(out);

	twr_pack_text(out, peer->name);
	twr_pack(out, peer->joined, 1);
	twr_pack(out, peer->hops, 1);
	twr_pack_text(out, peer->note);
	twr_pack(out, peer->rail_count, 1);
	for (unsigned int i = 0; i < peer->rail_count; i++)
		pack_rail(out, &peer->rails[i]);
	twr_pack(out, peer->ports, 1);
	twr_pack(out, peer->id, 8);
	twr_pack_end(out, begin);
}

static bool unpack_peer(struct twr_unpacker in, struct twr_status_peer *peer)
{
	twr_unpack_text(&in, peer->name, sizeof(peer->name));
	peer->joined = twr_unpack(&in, 1);
	peer->hops = twr_unpack(&in, 1);
	twr_unpack_text(&in, peer->note, sizeof(peer->note));
	peer->rail_count = twr_unpack(&in, 1);
	if (in.bad || peer->rail_count > TWR_PEER_RAILS)
		return false;
	for (unsigned int i = 0; i < peer->rail_count; i++) {
		if (!unpack_rail(twr_unpack_record(&in), &peer->rails[i]))
			return false;
	}
	peer->ports = twr_unpack(&in, 1);
	peer->id = twr_unpack(&in, 8);
	return true;
}

void twr_status_pack(struct twr_packer *out, const struct twr_status *status)
{
	size_t begin = twr_pack_begin(out);

	twr_pack_text(out, status->node);
	twr_pack_text(out, status->backend);
	twr_pack_text(out, status->topology);
	twr_pack(out, status->cluster, 8);
	twr_pack(out, status->half_mbit, 4);
	twr_pack(out, status->halves, 1);
	twr_pack(out, status->active_halves, 1);
	twr_pack_text(out, status->module_fault);
	twr_pack(out, status->module.domains, 8);
	twr_pack(out, status->module.regions, 8);
	twr_pack(out, status->module.rings, 8);
	twr_pack(out, status->module.channels, 8);
	twr_pack(out, status->module.pinned_bytes, 8);
	twr_pack(out, status->module.wakeups, 8);
	twr_pack(out, status->peer_count, 2);
	twr_pack_text(out, status->backend_why);
	for (unsigned int i = 0; i < TWR_PEER_RAILS; i++)
		twr_pack_text(out, status->devices[i]);
	twr_pack(out, status->epoch, 4);
	for (unsigned int i = 0; i < TWR_DROPS; i++)
		twr_pack(out, status->dropped[i], 8);
	twr_pack(out, status->save_error, 2);
	twr_pack(out, status->traffic_class, 1);
	twr_pack(out, status->module_lacks_class, 1);
	twr_pack(out, status->id, 8);
	twr_pack_end(out, begin);
}

static bool unpack_node(struct twr_unpacker in, struct twr_status *status)
{
	twr_unpack_text(&in, status->node, sizeof(status->node));
	twr_unpack_text(&in, status->backend, sizeof(status->backend));
	twr_unpack_text(&in, status->topology, sizeof(status->topology));
	status->cluster = twr_unpack(&in, 8);
	status->half_mbit = twr_unpack(&in, 4);
	status->halves = twr_unpack(&in, 1);
	status->active_halves = twr_unpack(&in, 1);
	twr_unpack_text(&in, status->module_fault, sizeof(status->module_fault));
	status->module.domains = twr_unpack(&in, 8);
	status->module.regions = twr_unpack(&in, 8);
	status->module.rings = twr_unpack(&in, 8);
	status->module.channels = twr_unpack(&in, 8);
	status->module.pinned_bytes = twr_unpack(&in, 8);
	status->module.wakeups = twr_unpack(&in, 8);
	status->peer_count = twr_unpack(&in, 2);
	twr_unpack_text(&in, status->backend_why, sizeof(status->backend_why));
	for (unsigned int i = 0; i < TWR_PEER_RAILS; i++)
		twr_unpack_text(&in, status->devices[i], sizeof(status->devices[i]));
	status->epoch = twr_unpack(&in, 4);
	for (unsigned int i = 0; i < TWR_DROPS; i++)
		status->dropped[i] = twr_unpack(&in, 8);
	if (in.bad)
		return false;
	/* The last release's daemon, which runs until it is restarted, ends here. */
	status->save_error = (int)twr_unpack(&in, 2);
	status->traffic_class = twr_unpack(&in, 1);
	status->module_lacks_class = twr_unpack(&in, 1);
	status->id = twr_unpack(&in, 8);
	return true;
}

static int compare_peers(const void *left, const void *right)
{
	const struct twr_status_peer *a = left, *b = right;

	return a->joined != b->joined ? b->joined - a->joined : strverscmp(a->name, b->name);
}

int twr_status_unpack(struct twr_unpacker *in, struct twr_status *status)
{
	if (!unpack_node(twr_unpack_record(in), status))
		return twr_daemon_garbled();
	status->peers = calloc(status->peer_count + 1, sizeof(*status->peers));
	if (!status->peers)
		return twr_fail(-ENOMEM, "out of memory");
	for (unsigned int i = 0; i < status->peer_count; i++) {
		if (!unpack_peer(twr_unpack_record(in), &status->peers[i])) {
			free(status->peers);
			status->peers = NULL;
			return twr_daemon_garbled();
		}
	}
	qsort(status->peers, status->peer_count, sizeof(*status->peers), compare_peers);
	return 0;
}

int twr_daemon_status(struct twr_status *status, unsigned int flags)
{
	struct twr_packer reply = { malloc(TWR_STATUS_REPLY_MAX), .size = TWR_STATUS_REPLY_MAX };
	struct twr_packer request = TWR_PACKER(8);
	struct twr_unpacker body;
	int error;

	*status = (struct twr_status){ 0 };
	if (!reply.data)
		return twr_fail(-ENOMEM, "out of memory");
	twr_daemon_ask(&request, TWR_ASK_STATUS);
	twr_pack(&request, flags, 4);
	error = twr_daemon_call(&request, 0, &reply, &body, 0);
	if (!error)
		error = twr_status_unpack(&body, status);
	free(reply.data);
	return error;
}
