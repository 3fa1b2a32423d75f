// SPDX-License-Identifier: MIT
/*
 * An NCCL for a few processes of one machine, with the habits of the real one that the front must
 * live with: it calls its own entry points, acts at a group's end, runs sends and receives last
 * and together, finishes non-blocking calls in a thread, and refuses calls until it has.
 * Its ids lead to a root over TCP, and it chooses a network from the variables as that one does.
 * It sums and takes maxima of fp32 and int32 only, and cannot scatter. Given this node's address
 * in FAKE_ADDRESS, it makes communicators between nodes, but can carry nothing on them.
 */
#include <arpa/inet.h>
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "nccl/api.h"

#define RANKS 4
#define CAPACITY (32 << 20)
#define GROUP_CALLS 32
#define SCALED_SUM 5

enum lane {
	SET_UP,
	COLLECTIVES,
	LANES
};
enum kind {
	MAKE,
	SPLIT,
	REDUCE,
	GATHER,
	BROADCAST,
	SEND,
	RECEIVE
};

struct shared {
	atomic_uint steps[LANES][RANKS];
	atomic_bool full[RANKS]; /* by sender */
	char mail[RANKS][4096];
	char data[LANES][RANKS][CAPACITY];
};

struct id {
	uint64_t magic;
	struct sockaddr_in root;
};

struct twr_nccl_comm {
	struct id id;
	char file[128], network[32];
	int channels;
	struct shared *shared;
	int rank, ranks, children;
	bool blocking;
	atomic_bool aborted;
	atomic_int state;
	float scale; /* of SCALED_SUM, while that exists */
	CUevent last;
};

struct call {
	enum kind kind;
	struct twr_nccl_comm *comm;
	const void *in;
	void *out;
	size_t count;
	int type, number; /* a reduction, a root, a peer or a colour */
	void *stream;
	float scale;
};

struct group {
	int count;
	struct call calls[GROUP_CALLS];
};

static _Thread_local struct group group;
static _Thread_local int depth;

int ncclRedOpCreatePreMulSum(int *reduction, float *scale, int, int, struct twr_nccl_comm *comm);
int ncclNewerThanTwinrail(void);

#define AWAIT(comm, condition)                   \
	while (!(condition) && !(comm)->aborted) \
	usleep(200)

static void meet(struct twr_nccl_comm *comm, enum lane lane)
{
	unsigned int step = ++comm->shared->steps[lane][comm->rank];

	for (int rank = 0; rank < comm->ranks; rank++)
		AWAIT(comm, comm->shared->steps[lane][rank] >= step);
}

static size_t bytes_of(const struct call *call)
{
	static const size_t sizes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2 };

	return call->count * sizes[call->type];
}

static void reduce(const struct call *call, size_t index)
{
	double total = 0;

	for (int rank = 0; rank < call->comm->ranks; rank++) {
		const void *data = call->comm->shared->data[COLLECTIVES][rank];
		double term = call->type == TWR_NCCL_F32 ? (double)((const float *)data)[index] :
							   ((const int *)data)[index];

		total = call->number != TWR_NCCL_MAX ? total + term * call->scale :
			term > total		     ? term :
						       total;
	}
	if (call->type == TWR_NCCL_F32)
		((float *)call->out)[index] = (float)total;
	else
		((int *)call->out)[index] = (int)total;
}

static void run_collective(const struct call *call)
{
	struct twr_nccl_comm *comm = call->comm;
	char(*data)[CAPACITY] = comm->shared->data[COLLECTIVES];
	size_t bytes = bytes_of(call);

	if (call->in)
		memcpy(data[comm->rank], call->in, bytes);
	meet(comm, COLLECTIVES);
	if (comm->aborted)
		return;
	for (size_t i = 0; call->kind == REDUCE && i < call->count; i++)
		reduce(call, i);
	for (int rank = 0; call->kind == GATHER && rank < comm->ranks; rank++)
		memcpy((char *)call->out + rank * bytes, data[rank], bytes);
	if (call->kind == BROADCAST)
		memcpy(call->out, data[call->number], bytes);
	meet(comm, COLLECTIVES);
}

static void post(const struct call *call)
{
	memcpy(call->comm->shared->mail[call->comm->rank], call->in, bytes_of(call));
	call->comm->shared->full[call->comm->rank] = true;
}

