// SPDX-License-Identifier: MIT
#include "status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/discovery/absence.h"
#include "daemon/discovery/non_member.h"
#include "daemon/rails/rail.h"
#include "rpc_client.h"

#define PATIENCE_MS 1000

struct twr_status_query {
	struct twr_status_query *next;
	int client;
	uint64_t deadline;
	struct twr_rpc_round counters;
};

static void describe_remote(const struct twr_peer *peer, const uint8_t *mac,
			    struct twr_status_rail *out)
{
	const size_t size = sizeof(out->remote_ipv4);

	twr_print(out->remote, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
		  mac[4], mac[5]);
	for (const struct twr_half *half = peer->halves; half < peer->halves + TWR_HALVES; half++) {
		if (!*half->device || memcmp(half->mac, mac, TWR_MAC_SIZE) != 0)
			continue;
		twr_print(out->remote, "%s", half->device);
		memcpy(&out->remote_ipv4, half->gids[TWR_GID_IPV4].raw + TWR_GID_SIZE - size, size);
	}
}

/* A silent peer's rail stays in the module, but nobody knows that it works, or can open it. */
static enum twr_rail_state state_of(const struct twr_rail *rail, bool silent)
{
	if (silent && rail->mine.usable)
		return TWR_RAIL_SILENT;
	if (twr_rail_is_up(rail))
		return TWR_RAIL_UP;
	if (rail->mine.phase >= TWR_PHASE_PROVING)
		return TWR_RAIL_PROVING;
	return rail->mine.phase == TWR_PHASE_FAILED ? TWR_RAIL_FAILED : TWR_RAIL_DOWN;
}

static void describe_rail(const struct twr_peer *peer, unsigned int id, bool silent,
			  struct twr_status_rail *out)
{
	const struct twr_rail *rail = &peer->rails.of[id];
	const struct twr_rail_view *view = &rail->mine;

	out->id = id;
	out->state = state_of(rail, silent);
	out->retrying = view->phase == TWR_PHASE_PROVING && *view->reason;
	twr_print(out->local, "%s", rail->device);
	describe_remote(peer, view->path.remote.mac, out);
	if (view->phase >= TWR_PHASE_PROVING) {
		twr_print(out->gid, "%s", twr_path_kind_name(&view->path));
		out->mtu = view->path.mtu;
		memcpy(out->remote_gid, view->path.remote.gid, sizeof(out->remote_gid));
	}
	out->tx_bytes = rail->tx_bytes;
	out->rx_bytes = rail->rx_bytes;
	if (view->phase == TWR_PHASE_PROVED && !twr_rail_is_up(rail) && !silent)
		twr_print(out->reason, "proved here; waiting for twinraild on %s", peer->name);
	else
		twr_print(out->reason, "%s", view->reason);
}

static void describe_peer(struct twr_node *node, const struct twr_peer *peer,
			  struct twr_status_peer *out)
{
	bool silent = twr_peer_is_silent(node, peer);

	out->id = peer->id;
	out->joined = true;
	twr_print(out->name, "%s", peer->name);
	out->hops = !peer->reachable && peer->ways ? 1 : peer->hops;
	out->ports = twr_ways_ports(peer->ways);
	out->address = peer->address;
	out->routed = peer->routed;
	twr_absence_explain(node, peer, out->note);
	if (peer->outdated && !*out->note)
		twr_print(out->note, TWR_OUTDATED);
	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++) {
		if (peer->rails.of[id].mine.phase != TWR_PHASE_NONE)
			describe_rail(peer, id, silent, &out->rails[out->rail_count++]);
	}
}

static void describe_non_member(const struct twr_node *node,
				const struct twr_non_member *non_member,
				struct twr_status_peer *out)
{
	out->hops = 1;
	out->ports = non_member->ports;
	out->elsewhere = twr_non_member_is_elsewhere(node, non_member);
	twr_print(out->name, "%s", non_member->host);
	twr_non_member_describe(node, non_member, out->note, sizeof(out->note));
}

