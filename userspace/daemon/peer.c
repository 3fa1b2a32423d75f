// SPDX-License-Identifier: MIT
#include "peer.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

struct twr_peer *twr_peer_next(const struct twr_node *node, struct twr_peer *const **at)
{
	for (; *at < node->peers + TWR_MAX_PEERS; (*at)++) {
		if (**at && *(**at)->host)
			return **at;
	}
	return NULL;
}

struct twr_peer *twr_peer_find(const struct twr_node *node, uint64_t id)
{
	for (unsigned int i = 0; i < TWR_MAX_PEERS; i++) {
		if (node->peers[i] && node->peers[i]->id == id)
			return node->peers[i];
	}
	return NULL;
}

struct twr_peer *twr_peer_get(struct twr_node *node, uint64_t id)
{
	struct twr_peer *peer = twr_peer_find(node, id);

	for (unsigned int i = 0; !peer && i < TWR_MAX_PEERS; i++) {
		if (node->peers[i])
			continue;
		peer = calloc(1, sizeof(*peer));
		if (!peer)
			break;
		peer->id = id;
		peer->heard_at = node->now;
		randombytes_buf(peer->challenge, sizeof(peer->challenge));
		node->peers[i] = peer;
	}
	return peer;
}

void twr_peer_forget(struct twr_node *node, struct twr_peer *peer, bool uninstall)
{
	twr_rails_lost(node, peer, NULL);
	if (uninstall && *peer->host && !*node->module_fault)
		node->ops->peer_del(node, peer->id);
	for (unsigned int i = 0; i < TWR_MAX_PEERS; i++) {
		if (node->peers[i] == peer)
			node->peers[i] = NULL;
	}
	free(peer);
	node->rename = true;
}

const char *twr_peer_name(const struct twr_node *node, uint64_t id)
{
	const struct twr_peer *peer = twr_peer_find(node, id);

	if (id == node->identity.id)
		return node->name;
	return peer && *peer->name ? peer->name : "a former peer";
}

bool twr_peer_is_silent(const struct twr_node *node, const struct twr_peer *peer)
{
	return node->now >= peer->heard_at + TWR_SILENT_MS;
}

unsigned int twr_peer_ports(const struct twr_peer *peer)
{
	unsigned int ports = 0;

	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		for (unsigned int port = 0; port < TWR_PORTS; port++)
			ports |= peer->hearings[half][port].ever << half / 2;
	}
	return ports;
}

const struct twr_half *twr_peer_half(const struct twr_peer *peer, unsigned int half,
				     unsigned int port)
{
	return &peer->halves[2 * port + half % 2];
}

static bool send_copies(struct twr_node *node, const struct twr_peer *peer, bool stale_too,
			const uint8_t *bytes, size_t size)
{
	bool sent = false;

	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		for (unsigned int port = 0; node->ports.halves[half].active && port < TWR_PORTS;
		     port++) {
			const struct twr_hearing *hearing = &peer->hearings[half][port];

			if (hearing->fresh_until > node->now || (stale_too && hearing->ever)) {
				node->ops->send(node, half, twr_peer_half(peer, half, port)->mac,
						bytes, size);
				sent = true;
				break;
			}
		}
	}
	return sent;
}

void twr_peer_send(struct twr_node *node, const struct twr_peer *peer, enum twr_frame_type type,
		   const struct twr_packer *body)
{
	uint8_t bytes[TWR_FRAME_MAX];
	size_t size = twr_seal(node, bytes, twr_envelope(node, type, peer->id), body);

	if (size && peer->verified && !send_copies(node, peer, false, bytes, size))
		send_copies(node, peer, true, bytes, size);
}

void twr_host_clean(char host[TWR_HOST_SIZE], const char *text)
{
	twr_format(host, TWR_HOST_SIZE, "%s", *text ? text : "unnamed");
	for (char *c = host; *c; c++) {
		if (!isalnum((unsigned char)*c) && (c == host || !strchr(".-", *c)))
			*c = '_';
	}
}

/*
 * A name is the host's. Nodes that share one each add the end of their id, so that all who see
 * the clash name them alike. If even that clashes, the whole id does: no host name begins with +.
 */
static void choose_names(struct twr_node *node)
{
	struct {
		uint64_t id;
		const char *host;
		char name[TWR_NAME_SIZE];
		bool clash;
	} all[TWR_MAX_PEERS + 1] = { { .id = node->identity.id, .host = node->host } };
	unsigned int count = 1;

	twr_for_each_peer(peer, node) {
		all[count].id = peer->id;
		all[count++].host = peer->host;
	}
	for (unsigned int i = 0; i < count; i++)
		twr_print(all[i].name, "%s", all[i].host);
	for (unsigned int round = 0; round < 2; round++) {
		for (unsigned int i = 0; i < count; i++) {
			all[i].clash = false;
			for (unsigned int j = 0; j < count; j++)
				all[i].clash |= i != j && !strcmp(all[i].name, all[j].name);
		}
		for (unsigned int i = 0; i < count; i++) {
			if (all[i].clash && !round)
				twr_print(all[i].name, "%s-%06" PRIx64, all[i].host,
					  all[i].id & 0xffffff);
			else if (all[i].clash)
				twr_print(all[i].name, "+%016" PRIx64, all[i].id);
		}
	}
	twr_print(node->name, "%s", all[0].name);
	for (unsigned int i = 1; i < count; i++) {
		struct twr_peer *peer = twr_peer_find(node, all[i].id);

		peer->installed &= !strcmp(peer->name, all[i].name);
		twr_print(peer->name, "%s", all[i].name);
	}
}

static void install(struct twr_node *node, struct twr_peer *peer)
{
	int error = node->ops->peer_set(node, peer->id, peer->name);
	char spare[TWR_NAME_SIZE];

	peer->installed = !error;
	if (!error)
		return;
	/* Two peers may be trading names. Giving up the old one lets both succeed next time. */
	twr_print(spare, "+%016" PRIx64, peer->id);
	if (node->ops->peer_set(node, peer->id, spare))
		twr_complain(node, "the module refuses the peer %s: %s", peer->name,
			     strerror(-error));
	node->install_at = node->now + TWR_RESEND_MS;
	twr_due(node, node->install_at);
}

void twr_peers_turn(struct twr_node *node)
{
	bool may_install = !*node->module_fault && twr_due(node, node->install_at);

	for (unsigned int i = 0; i < TWR_MAX_PEERS; i++) {
		struct twr_peer *peer = node->peers[i];

		if (peer && !*peer->host && twr_peer_is_silent(node, peer))
			twr_peer_forget(node, peer, false);
	}
	if (node->rename)
		choose_names(node);
	node->rename = false;
	twr_for_each_peer(peer, node) {
		if (!peer->installed && may_install)
			install(node, peer);
	}
}

static void adopt(struct twr_node *node, const struct twr_module_peer *held)
{
	struct twr_peer *peer = twr_peer_get(node, held->id);

	if (!peer)
		return;
	if (!*peer->host) {
		twr_host_clean(peer->host, held->name);
		twr_print(peer->name, "%s", held->name);
	}
	peer->installed = !strcmp(peer->name, held->name);
	for (unsigned int i = 0; i < held->rail_count; i++)
		twr_rails_adopt(node, peer, &held->rails[i]);
	node->rename = true;
}

void twr_peers_adopt(struct twr_node *node)
{
	int error = node->ops->peer_list(node, adopt);

	if (error)
		twr_log(node, "cannot read the module's peers: %s", strerror(-error));
}
