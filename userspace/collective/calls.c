// SPDX-License-Identifier: MIT
/* The calls: checks their arguments, plans them, and hands them to an executor. */
#include <errno.h>

#include "communicator.h"
#include "cuda/executor.h"
#include "cuda/memory.h"
#include "lib/error.h"
#include "lib/job.h"
#include "sum.h"

static int check_buffer(const char *name, const void *buffer, size_t bytes,
			const struct twr_type_info *type, const void *stream)
{
	if (!buffer)
		return twr_fail(-EINVAL, "%s is NULL", name);
	if ((uintptr_t)buffer % type->size)
		return twr_fail(-EINVAL, "%s (%p) is not aligned to the %u bytes of %s", name,
				buffer, type->size, type->name);
	if ((uintptr_t)buffer > UINTPTR_MAX - bytes)
		return twr_fail(-EOVERFLOW, "%s (%p) runs past the end of memory", name, buffer);
	if (stream == TWR_HOST && twr_cuda_is_device_pointer(buffer))
		return twr_fail(
			-EINVAL,
			"%s is device memory (cudaMalloc), which TWR_HOST cannot reach; pass a stream",
			name);
	return 0;
}

/* @in_place is the one place in @out where @in may be. */
static int check_buffers(const struct twr_work *work, size_t in_place, const void *stream)
{
	const struct twr_type_info *type = twr_type_info(TWR_CALL_TYPE(work->call));
	uintptr_t in = (uintptr_t)work->in, out = (uintptr_t)work->out;
	int error = check_buffer("out", work->out, work->out_bytes, type, stream);

	if (error || in == out + in_place)
		return error;
	error = check_buffer("in", work->in, work->plan.bytes, type, stream);
	if (!error && in < out + work->out_bytes && out < in + work->plan.bytes)
		return twr_fail(-EINVAL, "in and out overlap, but not as a call in place does");
	return error;
}

/* Returns the bytes of one element. */
static int check_elements(const struct twr_comm *comm, size_t count, enum twr_type type)
{
	const struct twr_type_info *info = twr_type_info(type);

	if (!comm)
		return twr_fail(-EINVAL, "the communicator is NULL");
	if (!info)
		return twr_fail(-EINVAL, "unknown type %d; use TWR_BF16, TWR_F16 or TWR_F32", type);
	if (count > TWR_MAX_COUNT)
		return twr_fail(-EOVERFLOW, "count %zu is too large; it must be below 2^%d", count,
				TWR_COUNT_BITS);
	return (int)info->size;
}

static int run_on_host(struct twr_comm *comm, const struct twr_work *work)
{
	int error;

	if (comm->gpu)
		twr_gpu_lend_lanes(comm);
	error = twr_host_run(comm, work);
	if (comm->gpu)
		twr_gpu_return_lanes(comm);
	return error ? twr_comm_check(comm) : 0;
}

static int run(struct twr_comm *comm, struct twr_work *work, size_t in_place, void *stream)
{
	/* An empty call may have NULL buffers, which even an empty memcpy() must not get. */
	static _Alignas(16) char nothing[1];
	int error = work->out_bytes ? check_buffers(work, in_place, stream) : 0;

	if (error)
		return error;
	if (!work->out_bytes)
		work->in = work->out = nothing;
	if (stream != TWR_HOST && !comm->gpu)
		return twr_fail(-ENODEV, "the communicator takes only TWR_HOST, not a stream: %s",
				comm->no_gpu);
	/* The acquire and the release hand the communicator from one calling thread to the next. */
	if (__atomic_exchange_n(&comm->calling, true, __ATOMIC_ACQUIRE))
		return twr_fail(-EBUSY, "another thread is in a call on this communicator");
	error = stream == TWR_HOST ? run_on_host(comm, work) : twr_gpu_run(comm, work, stream);
	__atomic_store_n(&comm->calling, false, __ATOMIC_RELEASE);
	if (!error)
		twr_job_count(TWR_CALLS_NATIVE);
	return error;
}

int twr_all_reduce(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, enum twr_reduction reduction, void *stream)
{
	struct twr_work work = { .in = in, .out = out };
	int size = check_elements(comm, count, type);

	if (size < 0)
		return size;
	if (reduction != TWR_SUM)
		return twr_fail(-EINVAL, "unknown reduction %d; use TWR_SUM", reduction);
	work.out_bytes = count * size;
	work.call = twr_call(TWR_COLLECTIVE_ALL_REDUCE, count, type, reduction);
	work.plan = twr_plan_all_reduce(&comm->wire.layout, comm->algo, work.out_bytes);
	return run(comm, &work, 0, stream);
}

int twr_all_gather(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, void *stream)
{
	struct twr_work work = { .in = in, .out = out };
	int size = check_elements(comm, count, type);

	if (size < 0)
		return size;
	work.out_bytes = count * size * comm->wire.layout.ranks;
	work.call = twr_call(TWR_COLLECTIVE_ALL_GATHER, count, type, 0);
	work.plan = twr_plan_all_gather(&comm->wire.layout, count * size);
	return run(comm, &work, count * size * comm->wire.rank, stream);
}

int twr_comm_round_trip(struct twr_comm *comm, void *stream)
{
	struct twr_work work = {
		.call = twr_call(TWR_COLLECTIVE_ROUND_TRIP, 0, TWR_F32, 0),
		.plan = twr_plan_all_reduce(&comm->wire.layout, TWR_ALGO_ONESHOT, 0),
	};

	return run(comm, &work, 0, stream);
}
