// SPDX-License-Identifier: MIT
#include "advert.h"

#include <sodium.h>
#include <string.h>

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

	twr_pack(&out, fields->id, 8);
	twr_pack(&out, fields->serial, 4);
	twr_pack_bytes(&out, fields->public_key, sizeof(fields->public_key));
	twr_pack_bytes(&out, fields->run, sizeof(fields->run));
	twr_pack_text(&out, fields->host);
	twr_pack(&out, fields->ports, 1);
	twr_pack(&out, fields->live_ports, 1);
	twr_pack(&out, fields->count, 1);
	for (unsigned int i = 0; i < fields->count; i++) {
		twr_pack(&out, fields->links[i].id, 8);
		twr_pack(&out, fields->links[i].ways, 2);
		twr_pack(&out, fields->links[i].rails, 1);
	}
	twr_pack(&out, fields->traffic_class, 1);
	advert->size = out.length;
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

	fields->id = twr_unpack(&in, 8);
	fields->serial = twr_unpack(&in, 4);
	twr_unpack_bytes(&in, fields->public_key, sizeof(fields->public_key));
	twr_unpack_bytes(&in, fields->run, sizeof(fields->run));
	twr_unpack_text(&in, fields->host, sizeof(fields->host));
	fields->ports = twr_unpack(&in, 1);
	fields->live_ports = twr_unpack(&in, 1);
	fields->count = twr_unpack(&in, 1);
	in.bad |= !fields->id || fields->count > TWR_MAX_NODES;
	for (unsigned int i = 0; !in.bad && i < fields->count; i++) {
		fields->links[i].id = twr_unpack(&in, 8);
		fields->links[i].ways = twr_unpack(&in, 2);
		fields->links[i].rails = twr_unpack(&in, 1);
	}
	fields->traffic_class = in.left ? twr_unpack(&in, 1) : 0;
	if (in.bad)
		fields->count = 0;
	return !in.bad;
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
