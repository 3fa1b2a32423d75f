// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Which rings the poller looks at. A hot ring is scanned in every pass. Between turns it visits one
 * cold ring, taking users in turn, so idle rings cost a busy one next to nothing however many there
 * are, and no user's rings can crowd out another's.
 */
#include "internal.h"

void twr_eng_user_init(struct twr_eng_user *user)
{
	twr_list_init(&user->node);
	twr_list_init(&user->cold);
}

static struct twr_eng_ring *ring_of(struct twr_list *node)
{
	return container_of(node, struct twr_eng_ring, attention);
}

void twr_eng_ring_ignore(struct twr_eng_ring *ring)
{
	struct twr_eng_user *user = ring->domain->user;

	user->hot -= ring->hot;
	ring->hot = false;
	twr_list_remove(&ring->attention);
	if (twr_list_empty(&user->cold))
		twr_list_remove(&user->node);
}

void twr_eng_ring_attend(struct twr_eng_ring *ring, bool hot)
{
	struct twr_eng_user *user = ring->domain->user;
	struct twr_eng *engine = ring->domain->engine;

	twr_eng_ring_ignore(ring);
	ring->hot = hot && user->hot < TWR_ENG_HOT_RINGS;
	ring->fresh = true;
	user->hot += ring->hot;
	twr_list_append(ring->hot ? &engine->hot : &user->cold, &ring->attention);
	if (!ring->hot && twr_list_empty(&user->node))
		twr_list_append(&engine->users, &user->node);
}

/* A ring that fails in its scan is no longer served. */
static bool visit(struct twr_eng_ring *ring)
{
	bool busy = twr_eng_ring_scan(ring);

	if (!ring->fault)
		twr_eng_ring_attend(ring, busy);
	return busy;
}

bool twr_eng_visit_one(struct twr_eng *engine)
{
	struct twr_eng_user *user;

	if (likely(twr_list_empty(&engine->users)))
		return false;
	user = container_of(engine->users.next, struct twr_eng_user, node);
	twr_list_remove(&user->node);
	twr_list_append(&engine->users, &user->node);
	return visit(ring_of(user->cold.next));
}

bool twr_eng_visit_all(struct twr_eng *engine)
{
	bool busy = false;

	twr_list_for_each(node, &engine->rings) {
		struct twr_eng_ring *ring = container_of(node, struct twr_eng_ring, node);

		if (!ring->hot)
			busy |= visit(ring);
	}
	return busy;
}

void twr_eng_cool_idle_rings(struct twr_eng *engine)
{
	twr_list_for_each(node, &engine->hot) {
		struct twr_eng_ring *ring = ring_of(node);
		u32 posted = 0;

		for (u32 i = 0; i < ring->doorbell_count; i++)
			posted += ring->posted[i];
		if (!ring->fresh && posted == ring->posted_at_round)
			twr_eng_ring_attend(ring, false);
		ring->fresh = false;
		ring->posted_at_round = posted;
	}
}
