/* SPDX-License-Identifier: MIT */
/* All that the planner knows of one node. */
#ifndef TWR_SETUP_PLAN_SURVEY_H
#define TWR_SETUP_PLAN_SURVEY_H

#include "control/map.h"
#include "facts/ports.h"
#include "facts/setting.h"

#define TWR_SURVEY_NETWORKS 2048
#define TWR_SURVEY_PEERS 128
#define TWR_SURVEY_UNDOS 16
#define TWR_HOST_TEXT 384
#define TWR_WHY_SIZE 160
#define TWR_FILE_SIZE 128

/* What of a half may not change. */
enum twr_hold {
	TWR_HOLD_NOTHING = 0,
	TWR_HOLD_ADDRESSES = 1,
	TWR_HOLD_ALL = 2,
};

struct twr_survey_half {
	char device[TWR_NAME_SIZE];
	char netdev[IF_NAMESIZE]; /* empty if there is no half at this place */
	bool up; /* as it was found */
	bool carrier; /* once it has been set up */
	bool has_ipv6;
	bool enslaved; /* to a bond or a bridge, as @why says */
	bool unsaved; /* something of @setting was set by hand, and could be kept in @file */
	bool was_narrow; /* an earlier run found that its path drops jumbo frames */
	bool answers_for_others; /* by ARP, and set-up could stop that */
	bool announces_any; /* its arp_announce is zero, and set-up could raise it */
	enum twr_hold hold;
	char why[TWR_WHY_SIZE]; /* follows the half's name in a sentence */
	char file[TWR_FILE_SIZE]; /* where a change would be kept; empty if nowhere */
	char caveat[TWR_WHY_SIZE]; /* what the owner should know if it changes */
	struct twr_setting setting;
};

struct twr_survey_network {
	struct twr_prefix prefix;
	/* A new subnet keeps clear of it, but an old one may overlap it: a name server, say. */
	bool soft;
};

/* A node that the daemon knows of. The masks are of this node's halves. */
struct twr_survey_peer {
	char name[TWR_NAME_SIZE];
	bool joined;
	bool elsewhere; /* it is in another cluster */
	uint8_t halves, halves_up; /* those with a rail to it, and with one that is up */
	uint32_t address; /* its cluster address, or zero */
};

/* What --undo would do to a half. */
struct twr_survey_undo {
	char netdev[IF_NAMESIZE];
	char file[TWR_FILE_SIZE];
	struct twr_setting from, to;
};

/* What a node's halves have heard of the others' beacons. */
struct twr_reception {
	uint8_t carriers; /* a mask */
	uint16_t sent[TWR_HALVES]; /* the size of each half's large beacon */
	uint16_t largest[TWR_HALVES][TWR_MAX_NODES][TWR_HALVES]; /* zero for nothing */
};

struct twr_survey {
	char name[TWR_NAME_SIZE];
	uint64_t cluster; /* zero if it is in none */
	char job[TWR_WHY_SIZE]; /* what runs, if anything does */
	char fault[2 * TWR_WHY_SIZE]; /* why it can only be undone, such as for want of a daemon */
	char undo_fault[2 * TWR_WHY_SIZE]; /* why it cannot be undone now */
	bool recorded; /* it has something to undo */
	bool joined_by_setup;
	bool arp_by_setup; /* it has had arp_ignore raised */
	bool takes_address; /* its release knows of cluster addresses */
	bool hashes_no_ports; /* its fib_multipath_hash_policy is zero */
	bool sysctls_by_setup; /* it has had that, or arp_announce, raised */
	uint32_t address; /* its cluster address, or zero */
	struct twr_survey_half halves[TWR_HALVES];
	unsigned int network_count, peer_count, undo_count, host_count;
	struct twr_survey_network networks[TWR_SURVEY_NETWORKS]; /* none of the halves' own */
	struct twr_survey_peer peers[TWR_SURVEY_PEERS];
	struct twr_survey_undo undos[TWR_SURVEY_UNDOS];
	char hosts[TWR_MAX_NODES][TWR_HOST_TEXT]; /* NAME=HOST, as earlier runs reached them */
	struct twr_reception hearing; /* travels apart from the rest */
};

/* Adds @prefix, unless one that is there covers it. Returns whether there was room. */
bool twr_survey_add_network(struct twr_survey *survey, struct twr_prefix prefix, bool soft);

/* Of an IPv4 struct twr_prefix, a struct twr_setting and a struct twr_survey. The first two are stored. */
extern const struct twr_pack_field twr_ipv4_format[], twr_setting_format[], twr_survey_format[];

void twr_reception_pack(struct twr_packer *out, const struct twr_reception *hearing);
void twr_reception_unpack(struct twr_unpacker *in, struct twr_reception *hearing);

#endif /* TWR_SETUP_PLAN_SURVEY_H */
