// SPDX-License-Identifier: MIT
/* What a crowd of rings, idle or busy, costs the others. */
#include <stdlib.h>

#include "fabric.h"

#define CROWD 640U
#define FEW 16U

struct crowd {
	struct twr_eng_domain domain; /* another user's */
	u32 doorbell_count;
	struct twr_eng_ring rings[CROWD];
	void *memories[CROWD], *states[CROWD];
};

static struct crowd *gather(struct sim_end *end, u32 doorbells)
{
	struct crowd *crowd = calloc(1, sizeof(*crowd));

	crowd->doorbell_count = doorbells;
	twr_eng_domain_init(&crowd->domain, &end->engine);
	for (u32 i = 0; i < CROWD; i++) {
		struct twr_ioc_ring arg = { .doorbells = doorbells, .depth = 1 };
		size_t state_size;

		assert_int_equal(twr_eng_ring_plan(&arg, &state_size), 0);
		crowd->memories[i] = aligned_alloc(TWR_RING_ALIGN, arg.layout.size);
		crowd->states[i] = calloc(1, state_size);
		arg.address = (uintptr_t)crowd->memories[i];
		assert_int_equal(twr_eng_ring_add(&crowd->domain, &crowd->rings[i], &arg,
						  crowd->memories[i], crowd->states[i]),
				 0);
	}
	return crowd;
}

static void disperse(struct crowd *crowd, struct sim *sim)
{
	for (u32 i = 0; i < CROWD; i++) {
		assert_int_equal(twr_eng_ring_remove(&crowd->rings[i]), 0);
		free(crowd->memories[i]);
		free(crowd->states[i]);
	}
	free(crowd);
	sim_destroy(sim);
}

/* A doorbell that is out of range fails its ring as soon as it is looked at. */
static void set_traps(struct crowd *crowd)
{
	for (u32 i = 0; i < CROWD; i++)
		crowd->rings[i].doorbells[crowd->doorbell_count - 1] = 1000;
}

static u32 sprung(const struct crowd *crowd)
{
	u32 count = 0;

	for (u32 i = 0; i < CROWD; i++)
		count += crowd->rings[i].header->fault == TWR_FAULT_DOORBELL;
	return count;
}

static void put_and_turn(struct sim *sim, u64 value)
{
	struct sim_end *end = &sim->ends[0];
	struct twr_request request = sim_request(end, 0, 8, 0, value);

	sim_ring(end, 0, &request);
	assert_int_equal(twr_eng_turn(&end->engine, sim->now_ns), 0);
	assert_int_equal(end->ring.posted[0], end->rung[0]);
}

static void a_turn_looks_at_one_idle_ring_and_misses_none(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];
	struct crowd *crowd = gather(end, FEW);

	(void)state;
	sim_connect(sim, 0, 1);
	for (u64 value = 1; value < 10; value++) {
		sim->now_ns += 100 * SIM_MS;
		put_and_turn(sim, value);
		sim_settle(sim);
	}
	set_traps(crowd);
	put_and_turn(sim, 10);
	assert_int_equal(sprung(crowd), 1);
	for (u32 turn = 1; turn < CROWD; turn++)
		twr_eng_turn(&end->engine, sim->now_ns);
	assert_int_equal(sprung(crowd), CROWD);
	disperse(crowd, sim);
}

static void one_wake_finds_any_cold_ring(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];
	struct crowd *crowd = gather(end, FEW);

	(void)state;
	sim_connect(sim, 0, 1);
	sim_pass_time(sim, 2000 * SIM_MS);
	assert_int_equal(end->ring.header->flags, TWR_RING_ASLEEP);
	set_traps(crowd);
	put_and_turn(sim, 1);
	assert_int_equal(sprung(crowd), CROWD);
	disperse(crowd, sim);
}

static void too_many_doorbells_for_one_look_keep_the_poller_up(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];
	struct crowd *crowd;

	(void)state;
	sim_connect(sim, 0, 1);
	sim_pass_time(sim, 2000 * SIM_MS);
	crowd = gather(end, TWR_ENG_DOORBELLS);
	set_traps(crowd);
	twr_eng_turn(&end->engine, sim->now_ns);
	assert_in_range(sprung(crowd), TWR_ENG_HOT_RINGS, TWR_ENG_HOT_RINGS + 1);
	assert_int_equal(twr_eng_turn(&end->engine, sim->now_ns + 5000 * SIM_MS), 0);
	assert_int_equal(end->ring.header->flags, 0);
	disperse(crowd, sim);
}

