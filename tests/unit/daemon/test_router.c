// SPDX-License-Identifier: MIT
/* What the router asks of the kernel when the kernel fails it. The lab has the rest. */
#include <errno.h>
#include <netlink/route/rule.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/durable.h"
#include "base/error.h"
#include "control/protocol.h"
#include "daemon/router.h"
#include "facts/net.h"
#include "net.h"
#include "routing/firewall.h"

#define REPAIR_MS 5000

static struct twr_router router;
static struct twr_node *node;
static char folder[64], asked[256];
static int change_error, read_error;

__typeof__(twr_routing_install) __wrap_twr_routing_install;
__typeof__(twr_routing_uninstall) __wrap_twr_routing_uninstall;
__typeof__(twr_routing_rename) __wrap_twr_routing_rename;
__typeof__(rtnl_rule_alloc_cache) __wrap_rtnl_rule_alloc_cache;
__typeof__(twr_net_read) __wrap_twr_net_read;
__typeof__(twr_task_start) __wrap_twr_task_start;

static int change(const char *what)
{
	twr_append(asked, sizeof(asked), "<%s>", what);
	return change_error ? twr_fail(change_error, "cannot %s", what) : 0;
}

int __wrap_twr_routing_install(const struct twr_routing *routing, bool prune)
{
	return change(TWR_IPV4(routing->address));
}

int __wrap_twr_routing_uninstall(void)
{
	return change("remove");
}

int __wrap_twr_routing_rename(const char *before, const char *after)
{
	return change(TWR_TEXT("%s to %s", before, after));
}

int __wrap_rtnl_rule_alloc_cache(struct nl_sock *socket, int family, struct nl_cache **rules)
{
	return -NLE_NOMEM;
}

int __wrap_twr_net_read(struct twr_net *found)
{
	*found = (struct twr_net){ 0 };
	return read_error;
}

int __wrap_twr_task_start(struct twr_tasks *tasks, int (*body)(const void *argument),
			  const void *argument, bool ours)
{
	return -EBUSY;
}

static void give_address(const char *text)
{
	assert_false(twr_file_write(folder, TWR_ROUTING_FILE, text, strlen(text)));
}

/* Returns what the kernel was asked in a turn, @ms later. */
static const char *turn(unsigned int ms)
{
	static struct twr_tasks tasks;

	*asked = '\0';
	node->now += ms;
	twr_router_turn(&router, node, &tasks,
			&(struct twr_settings){ .state = folder, .root = folder });
	return asked;
}

static void restart(void)
{
	router = (struct twr_router){ 0 };
	assert_false(twr_router_open(&router));
}

static int start(void **state)
{
	net_switch(2, 1);
	node = &HOST(0)->node;
	change_error = read_error = 0;
	assert_non_null(mkdtemp(strcpy(folder, "/tmp/twr-router-XXXXXX")));
	setenv(TWR_SOCKET_VARIABLE, TWR_PATH("%s/socket", folder), 1);
	setenv("PATH", folder, 1);
	restart();
	give_address("10.0.0.1");
	return 0;
}

static int stop(void **state)
{
	static const char *const expected[] = { TWR_ROUTING_FILE, "socket.names", "iptables",
						"iptables.gone" };

	twr_for_each(name, expected, TWR_LENGTH(expected))
		assert_false(twr_file_remove(folder, *name));
	return rmdir(folder) || net_destroy(state);
}

static void no_address_is_installed_until_the_last_has_gone(void **state)
{
	assert_string_equal(turn(0), "<10.0.0.1>");
	change_error = -EIO;
	give_address("10.0.0.2");
	assert_string_equal(turn(100), "<remove>");
	assert_string_equal(node->address_fault, "cannot remove");
	assert_string_equal(turn(100), "");
	assert_false(twr_file_remove(folder, TWR_ROUTING_FILE));
	assert_string_equal(turn(100), "<remove>");
	assert_string_equal(turn(REPAIR_MS), "<remove>");
	change_error = 0;
	give_address("10.0.0.3");
	assert_string_equal(turn(100), "<remove><10.0.0.3>");
	assert_string_equal(turn(REPAIR_MS), "<10.0.0.3>");
}

