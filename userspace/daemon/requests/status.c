// SPDX-License-Identifier: MIT
#include "status.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/core/route.h"
#include "daemon/discovery/absence.h"
#include "daemon/discovery/members.h"
#include "daemon/discovery/non_member.h"
#include "daemon/rails/rail.h"

#define PATIENCE_MS 1000

struct twr_status_query {
	struct twr_status_query *next;
	int client;
	uint64_t serial; /* above that of any question asked before it began */
	uint64_t deadline, resend_at;
};

static void take_counters(struct twr_node *node, const struct twr_module_peer *held)
{
	struct twr_peer *peer = twr_peer_find(node, held->id);

	for (unsigned int i = 0; peer && i < held->rail_count; i++)
		peer->rails.of[held->rails[i].id].tx_bytes = held->rails[i].tx_bytes;
}

static void read_counters(struct twr_node *node)
{
	if (!*node->module_fault)
		node->ops->peer_list(node, take_counters);
}

void twr_status_query_receive_count(struct twr_node *node, struct twr_peer *peer,
				    struct twr_message *message)
{
	struct twr_packer out = TWR_PACKER(128);

	read_counters(node);
	twr_pack(&out, twr_unpack(&message->body, 8), 8);
	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++)
		twr_pack(&out, peer->rails.of[id].tx_bytes, 8);
	twr_peer_send(node, peer, TWR_FRAME_COUNTS, &out);
}

void twr_status_query_receive_counts(struct twr_node *node, struct twr_peer *peer,
				     struct twr_message *message)
{
	uint64_t serial = twr_unpack(&message->body, 8);

	if (serial <= peer->counted || serial > node->counter ||
	    message->body.left < TWR_PEER_RAILS * sizeof(uint64_t))
		return;
	peer->counted = serial;
	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++)
		peer->rails.of[id].rx_bytes = twr_unpack(&message->body, 8);
}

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
static const char *state_of(const struct twr_rail *rail, bool silent)
{
	static const char *const states[] = {
		[TWR_PHASE_DOWN] = "down",
		[TWR_PHASE_FAILED] = "failed",
		[TWR_PHASE_PROVING] = "proving",
		[TWR_PHASE_PROVED] = "proving",
	};

	if (silent && rail->mine.usable)
		return "silent";
	return twr_rail_is_up(rail) ? TWR_RAIL_UP : states[rail->mine.phase];
}

static void describe_rail(const struct twr_peer *peer, unsigned int id, bool silent,
			  struct twr_status_rail *out)
{
	const struct twr_rail *rail = &peer->rails.of[id];
	const struct twr_rail_view *view = &rail->mine;

	out->id = id;
	twr_print(out->state, "%s", state_of(rail, silent));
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

static void pack_peer(struct twr_node *node, const struct twr_peer *peer, struct twr_packer *reply)
{
	struct twr_status_peer out = { .id = peer->id, .joined = true, .hops = peer->hops };
	bool silent = twr_peer_is_silent(node, peer);

	twr_print(out.name, "%s", peer->name);
	if (!peer->reachable && peer->ways)
		out.hops = 1;
	out.ports = twr_ways_ports(peer->ways);
	twr_absence_explain(node, peer, out.note);
	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++) {
		if (peer->rails.of[id].mine.phase != TWR_PHASE_NONE)
			describe_rail(peer, id, silent, &out.rails[out.rail_count++]);
	}
	twr_status_pack_peer(reply, &out);
}

static void pack_non_member(const struct twr_node *node, const struct twr_non_member *non_member,
			    struct twr_packer *reply)
{
	struct twr_status_peer out = { .hops = 1, .ports = non_member->ports };

	twr_print(out.name, "%s", non_member->host);
	twr_non_member_describe(node, non_member, out.note, sizeof(out.note));
	twr_status_pack_peer(reply, &out);
}

