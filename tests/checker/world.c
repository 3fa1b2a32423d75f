// SPDX-License-Identifier: MIT
#include "world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PLACES 4099U /* a prime, for the hash */
#define BY_PUT 0xffU

/* When an access was over: at a time of an actor, or with the end of a put. */
struct stamp {
	uint32_t actor, time;
};

struct put {
	struct clock start;
	struct stamp seen[2]; /* by the receiving executor, and by its engine */
	unsigned int rank;
};

struct place {
	uint64_t key;
	struct stamp written, read[TWR_MAX_RANKS + 1];
	unsigned int reads;
	uint64_t signal;
	struct value cells[MAX_CELLS];
};

void world_open(struct world *world)
{
	memset(world->clocks, 0, sizeof(world->clocks));
	world->places = calloc(PLACES, sizeof(*world->places));
	world->puts = NULL;
	world->put_count = world->put_room = 0;
	if (!world->places)
		abort();
}

void world_close(struct world *world)
{
	free(world->places);
	free(world->puts);
}

void world_fail(struct world *world, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(world->why, sizeof(world->why), format, args);
	va_end(args);
	longjmp(world->failed, 1);
}

void clock_join(struct clock *clock, const struct clock *other)
{
	for (unsigned int actor = 0; actor < 2 * TWR_MAX_RANKS; actor++)
		clock->of[actor] = MAX(clock->of[actor], other->of[actor]);
}

static bool knows(const struct world *world, const struct clock *clock, struct stamp stamp)
{
	if (stamp.actor != BY_PUT)
		return clock->of[stamp.actor] >= stamp.time;
	for (int i = 0; i < 2; i++) {
		struct stamp seen = world->puts[stamp.time].seen[i];

		if (seen.time && clock->of[seen.actor] >= seen.time)
			return true;
	}
	return false;
}

/* A row of places, all of one size. */
struct zone {
	uint32_t count, size;
};

/* Lays the regions out afresh from the layout's numbers, so that the offsets are checked too. */
static struct place *find_place(struct world *world, unsigned int rank, enum region region,
				uint64_t offset, uint64_t length, uint32_t *cell)
{
	const struct twr_layout *layout = &world->wires[rank].layout;
	uint32_t slots = layout->lanes * TWR_SLOTS,
		 pipes = (world->ranks - 1) * layout->pipes * TWR_SLOTS;
	const struct zone send[] = { { 1, TWR_SEND_START },
				     { slots, layout->send_pieces * layout->capacity },
				     { pipes, TWR_PIPE_CAPACITY },
				     { 0, 0 } };
	const struct zone receive[] = { { TWR_RECEIVE_START / 16, 16 },
					{ slots * layout->links, layout->capacity },
					{ slots * world->ranks, layout->flood_capacity },
					{ TWR_PIPE_SIGNALS / 16, 16 },
					{ pipes, TWR_PIPE_CAPACITY },
					{ 0, 0 } };
	const struct zone *zone = region == SEND ? send : receive;
	uint64_t within = offset, key;
	struct place *place;

	for (; within >= (uint64_t)zone->count * zone->size; zone++) {
		require(world, zone->count || zone->size, "rank %u: outside its region", rank);
		within -= (uint64_t)zone->count * zone->size;
	}
	within %= zone->size;
	require(world, within + length <= MIN(zone->size, MAX_CELLS * CELL) && within % CELL == 0,
		"rank %u: an access leaves its place", rank);
	*cell = within / CELL;
	key = (offset - within) << 8 | rank << 2 | region;
	place = &world->places[key % PLACES];
	while (place->key && place->key != key)
		place = &world->places[(place - world->places + 1) % PLACES];
	place->key = key;
	return place;
}

static void touch(struct world *world, struct place *place, const struct clock *clock,
		  struct stamp stamp, bool writes)
{
	unsigned int rank = place->key >> 2 & 63, kept = 0;

