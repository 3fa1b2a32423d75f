// SPDX-License-Identifier: MIT
#include <string.h>

#include "base/format.h"
#include "routing/routing.h"
#include "setup.h"
#include "setup/agent/render.h"
#include "term/json.h"
#include "term/text.h"

#define LINE_SIZE 1024
#define ADDRESS_PATH TWR_UNDO_STATE_FOLDER "/" TWR_ROUTING_FILE

void twr_setup_print_notes(FILE *out, const struct twr_words *notes)
{
	twr_for_each_word(note, notes)
		twr_text_hang(out, "Note: ", *note);
}

static void add_addresses(char line[LINE_SIZE], const struct twr_setting *setting)
{
	static const char *const origins[] = {
		[TWR_FROM_FILE] = "",
		[TWR_FROM_HAND] = "",
		[TWR_FROM_DHCP] = " (DHCP)",
		[TWR_FROM_LINK_LOCAL] = " (link-local)",
	};

	for (unsigned int i = 0; i < setting->count; i++)
		twr_append(line, LINE_SIZE, "%s%s%s", i ? " + " : "",
			   TWR_PREFIX(&setting->addresses[i].prefix),
			   origins[setting->addresses[i].origin]);
	if (!setting->count)
		twr_append(line, LINE_SIZE, "no address");
}

static void describe(char line[LINE_SIZE], const struct twr_setting *from,
		     const struct twr_setting *to)
{
	*line = '\0';
	add_addresses(line, from);
	if (!twr_setting_same_addresses(from, to)) {
		twr_append(line, LINE_SIZE, " -> ");
		add_addresses(line, to);
	}
	twr_append(line, LINE_SIZE, ", MTU %u", from->mtu);
	if (from->mtu != to->mtu)
		twr_append(line, LINE_SIZE, " -> %u", to->mtu);
}

static void print_row(FILE *out, const char *netdev, const char *line)
{
	char first[2 * IF_NAMESIZE];

	twr_print(first, "  %-15s ", netdev);
	twr_text_hang(out, first, line);
}

static void print_heading(FILE *out, const struct twr_setup_run *run, unsigned int node,
			  const char *what)
{
	const char *host = run->agents.of[node].remote.host,
		   *name = run->agents.site.nodes[node].name;
	char line[LINE_SIZE];

	twr_print(line, "%s", name);
	if (strcmp(host, name) != 0)
		twr_extend(line, " (%s)", *host ? host : "this node");
	twr_extend(line, "%s", what);
	twr_text_hang(out, "", line);
}

static void print_files(FILE *out, const char *verb, struct twr_words *files)
{
	twr_for_each_word(file, files)
		twr_text_hang(out, verb, *file);
	twr_words_free(files);
	fputc('\n', out);
}

static void print_names(FILE *out, const char *what, const struct twr_words *names)
{
	twr_auto_free char *list = twr_words_join(names, ", ");

	if (names->count)
		twr_text_hang(out, what, list);
}

static void print_engines(FILE *out, const struct twr_setup_run *run, unsigned int node)
{
	const struct twr_engines_report *report = &run->agents.of[node].engines;

	if (!run->engines)
		return;
	twr_for_each_word(change, &report->changes)
		twr_text_hang(out, "  ", *change);
	print_names(out, "  to get Twinrail, these must be made again: ", &report->to_remake);
	print_names(out, "  to get Twinrail, these must be restarted: ", &report->to_restart);
	twr_for_each_word(note, &report->notes)
		twr_text_hang(out, "  Note: ", *note);
}

void twr_setup_print_engines(FILE *out, const struct twr_setup_run *run)
{
	for (unsigned int node = 0; node < run->agents.site.count; node++) {
		print_heading(out, run, node,
			      run->agents.of[node].engines.changes.count ? "" :
			      run->undo					 ? " is not enabled" :
									   " is enabled already");
		print_engines(out, run, node);
		fputc('\n', out);
	}
}

static void add_file(struct twr_words *files, const char *file)
{
	if (*file)
		twr_words_add_once(files, file);
}

static bool takes_part(const struct twr_setup_run *run, unsigned int node, unsigned int half)
{
	return run->plan.changes[node][half].apply || run->plan.changes[node][half].arp_ignore ||
	       (*run->agents.site.nodes[node].halves[half].netdev &&
		run->agents.site.cabling.link_of[node][half / 2] != TWR_NO_LINK);
}

