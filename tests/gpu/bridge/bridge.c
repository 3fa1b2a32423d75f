// SPDX-License-Identifier: MIT
#include "bridge.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "gpu/memory.h"
#include "message.h"

#define MAX_MAPPINGS 16

struct mapping {
	char *address; /* NULL if the entry is free */
	uint64_t guest_address;
	size_t length;
};

struct bridge {
	int node;
	int ram;
	pid_t agent;
	FILE *to, *from;
	pthread_mutex_t lock; /* the streams and the mappings */
	struct mapping mappings[MAX_MAPPINGS];
};

static int ask(struct bridge *bridge, struct twr_bridge_message *message)
{
	bool answered;

	message->version = TWR_BRIDGE_VERSION;
	pthread_mutex_lock(&bridge->lock);
	answered =
		twr_bridge_send(bridge->to, message) && twr_bridge_receive(bridge->from, message);
	pthread_mutex_unlock(&bridge->lock);
	if (!answered)
		return twr_fail(-EIO, "the agent on node%d is gone", bridge->node);
	if (message->error && message->op != TWR_BRIDGE_CALL)
		return twr_fail(message->error, "node%d: %s", bridge->node, message->cause);
	return message->error;
}

static int start_agent(struct bridge *bridge)
{
	char node[16];
	char *argv[] = { "on", node, "twinrail-bridge-agent", NULL };
	posix_spawn_file_actions_t actions;
	int down[2], up[2];
	int error;

	if (pipe2(down, O_CLOEXEC) || pipe2(up, O_CLOEXEC))
		return twr_fail(-errno, "cannot make a pipe: %m");
	snprintf(node, sizeof(node), "%d", bridge->node);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, down[0], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, up[1], STDOUT_FILENO);
	error = posix_spawnp(&bridge->agent, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(down[0]);
	close(up[1]);
	bridge->to = fdopen(down[1], "w");
	bridge->from = fdopen(up[0], "r");
	if (error)
		return twr_fail(-error, "cannot run the lab's `on`: %s", strerror(error));
	return bridge->to && bridge->from ? 0 : twr_fail(-ENOMEM, "out of memory");
}

static int open_ram(struct bridge *bridge)
{
	const char *path;
	char name[32];

	snprintf(name, sizeof(name), "LAB_RAM_%d", bridge->node);
	path = getenv(name);
	if (!path)
		return twr_fail(-ENOENT, "$%s is not set; start the lab with --shared-ram", name);
	bridge->ram = open(path, O_RDWR | O_CLOEXEC);
	return bridge->ram < 0 ? twr_fail(-errno, "cannot open %s: %m", path) : 0;
}

static void bridge_close(void *context)
{
	struct bridge *bridge = context;

	if (bridge->to)
		fclose(bridge->to);
	if (bridge->agent)
		waitpid(bridge->agent, NULL, 0);
	if (bridge->from)
		fclose(bridge->from);
	if (bridge->ram >= 0)
		close(bridge->ram);
	free(bridge);
}

