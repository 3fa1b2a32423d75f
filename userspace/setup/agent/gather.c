// SPDX-License-Identifier: MIT
#include "gather.h"

#include <stdio.h>
#include <string.h>

#include "address.h"
#include "arp.h"
#include "base/error.h"
#include "base/format.h"
#include "daemon.h"
#include "half_users.h"
#include "ownership.h"
#include "render.h"

/* An address that set-up has put in a file is kept, though its service has yet to read that file. */
static void credit_own_file(struct twr_setting *setting, const struct twr_undo_entry *entry)
{
	for (unsigned int i = 0; entry && entry->via && i < setting->count; i++) {
		struct twr_address *address = &setting->addresses[i];

		if (address->origin == TWR_FROM_HAND &&
		    twr_setting_has(&entry->setting, &address->prefix))
			address->origin = TWR_FROM_FILE;
	}
}

/* Rails use the address whose GID has the lowest index, which need not be the kernel's first. */
static void put_gid_first(struct twr_setting *setting, const struct twr_half *half)
{
	struct twr_prefix used = twr_gid_ipv4(half->gids[TWR_GID_IPV4].raw);

	for (unsigned int i = 1; i < setting->count; i++) {
		struct twr_address address = setting->addresses[i];

		if (twr_ipv4_number(&address.prefix) == twr_ipv4_number(&used)) {
			setting->addresses[i] = setting->addresses[0];
			setting->addresses[0] = address;
		}
	}
}

static int read_half(struct twr_survey_half *half, struct twr_own_half *own,
		     const struct twr_net *net, const struct twr_undo_state *record)
{
	const struct twr_net_link *link;
	const struct twr_undo_entry *entry;
	struct twr_half_facts facts = { 0 };
	int error;

	if (!*half->device || !twr_half_read(&facts, &twr_live_tree, half->device))
		return 0;
	link = twr_net_link_at(net, facts.usable.ifindex);
	if (!link)
		return 0;
	error = twr_link_state_read(&own->state, net, link);
	if (error)
		return twr_fail(error, "NetworkManager does not answer about %s: %s", link->name,
				strerror(-error));
	entry = twr_undo_entry_find(record, link->name);
	twr_print(half->netdev, "%s", link->name);
	half->up = link->up;
	half->carrier = link->carrier;
	half->has_ipv6 = own->state.has_ipv6;
	half->was_narrow = entry && entry->narrow;
	half->answers_for_others = twr_is_plain_name(link->name) && twr_arp_is_loose(link->name);
	half->setting = own->state.setting;
	if (own->state.overflows)
		twr_half_hold(half, TWR_HOLD_ALL,
			      "has more addresses than set-up can keep track of");
	credit_own_file(&half->setting, entry);
	put_gid_first(&half->setting, &facts.usable);
	return 0;
}

static void take_name_server(char *line, void *survey)
{
	struct twr_prefix server;
	char text[64];

	if (sscanf(line, " nameserver %63s", text) == 1 && twr_prefix_parse(&server, text) &&
	    server.family == AF_INET)
		twr_survey_add_network(survey, server, true);
}

static void list_undos(struct twr_survey *survey, const struct twr_undo_state *record,
		       const struct twr_half_users *users)
{
	survey->recorded = record->serial;
	survey->joined_by_setup = record->joined && survey->cluster;
	survey->arp_by_setup = record->arp.count;
	survey->sysctls_by_setup = record->address.hashing || record->address.announce.count;
	survey->address = record->address.number;
	if (survey->address && twr_cluster_address_use(users) >= TWR_USE_SSH)
		twr_print(
			survey->undo_fault,
			"its cluster address carries an ssh session, and the undo would cut it; reach the node over another interface");
	survey->host_count = record->host_count;
	memcpy(survey->hosts, record->hosts, sizeof(survey->hosts));
	twr_for_each(entry, record->entries, record->count) {
		const struct twr_net_link *link = twr_net_link_named(&users->net, entry->netdev);
		enum twr_half_use use = link ? twr_half_use_of(users, link->ifindex) : TWR_USE_NONE;
		struct twr_survey_undo *undo = &survey->undos[survey->undo_count];

		if (!entry->changed)
			continue;
		survey->undo_count++;
		twr_print(undo->netdev, "%s", entry->netdev);
		twr_via_path(undo->file, entry->via, entry->netdev);
		undo->from = entry->setting;
		undo->to = entry->before.setting;
		if (use >= TWR_USE_SSH)
			twr_print(
				survey->undo_fault,
				"%s %s, and the undo would cut it; reach the node over another interface",
				entry->netdev, twr_half_use_text(use));
	}
}

static int survey_halves(struct twr_gathered *found, const struct twr_undo_state *record,
			 const struct twr_half_users *users)
{
	struct twr_survey *survey = &found->survey;

	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		int error = read_half(&survey->halves[i], &found->halves[i], &users->net, record);

		if (error)
			return error;
	}
	twr_tree_split(&twr_live_tree, "etc/resolv.conf", '\n', take_name_server, survey);
	twr_tree_split(&twr_live_tree, "run/systemd/resolve/resolv.conf", '\n', take_name_server,
		       survey);
	if (!twr_half_users_list_networks(users, survey))
		twr_print(survey->fault, "it has routes to more than %d networks",
			  TWR_SURVEY_NETWORKS);
	twr_ownership_find(found, record, users);
	twr_address_survey(survey);
	return 0;
}

int twr_gather(struct twr_gathered *found, const struct twr_undo_state *record)
{
	const struct twr_net_route *route;
	twr_auto(twr_half_users_free) struct twr_half_users users = { 0 };
	int error;

	memset(found, 0, sizeof(*found));
	twr_survey_daemon(&found->survey);
	error = twr_half_users_read(&users);
	if (error)
		return error;
	route = twr_net_default_route(&users.net);
	if (route)
		found->default_route = *route;
	error = survey_halves(found, record, &users);
	list_undos(&found->survey, record, &users);
	return error;
}
