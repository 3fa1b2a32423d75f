// SPDX-License-Identifier: MIT
/* Channels: how two ends meet, export, and part. */
#include "engine/wire.h"
#include "fabric.h"

static bool both_open(const struct sim *sim)
{
	return sim_status(&sim->ends[0]) == TWR_CHANNEL_OPEN &&
	       sim_status(&sim->ends[1]) == TWR_CHANNEL_OPEN;
}

static void ends_meet_though_most_offers_are_lost(void **state)
{
	(void)state;
	for (u64 seed = 0; seed < 100; seed++) {
		struct sim *sim = sim_create(seed, 1, 1, 0);

		sim->control_loss = 60;
		assert_int_equal(sim_open(&sim->ends[0], 0, 1), 0);
		sim_pass_time(sim, sim_random(sim, 600) * SIM_MS);
		assert_int_equal(sim_open(&sim->ends[1], 0, 1), 0);
		while (!both_open(sim)) {
			assert_in_range(sim->now_ns, 0, 30000 * SIM_MS);
			for (int i = 0; i < 20; i++)
				sim_step(sim);
			sim_pass_time(sim, 50 * SIM_MS);
		}
		sim_settle(sim);
		assert_int_equal(sim->control_count, 0);
		sim_destroy(sim);
	}
}

static void ends_keep_the_rails_that_both_have(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct twr_ioc_query query = { 0 };

	(void)state;
	assert_int_equal(sim_open(&sim->ends[0], 0, 1), 0);
	assert_int_equal(sim_open(&sim->ends[1], 2, 1), 0);
	sim_settle(sim);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(twr_eng_channel_query(&sim->ends[i].channel, &query), 0);
		assert_int_equal(query.status, TWR_CHANNEL_OPEN);
		assert_int_equal(query.rails[0].id, TWR_NO_RAIL);
		assert_int_equal(query.rails[1].id, 1);
	}
	sim_destroy(sim);

	sim = sim_create(1, 1, 1, 0);
	assert_int_equal(sim_open(&sim->ends[0], 0, TWR_NO_RAIL), 0);
	sim_settle(sim);
	assert_int_equal(sim_open(&sim->ends[1], TWR_NO_RAIL, 1), 0);
	sim_settle(sim);
	assert_int_equal(sim_status(&sim->ends[0]), SIM_FAILED(TWR_FAULT_NO_RAIL));
	assert_int_equal(sim->ends[1].channel.reason, TWR_FAULT_NO_RAIL);
	sim_destroy(sim);
}

static void only_the_right_peer_and_secret_connect(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_end *end = &sim->ends[1];
	struct sim_control offer;

	(void)state;
	assert_int_equal(sim_open(&sim->ends[0], 0, 1), 0);
	offer = sim->controls[0];
	assert_int_equal(sim_open(end, 0, 1), 0);
	twr_eng_control(&end->engine, 2, offer.bytes, offer.length);
	for (size_t length = 0; length < offsetof(struct twr_wire_offer, heal_ms); length++)
		twr_eng_control(&end->engine, 1, offer.bytes, length);
	offer.bytes[offsetof(struct twr_wire_control, secret) + TWR_SECRET_SIZE - 1] ^= 1;
	twr_eng_control(&end->engine, 1, offer.bytes, offer.length);
	assert_false(end->connect_asked);
	sim_settle(sim);
	assert_true(both_open(sim));
	sim_destroy(sim);
}

static void another_wire_version_is_named(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);

	(void)state;
	assert_int_equal(sim_open(&sim->ends[0], 0, 1), 0);
	sim->controls[0].bytes[0] = 9;
	assert_int_equal(sim_open(&sim->ends[1], 0, 1), 0);
	sim->control_count = 1;
	sim_settle(sim);
	assert_int_equal(sim_status(&sim->ends[1]), SIM_FAILED(TWR_FAULT_VERSION));
	assert_int_equal(sim->ends[1].channel.reason, 9);
	sim_destroy(sim);
}

