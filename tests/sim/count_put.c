// SPDX-License-Identifier: MIT
/*
 * count-put BYTES DOORBELLS, under callgrind --collect-atstart=no: counts the instructions from
 * the start of the pass that sees a doorbell to the engine's first post, over 1000 puts. The last
 * doorbell is rung, so the whole scan is counted.
 */
#include <stdlib.h>
#include <valgrind/callgrind.h>

#include "fabric.h"

#define PUTS 1000

static const struct twr_eng_ops *fabric_ops;
static bool counting;

static int post(struct twr_eng_rail *rail, const struct twr_wr *chain, unsigned int count)
{
	if (counting)
		CALLGRIND_TOGGLE_COLLECT;
	counting = false;
	return fabric_ops->post(rail, chain, count);
}

int main(int argc, char **argv)
{
	struct twr_eng_ops ops;
	struct sim_end *end;
	struct sim *sim;
	u32 doorbells;

	if (argc < 3)
		return 2;
	doorbells = strtoul(argv[2], NULL, 10);
	sim = sim_create(1, doorbells, 8, 0);
	end = &sim->ends[0];
	fabric_ops = end->engine.ops;
	ops = *fabric_ops;
	ops.post = post;
	end->engine.ops = &ops;
	sim_connect(sim, 0, 1);

	for (u64 value = 1; value <= PUTS; value++) {
		struct twr_request request =
			sim_request(end, 0, strtoul(argv[1], NULL, 10), 0, value);

		sim_ring(end, doorbells - 1, &request);
		counting = true;
		CALLGRIND_TOGGLE_COLLECT;
		twr_eng_poll(&end->engine);
		assert_false(counting);
		sim_settle(sim);
		assert_int_equal(end->ring.done[doorbells - 1], value);
		assert_true(sim_signalled(end->peer, 0, value));
	}
	sim_destroy(sim);
	return 0;
}
