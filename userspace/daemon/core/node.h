/* SPDX-License-Identifier: MIT */
/*
 * The node: everything that the daemon decides. It does no I/O and reads no clock. Its driver,
 * which is the event loop or a simulator, sets the time, reports what happened through
 * requests/dispatch.h, and then calls twr_node_turn(). The node acts through the ops, which do not
 * call back, except as stated.
 */
#ifndef TWR_DAEMON_CORE_NODE_H
#define TWR_DAEMON_CORE_NODE_H

#include <stdarg.h>
#include <sys/types.h>

#include "control/requests.h"
#include "identity.h"
#include "path.h"
#include "token.h"

#define TWR_MAX_NON_MEMBERS 64
#define TWR_MAX_WORKERS 8 /* benchmark workers that run on one node */
#define TWR_FORWARDED 1024

struct twr_node;
struct twr_rpc_server;

/* A rail as the module holds it. It knows nothing of the path's local end. */
struct twr_module_rail {
	uint8_t id;
	bool proved;
	char device[TWR_NAME_SIZE];
	uint16_t gid_index;
	uint8_t traffic_class;
	struct twr_path path;
	uint64_t tx_bytes;
};

struct twr_module_peer {
	uint64_t id;
	char name[TWR_NAME_SIZE];
	unsigned int rail_count;
	struct twr_module_rail rails[TWR_PEER_RAILS];
};

/* Two runs that keep displacing each other under one id are two nodes with one state file. */
struct twr_rivalry {
	uint8_t displaced[TWR_NONCE_SIZE];
	unsigned int returns;
	uint64_t until;
};

/* A neighbour that has not shown the cluster's key. An id of zero marks a free place. */
struct twr_non_member {
	uint64_t id;
	char host[TWR_HOST_SIZE];
	uint8_t mac[TWR_MAC_SIZE]; /* of the half that was heard last */
	int save_error;
	uint64_t cluster;
	uint32_t epoch;
	uint8_t version;
	uint64_t hearings; /* a bit for each of our halves and each of its own that it hears */
	uint8_t ports; /* a mask of ours that hear it */
	uint64_t heard_until;
};

/* A join, a leave or a rotation that is under way. A node has one at a time. */
struct twr_membership_change {
	enum twr_ask ask; /* zero while there is none */
	int client; /* negative once it has hung up, which stops the change unless @erased */
	uint64_t deadline, resend_at;
	struct twr_joining {
		struct twr_token token;
		uint8_t key[TWR_KEY_SIZE];
		/* The cluster's key comes sealed to these, so a token that leaks later reveals nothing. */
		uint8_t public_key[TWR_KEY_SIZE], secret_key[TWR_KEY_SIZE];
		uint64_t survey_at, refused_at;
		unsigned int refusal;
		char refuser[TWR_HOST_SIZE];
	} joining;
	bool erased; /* a leave has erased the stored state */
	bool confirmed; /* a neighbour has heard of the leave */
	unsigned int count;
	struct twr_rotating {
		uint64_t id;
		char name[TWR_NAME_SIZE];
		bool awaited, removed;
	} members[TWR_MAX_NODES]; /* as they were before the rotation */
};

/* One end of an attempt to prove a rail. */
struct twr_proof {
	const char *peer;
	uint64_t peer_id;
	unsigned int rail;
	bool leader;
	const uint8_t *secret;
	enum twr_backend backend;
};

/* To join the legs that two neighbours open with this secret. */
struct twr_relay_order {
	uint8_t secret[TWR_SECRET_SIZE];
	char peers[2][TWR_NAME_SIZE];
};

/* Calls that the node makes for itself, and waits for together. Start it zeroed. */
struct twr_rpc_round {
	unsigned int count;
	struct twr_rpc_client *calls[TWR_MAX_PEERS + 1];
};

typedef void twr_peer_visitor(struct twr_node *node, const struct twr_module_peer *peer);

/* Those that return an int give -errno on failure. */
struct twr_node_ops {
	void (*send)(struct twr_node *node, unsigned int half, const uint8_t mac[TWR_MAC_SIZE],
		     const uint8_t *frame, size_t size);
	/* Sends an ARP request along a path of IPv4 GIDs. */
	void (*arp)(struct twr_node *node, const struct twr_half *half,
		    const struct twr_path *path);
	void (*reply)(struct twr_node *node, int client, const uint8_t *reply, size_t size);
	int (*save)(struct twr_node *node, const struct twr_identity *identity); /* NULL erases */
	void (*log)(struct twr_node *node, const char *format, va_list arguments);
	int (*relay)(struct twr_node *node, const struct twr_relay_order *order);