static void an_earlier_channel_does_not_end_a_later_one(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_control late_close;

	(void)state;
	sim_connect(sim, 0, 1);
	for (int i = 0; i < 2; i++)
		twr_eng_channel_remove(&sim->ends[i].channel);
	late_close = sim->controls[0];
	sim_connect(sim, 0, 1);
	twr_eng_control(&late_close.to->engine, 1, late_close.bytes, late_close.length);
	assert_true(both_open(sim));
	sim_destroy(sim);
}

/* A late offer of ours lets an end meet one that has another partner, or has been left by it. */
static void an_end_that_is_taken_or_left_is_not_mistaken_for_a_restart(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_wire_offer offer = {
		.control = { { TWR_WIRE_VERSION, TWR_WIRE_OFFER, 1 }, "shared", .nonce = 77 }
	};
	struct twr_wire_close answer;

	(void)state;
	sim_heal(end, 3);
	sim_connect(sim, 0, 1);
	offer.control.peer_nonce = end->channel.nonce;
	assert_true(twr_eng_control(&end->engine, 1, &offer, sizeof(offer)));
	sim_settle(sim);
	assert_true(both_open(sim));

	assert_int_equal(twr_eng_channel_close(&end->peer->channel, &(struct twr_ioc_close){ 0 }),
			 0);
	sim_settle(sim);
	assert_int_equal(sim_status(end), TWR_CHANNEL_CLOSED);
	assert_true(twr_eng_control(&end->engine, 1, &offer, sizeof(offer)));
	assert_int_equal(sim->control_count, 1);
	memcpy(&answer, sim->controls[0].bytes, sizeof(answer));
	assert_int_equal(answer.control.peer_nonce, 77);
	assert_int_equal(answer.leave.farewell, TWR_FAREWELL_CLOSED);

	offer.control.peer_nonce++;
	assert_false(twr_eng_control(&end->engine, 1, &offer, sizeof(offer)));
	sim_destroy(sim);
}

static void an_export_holds_its_region_until_withdrawn(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_ioc_wait wait = { .what = TWR_WAIT_IMPORTED, .slot = SIM_DATA_SLOT };
	struct twr_ioc_export arg = { .slot = SIM_DATA_SLOT, .region = end->data.eng.handle };

	(void)state;
	sim_connect(sim, 0, 1);
	assert_int_equal(twr_eng_channel_wait(&end->peer->channel, &wait), 0);
	assert_int_equal(wait.length, SIM_REGION_SIZE);
	assert_int_equal(twr_eng_channel_export(&end->channel, &arg), -EEXIST);
	arg.region = end->source.eng.handle;
	assert_int_equal(twr_eng_channel_export(&end->channel, &arg), -EACCES);
	arg.region = 0;
	assert_int_equal(twr_eng_channel_export(&end->channel, &arg), 0);
	assert_int_equal(twr_eng_channel_export(&end->channel, &arg), -EAGAIN);
	assert_int_equal(twr_eng_region_remove(&end->domain, &end->data.eng), -EBUSY);
	sim_settle(sim);
	assert_int_equal(end->data.eng.users, 0);
	assert_int_equal(twr_eng_channel_wait(&end->peer->channel, &wait), -EAGAIN);
	sim_destroy(sim);
}

static void a_withdrawal_waits_for_puts_on_their_way(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_ioc_export withdraw = { .slot = SIM_DATA_SLOT };
	struct twr_request request;

	(void)state;
	sim_connect(sim, 0, 1);
	request = sim_request(end, 0, SIM_REGION_SIZE, 0, 1);
	sim_ring(end, 0, &request);
	end->qps[1].stalled = true;
	sim_settle(sim);
	assert_int_equal(twr_eng_channel_export(&end->peer->channel, &withdraw), 0);
	sim_settle(sim);
	assert_true(end->peer->channel.exporting);
	end->qps[1].stalled = false;
	sim_settle(sim);
	assert_true(sim_signalled(end->peer, 0, 1));
	assert_false(end->peer->channel.exporting);
	sim_destroy(sim);
}

