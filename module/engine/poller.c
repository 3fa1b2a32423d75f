// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What the poller does, and when it may rest. */
#include "internal.h"

#define TWR_MS 1000000ULL

/* Decoding has gaps, so the poller stays up this long after its last work. */
#define TWR_SPIN_NS (1000 * TWR_MS)
/* After that a GPU's first doorbell waits this long at most: 800 wake-ups a second. */
#define TWR_NAP_NS (5 * TWR_MS / 4)
/* Offers are repeated, and idle rails tried, this often. */
#define TWR_TICK_NS (250 * TWR_MS)
#define TWR_ANSWER_NS (30000 * TWR_MS)
/* Passes between two looks at the clock and the lock. */
#define TWR_PASSES 16

void twr_eng_init(struct twr_eng *engine, const struct twr_eng_ops *ops)
{
	engine->ops = ops;
	engine->asleep = true;
	twr_list_init(&engine->rings);
	twr_list_init(&engine->channels);
	twr_list_init(&engine->active);
}

bool twr_eng_poll(struct twr_eng *engine)
{
	bool busy = false;

	twr_list_for_each(node, &engine->rings)
		busy |= twr_eng_ring_scan(container_of(node, struct twr_eng_ring, node));
	twr_list_for_each(node, &engine->active)
		twr_eng_channel_serve(container_of(node, struct twr_eng_channel, active_node));
	return busy || engine->urgent;
}

static void tick(struct twr_eng_channel *channel)
{
	if (channel->farewell)
		return;
	if (channel->state == TWR_CHANNEL_CONNECTING) {
		/* An end may be any time in coming, but one that has come and gone quiet is lost. */
		if (channel->peer_nonce && ++channel->unanswered > TWR_ANSWER_NS / TWR_TICK_NS)
			twr_eng_channel_fail(channel, TWR_FAULT_NO_ANSWER, 0);
		else
			twr_eng_send_offer(channel);
		return;
	}
	/* The receiving side of a broken path gets no error, so it has to send something. */
	twr_for_each_rail(rail, channel)
		if (twr_rail_idle(rail))
			twr_eng_rail_owe(rail, TWR_OWE_LIVENESS);
	twr_eng_channel_serve(channel);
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
	bool busy = false;

	engine->awaiting = false;
	for (int i = 0; i < TWR_PASSES; i++)
		busy |= twr_eng_poll(engine);

	if (unlikely(now_ns >= engine->next_tick_ns)) {
		engine->next_tick_ns = now_ns + TWR_TICK_NS;
		twr_list_for_each(node, &engine->channels)
			tick(container_of(node, struct twr_eng_channel, node));
	}

	if (busy) {
		engine->last_busy_ns = now_ns;
		if (unlikely(engine->asleep))
			set_asleep(engine, false);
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
	return twr_list_empty(&engine->channels) ? TWR_ENG_FOREVER : engine->next_tick_ns - now_ns;
}
