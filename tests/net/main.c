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

int rank, ranks = 2, side;
static const char *folder;
static unsigned int threads, descriptors; /* what the process has without the plugin */

void fail(const char *file, int line, const char *what)
{
	printf("rank %d failed at %s:%d: %s\n", rank, file, line, what);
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

void send_note(int to, const void *bytes, size_t size)
{
	static unsigned int sent[MAX_RANKS];
	char draft[PATH_MAX], path[PATH_MAX];
	FILE *file;

	snprintf(draft, sizeof(draft), "%s/draft-%d", folder, rank);
	snprintf(path, sizeof(path), "%s/note-%d-%d-%u", folder, rank, to, sent[to]++);
	file = fopen(draft, "we");
	CHECK(file && fwrite(bytes, size, 1, file) == 1 && !fclose(file));
	CHECK(!rename(draft, path));
}

void receive_note(int from, void *bytes, size_t size)
{
	static unsigned int received[MAX_RANKS];
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/note-%d-%d-%u", folder, from, rank, received[from]++);
	UNTIL(!access(path, R_OK))
		continue;
	file = fopen(path, "re");
	CHECK(file && fread(bytes, size, 1, file) == 1 && !fclose(file));
}

void meet(void)
{
	char note = 0;

	for (int i = 1; i < ranks; i++)
		send_note((rank + i) % ranks, &note, 1);
	for (int i = 1; i < ranks; i++)
		receive_note((rank + i) % ranks, &note, 1);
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
	plugin_load(path, version);
	OK(plugin_init());
	check_properties();
	CHECK(run_cases(message_cases, name, version) + run_cases(setup_cases, name, version) +
	      run_cases(ending_cases, name, version) +
	      (name ? run_cases(named_cases, name, version) : 0));
	plugin_unload();
	UNTIL(count_entries("/proc/self/task") == threads)
		continue;
	/* The log's thread opens a file now and then. */
	UNTIL(count_entries("/proc/self/fd") == descriptors)
		continue;
}

int main(int argc, char **argv)
{
	/* The log keeps one socket until the process ends, and with a shell one thread. */
	bool logging = !strcmp(getenv("TWINRAIL_LOG") ?: "", "1");
	char *rest;

	if (argc < 5) {
		fprintf(stderr, "usage: %s PLUGIN SHARED_FOLDER RANK[/RANKS] VERSION[:CASE]...\n",
			argv[0]);
		return 2;
	}
	setlinebuf(stdout);
	folder = argv[2];
	rank = (int)strtol(argv[3], &rest, 10);
	if (*rest)
		ranks = (int)strtol(rest + 1, NULL, 10);
	CHECK(rank >= 0 && rank < ranks && ranks <= MAX_RANKS);
	side = rank;
	threads = count_entries("/proc/self/task") + (logging && !access("/bin/sh", X_OK));
	descriptors = count_entries("/proc/self/fd") + logging;
	for (int i = 4; i < argc; i++) {
		int version = (int)strtol(argv[i], &rest, 10);

		run_version(argv[1], version, *rest ? rest + 1 : NULL);
	}
	return 0;
}
