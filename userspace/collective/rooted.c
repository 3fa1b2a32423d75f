// SPDX-License-Identifier: MIT
/* Runs of broadcasts or of reduces, which are fused as protocol/fusion.h describes. */
#include <sys/param.h>

#include "base/memory.h"
#include "calls.h"

/* Fusing a call on so few lanes would save less than a vote before it costs. */
#define FEW_LANES 4

struct run {
	struct twr_comm *comm;
	const struct twr_call_args *calls;
	unsigned int count;
	void *stream;
	int error;
	struct twr_work *singles; /* for each of the calls */
	struct twr_work *works; /* that wait to be executed together */
	unsigned int waiting;
};

static uint64_t bytes_of(const struct twr_call_args *call)
{
	return call->count * twr_type_info(call->type)->size;
}

static bool is_on_mesh(const struct run *run)
{
	return run->comm->planner->topology.cabling == TWR_CABLING_MESH;
}

/* Whether one call writes what another touches, so that they must run in their order. */
static bool is_chained(const struct run *run)
{
	bool chained = false;

	twr_for_each(writer, run->calls, run->count) {
		struct twr_buffer out = twr_call_output(run->comm, writer);

		twr_for_each(other, run->calls, run->count)
			chained |= other != writer &&
				   (twr_overlap(out, twr_call_input(run->comm, other)) ||
				    twr_overlap(out, twr_call_output(run->comm, other)));
	}
	return chained;
}

/* The buffer in which the fused call has a part for each root. */
static uintptr_t parted(const struct twr_call_args *call)
{
	return (uintptr_t)(call->collective == TWR_COLLECTIVE_REDUCE ? call->in : call->out);
}

static void place_parts(const struct run *run, struct twr_work *work)
{
	struct twr_fusion *fusion = &work->fusion;
	uintptr_t lowest = UINTPTR_MAX;

	twr_for_each(call, run->calls, run->count)
		lowest = MIN(lowest, parted(call));
	if (fusion->gathers)
		work->out = (char *)lowest;
	else
		work->in = (const char *)lowest;
	twr_for_each(call, run->calls, run->count) {
		struct twr_part *part = &fusion->parts[call->root];

		part->bytes = bytes_of(call);
		*(fusion->gathers ? &part->out : &part->in) = parted(call) - lowest;
		if (call->root != (int)run->comm->wire.rank)
			continue;
		if (fusion->gathers) {
			work->in = call->in;
		} else {
			work->out = call->out;
			work->out_bytes = part->bytes;
		}
	}
}

/* It is planned as an even call whose parts are all as long as the longest. Returns its time. */
static uint64_t plan_fused(const struct run *run, struct twr_work *work)
{
	const struct twr_call_args *first = run->calls;
	bool gathers = first->collective == TWR_COLLECTIVE_BROADCAST;
	struct twr_call_args even = { .collective = gathers ? TWR_COLLECTIVE_ALL_GATHER :
							      TWR_COLLECTIVE_REDUCE_SCATTER,
				      .type = first->type,
				      .reduction = first->reduction };
	uint64_t digest = 0;

	twr_for_each(call, run->calls, run->count) {
		even.count = MAX(even.count, call->count);
		digest = (digest + call->count * TWR_MAX_RANKS + call->root) * 0x9e3779b97f4a7c15;
	}
	*work = twr_call_plan(run->comm, &even);
	work->out_bytes = 0;
	work->fusion = (struct twr_fusion){ TWR_ROLE_FUSED, gathers, run->comm->wire.layout.ranks,
					    run->count,
					    .ballots = twr_call_scratch(run->comm, run->stream) };
	if (is_on_mesh(run)) {
		work->plan.lanes = run->singles->plan.lanes;
		work->plan.chunks = MAX(work->plan.chunks, work->plan.lanes);
		work->fusion.role = TWR_ROLE_OFFER;
		work->fusion.voters = work->plan.lanes;
	}
	work->call = twr_call(TWR_COLLECTIVE_FUSED,
			      twr_fused_count(digest >> (64 - TWR_COUNT_BITS), work->plan.lanes),
			      even.type, even.reduction);
	place_parts(run, work);
	return twr_plan_ns(run->comm->planner, even.collective, &work->plan);
}

