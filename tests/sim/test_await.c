// SPDX-License-Identifier: MIT
/* Awaits: puts that go out when a signal comes in. */
#include "fabric.h"

#define LENGTH 300000
#define CAUSE (5ULL << 60)

/* Rings an await of signal 0, and behind it a put of what has come, back to the peer. */
static void arm_echo(struct sim_end *end, u64 value, u16 flags)
{
	struct twr_request put = sim_request(end, 0, LENGTH, 1, value);
	const struct twr_request await = {
		.op = TWR_OP_AWAIT,
		.flags = flags,
		.channel = end->channel.handle,
		.src_region = end->signals.eng.handle,
		.dst_offset = CAUSE,
		.signal_value = value,
	};

	put.src_region = end->data.eng.handle;
	sim_ring(end, 0, &await);
	sim_ring(end, 0, &put);
}

static void send(struct sim_end *end, u64 value)
{
	struct twr_request put = sim_request(end, 0, LENGTH, 0, value);

	memset(end->source.memory, (int)value, LENGTH);
	sim_ring(end, 0, &put);
}

static struct sim *connected(u64 seed)
{
	struct sim *sim = sim_create(seed, 2, 4, 0);

	sim_connect(sim, 0, 1);
	return sim;
}

static void what_is_passed_on_has_wholly_arrived(void **state)
{
	struct sim *sim = connected(1);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	for (u64 value = 1; value <= 50; value++) {
		arm_echo(end->peer, value, 0);
		sim_settle(sim);
		assert_int_equal(end->peer->ring.done[0], 2 * (value - 1));
		send(end, value);
		for (int step = 0; !sim_signalled(end, 1, value); step++) {
			assert_in_range(step, 0, 10000);
			sim_step(sim);
		}
		assert_int_equal(memcmp(end->data.memory, end->source.memory, LENGTH), 0);
	}
	sim_destroy(sim);
}

static void a_later_value_does_only_if_asked(void **state)
{
	(void)state;
	for (u16 flags = 0; flags <= TWR_AWAIT_AT_LEAST; flags += TWR_AWAIT_AT_LEAST) {
		struct sim *sim = connected(1);

		send(&sim->ends[0], 7);
		sim_settle(sim);
		arm_echo(&sim->ends[1], 6, flags);
		arm_echo(&sim->ends[1], 8, flags);
		sim_settle(sim);
		assert_int_equal(sim->ends[1].ring.done[0], flags ? 2 : 0);
		sim_destroy(sim);
	}
}

static void a_held_queue_naps_and_spares_the_others(void **state)
{
	struct sim *sim = connected(1);
	struct sim_end *end = &sim->ends[0];
	struct twr_request put = sim_request(end, 0, 8, 2, 1);

	(void)state;
	arm_echo(end, 1, 0);
	sim_ring(end, 1, &put);
	sim_pass_time(sim, 1100 * SIM_MS);
	assert_true(sim_signalled(end->peer, 2, 1));
	assert_in_range(twr_eng_turn(&end->engine, sim->now_ns), 1, 2 * SIM_MS);
	sim_destroy(sim);
}

static void an_await_in_vain_aborts_and_sends_nothing(void **state)
{
	(void)state;
	for (int closer = 0; closer < 2; closer++) {
		struct sim *sim = connected(1);
		struct sim_end *end = &sim->ends[0];

		arm_echo(end, 1, 0);
		sim_settle(sim);
		twr_eng_channel_remove(&sim->ends[closer].channel);
		sim_settle(sim);
		assert_int_equal(end->ring.header->fault, TWR_FAULT_ABORTED);
		assert_int_equal(end->ring.posted[0], 0);
		sim_destroy(sim);
	}
}

static void a_bad_await_is_named(void **state)
{
	static const struct {
		u64 offset;
		u32 region, channel;
		u16 flags;
		enum twr_fault fault;
	} cases[] = {
		{ .offset = 8, .fault = TWR_FAULT_SIGNAL_RANGE },
		{ .offset = SIM_SIGNALS * 16ULL, .fault = TWR_FAULT_SIGNAL_RANGE },
		{ .offset = -16ULL, .fault = TWR_FAULT_SIGNAL_RANGE },
		{ .region = 100, .fault = TWR_FAULT_SRC_REGION },
		{ .channel = 1, .fault = TWR_FAULT_CHANNEL },
		{ .flags = TWR_ABORT_PASS_ON, .fault = TWR_FAULT_REQUEST },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct sim *sim = connected(1);
		struct sim_end *end = &sim->ends[0];

		arm_echo(end, 1, cases[i].flags);
		end->ring.requests[0].signal_offset = cases[i].offset;
		end->ring.requests[0].src_region += cases[i].region;
		end->ring.requests[0].channel += cases[i].channel;
		sim_settle(sim);
		assert_int_equal(end->ring.header->fault, cases[i].fault);
		sim_destroy(sim);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_passed_on_has_wholly_arrived),
		cmocka_unit_test(a_later_value_does_only_if_asked),
		cmocka_unit_test(a_held_queue_naps_and_spares_the_others),
		cmocka_unit_test(an_await_in_vain_aborts_and_sends_nothing),
		cmocka_unit_test(a_bad_await_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
