// SPDX-License-Identifier: MIT
/* The ways in which a connection ends, or fails to begin. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"
#include "nccl/net/net.h"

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

/*
 * As an aborting NCCL does. Its memory is left alone, the connection beside it in the trunk says
 * that it has failed too, and the one that goes the other way lives on.
 */
static void a_receiver_gives_up(void)
{
	struct connection lost = open_connection(PIECE), beside = open_connection(PIECE), kept;

	side = !rank;
	kept = open_connection(PIECE);
	side = rank;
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
	REFUSED(run_into_failure(&beside, PIECE),
		side ? TWR_NET_SYSTEM_ERROR : TWR_NET_REMOTE_ERROR, side ? "given up" : "aborted");
	side = !rank;
	carry(&kept, PIECE, 1);
	close_connection(&kept);
	side = rank;
	CHECK(!side || !memchr(lost.bytes, 1, PIECE));
	close_connection(&lost);
	close_connection(&beside);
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
		send_note(!rank, handle, sizeof(handle));
		raise(SIGKILL);
	}
	receive_note(!rank, handle, sizeof(handle));
	UNTIL(result)
		result = net_connect(handle, &end);
	REFUSED(result, TWR_NET_REMOTE_ERROR, "has not answered");
}

static bool is_answered(const struct twr_net_domain *domain)
{
	const struct twr_channel *dialled =
		container_of(domain->trunks.next, struct twr_net_trunk, node)->dial.channel;

	return dialled && twr_channel_status(dialled) == TWR_CHANNEL_OPEN;
}

/* Side @victim dies once the sender has dialled. The other, still connecting, says so. */
static void die_connecting(int victim)
{
	char handle[TWR_NET_HANDLE_SIZE];
	void *listener = NULL, *end = NULL, *offload = NULL;
	const struct twr_net_domain *domain = context;
	int result = 0;

	if (side) {
		OK(net_listen(handle, &listener));
		send_note(0, handle, sizeof(handle));
	} else {
		receive_note(1, handle, sizeof(handle));
		UNTIL(!twr_list_empty(&domain->trunks) && is_answered(domain))
			OK(net_connect(handle, &end));
	}
	meet();
	if (side == victim)
		raise(SIGKILL);
	UNTIL(result)
		result = side ? net.accept(listener, &end, &offload) : net_connect(handle, &end);
	REFUSED(result, TWR_NET_REMOTE_ERROR, "process ended");
}

static void the_sender_dies_connecting(void)
{
	die_connecting(0);
}

static void the_receiver_dies_connecting(void)
{
	die_connecting(1);
}

/* It takes longer to call accept than a listener may take to answer. */
static void accept_late(void)
{
	char handle[TWR_NET_HANDLE_SIZE];
	void *listener = NULL, *end = NULL, *offload = NULL;

	if (side) {
		OK(net_listen(handle, &listener));
		send_note(0, handle, sizeof(handle));
		sleep(35);
	} else {
		receive_note(1, handle, sizeof(handle));
	}
	UNTIL(end)
		OK(side ? net.accept(listener, &end, &offload) : net_connect(handle, &end));
	CHECK(!finish(post(&(struct connection){ .end = end }, 0, 0)));
}

/* The first trunk is full, or has closed. A listener that stays keeps the old listening channel. */
static void accept_late_after(unsigned int connections, bool closed)
{
	char handle[TWR_NET_HANDLE_SIZE];
	void *listener, *end = NULL;

	OK(net_listen(handle, &listener));
	while (connections--)
		end = open_end();
	if (closed)
		OK(close_end(end));
	meet();
	accept_late();
}

static void accept_late_beside_a_full_trunk(void)
{
	accept_late_after(CHANNELS, false);
}

static void accept_late_after_a_closed_trunk(void)
{
	accept_late_after(1, true);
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
	{ "dead_connecting_sender", the_sender_dies_connecting },
	{ "dead_connecting_receiver", the_receiver_dies_connecting },
	{ "late", accept_late },
	{ "late_second", accept_late_beside_a_full_trunk },
	{ "late_again", accept_late_after_a_closed_trunk },
	{ "nccl", connect_as_nccl_does },
	{ "nccl_light", connect_with_few_buffers },
	{ "rate", measure_rate },
	{ "rate_of_many", measure_rate_of_many },
	{ "steady", carry_steadily },
	{ 0 },
};
