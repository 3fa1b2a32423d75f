// SPDX-License-Identifier: MIT
#include "launch.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/core/peer.h"
#include "daemon/core/route.h"

#define RENEW_MS 1000
#define NO_CLIENT (-1)

enum order {
	ORDER_START = 1, /* followed by a command */
	ORDER_KEEP = 2,
	ORDER_STOP = 3,
};

struct command {
	uint32_t seconds;
	unsigned int count;
	char text[TWR_LAUNCH_BYTES]; /* the arguments, each with its NUL */
};

struct twr_worker_launch {
	int client; /* NO_CLIENT while it has the worker stopped */
	uint64_t peer, id;
	enum order order;
	struct command command;
	uint64_t heard_at, resend_at;
};

struct twr_worker {
	uint64_t peer, id;
	int task; /* zero once it has ended */
	uint32_t seconds;
	uint64_t deadline, heard_at;
	int error;
	char why[TWR_ERROR_SIZE];
};

static void pack_command(struct twr_packer *out, const struct command *command)
{
	const char *arg = command->text;

	twr_pack(out, command->seconds, 4);
	twr_pack(out, command->count, 1);
	for (unsigned int i = 0; i < command->count; i++, arg += strlen(arg) + 1)
		twr_pack_text(out, arg);
}

/* Both ends check it: neither a client nor a peer is trusted with more than this. */
static bool unpack_command(struct twr_unpacker *in, struct command *command,
			   const char *args[TWR_LAUNCH_ARGS + 1])
{
	size_t used = 0;

	command->seconds = twr_unpack(in, 4);
	command->count = twr_unpack(in, 1);
	if (!command->seconds || command->seconds > TWR_LAUNCH_SECONDS ||
	    command->count > TWR_LAUNCH_ARGS)
		return false;
	for (unsigned int i = 0; i < command->count; i++) {
		struct twr_unpacker record = twr_unpack_record(in);
		char *arg = command->text + used;

		if (record.left >= sizeof(command->text) - used)
			return false;
		memcpy(arg, record.data, record.left);
		arg[record.left] = '\0';
		if (strlen(arg) != record.left || !twr_word_is_plain(arg))
			return false;
		args[i] = arg;
		used += record.left + 1;
	}
	args[command->count] = NULL;
	return !in->bad;
}

/* The requester's end */

static const struct twr_peer *require_peer(struct twr_node *node, int client, const char *name)
{
	twr_for_each_peer(peer, node) {
		if (!strcmp(peer->name, name))
			return peer;
	}
	twr_refuse(node, client, EHOSTUNREACH,
		   "%s is not in the cluster of %s; 'twinrail status' lists them", name,
		   node->name);
	return NULL;
}

void twr_launch_request(struct twr_node *node, int client, struct twr_unpacker *request)
{
	struct twr_worker_launch launch = { .client = client,
					    .order = ORDER_START,
					    .heard_at = node->now };
	const char *args[TWR_LAUNCH_ARGS + 1];
	const struct twr_peer *peer;
	char name[TWR_NAME_SIZE];

	twr_unpack_text(request, name, sizeof(name));
	if (!unpack_command(request, &launch.command, args)) {
		twr_refuse(
			node, client, EINVAL,
			"a worker takes 1 to %d seconds, and at most %d plain arguments of %d bytes together",
			TWR_LAUNCH_SECONDS, TWR_LAUNCH_ARGS, TWR_LAUNCH_BYTES);
		return;
	}
	peer = twr_require_cluster(node, client) ? require_peer(node, client, name) : NULL;
	if (!peer)
		return;
	launch.peer = peer->id;
	randombytes_buf(&launch.id, sizeof(launch.id));
	for (unsigned int i = 0; i < TWR_MAX_LAUNCHES; i++) {
		if (node->launches[i])
			continue;
		node->launches[i] = twr_require_memory(node, client, sizeof(launch));
		if (node->launches[i])
			*node->launches[i] = launch;
		return;
	}
	twr_refuse(node, client, EBUSY, "%s already runs %d workers on its peers", node->name,
		   TWR_MAX_LAUNCHES);
}

