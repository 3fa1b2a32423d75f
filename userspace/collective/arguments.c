// SPDX-License-Identifier: MIT
/* Checks of a call's arguments. Each refusal names the argument. */
#include <errno.h>

#include "base/error.h"
#include "base/fork.h"
#include "calls.h"
#include "gpu/memory.h"

_Alignas(16) char twr_nothing[1];

int twr_check_comm(const struct twr_comm *comm)
{
	if (!comm)
		return twr_fail(-EINVAL, "the communicator is NULL");
	if (comm->generation != twr_fork_generation)
		return twr_fail(
			-EPERM,
			"the communicator belongs to another process; create a new one after fork()");
	return 0;
}

int twr_check_elements(const struct twr_comm *comm, size_t count, enum twr_type type)
{
	const struct twr_type_info *info = twr_type_info(type);
	int error = twr_check_comm(comm);

	if (error)
		return error;
	if (!info)
		return twr_fail(-EINVAL, "unknown type %d; use one of enum twr_type", type);
	if (count > TWR_MAX_COUNT)
		return twr_fail(-EOVERFLOW, "count %zu is too large; it must be below 2^%d", count,
				TWR_COUNT_BITS);
	return (int)info->size;
}

int twr_check_rank(const struct twr_comm *comm, const char *name, int rank)
{
	if (rank < 0 || (unsigned int)rank > twr_comm_peers(comm))
		return twr_fail(-EINVAL, "%s is %d, but the ranks are 0 to %u", name, rank,
				twr_comm_peers(comm));
	return 0;
}

int twr_check_stream(const struct twr_comm *comm, const void *stream)
{
	if (stream != TWR_HOST && !comm->gpu)
		return twr_fail(-ENODEV, "the communicator takes only TWR_HOST, not a stream: %s",
				comm->no_gpu);
	return 0;
}

int twr_check_buffer(const struct twr_comm *comm, struct twr_buffer buffer, enum twr_type type,
		     const void *stream)
{
	const struct twr_type_info *info = twr_type_info(type);

	if (!buffer.bytes)
		return 0;
	if (!buffer.start)
		return twr_fail(-EINVAL, "%s is NULL", buffer.name);
	if ((uintptr_t)buffer.start & (info->size - 1))
		return twr_fail(-EINVAL, "%s (%p) is not aligned to the %u bytes of %s",
				buffer.name, buffer.start, info->size, info->name);
	if ((uintptr_t)buffer.start > UINTPTR_MAX - buffer.bytes)
		return twr_fail(-EOVERFLOW, "%s (%p) runs past the end of memory", buffer.name,
				buffer.start);
	if (stream == TWR_HOST && twr_cuda_is_device_pointer(buffer.start))
		return twr_fail(
			-EINVAL,
			"%s is device memory (cudaMalloc), which TWR_HOST cannot reach; pass a stream",
			buffer.name);
	/* The NCCL front must take whatever NCCL would, and every rank alike. */
	if (stream != TWR_HOST && comm->gpu && !comm->as_nccl &&
	    twr_cuda_is_unknown_pointer(buffer.start))
		return twr_fail(
			-EINVAL,
			"%s (%p) is ordinary host memory, but a stream was given; pass TWR_HOST, or memory from CUDA",
			buffer.name, buffer.start);
	return 0;
}

bool twr_overlap(struct twr_buffer a, struct twr_buffer b)
{
	uintptr_t first = (uintptr_t)a.start, second = (uintptr_t)b.start;

	return a.bytes && b.bytes && first < second + b.bytes && second < first + a.bytes;
}

int twr_check_apart(struct twr_buffer a, struct twr_buffer b)
{
	if (twr_overlap(a, b))
		return twr_fail(-EINVAL, "%s and %s overlap, in a way that the call does not allow",
				a.name, b.name);
	return 0;
}
