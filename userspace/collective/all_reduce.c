// SPDX-License-Identifier: MIT
/* The calls: checks their arguments, plans them, and hands them to an executor. */
#include <errno.h>

#include "communicator.h"
#include "cuda/executor.h"
#include "cuda/memory.h"
#include "lib/error.h"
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

static int check_buffers(const void *in, const void *out, size_t bytes,
			 const struct twr_type_info *type, const void *stream)
{
	uintptr_t a = (uintptr_t)in, b = (uintptr_t)out;
	int error = check_buffer("in", in, bytes, type, stream);

	if (error || in == out)
		return error;
	error = check_buffer("out", out, bytes, type, stream);
	if (!error && (a < b ? b - a : a - b) < bytes)
		return twr_fail(-EINVAL, "in and out overlap; they must be the same or apart");
	return error;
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

static int run(struct twr_comm *comm, const void *in, void *out, size_t bytes, uint64_t call,
	       void *stream)
{
	/* An empty call may have NULL buffers, which even an empty memcpy() must not get. */
	static _Alignas(16) char nothing[1];
	struct twr_work work = {
		.in = bytes ? in : nothing,
		.out = bytes ? out : nothing,
		.call = call,
		.plan = twr_plan_all_reduce(&comm->wire.layout, comm->algo, bytes),
	};
	int error;

	if (stream != TWR_HOST && !comm->gpu)
		return twr_fail(-ENODEV, "the communicator takes only TWR_HOST, not a stream: %s",
				comm->no_gpu);
	/* The acquire and the release hand the communicator from one calling thread to the next. */
	if (__atomic_exchange_n(&comm->calling, true, __ATOMIC_ACQUIRE))
		return twr_fail(-EBUSY, "another thread is in a call on this communicator");
	error = stream == TWR_HOST ? run_on_host(comm, &work) : twr_gpu_run(comm, &work, stream);
	__atomic_store_n(&comm->calling, false, __ATOMIC_RELEASE);
	return error;
}

int twr_all_reduce(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, enum twr_reduction reduction, void *stream)
{
	const struct twr_type_info *info = twr_type_info(type);
	int error;

	if (!comm)
		return twr_fail(-EINVAL, "the communicator is NULL");
	if (!info)
		return twr_fail(-EINVAL, "unknown type %d; use TWR_BF16, TWR_F16 or TWR_F32", type);
	if (reduction != TWR_SUM)
		return twr_fail(-EINVAL, "unknown reduction %d; use TWR_SUM", reduction);
	if (count > TWR_MAX_COUNT)
		return twr_fail(-EOVERFLOW, "count %zu is too large; it must be below 2^%d", count,
				TWR_COUNT_BITS);
	error = count ? check_buffers(in, out, count * info->size, info, stream) : 0;
	if (error)
		return error;
	return run(comm, in, out, count * info->size,
		   twr_call(TWR_COLLECTIVE_ALL_REDUCE, count, type, reduction), stream);
}

int twr_comm_round_trip(struct twr_comm *comm, void *stream)
{
	return run(comm, NULL, NULL, 0, twr_call(TWR_COLLECTIVE_ROUND_TRIP, 0, TWR_F32, 0), stream);
}