static int bridge_open(void **context, void *argument)
{
	struct twr_bridge_message message = { .op = TWR_BRIDGE_OPEN };
	struct bridge *bridge = malloc(sizeof(*bridge));
	int error;

	if (!bridge)
		return twr_fail(-ENOMEM, "out of memory");
	*bridge = (struct bridge){
		.node = *(int *)argument,
		.ram = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	error = open_ram(bridge);
	if (!error)
		error = start_agent(bridge);
	if (!error)
		error = ask(bridge, &message);
	if (error)
		bridge_close(bridge);
	else
		*context = bridge;
	return error;
}

/* Zero if the module cannot reach it. */
static uint64_t to_guest(struct bridge *bridge, uint64_t address)
{
	uint64_t found = 0;

	pthread_mutex_lock(&bridge->lock);
	for (const struct mapping *m = bridge->mappings; m < bridge->mappings + MAX_MAPPINGS; m++) {
		if (m->address && address - (uintptr_t)m->address < m->length)
			found = m->guest_address + (address - (uintptr_t)m->address);
	}
	pthread_mutex_unlock(&bridge->lock);
	return found;
}

_Static_assert(!offsetof(struct twr_ioc_region, address) && !offsetof(struct twr_ioc_ring, address),
	       "the calls that hold an address begin with it");

static int bridge_call(void *context, unsigned long number, void *arg)
{
	struct twr_bridge_message message = { .op = TWR_BRIDGE_CALL, .call.number = number };
	size_t size = _IOC_SIZE(number);
	uint64_t address = 0;
	int error;

	if (size > sizeof(message.call.argument))
		return -ENOTTY;
	if (size)
		memcpy(message.call.argument, arg, size);
	if (number == TWR_IOC_REGION_ADD || number == TWR_IOC_RING_ADD)
		memcpy(&address, arg, sizeof(address));
	if (address) {
		uint64_t guest_address = to_guest(context, address);

		if (!guest_address)
			return -EFAULT;
		memcpy(message.call.argument, &guest_address, sizeof(guest_address));
	}
	error = ask(context, &message);
	if (address)
		memcpy(message.call.argument, &address, sizeof(address));
	if (size)
		memcpy(arg, message.call.argument, size);
	return error;
}

/* Lays the node's pages side by side at @address, as the agent sees them. */
static int map_pages(const struct bridge *bridge, char *address,
		     const struct twr_bridge_message *message)
{
	for (uint64_t i = 0; i < message->memory.pages; i++) {
		uint64_t *page = mmap(address + i * TWR_BRIDGE_PAGE, TWR_BRIDGE_PAGE,
				      PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, bridge->ram,
				      (off_t)message->memory.offsets[i]);

		if (page == MAP_FAILED)
			return twr_fail(-errno, "cannot map node%d's RAM: %m", bridge->node);
		if (*page != message->memory.address + i * TWR_BRIDGE_PAGE)
			return twr_fail(-EFAULT,
					"node%d's page is not at its place in the RAM file",
					bridge->node);
		*page = 0;
	}
	return 0;
}

static struct mapping *remember(struct bridge *bridge, const struct mapping *mapping)
{
	struct mapping *found = NULL;

	pthread_mutex_lock(&bridge->lock);
	for (struct mapping *m = bridge->mappings; m < bridge->mappings + MAX_MAPPINGS; m++) {
		if (!m->address)
			found = m;
	}
	if (found)
		*found = *mapping;
	pthread_mutex_unlock(&bridge->lock);
	return found;
}

static void bridge_free(void *context, struct twr_memory *memory)
{
	struct bridge *bridge = context;
	struct mapping *mapping = memory->cookie;
	struct twr_bridge_message message = {
		.op = TWR_BRIDGE_FREE,
		.memory = { mapping->guest_address, mapping->length / TWR_BRIDGE_PAGE },
	};

	if (memory->gpu_address)
		twr_cuda_host_unregister(mapping->address);
	munmap(mapping->address, mapping->length);
	if (mapping->guest_address)
		ask(bridge, &message);
	pthread_mutex_lock(&bridge->lock);
	mapping->address = NULL;
	pthread_mutex_unlock(&bridge->lock);
}

static int bridge_alloc(void *context, struct twr_memory *memory, size_t length, bool gpu)
{
	uint64_t pages = (length + TWR_BRIDGE_PAGE - 1) / TWR_BRIDGE_PAGE;
	struct twr_bridge_message message = { .op = TWR_BRIDGE_ALLOC, .memory.pages = pages };
	struct mapping wanted = { .length = pages * TWR_BRIDGE_PAGE };
	struct mapping *mapping;
	int error;

	if (pages > TWR_BRIDGE_MAX_PAGES)
		return twr_fail(-ENOMEM, "%zu bytes are more than the bridge maps at once", length);
	wanted.address = mmap(NULL, wanted.length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (wanted.address == MAP_FAILED)
		return twr_fail(-errno, "cannot reserve %zu bytes: %m", length);
	mapping = remember(context, &wanted);
	if (!mapping) {
		munmap(wanted.address, wanted.length);
		return twr_fail(-ENOMEM, "the bridge has %d mappings already", MAX_MAPPINGS);
	}
	*memory = (struct twr_memory){ .address = mapping->address,
				       .length = length,
				       .cookie = mapping };
	error = ask(context, &message);
	mapping->guest_address = message.memory.address;
	if (!error)
		error = map_pages(context, mapping->address, &message);
	if (!error && gpu)
		error = twr_cuda_host_register(mapping->address, &memory->gpu_address,
					       mapping->length);
	if (error)
		bridge_free(context, memory);
	return error;
}

static int bridge_rendezvous(void *context, struct twr_team *found, const struct twr_job_key *job,
			     int rank, int ranks, int timeout_ms)
{
	struct twr_bridge_message message = {
		.op = TWR_BRIDGE_RENDEZVOUS,
		.rendezvous = { .rank = rank, .ranks = ranks, .timeout_ms = timeout_ms },
	};
	int error;

	message.rendezvous.job = *job;
	error = ask(context, &message);
	if (error)
		return error;
	*found = message.rendezvous.found;
	/* The agent holds the real claim for as long as it lives. */
	found->claim = open("/dev/null", O_RDONLY | O_CLOEXEC);
	return found->claim < 0 ? twr_fail(-errno, "cannot open /dev/null: %m") : 0;
}

const struct twr_backend_ops twr_bridge_backend = {
	.name = "kernel",
	.open = bridge_open,
	.close = bridge_close,
	.call = bridge_call,
	.alloc = bridge_alloc,
	.free = bridge_free,
	.rendezvous = bridge_rendezvous,
};
