// SPDX-License-Identifier: MIT
#include "settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/format.h"
#include "control/protocol.h"
#include "lib/pace.h"
#include "stale.h"

#define BACKEND "TWINRAIL_BACKEND"
#define STRICT "TWINRAIL_STRICT"
#define AGENT_END " run --"

/* The loader splits LD_PRELOAD at the first two and expands the last; NCCL splits at commas. */
#define UNSAFE_IN_PATH " :,$"

static const struct own_variable {
	const char *name;
	const char *values[3]; /* unless it may have any */
	const char *in_words;
} own_variables[] = {
	{ BACKEND, { "kernel", "verbs", "local" }, "kernel, verbs or local" },
	{ TWR_COSTS_VARIABLE, { NULL }, NULL },
	{ TWR_DISABLE_VARIABLE, { "0", "1" }, "0 or 1" },
	{ "TWINRAIL_HEAL_MS", { NULL }, NULL },
	{ TWR_CABLING_VARIABLE, { "switch", "ring", "line" }, "switch, ring or line" },
	{ TWR_PACE_VARIABLE, { NULL }, NULL },
	{ "TWINRAIL_LOG", { "0", "1" }, "0 or 1" },
	{ "TWINRAIL_NCCL", { NULL }, NULL },
	{ "TWINRAIL_PREFETCH", { "0", "1" }, "0 or 1" },
	{ TWR_SOCKET_VARIABLE, { NULL }, NULL },
	{ STRICT, { "0", "1" }, "0 or 1" },
	{ NULL, { NULL }, NULL },
};

struct draft {
	struct twr_job_settings *settings;
	const struct twr_machine *machine;
	const struct twr_words *recipe;
	const struct twr_job_site *site;
};

static bool holds(const struct twr_words *env, const char *name, const char *value)
{
	const char *found = twr_env_get(env, name);

	return found && !strcmp(found, value);
}

void twr_settings_inherit(struct twr_words *recipe, const struct twr_words *own)
{
	for (const struct own_variable *ours = own_variables; ours->name; ours++)
		twr_env_import(recipe, ours->name, own);
}

bool twr_settings_local(const struct twr_words *recipe)
{
	return holds(recipe, BACKEND, "local");
}

bool twr_settings_disabled(const struct twr_words *recipe)
{
	return holds(recipe, TWR_DISABLE_VARIABLE, "1");
}

static bool may_be(const struct own_variable *ours, const char *value)
{
	for (size_t i = 0; i < TWR_LENGTH(ours->values); i++) {
		if (ours->values[i] && !strcmp(value, ours->values[i]))
			return true;
	}
	return !ours->values[0];
}

int twr_settings_check(const struct twr_words *recipe)
{
	for (const struct own_variable *ours = own_variables; ours->name; ours++) {
		const char *value = twr_env_get(recipe, ours->name);

		if (value && !*value)
			return twr_fail(-EINVAL, "%s is empty; give it a value, or unset it",
					ours->name);
		if (value && !may_be(ours, value))
			return twr_fail(-EINVAL, "%s must be %s, not \"%s\"", ours->name,
					ours->in_words, value);
	}
	return 0;
}

/* Sets it whatever the recipe says. */
static void force(const struct draft *draft, const char *name, const char *value)
{
	const char *theirs = twr_env_find(draft->recipe, name);

	if (theirs && !holds(draft->recipe, name, value))
		twr_words_add(&draft->settings->overridden, theirs);
	twr_words_format(&draft->settings->set, "%s=%s", name, value);
}

/* Keeps the recipe's value, unless that is empty. Theirs is set again, since sudo would drop it. */
static void suggest(const struct draft *draft, const char *name, const char *value)
{
	const char *theirs = twr_env_get(draft->recipe, name);

	if (theirs && *theirs)
		value = theirs;
	if (*value)
		force(draft, name, value);
}

