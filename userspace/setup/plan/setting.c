// SPDX-License-Identifier: MIT
#include "setting.h"

#include <string.h>

struct twr_prefix twr_ipv4(uint32_t number, unsigned int length)
{
	struct twr_prefix prefix = { .family = AF_INET, .length = length };

	number = htonl(number);
	memcpy(prefix.bytes, &number, sizeof(number));
	return prefix;
}

uint32_t twr_ipv4_number(const struct twr_prefix *prefix)
{
	uint32_t number;

	memcpy(&number, prefix->bytes, sizeof(number));
	return ntohl(number);
}

bool twr_prefix_equal(const struct twr_prefix *a, const struct twr_prefix *b)
{
	return !memcmp(a, b, sizeof(*a));
}

bool twr_same_subnet(const struct twr_prefix *a, const struct twr_prefix *b)
{
	return a->length == b->length && twr_prefix_overlap(a, b);
}

bool twr_is_static(const struct twr_address *address)
{
	return address->origin == TWR_FROM_FILE || address->origin == TWR_FROM_HAND;
}

bool twr_setting_add(struct twr_setting *setting, struct twr_prefix prefix, enum twr_origin origin)
{
	if (setting->count == TWR_SETTING_ADDRESSES)
		return false;
	setting->addresses[setting->count++] = (struct twr_address){ prefix, origin };
	return true;
}

bool twr_setting_has(const struct twr_setting *setting, const struct twr_prefix *prefix)
{
	for (unsigned int i = 0; i < setting->count; i++) {
		if (twr_prefix_equal(&setting->addresses[i].prefix, prefix))
			return true;
	}
	return false;
}

bool twr_setting_uses(const struct twr_setting *setting, enum twr_origin origin)
{
	for (unsigned int i = 0; i < setting->count; i++) {
		if (setting->addresses[i].origin == origin)
			return true;
	}
	return false;
}

bool twr_setting_same_addresses(const struct twr_setting *a, const struct twr_setting *b)
{
	for (unsigned int i = 0; i < a->count; i++) {
		if (!twr_setting_has(b, &a->addresses[i].prefix))
			return false;
	}
	return a->count == b->count;
}

static bool covers(const struct twr_setting *a, const struct twr_setting *b)
{
	for (const struct twr_address *at = b->addresses; at < b->addresses + b->count; at++) {
		if (!twr_setting_has(a, &at->prefix) &&
		    (twr_is_static(at) || !twr_setting_uses(a, at->origin)))
			return false;
	}
	return true;
}

bool twr_setting_met(const struct twr_setting *want, const struct twr_setting *has)
{
	return want->mtu == has->mtu && covers(has, want) && covers(want, has);
}

void twr_prefix_pack(struct twr_packer *out, const struct twr_prefix *prefix)
{
	twr_pack(out, twr_ipv4_number(prefix), 4);
	twr_pack(out, prefix->length, 1);
}

struct twr_prefix twr_prefix_unpack(struct twr_unpacker *in)
{
	uint32_t number = twr_unpack(in, 4);
	unsigned int length = twr_unpack(in, 1);

	in->bad |= length > 32;
	return twr_ipv4(number, in->bad ? 32 : length);
}

unsigned int twr_count_unpack(struct twr_unpacker *in, unsigned int most)
{
	unsigned int count = twr_unpack(in, 2);

	in->bad |= count > most;
	return in->bad ? 0 : count;
}

void twr_setting_pack(struct twr_packer *out, const struct twr_setting *setting)
{
	size_t begin = twr_pack_begin(out);

	twr_pack(out, setting->mtu, 4);
	twr_pack(out, setting->count, 2);
	for (unsigned int i = 0; i < setting->count; i++) {
		twr_prefix_pack(out, &setting->addresses[i].prefix);
		twr_pack(out, setting->addresses[i].origin, 1);
	}
	twr_pack_end(out, begin);
}

void twr_setting_unpack(struct twr_unpacker *in, struct twr_setting *setting)
{
	struct twr_unpacker record = twr_unpack_record(in);

	*setting = (struct twr_setting){ .mtu = twr_unpack(&record, 4) };
	for (unsigned int left = twr_count_unpack(&record, TWR_SETTING_ADDRESSES); left; left--) {
		struct twr_prefix prefix = twr_prefix_unpack(&record);
		unsigned int origin = twr_unpack(&record, 1);

		record.bad |= origin > TWR_FROM_LINK_LOCAL;
		twr_setting_add(setting, prefix, record.bad ? TWR_FROM_FILE : origin);
	}
	in->bad |= record.bad;
}
