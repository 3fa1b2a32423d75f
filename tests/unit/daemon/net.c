// SPDX-License-Identifier: MIT
#include "net.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/discovery/absence.h"
#include "daemon/handlers.h"
#include "daemon/requests/dispatch.h"

#define EPOCH 1800000000
#define FRAMING 18
#define PROOF_TIMEOUT_MS 600
#define LONGEST_WAIT_MS 120000

struct net net;
static struct client clients[NET_CLIENTS];
static struct wire_frame *flying;
static size_t flying_count;
static uint64_t random_state;
static int last_task;

static uint32_t random_word(void)
{
	random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
	return random_state >> 32;
}

static void random_bytes(void *const bytes, const size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = random_word() >> 24;
}

uint32_t net_random(uint32_t below)
{
	return (uint64_t)random_word() * below >> 32;
}

static struct host *host_of(struct twr_node *node)
{
	return (struct host *)node;
}

static void append(struct wire_frame **frames, size_t *count, const struct wire_frame *frame)
{
	if (!(*count % 256))
		*frames = reallocarray(*frames, *count + 256, sizeof(**frames));
	assert_non_null(*frames);
	(*frames)[(*count)++] = *frame;
}

/* The ops */

static void op_send(struct twr_node *node, unsigned int half, const uint8_t mac[TWR_MAC_SIZE],
		    const uint8_t *bytes, size_t size)
{
	struct wire_frame frame = { .from = host_of(node), .half = half, .size = size };

	assert_in_range(size, 1, TWR_FRAME_MAX);
	frame.from->bytes += size + FRAMING;
	frame.due = net.now + net_random(net.jitter_ms + 1);
	memcpy(frame.mac, mac, TWR_MAC_SIZE);
	memcpy(frame.bytes, bytes, size);
	if (net.recording)
		append(&net.tape, &net.taped, &frame);
	append(&flying, &flying_count, &frame);
}

/* A host answers for as long as it is plugged in, whether or not its daemon runs. */
static void op_arp(struct twr_node *node, const struct twr_half *half, const struct twr_path *path)
{
	int segment = host_of(node)->segments[(half - node->ports.halves) / 2];

	for (const struct host *host = net.hosts; host < net.hosts + net.count; host++) {
		for (unsigned int i = 0; i < TWR_HALVES; i++) {
			if (host->segments[i / 2] == segment &&
			    !memcmp(host->ports.halves[i].mac, path->remote.mac, TWR_MAC_SIZE))
				twr_absence_arp_reply(node, path->remote.mac);
		}
	}
}

static void op_reply(struct twr_node *node, int number, const uint8_t *reply, size_t size)
{
	struct client *client = &clients[number];

	assert_ptr_equal(client->host, host_of(node));
	assert_int_equal(client->error, NET_PENDING);
	assert_in_range(size, 1, sizeof(client->bytes));
	memcpy(client->bytes, reply, size);
	client->body = (struct twr_unpacker){ .data = client->bytes, .left = size };
	assert_int_equal(twr_unpack(&client->body, 2), TWR_SOCKET_VERSION);
	client->error = (int)twr_unpack(&client->body, 2);
	twr_unpack_text(&client->body, client->text, sizeof(client->text));
}

static int op_save(struct twr_node *node, const struct twr_identity *identity)
{
	struct host *host = host_of(node);

	if (!host->save_error) {
		struct twr_packer file = TWR_PACKER(TWR_STATE_MAX);
		unsigned int version;

		host->saved = identity;
		if (!identity)
			return 0;
		twr_identity_encode(&file, identity);
		assert_false(
			twr_identity_decode(&host->identity, &version, file.data, file.length));
	}
	return host->save_error;
}

static __attribute__((format(printf, 2, 0))) void op_log(struct twr_node *node, const char *format,
							 va_list arguments)
{
	char line[512];

	vsnprintf(line, sizeof(line), format, arguments);
	twr_append(host_of(node)->log, sizeof(host_of(node)->log), "%s\n", line);
	if (getenv("TWINRAIL_TEST_LOG"))
		print_message("%6.2f %s: %s\n", (double)net.now / 1000, host_of(node)->name, line);
}

static struct twr_module_peer *module_peer(struct host *host, uint64_t id)
{
	for (unsigned int i = 0; i < NET_HOSTS; i++) {
		if (host->peers[i].id == id)
			return &host->peers[i];
	}
	return NULL;
}

static int op_peer_set(struct twr_node *node, uint64_t id, const char *name)
{
	struct host *host = host_of(node);
	struct twr_module_peer *peer = module_peer(host, id);

	assert_false(host->no_module);
	for (unsigned int i = 0; i < NET_HOSTS; i++) {
		if (host->peers[i].id != id && !strcmp(host->peers[i].name, name))
			return -EEXIST;
	}
	peer = peer ? peer : module_peer(host, 0);
	peer->id = id;
	twr_print(peer->name, "%s", name);
	host->module_changes++;
	return 0;
}

