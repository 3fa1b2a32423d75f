// SPDX-License-Identifier: MIT
/* The collectives' entry points. */
#include "calls.h"

#include <errno.h>

#include "base/error.h"
#include "base/wait.h"
#include "collective/cuda/executor.h"
#include "lib/job.h"

int twr_call_enter(struct twr_comm *comm, const void *stream)
{
	int error = twr_check_stream(comm, stream);

	if (error)
		return error;
	/* The acquire and the release hand the communicator from one calling thread to the next. */
	if (__atomic_exchange_n(&comm->calling, true, __ATOMIC_ACQUIRE))
		return twr_fail(-EBUSY, "another thread is in a call on this communicator");
	if (comm->interrupted)
		twr_interruptible(comm->interrupted);
	if (stream == TWR_HOST && comm->gpu)
		twr_gpu_lend_lanes(comm);
	return 0;
}

int twr_call_leave(struct twr_comm *comm, const void *stream, int error)
{
	if (stream == TWR_HOST && comm->gpu)
		twr_gpu_return_lanes(comm);
	if (comm->interrupted)
		twr_interruptible(NULL);
	comm->hint.bytes = 0;
	__atomic_store_n(&comm->calling, false, __ATOMIC_RELEASE);
	if (!error)
		twr_job_count(TWR_CALLS_NATIVE);
	return error && stream == TWR_HOST ? twr_comm_check(comm) : error;
}

int twr_call_execute(struct twr_comm *comm, const struct twr_work *work, void *stream)
{
	int error = 0;

	if (stream != TWR_HOST)
		return twr_gpu_run(comm, work, stream);
	for (; work; work = work->next)
		error = twr_host_run(comm, work) ?: error;
	return error;
}

uint64_t *twr_call_scratch(struct twr_comm *comm, const void *stream)
{
	return stream == TWR_HOST ? comm->rows : twr_gpu_rows(comm);
}

int twr_call_run(struct twr_comm *comm, const struct twr_work *work, void *stream)
{
	int error = twr_call_enter(comm, stream);

	return error ? error : twr_call_leave(comm, stream, twr_call_execute(comm, work, stream));
}

static int check_reduction(const struct twr_call_args *call)
{
	if (!twr_reduction_name(call->reduction))
		return twr_fail(-EINVAL, "unknown reduction %d; use one of enum twr_reduction",
				(int)call->reduction);
	if (call->type == TWR_BYTES)
		return twr_fail(-EINVAL,
				"type TWR_BYTES cannot be reduced; name the elements' type");
	return 0;
}

struct twr_buffer twr_call_input(const struct twr_comm *comm, const struct twr_call_args *call)
{
	size_t parts = twr_scatters(call->collective) ? comm->wire.layout.ranks : 1;

	if (call->collective == TWR_COLLECTIVE_BROADCAST && call->root != (int)comm->wire.rank)
		parts = 0;
	return (struct twr_buffer){ "in", call->in,
				    parts * call->count * twr_type_info(call->type)->size };
}

struct twr_buffer twr_call_output(const struct twr_comm *comm, const struct twr_call_args *call)
{
	size_t parts = twr_gathers(call->collective) ? comm->wire.layout.ranks : 1;

	if (call->collective == TWR_COLLECTIVE_REDUCE && call->root != (int)comm->wire.rank)
		parts = 0;
	return (struct twr_buffer){ "out", call->out,
				    parts * call->count * twr_type_info(call->type)->size };
}

/* In place, the shorter buffer is this rank's part of the longer. */
static int check_buffers(const struct twr_comm *comm, const struct twr_call_args *call, size_t part,
			 const void *stream)
{
	struct twr_buffer in = twr_call_input(comm, call), out = twr_call_output(comm, call);
	size_t own = part * comm->wire.rank;
	int error = twr_check_buffer(comm, out, call->type, stream);

	if (!error && (in.start != out.start || in.bytes > out.bytes))
		error = twr_check_buffer(comm, in, call->type, stream);
	if (error || (uintptr_t)in.start + (twr_scatters(call->collective) ? own : 0) ==
			     (uintptr_t)out.start + (twr_gathers(call->collective) ? own : 0))
		return error;
	return twr_check_apart(in, out);
}

int twr_call_check(const struct twr_comm *comm, const struct twr_call_args *call,
		   const void *stream)
{
	int size = twr_check_elements(comm, call->count, call->type);
	int error = size < 0 ? size : 0;

	if (!error && twr_reduces(call->collective))
		error = check_reduction(call);
	if (!error && twr_has_root(call->collective))
		error = twr_check_rank(comm, "root", call->root);
	return error ? error : check_buffers(comm, call, call->count * size, stream);
}

uint64_t twr_call_name(const struct twr_call_args *call)
{
	if (call->collective == TWR_COLLECTIVE_BROADCAST)
		return twr_call(call->collective, call->count, call->type, call->root);
	return twr_call(call->collective, (uint64_t)call->root << TWR_ROOT_SHIFT | call->count,
			call->type, call->reduction);
}

struct twr_work twr_call_plan(const struct twr_comm *comm, const struct twr_call_args *call)
{
	const struct twr_type_info *type = twr_type_info(call->type);
	uint64_t name = twr_call_name(call);
	struct twr_need need = {
		.collective = call->collective,
		.bytes = call->count * type->size,
		.root = call->root,
		.rounds = twr_reduces(call->collective) && type->is_float &&
			  call->reduction != TWR_MIN && call->reduction != TWR_MAX,
		.sums_floats = twr_sums_floats(name),
		.packable = twr_is_packable(name, call->collective),
	};
	struct twr_work work = {
		.in = need.bytes && call->in ? call->in : twr_nothing,
		.out = need.bytes && call->out ? call->out : twr_nothing,
		.out_bytes = twr_call_output(comm, call).bytes,
		.call = name,
	};

