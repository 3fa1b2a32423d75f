/* SPDX-License-Identifier: MIT */
/*
 * The NCCL net plugin. An NCCL connection carries messages one way:
 *
 *   receiver                                      sender
 *   irecv: put an invitation                -->   isend: NULL until it is there,
 *   test: the signal holds number and size  <--     then put the message; test: the put is done
 *
 * NCCL makes a connection to a peer for each of its own channels, of which it has up to 64. They
 * share one channel of ours, a trunk.
 *
 * Functions return 0 or -errno and set the last error; plugin.c reports it to NCCL.
 * An end's data calls come from one thread at a time, and its set-up calls from any other.
 */
#ifndef TWR_NET_H
#define TWR_NET_H

#include "abi.h"
#include "control/client.h"
#include "lib/domain.h"

#define TWR_NET_MAGIC 0x4e525754U /* "TWRN" */
#define TWR_NET_VERSION 2U /* of the handle and the mailbox */
#define TWR_NET_MAILBOX_SLOT 0U
#define TWR_NET_SLOTS 256U
/* NCCL registers up to three buffers on each end, and each buffer takes a slot. */
#define TWR_NET_TRUNK_ENDS 64U
#define TWR_NET_RETRY_MS 100
#define TWR_NET_PATIENCE_MS 30000 /* with a daemon that is down, or a listener that is silent */
#define TWR_NET_RINGS 16U /* enough for all the channels that a domain may have */
#define TWR_NET_MAX_BYTES (1UL << 30) /* test() gives a size as an int */

/* What a listener tells the end that will connect. Little-endian, as the mailbox is. */
struct twr_net_handle {
	uint32_t magic;
	uint16_t version; /* these two stay first in every version */
	uint16_t local; /* whether the listener is on the local backend */
	uint8_t secret[TWR_SECRET_SIZE]; /* its domain's */
	uint64_t listener; /* its number in that domain, from 1 */
	uint64_t node_id;
	char node[TWR_NAME_SIZE];
};

static_assert(sizeof(struct twr_net_handle) <= TWR_NET_HANDLE_SIZE, "NCCL's room for a handle");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "what is sent is not converted");

/*
 * A connection's message n uses its entry n % TWR_NET_REQUESTS. The signal's upper half is n + 1.
 * Its lower half is the receive's size at the sender, and the message's at the receiver.
 */
struct twr_net_entry {
	struct twr_signal signal;
	struct twr_net_invitation {
		uint64_t offset;
		uint64_t slot;
	} invitation;
} __attribute__((aligned(64)));

/*
 * Each side of a trunk exports one. The sender gives a new connection the next index, and puts the
 * listener's number as its greeting. The receiver accepts it by putting the same. An index serves
 * only once, because a signal may not be cleared.
 */
struct twr_net_mailbox {
	struct twr_signal greetings[TWR_NET_TRUNK_ENDS];
	struct twr_net_entry entries[TWR_NET_TRUNK_ENDS][TWR_NET_REQUESTS];
};

/* The connections of one communicator; before version 11, those made by one thread. */
struct twr_net_domain {
	struct twr_list node;
	unsigned int users; /* under domain.c's lock, as @ends is */
	struct twr_list ends;
	pid_t thread; /* zero if it is a context */
	struct twr_domain *domain;
	bool local;

	uint8_t secret[TWR_SECRET_SIZE];

	pthread_mutex_t lock; /* the rest, and all that set-up calls change in trunks and ends */
	struct twr_cluster cluster; /* on the local backend, one peer stands for all */
	struct twr_ring *rings[TWR_NET_RINGS];
	struct twr_list trunks, pins, listeners;
	uint64_t last_listener;
	struct twr_net_listening *listening; /* while there are listeners */
};

struct twr_net_listener {
	struct twr_net_domain *domain;
	struct twr_list node;
	uint64_t number;
};

/* A region, shared by every registration of the same bytes. */
struct twr_net_pin {
	struct twr_list node;
	struct twr_region *region;
	unsigned int users;
	bool remote;
};

/* A registration on one end. */
struct twr_net_memory {
	char *address;
	size_t length;
	uint32_t region;
	uint16_t slot;
	unsigned int users;
	struct twr_net_end *end;
	struct twr_net_pin *pin;
};

struct twr_net_request {
	struct twr_net_end *end;
	const struct twr_net_memory *memory; /* NULL for an empty message, and once it is tested */
	bool busy;
	uint32_t number; /* the message's, from 1 */
	uint32_t size;
	uint32_t rung; /* a send's doorbell after its put */
};

/* How a sender asks for the other side of its trunk; see listen.c. */
struct twr_net_dial {
	struct twr_channel *channel;
	uint8_t secret[TWR_SECRET_SIZE]; /* the listener's domain's */
	uint64_t salt;
	uint64_t deadline_ns, retry_ns;
	int turn; /* on the local backend, a socket whose name keeps other senders away, if not negative */
	bool asked;
};

enum twr_net_stage {
	TWR_NET_OPENING, /* until the other side has opened the channel too */
	TWR_NET_IMPORTING, /* until it has exported its mailbox */
	TWR_NET_READY,
};

/* One side of a channel that carries connections from one domain to another. */
struct twr_net_trunk {
	/* Fixed once it is ready. Its doorbell has the number of the channel's status word. */
	struct twr_ring *ring;
	const uint32_t *status, *doorbell, *done;
	unsigned int doorbell_index;
	uint32_t channel_handle;
	struct twr_region *mailbox;
	bool sending;

	bool ringing; /* a thread has the doorbell */
	bool broken; /* @channel has been given up, and its doorbell may be another's */

