// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What the poller does, and when it may rest. */
#include "internal.h"

/* Decoding has gaps, so the poller stays up this long after its last work. */
#define TWR_SPIN_NS (1000 * TWR_MS)
/* After that a GPU's first doorbell waits this long at most: 800 wake-ups a second. */
#define TWR_NAP_NS (5 * TWR_MS / 4)
/* Passes between two looks at the clock and the lock. */
#define TWR_PASSES 16

void twr_eng_init(struct twr_eng *engine, const struct twr_eng_ops *ops)
{
	engine->ops = ops;
	engine->asleep = true;
	engine->heal_ms = TWR_HEAL_MS;
	twr_list_init(&engine->hot);
	twr_list_init(&engine->users);
	twr_list_init(&engine->rings);
	twr_list_init(&engine->channels);
	twr_list_init(&engine->active);
	for (u32 i = 0; i < TWR_ENG_BUCKETS; i++)
		twr_list_init(&engine->buckets[i]);
}

bool twr_eng_poll(struct twr_eng *engine)
{
	bool busy = false;

	twr_list_for_each(node, &engine->hot)
		busy |= twr_eng_ring_scan(container_of(node, struct twr_eng_ring, attention));
	twr_list_for_each(node, &engine->active)
		twr_eng_channel_serve(container_of(node, struct twr_eng_channel, active_node));
	return busy || engine->urgent;
}

static void set_asleep(struct twr_eng *engine, bool asleep)
{
	engine->asleep = asleep;
	twr_list_for_each(node, &engine->rings) {
		struct twr_eng_ring *ring = container_of(node, struct twr_eng_ring, node);

		WRITE_ONCE(ring->header->flags, asleep ? TWR_RING_ASLEEP : 0);
	}
}

u64 twr_eng_turn(struct twr_eng *engine, u64 now_ns)
{
	/* Looking at them all would take too long, so it stays up and takes users in turn. */
	bool busy = engine->doorbells > TWR_ENG_RESTING_DOORBELLS;

	engine->awaiting = false;
	/* It may have been woken for any ring, and may sleep again after this turn. */
	busy |= unlikely(engine->asleep) && !busy ? twr_eng_visit_all(engine) :
						    twr_eng_visit_one(engine);
	for (int i = 0; i < TWR_PASSES; i++)
		busy |= twr_eng_poll(engine);

	if (unlikely(now_ns >= engine->next_tick_ns))
		twr_eng_tick(engine, now_ns);

	/* The tick may have posted something, too. */
	if (busy || engine->urgent) {
		engine->last_busy_ns = now_ns;
		if (unlikely(engine->asleep)) {
			set_asleep(engine, false);
			engine->next_tick_ns = now_ns; /* a silent rail is timed from the first */
		}
		return 0;
	}
	if (!engine->asleep) {
		/* One more turn follows, for a doorbell rung before its producer saw the flag. */
		if (now_ns - engine->last_busy_ns >= TWR_SPIN_NS ||
		    twr_list_empty(&engine->rings)) {
			set_asleep(engine, true);
			twr_fence_before_sleep();
		}
		return 0;
	}
	/* Neither a GPU's store nor a NIC's wakes the poller. */
	if (engine->gpu_rings || engine->awaiting)
		return TWR_NAP_NS;
	if (twr_list_empty(&engine->channels) && !engine->repeating)
		return TWR_ENG_FOREVER;
	return engine->next_tick_ns - now_ns;
}
