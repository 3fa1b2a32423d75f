// SPDX-License-Identifier: MIT
#include "loop.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/say.h"
#include "base/wait.h"
#include "daemon/backend/backends.h"
#include "daemon/backend/verbs_proof.h"
#include "daemon/os/changes.h"
#include "daemon/os/ether.h"
#include "daemon/os/proof.h"
#include "daemon/os/relay.h"
#include "daemon/os/store.h"
#include "daemon/os/task.h"
#include "daemon/os/worker.h"
#include "daemon/requests/dispatch.h"
#include "router.h"
#include "rpc_task.h"
#include "server.h"
#include "watch.h"

#define RESCAN_MS 5000
/* An event may come before sysfs shows it, so each brings a look at once and one a little later. */
#define SETTLE_MS 20
#define SECOND_LOOK_MS 400

enum {
	POLL_SIGNALS,
	POLL_ETHER,
	POLL_ARP,
	POLL_LINKS,
	POLL_DEVICES,
	POLL_FAMILIES,
	POLL_ATTACHED,
	POLL_VERBS_CLIENTS,
	POLL_SERVER,
	MAX_POLLS = POLL_SERVER + TWR_SERVER_POLLS + TWR_MAX_TASKS,
	DESCRIPTORS = 2 * MAX_POLLS + 3 * TWR_MAX_VERBS_CLIENTS,
};

struct loop {
	struct twr_node node; /* first, for loop_of() */
	const struct twr_settings *settings;
	struct twr_backends backends;
	int relay;
	int signals, ether, arp, links, devices;
	uint64_t rescan_at;
	bool look_again;
	bool stopping;
	struct twr_server server;
	struct twr_tasks tasks;
	struct twr_health_watch watch;
	struct twr_router router;
	struct pollfd polls[MAX_POLLS];
};

static struct loop *loop_of(struct twr_node *node)
{
	return (struct loop *)node;
}

/* The node's ops */

static void op_send(struct twr_node *node, unsigned int half, const uint8_t mac[TWR_MAC_SIZE],
		    const uint8_t *frame, size_t size)
{
	twr_ether_send(loop_of(node)->ether, node->ports.halves[half].ifindex, mac, frame, size);
}

static void op_arp(struct twr_node *node, const struct twr_half *half, const struct twr_path *path)
{
	twr_arp_send(loop_of(node)->arp, half->ifindex, path);
}

