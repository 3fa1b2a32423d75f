// SPDX-License-Identifier: MIT
/*
 * twinrail-bench-sabotaged HOW ARGUMENT...: `twinrail bench` over a library that goes wrong, to
 * show that the benchmarks notice. The linker sends the two calls below through here.
 * "short-sum" spoils every call, and suits a GPU. "early-BYTES" lets the signal of every put of that
 * length overtake its data. Each other way strikes once, on one rank.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <twinrail.h>
#include <unistd.h>

#include "base/error.h"
#include "cli/cli.h"

/* Late enough for a buffer to hold an earlier round's result. */
#define VICTIM 6
#define DATA_LATE_US 5000

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(twr_all_reduce) __real_twr_all_reduce, __wrap_twr_all_reduce;
__typeof__(twr_put) __real_twr_put, __wrap_twr_put;

static const char *how;

static bool strikes(const char *name)
{
	static atomic_uint calls;

	return !strcmp(how, name) && ++calls == VICTIM;
}

int __wrap_twr_all_reduce(struct twr_comm *comm, const void *in, void *out, size_t count,
			  enum twr_type type, enum twr_reduction reduction, void *stream)
{
	void *elsewhere;
	int error;

	if (strikes("failure"))
		return twr_fail(-EIO, "sabotaged");
	if (!strcmp(how, "short-sum"))
		count--;
	elsewhere = strikes("unwritten") ? calloc(count, sizeof(float)) : NULL;
	error = __real_twr_all_reduce(comm, in, elsewhere ? elsewhere : out, count, type, reduction,
				      stream);
	if (strikes("one-bit"))
		((char *)out)[(count - 1) * (type == TWR_F32 ? 4 : 2)] ^= 1;
	free(elsewhere);
	return error;
}

static int put_signal_first(struct twr_ring *ring, unsigned int doorbell,
			    const struct twr_request *requests, unsigned int count)
{
	struct twr_request signal = requests[0];
	int error;

	signal.length = 0;
	error = __real_twr_put(ring, doorbell, &signal, 1);
	usleep(DATA_LATE_US);
	return error ? error : __real_twr_put(ring, doorbell, requests, count);
}

int __wrap_twr_put(struct twr_ring *ring, unsigned int doorbell, const struct twr_request *requests,
		   unsigned int count)
{
	struct twr_request first = requests[0];
	int error;

	if (!strncmp(how, "early-", 6) && first.length == strtoull(how + 6, NULL, 10))
		return put_signal_first(ring, doorbell, requests, count);
	if (first.length < 65536 || !strikes("short-put"))
		return __real_twr_put(ring, doorbell, requests, count);
	first.length -= sizeof(uint64_t);
	error = __real_twr_put(ring, doorbell, &first, 1);
	return error || count == 1 ? error :
				     __real_twr_put(ring, doorbell, requests + 1, count - 1);
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(int argc, char **argv)
{
	if (argc < 2)
		return TWR_EXIT_USAGE;
	how = argv[1];
	return twr_cmd_bench(argc - 1, argv + 1);
}
