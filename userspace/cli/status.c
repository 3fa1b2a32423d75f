// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/format.h"
#include "cli.h"
#include "control/status.h"
#include "facts/enabled.h"
#include "facts/module.h"
#include "facts/net.h"
#include "status_cabling.h"
#include "status_jobs.h"
#include "term/json.h"
#include "term/table.h"
#include "term/text.h"

static const char help[] =
	"Usage: twinrail status [--json]\n"
	"Shows the cabling, the other nodes, the rails to them, what each has carried,\n"
	"and the jobs. A rail is up once RDMA writes have crossed it both ways.\n";

/* All that is shown. */
struct view {
	struct twr_status status;
	struct twr_module_finding no_module;
	struct twr_map map;
	struct twr_cluster_jobs jobs;
};

/* The daemon knows why it does not use a module that is loaded, and the machine why none is. */
static struct twr_module_finding why_no_module(const struct twr_status *status)
{
	struct twr_module_finding found = { 0 };

	if (!*status->backend_why && strcmp(status->backend, "kernel") != 0)
		return twr_module_why(&twr_live_tree);
	twr_print(found.why, "%s", status->backend_why);
	return found;
}

static void json_rail(struct twr_json *json, const struct twr_status_rail *rail)
{
	twr_json_object(json, NULL);
	twr_json_uint(json, "id", rail->id);
	twr_json_string(json, "local", rail->local);
	twr_json_string(json, "remote", rail->remote);
	twr_json_string(json, "state", twr_rail_state_names[rail->state]);
	twr_json_text(json, "reason", rail->reason);
	twr_json_text(json, "gid", rail->gid);
	twr_json_uint(json, "mtu", rail->mtu);
	twr_json_uint(json, "tx_bytes", rail->tx_bytes);
	twr_json_uint(json, "rx_bytes", rail->rx_bytes);
	twr_json_end(json);
}

static void json_peer(struct twr_json *json, const struct twr_status_peer *peer,
		      const struct twr_node_jobs *jobs)
{
	twr_json_object(json, NULL);
	twr_json_string(json, "name", peer->name);
	twr_json_bool(json, "joined", peer->joined);
	twr_json_uint(json, "hops", peer->hops);
	twr_json_string(json, "address", peer->address ? TWR_IPV4(peer->address) : NULL);
	twr_json_bool(json, "routed", peer->routed);
	twr_json_text(json, "note", peer->note);
	twr_json_array(json, "rails");
	for (unsigned int i = 0; i < peer->rail_count; i++)
		json_rail(json, &peer->rails[i]);
	twr_json_end(json);
	if (jobs)
		twr_status_json_jobs(json, jobs);
	twr_json_end(json);
}

static void json_module(struct twr_json *json, const struct twr_status *status)
{
	if (*status->module_fault) {
		twr_json_null(json, "module");
		return;
	}
	twr_json_object(json, "module");
	twr_json_uint(json, "domains", status->module.domains);
	twr_json_uint(json, "regions", status->module.regions);
	twr_json_uint(json, "rings", status->module.rings);
	twr_json_uint(json, "channels", status->module.channels);
	twr_json_uint(json, "pinned_bytes", status->module.pinned_bytes);
	twr_json_uint(json, "wakeups", status->module.wakeups);
	twr_json_end(json);
}

static void print_json(const struct view *view)
{
	const struct twr_status *status = &view->status;
	struct twr_json json = { .out = stdout };

	twr_json_object(&json, NULL);
	twr_json_string(&json, "node", status->node);
	twr_json_bool(&json, "joined", status->cluster);
	twr_json_bool(&json, "enabled", twr_node_is_enabled());
	twr_json_string(&json, "address", status->address ? TWR_IPV4(status->address) : NULL);
	twr_json_text(&json, "address_fault", status->address_fault);
	twr_json_string(&json, "backend", status->backend);
	twr_json_text(&json, "backend_why", view->no_module.why);
	twr_json_text(&json, "backend_fix", view->no_module.cure);
	twr_json_string(&json, "topology", status->topology);
	twr_json_uint(&json, "half_mbit", status->half_mbit);
	twr_json_uint(&json, "traffic_class", status->traffic_class);
	twr_json_array(&json, "peers");
	for (unsigned int i = 0; i < status->peer_count; i++)
		json_peer(&json, &status->peers[i],
			  i + 1 < view->jobs.count ? &view->jobs.nodes[i + 1] : NULL);
	twr_json_end(&json);
	twr_status_json_cabling(&json, &view->map);
	twr_json_uint(&json, "rotations", status->epoch);
	twr_json_string(&json, "save_error",
			status->save_error ? strerror(status->save_error) : NULL);
	twr_json_object(&json, "refused_frames");
	for (unsigned int cause = 0; cause < TWR_DROPS; cause++)
		twr_json_uint(&json, twr_drop_names[cause], status->dropped[cause]);
	twr_json_end(&json);
	json_module(&json, status);
	twr_status_json_jobs(&json, view->jobs.nodes);
	twr_json_end(&json);
}

#define line(...) twr_text_paragraph(stdout, __VA_ARGS__)

static void peer_rows(struct twr_text_table *table, const struct twr_status_peer *peer)
{
	char state[TWR_WORD_SIZE] = "no rail";
	const char *bare[] = {
		peer->name, "", "", "", peer->joined ? state : "not joined", "", ""
	};

	if (*peer->note)
		twr_print(state, "silent");
	else if (peer->hops > 1)
		twr_print(state, "%u hops", peer->hops);
	for (unsigned int i = 0; !peer->rail_count && i < table->column_count; i++)
		twr_table_cell(table, "%s", bare[i]);
	twr_for_each(rail, peer->rails, peer->rail_count) {
		twr_table_cell(table, "%s", peer->name);
		twr_table_cell(table, "%u", rail->id);
		twr_table_cell(table, "%s", rail->local);
		twr_table_cell(table, "%s", rail->remote);
		twr_table_cell(table, "%s", twr_rail_state_names[rail->state]);
		twr_table_bytes(table, rail->tx_bytes);
		twr_table_bytes(table, rail->rx_bytes);
	}
}

