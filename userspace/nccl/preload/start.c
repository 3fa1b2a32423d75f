// SPDX-License-Identifier: MIT
/* What the preload does in every process, before main(). */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/paths.h"
#include "preload.h"

#define REPAIR_FILE "$ORIGIN/twinrail-sockets.so"

/* Only their presence is of interest. */
extern void Py_Initialize(void) __attribute__((weak));
extern void opal_init(void) __attribute__((weak));

struct twr_code_span twr_earlier_nccl;
static struct twr_start start;

/* The loader gives everyone who asks for NCCL's SONAME the first file that had it, so be early. */
static void load_named(void)
{
	const char *path = getenv("TWINRAIL_NCCL");
	void *named;

	if (!path || !*path || !dlopen)
		return;
	named = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
	if (!named)
		snprintf(start.load_error, sizeof(start.load_error),
			 "TWINRAIL_NCCL cannot be loaded: %s", dlerror());
	else if (!twr_next_dlsym()(named, "ncclGetVersion"))
		snprintf(start.load_error, sizeof(start.load_error),
			 "TWINRAIL_NCCL names %s, which is not NCCL", path);
}

/* LD_PRELOAD comes before /etc/ld.so.preload. It is too late here, but not for our children. */
static void go_first_in_children(void)
{
	const char *theirs = getenv("LD_PRELOAD"), *own = twr_file_of(&start);
	char *both;

	if (theirs && own && asprintf(&both, "%s:%s", own, theirs) >= 0) {
		setenv("LD_PRELOAD", both, true);
		free(both);
	}
}

/* @first is where linked calls go. That may be a profiler, which passes them on to us. */
static void yield_to(const void *first)
{
	const char *file = twr_file_of(first), *own = twr_file_of(&start);
	struct twr_code_span code = twr_segment_of(first);

	if (!file)
		return;
	if (twr_span_holds(code, twr_next_dlsym()(RTLD_DEFAULT, "ncclGetVersion"))) {
		start.behind = true;
		if (!start.aside) {
			twr_earlier_nccl = code;
			go_first_in_children();
		}
	} else {
		/* Another installation's preload. */
		start.behind = !strcmp(basename(file), basename(own));
	}
}

static void decide(void)
{
	const char *disable = getenv("TWINRAIL_DISABLE");
	const void *first;

	start.own_code = twr_segment_of(decide);
	start.aside = getauxval(AT_SECURE) || (disable && !strcmp(disable, "1"));
	first = twr_next_dlsym()(RTLD_DEFAULT, "ncclCommAbort");
	if (!twr_span_holds(start.own_code, first))
		yield_to(first);
	start.aside |= start.behind;
}

/* Another library's constructor may call NCCL before ours has run. */
const struct twr_start *twr_start(void)
{
	if (!start.own_code.end)
		decide();
	return &start;
}

/* Where the library cannot be loaded the front cannot either, and that one says so. */
void twr_repair_sockets(void)
{
	void *library = dlopen(REPAIR_FILE, RTLD_NOW | RTLD_LOCAL);

	if (library)
		dlclose(library);
	else
		dlerror();
}

/*
 * The recipe's NCCL had no RDMA device, and may not work with those that we added. An image that was
 * committed from such a container has the mark too, but empty.
 */
static void hide_added_verbs(void)
{
	int mark = open(TWR_CONTAINER_VERBS_MARK, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (mark < 0)
		return;
	if (lseek(mark, 0, SEEK_END) > 0)
		setenv("NCCL_IB_DISABLE", "1", true);
	close(mark);
}

static __attribute__((constructor)) void begin(void)
{
	if (!getauxval(AT_SECURE))
		hide_added_verbs();
	if (twr_start()->aside)
		return;
	load_named();
	/*
	 * Python and Open MPI read the variables as they start. Other programs can wait for their
	 * first call to NCCL, so a script's every command neither pays for this nor prints its line.
	 */
	if (dlopen && (Py_Initialize || opal_init))
		twr_repair_sockets();
}
