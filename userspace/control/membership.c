// SPDX-License-Identifier: MIT
#include "membership.h"

#include <stdlib.h>
#include <string.h>

#include "protocol.h"

int twr_daemon_leave(char node[TWR_NAME_SIZE], enum twr_left *how)
{
	struct twr_packer request = TWR_PACKER(4), reply = TWR_PACKER(TWR_REPLY_MAX);
	struct twr_unpacker body;
	int error;

	twr_daemon_ask(&request, TWR_ASK_LEAVE);
	error = twr_daemon_call(&request, 0, &reply, &body, 0);
	if (error)
		return error;
	twr_unpack_text(&body, node, TWR_NAME_SIZE);
	*how = twr_unpack(&body, 1);
	return body.bad ? twr_daemon_garbled() : 0;
}

static int compare_members(const void *left, const void *right)
{
	const struct twr_rotated_member *a = left, *b = right;

	return strverscmp(a->name, b->name);
}

bool twr_rotated_unpack(struct twr_unpacker *in, struct twr_rotated *rotated)
{
	rotated->epoch = twr_unpack(in, 4);
	rotated->count = twr_unpack(in, 1);
	if (in->bad || rotated->count > TWR_MAX_NODES)
		return false;
	for (unsigned int i = 0; i < rotated->count; i++) {
		struct twr_unpacker record = twr_unpack_record(in);

		twr_unpack_text(&record, rotated->members[i].name, TWR_NAME_SIZE);
		rotated->members[i].keyed = twr_unpack(&record, 1);
		if (record.bad || rotated->members[i].keyed >= TWR_KEYED_KINDS)
			return false;
		twr_unpack_text(&record, rotated->members[i].failure, TWR_REASON_SIZE);
	}
	qsort(rotated->members, rotated->count, sizeof(*rotated->members), compare_members);
	return true;
}

int twr_daemon_rotate(struct twr_rotated *rotated, const char *remove, uint32_t timeout_ms)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX);
	struct twr_packer reply = TWR_PACKER(TWR_ROTATE_REPLY_MAX);
	struct twr_unpacker body;
	int error;

	twr_daemon_ask(&request, TWR_ASK_ROTATE);
	twr_pack(&request, timeout_ms, 4);
	twr_pack_text(&request, remove);
	error = twr_daemon_call(&request, 0, &reply, &body, timeout_ms);
	if (error)
		return error;
	return twr_rotated_unpack(&body, rotated) ? 0 : twr_daemon_garbled();
}
