// SPDX-License-Identifier: MIT
/*
 * The CPU executor of schedules. One thread keeps a step of every lane in flight, and carries on
 * with whichever has been answered, so the wire has work while it reduces.
 */
#include <string.h>
#include <sys/param.h>

#include "base/wait.h"
#include "collective/core/communicator.h"
#include "collective/core/sum.h"
#include "watch.h"

struct lane {
	struct twr_step step; /* the one under way */
	uint64_t chunk;
	unsigned int stage;
	uint32_t awaited; /* the ranks whose signals have not come */
	unsigned int dissenter; /* with @dissent, the first signal that was for another call */
	uint64_t dissent;
};

struct run {
	struct twr_comm *comm;
	const struct twr_wire *wire;
	const struct twr_work *work;
	const struct twr_schedule *schedule;
	const struct twr_type_info *type;
	struct twr_plan plan;
	bool squeezes; /* in a packed call; otherwise it sends every slice as it is */
	uint32_t filled[TWR_MAX_CELLS]; /* the body of each packed put, by its first cell */
	uint32_t busy; /* the lanes that have a step under way */
	uint32_t voided; /* those whose first step was void; see fusion.h */
	struct lane lanes[TWR_MAX_LANES];
};

/* A move on one slice of its piece in a packed call, and on all of it in any other. */
struct task {
	const struct twr_move *move;
	const struct lane *lane;
	struct twr_step heard; /* the step whose puts it may read */
	uint64_t offset; /* of the piece, in its part */
	uint32_t skip, length;
};

static uint32_t task_bytes(const struct twr_plan *plan)
{
	return plan->packed ? TWR_SLICE_BYTES : plan->piece;
}

/* Where @rank's plain bytes are kept, if they travel tagged or packed. */
static char *plain(const struct run *run, uint32_t rank)
{
	return run->comm->plain + (size_t)rank * task_bytes(&run->plan);
}

/* The plain bytes of @peer's term, or NULL if they are corrupt. */
static const char *take(const struct run *run, const struct task *task, uint32_t peer)
{
	const struct twr_plan *plan = &run->plan;
	bool flood = run->schedule->floods;
	struct twr_source source = twr_term_source(run->wire, flood, peer, task->move->take);
	const char *staged = (char *)run->comm->receive.address +
			     twr_take_offset(run->wire, plan, task->heard, flood, source.from,
					     plan->packed ? 0 : source.cell);

	if (plan->packed)
		return twr_unpack_slice(staged, run->schedule->cells * plan->piece,
					twr_entry_index(plan, source.cell, task->skip),
					plain(run, peer), task->length, task->heard.number);
	if (!plan->tagged)
		return staged;
	twr_untag_piece(plain(run, peer), staged, task->length);
	return plain(run, peer);
}

static char *send_cell(const struct run *run, const struct task *task, uint32_t cell)
{
	return (char *)run->comm->send.address +
	       twr_give_offset(run->wire, &run->plan, task->lane->step, cell);
}

static void give(struct run *run, const struct task *task, const char *result)
{
	const struct twr_plan *plan = &run->plan;
	uint32_t cell = task->move->give, step = task->lane->step.number;

	if (plan->packed) {
		struct twr_cargo cargo = twr_cargo_of(run->schedule, task->lane->stage, cell);

		twr_pack_slice(send_cell(run, task, cargo.from), &run->filled[cargo.from],
			       twr_entry_index(plan, cargo.to + cell - cargo.from, task->skip),
			       result, task->length, step, run->squeezes);
	} else if (plan->tagged) {
		twr_tag_piece(plan, twr_tag(step), send_cell(run, task, cell), result,
			      task->length);
	} else if (result != send_cell(run, task, cell)) {
		memcpy(send_cell(run, task, cell), result, task->length);
	}
}

static int refuse_corrupt(const struct run *run, uint32_t peer)
{
	uint32_t from = twr_term_source(run->wire, false, peer, 0).from;
	struct twr_failure failure = { twr_reason(TWR_CAUSE_CORRUPT, run->wire->rank, from, 0),
				       .call = run->work->call };

	return twr_comm_fail(run->comm, &failure);
}

static int do_task(struct run *run, const struct task *task)
{
	const struct twr_plan *plan = &run->plan;
	const struct twr_move *move = task->move;
	uint32_t ranks = run->wire->layout.ranks, rank = run->wire->rank;
	uint64_t offset = task->offset + task->skip;
	const char *terms[TWR_MAX_RANKS];
	char *out = run->work->out, *sum;
	unsigned int count = 0;

	if (move->flags & (TWR_MOVE_TO_OUT | TWR_MOVE_FROM_OUT))
		out += twr_block_out(plan, ranks, move->block) + offset;
	for (uint32_t left = move->terms; !count || left; left &= left - 1, count++) {
		uint32_t from = __builtin_ctz(left);

		if (from != rank)
			terms[count] = take(run, task, from);
		else if (move->flags & TWR_MOVE_FROM_OUT)
			terms[count] = out;
		else
			terms[count] =
				run->work->in + twr_block_in(plan, ranks, move->block) + offset;
		if (!terms[count])
			return refuse_corrupt(run, from);
	}
	if (move->flags & TWR_MOVE_REDUCE) {
		sum = !(move->flags & TWR_MOVE_TO_SEND) ? out :
		      plan->tagged || plan->packed	? plain(run, rank) :
							  send_cell(run, task, move->give);
		twr_reduce(run->type, TWR_CALL_REDUCTION(run->work->call),
			   move->flags & TWR_MOVE_FINISH ? ranks : 1, sum, terms, count,
			   task->length);
		terms[0] = sum;
	}
	if (move->flags & TWR_MOVE_TO_SEND)
		give(run, task, terms[0]);
	if (move->flags & TWR_MOVE_TO_OUT && terms[0] != out)
		memcpy(out, terms[0], task->length);
	return 0;
}