static void drop_launch(struct twr_worker_launch **slot)
{
	free(*slot);
	*slot = NULL;
}

void twr_launches_hangup(struct twr_node *node, int client)
{
	for (unsigned int i = 0; i < TWR_MAX_LAUNCHES; i++) {
		struct twr_worker_launch *launch = node->launches[i];

		if (launch && launch->client == client) {
			launch->client = NO_CLIENT;
			launch->order = ORDER_STOP;
			launch->resend_at = 0;
		}
	}
}

static void finish(struct twr_node *node, struct twr_worker_launch **slot, int error,
		   const char *why)
{
	struct twr_packer reply = TWR_PACKER(16);
	int client = (*slot)->client;

	twr_reply_begin(&reply);
	if (client != NO_CLIENT && error)
		twr_refuse(node, client, error, "the worker on %s %s",
			   twr_peer_name(node, (*slot)->peer), why);
	else if (client != NO_CLIENT)
		twr_reply(node, client, &reply);
	drop_launch(slot);
}

void twr_launches_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	uint64_t id = twr_unpack(&message->body, 8);
	bool running = twr_unpack(&message->body, 1);
	int error = (int)twr_unpack(&message->body, 2);
	char why[TWR_ERROR_SIZE];

	twr_unpack_text(&message->body, why, sizeof(why));
	for (unsigned int i = 0; !message->body.bad && i < TWR_MAX_LAUNCHES; i++) {
		struct twr_worker_launch *launch = node->launches[i];

		if (!launch || launch->id != id || launch->peer != peer->id)
			continue;
		launch->heard_at = node->now;
		if (launch->order == ORDER_START)
			launch->order = ORDER_KEEP;
		if (!running)
			finish(node, &node->launches[i], error, why);
	}
}

static void launch_turn(struct twr_node *node, struct twr_worker_launch **slot)
{
	struct twr_worker_launch *launch = *slot;
	const struct twr_peer *peer = twr_peer_find(node, launch->peer);
	struct twr_packer out = TWR_PACKER(TWR_BODY_MAX);

	if (!peer || twr_due(node, launch->heard_at + TWR_LEASE_MS)) {
		finish(node, slot, ETIMEDOUT, "is out of reach: twinraild there does not answer");
		return;
	}
	if (!twr_every(node, &launch->resend_at,
		       launch->order == ORDER_KEEP ? RENEW_MS : TWR_RESEND_MS))
		return;
	twr_pack(&out, launch->id, 8);
	twr_pack(&out, launch->order, 1);
	if (launch->order == ORDER_START)
		pack_command(&out, &launch->command);
	twr_peer_send(node, peer, TWR_FRAME_LAUNCH, &out);
}

/* The worker's end */

static void report(struct twr_node *node, const struct twr_worker *worker)
{
	const struct twr_peer *peer = twr_peer_find(node, worker->peer);
	struct twr_packer out = TWR_PACKER(TWR_BODY_MAX);

	twr_pack(&out, worker->id, 8);
	twr_pack(&out, worker->task > 0, 1);
	twr_pack(&out, worker->error, 2);
	twr_pack_text(&out, worker->why);
	if (peer)
		twr_peer_send(node, peer, TWR_FRAME_WORKER, &out);
}

static void end_worker(struct twr_node *node, struct twr_worker *worker, int error, const char *why)
{
	if (worker->task)
		node->ops->cancel(node, worker->task);
	worker->task = 0;
	worker->error = error;
	twr_print(worker->why, "%s", why);
}

static unsigned int count_running(const struct twr_node *node)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < TWR_MAX_LAUNCHES; i++)
		count += node->workers[i] && node->workers[i]->task;
	return count;
}

