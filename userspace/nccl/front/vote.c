// SPDX-License-Identifier: MIT
/* In the first round each rank says whether it could prepare, and in the second whether it joined. */
#include "vote.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "arbiter.h"
#include "base/error.h"
#include "base/say.h"
#include "collective/core/comm.h"
#include "control/client.h"
#include "gpu/memory.h"
#include "gpu/pinning.h"
#include "lib/job.h"
#include "settings.h"

#define HURRIED_MS 30000
/* Once the ranks have met, none is far behind. */
#define JOIN_MS 35000
#define ROUND_MS 120000
/* NCCL's buffers for a few communicators, on both halves. It pins them later, at first use. */
#define PLUGIN_GIB 2

struct vote {
	struct twr_front_member *member;
	bool child, reserved;
	struct twr_ballot own, all[TWR_MAX_RANKS];
	int count; /* of @all, once a round has been completed */
	char why[768];
};

static uint8_t process[sizeof(((struct twr_ballot *)NULL)->process)];

static void draw(uint8_t *bytes, size_t length)
{
	if (getentropy(bytes, length))
		twr_die("cannot get random bytes: %s", strerror(errno));
}

static void draw_process(void)
{
	draw(process, sizeof(process));
}

static void answer(struct twr_ballot *ballot, int error, enum twr_answer on_error)
{
	ballot->answer = error ? on_error : TWR_ANSWER_YES;
	if (error)
		snprintf(ballot->why, sizeof(ballot->why), "%s", twr_last_error());
}

/* What a rank can find out alone */

static int check_cluster(void)
{
	struct twr_cluster cluster;
	int error = twr_daemon_cluster(&cluster);

	for (unsigned int i = 0; !error && i < cluster.peer_count; i++)
		if (cluster.peers[i].rails)
			return 0;
	return error ?: twr_fail(-ENETDOWN, "it has no rail up; see `twinrail status`");
}

static int check_memlock(void)
{
	struct rlimit memlock;

	if (getrlimit(RLIMIT_MEMLOCK, &memlock))
		return 0;
	memlock.rlim_cur = memlock.rlim_max;
	setrlimit(RLIMIT_MEMLOCK, &memlock);
	if (!twr_pinning_over_limit((size_t)PLUGIN_GIB << 30))
		return 0;
	return twr_fail(
		-EDQUOT,
		"the memlock limit is %llu KiB, and leaves less than %d GiB; use `ulimit -l unlimited`, or `docker run --ulimit memlock=-1`",
		(unsigned long long)memlock.rlim_max >> 10, PLUGIN_GIB);
}

static int reserve_plugin(struct vote *vote, const struct twr_front_settings *settings)
{
	int error = twr_network_reserve(vote->member->ranks);

	if (!error && !settings->local) {
		error = check_cluster() ?: check_memlock();
		if (error)
			twr_network_release();
	}
	vote->reserved = !error;
	return error;
}

/* NCCL works in the primary context of the caller's device. */
static int find_context(struct twr_front_member *member)
{
	CUdevice device;
	int error = twr_cuda_enter();

	if (!error)
		error = TWR_CU(cuCtxGetDevice, &device);
	return error ? error : TWR_CU(cuDevicePrimaryCtxRetain, &member->context, device);
}

static int prepare_comm(struct vote *vote, const struct twr_front_settings *settings)
{
	struct twr_front_member *member = vote->member;
	int error = member->context ? 0 : find_context(member);
	CUstreamCaptureMode mode;

	if (error)
		return error;
	mode = twr_member_enter(member);
	error = twr_order_init(&member->order, settings->graph_mixing);
	if (!error)
		error = twr_comm_prepare(&member->comm, member->rank, member->ranks, NULL);
	twr_member_leave(mode);
	if (!error && settings->prefetch)
		twr_comm_learn_weights(member->comm);
	if (!error)
		snprintf(vote->own.backend, sizeof(vote->own.backend), "%s",
			 twr_comm_backend(member->comm));
	return error;
}

/* Says whether there can be a vote at all, which every rank sees alike. */
static int check_question(const struct twr_front_member *member)
{
	if (!twr_real_is_recent())
		return twr_fail(-ENOTSUP, "Twinrail needs NCCL 2.23 or later");
	if (member->ranks > TWR_MAX_RANKS)
		return twr_fail(-E2BIG,
				"a communicator has %d ranks, and Twinrail takes at most %d",
				member->ranks, TWR_MAX_RANKS);
	if (member->ranks > 1 && !twr_id_is_marked(&member->id))
		return twr_fail(
			-ENOTCONN,
			"a communicator's id was made without Twinrail, or it is grown, has several ids or uses NCCL_COMM_ID; see that `twinrail enable` or `twinrail run` reaches every rank");
	return 0;
}

/* Returns an error that leaves nothing to vote on. */
static int fill_in_ballot(struct vote *vote, const void *config)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct twr_ballot *ballot = &vote->own;
	struct twr_front_settings settings;
	int error;

	answer(ballot, twr_settings_read(&settings), TWR_ANSWER_ERROR);
	ballot->version = TWR_FRONT_VERSION;
	ballot->strict = settings.strict;
	ballot->has_algorithm = getenv("NCCL_ALGO") != NULL;
	pthread_once(&once, draw_process);
	memcpy(ballot->process, process, sizeof(process));
	ballot->process[0] += twr_real()->index;
	draw(ballot->job, sizeof(ballot->job));
	gethostname(ballot->node, sizeof(ballot->node) - 1);
	error = check_question(vote->member);
	if (error || ballot->answer != TWR_ANSWER_YES)
		return error;
	if (!vote->child) {
		twr_network_describe(ballot, config);
		error = reserve_plugin(vote, &settings);
	}
	if (!error && vote->member->ranks > 1)
		error = prepare_comm(vote, &settings);
	answer(ballot, error, TWR_ANSWER_NO);
	return 0;
}

