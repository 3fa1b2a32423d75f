// SPDX-License-Identifier: MIT
/*
 * Times bf16 collectives through NCCL's API: the front, NCCL on our plugin, and NCCL on sockets.
 * Usage: twr-bench-front RANKS BYTES NCCL..., with the front preloaded. Sizes above BYTES are left out.
 *
 * Given a copy of NCCL for each rank, the ranks are threads. That is the fairer to NCCL, whose buffers
 * the local backend reaches in another process only by system calls. But the front stands before two
 * copies at most, so with just one the ranks are processes, which need MPS.
 * Prints a line for each measurement: collective, bytes, mode, way, samples, p50 and p99 in us.
 */
#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/wait.h"
#include "bench/stats.h"
#include "gpu/driver.h"
#include "gpu/memory.h"
#include "nccl/api.h"

#define MOST_RANKS 8
#define KIB 1024UL
#define MIB (1024 * KIB)
#define LARGEST (256 * MIB)
#define SHIFT 512UL /* each series reads the input from further on, so an old result is wrong */
#define INPUT_BYTES (LARGEST + 256 * SHIFT)
#define BUDGET_NS (60 * TWR_NS_PER_MS)
#define LEAST_SAMPLES 21U
#define STUCK_S 30

#define CU(...)                                          \
	do {                                             \
		if (TWR_CU(__VA_ARGS__))                 \
			errx(1, "%s", twr_last_error()); \
	} while (0)
