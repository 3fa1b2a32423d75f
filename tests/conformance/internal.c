// SPDX-License-Identifier: MIT
/*
 * The way into the local backend that a user has not got: its calls, and its behaviour on a
 * machine with cores to spare, where the second rail has a thread of its own.
 */
#include "end.h"
#include "lib/backend.h"

static struct twr_local_options many_cores = { .cpus = 64 };
static void *context;

int open_domain(struct twr_domain **domain, enum twr_backend backend)
{
	CHECK(backend == TWR_BACKEND_LOCAL);
	return twr_domain_open_on(domain, &twr_local_backend, &many_cores);
}

void raw_open(enum twr_backend backend)
{
	CHECK(backend == TWR_BACKEND_LOCAL);
	OK(twr_local_backend.open(&context, NULL));
}

int raw_call(unsigned long number, void *arg)
{
	return twr_local_backend.call(context, number, arg);
}

void raw_close(void)
{
	twr_local_backend.close(context);
}
