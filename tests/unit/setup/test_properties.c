// SPDX-License-Identifier: MIT
/* Seeded clusters, cabled and configured at random. Usage: setup-properties [SEEDS] */
#include <stdlib.h>

#include "setup/plan/verdict.h"
#include "world.h"

static unsigned int seeds = 600, seed, dice;

static void show(const struct twr_setting *setting)
{
	char text[TWR_PREFIX_TEXT];

	for (unsigned int i = 0; i < setting->count; i++)
		print_message(" %s(%u)", twr_prefix_format(text, &setting->addresses[i].prefix),
			      setting->addresses[i].origin);
	print_message(" %u", setting->mtu);
}

static void insist(bool holds, const char *what)
{
	if (holds)
		return;
	for (unsigned int place = 0; place < 4 * world.site.count; place++) {
		print_message("node %u half %u segment %u hold %u:", place / 4, place % 4,
			      world.segments[place / 4][place % 4 / 2],
			      half_of(place / 4, place % 4)->hold);
		show(&half_of(place / 4, place % 4)->setting);
		print_message(" ->");
		show(&world.plan.changes[place / 4][place % 4].setting);
		print_message(" %s\n", world.plan.changes[place / 4][place % 4].why);
	}
	fail_msg("seed %u: %s", seed, what);
}

#define require(condition) insist(condition, #condition)

static unsigned int roll(unsigned int sides)
{
	return (rand_r(&dice) >> 8) % sides;
}

/* Few subnets and few hosts, so that they often collide. */
static struct twr_prefix some_subnet(void)
{
	static const char *const bases[] = { "192.168", "10.213", "10.1" };
	static const unsigned int lengths[] = { 24, 24, 24, 24, 22, 29, 30, 31, 32 };

	if (!roll(8))
		return prefix("169.254.0.0/16");
	return prefix("%s.%u.0/%u", bases[roll(3)], roll(5), lengths[roll(9)]);
}

static void give_in(unsigned int node, unsigned int half, struct twr_prefix subnet, bool leased)
{
	subnet.bytes[3] = 1 + (roll(8) ? node : roll(2));
	if (!twr_setting_has(&half_of(node, half)->setting, &subnet))
		give(node, half, subnet,
		     twr_prefix_is_link_local(&subnet) ? TWR_FROM_LINK_LOCAL :
		     leased			       ? TWR_FROM_DHCP :
							 TWR_FROM_FILE);
}

static void cable(unsigned int nodes)
{
	unsigned int kind = roll(5);

	if (kind < 2)
		world_ring();
	else
		world_switch(roll(2), 1);
	if (kind == 1 && nodes > 2)
		world.segments[0][0] = 0;
	if (kind == 3) {
		world_switch(0, 1);
		world_switch(1, 1 + roll(2));
	}
}

static void invent(bool holds)
{
	static const uint32_t mtus[] = { 1500, 1500, 9000, 9000, 9216, 4200 };
	unsigned int nodes = 2 + roll(5);

	world_begin(nodes);
	cable(nodes);
	for (unsigned int strand = 0; strand < 2 * (nodes + 1); strand++) {
		struct twr_prefix subnet = some_subnet();
		bool bare = !roll(4), leased = !roll(5);
		uint32_t mtu = mtus[roll(6)];

		world.narrow[strand / 2] = !roll(5);
		for (unsigned int place = 0; place < 4 * nodes; place++) {
			struct twr_survey_half *half = half_of(place / 4, place % 4);

			if (2U * world.segments[place / 4][place % 4 / 2] + place % 2 != strand)
				continue;
			if (!bare && roll(8))
				give_in(place / 4, place % 4, subnet, leased);
			while (!roll(8) && half->setting.count < 4)
				give_in(place / 4, place % 4, some_subnet(), false);
			half->setting.mtu = roll(6) ? mtu : mtus[roll(6)];
			half->has_ipv6 = roll(3);
			half->unsaved = !roll(20);
			half->hold = holds && !roll(10) ? 1 + roll(2) : TWR_HOLD_NOTHING;
		}
	}
	while (roll(2))
		twr_survey_add_network(&world.site.nodes[roll(nodes)], some_subnet(), roll(2));
}

static const struct twr_setting *planned(unsigned int place)
{
	return &world.plan.changes[place / 4][place % 4].setting;
}

