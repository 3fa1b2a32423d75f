// SPDX-License-Identifier: MIT
/* RPCs between simulated daemons, whose tasks end when the test says so. */
#include <errno.h>
#include <string.h>

#include "../daemon/net.h"
#include "daemon/core/peer.h"
#include "daemon/requests/dispatch.h"
#include "daemon/requests/rpc_server.h"
#include "doctor/checks/matrix.h"

#define FIRST_TASK 1000000
#define ANSWER_BYTES 30000

static const struct twr_node_ops *plain;
static struct twr_node_ops ops;
static unsigned int started[NET_HOSTS];
static bool drop_jumbo;
static int last_task = FIRST_TASK;

static int op_rpc(struct twr_node *node, const struct twr_rpc_server *server)
{
	started[(struct host *)node - net.hosts]++;
	return ++last_task;
}

static void op_cancel(struct twr_node *node, int task)
{
	if (task <= FIRST_TASK)
		plain->cancel(node, task);
}

/* The receiving socket cuts a long frame, as here. */
static void op_send(struct twr_node *node, unsigned int half, const uint8_t mac[TWR_MAC_SIZE],
		    const uint8_t *frame, size_t size)
{
	if (size <= TWR_FRAME_MAX || !drop_jumbo || half)
		plain->send(node, half, mac, frame, size < TWR_FRAME_MAX ? size : TWR_FRAME_MAX);
}

/* The daemons probe unasked only with @half_mbit other than a Spark's, as the halves have no PCI. */
static void equip(uint32_t half_mbit)
{
	plain = HOST(0)->node.ops;
	ops = *plain;
	ops.rpc = op_rpc;
	ops.cancel = op_cancel;
	ops.send = op_send;
	drop_jumbo = false;
	memset(started, 0, sizeof(started));
	for (unsigned int i = 0; i < net.count; i++) {
		HOST(i)->node.ops = &ops;
		HOST(i)->node.half_mbit = half_mbit;
		HOST(i)->wake_at = 0;
	}
}

static struct client *ask(const char *node, enum twr_rpc_kind kind)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX);

	begin_request(&request, TWR_ASK_RPC);
	twr_pack_text(&request, node);
	twr_pack_fields(&request, twr_rpc_format, &(struct twr_rpc){ .kind = kind });
	return client_ask(HOST(0), false, &request);
}

static struct twr_rpc_server *running(struct host *host)
{
	struct twr_rpc_server *server = host->node.rpc_servers;

	while (server && !server->task)
		server = server->next;
	return server;
}

static void end(struct host *host, const char *answer, const char *failure)
{
	struct twr_rpc_server *server = running(host);

	assert_non_null(server);
	server->answer->length = strlen(answer);
	memcpy(server->answer->text, answer, strlen(answer));
	twr_node_task_ended(&host->node, server->task, failure);
	host->wake_at = 0;
}

static void a_long_answer_crosses_a_lossy_ring_whole(void **state)
{
	static char answer[ANSWER_BYTES + 1];

	net_ring(5, 1);
	equip(TWR_SPARK_HALF_MBIT);
	net.loss_percent = 20;
	net.jitter_ms = 5;
	for (unsigned int run = 1; run <= 20; run++) {
		const size_t lengths[] = { 0, 1, 1280, 20480, 20481, ANSWER_BYTES };
		size_t length = lengths[run % TWR_LENGTH(lengths)];
		struct client *client = ask("node2", TWR_RPC_FACTS);

		for (size_t i = 0; i <= length; i++)
			answer[i] = (char)(i < length ? 1 + net_random(255) : 0);
		net_run(3000);
		end(HOST(2), answer, NULL);
		assert_int_equal(client_wait(client), 0);
		assert_int_equal(client->body.left, length);
		assert_memory_equal(client->body.data, answer, length);
		assert_int_equal(started[2], run);
		client_close(client);
	}
	net_run(6000);
	assert_null(HOST(2)->node.rpc_servers);
}

static void failures_are_named(void **state)
{
	struct client *client;

	net_switch(3, 2);
	equip(TWR_SPARK_HALF_MBIT);
	assert_refused(ask("nowhere", TWR_RPC_FACTS), ENOENT, "nowhere is not a member");
	assert_refused(ask("node1", 99), EOPNOTSUPP, "cannot do that");
	client = ask("", TWR_RPC_GPU);
	net_run(100);
	assert_refused(ask("node0", TWR_RPC_RAIL), EBUSY, "another probe");
	end(HOST(0), "", "no GPU");
	assert_refused(client, EIO, "no GPU");
	host_stop(HOST(2));
	assert_refused(ask("node2", TWR_RPC_FACTS), ETIMEDOUT, "node2 does not answer");
}

static void lists_of_jobs_take_turns_and_do_not_hold_up_the_doctor(void **state)
{
	enum {
		LISTS = 16
	};
	struct client *lists[LISTS];

	net_switch(2, 3);
	equip(TWR_SPARK_HALF_MBIT);
	for (size_t i = 0; i < LISTS; i++)
		lists[i] = ask("node1", TWR_RPC_JOBS);
	net_run(500);
	assert_int_equal(started[1], 2);
	ask("node1", TWR_RPC_FACTS);
	net_run(500);
	assert_int_equal(started[1], 3);
	for (; running(HOST(1)); net_run(100))
		end(HOST(1), "", NULL);
	for (size_t i = 0; i < LISTS; i++)
		assert_int_equal(lists[i]->error, 0);
}

