// SPDX-License-Identifier: MIT
/* Puts: striping, signals, and the send queue. */
#include "engine/internal.h"
#include "engine/stripe.h"
#include "fabric.h"

#define LANES 4
#define LANE_SIZE (SIM_REGION_SIZE / LANES)

/* One doorbell's put in flight, in a part of the regions that is its own. */
struct lane {
	u64 offset, length, value;
	bool waiting;
};

static void start_put(struct sim_end *end, struct lane *lane, u32 index)
{
	static const u32 scales[] = { 1, 300, 2 * TWR_STRIPE_MIN, 100000, LANE_SIZE - 256 };
	struct twr_request request;

	lane->offset = index * LANE_SIZE + 1 + sim_random(end->sim, 200);
	lane->length = sim_random(end->sim, scales[sim_random(end->sim, 5)]);
	lane->value++;
	lane->waiting = true;
	memset(end->source.memory + lane->offset - 1, 0xee, lane->length + 2);
	for (u64 i = 0; i < lane->length; i++)
		end->source.memory[lane->offset + i] = 1 + (i + lane->value) % 211;
	memset(end->peer->data.memory + lane->offset - 1, 0, lane->length + 2);
	request = sim_request(end, lane->offset, lane->length, index, lane->value);
	sim_ring(end, index, &request);
}

static void check_put(struct sim_end *end, struct lane *lane, u32 index)
{
	const u8 *got = end->peer->data.memory + lane->offset;

	if (!sim_signalled(end->peer, index, lane->value)) {
		assert_int_not_equal(end->ring.done[index], end->rung[index]);
		return;
	}
	assert_int_equal(memcmp(got, end->source.memory + lane->offset, lane->length), 0);
	assert_int_equal(got[-1] | got[lane->length], 0);
	lane->waiting = false;
}

static void run_random_puts(u64 seed, u8 rail_a, u8 rail_b)
{
	struct sim *sim = sim_create(seed, LANES, 2, 0);
	struct lane lanes[2][LANES] = { 0 };
	int started = 0;

	sim_connect(sim, rail_a, rail_b);
	for (int step = 0; started < 200; step++) {
		assert_in_range(step, 0, 100000);
		sim_step(sim);
		for (u32 i = 0; i < 2 * LANES; i++) {
			struct sim_end *end = &sim->ends[i / LANES];
			struct lane *lane = &lanes[i / LANES][i % LANES];

			if (lane->waiting) {
				check_put(end, lane, i % LANES);
			} else {
				start_put(end, lane, i % LANES);
				started++;
			}
		}
	}
	sim_settle(sim);
	assert_true(twr_eng_domain_idle(&sim->ends[0].domain));
	assert_int_equal(sim_status(&sim->ends[0]), TWR_CHANNEL_OPEN);
	sim_destroy(sim);
}

static void no_signal_comes_before_its_data(void **state)
{
	(void)state;
	for (u64 seed = 1; seed <= 6; seed++)
		run_random_puts(seed, 2, 3);
}

static void one_rail_sets_both_words(void **state)
{
	(void)state;
	run_random_puts(7, 0, TWR_NO_RAIL);
	run_random_puts(8, TWR_NO_RAIL, 1);
}

static void cuts_are_even_and_on_lines_of_the_destination(void **state)
{
	(void)state;
	for (u64 dst = 1000; dst < 1300; dst++) {
		for (u32 length = 1; length < 20000; length += 37) {
			u32 share = twr_stripe_length(dst, length);

			assert_in_range(share, 0, length);
			assert_true(!share || share == length || (dst + share) % 128 == 0);
			if (length >= TWR_STRIPE_MIN)
				assert_in_range(share, length / 2 - 64, length / 2 + 64);
		}
		assert_int_equal((dst + twr_slice_length(dst, TWR_SLICE + 1)) % 128, 0);
		assert_int_equal(twr_slice_length(dst, TWR_SLICE), TWR_SLICE);
	}
}

static void ring_many(struct sim_end *end, u32 doorbell, u32 count, u64 length)
{
	for (u32 i = 0; i < count; i++) {
		struct twr_request request = sim_request(end, 0, length, doorbell, i + 1);

		sim_ring(end, doorbell, &request);
	}
}