static const struct twr_setting *found(unsigned int place)
{
	return &half_of(place / 4, place % 4)->setting;
}

/* Halves with one number can share a subnet; -1 for one that leads nowhere. */
static int strand_of(unsigned int place)
{
	unsigned int link = world.site.cabling.link_of[place / 4][place % 4 / 2];

	return link == TWR_NO_LINK ? -1 : (int)(2 * link + place % 2);
}

static bool has_overlap(const struct twr_setting *setting, const struct twr_prefix *address)
{
	for (unsigned int i = 0; i < setting->count; i++) {
		if (twr_prefix_overlap(&setting->addresses[i].prefix, address))
			return true;
	}
	return false;
}

static void check_address(unsigned int place, const struct twr_prefix *address)
{
	bool is_local = twr_prefix_is_link_local(address);

	for (unsigned int other = 0; other < 4 * world.site.count; other++) {
		const struct twr_survey *node = &world.site.nodes[other / 4];
		bool same_node = other / 4 == place / 4;

		if (strand_of(other) != strand_of(place) &&
		    (same_node || (strand_of(other) >= 0 && !is_local)))
			require(!has_overlap(planned(other), address));
		for (unsigned int i = 0; i < node->network_count && (same_node || !is_local); i++)
			require(node->networks[i].soft ||
				!twr_prefix_overlap(&node->networks[i].prefix, address));
	}
}

static void check_strand(unsigned int place)
{
	const struct twr_prefix *first = &planned(place)->addresses[0].prefix;

	require(planned(place)->count);
	for (unsigned int other = 0; other < 4 * world.site.count; other++) {
		if (other == place || strand_of(other) != strand_of(place))
			continue;
		require(twr_same_subnet(first, &planned(other)->addresses[0].prefix));
		require(!twr_setting_has(planned(other), first));
		require(planned(other)->mtu == planned(place)->mtu);
	}
	require(planned(place)->mtu == planned(place ^ 1)->mtu);
	if (world.narrow[world.segments[place / 4][place % 4 / 2]])
		require(planned(place)->mtu == TWR_PLAIN_MTU);
	else
		require(planned(place)->mtu >= TWR_JUMBO_MTU);
}

static void check_restraint(unsigned int place)
{
	enum twr_hold hold = half_of(place / 4, place % 4)->hold;

	if (hold == TWR_HOLD_ALL || strand_of(place) < 0)
		require(!world.plan.changes[place / 4][place % 4].apply);
	if (hold)
		require(twr_setting_same_addresses(planned(place), found(place)));
	if (planned(place)->count &&
	    !twr_setting_has(found(place), &planned(place)->addresses[0].prefix))
		check_address(place, &planned(place)->addresses[0].prefix);
}

static unsigned int count_unmended(void)
{
	unsigned int count = 0;

	twr_for_each_word(note, &world.plan.notes)
		count += !!strstr(*note, "need mending");
	return count;
}

/* A further run may act only to mend a rail that the last gave up on, whose way is now clear. */
static void require_at_rest(void)
{
	for (;;) {
		unsigned int unmended = count_unmended();

		require(!world_plan());
		if (twr_setup_plan_is_empty(&world.plan, &world.site))
			return;
		require(count_unmended() < unmended);
		world_apply();
	}
}

static void for_every_seed(bool holds)
{
	for (seed = 0; seed < seeds; seed++) {
		dice = 2 * seed + holds;
		invent(holds);
		require(!world_plan());
		for (unsigned int place = 0; place < 4 * world.site.count; place++) {
			check_restraint(place);
			if (holds || strand_of(place) < 0)
				continue;
			check_strand(place);
			for (unsigned int i = 0; i < planned(place)->count; i++)
				check_address(place, &planned(place)->addresses[i].prefix);
		}
		world_apply();
		require(holds || !twr_judge_frames(&world.site));
		require_at_rest();
	}
}

static void every_cluster_ends_sound_and_a_second_run_changes_nothing(void **state)
{
	for_every_seed(false);
}

static void what_is_held_stays_and_new_addresses_clash_with_nothing(void **state)
{
	for_every_seed(true);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_cluster_ends_sound_and_a_second_run_changes_nothing),
		cmocka_unit_test(what_is_held_stays_and_new_addresses_clash_with_nothing),
	};

	seeds = argc > 1 ? strtoul(argv[1], NULL, 10) : seeds;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
