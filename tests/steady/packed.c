// SPDX-License-Identifier: MIT
/*
 * twinrail-steady-packed JOB RANK RANKS: packed all-reduces, each checked in full, until the input
 * of some rank ends.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "collective/core/comm.h"
#include "pulse.h"
#include "reference.h"

#define COUNT (TWR_UNPACKED_BYTES / 2 + 1000)
#define BF16_ONE 0x3f80

static uint16_t element(const char *period, uint32_t step, uint32_t index)
{
	return ((const uint16_t *)period)[(step * 7919ULL + index) % PATTERN_PERIOD];
}

int main(int argc, char **argv)
{
	/* The element after the data counts the ranks that want to stop. */
	static uint16_t values[COUNT + 1];
	int rank = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0;
	int ranks = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;
	const struct pattern *pattern;
	struct twr_comm *comm;
	bool stop = false;

	if (twr_comm_create(&comm, argv[1], rank, ranks, NULL))
		errx(1, "%s", twr_last_error());
	pattern = pattern_for(TWR_BF16, TWR_SUM, ranks, SMOOTH);
	twr_comm_set_packing(comm, TWR_PACK_ALWAYS);
	for (uint32_t step = 0; !values[COUNT]; step++) {
		for (uint32_t i = 0; i < COUNT; i++)
			values[i] = element(pattern->terms[rank], step, i);
		values[COUNT] = stop ? BF16_ONE : 0;
		if (twr_all_reduce(comm, values, values, COUNT + 1, TWR_BF16, TWR_SUM, TWR_HOST))
			errx(1, "%s", twr_last_error());
		for (uint32_t i = 0; i < COUNT; i++)
			if (values[i] != element(pattern->result, step, i))
				errx(3, "element %u of step %u is wrong", i, step);
		stop = stop || pulse();
	}
	if (twr_comm_savings(comm).wire >= twr_comm_savings(comm).plain)
		errx(3, "nothing was packed");
	twr_comm_destroy(comm);
	puts("done");
	return 0;
}