static int op_peer_del(struct twr_node *node, uint64_t id)
{
	struct twr_module_peer *peer = module_peer(host_of(node), id);

	if (!peer)
		return -ENOENT;
	memset(peer, 0, sizeof(*peer));
	host_of(node)->module_changes++;
	return 0;
}

static int op_peer_list(struct twr_node *node, twr_peer_visitor *visit)
{
	for (unsigned int i = 0; i < NET_HOSTS; i++) {
		const struct twr_module_peer *held = &host_of(node)->peers[i];
		struct twr_module_peer peer;

		if (!held->id)
			continue;
		peer = *held;
		for (unsigned int id = 0; id < TWR_PEER_RAILS; id++) {
			peer.rails[peer.rail_count] = held->rails[id];
			peer.rails[peer.rail_count].path.local = (struct twr_path_end){ 0 };
			peer.rail_count += !!*held->rails[id].device;
		}
		visit(node, &peer);
	}
	return 0;
}

static const struct twr_half *half_named(const struct host *host, const char *device)
{
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		if (host->ports.halves[i].present && !strcmp(host->ports.halves[i].device, device))
			return &host->ports.halves[i];
	}
	return NULL;
}

static int op_rail_set(struct twr_node *node, uint64_t id, const struct twr_module_rail *rail)
{
	struct twr_module_peer *peer = module_peer(host_of(node), id);
	uint64_t tx_bytes;

	if (!peer || !half_named(host_of(node), rail->device))
		return -ENODEV;
	tx_bytes = peer->rails[rail->id].tx_bytes;
	peer->rails[rail->id] = *rail;
	peer->rails[rail->id].tx_bytes = tx_bytes;
	host_of(node)->module_changes++;
	return 0;
}

static int op_control(struct twr_node *node, uint64_t peer, const uint8_t *message, size_t size)
{
	assert_non_null(module_peer(host_of(node), peer));
	memset(host_of(node)->control, 0, sizeof(host_of(node)->control));
	memcpy(host_of(node)->control, message, MIN(size, sizeof(host_of(node)->control) - 1));
	host_of(node)->controls++;
	return 0;
}

static int op_stats(struct twr_node *node, struct twr_module_stats *stats)
{
	stats->wakeups = host_of(node)->proofs;
	stats->channels = host_of(node)->channels + host_of(node)->proof_channels;
	return host_of(node)->stats_error;
}

static struct task *find_task(struct host *host, int id)
{
	struct task *task = host->tasks;

	while (task->id != id) {
		task++;
		assert_true(task < host->tasks + NET_TASKS);
	}
	if (task == host->tasks + host->task_count)
		host->task_count++;
	return task;
}

static int op_prove(struct twr_node *node, const struct twr_proof *proof)
{
	struct host *host = host_of(node);
	struct task *task = find_task(host, 0);

	*task = (struct task){ .id = ++last_task, .proof = true, .rail = proof->rail };
	task->deadline = net.now + PROOF_TIMEOUT_MS + 20ULL * net.jitter_ms;
	memcpy(task->secret, proof->secret, TWR_SECRET_SIZE);
	for (unsigned int i = 0; i < NET_HOSTS; i++) {
		if (!strcmp(host->peers[i].name, proof->peer))
			task->peer = host->peers[i].id;
	}
	assert_true(task->peer);
	host->proofs++;
	return task->id;
}

static int op_work(struct twr_node *node, const char *const *args)
{
	struct task *task = find_task(host_of(node), 0);

	*task = (struct task){ .id = ++last_task };
	for (; *args; args++)
		twr_append(task->args, sizeof(task->args), "<%s>", *args);
	host_of(node)->works++;
	return task->id;
}

static void op_cancel(struct twr_node *node, int id)
{
	find_task(host_of(node), id)->id = 0;
}

static void op_kill_proofs(struct twr_node *node, uint64_t at_least)
{
	if (host_of(node)->proof_channels >= at_least)
		host_of(node)->proof_channels = 0;
}

static const struct twr_node_ops ops = {
	.send = op_send,
	.arp = op_arp,
	.reply = op_reply,
	.save = op_save,
	.log = op_log,
	.peer_set = op_peer_set,
	.peer_del = op_peer_del,
	.peer_list = op_peer_list,
	.rail_set = op_rail_set,
	.control = op_control,
	.stats = op_stats,
	.prove = op_prove,
	.work = op_work,
	.cancel = op_cancel,
	.kill_proofs = op_kill_proofs,
};

/* Time. A node gets a turn only after an event, or when it asked for one. */

