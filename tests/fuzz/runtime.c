// SPDX-License-Identifier: MIT
/*
 * An input is a config.json, and after each NUL the target of one of the image's links. Printing
 * loses nothing, and no file beside the image is ever read.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/durable.h"
#include "fuzz.h"
#include "runtime/document.h"
#include "runtime/spec.h"

#define SECRET "of the host"

static const char *const links[] = { "root/etc/ld.so.preload", "root/opt", "root/run", "root/a",
				     "root/etc/b" };
static char folder[] = "/tmp/twinrail-fuzz-XXXXXX";

static void remove_world(void)
{
	twr_folder_remove(folder);
}

static void make_world(void)
{
	bool made = mkdtemp(folder) && !chdir(folder) && !atexit(remove_world) &&
		    !twr_file_write(".", "secret", SECRET, strlen(SECRET)) &&
		    !twr_file_write("root/etc", "list", "libown.so", strlen("libown.so"));

	assert(made);
}

static void plant_links(const char *target, const char *end)
{
	for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++) {
		unlink(links[i]);
		target += target < end ? strlen(target) + 1 : 0;
		if (target < end && symlink(target, links[i]))
			assert(!*target);
	}
}

/* The engine, not the image, says where the root and the volumes are on the host. */
static void confine(json_object *spec)
{
	json_object *mounts = json_object_object_get(spec, "mounts");

	json_object_object_add(spec, "root", json_tokener_parse("{\"path\": \"root\"}"));
	for (size_t i = 0; i < twr_document_count(mounts); i++) {
		json_object *mount = json_object_array_get_idx(mounts, i);

		if (json_object_is_type(mount, json_type_object))
			json_object_object_add(mount, "source", json_object_new_string("root/etc"));
	}
}

static void print_and_read_back(json_object *spec)
{
	const char *text = json_object_to_json_string(spec);
	json_object *again = twr_document_parse("printed", text);

	assert(again && !strcmp(text, json_object_to_json_string(again)));
	json_object_put(again);
}

static void equip(json_object *spec)
{
	const struct twr_words groups = { (char *[]){ "61000", NULL }, 1 };
	const struct twr_grant grant = {
		.needs = {
			.devices = { (char *[]){ "/dev/null", NULL }, 1 },
			.groups = &groups,
			.mounts = { { "root/etc/list", TWR_CONTAINER_FRONT },
				    { "root/etc/list", TWR_CONTAINER_PRELOADS },
				    { "root/etc", TWR_CONTAINER_SOCKETS } },
		},
		.memlock = RLIM_INFINITY,
		.merged_preloads = "root/etc/list",
	};
	char *preloads;

	if (!twr_spec_equip(spec, &grant, &preloads))
		print_and_read_back(spec);
	assert(!preloads || !strstr(preloads, SECRET));
	free(preloads);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = memcpy(calloc(1, size + 1), data, size);
	json_object *spec = twr_document_parse("file", text);
	static bool begun;

	if (!begun)
		make_world();
	begun = true;
	if (spec) {
		print_and_read_back(spec);
		twr_spec_wants_twinrail(spec, "runc");
		plant_links(text, text + size);
		confine(spec);
		equip(spec);
	}
	json_object_put(spec);
	free(text);
	return 0;
}