/* Ours goes first, or an NCCL that the recipe preloads would come before it. */
static void preload(const struct draft *draft, const char *front)
{
	const char *theirs = twr_env_get(draft->recipe, "LD_PRELOAD");
	twr_auto_words before = { 0 }, after = { 0 };
	twr_auto_free char *value = NULL;

	twr_words_split(&before, theirs ? theirs : "", ": ");
	twr_words_add(&after, front);
	twr_for_each_word(path, &before) {
		if (strcmp(basename(*path), TWR_FRONT_FILE) != 0)
			twr_words_add(&after, *path);
	}
	value = twr_words_join(&after, ":");
	twr_words_format(&draft->settings->set, "LD_PRELOAD=%s", value);
}

/* The front chooses NCCL's network once the ranks have voted. With no front, we can only guess. */
static void set_nccl(const struct draft *draft)
{
	const struct twr_machine *machine = draft->machine;
	bool container = draft->site->container;

	if (*machine->front && !container)
		preload(draft, machine->front);
	if (*machine->front || *machine->fault)
		return;
	twr_words_add(
		&draft->settings->warnings, TWR_FRONT_FILE
		" is not installed (it is built only with the CUDA Toolkit), so NCCL runs all collectives itself, over the plugin");
	/* With the name given, a plugin that fails is an error, and not a silent fall to TCP. */
	force(draft, "NCCL_NET", "twinrail");
	force(draft, "NCCL_NET_PLUGIN", container ? TWR_CONTAINER_PLUGIN : machine->plugin);
	/* NCCL 2.28 forgets the plugin's path when it unloads it, after its last communicator. */
	force(draft, "NCCL_NET_PLUGIN_REF_COUNT", "1");
}

/* With @offer, also sets those that the recipe does not. */
static void set_sockets(const struct draft *draft, bool offer)
{
	const struct twr_network *network = &draft->machine->network;
	twr_auto_words lacking = { 0 };
	char exact[IF_NAMESIZE + 1];
	twr_auto_free char *list = NULL;

	/* NCCL takes a name as a prefix, unless it follows an equals sign. */
	snprintf(exact, sizeof(exact), "%s%s", network->is_prefix ? "=" : "", network->interface);
	for (const struct twr_socket_variable *each = twr_socket_variables; each->name; each++) {
		const char *theirs = twr_env_get(draft->recipe, each->name);
		const char *ours = each->syntax == TWR_ADDRESS	       ? network->address :
				   each->syntax == TWR_NCCL_INTERFACES ? exact :
									 network->interface;

		if (theirs && *ours && strcmp(theirs, ours) != 0 &&
		    twr_is_stale(each, theirs, draft->machine->addresses)) {
			twr_words_format(&lacking, "%s=%s with %s", each->name, theirs, ours);
			twr_words_format(&draft->settings->set, "%s=%s", each->name, ours);
		} else if (offer && each->offered) {
			suggest(draft, each->name, ours);
		}
	}
	list = twr_words_join(&lacking, ", ");
	if (lacking.count)
		draft->settings->repairs = twr_asprintf(
			"replacing what this node lacks, or has no link or address on: %s", list);
	if (!*network->interface)
		twr_words_add(
			&draft->settings->remarks,
			"no half has an IPv4 address in its peer's subnet, and there is no default route; set NCCL_SOCKET_IFNAME, GLOO_SOCKET_IFNAME and VLLM_HOST_IP yourself");
}

static void set_verbs(const struct draft *draft, const struct twr_network *network)
{
	twr_auto_words devices = { 0 };
	twr_auto_free char *list = NULL;

	if (network->shortfall)
		twr_words_add(&draft->settings->remarks, network->shortfall);
	if (!*network->devices[0])
		return;
	for (unsigned int i = 0; i < TWR_CHANNEL_RAILS && *network->devices[i]; i++)
		twr_words_format(&devices, "%s:1", network->devices[i]);
	/* So that a UCX with no verbs still has TCP. */
	if (*network->interface)
		twr_words_add(&devices, network->interface);
	list = twr_words_join(&devices, ",");
	force(draft, "UCX_NET_DEVICES", list);
	force(draft, "UCX_MAX_RNDV_RAILS", "2");
	force(draft, "UCX_MAX_RMA_RAILS", "2");
	/* By default UCX 1.22 looks for half B's route on half A's interface, and finds none. */
	suggest(draft, "UCX_IB_ROCE_REACHABILITY_MODE", "local_subnet");
}

