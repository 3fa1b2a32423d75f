// SPDX-License-Identifier: MIT
#include "api.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/error.h"
#include "lib/backend.h"

#define LIBRARY "libibverbs.so.1"

struct twr_ibv twr_ibv;

static char failure[200];

static void *find(void *library, const char *name)
{
	void *symbol = dlsym(library, name);

	if (!symbol)
		snprintf(failure, sizeof(failure), LIBRARY " has no %s", name);
	return symbol;
}

/* It is never closed, since the providers that it loads cannot be. */
static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

	if (!library) {
		snprintf(failure, sizeof(failure), "%s", dlerror());
		return;
	}
#define FIND(name) twr_ibv.name = find(library, "ibv_" #name);
	TWR_IBV_CALLS(FIND)
#undef FIND
}

int twr_verbs_check(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	if (*failure)
		return twr_fail(-ENODEV,
				"the verbs backend needs the package ibverbs-providers (%s)",
				failure);
	return 0;
}
