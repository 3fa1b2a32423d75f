// SPDX-License-Identifier: MIT
#include "job_list.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "protocol.h"

void twr_job_pack(struct twr_packer *out, const struct twr_job *job)
{
	size_t begin = twr_pack_begin(out);

	twr_pack(out, job->pid, 4);
	twr_pack(out, job->uid, 4);
	twr_job_report_pack(out, &job->report);
	twr_pack_text(out, job->user);
	twr_pack_text(out, job->container);
	twr_pack_end(out, begin);
}

static int append(struct twr_job_list *list, struct twr_unpacker record)
{
	struct twr_job *job, *grown = reallocarray(list->jobs, list->count + 1, sizeof(*job));

	if (!grown)
		return twr_fail(-ENOMEM, "out of memory");
	list->jobs = grown;
	job = &grown[list->count++];
	job->pid = twr_unpack(&record, 4);
	job->uid = twr_unpack(&record, 4);
	if (!twr_job_report_unpack(&record, &job->report))
		return twr_daemon_garbled();
	twr_unpack_text(&record, job->user, sizeof(job->user));
	twr_unpack_text(&record, job->container, sizeof(job->container));
	return 0;
}

int twr_job_list_unpack(struct twr_unpacker *in, struct twr_job_list *list)
{
	int error = 0;

	*list = (struct twr_job_list){ 0 };
	while (!error && in->left)
		error = append(list, twr_unpack_record(in));
	if (error) {
		free(list->jobs);
		*list = (struct twr_job_list){ 0 };
	}
	return error;
}

int twr_daemon_jobs(struct twr_job_list *list)
{
	struct twr_packer reply = { malloc(TWR_STATUS_REPLY_MAX), .size = TWR_STATUS_REPLY_MAX };
	struct twr_packer request = TWR_PACKER(8);
	struct twr_unpacker body;
	int error;

	*list = (struct twr_job_list){ 0 };
	if (!reply.data)
		return twr_fail(-ENOMEM, "out of memory");
	twr_daemon_ask(&request, TWR_ASK_JOBS);
	error = twr_daemon_call(&request, 0, &reply, &body, 0);
	if (!error)
		error = twr_job_list_unpack(&body, list);
	free(reply.data);
	return error;
}
