/* SPDX-License-Identifier: MIT */
/* One rank of a test job. The unit, lab and GPU tests all run the same scenarios through it. */
#ifndef TWR_TEST_RANK_H
#define TWR_TEST_RANK_H

#include <pthread.h>
#include <stdbool.h>
#include <twinrail.h>

#include "collective/protocol/topology.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define DECODE_COUNT 5120U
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
	enum twr_cabling cabling; /* for ranks on one machine; they are not in its order */
	bool cued; /* a rank that is to exit says "ready", and waits for a line before its call */
	pthread_barrier_t *barrier; /* if the ranks are threads */
};

enum kind {
	ALL_REDUCE,
	ALL_GATHER,
	REDUCE_SCATTER,
	BROADCAST,
	ALL_TO_ALL, /* the last that can be in place */
	UNEVEN,
	BARRIER,
	SEND,
	RECEIVE,
	SHIFT, /* sends to the rank @peer ahead, and receives from the one as far behind */
	EXCHANGE, /* an all-to-all made of messages */
	IDLE, /* no message at all */
	BROADCASTS, /* one from each rank in turn, of root_count() each */
	REDUCES,
};

struct call {
	enum kind kind;
	enum twr_type type;
	enum twr_reduction reduction; /* zero for a sum */
	unsigned int peer; /* or root */
	unsigned int tag; /* the same in a send and its receive; zero for the place in the batch */
	size_t width; /* of an uneven call's rows, of which @count is the most for one rank */
	bool no_in_rows, no_out_rows; /* it says that the buffer has no room */
	size_t count;
	unsigned int in_skew, out_skew; /* elements past a 16-byte boundary */
	bool in_place;
	unsigned int cut; /* this rank makes those calls in two runs, and the second begins here */
	bool smooth; /* see enum style */
	/* Its place in the arena. All from @start to @end but the buffers is guard bytes. */
	size_t start, in, out, counts, end;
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
	size_t arena_bytes;
	bool reorders; /* a sum may take its terms in another order than the ranks' */
	unsigned int runs; /* of all batches */
	struct device *device;
};

enum outcome {
	RIGHT, /* no error, and every bit as the reference has it */
	FAILED, /* an error, and every element right or NaN, some of them NaN */
	POISONED, /* an error, and every element NaN */
	WRONG, /* anything else; already printed */
};

/* calls.c */
extern const char *const kind_names[];
/* Makes @call on the buffers in @arena. */
int make_call(struct rank *rank, const struct call *call, char *arena, void *stream);
bool reduces(const struct call *call);
size_t in_count(const struct rank *rank, const struct call *call);
size_t out_count(const struct rank *rank, const struct call *call);
uint64_t uneven_rows(const struct rank *rank, const struct call *call, unsigned int from,
		     unsigned int to);

/* An output is a part for each rank, one after another: @count elements of @from's input. */
#define REDUCED (-1)
struct part {
	int from;
	size_t first, count;
};
struct part out_part(const struct rank *rank, const struct call *call, unsigned int index);

/* batch.c */
void batch_add(const struct rank *rank, struct batch *batch, struct call call);
/* Runs it so many times. False, with a complaint, unless each is right. */
bool repeat(struct rank *rank, struct batch *batch, unsigned int runs);
enum outcome batch_run(struct rank *rank, struct batch *batch);
/* Prints the rank and the text, and returns false. */
bool complain(const struct rank *rank, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* device.c: runs a batch on a copy of the arena in device memory. 0 or -errno. */
int device_open(struct rank *rank);
int device_run(struct rank *rank, const struct batch *batch);
void device_close(struct rank *rank);

struct scenario {
	const char *name;
	bool (*run)(struct rank *rank); /* NULL if creation must fail */
	const char *last_algo;
	size_t arena_bytes; /* zero for ARENA_BYTES */
	unsigned int timeout_ms;
	unsigned int flags;
};

/* Each ends with a NULL name. */
extern const struct scenario data_scenarios[], message_scenarios[], failure_scenarios[];

/* failures.c: whether the last error has @words. */
bool says(const struct rank *rank, const char *words);

/* data.c: whether all ranks are neighbours. */
bool is_on_mesh(const struct rank *rank);

/* rank.c: whether all went as the job's scenario expects. */
bool run_rank(const struct job *job, unsigned int number);
/* Whether this rank's part in the scenario is to be killed. */
bool is_victim(const struct job *job, unsigned int number);

/* launch.c: every rank, on this machine. */
bool run_as_threads(struct job job);
bool run_as_processes(struct job job);

#endif /* TWR_TEST_RANK_H */
