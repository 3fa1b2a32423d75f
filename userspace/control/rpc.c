// SPDX-License-Identifier: MIT
#include "rpc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

void twr_errand_pack(struct twr_packer *out, const struct twr_errand *errand)
{
	size_t begin = twr_pack_begin(out);

	twr_pack(out, errand->kind, 1);
	twr_pack(out, errand->flags, 1);
	twr_pack(out, errand->rail, 1);
	twr_pack(out, errand->slice_ms, 1);
	twr_pack_text(out, errand->peer);
	twr_pack_bytes(out, errand->secret, sizeof(errand->secret));
	twr_pack_end(out, begin);
}

void twr_errand_unpack(struct twr_unpacker *in, struct twr_errand *errand)
{
	struct twr_unpacker record = twr_unpack_record(in);

	errand->kind = twr_unpack(&record, 1);
	errand->flags = twr_unpack(&record, 1);
	errand->rail = twr_unpack(&record, 1);
	errand->slice_ms = twr_unpack(&record, 1);
	twr_unpack_text(&record, errand->peer, sizeof(errand->peer));
	twr_unpack_bytes(&record, errand->secret, sizeof(errand->secret));
	in->bad |= record.bad;
}

int twr_errand_start(const char *node, const struct twr_errand *errand)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX);

	twr_daemon_ask(&request, TWR_ASK_ERRAND);
	twr_pack_text(&request, node);
	twr_errand_pack(&request, errand);
	return twr_daemon_send(&request, 0);
}

/* Closes @fd. The caller frees @buffer->data either way. */
static int receive(int fd, struct twr_packer *buffer, struct twr_unpacker *body)
{
	int error;

	*buffer = (struct twr_packer){ .size = TWR_ERRAND_ANSWER_MAX + TWR_REPLY_MAX };
	*body = (struct twr_unpacker){ 0 };
	buffer->data = malloc(buffer->size);
	error = buffer->data ?
			twr_daemon_receive(fd, buffer, body, TWR_ERRAND_MS + TWR_DAEMON_GRACE_MS) :
			twr_fail(-ENOMEM, "out of memory");
	close(fd);
	return error == -EAGAIN ? twr_daemon_late() : error;
}

int twr_errand_finish(int fd, char **answer)
{
	struct twr_packer buffer;
	struct twr_unpacker body;
	int error = receive(fd, &buffer, &body);

	if (!error && answer) {
		*answer = strndup(body.data ? (const char *)body.data : "", body.left);
		error = *answer ? 0 : twr_fail(-ENOMEM, "out of memory");
	}
	free(buffer.data);
	return error;
}

int twr_errand_jobs(const char *node, char release[TWR_NAME_SIZE], struct twr_job_list *list)
{
	int error, fd = twr_errand_start(node, &(struct twr_errand){ .kind = TWR_ERRAND_JOBS });
	struct twr_packer buffer;
	struct twr_unpacker body;

	if (fd < 0)
		return fd;
	error = receive(fd, &buffer, &body);
	if (!error) {
		twr_unpack_text(&body, release, TWR_NAME_SIZE);
		error = twr_job_list_unpack(&body, list);
	}
	free(buffer.data);
	return error;
}
