// SPDX-License-Identifier: MIT
/* Connecting and registering, and the ways in which a connection ends. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"
#include "nccl/net/net.h"

#define POOL (1UL << 20)
#define PIECE 9000UL
#define MANY 70 /* more than one ring takes */

/* Each side's call comes back empty while the other is not making its own. */
static void set_up_never_waits(void)
{
	char handle[TWR_NET_HANDLE_SIZE];
	void *listener = NULL, *end = NULL, *offload = NULL;

	if (side) {
		OK(net_listen(handle, &listener));
		for (int i = 0; i < 100; i++)
			OK(net.accept(listener, &end, &offload));
		send_note(handle, sizeof(handle));
	} else {
		receive_note(handle, sizeof(handle));
		for (int i = 0; i < 100; i++)
			OK(net_connect(handle, &end));
	}
	CHECK(!end);
	meet();
	/* A listener serves again once its last connection has closed. */
	for (int round = 0; round < 2; round++, end = NULL) {
		UNTIL(end)
			OK(side ? net.accept(listener, &end, &offload) : net_connect(handle, &end));
		CHECK(!offload && !finish(post(&(struct connection){ .end = end }, 0, 0)));
		OK(close_end(end));
	}
	OK(net.close_listen(listener));
}

static unsigned long pinned_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	unsigned long kib = 0;
	char line[256];

	CHECK(status);
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmPin:", 6))
			kib = strtoul(line + 6, NULL, 10);
	fclose(status);
	return kib << 10;
}

static void share_a_pool(unsigned int count)
{
	static unsigned char pool[POOL];
	struct connection all[MANY];
	unsigned long pinned = 0;

	for (unsigned int i = 0; i < count; i++)
		all[i] = (struct connection){ .end = open_end(), .bytes = pool + i * PIECE };
	for (unsigned int i = 0; i < count; i++) {
		OK(net.register_memory(all[i].end, pool, POOL, TWR_NET_HOST_MEMORY,
				       &all[i].memory));
		if (!i)
			pinned = pinned_bytes();
	}
	CHECK(pinned_bytes() == pinned);
	/* Each goes before the next is used, which must not take the pool away from that. */
	for (unsigned int i = 0; i < count; i++) {
		carry(&all[i], PIECE, i);
		OK(net.deregister_memory(all[i].end, all[i].memory));
		OK(close_end(all[i].end));
	}
}

static void one_pool_on_a_few_connections(void)
{
	share_a_pool(3);
}

static void one_pool_on_many_connections(void)
{
	share_a_pool(MANY);
}

static void repeats_take_one_slot(void)
{
	struct connection connection = open_connection(PIECE);
	void *memory;

	for (unsigned int i = 0; i < 2 * TWR_NET_SLOTS; i++)
		OK(net.register_memory(connection.end, connection.bytes, PIECE, TWR_NET_HOST_MEMORY,
				       &memory));
	for (unsigned int i = 0; i < 2 * TWR_NET_SLOTS; i++)
		OK(net.deregister_memory(connection.end, memory));
	carry(&connection, PIECE, 1);
	close_connection(&connection);
}

static void slots_run_out_and_come_back(void)
{
	struct connection whole = open_connection(PIECE), part = whole;
	void *extra;

	for (size_t length = 2; length < TWR_NET_SLOTS; length++)
		OK(net.register_memory(whole.end, whole.bytes, length, TWR_NET_HOST_MEMORY,
				       &part.memory));
	REFUSED(net.register_memory(whole.end, whole.bytes, 1, TWR_NET_HOST_MEMORY, &extra),
		TWR_NET_SYSTEM_ERROR, "at most 255");
	carry(&part, TWR_NET_SLOTS - 1, 1);
	OK(net.deregister_memory(whole.end, part.memory));
	OK(net.register_memory(whole.end, whole.bytes, 1, TWR_NET_HOST_MEMORY, &part.memory));
	carry(&part, 1, 2);
	OK(close_end(whole.end));
	free(whole.bytes);
}

static void strange_handles_are_refused(void)
{
	union {
		struct twr_net_handle as;
		char bytes[TWR_NET_HANDLE_SIZE];
	} own, bad = { 0 };
	void *listener, *end;

	OK(net_listen(&own, &listener));
	REFUSED(net_connect(&bad, &end), TWR_NET_INVALID_USAGE, "not using this plugin");
	bad = own;
	bad.as.version++;
	REFUSED(net_connect(&bad, &end), TWR_NET_INVALID_USAGE, "version mismatch");
	bad = own;
	bad.as.local = !own.as.local;
	REFUSED(net_connect(&bad, &end), TWR_NET_INVALID_USAGE, "the same TWINRAIL_BACKEND");
	bad = own;
	memset(bad.as.node, 'x', sizeof(bad.as.node));
	REFUSED(net_connect(&bad, &end), TWR_NET_SYSTEM_ERROR, "malformed");
	if (!own.as.local)
		REFUSED(net_connect(&own, &end), TWR_NET_INVALID_USAGE, "two ranks on node");
	CHECK(!end);
	OK(net.close_listen(listener));
}

const struct test_case setup_cases[] = {
	{ "never_waits", set_up_never_waits },
	{ "pool", one_pool_on_a_few_connections },
	{ "repeats", repeats_take_one_slot },
	{ "handles", strange_handles_are_refused },
	{ 0 },
};

