// SPDX-License-Identifier: MIT
#include "advert.h"

#include <sodium.h>
#include <string.h>

static const struct twr_pack_field link_format[] = {
	TWR_FIELD(twr_advert_link, id, TWR_AS_U64),
	TWR_FIELD(twr_advert_link, ways, TWR_AS_U16),
	TWR_FIELD(twr_advert_link, rails, TWR_AS_U8),
	{ 0 },
};

static const struct twr_pack_field advert_format[] = {
	TWR_FIELD(twr_advert_fields, id, TWR_AS_U64),
	TWR_FIELD(twr_advert_fields, serial, TWR_AS_U32),
	TWR_FIELD(twr_advert_fields, public_key, TWR_AS_BYTES),
	TWR_FIELD(twr_advert_fields, run, TWR_AS_BYTES),
	TWR_FIELD(twr_advert_fields, host, TWR_AS_TEXT),
	TWR_FIELD(twr_advert_fields, ports, TWR_AS_U8),
	TWR_FIELD(twr_advert_fields, live_ports, TWR_AS_U8),
	TWR_COUNTED(twr_advert_fields, links, count, 1, TWR_AS(link_format)),
	TWR_LATER,
	TWR_FIELD(twr_advert_fields, traffic_class, TWR_AS_U8),
	TWR_LATER,
	TWR_FIELD(twr_advert_fields, address, TWR_AS_U32),
	TWR_LATER,
	TWR_FIELD(twr_advert_fields, without_ipv4, TWR_AS_U64),
	{ 0 },
};

static void stamp(struct twr_advert *advert)
{
	static const uint8_t key[crypto_shorthash_KEYBYTES];
	struct twr_unpacker in = { .data = advert->bytes, .left = advert->size };
	uint8_t hash[crypto_shorthash_BYTES];
	struct twr_unpacker low = { .data = hash, .left = sizeof(hash) };

	crypto_shorthash(hash, advert->bytes, advert->size, key);
	twr_unpack(&in, 8);
	advert->stamp = twr_unpack(&in, 4) << 32 | twr_unpack(&low, 4) | 1;
}

void twr_advert_write(struct twr_advert *advert, const struct twr_advert_fields *fields)
{
	struct twr_packer out = { .data = advert->bytes, .size = sizeof(advert->bytes) };

	advert->size = twr_pack_fields(&out, advert_format, fields)->length;
	stamp(advert);
}

void twr_advert_copy(struct twr_advert *advert, const uint8_t *bytes, size_t size)
{
	memcpy(advert->bytes, bytes, size);
	advert->size = size;
	stamp(advert);
}

bool twr_advert_read(const struct twr_advert *advert, struct twr_advert_fields *fields)
{
	struct twr_unpacker in = { .data = advert->bytes, .left = advert->size };

	if (twr_unpack_fields(&in, advert_format, fields) && fields->id)
		return true;
	fields->count = 0;
	return false;
}

unsigned int twr_ways_ports(unsigned int ways)
{
	unsigned int ports = 0;

	for (; ways; ways &= ways - 1)
		ports |= 1U << __builtin_ctz(ways) / TWR_MAP_PORTS;
	return ports;
}

unsigned int twr_ways_mirror(unsigned int ways)
{
	unsigned int mirror = 0;

	for (; ways; ways &= ways - 1) {
		unsigned int way = __builtin_ctz(ways);

		mirror |= TWR_WAY(way % TWR_MAP_PORTS, way / TWR_MAP_PORTS);
	}
	return mirror;
}