static void print_half(FILE *out, const struct twr_survey_half *half,
		       const struct twr_change *change)
{
	char line[LINE_SIZE];

	describe(line, &half->setting, &change->setting);
	if (!change->apply)
		twr_extend(line, ": stays");
	else if (!half->up)
		twr_extend(line, ", set up");
	print_row(out, half->netdev, line);
	if (change->arp_ignore)
		print_row(out, "", "answers ARP only for itself (arp_ignore 0 -> 1)");
	if (!change->apply)
		return;
	twr_print(line, "because %s", change->why);
	if (*change->why)
		print_row(out, "", line);
	else if (half->unsaved)
		print_row(out, "", "what was set by hand is made to last");
	else if (!change->setting.count)
		print_row(out, "", "gets an IPv6 link-local address, which is enough for a rail");
}

static void print_address(FILE *out, const struct twr_setup_run *run, unsigned int node,
			  struct twr_words *files)
{
	const struct twr_survey *survey = &run->agents.site.nodes[node];
	uint32_t from = survey->address, to = run->plan.addresses[node];
	const char *was = from ? TWR_IPV4(from) : "none";

	if (!to)
		return;
	print_row(out, TWR_ROUTING_LINK,
		  from == to ? TWR_TEXT("cluster address %s: stays", was) :
			       TWR_TEXT("cluster address %s -> %s", was, TWR_IPV4(to)));
	if (from != to)
		add_file(files, ADDRESS_PATH);
	if (survey->hashes_no_ports)
		print_row(out, "", "fib_multipath_hash_policy 0 -> 1");
	twr_for_each(half, survey->halves, TWR_HALVES) {
		if (half->announces_any)
			print_row(out, "", TWR_TEXT("arp_announce 0 -> 2 on %s", half->netdev));
	}
	if (twr_setup_plan_raises_sysctls(&run->plan, &run->agents.site, node))
		add_file(files, TWR_SYSCTL_PATH);
}

void twr_setup_print_plan(FILE *out, const struct twr_setup_run *run)
{
	const struct twr_site *site = &run->agents.site;
	bool to_try = false, first_address = false;

	for (unsigned int node = 0; node < site->count; node++) {
		struct twr_words files = { 0 };

		print_heading(out, run, node,
			      !run->plan.joins[node]	? "" :
			      node == run->plan.inviter ? " starts the cluster" :
							  " joins the cluster");
		for (unsigned int half = 0; half < TWR_HALVES; half++) {
			if (takes_part(run, node, half))
				print_half(out, &site->nodes[node].halves[half],
					   &run->plan.changes[node][half]);
			if (run->plan.changes[node][half].apply)
				add_file(&files, site->nodes[node].halves[half].file);
			if (run->plan.changes[node][half].arp_ignore)
				add_file(&files, TWR_SYSCTL_PATH);
		}
		print_address(out, run, node, &files);
		first_address |= run->plan.addresses[node] && !site->nodes[node].address;
		print_engines(out, run, node);
		print_files(out, "  writes ", &files);
	}
	for (unsigned int link = 0; link < site->cabling.count; link++)
		to_try |= run->plan.to_try[link];
	if (to_try)
		twr_text_hang(
			out, "Note: ",
			"Jumbo frames are tried first. Where the path drops them, all its ends get the lowest MTU that one has now.");
	if (first_address)
		twr_text_hang(
			out, "Note: ",
			"twinraild will route and forward between the cluster addresses over the halves, and add iptables rules that accept all such traffic, whatever ufw allows. --no-address leaves this out.");
	twr_setup_print_notes(out, &run->agents.notes);
	twr_setup_print_notes(out, &run->plan.notes);
}

void twr_setup_print_undo(FILE *out, const struct twr_setup_run *run)
{
	char line[LINE_SIZE];

	for (unsigned int i = 0; i < run->agents.site.count; i++) {
		const struct twr_survey *node = &run->agents.site.nodes[i];
		bool any = node->undo_count || node->arp_by_setup || node->address ||
			   (run->engines && run->agents.of[i].engines.changes.count);
		struct twr_words files = { 0 };

		print_heading(out, run, i,
			      node->joined_by_setup ? " leaves the cluster" :
			      any		    ? "" :
						      " has nothing to undo");
		twr_for_each(undo, node->undos, node->undo_count) {
			describe(line, &undo->from, &undo->to);
			print_row(out, undo->netdev, line);
			add_file(&files, undo->file);
		}
		if (node->arp_by_setup) {
			print_row(out, "the halves", "arp_ignore 1 -> 0");
			add_file(&files, TWR_SYSCTL_PATH);
		}
		if (node->address) {
			print_row(out, TWR_ROUTING_LINK,
				  TWR_TEXT("cluster address %s goes, with its routes and rules",
					   TWR_IPV4(node->address)));
			add_file(&files, ADDRESS_PATH);
		}
		if (node->sysctls_by_setup) {
			print_row(out, "", "the sysctls that it needed go back to 0");
			add_file(&files, TWR_SYSCTL_PATH);
		}
		print_engines(out, run, i);
		print_files(out, "  removes ", &files);
	}
	twr_setup_print_notes(out, &run->agents.notes);
}

