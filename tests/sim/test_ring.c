// SPDX-License-Identifier: MIT
/* Rings: their layout, what may be written into them, and when the poller rests. */
#include "fabric.h"

#define FIELD(name) offsetof(struct twr_request, name), sizeof(((struct twr_request *)0)->name)

static const struct {
	size_t offset, size;
	u64 value;
	enum twr_fault fault;
} mistakes[] = {
	{ FIELD(op), 0, TWR_FAULT_REQUEST },
	{ FIELD(op), 4, TWR_FAULT_REQUEST },
	{ FIELD(flags), 1, TWR_FAULT_REQUEST },
	{ FIELD(reserved), 1ULL << 63, TWR_FAULT_REQUEST },
	{ FIELD(channel), 0, TWR_FAULT_CHANNEL },
	{ FIELD(channel), 0xffffffff, TWR_FAULT_CHANNEL },
	{ FIELD(src_region), 0, TWR_FAULT_SRC_REGION },
	{ FIELD(src_region), 0x77770000, TWR_FAULT_SRC_REGION },
	{ FIELD(src_offset), SIM_REGION_SIZE - 99, TWR_FAULT_SRC_RANGE },
	{ FIELD(src_offset), -50ULL, TWR_FAULT_SRC_RANGE },
	{ FIELD(length), SIM_REGION_SIZE + 1, TWR_FAULT_SRC_RANGE },
	{ FIELD(length), 1ULL << 32 | 100, TWR_FAULT_SRC_RANGE },
	{ FIELD(dst_slot), 0, TWR_FAULT_DST_SLOT },
	{ FIELD(dst_slot), TWR_ENG_SLOTS + SIM_DATA_SLOT, TWR_FAULT_DST_SLOT },
	{ FIELD(dst_offset), SIM_REGION_SIZE - 99, TWR_FAULT_DST_RANGE },
	{ FIELD(dst_offset), -50ULL, TWR_FAULT_DST_RANGE },
	{ FIELD(signal_slot), 0, TWR_FAULT_SIGNAL_SLOT },
	{ FIELD(signal_offset), 8, TWR_FAULT_SIGNAL_RANGE },
	{ FIELD(signal_offset), SIM_SIGNALS * sizeof(struct twr_signal), TWR_FAULT_SIGNAL_RANGE },
	{ FIELD(signal_offset), -16ULL, TWR_FAULT_SIGNAL_RANGE },
};

static void expect_ring_fault(struct sim *sim, enum twr_fault fault, u32 doorbell, u32 request)
{
	const struct twr_ring_header *header = sim->ends[0].ring.header;

	sim_settle(sim);
	assert_int_equal(header->fault, fault);
	assert_int_equal(header->fault_doorbell, doorbell);
	assert_int_equal(header->fault_request, request);
	assert_int_equal(sim_status(&sim->ends[0]), SIM_FAILED(fault));
	assert_int_equal(sim->ends[1].ring.header->fault, 0);
}

static void each_mistake_is_named_and_nothing_is_sent(void **state)
{
	(void)state;
	for (size_t i = 0; i < sizeof(mistakes) / sizeof(mistakes[0]); i++) {
		struct sim *sim = sim_create(i, 3, 4, 0);
		struct sim_end *end = &sim->ends[0];
		struct twr_request request;

		sim_connect(sim, 0, 1);
		request = sim_request(end, SIM_REGION_SIZE - 100, 100, SIM_SIGNALS - 1, 1);
		sim_ring(end, 2, &request);
		sim_settle(sim);
		assert_true(sim_signalled(end->peer, SIM_SIGNALS - 1, 1));

		memcpy((u8 *)&request + mistakes[i].offset, &mistakes[i].value, mistakes[i].size);
		sim_ring(end, 2, &request);
		expect_ring_fault(sim, mistakes[i].fault, 2, 1);
		assert_int_equal(end->qps[0].counters.tx_puts + end->qps[1].counters.tx_puts, 1);
		assert_int_equal(sim_status(end->peer), SIM_FAILED(TWR_FAULT_PEER_FAILED));
		assert_int_equal(end->peer->channel.reason, mistakes[i].fault);
		sim_destroy(sim);
	}
}