/* Even an empty piece gets its tags. */
static int do_moves(struct run *run, const struct lane *lane, struct twr_step heard)
{
	const struct twr_stage *stage = &run->schedule->stages[lane->stage];
	const struct twr_plan *plan = &run->plan;
	int error = 0;

	if (plan->packed)
		memset(run->filled, 0, sizeof(run->filled));
	for (unsigned int i = stage[0].moves; i < stage[1].moves; i++) {
		const struct twr_move *move = &run->schedule->moves[i];
		struct twr_piece piece =
			twr_block_piece(plan, run->wire->layout.ranks, lane->chunk, move->block);
		struct task task = { move, lane, heard, .offset = piece.offset };

		for (; !error && task.skip < MAX(piece.length, plan->tagged);
		     task.skip += task_bytes(plan)) {
			task.length = MIN(piece.length - task.skip, task_bytes(plan));
			error = do_task(run, &task);
		}
	}
	return error;
}

static void pack_request(const struct run *run, uint32_t lane, struct twr_request *request,
			 struct twr_cargo cargo)
{
	struct twr_savings *savings = &run->comm->counters.savings[lane];
	struct twr_savings *shown = twr_shown_savings(run->comm->timeline, lane);

	savings->plain += request->length;
	twr_pack_request(request, &run->plan, cargo, run->filled[cargo.from]);
	savings->wire += request->length;
	__atomic_store_n(&shown->plain, savings->plain, __ATOMIC_RELAXED);
	__atomic_store_n(&shown->wire, savings->wire, __ATOMIC_RELAXED);
}

static int ring(const struct run *run, struct lane *lane)
{
	const struct twr_schedule *schedule = run->schedule;
	const struct twr_stage *stage = &schedule->stages[lane->stage];
	struct twr_request requests[2 * TWR_MAX_RANKS];
	unsigned int count = 0;

	for (unsigned int i = stage[0].orders; i < stage[1].orders; i++, count++) {
		requests[count] =
			twr_order_request(run->wire, &run->plan, schedule, lane->step, lane->chunk,
					  run->work->call, schedule->orders[i]);
		if (run->plan.packed)
			pack_request(run, lane->step.lane, &requests[count],
				     schedule->cargoes[schedule->orders[i].cargo]);
	}
	lane->awaited = twr_step_awaited(run->wire, schedule->floods);
	return twr_watch_put(run->comm, run->work->call, lane->step.lane, requests, count);
}

static int begin_chunk(struct run *run, struct lane *lane)
{
	if (lane->chunk >= run->plan.chunks) {
		run->busy &= ~(1U << lane->step.lane);
		return 0;
	}
	lane->stage = 0;
	return do_moves(run, lane, lane->step) ?: ring(run, lane);
}

static int end_step(struct run *run, struct lane *lane)
{
	struct twr_counters *counters = &run->comm->counters;
	struct twr_step heard = lane->step;
	int error;

	lane->step = twr_step_next(heard, run->schedule->floods);
	counters->steps[heard.lane] = lane->step.number;
	counters->floods[heard.lane] = lane->step.floods;
	if (run->voided >> heard.lane & 1) {
		run->busy &= ~(1U << heard.lane);
		return 0;
	}
	lane->stage++;
	error = do_moves(run, lane, heard);
	if (error)
		return error;
	if (lane->stage < run->schedule->steps)
		return ring(run, lane);
	lane->chunk += run->plan.lanes;
	return begin_chunk(run, lane);
}

/*
 * On a mesh, calls are compared only once all have come, so that no peer is still in an earlier
 * call. Elsewhere a rank that disagrees may be what keeps the others from coming.
 */
static int listen(struct run *run, struct lane *lane)
{
	const struct twr_wire *wire = run->wire;
	uint64_t call = run->work->call;

	for (uint32_t left = lane->awaited; left; left &= left - 1) {
		uint32_t from = __builtin_ctz(left);
		struct twr_step step = twr_step_heard(wire, lane->step, from);
		struct twr_watch watch = {
			.peer = twr_peer_rank(wire->rank,
					      wire->via[twr_peer_index(wire->rank, from)]),
			.offset = twr_signal_offset(step, from),
			.value = twr_signal_value(step.number, call),
			.mask = TWR_STEP_MASK,
			.call = call,
		};
		int come = twr_watch_look(run->comm, &watch);

		if (come < 0)
			return come;
		lane->awaited &= ~((uint32_t)come << from);
		if (!come || watch.seen == watch.value)
			continue;
		if (twr_voids_step(&run->work->fusion, call, run->plan.lanes, watch.seen)) {
			run->voided |= 1U << lane->step.lane;
		} else if (!lane->dissent) {
			lane->dissenter = from;
			lane->dissent = watch.seen;
		}
	}
	if (lane->dissent && (!lane->awaited || wire->layout.flood_capacity))
		return twr_watch_disagree(run->comm, call, lane->dissenter, lane->dissent);
	return 0;
}

