// SPDX-License-Identifier: MIT
/* Healing's policy, and its refusals. That it keeps every byte is shown in chaos/. */
#include "engine/wire.h"
#include "fabric.h"

#define ONE_CABLE 3U
#define TWO_CABLES 15U

static struct sim *healing(u32 rails)
{
	struct sim *sim = sim_create(1, 2, 4, 0);

	sim_heal(&sim->ends[0], rails);
	sim_heal(&sim->ends[1], rails);
	sim_connect(sim, 0, 1);
	return sim;
}

/* A mask of ids, or zero while it has none that work. */
static u32 rails_in_use(struct sim_end *end)
{
	struct twr_ioc_query query = { 0 };
	u32 rails = 0;

	assert_int_equal(twr_eng_channel_query(&end->channel, &query), 0);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		rails |= query.rails[side].id == TWR_NO_RAIL ? 0 : 1U << query.rails[side].id;
	return query.healing || query.status != TWR_CHANNEL_OPEN ? 0 : rails;
}

static u64 ms_until_on(struct sim *sim, u32 rails)
{
	u64 start = sim->now_ns;

	for (sim_settle(sim); rails_in_use(&sim->ends[0]) != rails; sim_pass_time(sim, SIM_MS))
		assert_in_range(sim->now_ns - start, 0, 100000 * SIM_MS);
	return (sim->now_ns - start) / SIM_MS;
}

static void put(struct sim_end *end, u64 length, u64 value)
{
	struct twr_request request = sim_request(end, 0, length, 0, value);

	sim_ring(end, 0, &request);
	twr_eng_poll(&end->engine);
}

static void a_flapping_rail_is_held_out_for_longer_each_time(void **state)
{
	static const u64 holds[] = { 2000, 4000, 8000, 16000, 32000, 64000, 64000, 2000 };
	struct sim *sim = healing(ONE_CABLE);

	(void)state;
	for (size_t i = 0; i < 8; i++) {
		sim_pass_time(sim, (i == 7 ? 61000 : 500) * SIM_MS);
		twr_eng_rail_failed(&sim->ends[1].channel.rails[1], TWR_FAULT_LINK_DOWN);
		assert_int_equal(ms_until_on(sim, 1), 0);
		assert_in_range(ms_until_on(sim, 3), holds[i] - 300, holds[i] + 300);
	}
	sim_destroy(sim);
}

static void a_rail_is_not_held_out_when_it_is_the_only_one(void **state)
{
	struct sim *sim = healing(ONE_CABLE);

	(void)state;
	sim_heal(&sim->ends[0], 1);
	for (int i = 0; i < 5; i++) {
		assert_int_equal(ms_until_on(sim, 1), 0);
		twr_eng_rail_failed(&sim->ends[0].channel.rails[0], TWR_FAULT_LINK_DOWN);
	}
	sim_destroy(sim);
}

static void a_silent_rail_is_left_within_a_second(void **state)
{
	(void)state;
	for (u32 stalled = 1; stalled <= 3; stalled++) {
		struct sim *sim = healing(stalled == 3 ? TWO_CABLES : ONE_CABLE);
		struct sim_end *end = &sim->ends[0];

		end->qps[0].stalled = stalled & 1;
		end->qps[1].stalled = stalled & 2;
		put(end, 100000, 1);
		assert_in_range(ms_until_on(sim, stalled == 3 ? 12 : 3 - stalled), 550, 700);
		assert_true(sim_signalled(end->peer, 0, 1));
		sim_destroy(sim);
	}
}

static void a_stall_of_both_rails_is_not_held_against_the_later(void **state)
{
	(void)state;
	for (int later = 0; later < TWR_CHANNEL_RAILS; later++) {
		struct sim *sim = healing(ONE_CABLE);
		struct sim_end *end = &sim->ends[0];

		end->qps[0].stalled = true;
		end->qps[1].stalled = true;
		put(end, 100000, 1);
		sim_pass_time(sim, 1500 * SIM_MS);
		end->qps[!later].stalled = false;
		sim_pass_time(sim, 500 * SIM_MS);
		end->qps[later].stalled = false;
		sim_pass_time(sim, 100 * SIM_MS);
		assert_true(sim_signalled(end->peer, 0, 1));
		assert_int_equal(end->channel.healing.count, 0);
		sim_destroy(sim);
	}
}

