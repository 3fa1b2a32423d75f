// SPDX-License-Identifier: MIT
#include "rpc_server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/core/peer.h"
#include "daemon/core/route.h"
#include "daemon/discovery/claim.h"
#include "rpc_client.h"

#define LEASE_MS 5000
#define MAX_SERVERS 256
#define MAX_RUNNING 8 /* that gather facts; any more wait */
#define MAX_LISTING 2 /* likewise for lists of jobs, which any user may ask for */
/* Between the rounds of `doctor --probe` a node may have nothing to do. */
#define AFTER_PROBE_MS 5000

static bool is_probe(const struct twr_rpc_server *server)
{
	return server->rpc.kind == TWR_RPC_RAIL || server->rpc.kind == TWR_RPC_GPU;
}

static bool is_brief(const struct twr_rpc_server *server)
{
	return server->rpc.flags & TWR_RPC_BRIEF;
}

static void finish(struct twr_node *node, struct twr_rpc_server *server, int error,
		   const char *failure)
{
	if (server->task)
		node->ops->cancel(node, server->task);
	server->task = 0;
	server->done = true;
	server->error = error;
	twr_print(server->failure, "%s", failure);
	twr_due(node, node->now + 1);
}

static void refuse(struct twr_node *node, struct twr_rpc_server *server, int error, const char *why)
{
	char text[TWR_REASON_SIZE];

	twr_print(text, "%s %s", node->name, why);
	finish(node, server, error, text);
}

