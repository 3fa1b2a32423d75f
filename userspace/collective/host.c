// SPDX-License-Identifier: MIT
/*
 * The CPU executor. One thread keeps a step of every lane in flight: it waits for the oldest,
 * uses what came, and at once starts that lane's next, so the wire has work while it sums.
 */
#include <errno.h>
#include <string.h>

#include "communicator.h"
#include "sum.h"
#include "watch.h"

struct run {
	struct twr_comm *comm;
	const struct twr_work *work;
	const struct twr_plan *plan;
	const struct twr_type_info *type;
	const struct schedule *schedule;
};

static struct twr_step step_of(const struct run *run, uint64_t chunk)
{
	uint32_t lane = chunk % run->plan->lanes;

	return (struct twr_step){ lane, run->comm->steps[lane] };
}

static char *send_piece(const struct run *run, struct twr_step step, uint32_t index)
{
	return (char *)run->comm->send.address +
	       twr_send_offset(&run->comm->wire.layout, step, index);
}

static const char *received_piece(const struct run *run, struct twr_step step, uint32_t index)
{
	return (char *)run->comm->receive.address +
	       twr_receive_offset(&run->comm->wire.layout, step, index);
}

static int ring(const struct run *run, struct twr_step step, const struct twr_request *requests)
{
	struct twr_comm *comm = run->comm;
	unsigned int peers = twr_comm_peers(comm);
	int error = twr_put(comm->ring, step.lane, requests, peers);

	if (error == -EAGAIN) {
		/* The peers have those puts already; only their acknowledgements are late. */
		error = twr_ring_flush(comm->ring, step.lane, peers, comm->timeout_ms);
		if (!error)
			error = twr_put(comm->ring, step.lane, requests, peers);
	}
	return error ? twr_watch_blame(comm, run->work->call, error) : 0;
}

/* Sends the slot's first piece to every peer. */
static int share(const struct run *run, struct twr_step step, uint32_t length)
{
	struct twr_request requests[TWR_MAX_RANKS - 1];

	for (uint32_t i = 0; i < twr_comm_peers(run->comm); i++)
		requests[i] =
			twr_step_request(&run->comm->wire, step, run->work->call, i, 0, length);
	return ring(run, step, requests);
}

static int arrive(const struct run *run, struct twr_step step)
{
	int error = twr_watch_step(run->comm, step, run->work->call);

	if (!error)
		run->comm->steps[step.lane]++;
	return error;
}

static void sum(const struct run *run, struct twr_step step, struct twr_piece piece, char *to)
{
	const struct twr_wire *wire = &run->comm->wire;
	const char *terms[TWR_MAX_RANKS];

	terms[wire->rank] = run->work->in + piece.offset;
	for (uint32_t i = 0; i < twr_comm_peers(run->comm); i++)
		terms[twr_peer_rank(wire->rank, i)] = received_piece(run, step, i);
	twr_sum(run->type, to, terms, wire->layout.ranks, piece.length);
}

static int send_whole(const struct run *run, uint64_t chunk)
{
	struct twr_piece piece = twr_plan_piece(run->plan, chunk, 0);
	struct twr_step step = step_of(run, chunk);

	memcpy(send_piece(run, step, 0), run->work->in + piece.offset, piece.length);
	return share(run, step, piece.length);
}

static int sum_whole(const struct run *run, uint64_t chunk)
{
	struct twr_piece piece = twr_plan_piece(run->plan, chunk, 0);
	struct twr_step step = step_of(run, chunk);
	int error = arrive(run, step);

	if (!error)
		sum(run, step, piece, run->work->out + piece.offset);
	return error;
}

static int keep_whole(const struct run *run, uint64_t chunk)
{
	struct twr_piece piece = twr_plan_piece(run->plan, chunk, 0);
	struct twr_step step = step_of(run, chunk);
	uint32_t rank = run->comm->wire.rank;
	char *out = run->work->out + piece.offset;
	int error;

	/* In place, these are the same bytes. */
	memmove(out + rank * run->plan->bytes, run->work->in + piece.offset, piece.length);
	error = arrive(run, step);
	for (uint32_t i = 0; !error && i < twr_comm_peers(run->comm); i++)
		memcpy(out + twr_peer_rank(rank, i) * run->plan->bytes,
		       received_piece(run, step, i), piece.length);
	return error;
}

