// SPDX-License-Identifier: MIT
/*
 * twr-bench-beside JOB RANK: one of two ranks. Times a 10 KiB all-reduce alone, and then while
 * another communicator runs large ones. Rank 0 prints the two medians and the worst, in microseconds.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "bench/stats.h"

#define SAMPLES 40
#define SMALL 5120
#define BULK (8U << 20)

static bool enough;

static void must(int error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", twr_last_error());
	_exit(1);
}

/* The first byte carries the word to stop, so that both ranks stop after the same call. */
static void *run_bulk(void *comm)
{
	static uint8_t data[BULK];

	do {
		data[0] = __atomic_load_n(&enough, __ATOMIC_RELAXED);
		must(twr_all_reduce(comm, data, data, BULK, TWR_U8, TWR_MAX, TWR_HOST));
	} while (!data[0]);
	return NULL;
}

/*
 * Rank 0 comes after a pause, and finds the other's data there. So its second call ends when its
 * first put has crossed and been answered: the two take twice the time of one.
 */
static void sample(struct twr_comm *comm, int rank, uint64_t *ns)
{
	static uint16_t data[SMALL];

	for (unsigned int i = 0; i < SAMPLES; i++) {
		uint64_t start;

		if (!rank)
			usleep(100000 + 1700 * i);
		start = twr_monotonic_ns();
		for (int call = 0; call < 2; call++)
			must(twr_all_reduce(comm, data, data, SMALL, TWR_BF16, TWR_SUM, TWR_HOST));
		ns[i] = (twr_monotonic_ns() - start) / 2;
	}
}

int main(int argc, char **argv)
{
	struct twr_comm_options options = { .size = sizeof(options), .flags = TWR_COMM_HOST_ONLY };
	uint64_t alone[SAMPLES], beside[SAMPLES];
	int rank = argc == 3 && *argv[2] == '1';
	struct twr_comm *small, *bulk;
	pthread_t thread;
	char job[128];

	if (argc != 3)
		return 2;
	snprintf(job, sizeof(job), "%s.bulk", argv[1]);
	must(twr_comm_create(&small, argv[1], rank, 2, &options));
	must(twr_comm_create(&bulk, job, rank, 2, &options));
	sample(small, rank, alone);
	if (pthread_create(&thread, NULL, run_bulk, bulk))
		return 1;
	sample(small, rank, beside);
	__atomic_store_n(&enough, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	if (!rank)
		printf("%.0f %.0f %.0f\n", (double)twr_percentile(alone, SAMPLES, 50) / 1e3,
		       (double)twr_percentile(beside, SAMPLES, 50) / 1e3,
		       (double)twr_percentile(beside, SAMPLES, 100) / 1e3);
	twr_comm_destroy(bulk);
	return twr_comm_destroy(small);
}
