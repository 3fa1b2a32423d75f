// SPDX-License-Identifier: MIT
/* For each kind of call: how it is made, and what twinrail.h says that its buffers hold. */
#include "collective/core/comm.h"
#include "rank.h"
#include "reference.h"

const char *const kind_names[] = {
	[ALL_REDUCE] = "all-reduce",
	[ALL_GATHER] = "all-gather",
	[REDUCE_SCATTER] = "reduce-scatter",
	[BROADCAST] = "broadcast",
	[ALL_TO_ALL] = "all-to-all",
	[UNEVEN] = "uneven all-to-all",
	[BARRIER] = "barrier",
	[SEND] = "send",
	[RECEIVE] = "receive",
	[SHIFT] = "shift",
	[EXCHANGE] = "exchange",
	[IDLE] = "idle",
	[BROADCASTS] = "broadcasts",
	[REDUCES] = "reduces",
};

/* Up to @count rows, and often none, or a few. Each run has others. */
uint64_t uneven_rows(const struct rank *rank, const struct call *call, unsigned int from,
		     unsigned int to)
{
	uint32_t hash = ((rank->runs * 17 + from) * 17 + to + 1) * 2654435761U >> 8;
	uint64_t rows = hash / 4 % (call->count + 1);

	return hash % 4 ? rows >> (hash % 4 == 1 ? 5 : 0) : 0;
}

bool reduces(const struct call *call)
{
	return call->kind == ALL_REDUCE || call->kind == REDUCE_SCATTER || call->kind == REDUCES;
}

/* They are much alike, but for a root @peer other than 0, which has nothing. */
static size_t root_count(const struct call *call, unsigned int root)
{
	return root && root == call->peer ? 0 : call->count - root * (call->count / 37 + 1) / 2;
}

static size_t counts_before(const struct call *call, unsigned int root)
{
	size_t count = 0;

	while (root--)
		count += root_count(call, root);
	return count;
}

size_t in_count(const struct rank *rank, const struct call *call)
{
	switch (call->kind) {
	case REDUCE_SCATTER:
	case ALL_TO_ALL:
	case EXCHANGE:
		return call->count * rank->job->ranks;
	case UNEVEN:
		return call->count * rank->job->ranks * call->width;
	case BROADCASTS:
		return root_count(call, rank->number);
	case REDUCES:
		return counts_before(call, rank->job->ranks);
	default:
		return call->count;
	}
}

size_t out_count(const struct rank *rank, const struct call *call)
{
	if (call->kind == ALL_GATHER)
		return call->count * rank->job->ranks;
	if (call->kind == BROADCASTS)
		return counts_before(call, rank->job->ranks);
	if (call->kind == REDUCES)
		return root_count(call, rank->number);
	if (call->kind == SEND)
		return 0;
	return call->kind == REDUCE_SCATTER ? call->count : in_count(rank, call);
}

static unsigned int shifted(const struct rank *rank, unsigned int by)
{
	return (rank->number + by) % rank->job->ranks;
}

static unsigned int shifted_back(const struct rank *rank, unsigned int by)
{
	return shifted(rank, rank->job->ranks - by % rank->job->ranks);
}

static struct part uneven_part(const struct rank *rank, const struct call *call, unsigned int from)
{
	struct part part = { (int)from, 0,
			     uneven_rows(rank, call, from, rank->number) * call->width };

	for (unsigned int to = 0; to < rank->number; to++)
		part.first += uneven_rows(rank, call, from, to) * call->width;
	return part;
}

struct part out_part(const struct rank *rank, const struct call *call, unsigned int index)
{
	size_t own = rank->number * call->count, count = index ? 0 : call->count;

	switch (call->kind) {
	case ALL_REDUCE:
		return (struct part){ REDUCED, 0, count };
	case REDUCE_SCATTER:
		return (struct part){ REDUCED, own, count };
	case ALL_GATHER:
		return (struct part){ (int)index, 0, call->count };
	case ALL_TO_ALL:
	case EXCHANGE:
		return (struct part){ (int)index, own, call->count };
	case UNEVEN:
		return uneven_part(rank, call, index);
	case BROADCAST:
	case RECEIVE:
		return (struct part){ (int)call->peer, 0, count };
	case BROADCASTS:
		return (struct part){ (int)index, 0, root_count(call, index) };
	case REDUCES:
		return (struct part){ REDUCED, counts_before(call, rank->number),
				      index ? 0 : out_count(rank, call) };
	case SHIFT:
		return (struct part){ (int)shifted_back(rank, call->peer), 0, count };
	default:
		return (struct part){ 0 };
	}
}