static void peer_notes(const struct twr_status_peer *peer)
{
	if (*peer->note)
		line("%s: %s", peer->name, peer->note);
	for (unsigned int i = 0; i < peer->rail_count; i++) {
		if (*peer->rails[i].reason)
			line("rail %u to %s: %s", peer->rails[i].id, peer->name,
			     peer->rails[i].reason);
	}
}

static void print_peers(const struct twr_status *status)
{
	static const struct twr_column columns[] = {
		{ "PEER", false },  { "RAIL", true }, { "LOCAL", false },   { "REMOTE", false },
		{ "STATE", false }, { "SENT", true }, { "RECEIVED", true },
	};
	struct twr_text_table table = TWR_TABLE(columns);

	for (unsigned int i = 0; i < status->peer_count; i++)
		peer_rows(&table, &status->peers[i]);
	twr_table_print(&table, stdout);
	putchar('\n');
	for (unsigned int i = 0; i < status->peer_count; i++)
		peer_notes(&status->peers[i]);
}

static void print_addresses(const struct twr_status *status)
{
	static const struct twr_column columns[] = { { "NODE", false }, { "ADDRESS", false } };
	struct twr_text_table table = TWR_TABLE(columns);

	twr_table_cell(&table, "%s", status->node);
	twr_table_cell(&table, "%s", TWR_IPV4(status->address));
	twr_for_each(peer, status->peers, status->peer_count) {
		if (!peer->joined)
			continue;
		twr_table_cell(&table, "%s", peer->name);
		twr_table_cell(&table, "%s%s", peer->address ? TWR_IPV4(peer->address) : "none",
			       peer->address && !peer->routed ? " (no route)" : "");
	}
	twr_table_print(&table, stdout);
	putchar('\n');
}

static const char *why_alone(const struct twr_status *status)
{
	if (!status->halves)
		return "No RDMA device. A Spark hides its NIC until a live cable is plugged in; on other hardware, see 'twinraild --help'.";
	if (!status->active_halves)
		return "No half has a link. Check the cable, and that the interfaces are up.";
	return "No neighbour heard. Check that twinraild runs at the other end of the cable.";
}

static void print_plain(const struct view *view)
{
	const struct twr_status *status = &view->status;
	const struct twr_module_stats *module = &status->module;

	line("%s: backend %s, topology %s, %" PRIu32 " Mbit/s a healthy half", status->node,
	     status->backend, status->topology, status->half_mbit);
	if (status->traffic_class)
		line("The cluster's traffic class is %u.%s", status->traffic_class,
		     status->module_lacks_class ?
			     " This node sends in class 0 until it reboots, because its loaded module is older." :
			     "");
	putchar('\n');
	twr_status_draw_cabling(stdout, &view->map, status);
	if (status->address)
		print_addresses(status);
	if (*status->address_fault)
		line("%s: its address is not in force: %s", status->node, status->address_fault);
	if (status->peer_count)
		print_peers(status);
	else
		line("%s", why_alone(status));
	if (!status->cluster)
		line("%s: %s", status->node, twr_no_cluster);
	if (status->save_error)
		line("%s: twinraild cannot write its state file to disk: %s; its log names the file",
		     status->node, strerror(status->save_error));
	for (unsigned int cause = 0; cause < TWR_DROPS; cause++) {
		if (status->dropped[cause])
			line("%s frames refused: %" PRIu64 "; twinraild's log says from where",
			     twr_drop_names[cause], status->dropped[cause]);
	}
	if (*view->no_module.why)
		line("%s%s.",
		     strcmp(status->backend, "verbs") ? "Note: " :
							"Jobs run on the verbs backend, since ",
		     view->no_module.why);
	if (*view->no_module.cure)
		line("To use the module, %s.", view->no_module.cure);
	line("containers: %s",
	     twr_node_is_enabled() ? "enabled" : "not enabled; see 'twinrail enable'");
	if (!*status->module_fault)
		line("engine: %" PRIu64 " domains, %" PRIu64 " channels, %" PRIu64
		     " rings, %" PRIu64 " regions, %" PRIu64 " KiB pinned, %" PRIu64 " wake-ups",
		     module->domains, module->channels, module->rings, module->regions,
		     (module->pinned_bytes + 1023) / 1024, module->wakeups);
	twr_status_print_jobs(&view->jobs);
}

static void forget(struct view *view)
{
	twr_status_free_jobs(&view->jobs);
	free(view->status.peers);
}

static int look(struct view *view)
{
	return twr_daemon_status(&view->status, TWR_STATUS_COUNT) ?:
		       twr_daemon_map(&view->map)		  ?:
		       twr_status_ask_jobs(&view->jobs, &view->status);
}

int twr_cmd_status(int argc, char **argv)
{
	bool as_json = false;
	const struct twr_option options[] = {
		{ "json", .flag = &as_json },
		{ 0 },
	};
	struct twr_arguments args = { .help = help, .options = options };
	twr_auto(forget) struct view view = { 0 };

	if (!twr_arguments_parse(&args, argc, argv))
		return args.status;
	if (look(&view))
		return twr_cli_fail("%s", twr_last_error());
	view.no_module = why_no_module(&view.status);
	(as_json ? print_json : print_plain)(&view);
	fflush(stdout);
	return *view.status.module_fault ? twr_cli_fail("%s", view.status.module_fault) :
					   TWR_EXIT_OK;
}