static void describe_node(struct twr_node *node, struct twr_status *status)
{
	twr_print(status->node, "%s", node->name);
	twr_print(status->backend, "%s",
		  node->backend == TWR_BACKEND_VERBS ? "verbs" :
		  *node->module_fault		     ? "none" :
						       "kernel");
	twr_print(status->backend_why, "%s", node->backend_why);
	twr_print(status->topology, "%s", twr_map_topology(&node->map));
	twr_print(status->module_fault, "%s", node->module_fault);
	status->id = node->identity.id;
	status->cluster = node->cluster;
	status->address = node->address;
	twr_print(status->address_fault, "%s", node->address_fault);
	status->save_error = node->cluster ? node->save_error : 0;
	status->half_mbit = node->half_mbit;
	status->traffic_class = twr_cluster_traffic_class(node);
	status->module_lacks_class = node->module_lacks_class;
	status->epoch = node->identity.lineage.epoch;
	memcpy(status->dropped, node->dropped, sizeof(status->dropped));
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		status->halves += node->ports.halves[i].present;
		status->active_halves += node->ports.halves[i].active;
		twr_print(status->devices[i], "%s", node->ports.halves[i].device);
	}
}

int twr_status_describe(struct twr_node *node, struct twr_status *status)
{
	*status = (struct twr_status){ 0 };
	status->peers = calloc(TWR_MAX_PEERS + TWR_MAX_NON_MEMBERS, sizeof(*status->peers));
	if (!status->peers)
		return -ENOMEM;
	describe_node(node, status);
	twr_for_each_peer(peer, node)
		describe_peer(node, peer, &status->peers[status->peer_count++]);
	twr_for_each_non_member(non_member, node) {
		const struct twr_peer *peer = twr_peer_find(node, non_member->id);

		/* A member that has another key or version is listed as a peer, with a note. */
		if (!peer || !*peer->host)
			describe_non_member(node, non_member, &status->peers[status->peer_count++]);
	}
	twr_status_sort(status);
	return 0;
}

static void take_counters(struct twr_node *node, const struct twr_rpc_client *call)
{
	struct twr_unpacker in = twr_view(call->answer, call->length);
	struct twr_peer *peer = twr_peer_find(node, call->member);

	if (!peer || !call->ended)
		return;
	peer->outdated = call->error == EOPNOTSUPP;
	for (unsigned int id = 0; !call->error && id < TWR_PEER_RAILS; id++)
		peer->rails.of[id].rx_bytes = twr_unpack(&in, 8);
}

static void answer(struct twr_node *node, const struct twr_status_query *query)
{
	struct twr_packer reply = twr_reply_begin();
	struct twr_status status;

	twr_rails_read_counters(node);
	for (unsigned int i = 0; i < query->counters.count; i++)
		take_counters(node, query->counters.calls[i]);
	if (twr_status_describe(node, &status)) {
		twr_refuse(node, query->client, ENOMEM, "twinraild is out of memory");
		return;
	}
	if (!*node->module_fault)
		node->ops->stats(node, &status.module);
	twr_status_pack(&reply, &status);
	twr_reply_send(node, query->client, &reply);
	free(status.peers);
}

void twr_status_request(struct twr_node *node, int client, const struct twr_daemon_request *request)
{
	struct twr_status_query *query = twr_require_memory(node, client, sizeof(*query));

	if (!query)
		return;
	query->client = client;
	query->deadline = node->now + PATIENCE_MS;
	query->next = node->status_queries;
	node->status_queries = query;
	twr_for_each_peer(peer, node) {
		if (request->flags & TWR_STATUS_COUNT && peer->ways &&
		    !twr_peer_is_silent(node, peer))
			twr_rpc_round_ask(node, &query->counters, peer->id,
					  &(struct twr_rpc){ .kind = TWR_RPC_COUNTERS });
	}
}

static void drop(struct twr_node *node, struct twr_status_query **link)
{
	struct twr_status_query *query = *link;

	twr_rpc_round_drop(node, &query->counters);
	*link = query->next;
	free(query);
}

void twr_status_turn(struct twr_node *node)
{
	for (struct twr_status_query **link = &node->status_queries; *link;) {
		if (twr_rpc_round_has_ended(&(*link)->counters) ||
		    twr_due(node, (*link)->deadline)) {
			answer(node, *link);
			drop(node, link);
		} else {
			link = &(*link)->next;
		}
	}
}

void twr_status_hangup(struct twr_node *node, int client)
{
	for (struct twr_status_query **link = &node->status_queries; *link; link = &(*link)->next) {
		if ((*link)->client == client) {
			drop(node, link);
			return;
		}
	}
}

void twr_status_stop(struct twr_node *node)
{
	while (node->status_queries)
		drop(node, &node->status_queries);
}
