// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"

#define PATIENCE_S 120

int side;
static const char *folder;

void fail(const char *file, int line, const char *what)
{
	printf("side %d failed at %s:%d: %s\n", side, file, line, what);
	exit(1);
}

double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void be_patient(double since)
{
	double waited = seconds() - since;

	CHECK(waited < PATIENCE_S);
	if (waited < 0.001)
		sched_yield();
	else
		usleep(200);
}

void send_note(const void *bytes, size_t size)
{
	static unsigned int sent;
	char draft[PATH_MAX], path[PATH_MAX];
	FILE *file;

	snprintf(draft, sizeof(draft), "%s/draft-%d", folder, side);
	snprintf(path, sizeof(path), "%s/note-%d-%u", folder, side, sent++);
	file = fopen(draft, "we");
	CHECK(file && fwrite(bytes, size, 1, file) == 1 && !fclose(file));
	CHECK(!rename(draft, path));
}

void receive_note(void *bytes, size_t size)
{
	static unsigned int received;
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/note-%d-%u", folder, !side, received++);
	UNTIL(!access(path, R_OK))
		continue;
	file = fopen(path, "re");
	CHECK(file && fread(bytes, size, 1, file) == 1 && !fclose(file));
}

void meet(void)
{
	char note = 0;

	send_note(&note, 1);
	receive_note(&note, 1);
}

static unsigned int count_entries(const char *path)
{
	DIR *listing = opendir(path);
	unsigned int count = 0;

	CHECK(listing);
	while (readdir(listing))
		count++;
	closedir(listing);
	return count;
}

static unsigned int run_cases(const struct test_case *cases, const char *name, int version)
{
	unsigned int count = 0;

	for (; cases->name; cases++) {
		if (name && strcmp(name, cases->name) != 0)
			continue;
		warnings = 0;
		cases->run();
		printf("ok v%d %s\n", version, cases->name);
		count++;
	}
	return count;
}

/* Loads and unloads the plugin, which must leave no thread and no descriptor behind. */
static void run_version(const char *path, int version, const char *name)
{
	unsigned int threads = count_entries("/proc/self/task");
	unsigned int descriptors = count_entries("/proc/self/fd");

	plugin_load(path, version);
	OK(plugin_init());
	check_properties();
	CHECK(run_cases(message_cases, name, version) + run_cases(setup_cases, name, version) +
	      run_cases(ending_cases, name, version) +
	      (name ? run_cases(named_cases, name, version) : 0));
	plugin_unload();
	UNTIL(count_entries("/proc/self/task") == threads)
		continue;
	CHECK(count_entries("/proc/self/fd") == descriptors);
}

int main(int argc, char **argv)
{
	if (argc < 5) {
		fprintf(stderr, "usage: %s PLUGIN SHARED_FOLDER 0|1 VERSION[:CASE]...\n", argv[0]);
		return 2;
	}
	setlinebuf(stdout);
	folder = argv[2];
	side = !strcmp(argv[3], "1");
	for (int i = 4; i < argc; i++) {
		char *rest;
		int version = (int)strtol(argv[i], &rest, 10);

		run_version(argv[1], version, *rest ? rest + 1 : NULL);
	}
	return 0;
}
