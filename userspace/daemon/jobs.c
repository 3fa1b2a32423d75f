// SPDX-License-Identifier: MIT
#include "jobs.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "control/job_list.h"
#include "daemon/core/io.h"

void twr_jobs_receive(struct twr_client *client)
{
	uint8_t bytes[TWR_JOB_REPORT_MAX];
	ssize_t size = recv(client->fd, bytes, sizeof(bytes), 0);
	struct twr_unpacker in = { .data = bytes, .left = size };

	if (size >= 0 && !twr_job_report_unpack(&in, client->job)) {
		client->job->parts = 0;
		shutdown(client->fd, SHUT_RDWR);
	}
}

static bool has_reported(const struct twr_client *client)
{
	return client->job && client->job->parts;
}

/* A process in a namespace that the daemon cannot see into has no pid. */
static bool same_process(const struct twr_client *a, const struct twr_client *b)
{
	return a == b || (a->pid && a->pid == b->pid && a->uid == b->uid);
}

/* Adds up the process's reports. Returns false unless @client is the first of them. */
static bool gather(const struct twr_server *server, const struct twr_client *client,
		   struct twr_job *job)
{
	const struct twr_client *other, *end = server->clients + server->count;

	*job = (struct twr_job){ .pid = client->pid, .uid = client->uid, .report = *client->job };
	for (other = server->clients; other < end; other++) {
		if (other == client || !has_reported(other) || !same_process(client, other))
			continue;
		if (other < client)
			return false;
		twr_job_report_merge(&job->report, other->job);
	}
	return true;
}

/* The reply has room for some thousands of usual jobs. Any beyond that are left out. */
static void list_jobs(const struct twr_server *server, int fd)
{
	struct twr_packer reply = { malloc(TWR_STATUS_REPLY_MAX), .size = TWR_STATUS_REPLY_MAX };
	struct twr_job job;

	if (!reply.data) {
		shutdown(fd, SHUT_RDWR);
		return;
	}
	twr_reply_begin(&reply);
	for (unsigned int i = 0; i < server->count && !reply.full; i++) {
		size_t whole = reply.length;

		if (has_reported(&server->clients[i]) && gather(server, &server->clients[i], &job))
			twr_job_pack(&reply, &job);
		if (reply.full)
			reply.length = whole;
	}
	twr_server_reply(fd, reply.data, reply.length);
	free(reply.data);
}

bool twr_jobs_request(const struct twr_server *server, struct twr_client *client,
		      const uint8_t *bytes, size_t size)
{
	struct twr_unpacker request = { .data = bytes, .left = size };
	unsigned int version = twr_unpack(&request, 2);
	unsigned int ask = twr_unpack(&request, 2);

	if (version != TWR_SOCKET_VERSION || (ask != TWR_ASK_REPORT && ask != TWR_ASK_JOBS))
		return false;
	if (ask == TWR_ASK_JOBS) {
		list_jobs(server, client->fd);
		return true;
	}
	client->job = calloc(1, sizeof(*client->job));
	if (!client->job)
		shutdown(client->fd, SHUT_RDWR);
	return true;
}
