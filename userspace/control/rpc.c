// SPDX-License-Identifier: MIT
#include "rpc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

void twr_rpc_pack(struct twr_packer *out, const struct twr_rpc *rpc)
{
	size_t begin = twr_pack_begin(out);

	twr_pack(out, rpc->kind, 1);
	twr_pack(out, rpc->flags, 1);
	twr_pack(out, rpc->rail, 1);
	twr_pack(out, rpc->slice_ms, 1);
	twr_pack_text(out, rpc->peer);
	twr_pack_bytes(out, rpc->secret, sizeof(rpc->secret));
	twr_pack_end(out, begin);
}

void twr_rpc_unpack(struct twr_unpacker *in, struct twr_rpc *rpc)
{
	struct twr_unpacker record = twr_unpack_record(in);

	rpc->kind = twr_unpack(&record, 1);
	rpc->flags = twr_unpack(&record, 1);
	rpc->rail = twr_unpack(&record, 1);
	rpc->slice_ms = twr_unpack(&record, 1);
	twr_unpack_text(&record, rpc->peer, sizeof(rpc->peer));
	twr_unpack_bytes(&record, rpc->secret, sizeof(rpc->secret));
	in->bad |= record.bad;
}

int twr_rpc_start(const char *node, const struct twr_rpc *rpc)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX);

	twr_daemon_ask(&request, TWR_ASK_RPC);
	twr_pack_text(&request, node);
	twr_rpc_pack(&request, rpc);
	return twr_daemon_send(&request, 0);
}

/* Closes @fd. The caller frees @buffer->data either way. */
static int receive(int fd, struct twr_packer *buffer, struct twr_unpacker *body)
{
	int error;

	*buffer = (struct twr_packer){ .size = TWR_RPC_ANSWER_MAX + TWR_REPLY_MAX };
	*body = (struct twr_unpacker){ 0 };
	buffer->data = malloc(buffer->size);
	error = buffer->data ?
			twr_daemon_receive(fd, buffer, body, TWR_RPC_MS + TWR_DAEMON_GRACE_MS) :
			twr_fail(-ENOMEM, "out of memory");
	close(fd);
	return error == -EAGAIN ? twr_daemon_late() : error;
}

int twr_rpc_finish(int fd, char **answer)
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

int twr_rpc_jobs(const char *node, char release[TWR_NAME_SIZE], struct twr_job_list *list)
{
	int error, fd = twr_rpc_start(node, &(struct twr_rpc){ .kind = TWR_RPC_JOBS });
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
