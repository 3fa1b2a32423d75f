// SPDX-License-Identifier: MIT
/*
 * What tests/lab/test_module.py runs inside a node, while it does things to that node.
 *
 *   twinrail-scenario NAME [SIDE PEER TOKEN]
 *
 * It runs on the kernel backend, or the one that $TWINRAIL_BACKEND names.
 * A scenario says "ready", or its result, on standard output, and waits for lines on its input.
 */
#include <linux/genetlink.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <twinrail_netlink.h>
#include <unistd.h>

#include "end.h"

struct genl_message {
	struct nlmsghdr header;
	struct genlmsghdr genl;
	char attributes[4096];
};

/* Sends @command to @family, with one string unless @text is NULL, and reads the answer over it. */
static void ask(int netlink, struct genl_message *message, uint16_t family, uint8_t command,
		const char *text)
{
	struct nlattr name = { .nla_type = CTRL_ATTR_FAMILY_NAME };

	*message = (struct genl_message){
		.header = { NLMSG_LENGTH(GENL_HDRLEN), family, NLM_F_REQUEST, 1, 0 },
		.genl = { .cmd = command, .version = TWR_GENL_VERSION },
	};
	if (text) {
		name.nla_len = NLA_HDRLEN + strlen(text) + 1;
		memcpy(message->attributes, &name, sizeof(name));
		memcpy(message->attributes + NLA_HDRLEN, text, strlen(text) + 1);
		message->header.nlmsg_len += NLA_ALIGN(name.nla_len);
	}
	CHECK(send(netlink, message, message->header.nlmsg_len, 0) > 0);
	CHECK(recv(netlink, message, sizeof(*message), 0) > 0);
	CHECK(message->header.nlmsg_type == family);
}

static unsigned long long number_in(const struct genl_message *message, uint16_t type)
{
	size_t length = message->header.nlmsg_len - NLMSG_LENGTH(GENL_HDRLEN);
	unsigned long long number = 0;
	struct nlattr attribute;

	for (size_t at = 0; at < length; at += NLA_ALIGN(attribute.nla_len)) {
		memcpy(&attribute, message->attributes + at, sizeof(attribute));
		if (attribute.nla_type != type)
			continue;
		CHECK(attribute.nla_len <= NLA_HDRLEN + sizeof(number));
		memcpy(&number, message->attributes + at + NLA_HDRLEN,
		       attribute.nla_len - NLA_HDRLEN);
		return number;
	}
	FAIL("the answer has no attribute %u", type);
}

static void stats(struct end *end)
{
	int netlink = socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);
	struct genl_message message;

	(void)end;
	ask(netlink, &message, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, TWR_GENL_NAME);
	ask(netlink, &message, number_in(&message, CTRL_ATTR_FAMILY_ID), TWR_CMD_STATS_GET, NULL);
	printf("{\"domains\": %llu, \"regions\": %llu, \"rings\": %llu, \"channels\": %llu, \"pinned_bytes\": %llu, \"wakeups\": %llu, \"ms\": %llu}\n",
	       number_in(&message, TWR_ATTR_DOMAINS), number_in(&message, TWR_ATTR_REGIONS),
	       number_in(&message, TWR_ATTR_RINGS), number_in(&message, TWR_ATTR_CHANNELS),
	       number_in(&message, TWR_ATTR_PINNED_BYTES), number_in(&message, TWR_ATTR_WAKEUPS),
	       (unsigned long long)now_ms());
}

static void await_line(void)
{
	int c;

	do
		c = getchar();
	while (c != '\n' && c != EOF);
}

static void say_ready(void)
{
	printf("ready %d\n", getpid());
}

static void report(int error)
{
	printf("%s %s\n", error ? strerrorname_np(-error) : "OK", error ? twr_last_error() : "");
}

