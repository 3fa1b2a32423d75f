/* SPDX-License-Identifier: MIT */
/*
 * The NCCL net plugin. An NCCL connection carries messages one way, and is one channel:
 *
 *   receiver                                      sender
 *   irecv: put an invitation                -->   isend: NULL until it is there,
 *   test: the signal holds number and size  <--     then put the message; test: the put is done
 *
 * Functions return 0 or -errno and set the last error; plugin.c reports it to NCCL.
 * An end's data calls come from one thread at a time, and its set-up calls from any other.
 */
#ifndef TWR_NET_H
#define TWR_NET_H

#include "abi.h"
#include "lib/daemon.h"
#include "lib/domain.h"

#define TWR_NET_MAGIC 0x4e525754U /* "TWRN" */
#define TWR_NET_VERSION 1U /* of the handle and the mailbox */
#define TWR_NET_MAILBOX_SLOT 0U
#define TWR_NET_SLOTS 256U
#define TWR_NET_RINGS 16U /* enough for all the channels that a domain may have */
#define TWR_NET_MAX_BYTES (1UL << 30) /* test() gives a size as an int */

/* What a listener tells the end that will connect. Little-endian, as the mailbox is. */
struct twr_net_handle {
	uint32_t magic;
	uint16_t version; /* these two stay first in every version */
	uint16_t local; /* whether the listener is on the local backend */
	uint8_t secret[TWR_SECRET_SIZE];
	char node[TWR_NAME_SIZE];
};

static_assert(sizeof(struct twr_net_handle) <= TWR_NET_HANDLE_SIZE, "NCCL's room for a handle");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "what is sent is not converted");

/*
 * Each end exports an array of these, and message n uses entry n % TWR_NET_REQUESTS. The signal's
 * upper half is n + 1. Its lower half is the receive's size at the sender, and the message's at
 * the receiver.
 */
struct twr_net_entry {
	struct twr_signal signal;
	struct twr_net_invitation {
		uint64_t offset;
		uint64_t slot;
	} invitation;
} __attribute__((aligned(64)));

/* The connections of one communicator; before version 11, those made by one thread. */
struct twr_net_domain {
	struct twr_list node;
	unsigned int users; /* under domain.c's lock, as @ends is */
	struct twr_list ends;
	pid_t thread; /* zero if it is a context */
	struct twr_domain *domain;
	bool local;

	pthread_mutex_t lock; /* @cluster and @rings */
	struct twr_cluster cluster; /* on the local backend, one peer stands for all */
	struct twr_ring *rings[TWR_NET_RINGS];

	pthread_mutex_t memory_lock; /* @pins, and each end's @memories */
	struct twr_list pins;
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

/* A node that the other end may be on. */
struct twr_net_candidate {
	char node[TWR_NAME_SIZE];
	struct twr_channel *channel; /* NULL while it cannot be opened */
};

enum twr_net_stage {
	TWR_NET_LISTENING, /* a listener stays so: it only starts other ends */
	TWR_NET_SEEKING, /* for the other end among the candidates */
	TWR_NET_GREETING, /* waiting for the other end's mailbox */
	TWR_NET_READY,
};

struct twr_net_end {
	/* Fixed once it is ready. Its doorbell has the number of the channel's status word. */
	struct twr_ring *ring;
	const uint32_t *status, *doorbell, *done;
	unsigned int doorbell_index;
	uint32_t channel_handle;
	struct twr_net_entry *mailbox;
	struct twr_region *mailbox_region;
	bool sending;

	bool broken; /* @channel has been given up, and its doorbell may be another's */
	uint64_t messages;
	struct twr_net_request requests[TWR_NET_REQUESTS];

	struct twr_net_domain *domain;
	struct twr_list node;
	struct twr_channel *channel;
	char peer[TWR_NAME_SIZE];
	struct twr_net_memory *memories[TWR_NET_SLOTS];

	enum twr_net_stage stage;
	uint8_t secret[TWR_SECRET_SIZE];
	uint64_t deadline_ns, retry_ns;
	unsigned int candidate_count;
	struct twr_net_candidate *candidates;
	struct twr_net_end *next; /* a listener's: the end that it will accept, if started */
};

struct twr_net_totals {
	uint64_t connections, sends, receives;
};

/* domain.c */

/* A context is new. Otherwise it is the calling thread's, which is made if need be. */
int twr_net_domain_get(struct twr_net_domain **domain, bool context);
void twr_net_domain_put(struct twr_net_domain *domain);
/* Closes what NCCL has abandoned, as it does on an abort, and puts the context. */
void twr_net_domain_finalize(struct twr_net_domain *domain);
/* Asks the daemon for the cluster again. While that restarts, the last answer stands. */
void twr_net_domain_refresh(struct twr_net_domain *domain);
void twr_net_domain_cluster(struct twr_net_domain *domain, struct twr_cluster *cluster);
int twr_net_domain_open_channel(struct twr_net_domain *domain, struct twr_channel **channel,
				const char *peer, const uint8_t secret[TWR_SECRET_SIZE]);
/* An end holds its domain between these two. */
void twr_net_domain_add_end(struct twr_net_domain *domain, struct twr_net_end *end);
void twr_net_domain_remove_end(struct twr_net_end *end);
/* The sending end that is still connecting with @secret, if any. */
struct twr_net_end *twr_net_domain_find_end(struct twr_net_domain *domain,
					    const uint8_t secret[TWR_SECRET_SIZE]);
struct twr_net_totals twr_net_totals(void);

/* connect.c. Connecting and accepting never wait: they give NULL until the end is ready. */

int twr_net_listen(struct twr_net_domain *domain, void *handle, struct twr_net_end **listener);
int twr_net_connect(struct twr_net_domain *domain, const void *handle, struct twr_net_end **end);
int twr_net_accept(struct twr_net_end *listener, struct twr_net_end **end);
void twr_net_listener_close(struct twr_net_end *listener);
/* Stops the channel at once, so that nothing more is read or written. The peer gets an error. */
void twr_net_break(struct twr_net_end *end);
void twr_net_close(struct twr_net_end *end);

/* memory.c */

/* No bytes give NULL, which is good for empty messages. */
int twr_net_register(struct twr_net_end *end, void *address, size_t length,
		     struct twr_net_memory **memory);
int twr_net_deregister(struct twr_net_end *end, struct twr_net_memory *memory);
/* Once the channel is closed. */
void twr_net_forget_memories(struct twr_net_end *end);

/* transfer.c. No system call, lock or allocation unless they fail. NULL means "try again". */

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
