// SPDX-License-Identifier: MIT
#include "variable.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/say.h"

/* Puts @word, unless it is NULL, in place of the one for @name, and returns that. */
static char *replace(const char *name, char *word)
{
	size_t length = strlen(name), count = 0, kept = 0;
	char **list = environ, **changed, *replaced = NULL;

	while (list && list[count])
		count++;
	changed = calloc(count + 2, sizeof(*changed));
	if (!changed)
		twr_die("no memory to set %s", name);
	for (size_t i = 0; i < count && list[i]; i++) {
		if (strncmp(list[i], name, length) != 0 || list[i][length] != '=')
			changed[kept++] = list[i];
		else if (!replaced)
			replaced = list[i];
	}
	changed[kept] = word;
	/* Pairs with the reads through this pointer in getenv(). */
	__atomic_store_n(&environ, changed, __ATOMIC_RELEASE);
	return replaced; /* NOLINT(clang-analyzer-unix.Malloc): it misses the atomic store */
}

void twr_variable_override(struct twr_variable *variable, const char *value)
{
	char *word;

	if (asprintf(&word, "%s=%s", variable->name, value) < 0)
		twr_die("no memory to set %s", variable->name);
	variable->before = replace(variable->name, word);
}

void twr_variable_restore(struct twr_variable *variable)
{
	replace(variable->name, variable->before);
}