static void an_end_that_goes_quiet_while_connecting_is_given_up(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);

	(void)state;
	assert_int_equal(sim_open(&sim->ends[0], 0, 1), 0);
	sim_pass_time(sim, 60000 * SIM_MS);
	assert_int_equal(sim_open(&sim->ends[1], 0, 1), 0);
	sim->control_loss = 100;
	twr_eng_channel_remove(&sim->ends[1].channel);
	sim_pass_time(sim, 29000 * SIM_MS);
	assert_int_equal(sim_status(&sim->ends[0]), TWR_CHANNEL_CONNECTING);
	sim_pass_time(sim, 2000 * SIM_MS);
	assert_int_equal(sim_status(&sim->ends[0]), SIM_FAILED(TWR_FAULT_NO_ANSWER));
	sim_destroy(sim);
}

static void closing_under_unsent_puts_is_quick_and_spares_the_ring(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_ioc_close close = { 0 };
	struct twr_request request;

	(void)state;
	sim_connect(sim, 0, 1);
	request = sim_request(end, 0, SIM_REGION_SIZE, 0, 1);
	for (int i = 0; i < 3; i++)
		sim_ring(end, 0, &request);
	twr_eng_poll(&end->engine);
	assert_int_equal(twr_eng_channel_close(&end->channel, &close), 0);
	sim_settle(sim);
	assert_true(twr_eng_channel_left(&end->channel));
	assert_int_equal(end->ring.done[0], 0);
	twr_eng_channel_remove(&end->channel);
	sim_settle(sim);
	assert_int_equal(end->ring.done[0], 3);
	assert_int_equal(end->ring.header->fault, 0);

	sim_ring(end, 0, &request);
	sim_settle(sim);
	assert_int_equal(end->ring.header->fault, TWR_FAULT_CHANNEL);
	sim_destroy(sim);
}

static void a_goodbye_never_overtakes_data(void **state)
{
	(void)state;
	for (u64 seed = 0; seed < 100; seed++) {
		struct sim *sim = sim_create(seed, 1, 1, 0);
		struct sim_end *end = &sim->ends[0];
		struct twr_ioc_close close = { 0 };
		struct twr_request request;

		sim_connect(sim, 0, 1);
		sim->control_loss = 100;
		request = sim_request(end, 0, 400000, 0, 1);
		sim_ring(end, 0, &request);
		twr_eng_poll(&end->engine);
		if (seed % 2)
			twr_eng_channel_abandon(&end->channel);
		else
			assert_int_equal(twr_eng_channel_close(&end->channel, &close), 0);
		assert_false(twr_eng_channel_left(&end->channel));
		for (int step = 0; !TWR_STATUS_ENDED(sim_status(end->peer)); step++) {
			assert_in_range(step, 0, 10000);
			sim_step(sim);
		}
		assert_true(sim_signalled(end->peer, 0, 1));
		assert_int_equal(sim_status(end->peer),
				 seed % 2 ? SIM_FAILED(TWR_FAULT_PEER_DIED) : TWR_CHANNEL_CLOSED);
		sim_settle(sim);
		assert_true(twr_eng_channel_left(&end->channel));
		sim_destroy(sim);
	}
}

static void a_goodbye_that_is_stuck_takes_the_control_path(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, 1);
	end->qps[1].stalled = true;
	twr_eng_channel_abandon(&end->channel);
	sim_settle(sim);
	assert_false(twr_eng_channel_left(&end->channel));
	assert_int_equal(sim_status(end->peer), TWR_CHANNEL_OPEN);
	twr_eng_channel_remove(&end->channel);
	sim_settle(sim);
	assert_int_equal(sim_status(end->peer), SIM_FAILED(TWR_FAULT_PEER_DIED));
	sim_destroy(sim);
}

