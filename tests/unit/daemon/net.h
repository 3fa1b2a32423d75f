/* SPDX-License-Identifier: MIT */
/* Real nodes on simulated cables, each with a simulated module. A seed fixes the whole run. */
#ifndef NET_H
#define NET_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/core/io.h"

#define NET_HOSTS (TWR_MAX_NODES + 1)
#define NET_TASKS 512
#define NET_CLIENTS 80
#define NET_PENDING (-1)
#define NET_STEP_MS 10

struct host {
	struct twr_node node; /* first, for host_of() */
	char name[TWR_HOST_SIZE];
	bool running, saved, no_module;
	int save_error, stats_error;
	int64_t clock_error; /* seconds */
	struct twr_identity identity;
	struct twr_ports ports;
	int segments[TWR_PORTS]; /* zero for no cable */
	uint64_t wake_at;

	struct twr_module_peer
		peers[NET_HOSTS]; /* a rail is at its id, and has a device if it is there */
	unsigned int module_changes, proofs, works, controls, channels, proof_channels;
	uint64_t bytes; /* sent and received, with their Ethernet framing */
	char log[1024]; /* the lines since it was emptied, as far as they fit */
	char control[128]; /* the last one given to the module */

	unsigned int task_count; /* none is above this */
	struct task {
		int id; /* zero for none */
		bool proof;
		bool passed; /* and ends at the deadline */
		uint64_t peer, deadline;
		unsigned int rail;
		uint8_t secret[TWR_SECRET_SIZE];
		char args[128];
	} tasks[NET_TASKS];
};

struct client {
	struct host *host;
	int error; /* an errno, or NET_PENDING */
	char text[TWR_ERROR_SIZE];
	uint8_t bytes[32768];
	struct twr_unpacker body;
};

struct wire_frame {
	uint64_t due;
	struct host *from;
	unsigned int half;
	uint8_t mac[TWR_MAC_SIZE];
	size_t size;
	uint8_t bytes[TWR_FRAME_MAX];
};

extern struct net {
	uint64_t now;
	unsigned int count;
	unsigned int loss_percent, jitter_ms;
	unsigned int
		broken_kinds[2]; /* by half of a port: a mask of GID kinds that carry no RDMA */
	bool recording;
	struct wire_frame *tape;
	size_t taped;
	struct host hosts[NET_HOSTS]; /* last */
} net;

/* Running hosts, "node0" and up, each with two ports and no cable. */
void net_create(unsigned int count, uint64_t seed);
int net_destroy(void **state);
void net_run(unsigned int ms);
uint32_t net_random(uint32_t below);
/* Sends a frame again, now. */
void net_inject(const struct wire_frame *frame);

void host_start(struct host *host);
void host_stop(struct host *host);
/* Segment zero pulls the cable. */
void host_plug(struct host *host, unsigned int port, int segment);
/* After a change to its ports or its name. */
void host_rescan(struct host *host);
void host_load_module(struct host *host, bool loaded);
/* Ends a worker. */
void host_end_task(struct host *host, struct task *task, const char *failure);
struct task *host_worker(struct host *host);
struct twr_module_peer *host_module_peer(struct host *host, const struct host *other);
/* A mask of the rails to @other that the module would give to a channel. */
unsigned int host_proved(struct host *host, const struct host *other);

/* Every host knows the uids 1000 and 1001 as ann, and 1002 as bob. Others have no name. */
struct client *client_ask_as(struct host *host, uid_t uid, const struct twr_packer *request);
struct client *client_ask(struct host *host, bool root, const struct twr_packer *request);
/* Runs until there is a reply, and returns its errno. */
int client_wait(struct client *client);
void client_close(struct client *client);

/* What the commands do. These spell each request out, apart from its format. */

void begin_request(struct twr_packer *request, enum twr_ask ask);
void ask_invite(struct host *host, unsigned int seconds, char token[TWR_TOKEN_SIZE]);
struct client *ask_join(struct host *host, const char *token);
/* Valid until the next call. */
const struct twr_status *ask_status(struct host *host, unsigned int flags);
/* A mask of the rails to @other that are up. */
unsigned int ask_up(struct host *host, const struct host *other);

/* Valid until the next call. */
const struct twr_map *ask_map(struct host *host);
struct client *ask_claim(struct host *host, const char *job, unsigned int rank, unsigned int ranks,
			 uint32_t timeout_ms);
struct client *ask_leave(struct host *host);
struct client *ask_rotate(struct host *host, const char *remove);

/* Whether @from's engine can get a message to @to's. */
bool host_reaches(struct host *from, struct host *to);
/* Runs until every host has one map, with @rails up on each link. Returns how long that took. */
unsigned int net_converge(unsigned int links, unsigned int rails);
void net_cable_ring(void);

/* Joins every host to the first one's cluster, and lets the rails come up. */
void net_join(void);
/* net_create(), every port 0 on one segment, and net_join(). */
void net_switch(unsigned int count, uint64_t seed);
/* Likewise, with each port 0 cabled to the next host's port 1. */
void net_ring(unsigned int count, uint64_t seed);

#define HOST(n) (&net.hosts[n])

#define assert_mentions(text, part)                                  \
	do {                                                         \
		if (!strstr(text, part))                             \
			fail_msg("\"%s\" lacks \"%s\"", text, part); \
	} while (0)

#define assert_refused(asker, number, part)               \
	do {                                              \
		struct client *refused = (asker);         \
                                                          \
		client_wait(refused);                     \
		assert_mentions(refused->text, part);     \
		assert_int_equal(refused->error, number); \
		client_close(refused);                    \
	} while (0)

#define net_test(name) cmocka_unit_test_teardown(name, net_destroy)

#endif /* NET_H */
