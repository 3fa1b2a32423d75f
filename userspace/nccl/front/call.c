// SPDX-License-Identifier: MIT
/* Ranks that route differently would hang: any change here needs a new TWR_FRONT_VERSION. */
#include "call.h"

#include <twinrail.h>

#include "member.h"

/* The most bytes that we serve: of the buffer, or with a part for each rank, of the peers' parts. */
#define LIMIT (1U << 20)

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
static bool can_reduce(const struct twr_front_call *call, const struct twr_front_member *member)
{
	const struct type *type = &types[call->type];

	if (!type->reduced_as || (unsigned int)call->reduction >= TWR_NCCL_REDUCTIONS)
		return false;
	return !type->is_float || (!member->rounds_as_nccl && call->reduction != TWR_NCCL_MIN &&
				   call->reduction != TWR_NCCL_MAX);
}

bool twr_front_call_wins(const struct twr_front_call *call, const struct twr_front_member *member)
{
	int ranks = member->ranks;
	size_t most;

	if ((unsigned int)call->type >= TWR_NCCL_TYPES || !call->count)
		return false;
	most = LIMIT / types[call->type].size;
	switch (call->op) {
	case TWR_FRONT_ALL_REDUCE:
		return can_reduce(call, member) && call->count <= most;
	case TWR_FRONT_REDUCE_SCATTER:
		return can_reduce(call, member) && call->count <= most / (ranks - 1);
	case TWR_FRONT_ALL_GATHER:
	case TWR_FRONT_ALL_TO_ALL:
		return call->count <= most / (ranks - 1);
	case TWR_FRONT_BROADCAST:
		return call->rank >= 0 && call->rank < ranks && call->count <= most;
	default:
		return false;
	}
}

/* What is only moved goes as bytes, which may have any alignment. */
int twr_front_call_serve(const struct twr_front_call *c, struct twr_comm *comm)
{
	const struct type *type = &types[c->type];
	size_t bytes = c->count * type->size;

	switch (c->op) {
	case TWR_FRONT_ALL_GATHER:
		return twr_all_gather(comm, c->in, c->out, bytes, TWR_BYTES, c->stream);
	case TWR_FRONT_ALL_TO_ALL:
		return twr_all_to_all(comm, c->in, c->out, bytes, TWR_BYTES, c->stream);
	case TWR_FRONT_BROADCAST:
		return twr_broadcast(comm, c->in, c->out, bytes, TWR_BYTES, c->rank, c->stream);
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