static void start_task(struct twr_node *node, struct twr_rpc_server *server)
{
	void *memory = mmap(NULL, sizeof(*server->answer), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int task = -ENOMEM;

	if (memory != MAP_FAILED) {
		server->answer = memory;
		task = node->ops->rpc(node, server);
		/* Later tasks, some of them unprivileged, have no business with it. */
		madvise(memory, sizeof(*server->answer), MADV_DONTFORK);
	}
	if (task < 0)
		refuse(node, server, -task, "cannot start a process");
	else
		server->task = task;
}

static struct twr_rpc_server *running_probe(const struct twr_node *node)
{
	struct twr_rpc_server *server = node->rpc_servers;

	while (server && !(server->task && is_probe(server)))
		server = server->next;
	return server;
}

bool twr_rpc_servers_idle(struct twr_node *node)
{
	struct twr_module_stats stats = { 0 };

	if (twr_claims_held(node) || running_probe(node) || node->now < node->probed_until ||
	    *node->module_fault)
		return false;
	return !node->ops->stats(node, &stats) && !stats.domains;
}

static void start_probe(struct twr_node *node, struct twr_rpc_server *server)
{
	struct twr_rpc_server *other = running_probe(node);

	if (is_brief(server) && !twr_rpc_servers_idle(node)) {
		refuse(node, server, EAGAIN, "is not idle");
		return;
	}
	if (other && !is_brief(other)) {
		refuse(node, server, EBUSY, "is busy with another probe");
		return;
	}
	if (other)
		refuse(node, other, EBUSY, "was asked for a full probe");
	start_task(node, server);
}

static bool lists_jobs(const struct twr_rpc_server *server)
{
	return server->rpc.kind == TWR_RPC_JOBS;
}

static bool has_room(const struct twr_node *node, const struct twr_rpc_server *server)
{
	unsigned int count = 0;

	for (const struct twr_rpc_server *other = node->rpc_servers; other; other = other->next)
		count += other->task && lists_jobs(other) == lists_jobs(server);
	return count < (lists_jobs(server) ? MAX_LISTING : MAX_RUNNING);
}

static void begin(struct twr_node *node, struct twr_rpc_server *server)
{
	if (server->rpc.kind == TWR_RPC_NOTHING)
		finish(node, server, 0, "");
	else if (!server->rpc.kind || server->rpc.kind >= TWR_RPC_KINDS || !node->ops->rpc)
		refuse(node, server, EOPNOTSUPP,
		       "runs Twinrail " TWR_RELEASE ", which cannot do that");
	else if (is_probe(server))
		start_probe(node, server);
	else if (server->rpc.kind == TWR_RPC_ALERTS)
		start_task(node, server);
	else
		twr_due(node, node->now + 1);
}

static struct twr_rpc_server **find(struct twr_node *node, uint64_t asker, uint64_t serial,
				    unsigned int *passed)
{
	struct twr_rpc_server **link = &node->rpc_servers;

	for (*passed = 0; *link && ((*link)->asker != asker || (*link)->serial != serial);
	     ++*passed)
		link = &(*link)->next;
	return link;
}

static struct twr_outcome outcome_of(const struct twr_rpc_server *server)
{
	struct twr_outcome outcome = { server->done, server->error, server->failure,
				       strlen(server->failure) };

	if (server->done && !server->error && server->answer) {
		outcome.text = server->answer->text;
		outcome.length = server->answer->length;
		if (outcome.length > sizeof(server->answer->text))
			outcome.length = 0;
	}
	return outcome;
}

struct twr_outcome twr_rpc_server_order(struct twr_node *node, uint64_t asker, uint64_t serial,
					const struct twr_rpc *rpc)
{
	static const char full[] = "twinraild has too many requests";
	unsigned int count;
	struct twr_rpc_server **link = find(node, asker, serial, &count), *server = *link;

	if (!server) {
		server = count < MAX_SERVERS ? calloc(1, sizeof(*server)) : NULL;
		if (!server)
			return (struct twr_outcome){ true, EBUSY, full, strlen(full) };
		*link = server;
		server->asker = asker;
		server->serial = serial;
		server->rpc = *rpc;
		server->deadline = node->now + TWR_RPC_MS;
		begin(node, server);
	}
	server->lease_until = node->now + LEASE_MS;
	server->announced |= server->done;
	return outcome_of(server);
}

static void drop(struct twr_node *node, struct twr_rpc_server **link)
{
	struct twr_rpc_server *server = *link;

	finish(node, server, 0, "");
	if (server->answer)
		munmap(server->answer, sizeof(*server->answer));
	*link = server->next;
	free(server);
}

void twr_rpc_server_dismiss(struct twr_node *node, uint64_t asker, uint64_t serial)
{
	unsigned int passed;
	struct twr_rpc_server **link = find(node, asker, serial, &passed);

	if (*link)
		drop(node, link);
}

/* Frames */

static void send_pieces(struct twr_node *node, const struct twr_peer *peer, uint64_t serial,
			struct twr_outcome outcome, size_t offset)
{
	for (unsigned int i = 0; i < TWR_PIECES && offset <= outcome.length; i++) {
		size_t left = outcome.length - offset, begin;
		struct twr_packer out = TWR_PACKER(TWR_BODY_MAX);

		twr_pack(&out, serial, 8);
		twr_pack(&out, outcome.done, 1);
		twr_pack(&out, outcome.error, 2);
		twr_pack(&out, outcome.length, 4);
		twr_pack(&out, offset, 4);
		begin = twr_pack_begin(&out);
		twr_pack_bytes(&out, outcome.text + offset,
			       left < TWR_PIECE_BYTES ? left : TWR_PIECE_BYTES);
		twr_pack_end(&out, begin);
		twr_peer_send(node, peer, TWR_FRAME_ANSWER, &out);
		if (left <= TWR_PIECE_BYTES)
			break;
		offset += TWR_PIECE_BYTES;
	}
}

void twr_rpc_servers_receive(struct twr_node *node, struct twr_peer *peer,
			     struct twr_message *message)
{
	uint64_t serial = twr_unpack(&message->body, 8);
	size_t offset = twr_unpack(&message->body, 4);
	struct twr_rpc rpc;

	twr_rpc_unpack(&message->body, &rpc);
	if (!message->body.bad)
		send_pieces(node, peer, serial, twr_rpc_server_order(node, peer->id, serial, &rpc),
			    offset);
}

void twr_rpc_servers_receive_dismiss(struct twr_node *node, struct twr_peer *peer,
				     struct twr_message *message)
{
	twr_rpc_server_dismiss(node, peer->id, twr_unpack(&message->body, 8));
}

void twr_rpc_servers_receive_echoed(struct twr_node *node, struct twr_peer *peer,
				    struct twr_message *message)
{
	uint64_t serial = twr_unpack(&message->body, 8);

	for (struct twr_rpc_server *server = node->rpc_servers; server; server = server->next) {
		if (server->serial == serial)
			twr_echoes_count(node, &server->echoes, peer, message->body);
	}
}

/* Time */

void twr_rpc_servers_task_ended(struct twr_node *node, int task, const char *failure)
{
	for (struct twr_rpc_server *server = node->rpc_servers; server; server = server->next) {
		int error;

		if (server->task != task)
			continue;
		server->task = 0;
		error = server->answer->error > 0 && server->answer->error < 256 ?
				server->answer->error :
				EIO;
		finish(node, server, failure ? error : 0, failure ? failure : "");
	}
}

static void advance(struct twr_node *node, struct twr_rpc_server *server)
{
	if (is_probe(server) && !is_brief(server))
		node->probed_until = node->now + AFTER_PROBE_MS;
	if (twr_due(node, server->deadline))
		refuse(node, server, ETIMEDOUT, "did not finish in time");
	else if (is_probe(server) && twr_claims_held(node))
		refuse(node, server, EBUSY, "has a job starting");
	else if (!server->task &&
		 (lists_jobs(server) || twr_echoes_turn(node, &server->echoes, server->serial)) &&
		 has_room(node, server))
		start_task(node, server);
}

void twr_rpc_servers_turn(struct twr_node *node)
{
	for (struct twr_rpc_server **link = &node->rpc_servers, *server; (server = *link);) {
		const struct twr_peer *asker = twr_peer_find(node, server->asker);

		if (twr_due(node, server->lease_until)) {
			drop(node, link);
			continue;
		}
		if (!server->done)
			advance(node, server);
		if (server->done && !server->announced && asker)
			send_pieces(node, asker, server->serial, outcome_of(server), 0);
		server->announced = server->done;
		link = &server->next;
	}
}

void twr_rpc_servers_stop(struct twr_node *node)
{
	while (node->rpc_servers)
		drop(node, &node->rpc_servers);
}