/* Posts and tests messages of @size until a call fails, and gives its result. */
static int run_into_failure(const struct connection *connection, size_t size)
{
	void *request = NULL;
	int result = 0, done = 0;

	UNTIL(result) {
		if (request)
			result = net.test(request, &done, NULL);
		if (!result && (!request || done))
			result = net_post(connection->end, connection->bytes, size,
					  connection->memory, &request);
	}
	return result;
}

static void a_send_too_large_fails_both_ends(void)
{
	struct connection connection = open_connection(200);

	memset(connection.bytes, side, 200);
	REFUSED(run_into_failure(&connection, side ? 100 : 101), TWR_NET_INVALID_USAGE,
		"met a receive of 100");
	CHECK(connection.bytes[0] == side && connection.bytes[100] == side);
	meet();
	close_connection(&connection);
}

/* As an aborting NCCL does. Its memory is left alone, and the connection beside it lives on. */
static void a_receiver_gives_up(void)
{
	struct connection lost = open_connection(PIECE), kept = open_connection(PIECE);

	if (side) {
		post(&lost, 0, PIECE);
		OK(net.deregister_memory(lost.end, lost.memory));
		lost.memory = NULL;
	} else {
		memset(lost.bytes, 1, PIECE);
	}
	meet();
	if (!side) {
		void *request = post(&lost, 0, PIECE);
		int result = 0, done = 0;

		UNTIL(result || done)
			result = net.test(request, &done, NULL);
		REFUSED(result ? result : run_into_failure(&lost, PIECE), TWR_NET_REMOTE_ERROR,
			"aborted");
	}
	carry(&kept, PIECE, 1);
	CHECK(!side || !memchr(lost.bytes, 1, PIECE));
	close_connection(&lost);
	close_connection(&kept);
}

static void what_was_sent_outlasts_a_close(void)
{
	struct connection connection = open_connection(PIECE);
	void *request;

	if (!side) {
		carry(&connection, PIECE, 1);
		close_connection(&connection);
		meet();
		return;
	}
	request = post(&connection, 0, PIECE);
	meet();
	CHECK(finish(request) == PIECE && holds(connection.bytes, PIECE, 1));
	REFUSED(run_into_failure(&connection, PIECE), TWR_NET_REMOTE_ERROR, "closed by the peer");
	close_connection(&connection);
}

const struct test_case ending_cases[] = {
	{ "too_large", a_send_too_large_fails_both_ends },
	{ "given_up", a_receiver_gives_up },
	{ "closed", what_was_sent_outlasts_a_close },
	{ 0 },
};

/* Side @victim dies in mid-stream. The other's two connections say so once between them. */
static void die(int victim)
{
	struct connection busy = open_connection(PIECE), idle = open_connection(PIECE);

	carry(&busy, PIECE, 1);
	meet();
	if (side == victim) {
		post(&busy, 0, PIECE);
		raise(SIGKILL);
	}
	REFUSED(run_into_failure(&busy, PIECE), TWR_NET_REMOTE_ERROR, "process ended");
	CHECK(run_into_failure(&idle, PIECE) == TWR_NET_REMOTE_ERROR && warnings == 1);
	close_connection(&busy);
	close_connection(&idle);
}

static void the_sender_dies(void)
{
	die(0);
}

static void the_receiver_dies(void)
{
	die(1);
}

/* The error takes 30 s. */
static void the_listener_dies(void)
{
	char handle[TWR_NET_HANDLE_SIZE];
	void *end = NULL;
	int result = 0;

	if (side) {
		OK(net_listen(handle, &end));
		OK(net.close_listen(end));
		send_note(handle, sizeof(handle));
		raise(SIGKILL);
	}
	receive_note(handle, sizeof(handle));
	UNTIL(result)
		result = net_connect(handle, &end);
	REFUSED(result, TWR_NET_REMOTE_ERROR, "has not answered");
}

/* From version 11, finalizing must release these. */
static void nothing_is_closed(void)
{
	struct connection connection = open_connection(PIECE);
	char handle[TWR_NET_HANDLE_SIZE];
	void *listener;

	carry(&connection, PIECE, 1);
	OK(net_listen(handle, &listener));
	meet();
}

/* On the local backend, as under Yama or in a strict container. */
static void the_kernel_forbids_writing(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { .len = COUNT(rules), .filter = rules };
	void *end, *memory;

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
	end = open_end();
	if (side)
		REFUSED(net.register_memory(end, rules, sizeof(rules), TWR_NET_HOST_MEMORY,
					    &memory),
			TWR_NET_SYSTEM_ERROR, "ptrace_scope");
	meet();
	OK(close_end(end));
}

const struct test_case named_cases[] = {
	{ "forbidden", the_kernel_forbids_writing },
	{ "many", one_pool_on_many_connections },
	{ "slots", slots_run_out_and_come_back },
	{ "quiet", quiet_data_path },
	{ "abandoned", nothing_is_closed },
	{ "dead_sender", the_sender_dies },
	{ "dead_receiver", the_receiver_dies },
	{ "dead_listener", the_listener_dies },
	{ "rate", measure_rate },
	{ "steady", carry_steadily },
	{ 0 },
};