static void a_held_rail_is_taken_before_one_that_has_just_failed(void **state)
{
	struct sim *sim = healing(ONE_CABLE);

	(void)state;
	twr_eng_rail_failed(&sim->ends[0].channel.rails[0], TWR_FAULT_LINK_DOWN);
	assert_int_equal(ms_until_on(sim, 2), 0);
	twr_eng_rail_failed(&sim->ends[1].channel.rails[1], TWR_FAULT_RAIL_TIMEOUT);
	assert_int_equal(ms_until_on(sim, 1), 0);
	assert_in_range(ms_until_on(sim, 3), 1700, 2300);
	sim_destroy(sim);
}

static void ends_that_open_on_different_rails_wait_for_a_common_one(void **state)
{
	struct sim *sim = sim_create(1, 2, 4, 0);

	(void)state;
	sim_heal(&sim->ends[0], 1);
	sim_heal(&sim->ends[1], 2);
	assert_int_equal(sim_open(&sim->ends[0], 0, TWR_NO_RAIL), 0);
	assert_int_equal(sim_open(&sim->ends[1], TWR_NO_RAIL, 1), 0);
	sim_pass_time(sim, 1000 * SIM_MS);
	sim_heal(&sim->ends[0], ONE_CABLE);
	assert_int_equal(ms_until_on(sim, 2), 0);
	sim_destroy(sim);
}

/* Both are silent when the peer's node is merely slow, and new rails would be no better. */
static void rails_that_are_all_silent_are_left_to_the_nic(void **state)
{
	struct sim *sim = healing(ONE_CABLE);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	end->qps[0].stalled = end->qps[1].stalled = true;
	put(end, 100000, 1);
	sim_pass_time(sim, 3000 * SIM_MS);
	assert_int_equal(end->channel.epoch, 1);
	sim_destroy(sim);
}

static void traffic_does_not_stop_for_a_rail_that_one_end_lacks(void **state)
{
	struct sim *sim = healing(ONE_CABLE);

	(void)state;
	sim_heal(&sim->ends[1], 2);
	ms_until_on(sim, 2);
	sim_pass_time(sim, 20000 * SIM_MS);
	assert_int_equal(sim->ends[0].channel.healing.count, 1);
	sim_heal(&sim->ends[1], ONE_CABLE);
	assert_int_equal(ms_until_on(sim, 3), 0);
	sim_destroy(sim);
}

static void the_shorter_deadline_holds_and_the_poller_rests_meanwhile(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	end->peer->engine.heal_ms = 5000;
	sim_heal(end, ONE_CABLE);
	sim_heal(end->peer, ONE_CABLE);
	sim_connect(sim, 0, 1);
	sim_heal(end, 0);
	twr_eng_rail_failed(&end->channel.rails[1], TWR_FAULT_LINK_DOWN);
	put(end, 100000, 1);
	sim_settle(sim);
	sim->control_loss = 100;
	sim_pass_time(sim, 4700 * SIM_MS);
	assert_true(twr_eng_turn(&end->engine, sim->now_ns) > 0);
	assert_int_equal(sim_status(end), TWR_CHANNEL_OPEN);
	assert_int_equal(end->ring.done[0], 0);
	sim_pass_time(sim, 600 * SIM_MS);
	assert_int_equal(sim_status(end), SIM_FAILED(TWR_FAULT_LINK_DOWN));
	assert_int_equal(sim_status(end->peer), SIM_FAILED(TWR_FAULT_NO_PATH));
	assert_int_equal(end->ring.done[0], 1);
	sim_destroy(sim);
}

/* The first end loses a half, and no control message gets through. */
static struct sim *cut_off(void)
{
	struct sim *sim = healing(ONE_CABLE);

	sim->control_loss = 100;
	twr_eng_rail_failed(&sim->ends[0].channel.rails[0], TWR_FAULT_LINK_DOWN);
	sim_heal(&sim->ends[0], 2);
	return sim;
}

/* Returns what the engine makes of a message in the name of @end's peer. */
static bool tell(struct sim_end *end, enum twr_wire_type type, u32 word, u64 reason)
{
	const struct twr_wire_close message = {
		.control = { { TWR_WIRE_VERSION, type, 1 },
			     "shared",
			     end->peer->channel.nonce,
			     end->channel.nonce },
		.leave = { .farewell = word, .reason = reason },
	};

	return twr_eng_control(&end->engine, 1, &message, sizeof(message));
}