static void a_wild_doorbell_is_named(void **state)
{
	static const u32 values[] = { 5, -1U, 1U << 31 };

	(void)state;
	for (size_t i = 0; i < 3; i++) {
		struct sim *sim = sim_create(1, 2, 4, 0);

		sim_connect(sim, 0, 1);
		sim->ends[0].ring.doorbells[1] = values[i];
		expect_ring_fault(sim, TWR_FAULT_DOORBELL, 1, 0);
		sim_destroy(sim);
	}
}

static void an_abort_carries_its_reason(void **state)
{
	struct twr_request request = { .op = TWR_OP_ABORT, .signal_value = 0xfeed00000001 };
	struct sim *sim = sim_create(1, 1, 4, 0);

	(void)state;
	sim_connect(sim, 0, 1);
	sim_ring(&sim->ends[0], 0, &request);
	expect_ring_fault(sim, TWR_FAULT_ABORTED, 0, 0);
	assert_int_equal(sim_status(&sim->ends[1]), SIM_FAILED(TWR_FAULT_PEER_ABORTED));
	assert_int_equal(sim->ends[1].channel.reason, 0xfeed00000001);
	sim_destroy(sim);
}

/* A third end's channel shares the ring, and that end has aborted with reason 7. */
static void an_abort_can_pass_on_the_reason_that_caused_it(void **state)
{
	static struct twr_eng_channel third = { .state = TWR_CHANNEL_FAILED,
						.fault = TWR_FAULT_PEER_ABORTED,
						.reason = 7,
						.over = true };
	static const struct {
		u16 flags;
		bool third_aborted;
		u64 told;
	} rows[] = { { TWR_ABORT_PASS_ON, true, 7 },
		     { TWR_ABORT_PASS_ON, false, 99 },
		     { 0, true, 99 },
		     { 2, true, TWR_FAULT_REQUEST } };

	(void)state;
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++) {
		struct twr_request request = { .op = TWR_OP_ABORT,
					       .flags = rows[i].flags,
					       .signal_value = 99 };
		struct sim *sim = sim_create(1, 1, 4, 0);

		sim_connect(sim, 0, 1);
		sim->ends[0].ring.channels[5] = rows[i].third_aborted ? &third : NULL;
		sim_ring(&sim->ends[0], 0, &request);
		sim_settle(sim);
		assert_int_equal(sim->ends[1].channel.reason, rows[i].told);
		sim->ends[0].ring.channels[5] = NULL;
		sim_destroy(sim);
	}
}

/* The fake NIC fails the test on any access outside a region, and sim_destroy() on any leak. */
static void scribbling_on_the_ring_harms_nothing(void **state)
{
	int faults = 0;

	(void)state;
	for (u64 seed = 0; seed < 300; seed++) {
		struct sim *sim = sim_create(seed, 2, 4, 0);
		struct sim_end *end = &sim->ends[0];

		sim_connect(sim, 0, 1);
		for (u32 i = 0; i < 8; i++) {
			struct twr_request request = sim_request(end, i, 5000ULL << i, i, 1);

			sim_ring(end, i % 2, &request);
		}
		for (int i = 0; i < 12; i++) {
			u32 at = sim_random(sim, end->ring_arg.layout.size);

			if (at >= end->ring_arg.layout.doorbells)
				((u8 *)end->ring_memory)[at] ^= 1 << sim_random(sim, 8);
			sim_step(sim);
		}
		sim_settle(sim);
		faults += end->ring.fault != TWR_FAULT_NONE;
		sim_destroy(sim);
	}
	assert_in_range(faults, 30, 299);
}

/* Released programs hold these numbers, whatever the size of the machine's pages. */
static void the_layout_is_fixed(void **state)
{
	struct twr_ioc_ring arg = { .doorbells = 33, .depth = 4 };
	const struct twr_ring_layout expected = {
		.size = 9344, .status = 128, .doorbells = 384, .done = 640, .requests = 896
	};
	size_t size;

	(void)state;
	assert_int_equal(twr_eng_ring_plan(&arg, &size), 0);
	assert_memory_equal(&arg.layout, &expected, sizeof(expected));
	arg.address = 0x10080;
	arg.length = expected.size;
	assert_int_equal(twr_eng_ring_plan(&arg, &size), 0);
	arg.length--;
	assert_int_equal(twr_eng_ring_plan(&arg, &size), -EINVAL);
	arg = (struct twr_ioc_ring){ .doorbells = 1, .depth = 3 };
	assert_int_equal(twr_eng_ring_plan(&arg, &size), -EINVAL);
	arg = (struct twr_ioc_ring){ .doorbells = 4, .depth = 1U << 30 };
	assert_int_equal(twr_eng_ring_plan(&arg, &size), -EMFILE);
}

