// SPDX-License-Identifier: MIT
#include "rpc_server.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/core/peer.h"
#include "daemon/core/route.h"
#include "daemon/discovery/claim.h"
#include "daemon/rails/rail.h"

#define LEASE_MS 5000
#define MAX_SERVERS 256
#define MAX_RUNNING 8 /* that gather facts; any more wait */
#define MAX_LISTING 2 /* likewise for lists of jobs, which any user may ask for */
/* Between the rounds of `doctor --probe` a node may have nothing to do. */
#define AFTER_PROBE_MS 5000

const struct twr_pack_field twr_rpc_order_format[] = {
	TWR_FIELD(twr_rpc_order, serial, TWR_AS_U64),
	TWR_FIELD(twr_rpc_order, held, TWR_AS_U32),
	TWR_FIELD(twr_rpc_order, rpc, TWR_AS(twr_rpc_format)),
	TWR_LATER,
	TWR_FIELD(twr_rpc_order, running, TWR_AS_U8),
	TWR_FIELD(twr_rpc_order, command, TWR_AS_REST),
	{ 0 },
};

const struct twr_pack_field twr_rpc_piece_format[] = {
	TWR_FIELD(twr_rpc_piece, serial, TWR_AS_U64),
	TWR_FIELD(twr_rpc_piece, done, TWR_AS_U8),
	TWR_FIELD(twr_rpc_piece, error, TWR_AS_U16),
	TWR_FIELD(twr_rpc_piece, total, TWR_AS_U32),
	TWR_FIELD(twr_rpc_piece, offset, TWR_AS_U32),
	TWR_FIELD(twr_rpc_piece, bytes, TWR_AS_VIEW),
	{ 0 },
};

static bool is_worker(const struct twr_rpc_server *server)
{
	return server->rpc.kind == TWR_RPC_WORKER;
}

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
	twr_print(server->text, "%s", failure);
	server->length = strlen(server->text);
	twr_due(node, node->now + 1);
}