/* Returns the first end's status after so many seconds of excuses. */
static u32 excuse_for(struct sim *sim, enum twr_fault fault, unsigned int seconds)
{
	for (unsigned int i = 0; i < 2 * seconds; i++) {
		tell(&sim->ends[0], TWR_WIRE_EXCUSE, fault, 0);
		sim_pass_time(sim, 500 * SIM_MS);
	}
	return sim_status(&sim->ends[0]);
}

static void a_peer_that_was_reported_dead_by_mistake_fails_too(void **state)
{
	struct sim *sim = healing(ONE_CABLE);

	(void)state;
	tell(&sim->ends[0], TWR_WIRE_CLOSE, TWR_FAREWELL_DIED, 0);
	sim_settle(sim);
	assert_int_equal(sim_status(&sim->ends[0]), SIM_FAILED(TWR_FAULT_PEER_DIED));
	assert_int_equal(sim_status(&sim->ends[1]), SIM_FAILED(TWR_FAULT_PEER_FAILED));
	sim_destroy(sim);
}

static void an_excuse_sets_how_long_a_channel_waits_and_what_it_blames(void **state)
{
	static const struct {
		enum twr_fault excuse, blamed;
		unsigned int seconds;
	} cases[] = {
		{ TWR_FAULT_PEER_DAEMON, TWR_FAULT_PEER_DAEMON, 120 },
		{ TWR_FAULT_NODE_REMOVED, TWR_FAULT_NODE_REMOVED, 30 },
		{ TWR_FAULT_KEY_UNSAVED, TWR_FAULT_KEY_UNSAVED, 30 },
		{ TWR_FAULT_ABORTED, TWR_FAULT_LINK_DOWN, 30 },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct sim *sim = cut_off();

		assert_int_equal(excuse_for(sim, cases[i].excuse, cases[i].seconds - 1),
				 TWR_CHANNEL_OPEN);
		assert_int_equal(excuse_for(sim, cases[i].excuse, 2), SIM_FAILED(cases[i].blamed));
		sim_destroy(sim);
	}
}

static void the_deadline_stands_still_only_while_the_peer_is_stopped(void **state)
{
	struct sim *sim = cut_off();

	(void)state;
	sim_pass_time(sim, 10000 * SIM_MS);
	assert_int_equal(excuse_for(sim, TWR_FAULT_STOPPED, 300), TWR_CHANNEL_OPEN);
	sim_pass_time(sim, 19000 * SIM_MS);
	assert_int_equal(sim_status(&sim->ends[0]), TWR_CHANNEL_OPEN);
	sim_pass_time(sim, 3000 * SIM_MS);
	assert_int_equal(sim_status(&sim->ends[0]), SIM_FAILED(TWR_FAULT_LINK_DOWN));
	sim_destroy(sim);
}

static void a_channel_waits_for_its_own_daemon_while_it_has_a_rail(void **state)
{
	enum {
		BACK,
		STAYS_DOWN,
		NO_RAIL
	};

	(void)state;
	for (int fate = BACK; fate <= NO_RAIL; fate++) {
		struct sim *sim = cut_off();
		struct sim_end *end = &sim->ends[0];

		end->excuse = end->peer->excuse = TWR_FAULT_NO_DAEMON;
		sim_heal(end, fate == NO_RAIL ? 0 : 2);
		put(end, 100000, 1);
		sim_pass_time(sim, 119000 * SIM_MS);
		if (fate == BACK) {
			end->excuse = end->peer->excuse = TWR_FAULT_NONE;
			sim->control_loss = 0;
		}
		sim_pass_time(sim, 2000 * SIM_MS);
		assert_int_equal(sim_signalled(end->peer, 0, 1), fate == BACK);
		assert_int_equal(end->channel.fault, fate == BACK    ? TWR_FAULT_NONE :
						     fate == NO_RAIL ? TWR_FAULT_LINK_DOWN :
								       TWR_FAULT_NO_DAEMON);
		sim_destroy(sim);
	}
}