static uint64_t ns_apart(const struct run *run)
{
	uint64_t ns = 0;

	twr_for_each(single, run->singles, run->count)
		ns += twr_plan_ns(run->comm->planner, run->calls->collective, &single->plan);
	return ns;
}

/* After the communicator has failed it goes on, so that every output is poisoned. */
static void execute(struct run *run)
{
	if (run->waiting && (!run->error || twr_comm_check(run->comm)))
		run->error = twr_call_execute(run->comm, run->works, run->stream) ?: run->error;
	run->waiting = 0;
}

/*
 * Whether @work may join the batch that begins with @first. The batch kernel cannot pack, and only
 * the end of a kernel shows one lane the ballots that another has left.
 */
static bool can_join(const struct twr_work *work, const struct twr_work *first)
{
	bool decides = first->fusion.role == TWR_ROLE_VOTE || first->fusion.role == TWR_ROLE_OFFER;

	if (work->plan.packed || first->plan.packed)
		return false;
	return !decides || work->fusion.role < TWR_ROLE_FUSED ||
	       MAX(work->plan.lanes, first->plan.lanes) == 1;
}

static void add(struct run *run, struct twr_work work)
{
	if (run->waiting && !can_join(&work, run->works))
		execute(run);
	if (run->waiting)
		run->works[run->waiting - 1].next = &run->works[run->waiting];
	run->works[run->waiting++] = work;
}

/* It has the @first call's name, so a rank that disagrees on that call is told so. */
static struct twr_work plan_vote(const struct run *run, const struct twr_work *first,
				 uint64_t ballot)
{
	uint64_t *ballots = twr_call_scratch(run->comm, run->stream);
	struct twr_call_args gather = { ballots + run->comm->wire.rank, ballots, 1, .type = TWR_U64,
					.collective = TWR_COLLECTIVE_ALL_GATHER };
	struct twr_work work = twr_call_plan(run->comm, &gather);

	if (!ballot && work.schedule->floods)
		work.schedule = run->comm->planner->refusal;
	work.call = first->call;
	work.fusion = (struct twr_fusion){ TWR_ROLE_VOTE, .ballot = ballot, .ballots = ballots };
	if (run->waiting)
		work.fusion.lane = first->plan.lanes;
	return work;
}

/* A short first call goes ahead unfused, and the vote on the others runs beside it. */
static void send_ahead(struct run *run)
{
	if (run->singles->plan.lanes > FEW_LANES || run->singles->plan.packed)
		return;
	add(run, *run->singles++);
	run->calls++;
	run->count--;
}

int twr_comm_rooted(struct twr_comm *comm, const struct twr_call_args *calls, unsigned int count,
		    void *stream)
{
	struct twr_work singles[TWR_MAX_RANKS], works[2 + TWR_MAX_RANKS], fused;
	struct run run = { comm, calls, count, stream, .singles = singles, .works = works };
	bool chained, votes, fuses;

	if (!count)
		return 0;
	twr_for_each(call, calls, count)
		run.error = run.error ?: twr_call_check(comm, call, stream);
	run.error = run.error ?: twr_call_enter(comm, stream);
	if (run.error)
		return run.error;
	for (unsigned int i = 0; i < count; i++)
		singles[i] = twr_call_plan(comm, &calls[i]);
	chained = is_chained(&run);
	votes = !is_on_mesh(&run) && calls->root == 0;
	if (votes)
		send_ahead(&run);
	fuses = (votes || is_on_mesh(&run)) && run.count > 1 && !chained &&
		plan_fused(&run, &fused) < ns_apart(&run);
	if (votes)
		add(&run, plan_vote(&run, singles, fuses ? run.count : 0));
	if (run.count < count)
		execute(&run);
	if (fuses)
		add(&run, fused);
	twr_for_each(single, run.singles, run.count) {
		if (fuses)
			single->fusion =
				(struct twr_fusion){ TWR_ROLE_SINGLE, .voters = fused.fusion.voters,
						     .ballot = run.count,
						     .ballots = fused.fusion.ballots };
		add(&run, *single);
		if (chained)
			execute(&run);
	}
	execute(&run);
	return twr_call_leave(comm, stream, run.error);
}