/* A member that has another key or version is listed as a peer, with a note. */
static const struct twr_non_member *outsider(const struct twr_node *node, unsigned int slot)
{
	const struct twr_non_member *non_member = node->non_members[slot];
	const struct twr_peer *peer = non_member ? twr_peer_find(node, non_member->id) : NULL;

	return peer && *peer->host ? NULL : non_member;
}

static void describe_node(struct twr_node *node, struct twr_status *status)
{
	twr_print(status->node, "%s", node->name);
	twr_print(status->backend, "%s",
		  node->backend == TWR_BACKEND_VERBS ? "verbs" :
		  *node->module_fault		     ? "none" :
						       "kernel");
	twr_print(status->backend_why, "%s", node->backend_why);
	twr_print(status->topology, "%s", twr_map_topology(twr_node_map(node)));
	twr_print(status->module_fault, "%s", node->module_fault);
	status->id = node->identity.id;
	status->cluster = node->cluster;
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
	if (!*node->module_fault)
		node->ops->stats(node, &status->module);
	twr_for_each_peer(peer, node)
		status->peer_count++;
	for (unsigned int i = 0; i < TWR_MAX_NON_MEMBERS; i++)
		status->peer_count += !!outsider(node, i);
}

static void answer(struct twr_node *node, int client)
{
	struct twr_packer reply = { .size = TWR_STATUS_REPLY_MAX };
	struct twr_status status = { 0 };

	reply.data = twr_require_memory(node, client, reply.size);
	if (!reply.data)
		return;
	read_counters(node);
	describe_node(node, &status);
	twr_reply_begin(&reply);
	twr_status_pack(&reply, &status);
	twr_for_each_peer(peer, node)
		pack_peer(node, peer, &reply);
	for (unsigned int i = 0; i < TWR_MAX_NON_MEMBERS; i++) {
		if (outsider(node, i))
			pack_non_member(node, node->non_members[i], &reply);
	}
	twr_reply(node, client, &reply);
	free(reply.data);
}

void twr_status_query_start(struct twr_node *node, int client, struct twr_unpacker *request)
{
	unsigned int flags = twr_unpack(request, 4);
	struct twr_status_query *query;

	if (!twr_require_whole(node, client, request))
		return;
	query = twr_require_memory(node, client, sizeof(*query));
	if (!query)
		return;
	query->client = client;
	query->serial = flags & TWR_STATUS_COUNT ? ++node->counter : 0;
	query->deadline = node->now + PATIENCE_MS;
	query->next = node->status_queries;
	node->status_queries = query;
}

/* Asks those who have yet to answer. Returns whether there are any. */
static bool ask(struct twr_node *node, struct twr_status_query *query)
{
	bool again = twr_every(node, &query->resend_at, TWR_RESEND_MS), waiting = false;
	struct twr_packer out = TWR_PACKER(8);

	twr_pack(&out, query->serial, 8);
	twr_for_each_peer(peer, node) {
		if (peer->counted >= query->serial || !peer->ways || twr_peer_is_silent(node, peer))
			continue;
		if (again)
			twr_peer_send(node, peer, TWR_FRAME_COUNT, &out);
		waiting = true;
	}
	return waiting;
}

static void drop(struct twr_status_query **link)
{
	struct twr_status_query *query = *link;

	*link = query->next;
	free(query);
}

void twr_status_query_turn(struct twr_node *node)
{
	for (struct twr_status_query **link = &node->status_queries; *link;) {
		if (!twr_due(node, (*link)->deadline) && ask(node, *link)) {
			link = &(*link)->next;
		} else {
			answer(node, (*link)->client);
			drop(link);
		}
	}
}

void twr_status_query_hangup(struct twr_node *node, int client)
{
	for (struct twr_status_query **link = &node->status_queries; *link; link = &(*link)->next) {
		if ((*link)->client == client) {
			drop(link);
			return;
		}
	}
}

void twr_status_query_stop(struct twr_node *node)
{
	while (node->status_queries)
		drop(&node->status_queries);
}
