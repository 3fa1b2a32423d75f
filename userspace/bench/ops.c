// SPDX-License-Identifier: MIT
#include "bench/ops.h"

#include "bench/stats.h"

const struct twr_op_info twr_ops[TWR_BENCH_OPS] = {
	[TWR_BENCH_OP_ALL_REDUCE] = { "all-reduce", TWR_COLLECTIVE_ALL_REDUCE, false },
	[TWR_BENCH_OP_ALL_GATHER] = { "all-gather", TWR_COLLECTIVE_ALL_GATHER, true },
	[TWR_BENCH_OP_REDUCE_SCATTER] = { "reduce-scatter", TWR_COLLECTIVE_REDUCE_SCATTER, true },
	[TWR_BENCH_OP_BROADCAST] = { "broadcast", TWR_COLLECTIVE_BROADCAST, false },
	[TWR_BENCH_OP_ALL_TO_ALL] = { "all-to-all", TWR_COLLECTIVE_ALL_TO_ALL, true },
	[TWR_BENCH_OP_SEND_RECEIVE] = { "send and receive", TWR_COLLECTIVE_MESSAGE, false },
	[TWR_BENCH_OP_BARRIER] = { "barrier", TWR_COLLECTIVE_BARRIER, false },
};

double twr_op_bus_mbit_s(enum twr_bench_op op, uint64_t bytes, int ranks, double us)
{
	if (op == TWR_BENCH_OP_ALL_REDUCE)
		return twr_bus_mbit_s(bytes, ranks, us);
	return twr_ops[op].has_parts ? twr_bus_mbit_s(bytes, ranks, us) / 2 :
				       twr_mbit_s((double)bytes, us);
}

int twr_op_call(struct twr_comm *comm, const struct twr_batch *batch, unsigned int call,
		void *stream)
{
	char *in = batch->in + call * batch->stride, *out = batch->out + call * batch->stride;
	struct twr_parcel send = { in, batch->count, batch->type, (int)batch->peer };
	struct twr_parcel receive = { out, batch->count, batch->type, (int)batch->peer };
	size_t part = batch->count / batch->ranks;

	switch (batch->op) {
	case TWR_BENCH_OP_ALL_REDUCE:
		return twr_all_reduce(comm, in, out, batch->count, batch->type, TWR_SUM, stream);
	case TWR_BENCH_OP_ALL_GATHER:
		return twr_all_gather(comm, in, out, part, batch->type, stream);
	case TWR_BENCH_OP_REDUCE_SCATTER:
		return twr_reduce_scatter(comm, in, out, part, batch->type, TWR_SUM, stream);
	case TWR_BENCH_OP_BROADCAST:
		return twr_broadcast(comm, in, out, batch->count, batch->type, 0, stream);
	case TWR_BENCH_OP_ALL_TO_ALL:
		return twr_all_to_all(comm, in, out, part, batch->type, stream);
	case TWR_BENCH_OP_SEND_RECEIVE:
		return twr_send_receive(comm, &send, 1, &receive, 1, stream);
	default:
		return twr_barrier(comm, stream);
	}
}