/* The front does not stand before NCCL's second name for each function. */
#define FUNCTION(rank, way, name) \
	((__typeof__(name) *)dlsym((rank)->nccl, (way) == FRONT ? #name : "p" #name))
#define NCCL(rank, way, name, ...) require(FUNCTION(rank, way, name)(__VA_ARGS__), #name)

enum way {
	FRONT,
	PLUGIN,
	SOCKETS,
	WAYS
};

static const char *const way_names[] = { "front", "plugin", "sockets" };
enum collective {
	ALL_REDUCE,
	ALL_GATHER,
	REDUCE_SCATTER,
	ALL_TO_ALL,
	BROADCAST, /* from rank 0 */
	REDUCE, /* to rank 0 */
	BROADCASTS, /* a group with one from each rank */
	REDUCES,
	COLLECTIVES
};

static const char *const collective_names[] = { "all-reduce", "all-gather", "reduce-scatter",
						"all-to-all", "broadcast",  "reduce",
						"broadcasts", "reduces" };
/* Each list ends with zero. Where a buffer has a part for each rank, a size is one part's. */
static const size_t sum_sizes[] = { 4,	 4 * KIB, 10 * KIB, 60 * KIB, 256 * KIB, 480 * KIB,
				    MIB, 4 * MIB, 16 * MIB, LARGEST,  0 };
static const size_t other_sizes[] = { 4, 10 * KIB, 16 * KIB, 150 * KIB, MIB, 4 * MIB, 32 * MIB, 0 };

struct series {
	enum collective collective;
	bool graph;
	size_t bytes, shift;
	unsigned int calls; /* in a sample */
};

struct rank {
	int number;
	void *nccl;
	pthread_t thread;
	CUstream stream;
	CUdeviceptr in;
	uint16_t *found;
	struct path {
		struct twr_nccl_comm *comm;
		__typeof__(ncclAllReduce) *all_reduce;
		__typeof__(ncclAllGather) *all_gather;
		__typeof__(ncclReduceScatter) *reduce_scatter;
		__typeof__(ncclAlltoAll) *all_to_all; /* NULL before NCCL 2.28 */
		__typeof__(ncclBroadcast) *broadcast;
		__typeof__(ncclReduce) *reduce;
		__typeof__(ncclGroupStart) *start, *end;
		CUdeviceptr out;
		CUgraphExec graph;
	} paths[WAYS];
};

static struct shared {
	struct twr_nccl_id ids[WAYS];
	pthread_barrier_t barrier;
	unsigned int arrivals;
	uint64_t took_ns[MOST_RANKS];
} * shared;

static int ranks;
static size_t most_bytes;
static uint16_t *inputs[MOST_RANKS], *sums;
static char stuck[128]; /* what to say at the alarm */

static void require(int result, const char *name)
{
	if (result)
		errx(1, "%s gave %d", name, result);
}

/* Sleeping in a barrier would start one rank tens of microseconds after the other. */
static void meet_closely(void)
{
	unsigned int before = __atomic_fetch_add(&shared->arrivals, 1, __ATOMIC_ACQ_REL);

	while (__atomic_load_n(&shared->arrivals, __ATOMIC_ACQUIRE) < (before / ranks + 1) * ranks)
		twr_cpu_relax();
}

static void meet(void)
{
	pthread_barrier_wait(&shared->barrier);
}

static uint16_t bf16_of(unsigned int small)
{
	float value = (float)small;
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits >> 16;
}

/* Sums stay below 256, so they are exact in any order. */
static unsigned int term(size_t index, int rank)
{
	return ((uint32_t)(index * (2654435761U + 81006U * rank)) >> 24) / ranks;
}

static uint16_t *allocate(void)
{
	uint16_t *memory = malloc(INPUT_BYTES);

	if (!memory)
		err(1, "malloc");
	return memory;
}

static void make_data(void)
{
	sums = allocate();
	for (int rank = 0; rank < ranks; rank++)
		inputs[rank] = allocate();
	for (size_t i = 0; i < INPUT_BYTES / 2; i++) {
		unsigned int sum = 0;

		for (int rank = 0; rank < ranks; rank++) {
			inputs[rank][i] = bf16_of(term(i, rank));
			sum += term(i, rank);
		}
		sums[i] = bf16_of(sum);
	}
}

/* The front and NCCL on the plugin share a communicator, so they differ in nothing else. */
static void connect_rank(struct rank *rank, enum way way)
{
	struct {
		size_t size;
		unsigned int magic, version;
		int blocking, cluster_size, least_blocks, most_blocks;
		const char *net;
	} config = { sizeof(config), 0xcafebeef, 21700,	  1,
		     INT_MIN,	     INT_MIN,	 INT_MIN, way == SOCKETS ? "Socket" : "twinrail" };
	struct path *path = &rank->paths[way];

	path->all_reduce = FUNCTION(rank, way, ncclAllReduce);
	path->all_gather = FUNCTION(rank, way, ncclAllGather);
	path->reduce_scatter = FUNCTION(rank, way, ncclReduceScatter);
	path->all_to_all = FUNCTION(rank, way, ncclAlltoAll);
	path->broadcast = FUNCTION(rank, way, ncclBroadcast);
	path->reduce = FUNCTION(rank, way, ncclReduce);
	path->start = FUNCTION(rank, way, ncclGroupStart);
	path->end = FUNCTION(rank, way, ncclGroupEnd);
	CU(cuMemAlloc, &path->out, LARGEST);
	if (way == PLUGIN) {
		path->comm = rank->paths[FRONT].comm;
		return;
	}
	if (rank->number == 0)
		NCCL(rank, way, ncclGetUniqueId, &shared->ids[way]);
	meet();
	NCCL(rank, way, ncclCommInitRankConfig, &path->comm, ranks, shared->ids[way], rank->number,
	     &config);
}

/* NCCL refuses two ranks of one host on one GPU, and reads its host id at its first communicator. */
static void load_rank(struct rank *rank, int number, const char *nccl)
{
	struct twr_nccl_comm *alone;
	struct twr_nccl_id id;

	if (twr_cuda_enter())
		errx(1, "%s", twr_last_error());
	rank->number = number;
	setenv("NCCL_HOSTID", (char[]){ (char)('a' + number), 0 }, 1);
	rank->nccl = dlopen(nccl, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
	if (!rank->nccl)
		errx(1, "%s", dlerror());
	NCCL(rank, FRONT, ncclGetUniqueId, &id);
	NCCL(rank, FRONT, ncclCommInitRank, &alone, 1, id, 0);
	NCCL(rank, FRONT, ncclCommDestroy, alone);
}

static void set_up(struct rank *rank)
{
	if (twr_cuda_enter())
		errx(1, "%s", twr_last_error());
	rank->found = allocate();
	CU(cuStreamCreate, &rank->stream, CU_STREAM_NON_BLOCKING);
	CU(cuMemAlloc, &rank->in, INPUT_BYTES);
	CU(cuMemcpyHtoD, rank->in, inputs[rank->number], INPUT_BYTES);
	for (int way = 0; way < WAYS; way++)
		connect_rank(rank, way);
}

static int make_rooted(struct rank *rank, const struct path *path, const struct series *series,
		       int root)
{
	const char *in = (const char *)(rank->in + series->shift);
	size_t count = series->bytes / 2, place = root * series->bytes;

	if (series->collective == BROADCAST || series->collective == BROADCASTS)
		return path->broadcast(in, (char *)path->out + place, count, TWR_NCCL_BF16, root,
				       path->comm, rank->stream);
	return path->reduce(in + place, (void *)path->out, count, TWR_NCCL_BF16, TWR_NCCL_SUM, root,
			    path->comm, rank->stream);
}

static int make_group(struct rank *rank, const struct path *path, const struct series *series)
{
	int result = path->start();

	for (int root = 0; !result && root < ranks; root++)
		result = make_rooted(rank, path, series, root);
	return result ?: path->end();
}

static int make_call(struct rank *rank, const struct path *path, const struct series *series)
{
	const void *in = (const void *)(rank->in + series->shift);
	void *out = (void *)path->out;
	size_t count = series->bytes / 2;
	const int type = TWR_NCCL_BF16;

	switch (series->collective) {
	case ALL_REDUCE:
		return path->all_reduce(in, out, count, type, TWR_NCCL_SUM, path->comm,
					rank->stream);
	case ALL_GATHER:
		return path->all_gather(in, out, count, type, path->comm, rank->stream);
	case REDUCE_SCATTER:
		return path->reduce_scatter(in, out, count, type, TWR_NCCL_SUM, path->comm,
					    rank->stream);
	case ALL_TO_ALL:
		return path->all_to_all(in, out, count, type, path->comm, rank->stream);
	case BROADCAST:
	case REDUCE:
		return make_rooted(rank, path, series, 0);
	default:
		return make_group(rank, path, series);
	}
}

static void make_calls(struct rank *rank, const struct path *path, const struct series *series)
{
	for (unsigned int i = 0; i < series->calls; i++)
		require(make_call(rank, path, series), collective_names[series->collective]);
}

static void give_up(int number)
{
	(void)number;
	(void)!write(STDERR_FILENO, stuck, strlen(stuck));
	_exit(1);
}

/* Neither the front nor NCCL has a time-out. Rank 0 is held up whenever any rank is. */
static void set_alarm(const struct rank *rank, const struct path *path, const struct series *series)
{
	if (rank->number)
		return;
	snprintf(stuck, sizeof(stuck), "stuck for %d s in or after: %s %zu %s %s\n", STUCK_S,
		 collective_names[series->collective], series->bytes,
		 series->graph ? "graph" : "eager", way_names[path - rank->paths]);
	alarm(STUCK_S);
}

/* The time for a sample's calls on the slower rank. */
static uint64_t sample(struct rank *rank, const struct path *path, const struct series *series)
{
	uint64_t start, slowest = 0;

	set_alarm(rank, path, series);
	meet_closely();
	start = twr_monotonic_ns();
	if (series->graph)
		CU(cuGraphLaunch, path->graph, rank->stream);
	else
		make_calls(rank, path, series);
	CU(cuStreamSynchronize, rank->stream);
	shared->took_ns[rank->number] = twr_monotonic_ns() - start;
	meet_closely();
	for (int other = 0; other < ranks; other++)
		slowest = MAX(slowest, shared->took_ns[other]);
	return slowest;
}

static void capture(struct rank *rank, struct path *path, const struct series *series)
{
	CUgraph graph;

	CU(cuStreamBeginCapture, rank->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
	make_calls(rank, path, series);
	CU(cuStreamEndCapture, rank->stream, &graph);
	CU(cuGraphInstantiate, &path->graph, graph, 0);
	CU(cuGraphDestroy, graph);
	CU(cuGraphUpload, path->graph, rank->stream);
	CU(cuStreamSynchronize, rank->stream);
}

static const char *expected(const struct rank *rank, const struct series *series, int part)
{
	enum collective collective = series->collective;
	bool scatters =
		collective == REDUCE_SCATTER || collective == ALL_TO_ALL || collective == REDUCES;
	const uint16_t *from = inputs[part];

	if (collective == ALL_REDUCE || collective == REDUCE_SCATTER || collective == REDUCE ||
	    collective == REDUCES)
		from = sums;
	return (const char *)from + series->shift + (scatters ? rank->number * series->bytes : 0);
}

static void check(struct rank *rank, enum way way, const struct series *series)
{
	enum collective collective = series->collective;
	bool gathers =
		collective == ALL_GATHER || collective == ALL_TO_ALL || collective == BROADCASTS;
	int parts = gathers ? ranks : collective != REDUCE || !rank->number;

	CU(cuMemcpyDtoH, rank->found, rank->paths[way].out, parts * series->bytes);
	for (int part = 0; part < parts; part++)
		if (memcmp((char *)rank->found + part * series->bytes, expected(rank, series, part),
			   series->bytes) != 0)
			errx(1, "%s gave rank %d a wrong result for %zu bytes", way_names[way],
			     rank->number, series->bytes);
}

static void print(enum way way, const struct series *series, uint64_t *samples, unsigned int count)
{
	printf("%s %zu %s %s %u %.1f %.1f\n", collective_names[series->collective], series->bytes,
	       series->graph ? "graph" : "eager", way_names[way], count,
	       (double)twr_percentile(samples, count, 50) / 1e3 / series->calls,
	       (double)twr_percentile(samples, count, 99) / 1e3 / series->calls);
}

/* The ways from @first to @last take turns, so that drift falls on them alike. */
static void measure(struct rank *rank, int first, int last, const struct series *series)
{
	uint64_t samples[WAYS][TWR_MAX_SAMPLES], each_ns = 0;
	unsigned int count;

	for (int way = first; way <= last; way++) {
		if (series->graph)
			capture(rank, &rank->paths[way], series);
		sample(rank, &rank->paths[way], series);
		each_ns = sample(rank, &rank->paths[way], series);
	}
	count = MAX(twr_samples_for(BUDGET_NS, each_ns), first == SOCKETS ? 0 : LEAST_SAMPLES);
	for (unsigned int i = 0; i < count; i++) {
		for (int turn = 0; turn <= last - first; turn++) {
			int way = i % 2 ? first + turn : last - turn;

			samples[way][i] = sample(rank, &rank->paths[way], series);
		}
	}
	for (int way = first; way <= last; way++) {
		check(rank, way, series);
		if (series->graph)
			CU(cuGraphExecDestroy, rank->paths[way].graph);
		if (rank->number == 0)
			print(way, series, samples[way], count);
	}
	meet();
}

static void sweep(struct rank *rank, enum collective collective)
{
	const size_t *sizes = collective == ALL_REDUCE ? sum_sizes : other_sizes;

	for (size_t i = 0; sizes[i / 2] && sizes[i / 2] <= most_bytes; i++) {
		struct series series = {
			.collective = collective,
			.graph = i % 2,
			.bytes = sizes[i / 2],
			.shift = (i + 1 + collective * 24UL) * SHIFT,
			.calls = MAX(1, MIN(20, 16 * MIB / sizes[i / 2])),
		};

		measure(rank, FRONT, PLUGIN, &series);
		if (collective == ALL_REDUCE)
			measure(rank, SOCKETS, SOCKETS, &series);
	}
}

/*
 * With NCCL_SET_STACK_SIZE, making a communicator changes CUDA's stack limit. If two threads then
 * make their first launches at once, one's kernel may not start until the other's has ended.
 */
static void start_in_turn(struct rank *rank)
{
	const struct series first = { .collective = ALL_REDUCE, .bytes = 4, .calls = 1 };

	for (int turn = 0; turn < ranks; turn++) {
		meet();
		set_alarm(rank, &rank->paths[FRONT], &first);
		if (turn == rank->number)
			make_calls(rank, &rank->paths[FRONT], &first);
	}
	CU(cuStreamSynchronize, rank->stream);
}

static void *run_rank(void *argument)
{
	struct rank *rank = argument;

	set_up(rank);
	start_in_turn(rank);
	for (enum collective collective = 0; collective < COLLECTIVES; collective++)
		if (collective != ALL_TO_ALL || rank->paths[PLUGIN].all_to_all)
			sweep(rank, collective);
	NCCL(rank, FRONT, ncclCommDestroy, rank->paths[FRONT].comm);
	NCCL(rank, SOCKETS, ncclCommDestroy, rank->paths[SOCKETS].comm);
	return NULL;
}

static void run_threads(char **copies)
{
	struct rank all[MOST_RANKS] = { 0 };

	for (int number = 0; number < ranks; number++)
		load_rank(&all[number], number, copies[number]);
	for (int number = 0; number < ranks; number++)
		if (pthread_create(&all[number].thread, NULL, run_rank, &all[number]))
			errx(1, "cannot start a thread");
	for (int number = 0; number < ranks; number++)
		pthread_join(all[number].thread, NULL);
}

/* The front and the plugin each start spinning threads for all the cores that they think spare. */
static void keep_to_own_cores(int number)
{
	cpu_set_t cores;
	int seen = 0, count;

	sched_getaffinity(0, sizeof(cores), &cores);
	count = CPU_COUNT(&cores);
	for (int core = 0; core < CPU_SETSIZE; core++)
		if (CPU_ISSET(core, &cores) && seen++ * ranks / count != number)
			CPU_CLR(core, &cores);
	if (sched_setaffinity(0, sizeof(cores), &cores))
		err(1, "rank %d has no core of its own", number);
}

static void run_processes(const char *nccl)
{
	struct rank rank = { 0 };
	int status;

	for (int number = 0; number < ranks; number++) {
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (child)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		keep_to_own_cores(number);
		load_rank(&rank, number, nccl);
		run_rank(&rank);
		return;
	}
	while (wait(&status) > 0)
		if (status)
			errx(1, "a rank has failed");
}

static void share(void)
{
	pthread_barrierattr_t attributes;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		err(1, "mmap");
	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &attributes, ranks);
}

int main(int argc, char **argv)
{
	int copies = argc - 3;

	ranks = copies > 0 ? (int)strtol(argv[1], NULL, 10) : 0;
	if (ranks < 2 || ranks > MOST_RANKS || (copies != 1 && copies != ranks))
		errx(2, "usage: twr-bench-front RANKS BYTES NCCL..., with 2 to %d ranks",
		     MOST_RANKS);
	most_bytes = strtoul(argv[2], NULL, 10);
	setlinebuf(stdout); /* NCCL's warnings go there too */
	signal(SIGALRM, give_up);
	make_data();
	share();
	if (copies == ranks)
		run_threads(argv + 3);
	else
		run_processes(argv[3]);
	return 0;
}