/* The module's engine goes on, but only the process can carry a detour or register memory. */
static void both_ends_wait_for_a_process_that_healing_needs(void **state)
{
	(void)state;
	for (int detour = 0; detour < 2; detour++) {
		struct sim *sim = sim_create(1, 1, 4, 0);
		struct sim_end *end = &sim->ends[0];

		end->open_flags = detour ? TWR_OPEN_DETOUR : 0;
		end->excuse = detour ? TWR_FAULT_NONE : TWR_FAULT_STOPPED;
		sim_heal(end, ONE_CABLE);
		sim_heal(end->peer, ONE_CABLE);
		sim_connect(sim, 0, 1);
		sim_heal(end, 0);
		twr_eng_rail_failed(&end->channel.rails[0], TWR_FAULT_NIC_REMOVED);
		sim_pass_time(sim, 200000 * SIM_MS);
		assert_int_equal(sim_status(end->peer), TWR_CHANNEL_OPEN);

		end->excuse = TWR_FAULT_NONE;
		for (int i = 0; i < 310; i++) {
			twr_eng_channel_detour(&end->channel, &(struct twr_ioc_detour){ 0 });
			sim_pass_time(sim, 100 * SIM_MS);
		}
		assert_int_equal(sim_status(end), SIM_FAILED(TWR_FAULT_NIC_REMOVED));
		sim_destroy(sim);
	}
}

static void an_engine_owns_up_to_a_channel_that_it_never_had(void **state)
{
	struct sim *sim = healing(ONE_CABLE);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	assert_true(tell(end, TWR_WIRE_NOTICE, 0, 0));
	twr_eng_channel_fail(&end->channel, TWR_FAULT_PROTOCOL, 0);
	assert_true(tell(end, TWR_WIRE_OFFER, 0, 0));
	end->channel.nonce++;
	assert_false(tell(end, TWR_WIRE_OFFER, 0, 0));
	assert_true(tell(end, TWR_WIRE_CLOSE, TWR_FAREWELL_DIED, 0));
	end->channel.nonce--;

	tell(end->peer, TWR_WIRE_CLOSE, TWR_FAREWELL_DIED, TWR_FAULT_PEER_RESTARTED);
	assert_int_equal(sim_status(end->peer), SIM_FAILED(TWR_FAULT_PEER_RESTARTED));
	sim_destroy(sim);
}

static void with_a_peer_that_cannot_heal_a_fault_ends_it_at_once(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);

	(void)state;
	sim_heal(&sim->ends[0], ONE_CABLE);
	assert_int_equal(sim_open(&sim->ends[0], 0, 1), 0);
	assert_int_equal(sim_open(&sim->ends[1], 0, 1), 0);
	sim->controls[1].length = offsetof(struct twr_wire_offer, heal_ms);
	sim_settle(sim);
	assert_int_equal(rails_in_use(&sim->ends[0]), 3);
	twr_eng_rail_failed(&sim->ends[0].channel.rails[0], TWR_FAULT_RAIL_ERROR);
	assert_int_equal(sim_status(&sim->ends[0]), SIM_FAILED(TWR_FAULT_RAIL_ERROR));
	sim_destroy(sim);
}

/* The put may have landed and been cleared again, or not have landed. No guess is safe. */
static void a_receiver_that_clears_its_signal_fails_loudly(void **state)
{
	struct sim *sim = healing(ONE_CABLE);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	for (int i = 0; i < 2; i++) {
		sim_settle(sim);
		put(end, 100, 1);
		sim_carry_all(end);
		memset(end->peer->signals.memory, 0, sizeof(struct twr_signal));
	}
	twr_eng_rail_failed(&end->channel.rails[0], TWR_FAULT_RAIL_ERROR);
	sim_settle(sim);
	assert_int_equal(sim_status(end), SIM_FAILED(TWR_FAULT_IN_DOUBT));
	assert_false(sim_signalled(end->peer, 0, 1));
	sim_destroy(sim);
}

static void a_changed_region_fails_only_what_needs_it(void **state)
{
	(void)state;
	for (int use = 0; use < 3; use++) {
		struct sim *sim = healing(ONE_CABLE);
		struct sim_end *end = &sim->ends[0];

		if (use == 1)
			put(end, 100, 1);
		twr_eng_region_fail(&end->domain, use == 2 ? &end->data.eng : &end->source.eng);
		assert_int_equal(sim_status(end),
				 use ? SIM_FAILED(TWR_FAULT_REGION_CHANGED) : TWR_CHANNEL_OPEN);
		put(end, 100, 2);
		assert_int_equal(end->ring.header->fault, use ? 0 : TWR_FAULT_REGION_CHANGED);
		sim_destroy(sim);
	}
}

