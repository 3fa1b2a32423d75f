// SPDX-License-Identifier: MIT
#include "identity.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#define MAGIC "twinrail"
#define CHECK_SIZE 16

const struct twr_pack_field twr_lineage_format[] = {
	TWR_FIELD(twr_lineage, epoch, TWR_AS_U32),
	TWR_COUNTED(twr_lineage, marks, count, 1, TWR_AS_U64),
	{ 0 },
};

static const struct twr_pack_field departure_format[] = {
	TWR_FIELD(twr_departure, id, TWR_AS_U64),
	TWR_FIELD(twr_departure, order, TWR_AS_U32),
	{ 0 },
};

const struct twr_pack_field twr_departures_format[] = {
	TWR_COUNTED(twr_identity, departures, departure_count, 1, TWR_AS(departure_format)),
	{ 0 },
};

static const struct twr_pack_field member_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_member, id, TWR_AS_U64),
	TWR_FIELD(twr_member, public_key, TWR_AS_BYTES),
	TWR_FIELD(twr_member, host, TWR_AS_TEXT),
	TWR_LATER,
	TWR_FIELD(twr_member, traffic_class, TWR_AS_U8),
	TWR_LATER,
	TWR_FIELD(twr_member, address, TWR_AS_U32),
	{ 0 },
};

/* Between the version and the checksum. */
static const struct twr_pack_field state_format[] = {
	TWR_FIELD(twr_identity, id, TWR_AS_U64),
	TWR_FIELD(twr_identity, key, TWR_AS_BYTES),
	TWR_FIELD(twr_identity, secret, TWR_AS_BYTES),
	TWR_FIELD(twr_identity, lineage, TWR_AS(twr_lineage_format)),
	TWR_COUNTED(twr_identity, members, member_count, 1, TWR_AS(member_format)),
	TWR_COUNTED(twr_identity, departures, departure_count, 1, TWR_AS(departure_format)),
	{ 0 },
};

uint64_t twr_id_of(const uint8_t public_key[TWR_KEY_SIZE])
{
	return twr_derive_number(public_key, "id") ?: 1;
}

void twr_identity_encode(struct twr_packer *out, const struct twr_identity *identity)
{
	uint8_t check[CHECK_SIZE];

	twr_pack_bytes(out, MAGIC, strlen(MAGIC));
	twr_pack(out, TWR_STATE_VERSION, 4);
	twr_pack_fields(out, state_format, identity);
	crypto_generichash(check, sizeof(check), out->data, out->length, NULL, 0);
	twr_pack_bytes(out, check, sizeof(check));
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
	if (!twr_unpack_fields(&in, state_format, identity) || in.left < CHECK_SIZE ||
	    !identity->id)
		return -EBADMSG;
	crypto_generichash(check, sizeof(check), bytes, size - CHECK_SIZE, NULL, 0);
	return sodium_memcmp(check, bytes + size - CHECK_SIZE, CHECK_SIZE) ? -EBADMSG : 0;
}
