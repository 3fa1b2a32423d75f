/* SPDX-License-Identifier: MIT */
/*
 * What a verbs domain and the daemon say to each other, in place of the module's netlink.
 * docs/internals/protocol.md tells when.
 *
 * The domain asks TWR_ASK_VERBS, and the reply lists the devices that have rails. The connection
 * then stays, and carries the messages below: 16 bits of kind, and the fields. A reader ignores a
 * kind that it does not know, and what follows the fields that it does.
 */
#ifndef TWR_VERBS_TALK_H
#define TWR_VERBS_TALK_H

#include <twinrail.h>

#include "base/pack.h"

#define TWR_TALK_MAX 2048

/* The daemon answers an open within this, though a rail's proof may not have ended. */
#define TWR_TALK_OPEN_MS 8000

enum twr_talk {
	/* From the domain. A lease is the right to one peer's control messages for one secret. */
	TWR_TALK_OPEN = 1, /* serial 4, secret, flags 4, the peer's name and id 8: take a lease */
	TWR_TALK_HOLD =
		2, /* peer 8, a struct twr_wire_control: keep one that an earlier daemon gave */
	TWR_TALK_RELEASE = 3, /* peer 8, secret, a struct twr_wire_leave: how the channel ended */
	TWR_TALK_FAILED = 4, /* peer 8, rail 1: a queue pair on it broke */
	TWR_TALK_SENT = 5, /* peer 8, and 8 for each rail: payload since the last such message */
	TWR_TALK_USAGE = 6, /* regions 4, rings 4, pinned bytes 8 */
	/* Both ways */
	TWR_TALK_CONTROL = 7, /* peer 8, the engine's message */
	/* From the daemon */
	TWR_TALK_OPENED = 8, /* serial 4, errno 2, and without one a struct twr_talk_peer */
	TWR_TALK_PEER = 9, /* a struct twr_talk_peer: it has changed */
	TWR_TALK_GONE = 10, /* peer 8: it has left the cluster */
	/*
	 * After the reply, with the descriptor of a datagram socket that is connected to itself.
	 * The domain sends its devices' descriptors there, and leaves them unread. The daemon keeps
	 * the socket for a while after the process has ended, and so the queue pairs and the pinned
	 * pages, without ever having a descriptor that a user chose.
	 */
	TWR_TALK_LOCKER = 11,
};

/* How to get from a local half to a peer's half. The IP stack supplies the MAC. */
struct twr_talk_rail {
	char device[TWR_NAME_SIZE]; /* empty if there is no such rail */
	uint8_t remote_gid[16];
	uint16_t gid_index;
	uint16_t mtu;
	bool proved;
	uint8_t traffic_class;
};

struct twr_talk_peer {
	uint64_t id;
	struct twr_talk_rail rails[TWR_PEER_RAILS]; /* by id */
};

void twr_talk_pack_peer(struct twr_packer *out, const struct twr_talk_peer *peer);
/* Returns whether it was whole. */
bool twr_talk_unpack_peer(struct twr_unpacker *in, struct twr_talk_peer *peer);
/* Never waits. Returns whether the socket took it. */
bool twr_talk_send(int fd, const struct twr_packer *message);

#endif /* TWR_VERBS_TALK_H */
