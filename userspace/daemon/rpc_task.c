// SPDX-License-Identifier: MIT
#include "rpc_task.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "daemon/core/peer.h"
#include "daemon/os/container.h"
#include "daemon/os/task.h"
#include "daemon/os/worker.h"
#include "doctor/checks/matrix.h"
#include "doctor/work.h"
#include "watch/alerts.h"

static struct in_addr address_of(const struct twr_peer *peer, const char *device)
{
	struct in_addr address = { 0 };

	for (const struct twr_half *half = peer->halves; half < peer->halves + TWR_HALVES; half++) {
		if (!strcmp(half->device, device))
			memcpy(&address,
			       half->gids[TWR_GID_IPV4].raw + TWR_GID_SIZE - sizeof(address),
			       sizeof(address));
	}
	return address;
}

static void add_rail(const struct twr_rpc_task *task, struct twr_facts *facts,
		     struct twr_workplace *place, const char *name,
		     const struct twr_status_rail *from)
{
	struct twr_rail_facts *rail =
		from->id < TWR_PEER_RAILS ? twr_list_grow(facts->rails) : NULL;

	if (!rail)
		return;
	rail->id = twr_number(from->id);
	twr_state(rail->peer, "%s", name);
	twr_state(rail->local, "%s", from->local);
	twr_state(rail->remote, "%s", from->remote);
	twr_state(rail->state, "%s", from->state);
	twr_state(rail->reason, "%s", from->reason);
	twr_for_each_peer(peer, task->node) {
		if (!task->server || strcmp(peer->name, name) != 0)
			continue;
		twr_echoes_judge(task->node, &task->server->echoes, peer, rail);
		place->far[rail - facts->rails.at] = address_of(peer, from->remote);
	}
}

/* It asks as any client does, so that `status` and `doctor` never word a rail differently. */
static int describe_cluster(const struct twr_rpc_task *task, struct twr_facts *facts,
			    struct twr_workplace *place)
{
	struct twr_status status;
	int error = twr_daemon_status(&status, 0);

	if (error)
		return error;
	twr_state(facts->host.name, "%s", status.node);
	twr_state(facts->daemon.backend, "%s", status.backend);
	facts->daemon.joined = twr_number(status.cluster != 0);
	if (status.half_mbit != TWR_SPARK_HALF_MBIT)
		facts->daemon.half_mbit = twr_number(status.half_mbit);
	for (const struct twr_status_peer *peer = status.peers;
	     peer < status.peers + status.peer_count; peer++) {
		struct twr_member_facts *member =
			peer->joined ? twr_list_grow(facts->members) : NULL;

		if (!member)
			continue;
		twr_state(member->name, "%s", peer->name);
		member->hops = twr_number(peer->hops);
		for (unsigned int i = 0; i < peer->rail_count; i++)
			add_rail(task, facts, place, peer->name, &peer->rails[i]);
	}
	free(status.peers);
	return 0;
}

static bool give_up_root(void)
{
	pid_t parent = getppid();

	return twr_become_worker() && twr_task_tie(parent);
}

static int prepare(const struct twr_rpc_task *task, struct twr_facts *facts,
		   struct twr_workplace *place)
{
	int error = twr_tree_open(&place->tree, task->settings->root);

	if (error)
		return twr_fail(error, "cannot read %s: %s", task->settings->root,
				strerror(-error));
	place->names = &task->settings->config.ports;
	place->state = task->settings->state;
	place->give_up_root = give_up_root;
	return describe_cluster(task, facts, place);
}

int twr_gather_quietly(const struct twr_settings *settings, const struct twr_node *node,
		       struct twr_facts *facts)
{
	const struct twr_rpc_task task = { settings, node, NULL };
	struct twr_workplace place = { 0 };
	int error = prepare(&task, facts, &place);

	if (!error)
		twr_gather_facts(facts, &place);
	return error;
}

static int tell_alerts(FILE *answer)
{
	struct twr_alerts alerts;

	twr_alerts_of_node(&alerts, TWR_DAEMON_GRACE_MS);
	twr_alerts_write(answer, &alerts);
	return 0;
}

/* Any jobs for which the answer has no room are left out. */
static int tell_jobs(FILE *answer)
{
	struct twr_packer out = TWR_PACKER(TWR_RPC_ANSWER_MAX - 1);
	struct twr_job_list list;
	int error = twr_daemon_jobs(&list);

	twr_pack_text(&out, TWR_RELEASE);
	for (size_t i = 0; i < list.count && !out.full; i++) {
		struct twr_job *job = &list.jobs[i];
		const struct passwd *user = getpwuid(job->uid);
		size_t whole = out.length;

		twr_print(job->user, "%s", user ? user->pw_name : "");
		twr_container_name(job->container, job->pid);
		twr_job_pack(&out, job);
		if (out.full)
			out.length = whole;
	}
	fwrite(out.data, 1, out.length, answer);
	free(list.jobs);
	return error;
}

static int work(const struct twr_rpc_task *task, FILE *answer)
{
	/* The process ends with the task. */
	static struct twr_facts facts;
	static struct twr_workplace place;
	const struct twr_rpc *rpc = &task->server->rpc;
	int error;

	if (rpc->kind == TWR_RPC_ALERTS)
		error = tell_alerts(answer);
	else if (rpc->kind == TWR_RPC_JOBS)
		error = tell_jobs(answer);
	else
		error = prepare(task, &facts, &place) ?: twr_rpc_do(rpc, &facts, &place, answer);
	if (!error && (fflush(answer) || ferror(answer)))
		error = twr_fail(-EMSGSIZE, "the facts of %s are too many to send",
				 task->node->name);
	return error;
}

int twr_rpc_run(const void *argument)
{
	const struct twr_rpc_task *task = argument;
	struct twr_answer *answer = task->server->answer;
	FILE *out = fmemopen(answer->text, sizeof(answer->text), "w");
	int error;

	madvise(answer, sizeof(*answer), MADV_DONTFORK);
	error = out ? work(task, out) : twr_fail(-ENOMEM, "out of memory");
	answer->error = -error;
	if (error)
		fputs(twr_last_error(), stderr);
	else
		answer->length = ftell(out);
	return error != 0;
}
