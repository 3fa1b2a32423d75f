// SPDX-License-Identifier: MIT
#include "tuning.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/durable.h"
#include "base/error.h"
#include "base/format.h"
#include "lib/pace.h"

#define MAGIC "twinrail-tuning"
#define CURE "run `twinrail bench --tune` again, or remove the file"
#define MOST 1000000000U

#define CONSTANT(field)                                   \
	{                                                 \
#field, offsetof(struct twr_costs, field) \
	}

const struct twr_constant twr_constants[] = {
	CONSTANT(call_ns),     CONSTANT(step_ns),     CONSTANT(hop_ns),	     CONSTANT(put_ns),
	CONSTANT(link_mbit_s), CONSTANT(node_mbit_s), CONSTANT(copy_mbit_s), CONSTANT(tagged_bytes),
	CONSTANT(pack_mbit_s), { NULL, 0 },
};

static const struct twr_constant *unsound(const struct twr_costs *model)
{
	for (const struct twr_constant *constant = twr_constants; constant->name; constant++)
		if (twr_constant_of(model, constant) - 1 >= MOST)
			return constant;
	return NULL;
}

bool twr_model_is_sound(const struct twr_costs *model)
{
	return !unsound(model);
}

static bool is_named(const char *line, const char *name)
{
	return !strncasecmp(line, name, strlen(name)) && isblank((unsigned char)line[strlen(name)]);
}

static bool read_number(const char *line, uint64_t *number)
{
	const char *digits = line + strcspn(line, " \t\n");
	const char *end = twr_read_digits(digits + strspn(digits, " \t"), number);

	if (!end)
		return false;
	end += strspn(end, " \t\r");
	return !*end || *end == '\n';
}

/* A name that is not known belongs to a later release. */
static void set(struct twr_costs *model, const char *line, uint64_t number)
{
	if (is_named(line, "measured"))
		model->measured = number;
	for (const struct twr_constant *constant = twr_constants; constant->name; constant++)
		if (is_named(line, constant->name))
			*(uint32_t *)((char *)model + constant->offset) =
				number <= MOST ? number : 0;
}

int twr_tuning_parse(struct twr_costs *model, const char *text, const char *path)
{
	const struct twr_constant *missing;
	uint64_t version = 0, number;

	*model = (struct twr_costs){ .measured = 1,
				     .tagged_bytes = TWR_TAGGED_BYTES,
				     .pack_mbit_s = TWR_GPU_PACK_MBIT_S };
	text += strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
	for (unsigned int line = 1; *text; line++, text += *text == '\n') {
		const char *start = text + strspn(text, " \t\r");

		text = strchrnul(start, '\n');
		if (start == text || *start == '#')
			continue;
		if (!read_number(start, &number) || (!version && !is_named(start, MAGIC)))
			return twr_fail(-EBADMSG, "%s, line %u, is not tuning; " CURE, path, line);
		if (!version)
			version = number;
		if (version > TWR_TUNING_VERSION)
			return twr_fail(
				-EPROTONOSUPPORT,
				"%s has format version %" PRIu64
				", newer than this release's %u; upgrade Twinrail, or remove the file",
				path, version, TWR_TUNING_VERSION);
		set(model, start, number);
	}
	missing = unsound(model);
	if (missing)
		return twr_fail(-EBADMSG, "%s needs a %s from 1 to %u; " CURE, path, missing->name,
				MOST);
	return 0;
}

static int fail(const char *verb, const char *path)
{
	int error = errno;

	return twr_fail(-error, "cannot %s %s: %s", verb, path, strerror(error));
}

static int read_file(struct twr_costs *model, const char *path)
{
	int error, fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char text[TWR_TUNING_SIZE + 1];
	ssize_t length;

	if (fd < 0)
		return fail("open the tuning in", path);
	length = read(fd, text, TWR_TUNING_SIZE);
	error = length < 0 ? fail("read the tuning in", path) : 0;
	close(fd);
	if (length < 0)
		return error;
	if (length == TWR_TUNING_SIZE)
		return twr_fail(-EBADMSG, "%s is too long to be tuning; " CURE, path);
	text[length] = '\0';
	return twr_tuning_parse(model, text, path);
}