static void op_reply(struct twr_node *node, int client, const uint8_t *reply, size_t size)
{
	(void)node;
	if (send(client, reply, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		shutdown(client, SHUT_RDWR);
}

static int op_save(struct twr_node *node, const struct twr_identity *identity)
{
	int error = twr_store_save(loop_of(node)->settings->state, identity);

	if (error)
		twr_say("%s", twr_last_error());
	return error;
}

static __attribute__((format(printf, 2, 0))) void op_log(struct twr_node *node, const char *format,
							 va_list arguments)
{
	(void)node;
	twr_vsay(format, arguments);
}

static int op_prove(struct twr_node *node, const struct twr_proof *proof)
{
	return twr_task_start(&loop_of(node)->tasks, twr_proof_run, proof, true);
}

static int op_work(struct twr_node *node, const char *const *args)
{
	return twr_task_start(&loop_of(node)->tasks, twr_worker_run, args, false);
}

static int op_rpc(struct twr_node *node, const struct twr_rpc_server *server)
{
	const struct twr_rpc_task task = { &loop_of(node)->watch, server };

	return twr_task_start(&loop_of(node)->tasks, twr_rpc_run, &task, true);
}

static int op_relay(struct twr_node *node, const struct twr_relay_order *order)
{
	return twr_relay_give(&loop_of(node)->relay, order);
}

static void op_cancel(struct twr_node *node, int task)
{
	twr_task_cancel(&loop_of(node)->tasks, task);
}

static void op_kill_proofs(struct twr_node *node, uint64_t at_least)
{
	twr_tasks_kill(&loop_of(node)->tasks, twr_proof_run, at_least);
}

static const struct twr_node_ops ops = {
	.send = op_send,
	.arp = op_arp,
	.reply = op_reply,
	.save = op_save,
	.log = op_log,
	.relay = op_relay,
	.peer_set = twr_backends_peer_set,
	.peer_del = twr_backends_peer_del,
	.peer_list = twr_backends_peer_list,
	.rail_set = twr_backends_rail_set,
	.control = twr_backends_control,
	.stats = twr_backends_stats,
	.prove = op_prove,
	.work = op_work,
	.rpc = op_rpc,
	.cancel = op_cancel,
	.kill_proofs = op_kill_proofs,
};

/* Looking at the machine */

static void read_clocks(struct twr_node *node)
{
	node->now = twr_monotonic_ns() / TWR_NS_PER_MS;
	node->date = time(NULL);
}

static void rescan(struct loop *loop)
{
	char host[TWR_HOST_SIZE] = "";
	struct twr_ports ports;

	gethostname(host, sizeof(host) - 1);
	twr_node_set_host(&loop->node, host);
	twr_ports_read(&ports, loop->settings->root, &loop->settings->config.ports);
	twr_node_set_ports(&loop->node, &ports);
	twr_backends_choose(&loop->backends);
	loop->rescan_at = loop->node.now + (loop->look_again ? SECOND_LOOK_MS : RESCAN_MS);
	loop->look_again = false;
}

static void rescan_soon(struct loop *loop)
{
	if (loop->rescan_at > loop->node.now + SETTLE_MS)
		loop->rescan_at = loop->node.now + SETTLE_MS;
	loop->look_again = true;
	loop->router.install_at = 0; /* a route goes with its link */
}

static int watch_signals(void)
{
	sigset_t signals;
	int fd;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? twr_fail(-errno, "cannot watch signals: %s", strerror(errno)) : fd;
}

/* The loop */

static void task_ended(struct twr_node *node, int task, const char *failure)
{
	twr_verbs_proofs_task_ended(&loop_of(node)->backends, task, failure);
	twr_watch_task_ended(&loop_of(node)->watch, task, failure);
	twr_router_task_ended(&loop_of(node)->router, node, task, failure);
	twr_server_task_ended(&loop_of(node)->server, node, task, failure);
	twr_node_task_ended(node, task, failure);
}

static void take_signals(struct loop *loop)
{
	struct signalfd_siginfo info;

	while (read(loop->signals, &info, sizeof(info)) > 0)
		loop->stopping |= info.ssi_signo != SIGCHLD;
	twr_tasks_reap(&loop->tasks, &loop->node, task_ended);
}

static void take_module_news(struct loop *loop)
{
	unsigned int todo = twr_genl_receive(&loop->backends.genl, &loop->node);

	if (todo & TWR_GENL_REATTACH) {
		if (loop->backends.genl.attached)
			twr_node_detached(&loop->node, "lost touch with the module");
		twr_genl_detach(&loop->backends.genl);
		loop->rescan_at = 0;
	}
	if (todo)
		rescan_soon(loop);
}

static void wait_and_serve(struct loop *loop, uint64_t wake_at)
{
	const int fixed[POLL_SERVER] = {
		[POLL_SIGNALS] = loop->signals,
		[POLL_ETHER] = loop->ether,
		[POLL_ARP] = loop->arp,
		[POLL_LINKS] = loop->links,
		[POLL_DEVICES] = loop->devices,
		[POLL_FAMILIES] = twr_genl_fd(loop->backends.genl.families),
		[POLL_ATTACHED] = twr_genl_fd(loop->backends.genl.attached),
		[POLL_VERBS_CLIENTS] = loop->backends.clients.epoll,
	};
	struct pollfd *polls = loop->polls;
	unsigned int first_task =
		POLL_SERVER + twr_server_watch(&loop->server, polls + POLL_SERVER);
	unsigned int tasks = twr_tasks_watch(&loop->tasks, polls + first_task);

	for (unsigned int i = 0; i < POLL_SERVER; i++)
		polls[i] = (struct pollfd){ .fd = fixed[i], .events = POLLIN };
	poll(polls, first_task + tasks, twr_deadline_left(wake_at * TWR_NS_PER_MS));
	read_clocks(&loop->node);

	twr_tasks_read(&loop->tasks, polls + first_task, tasks);
	if (polls[POLL_VERBS_CLIENTS].revents)
		twr_verbs_clients_serve(&loop->backends.clients);
	twr_server_serve(&loop->server, polls + POLL_SERVER, &loop->node);
	if (polls[POLL_FAMILIES].revents || polls[POLL_ATTACHED].revents)
		take_module_news(loop);
	if (polls[POLL_LINKS].revents && twr_changes_read(loop->links, NULL))
		rescan_soon(loop);
	if (polls[POLL_DEVICES].revents && twr_changes_read(loop->devices, TWR_RDMA_EVENT))
		rescan_soon(loop);
	if (polls[POLL_ETHER].revents)
		twr_ether_receive(loop->ether, &loop->node);
	if (polls[POLL_ARP].revents)
		twr_arp_receive(loop->arp, &loop->node);
	if (polls[POLL_SIGNALS].revents)
		take_signals(loop);
}

/* Every client and task must find a descriptor: a listener that cannot accept would spin. */
static void allow_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= DESCRIPTORS)
		return;
	limit.rlim_cur = limit.rlim_max < DESCRIPTORS ? limit.rlim_max : DESCRIPTORS;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int start_node(struct loop *loop)
{
	struct twr_identity identity;
	int error = twr_store_lock(loop->settings->state);

	if (error)
		return error;
	error = twr_store_load(loop->settings->state, &identity);
	if (error && error != -ENOENT)
		return error;
	loop->node.ops = &ops;
	loop->node.half_mbit = loop->settings->config.half_mbit;
	loop->node.traffic_class = loop->settings->config.traffic_class;
	read_clocks(&loop->node);
	twr_node_start(&loop->node, error ? NULL : &identity);
	return 0;
}

static int keep(int *fd, int result)
{
	*fd = result;
	return result < 0 ? result : 0;
}

static void start_watch(struct loop *loop)
{
	loop->watch.settings = loop->settings;
	loop->watch.node = &loop->node;
	loop->watch.server = &loop->server;
	loop->watch.tasks = &loop->tasks;
	loop->server.watch = &loop->watch;
	loop->server.tasks = &loop->tasks;
}

/* A failure ends the process, which is what closes the rest. */
static int open_all(struct loop *loop)
{
	int error = start_node(loop);

	allow_descriptors();
	if (!error)
		error = twr_worker_find_program();
	if (!error)
		error = keep(&loop->signals, watch_signals());
	if (!error)
		error = keep(&loop->ether, twr_ether_open());
	if (!error)
		error = keep(&loop->arp, twr_arp_open());
	if (!error)
		error = keep(&loop->links, twr_changes_of_links());
	if (!error)
		error = keep(&loop->devices, twr_changes_of_devices());
	if (!error)
		error = twr_server_open(&loop->server);
	if (!error)
		error = twr_router_open(&loop->router);
	if (loop->settings->config.backend != TWR_CONFIG_KERNEL)
		loop->server.verbs = &loop->backends.clients;
	return error ? error : twr_backends_open(&loop->backends, &loop->node, loop->settings);
}

int twr_loop_run(const struct twr_settings *settings)
{
	static struct loop loop;
	int error;

	loop.settings = settings;
	error = open_all(&loop);
	if (error)
		return error;
	twr_say("release %s has started, %s", twr_version(),
		loop.node.cluster ? "as a member of its cluster" : "in no cluster yet");
	sd_notify(1, "READY=1");
	start_watch(&loop);
	while (!loop.stopping) {
		if (loop.node.now >= loop.rescan_at)
			rescan(&loop);
		twr_node_turn(&loop.node);
		twr_backends_turn(&loop.backends);
		twr_watch_turn(&loop.watch);
		twr_router_turn(&loop.router, &loop.node, &loop.tasks, settings);
		wait_and_serve(&loop, MIN(loop.node.wake_at, loop.rescan_at));
	}
	twr_server_close(&loop.server);
	twr_node_stop(&loop.node);
	twr_backends_close(&loop.backends);
	twr_tasks_stop(&loop.tasks);
	twr_router_stop(&loop.router, &loop.node);
	twr_say("stopped; running jobs go on");
	return 0;
}