static void receive(const struct call *call)
{
	AWAIT(call->comm, call->comm->shared->full[call->number]);
	memcpy(call->out, call->comm->shared->mail[call->number], bytes_of(call));
	call->comm->shared->full[call->number] = false;
}

#define EACH(call, in_group)                           \
	for (struct call * (call) = (in_group)->calls; \
	     (call) < (in_group)->calls + (in_group)->count; (call)++)

static void run_kernel(void *argument)
{
	struct group *work = argument;

	EACH(call, work)
	if (call->kind < SEND)
		run_collective(call);
	EACH(call, work)
	if (call->kind == SEND)
		post(call);
	EACH(call, work)
	if (call->kind == RECEIVE)
		receive(call);
	EACH(call, work)
	if (call->kind == SEND)
		AWAIT(call->comm, !call->comm->shared->full[call->comm->rank]);
	free(work);
}

/* What is read while the program's call lasts. */
static struct twr_nccl_comm *configure(const struct twr_nccl_config *config,
				       const struct twr_nccl_comm *parent)
{
	struct twr_nccl_comm *comm = calloc(1, sizeof(*comm));
	bool inherits = parent && !config;

	comm->blocking = parent ? parent->blocking : !config || config->blocking;
	comm->channels = inherits ? parent->channels : 64;
	if (config && config->version >= 21700 && config->max_channels != INT_MIN)
		comm->channels = config->max_channels;
	snprintf(comm->network, sizeof(comm->network), "%s",
		 getenv("NCCL_NET") ?:
			 inherits   ? parent->network :
				      "");
	return comm;
}

static void choose_network(struct twr_nccl_comm *comm)
{
	static char *plugin; /* it is read once */
	bool ours;

	cuInit(dlsym(RTLD_DEFAULT, "cuInit") == NULL); /* the real one finds its driver so */
	if (!plugin)
		plugin = strdup(getenv("NCCL_NET_PLUGIN") ?: "IB");
	ours = strstr(plugin, "/twinrail-net.so");
	if (!*comm->network)
		snprintf(comm->network, sizeof(comm->network), "%s", ours ? "twinrail" : plugin);
	if (!ours && !strcmp(comm->network, "twinrail"))
		abort();
	dprintf(STDOUT_FILENO, "NCCL INFO Using network %s\nNCCL INFO %d coll channels\n",
		comm->network, comm->channels);
}

static void *serve_as_root(void *listener)
{
	for (;;) {
		int rank = accept((int)(intptr_t)listener, NULL, NULL);
		uint64_t magic;

		if (recv(rank, &magic, sizeof(magic), MSG_WAITALL) == sizeof(magic))
			send(rank, &magic, sizeof(magic), MSG_NOSIGNAL);
		close(rank);
	}
	return NULL;
}

static void greet_root(const struct id *id)
{
	int root = socket(AF_INET, SOCK_STREAM, 0);
	uint64_t echo = 0;

	if (!connect(root, (const struct sockaddr *)&id->root, sizeof(id->root)) &&
	    send(root, &id->magic, sizeof(id->magic), 0) > 0)
		recv(root, &echo, sizeof(echo), MSG_WAITALL);
	if (echo != id->magic)
		abort();
	close(root);
}

static struct twr_nccl_comm *open_comm(struct twr_nccl_comm *comm, int rank, int ranks)
{
	int fd = open(comm->file, O_RDWR | O_CREAT, 0600);

	comm->rank = rank;
	comm->ranks = ranks;
	if (fd < 0 || ftruncate(fd, sizeof(struct shared)))
		abort();
	comm->shared = mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	cuEventCreate(&comm->last, 0);
	return comm;
}

/* Ranks keep their order. A shrink passes who stays, and a split finds that out. */
static void make_child(const struct call *call)
{
	struct twr_nccl_comm *parent = call->comm, *child = (void *)call->in;
	size_t stays = call->count;

	if (!stays) {
		parent->children++;
		parent->shared->data[SET_UP][parent->rank][0] = (char)call->number;
		meet(parent, SET_UP);
		for (int rank = 0; rank < parent->ranks; rank++)
			stays |= (size_t)(parent->shared->data[SET_UP][rank][0] ==
					  (char)call->number)
				 << rank;
		meet(parent, SET_UP);
	}
	if (call->number == TWR_NCCL_NO_COLOR)
		return;
	snprintf(child->file, sizeof(child->file), "%.90s.%d.%zu", parent->file, parent->children,
		 stays);
	choose_network(child);
	*(struct twr_nccl_comm **)call->out =
		open_comm(child, __builtin_popcountl(stays & ((1U << parent->rank) - 1)),
			  __builtin_popcountl(stays));
}