/* Goes as far as a channel's opening, and reports the first failure. */
static void open_channel(struct end *end)
{
	uint8_t secret[TWR_SECRET_SIZE] = { 1 };
	struct twr_channel *channel;
	struct twr_ring *ring = NULL;
	int error = twr_domain_open(&end->domain, end->backend);

	if (!error)
		error = twr_ring_create(end->domain, &ring, 1, 1, 0);
	if (!error)
		error = twr_channel_open(ring, &channel, end->peer, secret, NULL);
	report(error);
}

/* A region is charged once on each half, so one of 3 MiB does not fit, and one of 1 MiB does. */
static void memlock(struct end *end)
{
	struct twr_region *region;

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 4 * MIB, 4 * MIB }));
	OK(twr_domain_open(&end->domain, end->backend));
	report(twr_region_alloc(end->domain, &region, 3 * MIB, 0));
	report(twr_region_alloc(end->domain, &region, MIB, 0));
}

/* The library would want a GPU for this. */
static void idle_gpu_ring(struct end *end)
{
	static _Alignas(TWR_RING_ALIGN) unsigned char memory[4096];
	struct twr_ioc_ring ring = {
		.address = (uintptr_t)memory,
		.length = sizeof(memory),
		.flags = TWR_RING_GPU,
		.doorbells = 1,
		.depth = 1,
	};
	struct path path = { .view.header = (struct twr_ring_header *)memory };

	raw_open(end->backend);
	OK(raw_call(TWR_IOC_HELLO, &(struct twr_ioc_hello){ .version = TWR_ABI_VERSION }));
	OK(raw_call(TWR_IOC_RING_ADD, &ring));
	await_sleep(&path);
	say_ready();
	await_line();
}

/* Closes the domain at the first line, and exits at the second. */
static void close_when_told(struct end *end)
{
	await_line();
	report(twr_domain_close(end->domain));
	await_line();
}

static void hold(struct end *end)
{
	end_open(end, MIB);
	end_connect(end);
	say_ready();
	close_when_told(end);
}

/* Side 0 puts and side 1 only waits, until the channel ends. */
static void traffic(struct end *end)
{
	struct twr_request request;
	int error = 0;

	end_open(end, MIB);
	end_connect(end);
	request = request_for(end, &end->path, 0, 64 * KIB, 1, 1);
	if (end->side)
		OK(twr_signal_wait(end->path.channel, signal_at(end, 1), 1, PATIENCE_MS));
	say_ready();
	while (!end->side && !error) {
		error = twr_ring_flush(end->path.ring, 0, 3, PATIENCE_MS);
		if (!error)
			error = twr_put(end->path.ring, 0, &request, 1);
	}
	report(end->side ? await_end(end, &end->path) : error);
	close_when_told(end);
}

