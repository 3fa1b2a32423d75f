// SPDX-License-Identifier: MIT
/* Leaving, and what a node remembers of its cluster. */
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "net.h"

static enum twr_left_how leave(struct host *host)
{
	struct client *client = ask_leave(host);
	char name[TWR_NAME_SIZE];

	assert_int_equal(client_wait(client), 0);
	twr_unpack_text(&client->body, name, sizeof(name));
	assert_string_equal(name, host->name);
	assert_false(host->saved);
	client_close(client);
	return twr_unpack(&client->body, 1);
}

static bool knows(struct host *host, const char *name)
{
	bool installed = false;

	for (unsigned int i = 0; i < NET_HOSTS; i++)
		installed |= !strcmp(host->peers[i].name, name);
	assert_int_equal(twr_map_find(ask_map(host), name) >= 0, installed);
	return installed;
}

static void every_member_forgets_a_node_that_leaves(void **state)
{
	for (uint64_t seed = 1; seed <= 5; seed++) {
		char token[TWR_TOKEN_SIZE];

		net_ring(6, seed);
		ask_invite(HOST(0), 600, token);
		host_stop(HOST(4));
		net.loss_percent = 30;
		assert_int_equal(leave(HOST(1)), TWR_LEFT_CLEANLY);
		assert_int_equal(leave(HOST(1)), TWR_LEFT_NOTHING);
		assert_false(knows(HOST(1), "node0"));
		net_run(3000);
		host_stop(HOST(3));
		host_start(HOST(3));
		host_start(HOST(4));
		net.loss_percent = 0;
		net_run(3000);
		for (unsigned int host = 0; host < 6; host++)
			assert_true(host == 1 || !knows(HOST(host), "node1"));

		assert_int_equal(client_wait(ask_join(HOST(1), token)), 0);
		net_converge(6, 2);
	}
}

static void a_node_that_left_unheard_is_forgotten_when_it_joins_again(void **state)
{
	net_switch(3, 1);
	host_plug(HOST(2), 0, 0);
	assert_int_equal(leave(HOST(2)), TWR_LEFT_UNHEARD);
	assert_true(knows(HOST(0), "node2"));
	host_plug(HOST(2), 0, 1);
	net_join();
	net_run(7000);
	net_converge(3, 2);
	assert_string_equal(HOST(2)->node.name, "node2");
}

static void leaving_needs_root_no_job_and_a_disk(void **state)
{
	struct twr_packer request = TWR_PACKER(16);
	struct client *job;

	net_switch(2, 1);
	begin_request(&request, TWR_ASK_LEAVE);
	assert_refused(client_ask(HOST(0), false, &request), EPERM, "only root");
	job = ask_claim(HOST(0), "job", 0, 1, 0);
	assert_refused(ask_leave(HOST(0)), EBUSY, "a job is running");
	client_close(job);
	HOST(0)->stats_error = -ENOBUFS;
	assert_refused(ask_leave(HOST(0)), ENOBUFS, "cannot ask the module");
	HOST(0)->stats_error = 0;
	HOST(0)->save_error = -EROFS;
	assert_refused(ask_leave(HOST(0)), EROFS, "cannot save");
	assert_true(host_reaches(HOST(0), HOST(1)));
}

static void only_a_channel_that_outlasts_the_proofs_is_a_job(void **state)
{
	struct client *impatient;

	net_switch(3, 1);
	HOST(0)->channels = 1;
	HOST(0)->proof_channels = 2;
	assert_refused(ask_leave(HOST(0)), EBUSY, "a job is running");
	assert_int_equal(HOST(0)->proof_channels, 2);
	/* Until it has decided, the node is a member like any other, and its client may give up. */
	impatient = ask_leave(HOST(0));
	host_stop(HOST(2));
	assert_int_equal(leave(HOST(1)), TWR_LEFT_CLEANLY);
	assert_int_equal(impatient->error, NET_PENDING);
	client_close(impatient);
	HOST(0)->channels = 0;
	net_run(5000);
	assert_true(HOST(0)->saved);
	assert_int_equal(leave(HOST(0)), TWR_LEFT_UNHEARD);
}