/* With the others */

static void join(struct vote *vote)
{
	char secret[2 * sizeof(vote->own.job) + 1];
	CUstreamCaptureMode mode = twr_member_enter(vote->member);
	int error;

	for (size_t i = 0; i < sizeof(vote->own.job); i++)
		sprintf(secret + 2 * i, "%02x", vote->all[0].job[i]);
	/* Engines choose NCCL's algorithm so that a sum's bits do not depend on its size. */
	for (int rank = 0; rank < vote->count; rank++)
		if (vote->all[rank].has_algorithm)
			twr_comm_keep_order(vote->member->comm);
	error = twr_comm_join(vote->member->comm, "nccl", secret, JOIN_MS);
	answer(&vote->own, error, error == -ETIMEDOUT ? TWR_ANSWER_WAITED : TWR_ANSWER_NO);
	twr_member_leave(mode);
}

/* When there are no ballots to count. The last error says why. */
static enum twr_verdict judge_alone(struct vote *vote)
{
	bool wrong = vote->own.answer == TWR_ANSWER_ERROR;

	snprintf(vote->why, sizeof(vote->why), "%s", wrong ? vote->own.why : twr_last_error());
	if (wrong)
		return TWR_VERDICT_REFUSE;
	return vote->own.strict && vote->member->ranks > 1 ? TWR_VERDICT_FORBID :
							     TWR_VERDICT_FORWARD;
}

static enum twr_verdict hold_round(struct vote *vote, unsigned int number, int patience_ms)
{
	struct twr_front_member *member = vote->member;
	const struct twr_round round = {
		&member->id, member->question + number, member->rank, member->ranks,
		patience_ms, &member->leaving,
	};

	if (twr_round_vote(&round, &vote->own, vote->all))
		return judge_alone(vote);
	vote->count = member->ranks;
	return twr_ballots_count(vote->all, vote->count, vote->why, sizeof(vote->why));
}

static enum twr_verdict decide(struct vote *vote, const void *config, int patience_ms)
{
	enum twr_verdict verdict;

	if (fill_in_ballot(vote, config) || vote->member->ranks == 1)
		return judge_alone(vote);
	verdict = hold_round(vote, 0, patience_ms);
	if (verdict != TWR_VERDICT_SERVE)
		return verdict;
	join(vote);
	return hold_round(vote, 1, ROUND_MS);
}

/* What follows */

/* One cause tends to be behind all of a process's communicators, so only the first is named. */
static void say_forwarded(const struct vote *vote)
{
	static atomic_bool said;

	if (vote->member->ranks > 1 && !atomic_exchange(&said, true))
		twr_say("all calls go to NCCL: %s", vote->why);
}

static void act(struct vote *vote, enum twr_verdict verdict)
{
	struct twr_front_member *member = vote->member;
	char line[sizeof(vote->why) + 64];

	if (verdict == TWR_VERDICT_SERVE) {
		twr_job_add_part(TWR_JOB_FRONT);
		twr_comm_act_as_nccl(member->comm);
		twr_comm_hold_failure(member->comm, true);
		return;
	}
	if (member->comm) {
		CUstreamCaptureMode mode = twr_member_enter(member);

		twr_comm_destroy(member->comm);
		member->comm = NULL;
		twr_member_leave(mode);
	}
	snprintf(line, sizeof(line), "%s%s",
		 verdict == TWR_VERDICT_FORBID ?
			 "TWINRAIL_STRICT forbids leaving all calls to NCCL: " :
			 "",
		 vote->why);
	if (member->leaving)
		member->refusal = TWR_NCCL_INVALID_USAGE;
	else if (verdict == TWR_VERDICT_FORWARD)
		say_forwarded(vote);
	else
		member->refusal = twr_monitor_report(TWR_NCCL_INVALID_USAGE, line);
}

void twr_vote(struct twr_front_member *member, const void *config, bool hurried)
{
	static atomic_bool voted_before;
	struct vote vote = { .member = member };
	enum twr_verdict verdict = decide(&vote, config, hurried ? HURRIED_MS : -1);
	/* A single rank keeps the way open for the communicators that come after it. */
	bool keeps = vote.reserved && (verdict == TWR_VERDICT_SERVE || member->ranks == 1);

	act(&vote, verdict);
	if (!atomic_exchange(&voted_before, true) && member->ranks == 1 && !member->refusal)
		twr_say("a communicator of one rank has nothing to send, and is left to NCCL");
	if (vote.reserved && !keeps)
		twr_network_release();
	if (!member->refusal)
		member->network =
			twr_network_choose(verdict == TWR_VERDICT_SERVE, vote.all, vote.count);
	if (keeps)
		twr_network_release();
}

void twr_vote_on_child(struct twr_front_member *member)
{
	struct vote vote = { .member = member, .child = true };

	twr_real()->ncclCommCount(member->real, &member->ranks);
	twr_real()->ncclCommUserRank(member->real, &member->rank);
	if (member->ranks > 1)
		act(&vote, decide(&vote, NULL, ROUND_MS));
}
