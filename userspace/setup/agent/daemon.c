// SPDX-License-Identifier: MIT
#include "daemon.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/format.h"
#include "base/wait.h"
#include "control/job_list.h"
#include "control/requests.h"
#include "control/status.h"
#include "netlink.h"

#define START_MS 3000
#define JOIN_MS 60000
#define TOKEN_SECONDS 600
/* The daemon's own proofs and probes are channels too, and end within this. */
#define QUIET_MS 10000
#define PAUSE_US 200000

/* A daemon that has only just been installed may still be starting. */
static int await_status(struct twr_status *status)
{
	const struct twr_daemon_request request = { .ask = TWR_ASK_STATUS };

	return twr_daemon_call(&request, START_MS, NULL, NULL) ?: twr_daemon_status(status, 0);
}

static void take_peer(struct twr_survey *survey, const struct twr_status_peer *from)
{
	struct twr_survey_peer *peer = &survey->peers[survey->peer_count++];

	twr_print(peer->name, "%s", from->name);
	peer->joined = from->joined;
	peer->elsewhere = from->elsewhere;
	peer->address = from->address;
	for (unsigned int i = 0; i < from->rail_count * TWR_HALVES; i++) {
		const struct twr_status_rail *rail = &from->rails[i / TWR_HALVES];
		unsigned int half = i % TWR_HALVES;

		if (!*rail->local || strcmp(rail->local, survey->halves[half].device) != 0)
			continue;
		peer->halves |= 1U << half;
		peer->halves_up |= (rail->state == TWR_RAIL_UP) << half;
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

	if (await_status(&status)) {
		twr_print(survey->fault, "%s", twr_last_error());
		gethostname(survey->name, sizeof(survey->name) - 1);
		return;
	}
	twr_print(survey->name, "%s", status.node);
	survey->cluster = status.cluster;
	for (unsigned int i = 0; i < TWR_HALVES; i++)
		twr_print(survey->halves[i].device, "%s", status.devices[i]);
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
	const struct twr_daemon_request request = { .ask = TWR_ASK_INVITE,
						    .seconds = TOKEN_SECONDS };
	struct twr_invited invited;
	int error = twr_daemon_call(&request, START_MS, twr_invited_format, &invited);

	if (!error)
		memcpy(token, invited.token, TWR_TOKEN_SIZE);
	return error;
}

int twr_setup_join(const char *token)
{
	struct twr_daemon_request request = { .ask = TWR_ASK_JOIN, .timeout_ms = JOIN_MS };

	twr_print(request.token, "%s", token);
	return twr_daemon_call(&request, START_MS, NULL, NULL);
}

int twr_setup_leave(void)
{
	return twr_daemon_call(&(struct twr_daemon_request){ .ask = TWR_ASK_LEAVE }, 0, NULL, NULL);
}
