// SPDX-License-Identifier: MIT
#include "router.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "base/durable.h"
#include "control/protocol.h"
#include "daemon/core/member_routes.h"
#include "facts/net.h"
#include "routing/firewall.h"

#define LOOK_MS 100
/* Others may take away what we have installed: a network manager, or a firewall that reloads. */
#define REPAIR_MS 5000
/* A route outlasts its reason by this, so that it stays while a daemon restarts. */
#define LINGER_MS TWR_SILENT_MS
#define BARRED "`ip rule` looks up the local table too late; give that rule priority 0"

/* Zero if there is none. */
static uint32_t read_address(struct twr_node *node, const char *folder)
{
	char text[64];
	struct in_addr address;

	if (twr_file_read(folder, TWR_ROUTING_FILE, text, sizeof(text)) < 0)
		return 0;
	if (inet_pton(AF_INET, twr_trim(text), &address) == 1)
		return ntohl(address.s_addr);
	twr_complain(node, "%s/%s holds no IPv4 address; remove it, and run 'twinrail setup'",
		     folder, TWR_ROUTING_FILE);
	return 0;
}

static void set_fault(struct twr_router *router, struct twr_node *node, char *fault,
		      const char *text)
{
	if (*text && strncmp(fault, text, TWR_REASON_SIZE - 1) != 0)
		twr_log(node, "the cluster address: %s", text);
	twr_format(fault, TWR_REASON_SIZE, "%s", text);
	twr_print(node->address_fault, "%s",
		  *router->fault ? router->fault : router->firewall_fault);
}

static void log_failure(struct twr_node *node, int error)
{
	if (error)
		twr_log(node, "the cluster address: %s", twr_last_error());
}

/* Whether an earlier run may have left an address other than this one. */
static bool finds_another(uint32_t wanted)
{
	twr_auto(twr_net_free) struct twr_net net;
	const struct twr_net_link *link;

	if (twr_net_read(&net))
		return true;
	link = twr_net_link_named(&net, TWR_ROUTING_LINK);
	twr_for_each(address, net.addresses, net.address_count) {
		if (link && address->ifindex == link->ifindex && address->prefix.family == AF_INET)
			return twr_ipv4_number(&address->prefix) != wanted;
	}
	return false;
}

static int open_firewall(const void *routing)
{
	return twr_firewall_open(routing);
}

static int close_firewall(const void *nothing)
{
	(void)nothing;
	return twr_firewall_close();
}

static void change_address(struct twr_router *router, struct twr_node *node,
			   struct twr_tasks *tasks, uint32_t address)
{
	if (node->address || finds_another(address)) {
		twr_task_cancel(tasks, router->firewall_task);
		router->firewall_task = 0;
		router->closing = router->leftovers = true;
	}
	router->routing = (struct twr_routing){ 0 };
	router->install_at = router->firewall_at = 0;
	twr_print(router->firewall_fault, "the firewall is being opened for it");
	*router->fault = *node->address_fault = '\0';
	node->address = address;
	twr_for_each_peer(peer, node)
		peer->routed = false;
	/* The next turn tells the others. */
	twr_due(node, node->now + 1);
}

/* The stored address belonged to the last cluster, and in another it could be a member's. */
static void forget_address(struct twr_router *router, struct twr_node *node, const char *state)
{
	/* An earlier daemon may have ended in the middle of a leave, with the address installed. */
	node->address = node->address ?: read_address(node, state);
	log_failure(node, twr_file_remove(state, TWR_ROUTING_FILE));
	router->look_at = 0;
}

int twr_router_open(struct twr_router *router)
{
	char saved[sizeof(router->names) + 1];
	int error = twr_daemon_address(&router->names_file, ".names");

	if (!error && twr_file_read(NULL, router->names_file.sun_path, saved, sizeof(saved)) ==
			      sizeof(router->names))
		memcpy(router->names, saved, sizeof(router->names));
	return error;
}

/* Finds a half by its ifindex, since halves can change places. A new half gets an unused entry. */
static struct twr_half_name *name_of(struct twr_router *router, const struct twr_ports *ports,
				     uint32_t ifindex)
{
	struct twr_half_name *spare = NULL;

	twr_for_each(name, router->names, TWR_HALVES) {
		bool used = false;

		if (name->ifindex == ifindex)
			return name;
		twr_for_each(half, ports->halves, TWR_HALVES)
			used |= half->ifindex && half->ifindex == name->ifindex;
		if (!used && (!spare || name->ifindex < spare->ifindex))
			spare = name;
	}
	return spare ?: router->names;
}