static void what_cannot_be_read_at_the_start_is_removed(void **state)
{
	read_error = -EIO;
	assert_string_equal(turn(0), "<remove><10.0.0.1>");
}

static void rules_that_cannot_be_read_lift_no_bar(void **state)
{
	router.barred = 0x0a000001;
	assert_string_equal(turn(0), "");
	assert_mentions(node->address_fault, "`ip rule`");
}

static void a_start_outside_a_cluster_removes_only_an_address_of_its_own(void **state)
{
	node->cluster = 0;
	assert_string_equal(turn(0), "<remove>");
	assert_true(access(TWR_PATH("%s/" TWR_ROUTING_FILE, folder), F_OK));
	restart();
	assert_string_equal(turn(0), "");
}

static void the_rules_follow_a_new_name_but_not_a_new_interface(void **state)
{
	struct twr_half *half = node->ports.halves;

	*half = (struct twr_half){ .netdev = "eth0", .ifindex = 7 };
	turn(0);
	*half = (struct twr_half){ 0 };
	turn(100);
	*half = (struct twr_half){ .netdev = "fast", .ifindex = 7 };
	change_error = -EIO;
	assert_string_equal(turn(100), "<eth0 to fast>");
	change_error = 0;
	assert_string_equal(turn(REPAIR_MS), "<eth0 to fast><10.0.0.1>");
	*half = (struct twr_half){ .netdev = "eth0", .ifindex = 8 };
	assert_string_equal(turn(100), "<10.0.0.1>");
}

static void the_rules_follow_a_name_that_changed_while_no_daemon_ran(void **state)
{
	struct twr_half *half = node->ports.halves;

	*half = (struct twr_half){ .netdev = "eth0", .ifindex = 7 };
	turn(0);
	restart();
	half[0] = (struct twr_half){ .netdev = "eth9", .ifindex = 90 };
	half[1] = (struct twr_half){ .netdev = "fast", .ifindex = 7 };
	assert_string_equal(turn(100), "<eth0 to fast><10.0.0.1>");
	restart();
	assert_string_equal(turn(100), "<10.0.0.1>");
}

/* With an iptables that has no jump to delete, and whose other commands are the shell's @cases. */
static int close_firewall(const char *cases)
{
	const char *script =
		TWR_PATH("#!/bin/sh\ncase $2 in --delete) exit 1;; %s;; esac\n", cases);

	assert_false(twr_file_save(TWR_PATH("%s/iptables", folder), script, strlen(script), 0700));
	return twr_firewall_close();
}

static void the_firewall_is_closed_only_if_its_chain_has_gone(void **state)
{
	assert_false(twr_firewall_close());
	assert_false(close_firewall("*) exit 0"));
	assert_false(close_firewall("*) exit 1"));
	assert_int_equal(close_firewall("--flush | --delete-chain) echo not empty; exit 1"), -EIO);
	assert_mentions(twr_last_error(), "chain twinrail: iptables failed: not empty");
	/* Another process removes it meanwhile. */
	assert_false(close_firewall("--list-rules) [ ! -e $0.gone ];; *) : >$0.gone; exit 1"));
}

#define router_test(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		router_test(no_address_is_installed_until_the_last_has_gone),
		router_test(what_cannot_be_read_at_the_start_is_removed),
		router_test(rules_that_cannot_be_read_lift_no_bar),
		router_test(a_start_outside_a_cluster_removes_only_an_address_of_its_own),
		router_test(the_rules_follow_a_new_name_but_not_a_new_interface),
		router_test(the_rules_follow_a_name_that_changed_while_no_daemon_ran),
		router_test(the_firewall_is_closed_only_if_its_chain_has_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