static void start_worker(struct twr_node *node, struct twr_worker *worker, struct twr_unpacker *in)
{
	const char *args[TWR_LAUNCH_ARGS + 1];
	struct command command;
	int task;

	if (!unpack_command(in, &command, args)) {
		end_worker(node, worker, EINVAL, "was refused: its arguments are not plain");
		return;
	}
	if (count_running(node) >= TWR_MAX_WORKERS) {
		worker->error = EBUSY;
		twr_print(worker->why, "was refused: %d are running there already",
			  TWR_MAX_WORKERS);
		return;
	}
	task = node->ops->work(node, args);
	if (task < 0) {
		worker->error = -task;
		twr_print(worker->why, "could not start: %s", strerror(-task));
		return;
	}
	worker->task = task;
	worker->seconds = command.seconds;
	worker->deadline = node->now + command.seconds * 1000ULL;
	twr_log(node, "started a benchmark worker for %s", twr_peer_name(node, worker->peer));
}

/* The worker's slot, or else an empty one, or else that of the one that ended longest ago. */
static struct twr_worker **worker_slot(struct twr_node *node, uint64_t peer, uint64_t id)
{
	struct twr_worker **best = NULL;

	for (struct twr_worker **slot = node->workers; slot < node->workers + TWR_MAX_LAUNCHES;
	     slot++) {
		if (*slot && (*slot)->peer == peer && (*slot)->id == id)
			return slot;
		if (!*slot ||
		    (!(*slot)->task && (!best || (*best && (*slot)->heard_at < (*best)->heard_at))))
			best = slot;
	}
	return best;
}

void twr_workers_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	uint64_t id = twr_unpack(&message->body, 8);
	enum order order = twr_unpack(&message->body, 1);
	struct twr_worker **slot = worker_slot(node, peer->id, id);
	struct twr_worker *worker;

	if (message->body.bad || !slot)
		return;
	if (!*slot)
		*slot = calloc(1, sizeof(**slot));
	worker = *slot;
	if (!worker)
		return;
	if (worker->peer != peer->id || worker->id != id) {
		*worker = (struct twr_worker){ .peer = peer->id, .id = id };
		if (order == ORDER_START)
			start_worker(node, worker, &message->body);
		else
			end_worker(node, worker, ECONNABORTED,
				   "was lost: twinraild there restarted");
	}
	if (order == ORDER_STOP)
		end_worker(node, worker, ECANCELED, "was stopped");
	worker->heard_at = node->now;
	report(node, worker);
}

void twr_workers_task_ended(struct twr_node *node, int task, const char *failure)
{
	for (unsigned int i = 0; i < TWR_MAX_LAUNCHES; i++) {
		struct twr_worker *worker = node->workers[i];

		if (worker && worker->task == task) {
			worker->task = 0;
			end_worker(node, worker, failure ? EIO : 0, failure ? failure : "");
			report(node, worker);
		}
	}
}

/* One that has ended is remembered for longer than a launch persists, so that it starts once. */
static void worker_turn(struct twr_node *node, struct twr_worker **slot)
{
	struct twr_worker *worker = *slot;

	if (!worker->task) {
		if (node->now >= worker->heard_at + 2ULL * TWR_LEASE_MS) {
			free(worker);
			*slot = NULL;
		}
	} else if (twr_due(node, worker->deadline)) {
		end_worker(node, worker, ETIME, "");
		twr_print(worker->why, "was killed at its time limit of %u s", worker->seconds);
		report(node, worker);
	} else if (twr_due(node, worker->heard_at + TWR_LEASE_MS)) {
		end_worker(node, worker, ECONNABORTED, "was killed: its requester fell silent");
	}
}

void twr_launches_turn(struct twr_node *node)
{
	for (unsigned int i = 0; i < TWR_MAX_LAUNCHES; i++) {
		if (node->launches[i])
			launch_turn(node, &node->launches[i]);
		if (node->workers[i])
			worker_turn(node, &node->workers[i]);
	}
}

void twr_launches_stop(struct twr_node *node)
{
	for (unsigned int i = 0; i < TWR_MAX_LAUNCHES; i++) {
		drop_launch(&node->launches[i]);
		if (node->workers[i])
			end_worker(node, node->workers[i], ECANCELED, "");
		free(node->workers[i]);
		node->workers[i] = NULL;
	}
}