/* A half keeps forwarding under a new name, and the rule that guards it must follow. */
static int follow_names(struct twr_router *router, struct twr_node *node)
{
	twr_for_each(now, node->ports.halves, TWR_HALVES) {
		struct twr_half_name *known = name_of(router, &node->ports, now->ifindex);
		bool same = now->ifindex == known->ifindex;

		if (!now->ifindex || (same && !strcmp(now->netdev, known->netdev)))
			continue;
		if (same && twr_routing_rename(known->netdev, now->netdev))
			return -EIO;
		known->ifindex = now->ifindex;
		twr_print(known->netdev, "%s", now->netdev);
		log_failure(node, twr_file_save(router->names_file.sun_path, router->names,
						sizeof(router->names), 0600));
	}
	return 0;
}

/* Brings the kernel up to date. Nothing is installed beside what is left of an earlier address. */
static int install(struct twr_router *router, struct twr_node *node)
{
	int error = follow_names(router, node);

	if (!error && router->leftovers) {
		error = twr_routing_uninstall();
		router->leftovers = error;
	}
	if (error || !node->address)
		return error;
	return twr_routing_install(&router->routing, node->now >= router->prune_at);
}

static void choose_routes(struct twr_router *router, struct twr_node *node)
{
	struct twr_routing wanted;

	twr_member_routes_choose(node, &wanted);
	if (!memcmp(&wanted, &router->routing, sizeof(wanted)))
		return;
	if (memcmp(wanted.halves, router->routing.halves, sizeof(wanted.halves)) != 0)
		router->firewall_at = 0;
	router->routing = wanted;
	router->install_at = 0;
	router->prune_at = node->now + LINGER_MS;
}

static void choose_address(struct twr_router *router, struct twr_node *node,
			   struct twr_tasks *tasks, const struct twr_settings *settings)
{
	uint32_t address =
		read_address(node, TWR_PATH("%s" TWR_SETUP_RUN_FOLDER, settings->root)) ?:
			(node->cluster ? read_address(node, settings->state) : 0);
	uint32_t barred = router->barred;

	if (twr_every(node, &router->check_at, REPAIR_MS) || address != (barred ?: node->address))
		barred = address && twr_routing_is_barred(barred) ? address : 0;
	if (barred && !router->barred)
		twr_log(node, "the cluster address: " BARRED);
	if (barred ? !router->barred : address != node->address)
		change_address(router, node, tasks, barred ? 0 : address);
	router->barred = barred;
}

void twr_router_turn(struct twr_router *router, struct twr_node *node, struct twr_tasks *tasks,
		     const struct twr_settings *settings)
{
	if (!node->cluster && !router->outside)
		forget_address(router, node, settings->state);
	router->outside = !node->cluster;
	if (!twr_due(node, router->look_at))
		return;
	router->look_at = node->now + LOOK_MS;
	choose_address(router, node, tasks, settings);
	if (router->closing && router->firewall_task <= 0)
		router->firewall_task = twr_task_start(tasks, close_firewall, NULL, true);
	if (node->address)
		choose_routes(router, node);
	if ((node->address || router->leftovers) && twr_every(node, &router->install_at, REPAIR_MS))
		set_fault(router, node, router->fault,
			  install(router, node) ? twr_last_error() : "");
	if (!node->address) {
		twr_print(node->address_fault, "%s", router->barred ? BARRED : "");
		return;
	}
	/* Only the rules keep what the firewall accepts from other networks. */
	if (!*router->fault && !router->closing && router->firewall_task <= 0 &&
	    twr_every(node, &router->firewall_at, REPAIR_MS))
		router->firewall_task =
			twr_task_start(tasks, open_firewall, &router->routing, true);
}

void twr_router_task_ended(struct twr_router *router, struct twr_node *node, int task,
			   const char *failure)
{
	if (task != router->firewall_task)
		return;
	router->firewall_task = 0;
	if (!router->closing)
		set_fault(router, node, router->firewall_fault, failure ?: "");
	else if (failure)
		twr_log(node, "the cluster address: %s", failure);
	router->closing = false;
}

void twr_router_stop(const struct twr_router *router, struct twr_node *node)
{
	if (router->closing)
		log_failure(node, twr_firewall_close());
}