static int send_receive(struct rank *rank, const struct call *call, char *arena, void *stream)
{
	unsigned int count = call->kind == EXCHANGE ? rank->job->ranks : call->kind == SHIFT;
	size_t bytes = call->count * type_size(call->type);
	struct twr_parcel sends[16], receives[16];

	for (unsigned int i = 0; i < count; i++) {
		sends[i] = (struct twr_parcel){ arena + call->in + i * bytes, call->count,
						call->type, (int)i };
		receives[i] = sends[i];
		receives[i].data = arena + call->out + i * bytes;
	}
	if (call->kind == SHIFT) {
		sends[0].peer = (int)shifted(rank, call->peer);
		receives[0].peer = (int)shifted_back(rank, call->peer);
	}
	return twr_send_receive(rank->comm, sends, count, receives, count, stream);
}

static int each_root(struct rank *rank, const struct call *call, char *arena, void *stream)
{
	struct twr_call_args calls[TWR_MAX_RANKS];
	unsigned int count = 0, cut = 0;
	int error = 0;

	for (unsigned int root = 0; root < rank->job->ranks; root++) {
		size_t place = counts_before(call, root) * type_size(call->type);
		struct twr_call_args *args = &calls[count];
		bool own = root == rank->number;

		*args = (struct twr_call_args){ own ? arena + call->in : NULL,
						arena + call->out + place,
						root_count(call, root),
						call->type,
						.root = (int)root,
						.collective = TWR_COLLECTIVE_BROADCAST };
		if (call->kind == REDUCES) {
			args->collective = TWR_COLLECTIVE_REDUCE;
			args->in = arena + call->in + place;
			args->out = own ? arena + call->out : NULL;
			args->reduction = call->reduction;
		}
		cut = root == call->cut ? count : cut;
		count += args->count != 0;
	}
	if (cut)
		error = twr_comm_rooted(rank->comm, calls, cut, stream);
	if (count > cut)
		error |= twr_comm_rooted(rank->comm, calls + cut, count - cut, stream);
	return error;
}

int make_call(struct rank *rank, const struct call *call, char *arena, void *stream)
{
	char *in = arena + call->in, *out = arena + call->out;
	uint64_t *counts = (uint64_t *)(arena + call->counts);
	size_t count = call->count, rows = count * rank->job->ranks;
	struct twr_comm *comm = rank->comm;
	int peer = (int)call->peer;

	switch (call->kind) {
	case ALL_REDUCE:
		return twr_all_reduce(comm, in, out, count, call->type, call->reduction, stream);
	case ALL_GATHER:
		return twr_all_gather(comm, in, out, count, call->type, stream);
	case REDUCE_SCATTER:
		return twr_reduce_scatter(comm, in, out, count, call->type, call->reduction,
					  stream);
	case BROADCAST:
		return twr_broadcast(comm, call->peer == rank->number ? in : NULL, out, count,
				     call->type, peer, stream);
	case ALL_TO_ALL:
		return twr_all_to_all(comm, in, out, count, call->type, stream);
	case UNEVEN:
		return twr_all_to_all_uneven(comm, in, call->no_in_rows ? 0 : rows, counts, out,
					     call->no_out_rows ? 0 : rows,
					     counts + rank->job->ranks, call->width, call->type,
					     stream);
	case BARRIER:
		return twr_barrier(comm, stream);
	case BROADCASTS:
	case REDUCES:
		return each_root(rank, call, arena, stream);
	case SEND:
		return twr_send_to(comm, in, count, call->type, peer, stream);
	case RECEIVE:
		return twr_receive_from(comm, out, count, call->type, peer, stream);
	default:
		return send_receive(rank, call, arena, stream);
	}
}
