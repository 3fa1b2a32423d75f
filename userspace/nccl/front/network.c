// SPDX-License-Identifier: MIT
#include "network.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "real.h"
#include "recipe.h"
#include "variable.h"

/* NCCL makes 64 on a Spark. llama.cpp's authors found 8 both faster there and smaller. */
#define MAX_CHANNELS 8

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* By copy of NCCL. */
static struct plugin {
	enum {
		UNREAD,
		OURS,
		THEIRS
	} state;
	unsigned int reservations;
	bool lacks_verbs; /* some rank has said so, which only the maker of an id may know */
} plugins[TWR_NCCL_COPIES];

/* We give each back, so that a child of this process starts from the recipe too. */
static struct twr_variable net = { .name = "NCCL_NET" };
static struct twr_variable plugin_file = { .name = "NCCL_NET_PLUGIN" };
static struct twr_variable plugin_holds = { .name = "NCCL_NET_PLUGIN_REF_COUNT" };
static unsigned int plugin_shown;

static bool leaves_cap_open(const struct twr_nccl_config *config)
{
	return !config || (config->magic == TWR_NCCL_CONFIG_MAGIC &&
			   config->version >= TWR_NCCL_VERSION(2, 17) &&
			   config->size <= sizeof(union twr_config_copy) &&
			   config->min_channels == INT_MIN && config->max_channels == INT_MIN);
}

void twr_network_describe(struct twr_ballot *ballot, const void *config)
{
	ballot->has_cap = !leaves_cap_open(config) || twr_recipe_has_cap();
	pthread_mutex_lock(&lock);
	ballot->has_plugin = plugins[twr_real()->index].state == OURS;
	ballot->has_verbs = twr_recipe_has_verbs();
	pthread_mutex_unlock(&lock);
}

/* Choosing */

int twr_network_reserve(int ranks)
{
	struct plugin *plugin = &plugins[twr_real()->index];
	bool lost;

	pthread_mutex_lock(&lock);
	/* A rank alone cannot know that the job will do without the recipe's plugin. */
	lost = plugin->state == THEIRS ||
	       (ranks == 1 && !plugin->reservations && twr_recipe_has_plugin());
	plugin->reservations += !lost;
	pthread_mutex_unlock(&lock);
	return lost ? twr_fail(-EBUSY, "its first communicator was left to NCCL") : 0;
}

void twr_network_release(void)
{
	pthread_mutex_lock(&lock);
	plugins[twr_real()->index].reservations--;
	pthread_mutex_unlock(&lock);
}

struct twr_network_choice twr_network_choose(bool ours, const struct twr_ballot *ballots, int count)
{
	struct plugin *plugin = &plugins[twr_real()->index];
	bool must_name, verbs, capped = true;

	pthread_mutex_lock(&lock);
	if (plugin->state == UNREAD)
		plugin->state = plugin->reservations ? OURS : THEIRS;
	must_name = plugin->state == OURS;
	verbs = count || (must_name && !plugin->lacks_verbs && twr_recipe_has_verbs());
	for (int rank = 0; rank < count; rank++) {
		must_name |= ballots[rank].has_plugin;
		verbs &= ballots[rank].has_verbs != 0;
		capped &= !ballots[rank].has_cap;
	}
	if (count)
		plugin->lacks_verbs = !verbs;
	pthread_mutex_unlock(&lock);
	if (ours)
		return (struct twr_network_choice){ .name = "twinrail", .capped = capped };
	return (struct twr_network_choice){ .name = !must_name ? NULL : verbs ? "IB" : "Socket" };
}

void *twr_network_config(const struct twr_network_choice *choice, void *config,
			 union twr_config_copy *copy)
{
	static const struct twr_nccl_config unset = TWR_NCCL_CONFIG(INT_MIN);
	const struct twr_nccl_config *given = config ?: &unset;

	if (!choice->capped || !leaves_cap_open(given))
		return config;
	memcpy(copy, given, given->size);
	copy->start.max_channels = MAX_CHANNELS;
	return copy;
}

/* Telling NCCL */

/* It reads the network's name at once, and the plugin's file later, on a thread of its own. */
void twr_network_enter(struct twr_network_choice *choice)
{
	Dl_info own;

	dladdr(&plugins, &own);
	pthread_mutex_lock(&lock);
	if (choice->name)
		twr_variable_override(&net, choice->name);
	choice->shows_plugin = plugins[twr_real()->index].state == OURS;
	if (choice->shows_plugin && !plugin_shown++) {
		twr_variable_override(&plugin_file, own.dli_fname);
		/* NCCL 2.28 forgets the file if it unloads the plugin, after its last communicator. */
		twr_variable_override(&plugin_holds, "1");
	}
}

void twr_network_leave(const struct twr_network_choice *choice)
{
	if (choice->name)
		twr_variable_restore(&net);
	pthread_mutex_unlock(&lock);
}

void twr_network_made(struct twr_network_choice *choice)
{
	pthread_mutex_lock(&lock);
	if (choice->shows_plugin && !--plugin_shown) {
		twr_variable_restore(&plugin_holds);
		twr_variable_restore(&plugin_file);
	}
	choice->shows_plugin = false;
	pthread_mutex_unlock(&lock);
}