static void a_withdrawal_that_waits_for_ever_is_not_polled(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_request await = { .op = TWR_OP_AWAIT, .signal_value = 1 }, put;

	(void)state;
	sim_connect(sim, 0, 1);
	await.channel = end->channel.handle;
	await.src_region = end->signals.eng.handle;
	sim_ring(end, 0, &await);
	assert_int_equal(twr_eng_channel_export(&end->peer->channel,
						&(struct twr_ioc_export){ .slot = SIM_DATA_SLOT }),
			 0);
	sim_pass_time(sim, 100 * SIM_MS);
	assert_true(end->peer->channel.exporting && twr_list_empty(&end->engine.active));

	put = sim_request(end->peer, 0, 0, 0, 1);
	sim_ring(end->peer, 0, &put);
	sim_pass_time(sim, 300 * SIM_MS);
	assert_false(end->peer->channel.exporting);
	sim_destroy(sim);
}

static u32 liveness_writes(struct sim_end *end, u32 channels_of_its_user)
{
	u32 before = end->qps[0].posted;

	end->domain.user->channels = channels_of_its_user;
	sim_pass_time(end->sim, 10000 * SIM_MS);
	end->domain.user->channels = 1;
	return end->qps[0].posted - before;
}

static void ten_times_the_idle_channels_are_each_tried_a_tenth_as_often(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);

	(void)state;
	sim_connect(sim, 0, 1);
	assert_in_range(liveness_writes(&sim->ends[0], 64), 38, 41);
	assert_in_range(liveness_writes(&sim->ends[0], 640), 3, 5);
	sim_destroy(sim);
}

static void a_users_crowd_gets_a_bounded_share(void **state)
{
	struct sim *sim = sim_create(1, 1, 4, 0);
	struct sim_end *end = &sim->ends[0];
	struct twr_request request;
	struct crowd *crowd;

	(void)state;
	sim_connect(sim, 0, 1);
	sim_pass_time(sim, 800 * SIM_MS);
	assert_false(end->ring.hot);
	crowd = gather(end, FEW);
	set_traps(crowd);
	request = sim_request(end, 0, 8, 0, 1);
	sim_ring(end, 0, &request);
	twr_eng_turn(&end->engine, sim->now_ns);
	twr_eng_turn(&end->engine, sim->now_ns);
	assert_int_equal(end->ring.posted[0], 1);
	assert_in_range(sprung(crowd), TWR_ENG_HOT_RINGS, TWR_ENG_HOT_RINGS + 2);
	disperse(crowd, sim);
}

static void a_pass_serves_some_of_a_rings_doorbells_and_the_next_goes_on(void **state)
{
	struct sim *sim = sim_create(1, 96, 1, 0);
	struct sim_end *end = &sim->ends[0];

	(void)state;
	sim_connect(sim, 0, 1);
	for (u32 i = 0; i < 96; i++) {
		struct twr_request request = sim_request(end, 0, 0, i, 1);

		sim_ring(end, i, &request);
	}
	for (u32 pass = 1; pass <= 3; pass++) {
		u32 posted = 0;

		twr_eng_poll(&end->engine);
		for (u32 i = 0; i < 96; i++)
			posted += end->ring.posted[i];
		assert_int_equal(posted, 32 * pass);
	}
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_turn_looks_at_one_idle_ring_and_misses_none),
		cmocka_unit_test(one_wake_finds_any_cold_ring),
		cmocka_unit_test(too_many_doorbells_for_one_look_keep_the_poller_up),
		cmocka_unit_test(a_withdrawal_that_waits_for_ever_is_not_polled),
		cmocka_unit_test(ten_times_the_idle_channels_are_each_tried_a_tenth_as_often),
		cmocka_unit_test(a_users_crowd_gets_a_bounded_share),
		cmocka_unit_test(a_pass_serves_some_of_a_rings_doorbells_and_the_next_goes_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