static void a_restored_copy_of_a_node_that_left_is_named(void **state)
{
	static struct twr_identity copy;

	net_switch(2, 1);
	copy = HOST(1)->identity;
	leave(HOST(1));
	host_stop(HOST(1));
	HOST(1)->identity = copy;
	HOST(1)->saved = true;
	host_start(HOST(1));
	net_run(7000);
	assert_false(knows(HOST(0), "node1"));
	assert_mentions(ask_status(HOST(0), 0)->peers[0].note, "has left this cluster");
}

static void more_departures_than_are_remembered_still_settle(void **state)
{
	char token[TWR_TOKEN_SIZE];

	net_switch(3, 1);
	ask_invite(HOST(0), 3600, token);
	for (unsigned int round = 0; round < TWR_DEPARTURES + 6; round++) {
		struct client *client;

		assert_int_equal(leave(HOST(2)), TWR_LEFT_CLEANLY);
		client = ask_join(HOST(2), token);
		assert_int_equal(client_wait(client), 0);
		client_close(client);
		net_run(500);
	}
	net_run(2000);
	net_converge(3, 2);
	assert_int_equal(HOST(0)->node.digest, HOST(2)->node.digest);
}

static void a_newcomer_learns_of_members_that_are_off(void **state)
{
	char token[TWR_TOKEN_SIZE];

	net_switch(3, 1);
	leave(HOST(2));
	net_run(500);
	host_stop(HOST(1));
	host_stop(HOST(0));
	host_load_module(HOST(0), false);
	host_start(HOST(0));
	host_load_module(HOST(0), true);
	ask_invite(HOST(0), 60, token);
	assert_int_equal(client_wait(ask_join(HOST(2), token)), 0);
	net_run(1000);
	assert_true(knows(HOST(2), "node1"));
}

static void a_member_that_was_saved_with_no_traffic_class_opens_whole(void **state)
{
	static const uint8_t key[TWR_KEY_SIZE] = { 1, 2, 3 };
	struct twr_packer file = TWR_PACKER(TWR_STATE_MAX);
	static struct twr_identity read;
	unsigned int version;
	uint8_t check[16];
	size_t member;

	twr_pack_bytes(&file, "twinrail\2\0\0", 12);
	twr_pack(&file, 7, 8);
	twr_pack_bytes(&file, key, TWR_KEY_SIZE);
	twr_pack_bytes(&file, key, TWR_KEY_SIZE);
	twr_pack_fields(&file, twr_lineage_format, &(struct twr_lineage){ 0 });
	twr_pack(&file, 1, 1);
	member = twr_pack_begin(&file);
	twr_pack(&file, 8, 8);
	twr_pack_bytes(&file, key, TWR_KEY_SIZE);
	twr_pack_text(&file, "spark1");
	twr_pack_end(&file, member);
	twr_pack(&file, 0, 1);
	crypto_generichash(check, sizeof(check), file.data, file.length, NULL, 0);
	twr_pack_bytes(&file, check, sizeof(check));
	assert_int_equal(twr_identity_decode(&read, &version, file.data, file.length), 0);
	assert_int_equal(read.member_count, 1);
	assert_string_equal(read.members[0].host, "spark1");
	assert_int_equal(read.members[0].traffic_class, 0);
}

static void a_state_file_with_any_change_or_cut_is_refused(void **state)
{
	struct twr_packer file = TWR_PACKER(TWR_STATE_MAX);
	static struct twr_identity read;
	unsigned int version;

	net_switch(3, 1);
	twr_identity_encode(&file, &HOST(0)->identity);
	for (size_t at = 0; at < file.length; at++) {
		assert_true(twr_identity_decode(&read, &version, file.data, at));
		file.data[at] ^= 1 << at % 8;
		assert_true(twr_identity_decode(&read, &version, file.data, file.length));
		file.data[at] ^= 1 << at % 8;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		net_test(every_member_forgets_a_node_that_leaves),
		net_test(a_node_that_left_unheard_is_forgotten_when_it_joins_again),
		net_test(leaving_needs_root_no_job_and_a_disk),
		net_test(only_a_channel_that_outlasts_the_proofs_is_a_job),
		net_test(a_restored_copy_of_a_node_that_left_is_named),
		net_test(more_departures_than_are_remembered_still_settle),
		net_test(a_newcomer_learns_of_members_that_are_off),
		net_test(a_member_that_was_saved_with_no_traffic_class_opens_whole),
		net_test(a_state_file_with_any_change_or_cut_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