/* A group's communicators are made at once, so their order does not matter. */
static void *launch_group(void *argument)
{
	struct group *work = argument, kept = *work;
	struct call *first = kept.calls;

	if (!first->comm->blocking)
		usleep(20000);
	EACH(call, &kept)
	{
		if (call->kind == MAKE) {
			choose_network(call->comm);
			greet_root(&call->comm->id);
			call->comm->shared->steps[SET_UP][call->comm->rank]++;
		}
		if (call->kind == SPLIT)
			make_child(call);
	}
	EACH(call, &kept)
	for (int rank = 0; call->kind == MAKE && rank < call->comm->ranks; rank++)
		AWAIT(call->comm,
		      call->comm->shared->steps[SET_UP][rank] || getenv("FAKE_ADDRESS"));
	if (first->kind > SPLIT) {
		cuStreamWaitEvent(first->stream, first->comm->last, 0);
		cuLaunchHostFunc(first->stream, run_kernel, work);
		cuEventRecord(first->comm->last, first->stream);
	} else {
		free(work);
	}
	EACH(call, &kept)
	call->comm->state = TWR_NCCL_SUCCESS;
	return NULL;
}

int ncclGroupStart(void)
{
	depth++;
	return TWR_NCCL_SUCCESS;
}

int ncclGroupEnd(void)
{
	struct group *work;
	pthread_t thread;

	if (!depth)
		return TWR_NCCL_INVALID_USAGE;
	if (--depth || !group.count)
		return TWR_NCCL_SUCCESS;
	work = malloc(sizeof(*work));
	*work = group;
	group.count = 0;
	if (work->calls[0].comm->blocking) {
		launch_group(work);
		return TWR_NCCL_SUCCESS;
	}
	EACH(call, work)
	call->comm->state = TWR_NCCL_IN_PROGRESS;
	pthread_create(&thread, NULL, launch_group, work);
	pthread_detach(thread);
	return TWR_NCCL_IN_PROGRESS;
}

static int enqueue(struct call call)
{
	int state = 0;

	if (!call.comm || ncclCommGetAsyncError(call.comm, &state) || state)
		return TWR_NCCL_INVALID_ARGUMENT;
	ncclGroupStart();
	group.calls[group.count++] = call;
	return ncclGroupEnd();
}

#define ENQUEUE(...) enqueue((struct call){ .kind = __VA_ARGS__ })

int ncclGetUniqueId(struct twr_nccl_id *id)
{
	const char *own = getenv("FAKE_ADDRESS") ?: "127.0.0.1";
	struct id made = { .root = { AF_INET, 0, { inet_addr(own) } } };
	struct sockaddr *address = (struct sockaddr *)&made.root;
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(made.root);
	pthread_t root;

	if (getentropy(&made.magic, sizeof(made.magic)) || bind(listener, address, size) ||
	    listen(listener, RANKS) || getsockname(listener, address, &size) ||
	    pthread_create(&root, NULL, serve_as_root, (void *)(intptr_t)listener))
		abort();
	memset(id, 0, sizeof(*id));
	memcpy(id, &made, sizeof(made));
	return TWR_NCCL_SUCCESS;
}

int ncclCommInitRankConfig(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id, int rank,
			   void *config)
{
	*comm = configure(config, NULL);
	memcpy(&(*comm)->id, &id, sizeof((*comm)->id));
	/* Ranks that were given different bytes never meet. */
	snprintf((*comm)->file, sizeof((*comm)->file), "fake-nccl-%lx-%x", (*comm)->id.magic,
		 (*comm)->id.root.sin_port);
	return ENQUEUE(MAKE, open_comm(*comm, rank, ranks));
}

int ncclCommInitRank(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id, int rank)
{
	return ncclCommInitRankConfig(comm, ranks, id, rank, NULL);
}

