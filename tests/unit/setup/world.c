// SPDX-License-Identifier: MIT
#include "world.h"

#include <stdio.h>

#include "base/format.h"
#include "setup/plan/verdict.h"

struct world world;

static struct twr_survey surveys[TWR_MAX_NODES];

struct twr_survey_half *half_of(unsigned int node, unsigned int half)
{
	return &surveys[node].halves[half];
}

struct twr_prefix prefix(const char *format, ...)
{
	struct twr_prefix parsed;
	char text[64];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	assert_true(twr_prefix_parse(&parsed, text));
	return parsed;
}

void give(unsigned int node, unsigned int half, struct twr_prefix address, enum twr_origin origin)
{
	assert_true(twr_setting_add(&half_of(node, half)->setting, address, origin));
}

void world_begin(unsigned int nodes)
{
	twr_words_free(&world.plan.notes);
	memset(&world, 0, sizeof(world));
	memset(surveys, 0, nodes * sizeof(*surveys));
	world.site.count = nodes;
	world.site.nodes = surveys;
	for (unsigned int i = 0; i < nodes; i++) {
		twr_print(surveys[i].name, "spark%u", i);
		twr_survey_add_network(&surveys[i], prefix("192.168.1.0/24"), false);
		for (unsigned int half = A; half <= B1; half++) {
			*half_of(i, half) = (struct twr_survey_half){
				.up = true,
				.has_ipv6 = true,
				.setting.mtu = TWR_PLAIN_MTU,
			};
			twr_print(half_of(i, half)->netdev, "en%u", half);
			twr_print(half_of(i, half)->device, "roce%u", half);
		}
	}
}

void world_switch(unsigned int port, unsigned int segment)
{
	for (unsigned int i = 0; i < world.site.count; i++)
		world.segments[i][port] = segment;
}

void world_ring(void)
{
	for (unsigned int i = 0; i < world.site.count; i++) {
		world.segments[i][0] = i + 1;
		world.segments[(i + 1) % world.site.count][1] = i + 1;
	}
}

static unsigned int segment_of(unsigned int place)
{
	return *half_of(place / 4, place % 4)->netdev ? world.segments[place / 4][place % 4 / 2] :
							0;
}

static unsigned int beacon_size(unsigned int place, bool widened)
{
	unsigned int link = world.site.cabling.link_of[place / 4][place % 4 / 2];
	unsigned int mtu = half_of(place / 4, place % 4)->setting.mtu;

	if (mtu > TWR_JUMBO_MTU || (widened && link != TWR_NO_LINK && world.plan.to_try[link]))
		return TWR_JUMBO_MTU;
	return mtu;
}

static void exchange(bool widened)
{
	for (unsigned int to = 0; to < 4 * world.site.count; to++) {
		struct twr_reception *heard = &surveys[to / 4].hearing;
		unsigned int segment = segment_of(to), room = beacon_size(to, widened);

		if (to % 4 == A)
			memset(heard, 0, sizeof(*heard));
		heard->sent[to % 4] = room;
		heard->carriers |= !!segment << to % 4;
		room = world.narrow[segment] ? TWR_PLAIN_MTU : room;
		for (unsigned int from = 0; segment && from < 4 * world.site.count; from++) {
			unsigned int size = beacon_size(from, widened);

			if (from != to && segment_of(from) == segment)
				heard->largest[to % 4][from / 4][from % 4] =
					size <= room ? size : 64;
		}
	}
}

int world_plan(void)
{
	int error;

	memset(world.site.jumbo, 0, sizeof(world.site.jumbo));
	exchange(false);
	twr_site_read_hearings(&world.site);
	error = twr_setup_plan(&world.plan, &world.site);
	if (error)
		return error;
	exchange(true);
	for (unsigned int link = 0; link < world.site.cabling.count; link++) {
		if (world.plan.to_try[link])
			world.site.jumbo[link] = twr_judge_jumbo(&world.site, link);
	}
	return twr_setup_plan(&world.plan, &world.site);
}

void world_apply(void)
{
	for (unsigned int place = 0; place < 4 * world.site.count; place++) {
		const struct twr_change *change = &world.plan.changes[place / 4][place % 4];
		struct twr_survey_half *half = half_of(place / 4, place % 4);

		surveys[place / 4].cluster = 1;
		surveys[place / 4].address = world.plan.addresses[place / 4];
		half->was_narrow = change->narrow;
		if (!change->apply)
			continue;
		half->setting = change->setting;
		half->up = true;
		half->has_ipv6 = true;
		half->unsaved = false;
	}
	exchange(false);
}
