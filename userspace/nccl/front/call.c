// SPDX-License-Identifier: MIT
/* Ranks that route differently would hang: any change here needs a new TWR_FRONT_VERSION. */
#include "call.h"

#include <twinrail.h>

#include "base/memory.h"
#include "collective/core/comm.h"
#include "member.h"

/* No GPU that we run on holds a second buffer beside one of this size. */
#define TOO_MANY_BYTES (UINT64_C(1) << 36)

static const struct type {
	unsigned int size;
	enum twr_type reduced_as; /* or zero */
	bool is_float;
} types[TWR_NCCL_TYPES] = {
	[TWR_NCCL_I8] = { 1, TWR_I8, false },	[TWR_NCCL_U8] = { 1, TWR_U8, false },
	[TWR_NCCL_I32] = { 4, TWR_I32, false }, [TWR_NCCL_U32] = { 4, TWR_U32, false },
	[TWR_NCCL_I64] = { 8, TWR_I64, false }, [TWR_NCCL_U64] = { 8, TWR_U64, false },
	[TWR_NCCL_F16] = { 2, TWR_F16, true },	[TWR_NCCL_F32] = { 4, TWR_F32, true },
	[TWR_NCCL_F64] = { 8, TWR_F64, true },	[TWR_NCCL_BF16] = { 2, TWR_BF16, true },
	[TWR_NCCL_F8_E4M3] = { 1, 0, true },	[TWR_NCCL_F8_E5M2] = { 1, 0, true },
};

static const enum twr_reduction reductions[TWR_NCCL_REDUCTIONS] = {
	[TWR_NCCL_SUM] = TWR_SUM, [TWR_NCCL_PROD] = TWR_PROD, [TWR_NCCL_MAX] = TWR_MAX,
	[TWR_NCCL_MIN] = TWR_MIN, [TWR_NCCL_AVG] = TWR_AVG,
};

/* NCCL's minimum and maximum pass a NaN by, and ours keep it. */
static bool can_reduce(const struct twr_front_call *call)
{
	const struct type *type = &types[call->type];

	if (!type->reduced_as || (unsigned int)call->reduction >= TWR_NCCL_REDUCTIONS)
		return false;
	return !type->is_float ||
	       (call->reduction != TWR_NCCL_MIN && call->reduction != TWR_NCCL_MAX);
}

bool twr_front_call_wins(const struct twr_front_call *call, const struct twr_front_member *member)
{
	if ((unsigned int)call->type >= TWR_NCCL_TYPES ||
	    call->count >= TOO_MANY_BYTES / types[call->type].size || call->rank < 0 ||
	    call->rank >= member->ranks)
		return false;
	switch (call->op) {
	case TWR_FRONT_ALL_REDUCE:
	case TWR_FRONT_REDUCE:
	case TWR_FRONT_REDUCE_SCATTER:
		return can_reduce(call);
	case TWR_FRONT_ALL_GATHER:
	case TWR_FRONT_ALL_TO_ALL:
	case TWR_FRONT_BROADCAST:
		return true;
	default:
		return false;
	}
}

static bool has_root(const struct twr_front_call *call)
{
	return call->op == TWR_FRONT_BROADCAST || call->op == TWR_FRONT_REDUCE;
}

size_t twr_front_run_length(const struct twr_front_call *calls, size_t count,
			    const struct twr_front_member *member)
{
	const struct twr_front_call *next = calls + 1;

	while (has_root(calls) && next < calls + count && next->op == calls->op &&
	       next->comm == calls->comm && next->stream == calls->stream &&
	       next->type == calls->type && next->reduction == calls->reduction &&
	       next->rank > next[-1].rank && twr_front_call_wins(next, member))
		next++;
	return next - calls;
}

static int serve_rooted(const struct twr_front_call *calls, size_t count, struct twr_comm *comm)
{
	const struct type *type = &types[calls->type];
	struct twr_call_args run[TWR_MAX_RANKS];
	unsigned int length = 0;

	twr_for_each(c, calls, count) {
		if (c->count && c->op == TWR_FRONT_REDUCE)
			run[length++] =
				(struct twr_call_args){ c->in,
							c->out,
							c->count,
							type->reduced_as,
							reductions[c->reduction],
							c->rank,
							.collective = TWR_COLLECTIVE_REDUCE };
		else if (c->count)
			run[length++] = (struct twr_call_args){
				c->in,	   c->out,	    c->count * type->size,
				TWR_BYTES, .root = c->rank, .collective = TWR_COLLECTIVE_BROADCAST
			};
	}
	return twr_comm_rooted(comm, run, length, calls->stream);
}

/* What is only moved goes as bytes, which may have any alignment. NCCL drops an empty call too. */
int twr_front_call_serve(const struct twr_front_call *c, size_t count, struct twr_comm *comm)
{
	const struct type *type = &types[c->type];
	size_t bytes = c->count * type->size;

	if (has_root(c))
		return serve_rooted(c, count, comm);
	if (!bytes)
		return 0;
	switch (c->op) {
	case TWR_FRONT_ALL_GATHER:
		return twr_all_gather(comm, c->in, c->out, bytes, TWR_BYTES, c->stream);
	case TWR_FRONT_ALL_TO_ALL:
		return twr_all_to_all(comm, c->in, c->out, bytes, TWR_BYTES, c->stream);
	case TWR_FRONT_REDUCE_SCATTER:
		return twr_reduce_scatter(comm, c->in, c->out, c->count, type->reduced_as,
					  reductions[c->reduction], c->stream);
	default:
		return twr_all_reduce(comm, c->in, c->out, c->count, type->reduced_as,
				      reductions[c->reduction], c->stream);
	}
}

int twr_front_call_forward(const struct twr_front_call *c)
{
	switch (c->op) {
	case TWR_FRONT_ALL_GATHER:
		return TWR_REAL(ncclAllGather, c->in, c->out, c->count, c->type, c->comm,
				c->stream);
	case TWR_FRONT_ALL_REDUCE:
		return TWR_REAL(ncclAllReduce, c->in, c->out, c->count, c->type, c->reduction,
				c->comm, c->stream);
	case TWR_FRONT_ALL_TO_ALL:
		return TWR_REAL(ncclAlltoAll, c->in, c->out, c->count, c->type, c->comm, c->stream);
	case TWR_FRONT_BROADCAST:
		return TWR_REAL(ncclBroadcast, c->in, c->out, c->count, c->type, c->rank, c->comm,
				c->stream);
	case TWR_FRONT_GATHER:
		return TWR_REAL(ncclGather, c->in, c->out, c->count, c->type, c->rank, c->comm,
				c->stream);
	case TWR_FRONT_RECEIVE:
		return TWR_REAL(ncclRecv, c->out, c->count, c->type, c->rank, c->comm, c->stream);
	case TWR_FRONT_REDUCE:
		return TWR_REAL(ncclReduce, c->in, c->out, c->count, c->type, c->reduction, c->rank,
				c->comm, c->stream);
	case TWR_FRONT_REDUCE_SCATTER:
		return TWR_REAL(ncclReduceScatter, c->in, c->out, c->count, c->type, c->reduction,
				c->comm, c->stream);
	case TWR_FRONT_SCATTER:
		return TWR_REAL(ncclScatter, c->in, c->out, c->count, c->type, c->rank, c->comm,
				c->stream);
	case TWR_FRONT_SEND:
		return TWR_REAL(ncclSend, c->in, c->count, c->type, c->rank, c->comm, c->stream);
	case TWR_FRONT_DESTROY_REDUCTION:
		break;
	}
	return TWR_REAL(ncclRedOpDestroy, c->reduction, c->comm);
}