/* JSON */

static void json_setting(struct twr_json *json, const char *key, const struct twr_setting *setting)
{
	twr_json_object(json, key);
	twr_json_uint(json, "mtu", setting->mtu);
	twr_json_array(json, "addresses");
	for (unsigned int i = 0; i < setting->count; i++)
		twr_json_string(json, NULL, TWR_PREFIX(&setting->addresses[i].prefix));
	twr_json_end(json);
	twr_json_end(json);
}

static void json_half(struct twr_json *json, const struct twr_survey_undo *half, bool changes,
		      const char *why)
{
	twr_json_object(json, NULL);
	twr_json_string(json, "netdev", half->netdev);
	twr_json_bool(json, "changes", changes);
	json_setting(json, "from", &half->from);
	json_setting(json, "to", &half->to);
	twr_json_text(json, "why", why);
	twr_json_text(json, "file", changes ? half->file : "");
	twr_json_end(json);
}

static bool raises_arp_ignore(const struct twr_setup_run *run, unsigned int node)
{
	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		if (run->plan.changes[node][half].arp_ignore)
			return true;
	}
	return false;
}

static void json_network(struct twr_json *json, const struct twr_setup_run *run, unsigned int index)
{
	const struct twr_survey *node = &run->agents.site.nodes[index];
	uint32_t address = run->undo ? 0 : run->plan.addresses[index] ?: node->address;

	twr_json_string(json, "address", address ? TWR_IPV4(address) : NULL);
	twr_json_bool(json, "joins", run->plan.joins[index]);
	twr_json_bool(json, "leaves", run->undo && node->joined_by_setup);
	twr_json_bool(json, "arp_ignore",
		      run->undo ? node->arp_by_setup : raises_arp_ignore(run, index));
	twr_json_array(json, "halves");
	for (unsigned int i = 0; run->undo && i < node->undo_count; i++)
		json_half(json, &node->undos[i], true, "");
	for (unsigned int i = 0; !run->undo && i < TWR_HALVES; i++) {
		const struct twr_change *change = &run->plan.changes[index][i];
		struct twr_survey_undo half = { .from = node->halves[i].setting,
						.to = change->setting };

		twr_print(half.netdev, "%s", node->halves[i].netdev);
		twr_print(half.file, "%s", node->halves[i].file);
		if (takes_part(run, index, i))
			json_half(json, &half, change->apply, change->why);
	}
	twr_json_end(json);
}

static void json_node(struct twr_json *json, const struct twr_setup_run *run, unsigned int index)
{
	const struct twr_engines_report *report = &run->agents.of[index].engines;

	twr_json_object(json, NULL);
	twr_json_string(json, "name", run->agents.site.nodes[index].name);
	twr_json_text(json, "host", run->agents.of[index].remote.host);
	if (run->network)
		json_network(json, run, index);
	if (run->engines) {
		twr_json_bool(json, "enabled",
			      run->result == TWR_SETUP_DONE ? !run->undo : report->was_enabled);
		twr_json_words(json, "changes", &report->changes);
		twr_json_words(json, "to_remake", &report->to_remake);
		twr_json_words(json, "to_restart", &report->to_restart);
		twr_json_words(json, "notes", &report->notes);
	}
	twr_json_end(json);
}

void twr_setup_print_json(const struct twr_setup_run *run)
{
	static const char *const results[] = {
		[TWR_SETUP_REFUSED] = "refused",   [TWR_SETUP_PLANNED] = "planned",
		[TWR_SETUP_DECLINED] = "declined", [TWR_SETUP_UNCHANGED] = "unchanged",
		[TWR_SETUP_DONE] = "done",	   [TWR_SETUP_ROLLED_BACK] = "rolled-back",
		[TWR_SETUP_FAILED] = "failed",
	};
	struct twr_json json = { .out = stdout };
	twr_auto_words notes = { 0 };

	twr_json_object(&json, NULL);
	twr_json_string(&json, "result", results[run->result]);
	if (run->network)
		twr_json_uint(&json, "rails", run->errors.count ? 0 : run->rails);
	twr_json_array(&json, "nodes");
	for (unsigned int i = 0; run->planned && i < run->agents.site.count; i++)
		json_node(&json, run, i);
	twr_json_end(&json);
	twr_words_extend(&notes, run->agents.notes.at);
	twr_words_extend(&notes, run->plan.notes.at);
	twr_json_words(&json, "notes", &notes);
	twr_json_words(&json, "errors", &run->errors);
	twr_json_end(&json);
}
