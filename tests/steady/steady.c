// SPDX-License-Identifier: MIT
/*
 * twinrail-steady JOB RANK RANKS: all-reduces of many sizes, each checked in full, until the input
 * of some rank ends. Between the set-up and the end it makes no call that reaches the module.
 */
#include <stdlib.h>
#include <twinrail.h>

#include "pulse.h"

#define MOST 150000

static const size_t counts[] = { 1, 2560, 300, 15000, 2560, MOST, 1000, 40000 };

static uint32_t term(uint32_t step, uint32_t rank, uint32_t index)
{
	return (step * 2654435761U + index * 40503U) >> (8 + rank % 4);
}

static void check(int error)
{
	if (!error)
		return;
	printf("failed: %s\n", twr_last_error());
	exit(1);
}

static void check_sums(const float *sums, size_t count, uint32_t step, uint32_t ranks)
{
	for (uint32_t i = 0; i < count; i++) {
		float expected = 0;

		for (uint32_t rank = 0; rank < ranks; rank++)
			expected += (float)(term(step, rank, i) % 65536);
		if (sums[i] != expected) {
			printf("wrong: element %u of step %u is %g, not %g\n", i, step, sums[i],
			       expected);
			exit(3);
		}
	}
}

int main(int argc, char **argv)
{
	/* The element after the data counts the ranks that want to stop. */
	static float values[MOST + 1];
	struct twr_comm *comm;
	uint32_t rank, ranks;
	bool stop = false;

	if (argc != 4)
		return 2;
	rank = strtoul(argv[2], NULL, 10);
	ranks = strtoul(argv[3], NULL, 10);
	check(twr_comm_create(&comm, argv[1], (int)rank, (int)ranks, NULL));
	for (uint32_t step = 0;; step++) {
		size_t count = counts[step % (sizeof(counts) / sizeof(counts[0]))];

		for (uint32_t i = 0; i < count; i++)
			values[i] = (float)(term(step, rank, i) % 65536);
		values[count] = stop;
		check(twr_all_reduce(comm, values, values, count + 1, TWR_F32, TWR_SUM, TWR_HOST));
		check_sums(values, count, step, ranks);
		if (values[count] != 0)
			break;
		stop |= pulse();
	}
	check(twr_comm_destroy(comm));
	puts("done");
	return 0;
}
