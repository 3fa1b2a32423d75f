/* SPDX-License-Identifier: MIT */
/*
 * What the daemon says of the cluster: a twr_status, then a twr_status_peer for each
 * member and each other neighbour.
 */
#ifndef TWR_CONTROL_STATUS_H
#define TWR_CONTROL_STATUS_H

#include <netinet/in.h>

#include "base/memory.h"
#include "base/pack.h"
#include "client.h"

#define TWR_WORD_SIZE 16
#define TWR_REASON_SIZE 240

/* In a status request: ask the peers what they have sent, which may take a second. */
#define TWR_STATUS_COUNT 1U

/* It travels, and is stored, by name. */
enum twr_rail_state {
	TWR_RAIL_UNKNOWN, /* to this release */
	TWR_RAIL_UP,
	TWR_RAIL_DOWN,
	TWR_RAIL_PROVING,
	TWR_RAIL_FAILED,
	TWR_RAIL_SILENT, /* it was up when its peer was last heard */
};

extern const char *const twr_rail_state_names[];

/* Why a frame was refused. */
enum twr_drop {
	TWR_DROP_TRUNCATED,
	TWR_DROP_FORGED,
	TWR_DROP_REPLAYED,
	TWR_DROPS,
};

extern const char *const twr_drop_names[TWR_DROPS];

struct twr_module_stats {
	uint64_t domains, regions, rings, channels, pinned_bytes, wakeups;
};

struct twr_status_rail {
	uint8_t id;
	enum twr_rail_state state;
	bool retrying; /* it is being proved again after the failure in @reason; does not travel */
	char local[TWR_NAME_SIZE], remote[TWR_NAME_SIZE];
	char gid[TWR_WORD_SIZE]; /* its kind; empty unless the rail is up or being proved */
	uint16_t mtu;
	uint64_t tx_bytes, rx_bytes;
	char reason[TWR_REASON_SIZE];
	uint8_t remote_gid[16]; /* zeros where @gid is empty */
	struct in_addr remote_ipv4; /* the far half's, whichever GID the rail is on; or zero */
};

struct twr_status_peer {
	uint64_t id; /* which, unlike its name, never changes; zero from an older daemon */
	char name[TWR_NAME_SIZE];
	bool joined;
	bool elsewhere; /* it is in another cluster */
	uint8_t hops; /* on the latest route to it; zero if there has been none */
	uint8_t ports; /* a mask of ours that hear it now */
	uint32_t address; /* its cluster address, in the host's byte order; or zero */
	bool routed; /* there is a route to that */
	char note[TWR_REASON_SIZE];
	uint8_t rail_count;
	struct twr_status_rail rails[TWR_PEER_RAILS];
};

struct twr_status {
	uint64_t id; /* as a peer's */
	char node[TWR_NAME_SIZE];
	char backend[TWR_WORD_SIZE];
	char topology[TWR_WORD_SIZE];
	uint64_t cluster; /* zero if it has not joined one */
	uint32_t half_mbit;
	uint8_t traffic_class; /* the cluster's */
	bool module_lacks_class;
	uint8_t halves, active_halves;
	char module_fault[TWR_REASON_SIZE]; /* empty unless neither backend can run */
	char backend_why[TWR_REASON_SIZE]; /* what the daemon says of its backend, or empty */
	struct twr_module_stats module;
	char devices[TWR_PEER_RAILS][TWR_NAME_SIZE]; /* by twice the port, plus the half */
	uint32_t epoch; /* zero until the key is rotated */
	uint64_t dropped[TWR_DROPS];
	int save_error; /* an errno, while the state file cannot be written */
	uint32_t address; /* as a peer's */
	char address_fault[TWR_REASON_SIZE]; /* why that is not in force, or empty */
	uint16_t peer_count;
	struct twr_status_peer *peers; /* the joined ones first, each kind by name */
};

#define twr_for_each_status_rail(peer, rail, status)              \
	twr_for_each(peer, (status)->peers, (status)->peer_count) \
		twr_for_each(rail, (peer)->rails, (peer)->rail_count)

extern const char twr_no_cluster[];

void twr_status_sort(struct twr_status *status);
void twr_status_pack(struct twr_packer *out, const struct twr_status *status);

/* After either has succeeded, the caller frees @status->peers. */
int twr_status_unpack(struct twr_unpacker *in, struct twr_status *status);
int twr_daemon_status(struct twr_status *status, unsigned int flags);

#endif /* TWR_CONTROL_STATUS_H */