/* An mlx5 in a fatal state refuses posts, and makes up flushed completions. */
static void a_dead_nic_ends_the_channel_and_frees_its_sources(void **state)
{
	(void)state;
	for (int in_poll = 0; in_poll < 2; in_poll++) {
		struct sim *sim = sim_create(1, 1, 4, 0);
		struct sim_end *end = &sim->ends[0];
		struct twr_request request;

		sim_connect(sim, 2, 3);
		request = sim_request(end, 0, SIM_REGION_SIZE, 0, 1);
		for (int i = 0; i < 3; i++)
			sim_ring(end, 0, &request);
		twr_eng_poll(&end->engine);
		*(in_poll ? &end->qps[1].poll_error : &end->qps[1].post_error) = -EIO;
		sim_settle(sim);
		assert_int_equal(sim_status(end), SIM_FAILED(TWR_FAULT_RAIL_ERROR));
		assert_int_equal(end->channel.reason, 3);
		assert_int_equal(end->qps[1].counters.errors, 1);
		assert_int_equal(end->ring.done[0], 3);
		assert_int_equal(end->ring.header->fault, 0);
		assert_false(sim_signalled(end->peer, 0, 1));
		assert_int_equal(sim_status(end->peer), SIM_FAILED(TWR_FAULT_PEER_FAILED));
		sim_destroy(sim);
	}
}

/* A NIC reports a broken path only to a sender. */
static void an_end_that_only_receives_finds_a_broken_rail(void **state)
{
	(void)state;
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct sim *sim = sim_create(1, 1, 1, 0);
		struct sim_end *end = &sim->ends[0];

		sim_connect(sim, 0, 1);
		sim_pass_time(sim, 3000 * SIM_MS);
		assert_true(both_open(sim));
		end->qps[side].stalled = true;
		end->qps[side].poll_error = -ETIMEDOUT;
		sim_pass_time(sim, 300 * SIM_MS);
		assert_int_equal(sim_status(end), SIM_FAILED(TWR_FAULT_RAIL_TIMEOUT));
		assert_int_equal(end->channel.reason, side);
		sim_destroy(sim);
	}
}

static void a_malformed_message_is_named_and_an_unknown_one_ignored(void **state)
{
	const struct twr_wire_header header = { TWR_WIRE_VERSION, TWR_WIRE_EXPORT, 1 };
	const struct twr_wire_export bad[] = {
		{ .header = header, .slot = TWR_ENG_SLOTS, .length = 1 },
		{ .header = header, .address = -1ULL, .length = 2 },
		{ .header = { TWR_WIRE_VERSION, TWR_WIRE_CONFIRM, 1 } },
		{ .header = { TWR_WIRE_VERSION + 1, TWR_WIRE_EXPORT, 1 } },
	};
	const struct twr_wire_header unknown = { TWR_WIRE_VERSION, 200, 1 };

	(void)state;
	for (size_t i = 0; i <= 4; i++) {
		struct sim *sim = sim_create(1, 1, 1, 0);
		struct twr_eng_rail *rail = &sim->ends[0].channel.rails[0];

		sim_connect(sim, 0, 1);
		twr_eng_receive(rail, &unknown, sizeof(unknown));
		assert_true(both_open(sim));
		if (i < 4)
			twr_eng_receive(rail, &bad[i], sizeof(bad[i]));
		else
			twr_eng_receive(rail, &header, sizeof(header));
		assert_int_equal(sim_status(&sim->ends[0]), SIM_FAILED(TWR_FAULT_PROTOCOL));
		sim_destroy(sim);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ends_meet_though_most_offers_are_lost),
		cmocka_unit_test(ends_keep_the_rails_that_both_have),
		cmocka_unit_test(only_the_right_peer_and_secret_connect),
		cmocka_unit_test(another_wire_version_is_named),
		cmocka_unit_test(an_earlier_channel_does_not_end_a_later_one),
		cmocka_unit_test(an_end_that_is_taken_or_left_is_not_mistaken_for_a_restart),
		cmocka_unit_test(an_export_holds_its_region_until_withdrawn),
		cmocka_unit_test(a_withdrawal_waits_for_puts_on_their_way),
		cmocka_unit_test(an_end_that_goes_quiet_while_connecting_is_given_up),
		cmocka_unit_test(closing_under_unsent_puts_is_quick_and_spares_the_ring),
		cmocka_unit_test(a_goodbye_never_overtakes_data),
		cmocka_unit_test(a_goodbye_that_is_stuck_takes_the_control_path),
		cmocka_unit_test(a_dead_nic_ends_the_channel_and_frees_its_sources),
		cmocka_unit_test(an_end_that_only_receives_finds_a_broken_rail),
		cmocka_unit_test(a_malformed_message_is_named_and_an_unknown_one_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
