/* SPDX-License-Identifier: MIT */
/* One rank of a test job. The unit, lab and GPU tests all run the same scenarios through it. */
#ifndef TWR_TEST_RANK_H
#define TWR_TEST_RANK_H

#include <pthread.h>
#include <stdbool.h>
#include <twinrail.h>

#define MAX_CALLS 129
#define ARENA_BYTES (48U << 20)

enum executor {
	ON_HOST,
	ON_STREAMS, /* two of them, in turn */
	IN_GRAPH,
	MIXED, /* all three, differently on each rank */
};

struct job {
	const char *name;
	const char *scenario;
	const char *algo;
	unsigned int ranks;
	unsigned int timeout_ms;
	enum twr_backend backend;
	enum executor executor;
	pthread_barrier_t *barrier; /* if the ranks are threads */
};

struct call {
	enum twr_type type;
	size_t count;
	unsigned int in_skew, out_skew; /* elements past a 16-byte boundary */
	bool in_place;
	bool gather; /* an all-gather, not an all-reduce */
	/* Its place in the arena. All from @start to @end but the buffers is guard bytes. */
	size_t start, in, out, end;
};

/* Calls made one after another, with no wait between them on a GPU. */
struct batch {
	unsigned int count;
	unsigned int runs; /* so far; each has other data, and a graph is captured for the first */
	struct call calls[MAX_CALLS];
};

struct rank {
	const struct job *job;
	unsigned int number;
	struct twr_comm *comm;
	char *arena;
	unsigned int runs; /* of all batches */
	struct device *device;
};

enum outcome {
	RIGHT, /* no error, and every bit as the reference has it */
	FAILED, /* an error, and every element right or NaN, some of them NaN */
	POISONED, /* an error, and every element NaN */
	WRONG, /* anything else; already printed */
};

/* batch.c */
void batch_add(const struct rank *rank, struct batch *batch, struct call call);
/* Makes @call on the buffers in @arena. */
int make_call(struct rank *rank, const struct call *call, char *arena, void *stream);
enum outcome batch_run(struct rank *rank, struct batch *batch);
/* Prints the rank and the text, and returns false. */
bool complain(const struct rank *rank, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* device.c: runs a batch on a copy of the arena in device memory. 0 or -errno. */
int device_open(struct rank *rank);
int device_run(struct rank *rank, const struct batch *batch);
void device_close(struct rank *rank);

/* scenarios.c: whether all went as the job's scenario expects. */
bool run_rank(const struct job *job, unsigned int number);
/* Whether this rank's part in the scenario is to be killed. */
bool is_victim(const struct job *job, unsigned int number);

/* launch.c: every rank, on this machine. */
bool run_as_threads(struct job job);
bool run_as_processes(struct job job);

#endif /* TWR_TEST_RANK_H */