	struct twr_net_domain *domain;
	struct twr_list node;
	struct twr_channel *channel;
	struct twr_cluster_peer peer; /* only its name and id */
	uint8_t secret[TWR_SECRET_SIZE];
	enum twr_net_stage stage;
	uint64_t retry_ns;
	struct twr_net_dial dial;
	uint64_t used, live; /* the indexes that have had an end, and those that still have */
	struct twr_net_end *ends[TWR_NET_TRUNK_ENDS];
	struct twr_net_memory *memories[TWR_NET_SLOTS];
};

/* One end of a connection. */
struct twr_net_end {
	struct twr_net_trunk *trunk;
	struct twr_net_entry *entries;
	unsigned int index;
	bool sending;
	uint64_t messages;
	struct twr_net_request requests[TWR_NET_REQUESTS];

	struct twr_net_domain *domain;
	struct twr_list node;
	uint64_t listener;
	bool greeted; /* its own greeting has been put */
	bool ready;
};

struct twr_net_totals {
	uint64_t connections, sends, receives;
};

/* domain.c */

/* A context is new. Otherwise it is the calling thread's, which is made if need be. */
int twr_net_domain_get(struct twr_net_domain **domain, bool context);
void twr_net_domain_hold(struct twr_net_domain *domain);
void twr_net_domain_put(struct twr_net_domain *domain);
/* Closes what NCCL has abandoned, as it does on an abort, and puts the context. */
void twr_net_domain_finalize(struct twr_net_domain *domain);
/* An end holds its domain between these two. */
void twr_net_domain_add_end(struct twr_net_domain *domain, struct twr_net_end *end);
void twr_net_domain_remove_end(struct twr_net_end *end);
struct twr_net_totals twr_net_totals(void);
/* Under the domain's lock. -EAGAIN for a cause that may pass. */
int twr_net_domain_open_channel(struct twr_net_domain *domain, struct twr_channel **channel,
				const struct twr_cluster_peer *peer,
				const uint8_t secret[TWR_SECRET_SIZE]);

/* listen.c, under the domain's lock. Nothing waits. */

/* For each new listener. */
int twr_net_listening_start(struct twr_net_domain *domain);
/* Adds the trunks that senders have asked for. */
int twr_net_listening_serve(struct twr_net_domain *domain);
void twr_net_listening_stop(struct twr_net_domain *domain);
/* Adds a trunk to the domain that made @handle. */
int twr_net_dial_start(struct twr_net_domain *domain, const struct twr_net_handle *handle,
		       struct twr_net_trunk **trunk);
/* Call until the trunk has left TWR_NET_OPENING. */
int twr_net_dial_advance(struct twr_net_trunk *trunk);
void twr_net_dial_stop(struct twr_net_dial *dial);

/* trunk.c, under the domain's lock */

int twr_net_trunk_add(struct twr_net_domain *domain, struct twr_net_trunk **trunk, bool sending,
		      const struct twr_cluster_peer *peer, const uint8_t secret[TWR_SECRET_SIZE]);
/* Exports @region as the mailbox, and does not wait for the peer's engine. */
int twr_net_offer(struct twr_channel *channel, struct twr_region *region);
/* Takes the trunk as near to TWR_NET_READY as it can without waiting. */
int twr_net_trunk_advance(struct twr_net_trunk *trunk);
/* Whether either side has closed it or given it up, as opposed to its failing. */
bool twr_net_trunk_was_left(const struct twr_net_trunk *trunk);
/* 0 until it has ended; then the error that says why. */
int twr_net_trunk_check(const struct twr_net_trunk *trunk);
/* Stops the channel at once, so that nothing more is read or written. All its connections fail. */
void twr_net_trunk_break(struct twr_net_trunk *trunk);
void twr_net_trunk_remove(struct twr_net_trunk *trunk);

/* connect.c. Connecting and accepting never wait: they give NULL until the end is ready. */

int twr_net_listen(struct twr_net_domain *domain, void *handle, struct twr_net_listener **listener);
int twr_net_connect(struct twr_net_domain *domain, const void *handle, struct twr_net_end **end);
int twr_net_accept(struct twr_net_listener *listener, struct twr_net_end **end);
void twr_net_listener_close(struct twr_net_listener *listener);
void twr_net_close(struct twr_net_end *end);

/* memory.c */

/* No bytes give NULL, which is good for empty messages. */
int twr_net_register(struct twr_net_end *end, void *address, size_t length,
		     struct twr_net_memory **memory);
int twr_net_deregister(struct twr_net_end *end, struct twr_net_memory *memory);
/* Under the domain's lock. */
void twr_net_deregister_all(struct twr_net_end *end);

/* transfer.c. No system call, wait or allocation unless they fail. NULL means "try again". */

/* Rings @put, and gives the doorbell after it. -EAGAIN if the doorbell is in use or full. */
int twr_net_ring(struct twr_net_trunk *trunk, struct twr_request *put, uint32_t *rung);
int twr_net_send(struct twr_net_end *end, const void *data, size_t size,
		 const struct twr_net_memory *memory, struct twr_net_request **request);
int twr_net_receive(struct twr_net_end *end, void *data, size_t size,
		    const struct twr_net_memory *memory, struct twr_net_request **request);
/* Once @done, the request is free again. */
int twr_net_test(struct twr_net_request *request, bool *done, uint32_t *size);
/* Whether a request that has not been tested to its end uses @memory, or for NULL, exists. */
bool twr_net_is_busy(const struct twr_net_end *end, const struct twr_net_memory *memory);

/* report.c */

/* Checks the settings, and sends later reports to @logger. */
int twr_net_report_start(twr_net_logger logger);
void twr_net_report_ready(const struct twr_net_domain *domain);
/* Says the last error, unless it was the last one said. Returns an enum twr_net_result. */
int twr_net_report_failure(int error) __attribute__((cold));

#endif /* TWR_NET_H */
