// SPDX-License-Identifier: MIT
#include "known.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/format.h"

static const char *const lines[] = {
#include "known_versions.h"
	NULL,
};

static bool same_series(const char *a, const char *b)
{
	size_t length = strlen(a);

	if (strlen(b) != length)
		return false;
	while (length && isdigit((unsigned char)a[length - 1]) &&
	       isdigit((unsigned char)b[length - 1]))
		length--;
	return !strncmp(a, b, length);
}

struct twr_known twr_known_version(const char *kind, const char *version)
{
	struct twr_known known = { TWR_NO_MATCH };
	bool has_older = false;

	for (const char *const *line = lines; *line; line++) {
		char its_kind[16], listed[sizeof(known.newest)], status[16];
		int note = 0;
		bool official;

		if (sscanf(*line, "%15s %31s %15s %n", its_kind, listed, status, &note) != 3 ||
		    strcmp(its_kind, kind) != 0 ||
		    (!strcmp(kind, "bios") && !same_series(listed, version)))
			continue;
		official = !strcmp(status, "official");
		if (!strcmp(listed, version)) {
			known.standing = official ? TWR_OFFICIAL : TWR_UNOFFICIAL;
			twr_print(known.note, "%s", *line + note);
		}
		has_older |= official && strverscmp(listed, version) < 0;
		if (official && strverscmp(listed, known.newest) > 0)
			twr_print(known.newest, "%s", listed);
	}
	if (known.standing != TWR_NO_MATCH || !*known.newest)
		return known;
	if (strverscmp(version, known.newest) > 0)
		known.standing = TWR_NEWER;
	else
		known.standing = has_older ? TWR_UNOFFICIAL : TWR_OLDER;
	return known;
}
