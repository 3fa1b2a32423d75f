// SPDX-License-Identifier: MIT
/* However deep the program's group is, NCCL's is one deep, so that we can close it in between. */
#include "group.h"

#include <stdlib.h>

#include "launch.h"
#include "real.h"

struct open_group {
	unsigned int depth;
	int result; /* of the calls that could not be kept */
	struct twr_front_call *calls;
	size_t count, capacity;
	struct twr_front_member *made, *ended;
};

/* Each copy of NCCL has groups of its own. */
static _Thread_local struct open_group groups[TWR_NCCL_COPIES];
#define group groups[twr_real()->index]

static int keep(const struct twr_front_call *call)
{
	if (group.count == group.capacity) {
		size_t capacity = group.capacity ? 2 * group.capacity : 8;
		void *calls = reallocarray(group.calls, capacity, sizeof(*call));

		if (!calls)
			return group.result = twr_monitor_report(TWR_NCCL_SYSTEM_ERROR,
								 "no memory for a group's calls");
		group.calls = calls;
		group.capacity = capacity;
	}
	group.calls[group.count++] = *call;
	return TWR_NCCL_SUCCESS;
}

bool twr_group_is_open(void)
{
	return group.depth;
}

int twr_group_call(const struct twr_front_call *call)
{
	if (group.depth && (group.count || twr_members_serve()))
		return keep(call);
	return twr_launch_one(call);
}

/* Children all vote at once, since other ranks may have made them in another order. */
static int start_members(struct twr_front_member *made, int result)
{
	struct twr_front_member *member, *awaited = NULL;

	while ((member = made)) {
		made = member->next_in_group;
		if (twr_nccl_failed(result) || !(member->parent ?: member->real)) {
			twr_member_free(member);
			continue;
		}
		/* What NCCL makes in the background, the program polls for; so also for the vote. */
		if (twr_real_state(member->parent ?: member->real) != TWR_NCCL_IN_PROGRESS) {
			member->next_in_group = awaited;
			awaited = member;
		}
		twr_member_start(member);
	}
	for (member = awaited; member; member = member->next_in_group)
		result = twr_worse(result, twr_monitor_await_ready(member));
	return result;
}

int twr_group_add_member(struct twr_front_member *member, int result)
{
	if (!group.depth || twr_nccl_failed(result))
		return start_members(member, result);
	member->next_in_group = group.made;
	group.made = member;
	return result;
}

void twr_group_free_member(struct twr_front_member *member)
{
	if (!group.depth) {
		twr_member_free(member);
		return;
	}
	member->next_in_group = group.ended;
	group.ended = member;
}

static int close_group(int result)
{
	struct open_group closed = group;

	group = (struct open_group){ 0 };
	free(closed.calls);
	while (closed.ended) {
		struct twr_front_member *member = closed.ended;

		closed.ended = member->next_in_group;
		twr_member_free(member);
	}
	return twr_worse(closed.result, start_members(closed.made, result));
}

int ncclGroupStart(void)
{
	int result = group.depth ? TWR_NCCL_SUCCESS : TWR_REAL(ncclGroupStart);

	if (!result)
		group.depth++;
	return result;
}

int ncclGroupEnd(void)
{
	if (!group.depth)
		return TWR_REAL(ncclGroupEnd);
	if (--group.depth)
		return TWR_NCCL_SUCCESS;
	return close_group(twr_launch_group(group.calls, group.result ? 0 : group.count));
}

/* Nothing is launched, so the estimate is NCCL's for all of the calls. */
int ncclGroupSimulateEnd(void *estimate)
{
	if (!group.depth)
		return TWR_REAL(ncclGroupSimulateEnd, estimate);
	if (--group.depth)
		return TWR_NCCL_SUCCESS;
	for (size_t i = 0; i < group.count; i++)
		twr_front_call_forward(&group.calls[i]);
	return close_group(TWR_REAL(ncclGroupSimulateEnd, estimate));
}