static void a_server_ends_with_its_client(void **state)
{
	struct client *client;

	net_switch(2, 3);
	equip(TWR_SPARK_HALF_MBIT);
	client = ask("node1", TWR_RPC_RAIL);
	net_run(20000);
	assert_non_null(running(HOST(1)));
	client_close(client);
	net_run(100);
	assert_null(HOST(1)->node.rpc_servers);

	ask("node1", TWR_RPC_RAIL);
	net_run(100);
	net.loss_percent = 100;
	net_run(6000);
	assert_null(HOST(1)->node.rpc_servers);
}

static void only_the_rail_that_drops_jumbo_frames_is_blamed(void **state)
{
	net_switch(2, 4);
	equip(TWR_SPARK_HALF_MBIT);
	drop_jumbo = true;
	ask("", TWR_RPC_FACTS);
	net_run(500);
	twr_for_each_peer(peer, &HOST(0)->node) {
		for (int id = 0; id < 2; id++) {
			struct twr_rail_facts rail = { .id = twr_number(id) };

			twr_echoes_judge(&HOST(0)->node, &running(HOST(0))->echoes, peer, &rail);
			assert_int_equal(rail.jumbo.value,
					 id ? TWR_CROSSING_OPEN : TWR_CROSSING_DROPPED);
		}
	}
}

/* Ends every probe whose two ends run. Returns how many those were, and of them how many sure. */
static unsigned int serve_probes(unsigned int ms, const char *answer, unsigned int *sure)
{
	unsigned int count = 0;

	for (*sure = 0; ms; ms -= 100) {
		net_run(100);
		for (unsigned int i = 0; i < net.count * net.count; i++) {
			struct host *a = HOST(i / net.count), *b = HOST(i % net.count);
			const struct twr_rpc_server *one = running(a), *other = running(b);

			if (a >= b || !one || !other ||
			    memcmp(one->rpc.secret, other->rpc.secret, TWR_SECRET_SIZE) != 0)
				continue;
			assert_true(one->rpc.flags & TWR_RPC_BRIEF);
			*sure += !!(one->rpc.flags & TWR_RPC_SURE);
			count++;
			end(a, answer, NULL);
			end(b, answer, NULL);
		}
	}
	return count;
}

static void each_rail_of_a_switch_is_probed_once_and_a_slow_one_twice(void **state)
{
	unsigned int sure;

	net_switch(6, 5);
	equip(50);
	assert_int_equal(serve_probes(1900, "", &sure), 0);
	assert_int_equal(serve_probes(120000, "", &sure), 2 * 15);
	assert_int_equal(sure, 0);
	host_plug(HOST(3), 0, 0);
	assert_int_equal(serve_probes(10000, "", &sure), 0);
	host_plug(HOST(3), 0, HOST(0)->segments[0]);
	assert_int_equal(serve_probes(120000, TWR_RPC_SLOW, &sure), 2 * 2 * 5);
	assert_int_equal(sure, 2 * 5);
}

static void an_unasked_probe_gives_way_to_a_job(void **state)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX);
	struct client *rank;
	unsigned int sure;

	net_switch(2, 6);
	equip(50);
	net_run(2200);
	assert_true(running(HOST(0)) && running(HOST(1)));
	begin_request(&request, TWR_ASK_CLAIM);
	twr_pack_text(&request, "job");
	twr_pack(&request, 0, 2);
	twr_pack(&request, 2, 2);
	twr_pack(&request, TWR_FOREVER_MS, 4);
	rank = client_ask(HOST(1), false, &request);
	net_run(100);
	assert_false(running(HOST(0)) || running(HOST(1)));
	assert_int_equal(serve_probes(60000, "", &sure), 0);
	client_close(rank);
	assert_int_equal(serve_probes(20000, "", &sure), 2);
}

static void a_probe_gives_way_to_a_leave(void **state)
{
	struct client *probe, *leave;

	net_switch(2, 6);
	equip(TWR_SPARK_HALF_MBIT);
	probe = ask("node1", TWR_RPC_RAIL);
	net_run(100);
	HOST(1)->channels = 1;
	leave = ask_leave(HOST(1));
	assert_refused(probe, EBUSY, "node1 has been asked to leave");
	assert_null(running(HOST(1)));
	HOST(1)->channels = 0;
	assert_int_equal(client_wait(leave), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		net_test(a_long_answer_crosses_a_lossy_ring_whole),
		net_test(failures_are_named),
		net_test(lists_of_jobs_take_turns_and_do_not_hold_up_the_doctor),
		net_test(a_server_ends_with_its_client),
		net_test(only_the_rail_that_drops_jumbo_frames_is_blamed),
		net_test(each_rail_of_a_switch_is_probed_once_and_a_slow_one_twice),
		net_test(an_unasked_probe_gives_way_to_a_job),
		net_test(a_probe_gives_way_to_a_leave),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