/* False if the user has no home. */
static bool find_path(char path[PATH_MAX], bool local, bool machine)
{
	const char *cache = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
	const char *name = local ? "tuning-local" : "tuning";

	if (machine)
		snprintf(path, PATH_MAX, TWR_TUNING_FOLDER "/%s", name);
	else if (cache && *cache == '/')
		snprintf(path, PATH_MAX, "%s/twinrail/%s", cache, name);
	else if (home && *home == '/')
		snprintf(path, PATH_MAX, "%s/.cache/twinrail/%s", home, name);
	else
		return false;
	return true;
}

static const char *chosen_path(void)
{
	const char *path = secure_getenv(TWR_TUNING_VARIABLE);

	return path && *path ? path : NULL;
}

static int read_variable(struct twr_costs *model, const char *value)
{
	char text[TWR_TUNING_SIZE];

	twr_print(text, "%s", value);
	for (char *comma = strchr(text, ','); comma; comma = strchr(comma, ','))
		*comma = '\n';
	return twr_tuning_parse(model, text, "$" TWR_COSTS_VARIABLE);
}

void twr_tuning_find(char path[PATH_MAX], bool local)
{
	struct twr_costs found = { 0 };
	char next[PATH_MAX];
	uint64_t newest = 0;

	*path = '\0';
	if (chosen_path()) {
		if (!access(chosen_path(), F_OK) || errno != ENOENT)
			snprintf(path, PATH_MAX, "%s", chosen_path());
		return;
	}
	for (int machine = 0; machine < 2; machine++) {
		if (!find_path(next, local, machine) || access(next, R_OK))
			continue;
		/* A damaged file wins, so that its reader names it. */
		if (read_file(&found, next))
			found.measured = UINT64_MAX;
		if (found.measured > newest) {
			newest = found.measured;
			memcpy(path, next, sizeof(next));
		}
	}
}

static int load(struct twr_costs *model, bool local)
{
	const char *given = secure_getenv(TWR_COSTS_VARIABLE);
	char path[PATH_MAX];

	*model = local ? twr_local_costs : twr_spark_costs;
	if (given && *given)
		return read_variable(model, given);
	twr_tuning_find(path, local);
	return *path ? read_file(model, path) : 0;
}

/* Shaping only ever slows the wire that the constants describe. */
static int follow_pace(struct twr_costs *model)
{
	struct twr_pace pace;
	int error = twr_pace_from_environment(&pace);

	if (error || !pace.mbit_s)
		return error;
	model->link_mbit_s = MIN(model->link_mbit_s, pace.mbit_s);
	model->node_mbit_s = MIN(model->node_mbit_s, pace.mbit_s);
	model->step_ns = MIN(model->step_ns + pace.latency_us * 1000, MOST);
	model->hop_ns = MIN(model->hop_ns + pace.latency_us * 1000, MOST);
	return 0;
}

int twr_tuning_load(struct twr_costs *model, bool local)
{
	int error = load(model, local);

	return error || !local ? error : follow_pace(model);
}

void twr_tuning_format(char text[TWR_TUNING_SIZE], const struct twr_costs *model, char end)
{
	twr_format(text, TWR_TUNING_SIZE, MAGIC " %u%cmeasured %" PRIu64 "%c", TWR_TUNING_VERSION,
		   end, model->measured, end);
	for (const struct twr_constant *constant = twr_constants; constant->name; constant++)
		twr_append(text, TWR_TUNING_SIZE, "%s %u%c", constant->name,
			   twr_constant_of(model, constant), end);
}

int twr_tuning_save(const struct twr_costs *model, bool local, char path[PATH_MAX])
{
	char text[TWR_TUNING_SIZE], folder[PATH_MAX];
	struct twr_costs old;
	struct stat status;

	if (chosen_path())
		snprintf(path, PATH_MAX, "%s", chosen_path());
	else if (!find_path(path, local, !geteuid()))
		return twr_fail(-ENOENT, "no place for the tuning: set HOME or TWINRAIL_TUNING");
	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return twr_fail(-EINVAL, "cannot keep the tuning in %s, which is not a file", path);
	if (read_file(&old, path) == -EPROTONOSUPPORT)
		return -EPROTONOSUPPORT;
	twr_tuning_format(text, model, '\n');
	memcpy(folder, path, PATH_MAX);
	return twr_folder_make(dirname(folder)) ?: twr_file_save(path, text, strlen(text), 0644);
}
