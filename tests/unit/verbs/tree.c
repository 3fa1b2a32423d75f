// SPDX-License-Identifier: MIT
#include "tree.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

static char root[PATH_MAX / 2];

char *at(const char *file)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", root, file);
	return path;
}

void put(const char *file, const char *bytes, size_t length)
{
	char *path = at(file);
	FILE *out;

	for (char *slash = strchr(path + strlen(root), '/'); slash;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	out = fopen(path, "w");
	assert_non_null(out);
	assert_int_equal(fwrite(bytes, 1, length, out), length);
	fclose(out);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
	return remove(path);
}

void drop(const char *file)
{
	assert_int_equal(nftw(at(file), remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

int make_tree(void **state)
{
	snprintf(root, sizeof(root), "%s/twinrail-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
	return !mkdtemp(root);
}

int remove_tree(void **state)
{
	drop("");
	return 0;
}
