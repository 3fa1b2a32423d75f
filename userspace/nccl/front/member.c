// SPDX-License-Identifier: MIT
#include "member.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collective/comm.h"
#include "cuda/memory.h"
#include "lib/job.h"
#include "lib/thread.h"
#include "say.h"
#include "settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unused = PTHREAD_COND_INITIALIZER;
static struct twr_member *members;
static atomic_uint serving;
static _Atomic pid_t summary_due; /* a child of fork() owes none */

/* Also when the last communicator goes, since many workers end without running destructors. */
__attribute__((destructor)) static void say_summary(void)
{
	struct twr_settings settings;
	char text[1536];

	if (atomic_exchange(&summary_due, 0) != getpid())
		return;
	twr_settings_read(&settings);
	if (!settings.log)
		return;
	twr_job_describe(text, sizeof(text));
	twr_say("front: %s", text);
}

struct twr_member *twr_member_new(void)
{
	struct twr_member *member = calloc(1, sizeof(*member));

	if (member)
		pthread_mutex_init(&member->pending_lock, NULL);
	return member;
}

void twr_member_start(struct twr_member *member)
{
	int error;

	twr_job_enter(TWR_JOB_FRONT);
	summary_due = getpid();
	pthread_mutex_lock(&lock);
	member->next = members;
	members = member;
	error = twr_thread_start(&member->keeper, "twinrail-front", twr_keeper_run, member);
	pthread_mutex_unlock(&lock);
	/* The other ranks would wait for this one's vote. */
	if (error)
		twr_die("cannot start a thread for a communicator: %s", strerror(-error));
}

/* Finds a member that the program knows as @real, or else one that it awaits from @parent. */
static struct twr_member *get(const struct twr_nccl_comm *real, const struct twr_nccl_comm *parent)
{
	struct twr_member *member;

	pthread_mutex_lock(&lock);
	for (member = members; member; member = member->next)
		if (member->parent == parent && (parent || member->real == real))
			break;
	if (member)
		member->users++;
	pthread_mutex_unlock(&lock);
	return member;
}

struct twr_member *twr_member_get(const struct twr_nccl_comm *real)
{
	return real ? get(real, NULL) : NULL;
}

void twr_member_put(struct twr_member *member)
{
	if (!member)
		return;
	pthread_mutex_lock(&lock);
	if (!--member->users)
		pthread_cond_broadcast(&unused);
	pthread_mutex_unlock(&lock);
}

void twr_member_remove(struct twr_member *member)
{
	struct twr_member **link = &members;
	bool last;

	member->leaving = true;
	pthread_join(member->keeper, NULL);
	pthread_mutex_lock(&lock);
	while (*link != member)
		link = &(*link)->next;
	*link = member->next;
	for (member->users--; member->users;)
		pthread_cond_wait(&unused, &lock);
	last = !members;
	pthread_mutex_unlock(&lock);
	if (member->comm)
		serving--;
	if (last)
		say_summary();
	twr_job_leave();
}

struct twr_member *twr_member_remove_child(const struct twr_nccl_comm *parent)
{
	struct twr_member *child = parent ? get(NULL, parent) : NULL;

	if (child)
		twr_member_remove(child);
	return child;
}

void twr_member_free(struct twr_member *member)
{
	if (member->context) {
		CUstreamCaptureMode mode = twr_member_enter(member);

		twr_comm_destroy(member->comm);
		twr_comm_destroy(member->unused);
		twr_order_destroy(&member->order);
		if (member->vote_stream)
			twr_cuda.cuStreamDestroy(member->vote_stream);
		if (member->ballots)
			twr_cuda_host_free(member->ballots);
		twr_member_leave(mode);
	}
	pthread_mutex_destroy(&member->pending_lock);
	free(member);
}

void twr_member_publish(struct twr_member *member)
{
	if (member->comm)
		serving++;
	pthread_mutex_lock(&lock);
	/* Pairs with whatever load a program uses to poll for its new communicator. */
	if (member->place && !member->leaving)
		__atomic_store_n(member->place, member->real, __ATOMIC_RELEASE);
	/* A child that NCCL failed to make stays with its parent, and goes when that does. */
	if (member->real)
		member->parent = NULL;
	member->voted = true;
	pthread_mutex_unlock(&lock);
}

int twr_member_children_state(const struct twr_nccl_comm *parent)
{
	int state = TWR_NCCL_SUCCESS;

	pthread_mutex_lock(&lock);
	for (struct twr_member *member = members; parent && member; member = member->next)
		if (member->parent == parent && !twr_keeper_has_voted(member))
			state = TWR_NCCL_IN_PROGRESS;
	pthread_mutex_unlock(&lock);
	return state;
}

bool twr_members_serve(void)
{
	return serving;
}

CUstreamCaptureMode twr_member_enter(const struct twr_member *member)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	twr_cuda.cuThreadExchangeStreamCaptureMode(&mode);
	twr_cuda.cuCtxPushCurrent(member->context);
	return mode;
}

void twr_member_leave(CUstreamCaptureMode mode)
{
	CUcontext context;

	twr_cuda.cuCtxPopCurrent(&context);
	twr_cuda.cuThreadExchangeStreamCaptureMode(&mode);
}