static struct twr_node *wake(struct host *host)
{
	host->wake_at = 0;
	host->node.now = net.now;
	host->node.date = EPOCH + net.now / 1000 + host->clock_error;
	return &host->node;
}

static void arrive(const struct wire_frame *frame, struct host *host, unsigned int half)
{
	const struct twr_half *from = &frame->from->ports.halves[frame->half];
	const struct twr_half *to = &host->ports.halves[half];

	if (to == from || !to->active || !host->running || !host->node.ports.halves[half].present ||
	    (frame->mac[0] != 0xff && memcmp(frame->mac, to->mac, TWR_MAC_SIZE) != 0) ||
	    net_random(100) < net.loss_percent)
		return;
	host->bytes += frame->size + FRAMING;
	twr_node_frame(wake(host), half, from->mac, frame->bytes, frame->size);
}

void net_inject(const struct wire_frame *frame)
{
	int segment = frame->from->segments[frame->half / 2];

	for (struct host *host = net.hosts; segment && host < net.hosts + net.count; host++) {
		for (unsigned int port = 0; port < TWR_PORTS; port++) {
			if (host->segments[port] != segment)
				continue;
			arrive(frame, host, 2 * port);
			arrive(frame, host, 2 * port + 1);
		}
	}
}

static void deliver(void)
{
	struct wire_frame *frames = flying;
	size_t count = flying_count;

	flying = NULL;
	flying_count = 0;
	for (size_t i = 0; i < count; i++) {
		if (frames[i].due <= net.now)
			net_inject(&frames[i]);
		else
			append(&flying, &flying_count, &frames[i]);
	}
	free(frames);
}

/* Whether what @a's module holds for the task's rail leads to what @b's does. */
static bool leads_to(struct host *a, struct host *b, const struct task *task)
{
	const struct twr_module_peer *near = module_peer(a, task->peer);
	const struct twr_module_peer *far = module_peer(b, a->node.identity.id);
	const struct twr_module_rail *out, *in;
	const struct twr_half *from, *to;
	enum twr_gid_kind kind;
	bool v1;

	if (!near || !far)
		return false;
	out = &near->rails[task->rail];
	in = &far->rails[task->rail];
	from = half_named(a, out->device);
	to = half_named(b, in->device);
	kind = twr_gid_kind(out->path.remote.gid);
	if (!from || !to || !from->active || kind == TWR_GID_KINDS)
		return false;
	v1 = *from->v1.raw && from->v1.index == out->gid_index;
	return a->segments[(from - a->ports.halves) / 2] ==
		       b->segments[(to - b->ports.halves) / 2] &&
	       (unsigned int)(from - a->ports.halves) % 2 == task->rail % 2 &&
	       !(net.broken_kinds[task->rail % 2] & 1U << (v1 ? TWR_GID_KINDS : kind)) &&
	       (v1 ? to->v1.index : to->gids[kind].index) == in->gid_index &&
	       out->path.mtu == in->path.mtu && out->path.mtu <= from->mtu &&
	       !memcmp(out->path.remote.mac, to->mac, TWR_MAC_SIZE) &&
	       !memcmp(out->path.remote.gid, to->gids[kind].raw, TWR_GID_SIZE);
}

void host_end_task(struct host *host, struct task *task, const char *failure)
{
	int id = task->id;

	task->id = 0;
	twr_node_task_ended(wake(host), id, failure);
}

static void advance_proof(struct host *host, struct task *task)
{
	for (struct host *other = net.hosts; other < net.hosts + net.count; other++) {
		if (other->node.identity.id != task->peer)
			continue;
		for (struct task *twin = other->tasks; twin < other->tasks + other->task_count;
		     twin++) {
			if (other == host || !twin->id || !twin->proof ||
			    twin->rail != task->rail ||
			    memcmp(twin->secret, task->secret, TWR_SECRET_SIZE) != 0 ||
			    !leads_to(host, other, task) || !leads_to(other, host, twin))
				continue;
			host_end_task(host, task, NULL);
			twin->passed = true;
			twin->deadline = net.now + net_random(3 * net.jitter_ms + 1);
			return;
		}
	}
	if (net.now >= task->deadline)
		host_end_task(host, task, task->passed ? NULL : "no write arrived");
}

void net_run(unsigned int ms)
{
	for (uint64_t end = net.now + ms; net.now < end; net.now += NET_STEP_MS) {
		deliver();
		for (struct host *host = net.hosts; host < net.hosts + net.count; host++) {
			for (unsigned int i = 0; i < host->task_count; i++) {
				if (host->tasks[i].id && host->tasks[i].proof)
					advance_proof(host, &host->tasks[i]);
			}
			if (host->running && host->wake_at <= net.now)
				host->wake_at = twr_node_turn(wake(host));
		}
	}
}