	require(world, knows(world, clock, place->written),
		writes ? "rank %u: a slot is overwritten while it is written" :
			 "rank %u: a slot is read while it is written",
		rank);
	for (unsigned int i = 0; i < place->reads; i++)
		if (!knows(world, clock, place->read[i]))
			place->read[kept++] = place->read[i];
	require(world, !writes || !kept, "rank %u: a slot is overwritten before it was read", rank);
	require(world, kept <= TWR_MAX_RANKS, "rank %u: a slot has too many readers", rank);
	place->reads = kept;
	if (writes)
		place->written = stamp;
	else
		place->read[place->reads++] = stamp;
}

static struct stamp tick(struct world *world, unsigned int actor)
{
	return (struct stamp){ actor, ++world->clocks[actor].of[actor] };
}

struct value *world_cell(struct world *world, unsigned int rank, enum region region,
			 uint32_t offset, bool writes)
{
	uint32_t cell;
	struct place *place = find_place(world, rank, region, offset, CELL, &cell);

	touch(world, place, &world->clocks[rank], tick(world, rank), writes);
	return &place->cells[cell];
}

static void copy_cells(struct world *world, unsigned int peer, const struct twr_request *request,
		       struct stamp stamp)
{
	const struct put *put = &world->puts[stamp.time];
	uint32_t first, landing;
	struct place *from = find_place(world, put->rank, request->src_region, request->src_offset,
					request->length, &first);
	struct place *to =
		find_place(world, peer, RECEIVE, request->dst_offset, request->length, &landing);

	touch(world, from, &put->start, stamp, false);
	touch(world, to, &put->start, stamp, true);
	for (uint32_t at = 0; at < request->length; at += CELL) {
		struct value value = from->cells[first++];

		value.length = MIN(value.length, request->length - at);
		to->cells[landing++] = value;
	}
}

/* A channel's handle is one more than the peer's rank. */
void world_put(struct world *world, unsigned int rank, const struct twr_request *request)
{
	struct stamp stamp = { BY_PUT, world->put_count++ };
	unsigned int peer = request->channel - 1;
	struct place *signal;
	uint32_t cell;

	require(world, peer < world->ranks && world->near[rank] >> peer & 1,
		"rank %u puts over a link that does not exist", rank);
	if (world->put_count > world->put_room) {
		world->put_room = 2 * world->put_count;
		world->puts = realloc(world->puts, world->put_room * sizeof(*world->puts));
		if (!world->puts)
			abort();
	}
	tick(world, ENGINE(rank));
	world->puts[stamp.time] =
		(struct put){ .start = world->clocks[ENGINE(rank)], .rank = rank };
	if (request->length)
		copy_cells(world, peer, request, stamp);
	signal = find_place(world, peer, RECEIVE, request->signal_offset, 16, &cell);
	/* Healing tells from a signal whether a put landed. */
	require(world,
		signal->written.actor != BY_PUT || world->puts[signal->written.time].rank == rank,
		"rank %u: two channels write one signal", peer);
	require(world, signal->signal != request->signal_value, "rank %u: a signal does not change",
		peer);
	touch(world, signal, &world->puts[stamp.time].start, stamp, true);
	signal->signal = request->signal_value;
}

bool world_look(struct world *world, unsigned int actor, uint32_t offset, uint64_t value,
		uint64_t mask)
{
	unsigned int rank = actor % TWR_MAX_RANKS;
	uint32_t cell;
	struct place *signal = find_place(world, rank, RECEIVE, offset, 16, &cell);
	struct stamp stamp;

	if ((signal->signal ^ value) & mask)
		return false;
	require(world, signal->signal == value, "rank %u takes another call's signal", rank);
	stamp = tick(world, actor);
	if (signal->written.actor == BY_PUT) {
		struct put *put = &world->puts[signal->written.time];

		clock_join(&world->clocks[actor], &put->start);
		if (!put->seen[actor != rank].time)
			put->seen[actor != rank] = stamp;
	}
	touch(world, signal, &world->clocks[actor], stamp, false);
	return true;
}
