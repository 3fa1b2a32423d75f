// SPDX-License-Identifier: MIT
/* Ranks that route differently would hang: any change here needs a new TWR_FRONT_VERSION. */
#include "call.h"

#include <twinrail.h>

#include "real.h"

/* The most bytes that we serve: of the buffer, and from all peers. See docs/nccl-front.md. */
#define ALL_REDUCE_LIMIT (1U << 20)
#define ALL_GATHER_LIMIT (1U << 20)

static const struct type {
	unsigned int size;
	enum twr_type summed_as; /* or zero */
} types[TWR_NCCL_TYPES] = {
	[TWR_NCCL_I8] = { 1, 0 },	 [TWR_NCCL_U8] = { 1, 0 },
	[TWR_NCCL_I32] = { 4, 0 },	 [TWR_NCCL_U32] = { 4, 0 },
	[TWR_NCCL_I64] = { 8, 0 },	 [TWR_NCCL_U64] = { 8, 0 },
	[TWR_NCCL_F16] = { 2, TWR_F16 }, [TWR_NCCL_F32] = { 4, TWR_F32 },
	[TWR_NCCL_F64] = { 8, 0 },	 [TWR_NCCL_BF16] = { 2, TWR_BF16 },
	[TWR_NCCL_F8_E4M3] = { 1, 0 },	 [TWR_NCCL_F8_E5M2] = { 1, 0 },
};

bool twr_front_call_wins(const struct twr_front_call *call, int ranks)
{
	const struct type *type;

	if ((unsigned int)call->type >= TWR_NCCL_TYPES || !call->count)
		return false;
	type = &types[call->type];
	/* The library moves pairs of bytes, and one rank's buffer of single bytes may be odd. */
	if (call->op == TWR_FRONT_ALL_GATHER)
		return type->size > 1 && call->count <= ALL_GATHER_LIMIT / type->size / (ranks - 1);
	return call->op == TWR_FRONT_ALL_REDUCE && call->reduction == TWR_NCCL_SUM &&
	       type->summed_as && call->count <= ALL_REDUCE_LIMIT / type->size;
}

int twr_front_call_serve(const struct twr_front_call *call, struct twr_comm *comm)
{
	const struct type *type = &types[call->type];

	if (call->op == TWR_FRONT_ALL_GATHER)
		return twr_all_gather(comm, call->in, call->out, call->count * type->size / 2,
				      TWR_BF16, call->stream);
	return twr_all_reduce(comm, call->in, call->out, call->count, type->summed_as, TWR_SUM,
			      call->stream);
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
