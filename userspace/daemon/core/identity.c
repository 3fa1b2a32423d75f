// SPDX-License-Identifier: MIT
#include "identity.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#define MAGIC "twinrail"
#define CHECK_SIZE 16

uint64_t twr_id_of(const uint8_t public_key[TWR_KEY_SIZE])
{
	uint8_t hash[TWR_NONCE_SIZE];
	struct twr_unpacker in = { .data = hash, .left = sizeof(hash) };
	uint64_t id;

	twr_derive(hash, sizeof(hash), public_key, "id", "", 0);
	id = twr_unpack(&in, 8);
	return id ? id : 1;
}

/* Zero, and a bad @in, if it is above @limit. */
static unsigned int unpack_count(struct twr_unpacker *in, unsigned int limit)
{
	unsigned int count = twr_unpack(in, 1);

	in->bad |= count > limit;
	return in->bad ? 0 : count;
}

void twr_lineage_pack(struct twr_packer *out, const struct twr_lineage *lineage)
{
	twr_pack(out, lineage->epoch, 4);
	twr_pack(out, lineage->count, 1);
	for (unsigned int i = 0; i < lineage->count; i++)
		twr_pack(out, lineage->marks[i], 8);
}

void twr_lineage_unpack(struct twr_unpacker *in, struct twr_lineage *lineage)
{
	lineage->epoch = twr_unpack(in, 4);
	lineage->count = unpack_count(in, TWR_MARKS);
	for (unsigned int i = 0; i < lineage->count; i++)
		lineage->marks[i] = twr_unpack(in, 8);
}

void twr_departures_pack(struct twr_packer *out, const struct twr_identity *identity)
{
	twr_pack(out, identity->departure_count, 1);
	for (unsigned int i = 0; i < identity->departure_count; i++) {
		twr_pack(out, identity->departures[i].id, 8);
		twr_pack(out, identity->departures[i].order, 4);
	}
}

unsigned int twr_departures_unpack(struct twr_unpacker *in,
				   struct twr_departure departures[TWR_DEPARTURES])
{
	unsigned int count = unpack_count(in, TWR_DEPARTURES);

	for (unsigned int i = 0; i < count; i++) {
		departures[i].id = twr_unpack(in, 8);
		departures[i].order = twr_unpack(in, 4);
	}
	return in->bad ? 0 : count;
}

void twr_identity_encode(struct twr_packer *out, const struct twr_identity *identity)
{
	uint8_t check[CHECK_SIZE];

	twr_pack_bytes(out, MAGIC, strlen(MAGIC));
	twr_pack(out, TWR_STATE_VERSION, 4);
	twr_pack(out, identity->id, 8);
	twr_pack_bytes(out, identity->key, sizeof(identity->key));
	twr_pack_bytes(out, identity->secret, sizeof(identity->secret));
	twr_lineage_pack(out, &identity->lineage);
	twr_pack(out, identity->member_count, 1);
	for (const struct twr_member *member = identity->members;
	     member < identity->members + identity->member_count; member++) {
		size_t begin = twr_pack_begin(out);

		twr_pack(out, member->id, 8);
		twr_pack_bytes(out, member->public_key, sizeof(member->public_key));
		twr_pack_text(out, member->host);
		twr_pack(out, member->traffic_class, 1);
		twr_pack_end(out, begin);
	}
	twr_departures_pack(out, identity);
	crypto_generichash(check, sizeof(check), out->data, out->length, NULL, 0);
	twr_pack_bytes(out, check, sizeof(check));
}

static void decode_fields(struct twr_unpacker *in, struct twr_identity *identity)
{
	twr_unpack_bytes(in, identity->secret, sizeof(identity->secret));
	twr_lineage_unpack(in, &identity->lineage);
	identity->member_count = unpack_count(in, TWR_MAX_NODES);
	for (struct twr_member *member = identity->members;
	     member < identity->members + identity->member_count; member++) {
		struct twr_unpacker record = twr_unpack_record(in);

		member->id = twr_unpack(&record, 8);
		twr_unpack_bytes(&record, member->public_key, sizeof(member->public_key));
		twr_unpack_text(&record, member->host, sizeof(member->host));
		member->traffic_class = record.left ? twr_unpack(&record, 1) : 0;
		in->bad |= record.bad;
	}
	identity->departure_count = twr_departures_unpack(in, identity->departures);
}

int twr_identity_decode(struct twr_identity *identity, unsigned int *version, const uint8_t *bytes,
			size_t size)
{
	struct twr_unpacker in = { .data = bytes, .left = size };
	char magic[sizeof(MAGIC)] = "";
	uint8_t check[CHECK_SIZE];

	memset(identity, 0, sizeof(*identity));
	twr_unpack_bytes(&in, magic, strlen(MAGIC));
	*version = twr_unpack(&in, 4);
	if (strcmp(magic, MAGIC) != 0 || *version < TWR_STATE_VERSION)
		return -EBADMSG;
	if (*version > TWR_STATE_VERSION)
		return -EPROTONOSUPPORT;
	identity->id = twr_unpack(&in, 8);
	twr_unpack_bytes(&in, identity->key, sizeof(identity->key));
	decode_fields(&in, identity);
	if (in.bad || in.left < CHECK_SIZE || !identity->id)
		return -EBADMSG;
	crypto_generichash(check, sizeof(check), bytes, size - CHECK_SIZE, NULL, 0);
	return sodium_memcmp(check, bytes + size - CHECK_SIZE, CHECK_SIZE) ? -EBADMSG : 0;
}