static int scatter(const struct run *run, uint64_t chunk)
{
	const struct twr_wire *wire = &run->comm->wire;
	struct twr_request requests[TWR_MAX_RANKS - 1];
	struct twr_step step = step_of(run, chunk);

	for (uint32_t i = 0; i < twr_comm_peers(run->comm); i++) {
		struct twr_piece piece =
			twr_plan_piece(run->plan, chunk, twr_peer_rank(wire->rank, i));

		memcpy(send_piece(run, step, i), run->work->in + piece.offset, piece.length);
		requests[i] = twr_step_request(wire, step, run->work->call, i, i, piece.length);
	}
	return ring(run, step, requests);
}

static int sum_and_share(const struct run *run, uint64_t chunk)
{
	struct twr_piece piece = twr_plan_piece(run->plan, chunk, run->comm->wire.rank);
	struct twr_step step = step_of(run, chunk), next = { step.lane, step.number + 1 };
	int error = arrive(run, step);

	if (error)
		return error;
	sum(run, step, piece, send_piece(run, next, 0));
	error = share(run, next, piece.length);
	memcpy(run->work->out + piece.offset, send_piece(run, next, 0), piece.length);
	return error;
}

static int gather(const struct run *run, uint64_t chunk)
{
	struct twr_step step = step_of(run, chunk);
	int error = arrive(run, step);

	for (uint32_t i = 0; !error && i < twr_comm_peers(run->comm); i++) {
		struct twr_piece piece =
			twr_plan_piece(run->plan, chunk, twr_peer_rank(run->comm->wire.rank, i));

		memcpy(run->work->out + piece.offset, received_piece(run, step, i), piece.length);
	}
	return error;
}

/* What happens to a chunk: @start begins its first step, and each of @then ends one. */
struct schedule {
	int (*start)(const struct run *run, uint64_t chunk);
	int (*then[2])(const struct run *run, uint64_t chunk);
	unsigned int steps;
};

static const struct schedule all_gather = { send_whole, { keep_whole }, 1 };
static const struct schedule all_reduce[] = {
	[TWR_ALGO_ONESHOT] = { send_whole, { sum_whole }, 1 },
	[TWR_ALGO_TWOSHOT] = { scatter, { sum_and_share, gather }, 2 },
	[TWR_ALGO_STAGED] = { send_whole, { sum_whole }, 1 },
};

/* Ends step @n of the chunks that the lanes hold, from @first on. */
static int advance(const struct run *run, uint64_t first, unsigned int n)
{
	const struct schedule *schedule = run->schedule;
	uint64_t lanes = run->plan->lanes, chunks = run->plan->chunks;
	int error = 0;

	for (uint64_t chunk = first; !error && chunk < first + lanes && chunk < chunks; chunk++) {
		error = schedule->then[n](run, chunk);
		if (!error && n + 1 == schedule->steps && chunk + lanes < chunks)
			error = schedule->start(run, chunk + lanes);
	}
	return error;
}

static int run_schedule(const struct run *run)
{
	const struct schedule *schedule = run->schedule;
	int error = 0;

	for (uint64_t chunk = 0; !error && chunk < run->plan->lanes; chunk++)
		error = schedule->start(run, chunk);
	for (uint64_t first = 0; !error && first < run->plan->chunks; first += run->plan->lanes)
		for (unsigned int n = 0; !error && n < schedule->steps; n++)
			error = advance(run, first, n);
	return error;
}

int twr_host_run(struct twr_comm *comm, const struct twr_work *work)
{
	bool gathers = TWR_CALL_COLLECTIVE(work->call) == TWR_COLLECTIVE_ALL_GATHER;
	struct run run = {
		.comm = comm,
		.work = work,
		.plan = &work->plan,
		.type = twr_type_info(TWR_CALL_TYPE(work->call)),
		.schedule = gathers ? &all_gather : &all_reduce[work->plan.algo],
	};
	int error = twr_comm_check(comm);

	if (!error)
		error = run_schedule(&run);
	if (error)
		twr_poison(run.type, work->out, work->out_bytes);
	return error;
}