/* Side 0 maps other pages over a region that it has exported. */
static void remap(struct end *end)
{
	end_open(end, MIB);
	end_connect(end);
	if (!end->side)
		CHECK(mmap(end->inbox.bytes + 512 * KIB, 64 * KIB, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
	say_ready();
	report(await_end(end, &end->path));
	close_when_told(end);
}

struct trap {
	unsigned char *memory;
	size_t length;
	int faults;
};

/* Memory whose page faults wait for an answer. */
static struct trap set_trap(size_t length)
{
	struct trap trap = {
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		length,
		(int)syscall(SYS_userfaultfd, 0),
	};
	struct uffdio_register range = { .range = { (uintptr_t)trap.memory, length },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };

	CHECK(!ioctl(trap.faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	CHECK(!ioctl(trap.faults, UFFDIO_REGISTER, &range));
	return trap;
}

static void stall(struct end *end)
{
	struct twr_region *region;

	OK(twr_domain_open(&end->domain, end->backend));
	say_ready();
	report(twr_region_add(end->domain, &region, set_trap(MIB).memory, MIB, 0));
}

/* Answers the module's own pin of two pages, and takes the first away before the NIC's. */
static void *answer_once(void *argument)
{
	const struct trap *trap = argument;
	size_t page = trap->length / 2;
	struct uffd_msg fault;

	for (size_t i = 0; i < 2; i++) {
		struct uffdio_zeropage zero = { .range = { (uintptr_t)trap->memory + i * page,
							   page } };

		CHECK(read(trap->faults, &fault, sizeof(fault)) > 0);
		CHECK(!i || !madvise(trap->memory, page, MADV_DONTNEED));
		CHECK(!ioctl(trap->faults, UFFDIO_ZEROPAGE, &zero));
	}
	CHECK(read(trap->faults, &fault, sizeof(fault)) > 0);
	say_ready();
	return NULL;
}

static void stall_the_nic(struct end *end)
{
	struct trap trap = set_trap(2 * sysconf(_SC_PAGESIZE));
	struct twr_region *region;
	pthread_t thread;

	OK(twr_domain_open(&end->domain, end->backend));
	CHECK(!pthread_create(&thread, NULL, answer_once, &trap));
	report(twr_region_add(end->domain, &region, trap.memory, trap.length, 0));
}

/* Each has a request that never finishes, for which a domain that is ending waits a little. */
static void many_domains(struct end *end)
{
	for (int i = 0; i < 100; i++) {
		struct twr_request await = { .op = TWR_OP_AWAIT, .signal_value = 1 };
		struct path path;

		OK(twr_domain_open(&end->domain, end->backend));
		await.src_region = buffer_alloc(end, sizeof(struct twr_signal), 0).handle;
		path = path_open(end, 1, 1, 0);
		await.channel = path.handle;
		OK(twr_put(path.ring, 0, &await, 1));
	}
	say_ready();
	await_line();
}

/* Registers the same memory until it is refused. */
static void hoard(struct end *end)
{
	struct twr_region *region;
	struct buffer buffer;
	size_t count = 1;
	int error;

	OK(twr_domain_open(&end->domain, end->backend));
	buffer = buffer_alloc(end, 128 * MIB, 0);
	while (!(error = twr_region_add(end->domain, &region, buffer.bytes, buffer.length, 0)))
		count++;
	printf("%zu\n", count * buffer.length / KIB);
	report(error);
}

/* Side 0 adds a region when it is told to, and sends from it. */
static void late_region(struct end *end)
{
	struct twr_request request;

	end_open(end, MIB);
	end_connect(end);
	say_ready();
	if (end->side) {
		OK(twr_signal_wait(end->path.channel, signal_at(end, 1), 1, PATIENCE_MS));
		check_random(end->inbox.bytes, MIB, 1);
	} else {
		await_line();
		end->outbox = buffer_alloc(end, MIB, 0);
		fill_random(end->outbox.bytes, MIB, 1);
		request = request_for(end, &end->path, 0, MIB, 1, 1);
		OK(twr_put(end->path.ring, 0, &request, 1));
	}
	end_close(end);
	report(0);
}

static const struct {
	const char *name;
	void (*run)(struct end *end);
} scenarios[] = {
	{ "stats", stats },
	{ "open", open_channel },
	{ "memlock", memlock },
	{ "idle-gpu-ring", idle_gpu_ring },
	{ "hold", hold },
	{ "traffic", traffic },
	{ "remap", remap },
	{ "stall", stall },
	{ "stall-the-nic", stall_the_nic },
	{ "many-domains", many_domains },
	{ "hoard", hoard },
	{ "late-region", late_region },
};

int main(int argc, char **argv)
{
	struct end end = { .backend = TWR_BACKEND_KERNEL, .peer = "node1" };

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (getenv("TWINRAIL_BACKEND"))
		end.backend = TWR_BACKEND_AUTO;
	if (argc == 5) {
		end.side = !strcmp(argv[2], "1");
		end.peer = argv[3];
		end.token = strtoull(argv[4], NULL, 0);
	}
	for (size_t i = 0; argc > 1 && i < COUNT(scenarios); i++) {
		if (!strcmp(argv[1], scenarios[i].name)) {
			scenarios[i].run(&end);
			return EXIT_SUCCESS;
		}
	}
	fprintf(stderr, "usage: %s NAME [SIDE PEER TOKEN]\n", argv[0]);
	return 2;
}