/* Hosts */

void host_rescan(struct host *host)
{
	if (!host->running)
		return;
	twr_node_set_host(wake(host), host->name);
	twr_node_set_ports(wake(host), &host->ports);
}

void host_load_module(struct host *host, bool loaded)
{
	host->no_module = !loaded;
	if (!loaded)
		memset(host->peers, 0, sizeof(host->peers));
	if (host->running && loaded)
		twr_node_attached(wake(host));
	else if (host->running)
		twr_node_detached(wake(host), "no module");
}

void host_start(struct host *host)
{
	host->node = (struct twr_node){ .ops = &ops };
	host->running = true;
	twr_node_start(wake(host), host->saved ? &host->identity : NULL);
	host_rescan(host);
	host_load_module(host, !host->no_module);
}

void host_stop(struct host *host)
{
	if (host->running)
		twr_node_stop(&host->node);
	host->running = false;
	for (unsigned int i = 0; i < NET_CLIENTS; i++) {
		if (clients[i].host == host)
			clients[i].host = NULL;
	}
}

void host_plug(struct host *host, unsigned int port, int segment)
{
	host->segments[port] = segment;
	for (unsigned int i = 2 * port; i < 2 * port + 2; i++)
		host->ports.halves[i].active = segment && host->ports.halves[i].present;
	host_rescan(host);
}

struct task *host_worker(struct host *host)
{
	for (unsigned int i = 0; i < NET_TASKS; i++) {
		if (host->tasks[i].id && !host->tasks[i].proof)
			return &host->tasks[i];
	}
	return NULL;
}

struct twr_module_peer *host_module_peer(struct host *host, const struct host *other)
{
	return module_peer(host, other->node.identity.id);
}

unsigned int host_proved(struct host *host, const struct host *other)
{
	const struct twr_module_peer *peer = host_module_peer(host, other);
	unsigned int mask = 0;

	for (unsigned int id = 0; peer && id < TWR_PEER_RAILS; id++)
		mask |= peer->rails[id].proved << id;
	return mask;
}

static void make_half(struct twr_half *half, uint8_t host, uint8_t place)
{
	*half = (struct twr_half){
		.present = true,
		.mtu = 4096,
		.mac = { 2, 0, 0, 0, host, place },
		.gids[TWR_GID_IPV4] = { { [10] = 0xff, 0xff, 10, 0, place, host }, 3 },
		.gids[TWR_GID_LINK_LOCAL] = { { 0xfe, 0x80, [13] = 1, host, place }, 1 },
	};
	twr_print(half->device, "p%u%c", place / 2, 'a' + place % 2);
}

void net_create(unsigned int count, uint64_t seed)
{
	static randombytes_implementation seeded = { .random = random_word, .buf = random_bytes };

	net_destroy(NULL);
	randombytes_set_implementation(&seeded);
	assert_true(sodium_init() >= 0);
	random_state = seed;
	net.count = count;
	for (unsigned int i = 0; i < count; i++) {
		twr_print(HOST(i)->name, "node%u", i);
		for (unsigned int place = 0; place < 4; place++)
			make_half(&HOST(i)->ports.halves[place], i, place);
		host_start(HOST(i));
	}
}

int net_destroy(void **state)
{
	(void)state;
	for (unsigned int i = 0; i < net.count; i++)
		host_stop(HOST(i));
	free(net.tape);
	free(flying);
	flying = NULL;
	flying_count = 0;
	memset(&net, 0, (char *)HOST(net.count) - (char *)&net);
	return 0;
}

/* Clients */

struct client *client_ask_as(struct host *host, uid_t uid, const struct twr_packer *request)
{
	static const char *const names[] = { "ann", "ann", "bob" };
	const char *user = uid - 1000 < 3 ? names[uid - 1000] : NULL;
	int number = 0;

	while (clients[number].host)
		assert_true(++number < NET_CLIENTS);
	clients[number] = (struct client){ .host = host, .error = NET_PENDING };
	twr_request_serve(wake(host), NULL, &(struct twr_client){ .fd = number, .uid = uid }, user,
			  twr_view(request->data, request->length));
	return &clients[number];
}

struct client *client_ask(struct host *host, bool root, const struct twr_packer *request)
{
	return client_ask_as(host, root ? 0 : 1000, request);
}

int client_wait(struct client *client)
{
	for (uint64_t end = net.now + LONGEST_WAIT_MS; client->error == NET_PENDING;) {
		assert_true(net.now < end);
		net_run(NET_STEP_MS);
	}
	return client->error;
}

void client_close(struct client *client)
{
	twr_request_hangup(wake(client->host), (int)(client - clients));
	client->host = NULL;
}