	/* The module. */
	int (*peer_set)(struct twr_node *node, uint64_t peer, const char *name);
	int (*peer_del)(struct twr_node *node, uint64_t peer);
	int (*peer_list)(struct twr_node *node, twr_peer_visitor *visit); /* which calls no op */
	int (*rail_set)(struct twr_node *node, uint64_t peer, const struct twr_module_rail *rail);
	int (*control)(struct twr_node *node, uint64_t peer, const uint8_t *message, size_t size);
	int (*stats)(struct twr_node *node, struct twr_module_stats *stats);

	/* Tasks have positive ids, and end in twr_node_task_ended() unless they are cancelled. */
	int (*prove)(struct twr_node *node, const struct twr_proof *proof);
	int (*work)(struct twr_node *node, const char *const *args);
	int (*rpc)(struct twr_node *node, const struct twr_rpc_server *server); /* may be NULL */
	void (*cancel)(struct twr_node *node, int task);
	/* Kills the proofs unless they are fewer than @at_least. Each ends with a failure. */
	void (*kill_proofs)(struct twr_node *node, uint64_t at_least);
};

/* Times are in milliseconds. One that ends in _at or _until is in the past when it is zero. */
struct twr_node {
	/* The driver sets these. */
	const struct twr_node_ops *ops;
	struct twr_backends *backends; /* for the module's ops, on a real machine */
	uint64_t now; /* never goes back */
	uint64_t date; /* seconds since 1970; only for the expiry of tokens */
	uint32_t half_mbit;
	uint8_t traffic_class; /* as set on this node; see twr_cluster_traffic_class() */
	enum twr_backend
		backend; /* what "the module" is, before twr_node_attached(); zero if nothing */
	bool module_lacks_class; /* it is from before an upgrade, and refuses a traffic class */
	char backend_why[TWR_REASON_SIZE];
	uint32_t address; /* its cluster address, or zero; see routing/routing.h */
	char address_fault[TWR_REASON_SIZE]; /* empty if that is in force */

	uint64_t wake_at; /* see twr_due(), which the driver's own parts call too */
	uid_t asker; /* whose request is being served */
	const char *asker_name;
	struct twr_identity identity;
	uint8_t public_key[TWR_KEY_SIZE];
	bool unsaved;
	int save_error; /* the errno of the last save */
	struct twr_rivalry rivalry;
	uint64_t cluster; /* zero until it has joined; changes with the key */
	uint8_t frame_key[TWR_KEY_SIZE];
	struct twr_member_list members; /* that came with the key */
	uint64_t members_until;
	uint8_t run[TWR_NONCE_SIZE];
	uint64_t counter;
	char host[TWR_HOST_SIZE];
	char name[TWR_NAME_SIZE];
	bool rename; /* the names need another look */
	bool mapped; /* @map is up to date */
	char module_fault[TWR_REASON_SIZE]; /* empty while attached */
	struct twr_ports ports;
	uint64_t hello_at, hurry_at, install_at, complain_at, save_at;
	size_t hello_size; /* the longest body yet */
	uint64_t dropped[TWR_DROPS], drop_at[TWR_DROPS];

	struct twr_advert advert;
	uint64_t digest; /* zero while it is out of date */
	uint64_t advertise_at, compare_at, recabled_at;
	struct twr_map map;
	uint64_t forwarded[TWR_FORWARDED];

	struct twr_peer *peers[TWR_MAX_PEERS];
	struct twr_non_member non_members[TWR_MAX_NON_MEMBERS];
	struct twr_membership_change change;
	struct twr_claim *claims;
	struct twr_status_query *status_queries;
	struct twr_rpc_client *rpc_clients;
	struct twr_rpc_server *rpc_servers;
	uint64_t idle_peer; /* of the unasked probe, or zero while there is none */
	unsigned int idle_rail;
	struct twr_rpc_round idle_probe; /* this end, and then the peer's */
	uint64_t probed_until; /* `doctor --probe` may still be at work */
};

/* Walks an array of TWR_MAX_PEERS pointers, and passes over those that are NULL. */
#define twr_for_each_place(entry, places)                                                          \
	for (__typeof__(**(places)) *const *entry##_at = (places), *(entry);                       \
	     entry##_at < (places) + TWR_MAX_PEERS && ((entry) = *entry##_at, true); entry##_at++) \
		if (entry)

/* After a change to the members or to their adverts. */
static inline void twr_node_remap(struct twr_node *node)
{
	node->mapped = false;
	node->digest = 0;
}

#endif /* TWR_DAEMON_CORE_NODE_H */