int ncclCommInitRankScalable(struct twr_nccl_comm **comm, int ranks, int rank, int,
			     struct twr_nccl_id *ids, void *config)
{
	return ncclCommInitRankConfig(comm, ranks, *ids, rank, config);
}

/* As with the real ones, these two hide that they are still in progress. */
int ncclCommSplit(struct twr_nccl_comm *parent, int color, int, struct twr_nccl_comm **comm,
		  void *config)
{
	*comm = NULL;
	return ENQUEUE(SPLIT, parent, configure(config, parent), comm, .number = color) %
	       TWR_NCCL_IN_PROGRESS;
}

int ncclCommShrink(struct twr_nccl_comm *parent, int *excluded, int excluded_count,
		   struct twr_nccl_comm **comm, void *config, int)
{
	size_t stays = (1U << parent->ranks) - 1;

	for (int i = 0; i < excluded_count; i++)
		stays &= ~(1U << excluded[i]);
	*comm = NULL;
	return ENQUEUE(SPLIT, parent, configure(config, parent), comm, .count = stays) %
	       TWR_NCCL_IN_PROGRESS;
}

int ncclAllReduce(const void *in, void *out, size_t count, int type, int reduction,
		  struct twr_nccl_comm *comm, void *stream)
{
	float scale = reduction == SCALED_SUM ? comm->scale : 1;

	if (!scale || (type != TWR_NCCL_F32 && type != TWR_NCCL_I32))
		return TWR_NCCL_INVALID_ARGUMENT;
	return ENQUEUE(REDUCE, comm, in, out, count, type, reduction, stream, scale);
}

int ncclAllGather(const void *in, void *out, size_t count, int type, struct twr_nccl_comm *comm,
		  void *stream)
{
	return ENQUEUE(GATHER, comm, in, out, count, type, .stream = stream);
}

int ncclBroadcast(const void *in, void *out, size_t count, int type, int root,
		  struct twr_nccl_comm *comm, void *stream)
{
	return ENQUEUE(BROADCAST, comm, in, out, count, type, root, .stream = stream);
}

int ncclSend(const void *in, size_t count, int type, int peer, struct twr_nccl_comm *comm,
	     void *stream)
{
	return ENQUEUE(SEND, comm, in, NULL, count, type, peer, .stream = stream);
}

int ncclRecv(void *out, size_t count, int type, int peer, struct twr_nccl_comm *comm, void *stream)
{
	return ENQUEUE(RECEIVE, comm, NULL, out, count, type, peer, .stream = stream);
}

#define CALL(name, parameters, ...)      \
	int name parameters              \
	{                                \
		__VA_ARGS__;             \
		return TWR_NCCL_SUCCESS; \
	}

/* clang-format off */
CALL(ncclGetVersion, (int *version), *version = 29999)
CALL(ncclNewerThanTwinrail, (void))
CALL(ncclReduceScatter, (const void *, void *, size_t, int, int, struct twr_nccl_comm *, void *), abort())
CALL(ncclAlltoAll, (const void *, void *, size_t, int, struct twr_nccl_comm *, void *), abort())
CALL(ncclReduce, (const void *, void *, size_t, int, int, int, struct twr_nccl_comm *, void *), abort())
CALL(ncclCommCount, (struct twr_nccl_comm *comm, int *ranks), *ranks = comm->ranks)
CALL(ncclCommUserRank, (struct twr_nccl_comm *comm, int *rank), *rank = comm->rank)
CALL(ncclCommGetAsyncError, (struct twr_nccl_comm *comm, int *state), *state = comm->state)
CALL(ncclCommAbort, (struct twr_nccl_comm *comm), comm->aborted = true)
CALL(ncclCommDestroy, (struct twr_nccl_comm *comm), cuEventSynchronize(comm->last))
CALL(ncclRedOpDestroy, (int, struct twr_nccl_comm *comm), comm->scale = 0)
CALL(ncclRedOpCreatePreMulSum, (int *reduction, float *scale, int, int, struct twr_nccl_comm *comm),
     *reduction = SCALED_SUM, comm->scale = *scale)
/* clang-format on */

const char *ncclGetErrorString(int)
{
	return "a fake error";
}

const char *ncclGetLastError(struct twr_nccl_comm *)
{
	return "";
}
