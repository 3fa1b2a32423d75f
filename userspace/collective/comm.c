// SPDX-License-Identifier: MIT
/* A communicator's life: its options, its memory, and its end. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/error.h"
#include "base/wait.h"
#include "collective/cuda/executor.h"
#include "collective/core/communicator.h"
#include "gpu/memory.h"
#include "lib/domain.h"
#include "lib/job.h"
#include "monitor.h"
#include "tuning.h"

#define DEFAULT_TIMEOUT_MS (15 * 60 * 1000)
#define DEFAULT_STAGED_BLOCKS 8
#define ABORT_MS 5000

/* What programs built against the first release pass. Fields added since then read as zero. */
#define FIRST_OPTIONS_SIZE (offsetof(struct twr_comm_options, algo) + sizeof(const char *))

static int read_options(struct twr_comm_options *options, const struct twr_comm_options *given)
{
	*options = (struct twr_comm_options){ 0 };
	if (!given)
		return 0;
	if (given->size < FIRST_OPTIONS_SIZE)
		return twr_fail(-EINVAL, "options.size is %u; set it to the struct's sizeof",
				given->size);
	for (size_t i = sizeof(*options); i < given->size; i++)
		if (((const char *)given)[i])
			return twr_fail(-E2BIG, "the options need a newer libtwinrail than %s",
					twr_version());
	if (given->flags & ~(TWR_COMM_HOST_ONLY | TWR_COMM_ALL_PAIRS))
		return twr_fail(-EINVAL, "options.flags has unknown bits: %#x", given->flags);
	memcpy(options, given, MIN(given->size, sizeof(*options)));
	return 0;
}

static int find_algo(const char *name)
{
	if (!name)
		return TWR_ALGO_BY_SIZE;
	for (int algo = 0; twr_algo_names[algo]; algo++)
		if (!strcmp(name, twr_algo_names[algo]))
			return algo;
	return twr_fail(
		-EINVAL,
		"unknown algorithm \"%.40s\"; choose oneshot, twoshot, halving, ring, ordered or staged",
		name);
}

static int check_identity(int rank, int ranks)
{
	if (ranks < 1 || ranks > TWR_MAX_RANKS)
		return twr_fail(-EINVAL, "a communicator has 1 to %d ranks, not %d", TWR_MAX_RANKS,
				ranks);
	if (rank < 0 || rank >= ranks)
		return twr_fail(-EINVAL, "rank %d is not between 0 and %d", rank, ranks - 1);
	return 0;
}

/* A machine without a GPU is no error until a call passes a stream. */
static int look_for_gpu(struct twr_comm *comm, unsigned int flags, bool *found)
{
	int error;

	*found = false;
	if (flags & TWR_COMM_HOST_ONLY) {
		strcpy(comm->no_gpu, "it was created with TWR_COMM_HOST_ONLY");
		return 0;
	}
	error = twr_cuda_enter();
	*found = !error;
	if (error != -ENODEV)
		return error;
	snprintf(comm->no_gpu, sizeof(comm->no_gpu), "%s", twr_last_error());
	return 0;
}

static int add_region(struct twr_comm *comm, struct twr_region **region,
		      struct twr_region_info *info, size_t length, unsigned int flags)
{
	int error = twr_region_alloc(comm->domain, region, length, flags);

	info->size = sizeof(*info);
	return error ? error : twr_region_query(*region, info);
}

/* The cabling is not known until the ranks meet, so there is room for any. */
static int add_memory(struct twr_comm *comm, bool gpu)
{
	const struct twr_layout *layout = &comm->wire.layout;
	bool mesh = layout->ranks <= 2 || comm->algo == TWR_ALGO_STAGED;
	struct twr_layout other = twr_plan_layout(
		layout->ranks, mesh ? TWR_CABLING_MESH : TWR_CABLING_RING, comm->algo);
	unsigned int flags = gpu ? TWR_REGION_GPU : 0, ring_flags = TWR_RING_SENT;
	int error;

	if (gpu)
		ring_flags |=
			TWR_RING_GPU | (comm->algo == TWR_ALGO_STAGED ? 0 : TWR_RING_UNFENCED);
	error = twr_ring_make(comm->domain, &comm->ring, twr_doorbells(layout),
			      twr_ring_depth(layout), ring_flags);
	if (!error)
		error = add_region(comm, &comm->send_region, &comm->send,
				   MAX(twr_send_size(layout), twr_send_size(&other)), flags);
	if (!error)
		error = add_region(comm, &comm->receive_region, &comm->receive,
				   MAX(twr_receive_size(layout), twr_receive_size(&other)),
				   flags | TWR_REGION_REMOTE);
	comm->wire.send_region = comm->send.handle;
	comm->wire.receive_region = comm->receive.handle;
	return error;
}

