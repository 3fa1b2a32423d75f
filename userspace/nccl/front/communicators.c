// SPDX-License-Identifier: MIT
/* NCCL's entry points that make, ask about and end communicators. */
#include "collective/comm.h"
#include "group.h"
#include "launch.h"
#include "real.h"

/* Returns the result of @make, an expression that has NCCL put a communicator at @place. */
#define MAKE(place, make) (TWR_REENTERED() ? (make) : adopt((place), (make)))

static int lack_memory(void)
{
	return twr_keeper_report(TWR_NCCL_SYSTEM_ERROR, "no memory for a communicator");
}

static int adopt(struct twr_nccl_comm **place, int result)
{
	struct twr_member *member;

	if (!place)
		return result;
	member = twr_member_new();
	if (!member)
		return lack_memory();
	twr_keeper_forget_report();
	member->place = place;
	return twr_group_add_member(member, result);
}

TWR_EXPORT int ncclCommInitRank(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id,
				int rank)
{
	return MAKE(comm, TWR_REAL(ncclCommInitRank, comm, ranks, id, rank));
}

TWR_EXPORT int ncclCommInitRankConfig(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id,
				      int rank, void *config)
{
	return MAKE(comm, TWR_REAL(ncclCommInitRankConfig, comm, ranks, id, rank, config));
}

TWR_EXPORT int ncclCommInitRankScalable(struct twr_nccl_comm **comm, int ranks, int rank,
					int id_count, struct twr_nccl_id *ids, void *config)
{
	return MAKE(comm,
		    TWR_REAL(ncclCommInitRankScalable, comm, ranks, rank, id_count, ids, config));
}

TWR_EXPORT int ncclCommGrow(struct twr_nccl_comm *parent, int ranks, const struct twr_nccl_id *id,
			    int rank, struct twr_nccl_comm **comm, void *config)
{
	return MAKE(comm, TWR_REAL(ncclCommGrow, parent, ranks, id, rank, comm, config));
}

/* A program may use a child as soon as it appears, so it appears only after the vote. */
static struct twr_member *expect_child(struct twr_nccl_comm *parent, struct twr_nccl_comm **place)
{
	struct twr_member *child = twr_member_new();

	*place = NULL;
	if (child) {
		child->parent = parent;
		child->place = place;
	}
	return child;
}

TWR_EXPORT int ncclCommSplit(struct twr_nccl_comm *parent, int color, int key,
			     struct twr_nccl_comm **comm, void *config)
{
	struct twr_member *child;

	if (TWR_REENTERED() || !parent || !comm || color == TWR_NCCL_NO_COLOR)
		return TWR_REAL(ncclCommSplit, parent, color, key, comm, config);
	child = expect_child(parent, comm);
	if (!child)
		return lack_memory();
	return twr_group_add_member(
		child, TWR_REAL(ncclCommSplit, parent, color, key, &child->real, config));
}

/* With @always clear, only if the communicator has failed already. */
static void abandon(struct twr_nccl_comm *comm, bool always)
{
	struct twr_member *member = twr_member_get(comm);

	if (member && member->voted && (always || twr_keeper_collect(member)))
		twr_keeper_abandon(member);
	twr_member_put(member);
}

TWR_EXPORT int ncclCommShrink(struct twr_nccl_comm *parent, int *excluded, int excluded_count,
			      struct twr_nccl_comm **comm, void *config, int flags)
{
	struct twr_member *child;

	if (TWR_REENTERED() || !parent || !comm)
		return TWR_REAL(ncclCommShrink, parent, excluded, excluded_count, comm, config,
				flags);
	abandon(parent, flags & TWR_NCCL_SHRINK_ABORT);
	child = expect_child(parent, comm);
	if (!child)
		return lack_memory();
	return twr_group_add_member(child, TWR_REAL(ncclCommShrink, parent, excluded,
						    excluded_count, &child->real, config, flags));
}

TWR_EXPORT int ncclCommRevoke(struct twr_nccl_comm *comm, int flags)
{
	if (!TWR_REENTERED())
		abandon(comm, true);
	return TWR_REAL(ncclCommRevoke, comm, flags);
}

/* Takes over the get of @member, which may be NULL. NCCL may write to a child until it has ended. */
static int end_with(struct twr_nccl_comm *comm, struct twr_member *member, bool abort)
{
	struct twr_member *ended = member, *child;
	int result;

	if (member) {
		twr_member_remove(member);
		member->next = NULL;
	}
	while ((child = twr_member_remove_child(comm))) {
		child->next = ended;
		ended = child;
	}
	result = abort ? TWR_REAL(ncclCommAbort, comm) : TWR_REAL(ncclCommDestroy, comm);
	while ((member = ended)) {
		ended = member->next;
		twr_group_free_member(member);
	}
	return result;
}

TWR_EXPORT int ncclCommAbort(struct twr_nccl_comm *comm)
{
	if (TWR_REENTERED())
		return TWR_REAL(ncclCommAbort, comm);
	abandon(comm, true);
	return end_with(comm, twr_member_get(comm), true);
}

/* Lets the calls in flight finish, and gives their failure if nobody has had it yet. */
static int drain(struct twr_member *member)
{
	CUstreamCaptureMode mode;
	bool told;

	if (!member || !member->voted || !member->comm)
		return TWR_NCCL_SUCCESS;
	told = member->collected;
	if (told)
		twr_comm_hold_failure(member->comm, false);
	mode = twr_member_enter(member);
	twr_order_wait(&member->order);
	twr_member_leave(mode);
	return told ? TWR_NCCL_SUCCESS : twr_keeper_collect(member);
}

TWR_EXPORT int ncclCommDestroy(struct twr_nccl_comm *comm)
{
	struct twr_member *member;
	int result;

	if (TWR_REENTERED())
		return TWR_REAL(ncclCommDestroy, comm);
	member = twr_member_get(comm);
	result = drain(member);
	return twr_worse(result, end_with(comm, member, false));
}

static int state_of(struct twr_nccl_comm *comm, struct twr_member *member)
{
	int state;

	if (member && !twr_keeper_has_voted(member))
		return TWR_NCCL_IN_PROGRESS;
	state = member ? twr_keeper_collect(member) : TWR_NCCL_SUCCESS;
	if (!state)
		state = twr_member_children_state(comm);
	if (!state)
		state = twr_real_state(comm);
	if (!state && member)
		twr_launch_settle(member);
	return state;
}

TWR_EXPORT int ncclCommGetAsyncError(struct twr_nccl_comm *comm, int *state)
{
	struct twr_member *member;

	if (TWR_REENTERED() || !comm || !state)
		return TWR_REAL(ncclCommGetAsyncError, comm, state);
	member = twr_member_get(comm);
	*state = state_of(comm, member);
	twr_member_put(member);
	return TWR_NCCL_SUCCESS;
}

TWR_EXPORT const char *ncclGetLastError(struct twr_nccl_comm *comm)
{
	const char *ours = twr_keeper_last_report();

	if (ours || !twr_real() || !twr_real()->ncclGetLastError)
		return ours ? ours : "";
	return twr_real()->ncclGetLastError(comm);
}
