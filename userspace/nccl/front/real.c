// SPDX-License-Identifier: MIT
/* No lock is held around the loader's calls here: a library's constructor may be the caller. */
#include "real.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "say.h"

#define SONAME "libnccl.so.2"

static struct twr_real *found;
static void *named;
static char load_error[512];

twr_dlsym_function *twr_real_dlsym(void)
{
	static twr_dlsym_function *next;
	twr_dlsym_function *function = __atomic_load_n(&next, __ATOMIC_RELAXED);

	if (!function) {
		function = (twr_dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
		__atomic_store_n(&next, function, __ATOMIC_RELAXED);
	}
	return function;
}

/* The loader gives everyone who asks for the SONAME the first file that had it, so be early. */
__attribute__((constructor)) static void load_named(void)
{
	const char *path = secure_getenv("TWINRAIL_NCCL");

	if (!path || !*path)
		return;
	named = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	if (named && !twr_real_dlsym()(named, "ncclGetVersion")) {
		named = NULL;
		snprintf(load_error, sizeof(load_error),
			 "TWINRAIL_NCCL names %s, which is not NCCL", path);
	} else if (!named) {
		snprintf(load_error, sizeof(load_error), "TWINRAIL_NCCL cannot be loaded: %s",
			 dlerror());
	}
}

const char *twr_real_load_error(void)
{
	return *load_error ? load_error : NULL;
}

/* @span comes in as one address, and leaves as the segment that holds it. */
static int widen_to_segment(struct dl_phdr_info *info, size_t size, void *argument)
{
	struct twr_span *span = argument;

	(void)size;
	for (unsigned int i = 0; i < info->dlpi_phnum; i++) {
		uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;

		if (info->dlpi_phdr[i].p_type == PT_LOAD &&
		    span->start - start < info->dlpi_phdr[i].p_memsz) {
			*span = (struct twr_span){ start, start + info->dlpi_phdr[i].p_memsz };
			return 1;
		}
	}
	return 0;
}

static struct twr_span segment_of(uintptr_t address)
{
	struct twr_span span = { address, address };

	dl_iterate_phdr(widen_to_segment, &span);
	return span;
}

static bool holds(struct twr_span span, const void *address)
{
	return (uintptr_t)address - span.start < span.end - span.start;
}

static const char *path_of(void *handle)
{
	struct link_map *map;

	return dlinfo(handle, RTLD_DI_LINKMAP, &map) ? SONAME : map->l_name;
}

static bool is_preloaded(struct twr_span front_code)
{
	return holds(front_code, twr_real_dlsym()(dlopen(NULL, RTLD_LAZY), "ncclAllReduce"));
}

/* Linked callers reach what we do not export in the copy that has the SONAME, so that one wins. */
static void *choose(struct twr_span front_code)
{
	void *first;

	if (named && !is_preloaded(front_code))
		return named;
	first = dlopen(SONAME, RTLD_LAZY | RTLD_NOLOAD);
	return first ? first : named;
}

static struct twr_real *find(void)
{
	struct twr_span front_code = segment_of((uintptr_t)find);
	void *handle = choose(front_code);
	struct twr_real *real = handle ? calloc(1, sizeof(*real)) : NULL;

	if (!real)
		return NULL;
#define LOOK_UP(name) real->name = (__typeof__(real->name))twr_real_dlsym()(handle, #name);
	TWR_NCCL_CALLS(LOOK_UP)
#undef LOOK_UP
	dlerror(); /* the names that it lacks are no error of the program's */
	real->handle = handle;
	real->path = path_of(handle);
	real->code = segment_of((uintptr_t)real->ncclAllReduce);
	real->front_code = front_code;
	return real;
}

static void say_doubled(const struct twr_real *real, const char *path)
{
	static bool said;

	if (!__atomic_exchange_n(&said, true, __ATOMIC_RELAXED))
		twr_say("two copies of NCCL are loaded, %s and %s; all calls go to the first (TWINRAIL_NCCL chooses the one that is loaded first)",
			real->path, path);
}

const struct twr_real *twr_real(void)
{
	/* Pairs with the exchange below, which publishes the table. */
	struct twr_real *known = __atomic_load_n(&found, __ATOMIC_ACQUIRE), *real;

	if (known)
		return known;
	real = find();
	if (!real)
		return NULL;
	if (!__atomic_compare_exchange_n(&found, &known, real, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_ACQUIRE)) {
		free(real);
		return known;
	}
	if (named && named != real->handle)
		say_doubled(real, path_of(named));
	return real;
}

void twr_real_say_doubled(const char *path)
{
	say_doubled(twr_real(), path);
}

int twr_real_lacks(const char *name)
{
	const struct twr_real *real = twr_real();

	if (real) {
		twr_say_once("%s has no %s; the program needs a newer NCCL", real->path, name);
		return TWR_NCCL_INVALID_USAGE;
	}
	if (*load_error)
		twr_say_once("%s", load_error);
	else
		twr_say_once("NCCL is missing: the program has not loaded " SONAME
			     "; install it, or name its file in TWINRAIL_NCCL");
	return TWR_NCCL_SYSTEM_ERROR;
}

/* A return to the front means that NCCL, called by us, has jumped to an entry point. */
bool twr_real_is_caller(const void *return_address)
{
	const struct twr_real *real = twr_real();

	return real &&
	       (holds(real->code, return_address) || holds(real->front_code, return_address));
}

int twr_real_state(struct twr_nccl_comm *comm)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int state = TWR_NCCL_SUCCESS, result;

	pthread_mutex_lock(&lock);
	result = TWR_REAL(ncclCommGetAsyncError, comm, &state);
	pthread_mutex_unlock(&lock);
	return result ? result : state;
}