/* In a flood, the nearest rank that is missing holds up those behind it. */
static unsigned int latest(const struct run *run)
{
	uint32_t awaited = run->lanes[__builtin_ctz(run->busy)].awaited;
	unsigned int nearest = __builtin_ctz(awaited);

	for (; awaited; awaited &= awaited - 1)
		if (run->wire->hops[__builtin_ctz(awaited)] < run->wire->hops[nearest])
			nearest = __builtin_ctz(awaited);
	return nearest;
}

static int run_lanes(struct run *run)
{
	const struct twr_counters *counters = &run->comm->counters;
	const struct twr_backoff fresh = { .timeout_ms = run->comm->timeout_ms };
	struct twr_backoff backoff = fresh;
	uint32_t first = run->work->fusion.lane, end = first + run->plan.lanes;
	int error = 0;

	run->busy = (1U << end) - (1U << first);
	run->voided = 0;
	for (uint32_t i = first; !error && i < end; i++) {
		run->lanes[i] = (struct lane){ { i, counters->steps[i], counters->floods[i] },
					       .chunk = i - first };
		error = begin_chunk(run, &run->lanes[i]);
	}
	while (!error && run->busy) {
		bool idle = true;

		for (uint32_t left = run->busy; !error && left; left &= left - 1) {
			struct lane *lane = &run->lanes[__builtin_ctz(left)];

			error = listen(run, lane);
			if (!error && !lane->awaited) {
				error = end_step(run, lane);
				idle = false;
			}
		}
		if (!idle)
			backoff = fresh;
		else if (!error && !twr_backoff_pause(&backoff))
			error = twr_watch_late(run->comm, run->work->call, latest(run));
	}
	for (uint32_t i = first; !error && i < end; i++)
		error = twr_watch_sent(run->comm, run->work->call, i);
	return error;
}

static int settle(struct run *run)
{
	const struct twr_work *work = run->work;
	uint32_t ranks = run->wire->layout.ranks;
	struct twr_failure failure = { .call = work->call };
	uint64_t largest;

	failure.reason =
		twr_judge_rows(run->wire, &run->plan, work->in_rows, work->out_rows, &largest);
	if (failure.reason)
		return twr_comm_fail(run->comm, &failure);
	twr_plan_settle(&run->plan, largest * run->plan.bytes);
	for (uint32_t from = 0; from < ranks; from++)
		work->received[from] = run->plan.rows[from * ranks + run->wire->rank];
	return 0;
}

static void poison(const struct run *run)
{
	const struct twr_work *work = run->work;
	uint32_t ranks = run->wire->layout.ranks;

	twr_poison(run->type, work->out, work->out_bytes);
	for (uint32_t rank = 0; work->fusion.gathers && rank < ranks; rank++)
		twr_poison(run->type, work->out + work->fusion.parts[rank].out,
			   work->fusion.parts[rank].bytes);
	if (run->plan.rows)
		memset(work->received, 0, ranks * sizeof(*work->received));
}

int twr_host_run(struct twr_comm *comm, const struct twr_work *work)
{
	const struct twr_fusion *fusion = &work->fusion;
	struct run run; /* the lanes are set as they start, since a small call needs one */
	int error = twr_comm_check(comm);

	if (twr_is_skipped(fusion))
		return error;
	if (fusion->role == TWR_ROLE_VOTE)
		fusion->ballots[comm->wire.rank] = fusion->ballot;
	run.comm = comm;
	run.wire = &comm->wire;
	run.work = work;
	run.schedule = work->schedule;
	run.type = twr_type_info(TWR_CALL_TYPE(work->call));
	run.plan = work->plan;
	run.plan.parts = twr_fused_parts(fusion);
	/* The plan is the same for any executor, and may have been made with GPUs in mind. */
	run.squeezes = comm->planner->packing == TWR_PACK_ALWAYS ||
		       comm->planner->model.link_mbit_s < TWR_CPU_PACK_MBIT_S;
	do {
		if (!fusion->lane)
			twr_span_open(&comm->counters.span, comm->timeline, work->call);
		if (!error && run.plan.rows)
			error = settle(&run);
		if (!error)
			error = run_lanes(&run);
		comm->counters.span.end_ns = twr_monotonic_ns();
	} while (!error && run.voided && fusion->role != TWR_ROLE_OFFER);
	for (uint32_t lane = 0; fusion->role == TWR_ROLE_OFFER && lane < run.plan.lanes; lane++)
		fusion->ballots[lane] = error || run.voided ? 0 : fusion->ballot;
	if (error)
		poison(&run);
	return error;
}
