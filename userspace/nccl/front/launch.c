// SPDX-License-Identifier: MIT
#include "launch.h"

#include <errno.h>
#include <sched.h>
#include <twinrail.h>

#include "lib/job.h"
#include "real.h"

static int report(int error)
{
	if (!error)
		return TWR_NCCL_SUCCESS;
	return twr_monitor_report(error == -EIO ? TWR_NCCL_CUDA_ERROR : TWR_NCCL_INVALID_ARGUMENT,
				  twr_last_error());
}

static int keep_order(struct twr_front_member *member,
		      int (*step)(struct twr_stream_order *, CUstream), void *stream)
{
	CUstreamCaptureMode mode = twr_member_enter(member);
	int error = step(&member->order, stream);

	twr_member_leave(mode);
	return report(error);
}

void twr_launch_settle(struct twr_front_member *member)
{
	if (!member->pending)
		return;
	pthread_mutex_lock(&member->pending_lock);
	if (member->pending)
		keep_order(member, twr_order_after, member->pending_stream);
	member->pending = false;
	pthread_mutex_unlock(&member->pending_lock);
}

/* Waits until a non-blocking NCCL has launched what it was given for @real. */
static int await_launch(struct twr_nccl_comm *real, struct twr_front_member *member)
{
	int result;

	while ((result = twr_real_state(real)) == TWR_NCCL_IN_PROGRESS) {
		if (member && member->leaving)
			return TWR_NCCL_INVALID_USAGE;
		sched_yield();
	}
	if (member && !result)
		twr_launch_settle(member);
	return result;
}

/* The call's member, if its calls need our order; put it. @result gets any refusal. */
static struct twr_front_member *admit(const struct twr_front_call *call, int *result)
{
	struct twr_front_member *member =
		call->op == TWR_FRONT_DESTROY_REDUCTION ? NULL : twr_member_get(call->comm);

	*result = member ? twr_monitor_await_ready(member) : TWR_NCCL_SUCCESS;
	if (member && member->comm)
		return member;
	twr_member_put(member);
	return NULL;
}

static int begin(struct twr_front_member *member, void *stream)
{
	int result = twr_monitor_collect(member);

	if (!result && member->abandoned)
		return twr_monitor_report(
			TWR_NCCL_INVALID_USAGE,
			"a call was made on a communicator that had been aborted");
	if (!result && member->pending)
		result = await_launch(member->real, member);
	return result ? result : keep_order(member, twr_order_before, stream);
}

/* After NCCL has returned @result for work on @stream. */
static int end(struct twr_front_member *member, void *stream, int result)
{
	if (result != TWR_NCCL_IN_PROGRESS)
		return result ? result : keep_order(member, twr_order_after, stream);
	pthread_mutex_lock(&member->pending_lock);
	member->pending_stream = stream;
	member->pending = true;
	pthread_mutex_unlock(&member->pending_lock);
	return result;
}

static int serve(struct twr_front_member *member, const struct twr_front_call *call, size_t count)
{
	int error = twr_front_call_serve(call, count, member->comm);

	/* A kernel that is already failing has been launched all the same. */
	if (error && !twr_comm_check(member->comm))
		return report(error);
	while (count--)
		twr_job_count(TWR_CALLS_SERVED);
	return twr_worse(end(member, call->stream, TWR_NCCL_SUCCESS), twr_monitor_collect(member));
}

static int forward(const struct twr_front_call *call)
{
	if (call->op != TWR_FRONT_DESTROY_REDUCTION)
		twr_job_count(TWR_CALLS_FORWARDED);
	return twr_front_call_forward(call);
}

/* More than one call only if they are a run that we serve. */
static int launch_run(const struct twr_front_call *call, size_t count)
{
	int result;
	struct twr_front_member *member = admit(call, &result);

	if (!member)
		return result ? result : forward(call);
	result = begin(member, call->stream);
	if (!result && twr_front_call_wins(call, member))
		result = serve(member, call, count);
	else if (!result)
		result = end(member, call->stream, forward(call));
	twr_member_put(member);
	return result;
}