/* The text follows the name of the node, or of the worker. */
static __attribute__((format(printf, 4, 5))) void
refuse(struct twr_node *node, struct twr_rpc_server *server, int error, const char *format, ...)
{
	char text[sizeof(server->text)];
	va_list args;

	twr_print(text, "%s%s ", is_worker(server) ? "the worker on " : "", node->name);
	va_start(args, format);
	vsnprintf(text + strlen(text), sizeof(text) - strlen(text), format, args);
	va_end(args);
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

struct twr_rpc_server *twr_rpc_running_probe(const struct twr_node *node)
{
	struct twr_rpc_server *server = node->rpc_servers;

	while (server && !(server->task && is_probe(server)))
		server = server->next;
	return server;
}

bool twr_rpc_servers_idle(struct twr_node *node)
{
	struct twr_module_stats stats = { 0 };

	if (twr_claims_held(node) || twr_rpc_running_probe(node) ||
	    node->now < node->probed_until || *node->module_fault)
		return false;
	return !node->ops->stats(node, &stats) && !stats.domains;
}

/* A node serves one probe at a time. */
static void start_probe(struct twr_node *node, struct twr_rpc_server *server)
{
	struct twr_rpc_server *other = twr_rpc_running_probe(node);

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

/* Workers, lists of jobs and the rest each have a limit of their own. */
static bool has_room(const struct twr_node *node, const struct twr_rpc_server *server)
{
	bool lists = server->rpc.kind == TWR_RPC_JOBS;
	unsigned int count = 0;

	for (const struct twr_rpc_server *other = node->rpc_servers; other; other = other->next)
		count += other->task && is_worker(other) == is_worker(server) &&
			 (other->rpc.kind == TWR_RPC_JOBS) == lists;
	return count < (is_worker(server) ? TWR_MAX_WORKERS : lists ? MAX_LISTING : MAX_RUNNING);
}

bool twr_worker_words_read(struct twr_worker_words *words, struct twr_unpacker *command)
{
	struct twr_worker_order order;
	size_t used = 0;

	if (!twr_unpack_fields(command, twr_worker_order_format, &order) || !order.seconds ||
	    order.seconds > TWR_LAUNCH_SECONDS)
		return false;
	*words = (struct twr_worker_words){ .seconds = order.seconds };
	for (unsigned int i = 0; i < order.count; i++) {
		size_t length = order.args[i].left;

		if (length >= sizeof(words->text) - used)
			return false;
		words->args[i] = memcpy(words->text + used, order.args[i].data, length);
		if (strlen(words->args[i]) != length || !twr_word_is_plain(words->args[i]))
			return false;
		used += length + 1;
	}
	return true;
}

static void start_worker(struct twr_node *node, struct twr_rpc_server *server,
			 struct twr_rpc_order order)
{
	struct twr_worker_words words;
	int task;

	if (order.running) {
		refuse(node, server, ECONNABORTED, "was lost: twinraild there restarted");
	} else if (!twr_worker_words_read(&words, &order.command)) {
		refuse(node, server, EINVAL, "was refused: its arguments are not plain");
	} else if (!has_room(node, server)) {
		refuse(node, server, EBUSY, "was refused: %d are running there already",
		       TWR_MAX_WORKERS);
	} else if ((task = node->ops->work(node, words.args)) < 0) {
		refuse(node, server, -task, "could not start: %s", strerror(-task));
	} else {
		server->task = task;
		server->seconds = words.seconds;
		server->deadline = node->now + words.seconds * 1000ULL;
		twr_log(node, "started a benchmark worker for %s",
			twr_peer_name(node, server->asker));
	}
}

static void tell_counters(struct twr_node *node, struct twr_rpc_server *server)
{
	struct twr_packer out = { .data = (uint8_t *)server->text, .size = sizeof(server->text) };
	const struct twr_peer *asker = twr_peer_find(node, server->asker);

	finish(node, server, 0, "");
	twr_rails_read_counters(node);
	for (unsigned int id = 0; asker && id < TWR_PEER_RAILS; id++)
		twr_pack(&out, asker->rails.of[id].tx_bytes, 8);
	server->length = out.length;
}

static void begin(struct twr_node *node, struct twr_rpc_server *server,
		  const struct twr_rpc_order *order)
{
	if (server->rpc.kind == TWR_RPC_NOTHING)
		finish(node, server, 0, "");
	else if (server->rpc.kind == TWR_RPC_COUNTERS)
		tell_counters(node, server);
	else if (is_worker(server))
		start_worker(node, server, *order);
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

static struct twr_rpc_piece piece_of(uint64_t serial, bool done, int error, const char *text,
				     size_t length)
{
	return (struct twr_rpc_piece){ serial, done, error, length,
				       .bytes = twr_view(text, length) };
}

static struct twr_rpc_piece outcome_of(const struct twr_rpc_server *server)
{
	size_t length;

	if (!server->done || server->error || !server->answer)
		return piece_of(server->serial, server->done, server->error, server->text,
				server->length);
	length = server->answer->length;
	return piece_of(server->serial, true, 0, server->answer->text,
			length > sizeof(server->answer->text) ? 0 : length);
}

struct twr_rpc_piece twr_rpc_server_order(struct twr_node *node, uint64_t asker,
					  const struct twr_rpc_order *order)
{
	static const char full[] = "twinraild has too many requests";
	unsigned int count;
	struct twr_rpc_server **link = find(node, asker, order->serial, &count), *server = *link;

	if (!server) {
		server = count < MAX_SERVERS ? calloc(1, sizeof(*server)) : NULL;
		if (!server)
			return piece_of(order->serial, true, EBUSY, full, strlen(full));
		*link = server;
		server->asker = asker;
		server->serial = server->echoes.serial = order->serial;
		server->rpc = order->rpc;
		server->deadline = node->now + TWR_RPC_MS;
		begin(node, server, order);
	}
	server->lease_until = node->now + (is_worker(server) ? TWR_WORKER_LEASE_MS : LEASE_MS);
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

static void send_pieces(struct twr_node *node, const struct twr_peer *peer,
			struct twr_rpc_piece whole, size_t offset)
{
	for (unsigned int i = 0; i < TWR_PIECES && offset <= whole.total; i++) {
		size_t left = whole.total - offset;
		struct twr_rpc_piece piece = whole;

		piece.offset = offset;
		piece.bytes = twr_view(whole.bytes.data + offset,
				       left < TWR_PIECE_BYTES ? left : TWR_PIECE_BYTES);
		twr_peer_send(node, peer, TWR_FRAME_ANSWER, TWR_BODY(twr_rpc_piece_format, &piece));
		if (left <= TWR_PIECE_BYTES)
			break;
		offset += TWR_PIECE_BYTES;
	}
}

void twr_rpc_servers_receive(struct twr_node *node, struct twr_peer *peer,
			     struct twr_message *message)
{
	struct twr_rpc_order order;

	if (twr_unpack_fields(&message->body, twr_rpc_order_format, &order))
		send_pieces(node, peer, twr_rpc_server_order(node, peer->id, &order), order.held);
}

void twr_rpc_servers_receive_dismiss(struct twr_node *node, struct twr_peer *peer,
				     struct twr_message *message)
{
	twr_rpc_server_dismiss(node, peer->id, twr_unpack(&message->body, 8));
}

void twr_rpc_servers_receive_echoed(struct twr_node *node, struct twr_peer *peer,
				    struct twr_message *message)
{
	for (struct twr_rpc_server *server = node->rpc_servers; server; server = server->next)
		twr_echoes_count(node, &server->echoes, peer, message->body);
}

/* The answer has the order's id, a zero for not running, an errno and a text. */
void twr_rpc_refuse_older(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	struct twr_packer out = TWR_PACKER(TWR_BODY_MAX);

	twr_pack(&out, twr_unpack(&message->body, 8), 8);
	twr_pack(&out, 0, 1);
	twr_pack(&out, EPROTONOSUPPORT, 2);
	twr_pack_text(&out, "was refused: twinraild there is newer; upgrade Twinrail on this node");
	twr_peer_send(node, peer, TWR_FRAME_OLD_WORKER, &out);
}

/* Time */

void twr_rpc_servers_task_ended(struct twr_node *node, int task, const char *failure)
{
	for (struct twr_rpc_server *server = node->rpc_servers; server; server = server->next) {
		int error;

		if (server->task != task)
			continue;
		server->task = 0;
		error = server->answer ? server->answer->error : 0;
		if (!failure)
			finish(node, server, 0, "");
		else if (is_worker(server))
			refuse(node, server, EIO, "%s", failure);
		else
			finish(node, server, error > 0 && error < 256 ? error : EIO, failure);
	}
}

static void advance(struct twr_node *node, struct twr_rpc_server *server)
{
	if (is_probe(server) && !is_brief(server))
		node->probed_until = node->now + AFTER_PROBE_MS;
	if (is_worker(server) && twr_due(node, server->deadline))
		refuse(node, server, ETIME, "was killed at its time limit of %u s",
		       server->seconds);
	else if (twr_due(node, server->deadline))
		refuse(node, server, ETIMEDOUT, "did not finish in time");
	else if (is_probe(server) && twr_claims_held(node))
		refuse(node, server, EBUSY, "has a job starting");
	else if (is_probe(server) && node->change.ask == TWR_ASK_LEAVE)
		refuse(node, server, EBUSY, "has been asked to leave its cluster");
	else if (!server->task &&
		 (server->rpc.kind == TWR_RPC_JOBS || server->rpc.kind == TWR_RPC_CALLS ||
		  twr_echoes_turn(node, &server->echoes)) &&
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
			send_pieces(node, asker, outcome_of(server), 0);
		server->announced = server->done;
		link = &server->next;
	}
}

void twr_rpc_servers_stop(struct twr_node *node)
{
	while (node->rpc_servers)
		drop(node, &node->rpc_servers);
}