static void both_rails_carry_half(void **state)
{
	static const u64 lengths[] = { 1000, 3 << 20 };

	(void)state;
	for (int i = 0; i < 2; i++) {
		struct sim *sim = sim_create(1, 1, 8, 0);
		const struct sim_qp *qps = sim->ends[0].qps;

		sim_connect(sim, 0, 1);
		ring_many(&sim->ends[0], 0, 8, lengths[i]);
		sim_settle(sim);
		assert_int_equal(qps[0].counters.tx_bytes + qps[1].counters.tx_bytes,
				 8 * lengths[i]);
		assert_in_range(qps[0].counters.tx_bytes, 4 * lengths[i] * 999 / 1000,
				4 * lengths[i] * 1001 / 1000);
		sim_destroy(sim);
	}
}

/* The fake NIC fails the test on any post into a full queue. */
static void a_full_send_queue_waits(void **state)
{
	struct sim *sim = sim_create(1, 1, 1024, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, 1);
	ring_many(end, 0, 1024, 64);
	for (int i = 0; i < 200; i++)
		twr_eng_poll(&end->engine);
	assert_int_equal(end->qps[0].most_outstanding, TWR_ENG_SEND_DEPTH);
	assert_int_equal(end->ring.done[0], 0);
	sim_settle(sim);
	assert_int_equal(end->ring.done[0], 1024);
	sim_destroy(sim);
}

static void a_busy_doorbell_does_not_take_every_slot(void **state)
{
	struct sim *sim = sim_create(1, 2, 4096, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, TWR_NO_RAIL);
	ring_many(end, 0, 4096, 64);
	for (int i = 0; i < 200; i++)
		twr_eng_poll(&end->engine);
	ring_many(end, 1, 1, 64);
	while (!sim_signalled(end->peer, 1, 1))
		sim_step(sim);
	assert_in_range(end->ring.done[0], 0, TWR_ENG_SEND_DEPTH);
	sim_destroy(sim);
}

static void a_small_put_waits_behind_one_window_however_many_doorbells(void **state)
{
	struct sim *sim = sim_create(1, 9, 4, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, 1);
	for (u32 doorbell = 0; doorbell < 8; doorbell++)
		ring_many(end, doorbell, 4, doorbell % 2 ? SIM_REGION_SIZE : 64 << 10);
	for (int i = 0; i < 200; i++)
		twr_eng_poll(&end->engine);
	for (int side = 0; side < TWR_CHANNEL_RAILS; side++)
		assert_in_range(end->qps[side].counters.tx_bytes, TWR_WINDOW - TWR_SLICE / 2,
				TWR_WINDOW + TWR_SMALL_PUT);
	ring_many(end, 8, 1, 10240);
	twr_eng_poll(&end->engine);
	assert_int_equal(end->ring.posted[8], 1);
	sim_settle(sim);
	assert_true(twr_eng_domain_idle(&end->domain));
	sim_destroy(sim);
}

static void counters_wrap(void **state)
{
	struct sim *sim = sim_create(1, 1, 8, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, 1);
	end->rung[0] = end->ring.doorbells[0] = -3U;
	end->ring.posted[0] = end->ring.queues[0].done = -3U;
	end->channel.rails[0].head = end->channel.rails[0].tail = -2U;
	ring_many(end, 0, 8, 20000);
	sim_settle(sim);
	assert_int_equal(end->ring.done[0], 5);
	assert_true(sim_signalled(end->peer, 0, 8));
	sim_destroy(sim);
}

static void a_request_is_read_once(void **state)
{
	struct sim *sim = sim_create(1, 1, 1, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, 1);
	memset(end->source.memory, 1, SIM_REGION_SIZE);
	ring_many(end, 0, 1, SIM_REGION_SIZE);
	twr_eng_poll(&end->engine);
	assert_int_equal(end->ring.posted[0], 0);
	assert_int_equal(twr_eng_region_remove(&end->domain, &end->source.eng), -EBUSY);
	memset(end->ring.requests, 0xff, sizeof(struct twr_request));
	sim_settle(sim);
	assert_true(sim_signalled(end->peer, 0, 1));
	assert_int_equal(memcmp(end->source.memory, end->peer->data.memory, SIM_REGION_SIZE), 0);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_signal_comes_before_its_data),
		cmocka_unit_test(one_rail_sets_both_words),
		cmocka_unit_test(cuts_are_even_and_on_lines_of_the_destination),
		cmocka_unit_test(both_rails_carry_half),
		cmocka_unit_test(a_full_send_queue_waits),
		cmocka_unit_test(a_busy_doorbell_does_not_take_every_slot),
		cmocka_unit_test(a_small_put_waits_behind_one_window_however_many_doorbells),
		cmocka_unit_test(counters_wrap),
		cmocka_unit_test(a_request_is_read_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