/* It is not CUDA's memory, which a reset of the device would take away under the monitor. */
static int add_timeline(struct twr_comm *comm)
{
	void *memory = mmap(NULL, TWR_TIMELINE_BYTES, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return twr_fail(-ENOMEM, "no memory for a communicator");
	comm->timeline = memory;
	return 0;
}

/* All that can fail alone comes first, and so does all that would wait for a peer's kernel. */
static int set_up(struct twr_comm *comm, const struct twr_comm_options *options)
{
	bool gpu;
	int error = look_for_gpu(comm, options->flags, &gpu);

	if (!error && comm->owns_domain)
		error = twr_domain_open(&comm->domain, options->backend);
	if (!error)
		error = twr_tuning_load(&comm->model, !strcmp(twr_comm_backend(comm), "local"));
	if (!gpu) {
		comm->model.tagged_bytes = TWR_NEVER_TAGGED;
		comm->model.pack_mbit_s = MIN(comm->model.pack_mbit_s, TWR_CPU_PACK_MBIT_S);
	}
	if (!error)
		error = add_memory(comm, gpu) ?: add_timeline(comm);
	if (!error && gpu)
		error = twr_gpu_create(comm);
	return error;
}

static int join(struct twr_comm *comm, const struct twr_job_key *job, int timeout_ms)
{
	int usual_ms = comm->timeout_ms;
	int error = twr_rendezvous(comm->domain, &comm->team, job, (int)comm->wire.rank,
				   (int)comm->wire.layout.ranks, timeout_ms);

	if (error) {
		comm->team.claim = -1;
		return error;
	}
	comm->timeout_ms = timeout_ms;
	error = twr_comm_connect(comm);
	comm->timeout_ms = usual_ms;
	if (!error && comm->gpu)
		error = twr_gpu_joined(comm);
	return error ? error : twr_comm_start_monitor(comm);
}

int twr_comm_join(struct twr_comm *comm, const char *job, const char *secret, int timeout_ms)
{
	struct twr_job_key key;
	int error = twr_job_key(&key, job, secret);

	return error ? error : join(comm, &key, timeout_ms);
}

void twr_comm_assume(struct twr_comm *comm, const uint16_t *near)
{
	comm->near = near;
}

void twr_comm_keep_order(struct twr_comm *comm)
{
	comm->algo = TWR_ALGO_ORDERED;
}

/* Channels close before memory is freed, which may wait for the kernel of a peer on this GPU. */
static void release(struct twr_comm *comm)
{
	if (comm->gpu)
		twr_gpu_finish(comm);
	/* An await on a channel that we close would tell the peers of that, and not of the cause. */
	if (comm->ring)
		twr_ring_flush(comm->ring, twr_abort_doorbell(&comm->wire.layout), 0, ABORT_MS);
	for (unsigned int i = 0; i < twr_comm_peers(comm); i++)
		twr_channel_close(comm->channels[i]);
	twr_comm_stop_monitor(comm);
	if (comm->gpu)
		twr_gpu_destroy(comm);
	if (comm->timeline)
		munmap(comm->timeline, TWR_TIMELINE_BYTES);
	twr_ring_destroy(comm->ring);
	twr_region_remove(comm->receive_region);
	twr_region_remove(comm->send_region);
	if (comm->owns_domain)
		twr_domain_close(comm->domain);
	if (comm->team.claim >= 0)
		close(comm->team.claim);
	twr_planner_destroy(comm->planner);
	twr_job_leave();
	pthread_mutex_destroy(&comm->lock);
	free(comm);
}

static int abandon(struct twr_comm *comm, int error)
{
	char message[sizeof(comm->message)];

	snprintf(message, sizeof(message), "%s", twr_last_error());
	release(comm);
	return twr_fail(error, "%s", message);
}

int twr_comm_prepare_on(struct twr_comm **result, struct twr_domain *domain, int rank, int ranks,
			const struct twr_comm_options *given)
{
	struct twr_comm_options options;
	struct twr_comm *comm;
	int error, algo;

	*result = NULL;
	error = read_options(&options, given);
	if (!error)
		error = check_identity(rank, ranks);
	algo = error ? error : find_algo(options.algo);
	if (algo < 0)
		return algo;
	comm = calloc(1, sizeof(*comm));
	if (!comm)
		return twr_fail(-ENOMEM, "no memory for a communicator");

	comm->wire.layout = twr_plan_layout(ranks, TWR_CABLING_MESH, algo);
	comm->wire.rank = rank;
	comm->algo = algo;
	comm->all_pairs = options.flags & TWR_COMM_ALL_PAIRS;
	comm->timeout_ms = options.timeout_ms > INT_MAX ? INT_MAX : (int)options.timeout_ms;
	if (!comm->timeout_ms)
		comm->timeout_ms = DEFAULT_TIMEOUT_MS;
	comm->team.claim = -1;
	comm->domain = domain;
	comm->owns_domain = !domain;
	comm->generation = twr_fork_generation;
	comm->interrupted = options.interrupted;
	comm->staged_blocks = DEFAULT_STAGED_BLOCKS;
	pthread_mutex_init(&comm->lock, NULL);
	twr_job_enter(TWR_JOB_NATIVE);
	error = set_up(comm, &options);
	if (error)
		return abandon(comm, error);
	*result = comm;
	return 0;
}

int twr_comm_prepare(struct twr_comm **comm, int rank, int ranks,
		     const struct twr_comm_options *options)
{
	return twr_comm_prepare_on(comm, NULL, rank, ranks, options);
}

int twr_comm_create(struct twr_comm **comm, const char *job, int rank, int ranks,
		    const struct twr_comm_options *options)
{
	struct twr_comm_options whole;
	struct twr_job_key key;
	struct twr_comm *made;
	int error;

	if (!comm)
		return twr_fail(-EINVAL, "the place for the communicator is NULL");
	*comm = NULL;
	error = read_options(&whole, options);
	if (!error)
		error = twr_job_key(&key, job, whole.secret);
	if (error)
		return error;
	error = twr_comm_prepare(&made, rank, ranks, options);
	if (!made)
		return error;
	twr_interruptible(made->interrupted);
	error = twr_unless_interrupted(join(made, &key, made->timeout_ms));
	twr_interruptible(NULL);
	if (error)
		return abandon(made, error);
	*comm = made;
	return 0;
}

int twr_comm_destroy(struct twr_comm *comm)
{
	int error = comm ? twr_check_comm(comm) : 0;

	if (comm && !error) {
		twr_interruptible(comm->interrupted);
		release(comm);
		twr_interruptible(NULL);
	}
	return error;
}

void twr_comm_act_as_nccl(struct twr_comm *comm)
{
	comm->as_nccl = true;
	comm->timeout_ms = -1;
}

const char *twr_comm_backend(const struct twr_comm *comm)
{
	const char *name = NULL;

	twr_domain_backend(comm->domain, &name);
	return name;
}

size_t twr_comm_pinned_bytes(const struct twr_comm *comm)
{
	return comm->send.length + comm->receive.length + comm->ring->layout.size;
}

int twr_comm_set_staged_blocks(struct twr_comm *comm, unsigned int blocks)
{
	if (blocks < 1 || blocks > TWR_STAGED_MAX_BLOCKS)
		return twr_fail(-EINVAL, "staged runs with 1 to %u blocks, not %u",
				TWR_STAGED_MAX_BLOCKS, blocks);
	comm->staged_blocks = blocks;
	return 0;
}

void twr_comm_set_tagged_bytes(struct twr_comm *comm, uint32_t bytes)
{
	comm->planner->model.tagged_bytes = bytes;
}

void twr_comm_set_packing(struct twr_comm *comm, enum twr_packing packing)
{
	comm->planner->packing = packing;
}

struct twr_savings twr_comm_savings(const struct twr_comm *comm)
{
	struct twr_savings total = { 0 };

	for (uint32_t lane = 0; lane < TWR_MAX_LANES; lane++) {
		const struct twr_savings *shown = twr_shown_savings(comm->timeline, lane);

		total.plain += __atomic_load_n(&shown->plain, __ATOMIC_RELAXED);
		total.wire += __atomic_load_n(&shown->wire, __ATOMIC_RELAXED);
	}
	return total;
}

void twr_comm_learn_weights(struct twr_comm *comm)
{
	comm->learns_weights = true;
}

void twr_comm_captured(struct twr_comm *comm, void *graph)
{
	if (comm->gpu)
		twr_gpu_learn(comm, graph);
}

struct twr_prefetch_state twr_comm_prefetch_state(struct twr_comm *comm)
{
	struct twr_prefetch_state state;

	pthread_mutex_lock(&comm->lock);
	state = comm->prefetch;
	pthread_mutex_unlock(&comm->lock);
	return state;
}