static void a_lost_abort_is_told_again(void **state)
{
	const struct twr_request abort = { .op = TWR_OP_ABORT, .signal_value = 77 };
	struct sim *sim = healing(ONE_CABLE);

	(void)state;
	sim->control_loss = 100;
	sim_ring(&sim->ends[0], 0, &abort);
	sim_settle(sim);
	twr_eng_channel_remove(&sim->ends[0].channel);
	sim->control_loss = 0;
	sim_pass_time(sim, 300 * SIM_MS);
	assert_int_equal(sim_status(&sim->ends[1]), SIM_FAILED(TWR_FAULT_PEER_ABORTED));
	assert_int_equal(sim->ends[1].channel.reason, 77);
	sim_pass_time(sim, 1000 * SIM_MS);
	assert_int_equal(twr_eng_turn(&sim->ends[0].engine, sim->now_ns), TWR_ENG_FOREVER);
	sim_destroy(sim);
}

static void a_peer_can_ask_only_for_what_is_exported(void **state)
{
	const struct twr_wire_header keys = { TWR_WIRE_VERSION, TWR_WIRE_ASK_KEYS, 1 };
	const struct twr_wire_header signals = { TWR_WIRE_VERSION, TWR_WIRE_ASK_SIGNALS, 1 };

	(void)state;
	for (size_t i = 0; i < 7; i++) {
		struct sim *sim = healing(ONE_CABLE);
		struct sim_end *end = &sim->ends[0];
		u64 start = end->signals.eng.address, stop = start + end->signals.eng.length;
		const union twr_wire_message bad[] = {
			{ .ask_keys = { keys, { 0 } } },
			{ .ask_keys = { keys, { TWR_ENG_SLOTS + SIM_DATA_SLOT } } },
			{ .ask_signals = { signals, { { SIM_SIGNAL_SLOT, 0, start - 16 } } } },
			{ .ask_signals = { signals, { { SIM_SIGNAL_SLOT, 0, start + 8 } } } },
			{ .ask_signals = { signals, { { SIM_SIGNAL_SLOT, 0, stop } } } },
			{ .header = { TWR_WIRE_VERSION, TWR_WIRE_KEYS, 1 } },
			{ .header = { TWR_WIRE_VERSION, TWR_WIRE_SIGNALS, 1 } },
		};

		twr_eng_receive(&end->channel.rails[0], &bad[i], i < 2 ? 12 : 24);
		assert_int_equal(sim_status(end), SIM_FAILED(TWR_FAULT_PROTOCOL));
		sim_destroy(sim);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flapping_rail_is_held_out_for_longer_each_time),
		cmocka_unit_test(a_rail_is_not_held_out_when_it_is_the_only_one),
		cmocka_unit_test(a_silent_rail_is_left_within_a_second),
		cmocka_unit_test(a_stall_of_both_rails_is_not_held_against_the_later),
		cmocka_unit_test(a_held_rail_is_taken_before_one_that_has_just_failed),
		cmocka_unit_test(ends_that_open_on_different_rails_wait_for_a_common_one),
		cmocka_unit_test(rails_that_are_all_silent_are_left_to_the_nic),
		cmocka_unit_test(traffic_does_not_stop_for_a_rail_that_one_end_lacks),
		cmocka_unit_test(the_shorter_deadline_holds_and_the_poller_rests_meanwhile),
		cmocka_unit_test(a_peer_that_was_reported_dead_by_mistake_fails_too),
		cmocka_unit_test(an_excuse_sets_how_long_a_channel_waits_and_what_it_blames),
		cmocka_unit_test(the_deadline_stands_still_only_while_the_peer_is_stopped),
		cmocka_unit_test(a_channel_waits_for_its_own_daemon_while_it_has_a_rail),
		cmocka_unit_test(both_ends_wait_for_a_process_that_healing_needs),
		cmocka_unit_test(an_engine_owns_up_to_a_channel_that_it_never_had),
		cmocka_unit_test(with_a_peer_that_cannot_heal_a_fault_ends_it_at_once),
		cmocka_unit_test(a_receiver_that_clears_its_signal_fails_loudly),
		cmocka_unit_test(a_changed_region_fails_only_what_needs_it),
		cmocka_unit_test(a_lost_abort_is_told_again),
		cmocka_unit_test(a_peer_can_ask_only_for_what_is_exported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
