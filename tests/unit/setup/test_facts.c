// SPDX-License-Identifier: MIT
#include <linux/rtnetlink.h>

#include "base/format.h"
#include "setup/agent/half_users.h"
#include "setup/agent/render.h"
#include "setup/remote.h"
#include "world.h"

enum {
	LAN = 1,
	HALF = 2
};

static void profiles_are_read_in_both_formats(void **state)
{
	struct twr_prefix address = prefix("10.0.0.1/24");
	struct twr_profile profile;

	twr_profile_parse(&profile,
			  "[connection]\r\ninterface-name = en0\r\n[802-3-ethernet]\r\n"
			  "mtu=9000\r\n[ipv4]\n#method=auto\naddress1=10.0.0.1/24,0.0.0.0\n"
			  "route-metric=5");
	assert_true(profile.exclusive && !profile.routes && !profile.dhcp);
	assert_true(twr_profile_has(&profile, &address) && profile.mtu == 9000);
	twr_profile_parse(&profile, "[ipv4]\naddress1=10.0.0.1/24,10.0.0.9\n");
	assert_true(twr_profile_has(&profile, &address) && profile.routes);
	twr_profile_parse(&profile, "[Match]\nName=en*\n[Network]\nDHCP=ipv4\nAddress=10.0.0.1/24\n"
				    "LinkLocalAddressing=ipv4\n[Route]\nGateway=10.0.0.9\n");
	assert_true(!profile.exclusive && profile.routes && profile.dhcp && profile.link_local);
	assert_true(twr_profile_has(&profile, &address));
}

static void a_copied_keyfile_keeps_all_but_its_name_and_mtu(void **state)
{
	static struct twr_undo_entry entry = { .netdev = "en0",
					       .via = TWR_VIA_KEYFILE,
					       .setting.mtu = 9000 };

	twr_render_mtu(
		&entry, "new",
		"[ipv4]\nroute1=10.5.0.0/16,10.0.0.9\n[connection]\nid=mine\nuuid=old\nzone=x\n"
		"[802-3-ethernet]\nmtu=1500\nspeed=200000\n");
	assert_string_equal(
		strchr(entry.text, '['),
		"[connection]\nid=twinrail-en0\nuuid=new\ninterface-name=en0\n"
		"autoconnect-priority=999\nzone=x\n\n[ethernet]\nmtu=9000\nspeed=200000\n\n"
		"[ipv4]\nroute1=10.5.0.0/16,10.0.0.9\n");
}

static void a_host_is_never_an_option_or_a_command(void **state)
{
	static const char *const good[] = { "spark-2.local", "me@10.0.0.2", "fe80::1%en0" };
	static const char *const bad[] = { "",	  "-oX=y", "me@-x", "a b", "a;b", "$(a)",
					   "`a`", "a\n",   "me@",   "@a",  "a'b", "sp\xc3\xa4rk" };

	for (size_t i = 0; i < sizeof(good) / sizeof(*good); i++)
		assert_null(twr_host_fault(good[i]));
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		assert_non_null(twr_host_fault(bad[i]));
}

static void connections_are_read_from_both_tables(void **state)
{
	struct twr_prefix local = prefix("10.1.0.2");
	struct twr_connection connection;

	assert_true(
		twr_connection_parse(&connection, "  1: 0200010A:0016 0100010A:D431 01 0:0", 22));
	assert_true(connection.is_ssh && twr_prefix_equal(&connection.local, &local));
	assert_true(twr_connection_parse(&connection,
					 " 0: 0000000000000000FFFF00000200010A:08AE "
					 "0000000000000000FFFF00000100010A:D431 01 0:0",
					 2222));
	assert_true(connection.is_ssh && twr_prefix_equal(&connection.local, &local));
	assert_false(twr_connection_parse(&connection, "  1: 0200010A:0016 00000000:0000 0A", 22));
	assert_false(twr_connection_parse(&connection, "  sl  local_address rem_address", 22));
}

static void a_half_is_used_by_what_would_break(void **state)
{
	struct twr_net_address address = { .ifindex = HALF, .prefix = prefix("10.1.0.2/24") };
	struct twr_net_route routes[] = {
		{ LAN, prefix("0.0.0.0/0"), prefix("192.168.1.1"), RT_TABLE_MAIN, 100 },
		{ HALF, prefix("10.1.0.0/24"), { 0 }, RT_TABLE_MAIN, 0 },
		{ HALF, prefix("0.0.0.0/0"), prefix("10.1.0.9"), RT_TABLE_MAIN, 100 },
	};
	struct twr_connection connection = { prefix("10.1.0.2"), prefix("10.1.0.1"), false };
	struct twr_half_users users = {
		.net = { .address_count = 1,
			 .addresses = &address,
			 .route_count = 2,
			 .routes = routes },
		.connections = &connection,
	};

	assert_int_equal(twr_half_use_of(&users, HALF), TWR_USE_NONE);
	users.net.route_count++;
	assert_int_equal(twr_half_use_of(&users, HALF), TWR_USE_ROUTE);
	address.dynamic = true;
	assert_int_equal(twr_half_use_of(&users, HALF), TWR_USE_NONE);
	users.count++;
	assert_int_equal(twr_half_use_of(&users, HALF), TWR_USE_CONNECTION);
	connection.is_ssh = true;
	assert_int_equal(twr_half_use_of(&users, HALF), TWR_USE_SSH);
	routes[2].metric--;
	assert_int_equal(twr_half_use_of(&users, HALF), TWR_USE_DEFAULT_ROUTE);
}

static void a_survey_comes_back_whole_or_is_refused(void **state)
{
	static struct twr_survey back;
	struct twr_packer out = TWR_PACKER(4096);
	struct twr_survey *survey;

	world_begin(1);
	survey = world.site.nodes;
	give(0, B, prefix("10.1.0.2/24"), TWR_FROM_DHCP);
	half_of(0, B)->hold = TWR_HOLD_ALL;
	survey->peers[survey->peer_count++] =
		(struct twr_survey_peer){ "far", true, false, 3, 1, 7 };
	survey->undos[survey->undo_count++].to = half_of(0, B)->setting;
	twr_print(survey->hosts[survey->host_count], "far=me@far");
	survey->host_count++;
	twr_pack_fields(&out, twr_survey_format, survey);
	for (size_t length = 0; length <= out.length; length++) {
		struct twr_unpacker in = { .data = out.data, .left = length };

		twr_unpack_fields(&in, twr_survey_format, &back);
		/* Nodes on earlier releases send seven or eight bytes less. */
		assert_int_equal(in.bad, length < out.length && length != out.length - 7 &&
						 length != out.length - 8);
	}
	assert_memory_equal(&back, survey, sizeof(back));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(profiles_are_read_in_both_formats),
		cmocka_unit_test(a_copied_keyfile_keeps_all_but_its_name_and_mtu),
		cmocka_unit_test(a_host_is_never_an_option_or_a_command),
		cmocka_unit_test(connections_are_read_from_both_tables),
		cmocka_unit_test(a_half_is_used_by_what_would_break),
		cmocka_unit_test(a_survey_comes_back_whole_or_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
