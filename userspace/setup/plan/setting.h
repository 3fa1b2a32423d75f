/* SPDX-License-Identifier: MIT */
/* The MTU and the IPv4 addresses that a half has, or is to have. */
#ifndef TWR_SETUP_PLAN_SETTING_H
#define TWR_SETUP_PLAN_SETTING_H

#include "base/pack.h"
#include "facts/net.h"

#define TWR_PLAIN_MTU 1500
#define TWR_JUMBO_MTU 9000
#define TWR_SETTING_ADDRESSES 8

/* These numbers are stored. */
enum twr_origin {
	TWR_FROM_FILE = 0,
	TWR_FROM_HAND = 1,
	TWR_FROM_DHCP = 2,
	TWR_FROM_LINK_LOCAL = 3,
};

struct twr_address {
	struct twr_prefix prefix;
	uint8_t origin;
};

struct twr_setting {
	uint32_t mtu;
	unsigned int count;
	struct twr_address addresses[TWR_SETTING_ADDRESSES]; /* rails use the first */
};

/* The number is in the host's byte order. */
struct twr_prefix twr_ipv4(uint32_t number, unsigned int length);
uint32_t twr_ipv4_number(const struct twr_prefix *prefix);
bool twr_prefix_equal(const struct twr_prefix *a, const struct twr_prefix *b);
bool twr_same_subnet(const struct twr_prefix *a, const struct twr_prefix *b);

/* Whether it stays what it is, which one from DHCP or a link-local one need not. */
bool twr_is_static(const struct twr_address *address);

/* Returns whether there was room. */
bool twr_setting_add(struct twr_setting *setting, struct twr_prefix prefix, enum twr_origin origin);
bool twr_setting_has(const struct twr_setting *setting, const struct twr_prefix *prefix);
bool twr_setting_uses(const struct twr_setting *setting, enum twr_origin origin);
bool twr_setting_same_addresses(const struct twr_setting *a, const struct twr_setting *b);
/* Whether a half with @has is as @want asks: any lease will do for a lease. */
bool twr_setting_met(const struct twr_setting *want, const struct twr_setting *has);

void twr_prefix_pack(struct twr_packer *out, const struct twr_prefix *prefix);
struct twr_prefix twr_prefix_unpack(struct twr_unpacker *in);
void twr_setting_pack(struct twr_packer *out, const struct twr_setting *setting);
void twr_setting_unpack(struct twr_unpacker *in, struct twr_setting *setting);
/* Reads a u16 count, and spoils @in if it is above @most. */
unsigned int twr_count_unpack(struct twr_unpacker *in, unsigned int most);

#define twr_unpack_into(in, array) twr_unpack_text(in, array, sizeof(array))

#endif /* TWR_SETUP_PLAN_SETTING_H */