	work.schedule = twr_plan(comm->planner, &need, &work.plan);
	return work;
}

static int make_call(struct twr_comm *comm, struct twr_call_args call, void *stream)
{
	int error = twr_call_check(comm, &call, stream);
	struct twr_work work;

	if (error)
		return error;
	work = twr_call_plan(comm, &call);
	return twr_call_run(comm, &work, stream);
}

#define CALL(name, ...)                                                                       \
	make_call(comm,                                                                       \
		  (struct twr_call_args){ __VA_ARGS__, .collective = TWR_COLLECTIVE_##name }, \
		  stream)

int twr_all_reduce(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, enum twr_reduction reduction, void *stream)
{
	return CALL(ALL_REDUCE, in, out, count, type, reduction);
}

int twr_all_gather(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, void *stream)
{
	return CALL(ALL_GATHER, in, out, count, type);
}

int twr_reduce_scatter(struct twr_comm *comm, const void *in, void *out, size_t count,
		       enum twr_type type, enum twr_reduction reduction, void *stream)
{
	return CALL(REDUCE_SCATTER, in, out, count, type, reduction);
}

int twr_broadcast(struct twr_comm *comm, const void *in, void *out, size_t count,
		  enum twr_type type, int root, void *stream)
{
	return CALL(BROADCAST, in, out, count, type, .root = root);
}

int twr_all_to_all(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, void *stream)
{
	return CALL(ALL_TO_ALL, in, out, count, type);
}

int twr_barrier(struct twr_comm *comm, void *stream)
{
	return CALL(BARRIER, .type = TWR_F32);
}

int twr_comm_prefetch(struct twr_comm *comm, const void *address, size_t bytes)
{
	int error = twr_check_comm(comm);

	if (!error)
		comm->hint = (struct twr_buffer_hint){ address, address ? bytes : 0 };
	return error;
}

static int check_rows(const char *name, size_t rows, size_t width)
{
	if (rows > TWR_MAX_COUNT / (width ? width : 1))
		return twr_fail(-EOVERFLOW, "%s (%zu) times width (%zu) must be below 2^%d", name,
				rows, width, TWR_COUNT_BITS);
	return 0;
}

/* @buffers are in, out, sent and received. Only the two that are just read may overlap. */
static int check_uneven(const struct twr_comm *comm, const struct twr_buffer *buffers,
			enum twr_type type, const void *stream)
{
	int error = 0;

	for (int i = 0; !error && i < 4; i++) {
		error = twr_check_buffer(comm, buffers[i], i < 2 ? type : TWR_U64, stream);
		for (int j = 0; !error && j < i; j++)
			if (i % 2 || j % 2)
				error = twr_check_apart(buffers[j], buffers[i]);
	}
	return error;
}

/* Every rank learns every count first, so that all cut alike and any can pass a part on. */
static int run_uneven(struct twr_comm *comm, struct twr_work *work, const uint64_t *sent,
		      void *stream)
{
	uint64_t *rows = twr_call_scratch(comm, stream);
	struct twr_call_args gather = { sent, rows, comm->wire.layout.ranks, .type = TWR_U64,
					.collective = TWR_COLLECTIVE_ALL_GATHER };
	struct twr_work counts = twr_call_plan(comm, &gather);
	int error, later;

	counts.call = twr_call(TWR_COLLECTIVE_COUNTS, gather.count, gather.type, 0);
	work->plan.rows = rows;
	error = twr_call_execute(comm, &counts, stream);
	if (error && !twr_comm_check(comm))
		return error;
	/* After a failure too, to poison the output. */
	later = twr_call_execute(comm, work, stream);
	return error ? error : later;
}

int twr_all_to_all_uneven(struct twr_comm *comm, const void *in, size_t in_rows,
			  const uint64_t *sent, void *out, size_t out_rows, uint64_t *received,
			  size_t width, enum twr_type type, void *stream)
{
	int size = twr_check_elements(comm, width, type);
	int error = size < 0 ? size : check_rows("in_rows", in_rows, width);
	size_t row = width * size, counts = error ? 0 : comm->wire.layout.ranks * sizeof(*sent);
	const struct twr_buffer buffers[] = {
		{ "in", in, in_rows * row },
		{ "out", out, out_rows * row },
		{ "sent", sent, counts },
		{ "received", received, counts },
	};
	struct twr_need need = { TWR_COLLECTIVE_ALL_TO_ALL, row, .uneven = true };
	struct twr_work work = {
		.in = buffers[0].bytes ? in : twr_nothing,
		.out = buffers[1].bytes ? out : twr_nothing,
		.out_bytes = buffers[1].bytes,
		.call = twr_call(TWR_COLLECTIVE_UNEVEN, width, type, 0),
		.in_rows = in_rows,
		.out_rows = out_rows,
	};

	if (!error)
		error = check_rows("out_rows", out_rows, width);
	if (!error)
		error = check_uneven(comm, buffers, type, stream);
	if (!error)
		error = twr_call_enter(comm, stream);
	if (error)
		return error;
	work.received = received;
	need.packable = twr_is_packable(work.call, need.collective);
	work.schedule = twr_plan(comm->planner, &need, &work.plan);
	return twr_call_leave(comm, stream, run_uneven(comm, &work, sent, stream));
}