static void a_ring_is_never_remotely_writable(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_eng_region region = { .address = end->ring_arg.address +
						    end->ring_arg.layout.size - 1,
					 .length = 8,
					 .remote = true };
	struct twr_ioc_ring arg = end->ring_arg;
	struct twr_eng_ring ring = { 0 };

	(void)state;
	assert_int_equal(twr_eng_region_add(&end->domain, &region), -EADDRINUSE);
	arg.address = end->data.eng.address + 80;
	assert_int_equal(twr_eng_ring_add(&end->domain, &ring, &arg, NULL, NULL), -EADDRINUSE);
	sim_destroy(sim);
}

/* Runs one poller alone for a second, sleeping as it is told, and counts its wake-ups. */
static int wakeups_in_a_second(struct sim_end *end)
{
	struct sim *sim = end->sim;
	int wakeups = 0;

	for (u64 until = sim->now_ns + 1000 * SIM_MS; sim->now_ns < until; wakeups++) {
		u64 ns = twr_eng_turn(&end->engine, sim->now_ns);

		assert_in_range(ns, 1, 250 * SIM_MS);
		sim->now_ns += ns;
	}
	return wakeups;
}

static void the_poller_spins_then_rests(void **state)
{
	(void)state;
	for (u32 flags = 0; flags <= TWR_RING_GPU; flags++) {
		struct sim *sim = sim_create(1, 1, 4, flags);
		struct sim_end *end = &sim->ends[0];
		struct twr_request request;

		assert_int_equal(end->ring.header->flags, TWR_RING_ASLEEP);
		sim_connect(sim, 0, 1);
		sim_pass_time(sim, 900 * SIM_MS);
		assert_int_equal(end->ring.header->flags, 0);
		assert_int_equal(twr_eng_turn(&end->engine, sim->now_ns), 0);
		sim_pass_time(sim, 200 * SIM_MS);
		assert_int_equal(end->ring.header->flags, TWR_RING_ASLEEP);
		assert_in_range(wakeups_in_a_second(end), flags ? 500 : 4, flags ? 1000 : 5);

		request = sim_request(end, 0, 1, 0, 1);
		sim_ring(end, 0, &request);
		assert_int_equal(twr_eng_turn(&end->engine, sim->now_ns), 0);
		assert_int_equal(end->ring.header->flags, 0);

		twr_eng_channel_remove(&end->channel);
		assert_int_equal(twr_eng_ring_remove(&end->ring), 0);
		twr_eng_turn(&end->engine, sim->now_ns);
		assert_int_equal(twr_eng_turn(&end->engine, sim->now_ns), TWR_ENG_FOREVER);
		sim_destroy(sim);
	}
}

/* A producer that rang just before the flag appeared does not wake the poller. */
static void the_poller_looks_again_before_it_sleeps(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, 1);
	assert_int_equal(end->ring.header->flags, 0);
	assert_int_equal(twr_eng_turn(&end->engine, sim->now_ns + 2000 * SIM_MS), 0);
	assert_int_equal(end->ring.header->flags, TWR_RING_ASLEEP);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_mistake_is_named_and_nothing_is_sent),
		cmocka_unit_test(a_wild_doorbell_is_named),
		cmocka_unit_test(an_abort_carries_its_reason),
		cmocka_unit_test(an_abort_can_pass_on_the_reason_that_caused_it),
		cmocka_unit_test(scribbling_on_the_ring_harms_nothing),
		cmocka_unit_test(the_layout_is_fixed),
		cmocka_unit_test(a_ring_is_never_remotely_writable),
		cmocka_unit_test(the_poller_spins_then_rests),
		cmocka_unit_test(the_poller_looks_again_before_it_sleeps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