static void set_own(const struct draft *draft)
{
	bool moved = draft->site->container && !draft->machine->local;

	for (const struct own_variable *ours = own_variables; ours->name; ours++) {
		if (!moved || strcmp(ours->name, TWR_SOCKET_VARIABLE) != 0)
			suggest(draft, ours->name, "");
	}
	if (moved && twr_env_find(draft->recipe, TWR_SOCKET_VARIABLE))
		twr_words_format(&draft->settings->set,
				 TWR_SOCKET_VARIABLE "=" TWR_CONTAINER_SOCKETS "/%s",
				 draft->machine->socket_name);
}

/*
 * Open MPI gives a rank on another node none of our variables, and that node's would differ. So it
 * is told to start each rank through `twinrail run`, which also holds for an mpirun in a script.
 */
static void set_mpi_agent(const struct draft *draft, const char *name)
{
	const char *theirs = twr_env_get(draft->recipe, name) ?: "";

	if (strstr(theirs, AGENT_END))
		twr_words_format(&draft->settings->set, "%s=%s", name, theirs);
	else
		twr_words_format(&draft->settings->set, "%s=%s" AGENT_END "%s%s", name,
				 draft->machine->program, *theirs ? " " : "", theirs);
}

int twr_settings_make(struct twr_job_settings *settings, const struct twr_machine *machine,
		      const struct twr_words *recipe, const struct twr_job_site *site)
{
	const struct draft draft = { settings, machine, recipe, site };

	*settings = (struct twr_job_settings){ 0 };
	if (!site->container && strpbrk(machine->plugin, UNSAFE_IN_PATH))
		return twr_fail(
			-EINVAL,
			"a library cannot be loaded from a path with a space, colon, comma or dollar sign; move Twinrail away from %s",
			machine->plugin);
	if (*machine->fault)
		twr_words_format(&settings->warnings, "NCCL cannot use Twinrail between nodes: %s",
				 machine->fault);
	set_nccl(&draft);
	if (site->own_network && !machine->local) {
		twr_words_add(
			&settings->warnings,
			"the container has a network of its own, so no interface or address is chosen for it; between nodes it needs --network host");
	} else {
		set_sockets(&draft, true);
		set_verbs(&draft, &machine->network);
	}
	set_own(&draft);
	if (!site->container) {
		set_mpi_agent(&draft, "OMPI_MCA_orte_fork_agent"); /* up to Open MPI 4 */
		set_mpi_agent(&draft, "PRTE_MCA_odls_base_exec_agent");
	}
	if (settings->warnings.count && holds(recipe, STRICT, "1"))
		return twr_fail(-ECANCELED, "stopping, since " STRICT " is 1: %s",
				settings->warnings.at[0]);
	return 0;
}

void twr_settings_repair(struct twr_job_settings *settings, const struct twr_machine *machine,
			 const struct twr_words *recipe)
{
	*settings = (struct twr_job_settings){ 0 };
	set_sockets(&(struct draft){ settings, machine, recipe, NULL }, false);
}

void twr_settings_apply(const struct twr_job_settings *settings)
{
	twr_for_each_word(word, &settings->set) {
		int length = twr_env_name_length(*word);

		setenv(TWR_TEXT("%.*s", length, *word), *word + length + 1, true);
	}
}

void twr_settings_free(struct twr_job_settings *settings)
{
	twr_words_free(&settings->set);
	free(settings->repairs);
	twr_words_free(&settings->overridden);
	twr_words_free(&settings->warnings);
	twr_words_free(&settings->remarks);
}