int twr_launch_one(const struct twr_front_call *call)
{
	return launch_run(call, 1);
}

/* How many of @calls we serve at one go, from the first on. */
static size_t served_run(const struct twr_front_call *calls, size_t count)
{
	int refusal;
	struct twr_front_member *member = admit(calls, &refusal);
	bool served = member && twr_front_call_wins(calls, member);

	count = served ? twr_front_run_length(calls, count, member) : 0;
	twr_member_put(member);
	return count;
}

/*
 * A group is cut at each call that we serve, and every part between is a group of NCCL's. So the
 * collectives run in the order of a rank that did not group them. A send may wait for a receive
 * that was called after it, so they all go in the last part, as NCCL too runs them last.
 */
struct part {
	const struct twr_front_call *calls;
	size_t start, end;
	bool last;
};

static bool includes(const struct part *part, size_t index)
{
	enum twr_front_op op = part->calls[index].op;

	return op == TWR_FRONT_SEND || op == TWR_FRONT_RECEIVE ? part->last : index >= part->start;
}

/* Whether the call before this one has done for it all that its order needs. */
static bool repeats(const struct part *part, size_t index)
{
	const struct twr_front_call *call = &part->calls[index];

	return index && includes(part, index - 1) && call[-1].op == call->op &&
	       call[-1].comm == call->comm && call[-1].stream == call->stream;
}

static int give_to_nccl(const struct part *part, size_t index)
{
	const struct twr_front_call *call = &part->calls[index];
	int result;
	struct twr_front_member *member = admit(call, &result);

	if (member && !repeats(part, index))
		result = begin(member, call->stream);
	twr_member_put(member);
	return result ? result : forward(call);
}

static int follow_nccl(const struct part *part, size_t index, int launched)
{
	const struct twr_front_call *call = &part->calls[index];
	int result;
	struct twr_front_member *member = admit(call, &result);

	result = member ? end(member, call->stream, launched) : launched;
	/* Our kernel must not get onto a stream ahead of NCCL's. */
	if (result == TWR_NCCL_IN_PROGRESS && !part->last)
		result = await_launch(call->comm, member);
	twr_member_put(member);
	return result;
}

static int launch_part(const struct part *part, bool open)
{
	int result = open ? TWR_NCCL_SUCCESS : TWR_REAL(ncclGroupStart), launched;
	size_t first = part->last ? 0 : part->start;
	bool empty = true;

	for (size_t i = first; i < part->end && !twr_nccl_failed(result); i++) {
		if (includes(part, i)) {
			result = twr_worse(result, give_to_nccl(part, i));
			empty = false;
		}
	}
	launched = TWR_REAL(ncclGroupEnd);
	if (empty || twr_nccl_failed(result) || twr_nccl_failed(launched))
		return twr_worse(result, launched);
	result = TWR_NCCL_SUCCESS;
	for (size_t i = first; i < part->end; i++)
		if (includes(part, i) && !repeats(part, i))
			result = twr_worse(result, follow_nccl(part, i, launched));
	return result;
}

int twr_launch_group(const struct twr_front_call *calls, size_t count)
{
	struct part part = { .calls = calls };
	int result = TWR_NCCL_SUCCESS;

	for (size_t run = 0; !part.last && !twr_nccl_failed(result); part.start = part.end + run) {
		for (part.end = part.start; part.end < count; part.end++) {
			run = served_run(&calls[part.end], count - part.end);
			if (run)
				break;
		}
		part.last = part.end == count;
		result = twr_worse(result, launch_part(&part, part.start == 0));
		if (!part.last && !twr_nccl_failed(result))
			result = twr_worse(result, launch_run(&calls[part.end], run));
	}
	return result;
}
