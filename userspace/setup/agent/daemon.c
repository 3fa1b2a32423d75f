// SPDX-License-Identifier: MIT
#include "daemon.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/format.h"
#include "base/wait.h"
#include "control/job_list.h"
#include "control/membership.h"
#include "control/status.h"
#include "netlink.h"

#define START_MS 3000
#define JOIN_MS 60000
#define TOKEN_SECONDS 600
/* The daemon's own proofs and probes are channels too, and end within this. */
#define QUIET_MS 10000
#define PAUSE_US 200000

static int ask_halves(struct twr_survey *survey)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX), reply = TWR_PACKER(TWR_REPLY_MAX);
	struct twr_unpacker body;
	int error;

	twr_daemon_ask(&request, TWR_ASK_HALVES);
	error = twr_daemon_call(&request, START_MS, &reply, &body, 0);
	for (unsigned int i = 0; !error && i < TWR_HALVES; i++)
		twr_unpack_into(&body, survey->halves[i].device);
	return error;
}

static void take_peer(struct twr_survey *survey, const struct twr_status_peer *from)
{
	struct twr_survey_peer *peer = &survey->peers[survey->peer_count++];

	twr_print(peer->name, "%s", from->name);
	peer->joined = from->joined;
	peer->elsewhere = !from->joined && strstr(from->note, "another cluster");
	for (unsigned int i = 0; i < from->rail_count * TWR_HALVES; i++) {
		const struct twr_status_rail *rail = &from->rails[i / TWR_HALVES];
		unsigned int half = i % TWR_HALVES;

		if (!*rail->local || strcmp(rail->local, survey->halves[half].device) != 0)
			continue;
		peer->halves |= 1U << half;
		peer->halves_up |= !strcmp(rail->state, TWR_RAIL_UP) << half;
	}
}

static bool find_listed_job(struct twr_survey *survey)
{
	struct twr_job_list list;

	if (twr_daemon_jobs(&list))
		return false;
	if (list.count)
		twr_print(survey->job, "%s (process %u)", list.jobs[0].report.program,
			  list.jobs[0].pid);
	free(list.jobs);
	return *survey->job;
}

static bool has_channels(void)
{
	struct twr_status status;

	if (twr_daemon_status(&status, 0))
		return false;
	free(status.peers);
	return status.module.channels;
}

static void find_job(struct twr_survey *survey)
{
	uint64_t deadline = twr_deadline_after(QUIET_MS);

	if (find_listed_job(survey))
		return;
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		if (*survey->halves[i].device &&
		    twr_rdma_user(survey->halves[i].device, survey->job, sizeof(survey->job)))
			return;
	}
	while (has_channels()) {
		if (!twr_deadline_left(deadline)) {
			twr_print(survey->job, "a program with a channel open");
			return;
		}
		usleep(PAUSE_US);
	}
}

void twr_survey_daemon(struct twr_survey *survey)
{
	struct twr_status status;

	if (ask_halves(survey) || twr_daemon_status(&status, 0)) {
		twr_print(survey->fault, "%s", twr_last_error());
		gethostname(survey->name, sizeof(survey->name) - 1);
		return;
	}
	twr_print(survey->name, "%s", status.node);
	survey->cluster = status.cluster;
	if (!status.halves)
		twr_print(
			survey->fault,
			"it has no RDMA device; a Spark's NIC appears only once a live cable is in");
	else
		twr_print(survey->fault, "%s", status.module_fault);
	for (unsigned int i = 0; i < status.peer_count && i < TWR_SURVEY_PEERS; i++)
		take_peer(survey, &status.peers[i]);
	free(status.peers);
	find_job(survey);
}

int twr_setup_invite(char token[TWR_TOKEN_SIZE])
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX), reply = TWR_PACKER(TWR_REPLY_MAX);
	struct twr_unpacker body;
	int error;

	twr_daemon_ask(&request, TWR_ASK_INVITE);
	twr_pack(&request, TOKEN_SECONDS, 4);
	error = twr_daemon_call(&request, START_MS, &reply, &body, 0);
	if (!error)
		twr_unpack_text(&body, token, TWR_TOKEN_SIZE);
	return error;
}

int twr_setup_join(const char *token)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX);
	struct twr_unpacker body;

	twr_daemon_ask(&request, TWR_ASK_JOIN);
	twr_pack(&request, JOIN_MS, 4);
	twr_pack_text(&request, token);
	return twr_daemon_call(&request, START_MS, &TWR_PACKER(TWR_REPLY_MAX), &body, JOIN_MS);
}

int twr_setup_leave(void)
{
	char node[TWR_NAME_SIZE];
	enum twr_left how;

	return twr_daemon_leave(node, &how);
}
