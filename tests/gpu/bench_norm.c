// SPDX-License-Identifier: MIT
/* Times the fused all-reduce and norm against the two as kernels of their own, turn by turn. */
#include <stdio.h>
#include <stdlib.h>

#include "bench/stats.h"
#include "team.h"
#include "probes.h"

#define HIDDEN ((size_t)5120)
#define MOST_ROWS 64
#define CALLS 16
#define SAMPLES 61

enum way {
	PLAIN,
	PAIR,
	FUSED,
	WAYS
};

static CUfunction clock_kernel;

static CUgraphExec record(struct twr_comm *comm, struct probe probe, enum way way, size_t rows,
			  void *stream)
{
	char *residual = probe.out + 2 * HIDDEN * MOST_ROWS, *weight = probe.in;

	team_begin_graph(stream);
	MUST(twr_barrier(comm, stream));
	team_launch(clock_kernel, 1, &probe, stream);
	for (int i = 0; i < CALLS; i++) {
		if (way == FUSED)
			MUST(twr_all_reduce_rmsnorm(comm, probe.in, probe.out, residual, weight,
						    rows, HIDDEN, TWR_BF16, 1e-6F, stream));
		else
			MUST(twr_all_reduce(comm, probe.in, probe.out, rows * HIDDEN, TWR_BF16,
					    TWR_SUM, stream));
		if (way == PAIR)
			MUST(twr_comm_rmsnorm(comm, probe.out, residual, weight, rows, HIDDEN,
					      TWR_BF16, 1e-6F, stream));
	}
	team_launch(clock_kernel, 1, &probe, stream);
	return team_end_graph(stream);
}

static void measure(struct team *team, struct twr_comm *comm, struct probe probe, size_t rows,
		    void *stream)
{
	unsigned int count = rows < 16 ? SAMPLES : SAMPLES / 2;
	uint64_t samples[WAYS][SAMPLES];
	CUgraphExec graphs[WAYS];
	double us[WAYS];

	for (enum way way = 0; way < WAYS; way++)
		graphs[way] = record(comm, probe, way, rows, stream);
	for (unsigned int i = 0; i < count * WAYS; i++) {
		struct tally tally;

		team_replay(team, comm, graphs[i % WAYS], 2, stream);
		team_copy_out(&tally, probe.tally, sizeof(tally), stream);
		samples[i % WAYS][i / WAYS] = tally.ns;
	}
	for (enum way way = 0; way < WAYS; way++) {
		us[way] = (double)twr_percentile(samples[way], count, 50) / 1e3 / CALLS;
		MUST(TWR_CU(cuGraphExecDestroy, graphs[way]));
	}
	if (!probe.rank)
		printf("%5d %5zu %11.1f %8.1f %8.1f %6.2f\n", team->ranks, rows, us[PLAIN],
		       us[PAIR], us[FUSED], us[FUSED] / us[PAIR]);
}

/* Ordinary numbers, since a NaN would take a slower way through the square root. */
static void fill(char *buffer, size_t count, void *stream)
{
	uint16_t *values = calloc(count, sizeof(*values));

	if (!values)
		abort();
	for (size_t i = 0; i < count; i++)
		values[i] = 0x3e00 + (i * 2654435761U >> 8 & 0x81ff);
	team_copy_in(buffer, values, count * sizeof(*values), stream);
	free(values);
}

static void run(struct team *team, struct twr_comm *comm, int rank, void *stream)
{
	static const size_t rows[] = { 1, 2, 6, 16, 32, MOST_ROWS };
	struct probe probe = { ALL_REDUCE, 2, rank, team->ranks, .count = HIDDEN * MOST_ROWS };

	probe.in = team_alloc(6 * probe.count + sizeof(*probe.tally));
	probe.out = probe.in + 2 * probe.count;
	probe.tally = (struct tally *)(probe.in + 6 * probe.count);
	fill(probe.in, 3 * probe.count, stream);
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++)
		measure(team, comm, probe, rows[i], stream);
	MUST(TWR_CU(cuMemFree, (CUdeviceptr)probe.in));
}

int main(void)
{
	setlinebuf(stdout);
	clock_kernel = team_kernel("probe_clock");
	printf("All-reduce, residual and RMSNorm: bf16 rows of %zu, local backend, p50 in us\n\n",
	       HIDDEN);
	puts("RANKS  ROWS  ALL-REDUCE  UNFUSED    FUSED  RATIO");
	for (int ranks = 2; ranks <= 8; ranks *= 2)
		team_run((struct team){ .ranks = ranks, .gpu = true, .run = run });
	return 0;
}
