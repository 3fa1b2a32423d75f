/* SPDX-License-Identifier: MIT */
/*
 * The local backend: a NIC made of memcpy(), between one user's threads or processes.
 *
 *   poller, copiers  writes go straight into the peer's memory     rail.c, copier.c, copy.c
 *   service thread   all else goes over one unix socket a channel  service.c, link.c
 *
 * An exported region is a window: the same address in this process, a mapped memfd in another, or
 * for memory that has no memfd, an address for process_vm_writev().
 * Everything is under the host's lock, except what the copiers share and the gates.
 */
#ifndef TWR_LOCAL_H
#define TWR_LOCAL_H

#include <sys/types.h>

#include "lib/backend.h"
#include "lib/host.h"
#include "lib/pace.h"

#define TWR_CACHE_ALIGNED __attribute__((aligned(TWR_RING_ALIGN)))

/* Of the gate and of everything sent on a socket. The engine's messages have their own. */
#define TWR_LOCAL_VERSION 3
#define TWR_LOCAL_PEER 1 /* the engine's number for every peer: the secret alone finds one */
#define TWR_LOCAL_PAYLOAD 128 /* the longest message of the engine's */
#define TWR_COPIER_JOBS 256U
#define TWR_COPIERS 7U /* the first is whoever holds the lock; the others are threads */

/*
 * Shared memory by which an end keeps the peer out of its regions, as destroying a queue pair or a
 * key would. A writer makes its count odd and then reads the rest; the owner changes the rest and
 * then waits for odd counts to move on.
 */
struct twr_gate {
	struct {
		uint32_t count;
	} TWR_CACHE_ALIGNED writers[TWR_COPIERS];
	uint32_t shut;
	uint32_t reachable; /* set by the peer: it may write to this process by address */
	uint64_t token; /* random; the peer reads it by address too, to be sure of the process */
	uint32_t tickets[TWR_ENG_SLOTS]; /* by window: which opening of it is valid, or zero */
};

/* A region of the peer's, as this process reaches it. */
struct twr_local_window {
	uint32_t key; /* zero if unused */
	uint32_t ticket;
	uint64_t address, length; /* as work requests know it */
	char *base;
	bool foreign; /* @base is in the peer's address space */
	void *mapping; /* NULL if it is foreign, or the peer is this process */
	size_t mapping_length;
};

/* A work request, with its destination looked up. */
struct twr_local_step {
	char *to; /* NULL if there is nothing to write */
	const void *from;
	uint32_t length;
	uint32_t ticket;
	uint16_t window;
	uint8_t op; /* enum twr_wr_op */
	bool foreign; /* as its window is */
};

/* A post. */
struct twr_chain {
	unsigned int copiers; /* a bit for each that has yet to finish its part */
	uint32_t until[TWR_COPIERS]; /* the count of jobs that it will then have done */
	bool has_data, unsignalled;
	bool announced; /* the service thread knows of its message */
	struct twr_local_step last; /* a signal or a message, if any */
	unsigned char bytes[TWR_ENG_MESSAGE_SIZE]; /* what that had inline */
	/* Only on a shaped wire: the chain starts at that time, with this data. */
	uint64_t due_ns;
	struct twr_local_step held;
};

/* Chains are counted as they go: reaped <= finished <= started <= posted. */
struct twr_local_rail { /* NOLINT(clang-analyzer-optin.performance.Padding): copiers read a line */
	struct twr_link *link;
	struct twr_gate *gate; /* the peer's */
	int stopped; /* why no more will finish, as a -errno; shared with the copiers */
	TWR_CACHE_ALIGNED uint32_t posted;
	uint32_t started, finished, reaped;
	unsigned int unsignalled; /* unfinished chains of data alone, which later signals cover */
	struct twr_chain queue[TWR_ENG_SEND_DEPTH];
};

/* A channel, and its connection to the other end. */
struct twr_link {
	struct twr_eng_channel channel;
	struct twr_local *local;
	struct twr_list node;

	int listener, socket, peer_pidfd; /* each -1 if there is none */
	bool readable, peer_exited, connect_wanted;
	bool same_process;
	pid_t claimed_pid; /* only to count the ranks that share the cores */
	pid_t peer_pid; /* zero unless its memory can be written by address */
	bool lent_addresses; /* the peer has had a window that is foreign to it */
	size_t control_length; /* of the newest control message, until it is sent */
	unsigned char control[TWR_LOCAL_PAYLOAD];

	struct twr_gate *gate, *peer_gate;
	uint32_t last_ticket;
	uint32_t open_keys[TWR_ENG_SLOTS]; /* by window: the regions that the peer can reach */
	uint32_t window_end; /* none of @windows from here on has been used */
	struct twr_local_window windows[TWR_ENG_SLOTS];
	struct twr_local_rail rails[TWR_CHANNEL_RAILS];
};

/* One cache line says it all, since each line that another core wrote is a miss. */
struct twr_copy_job {
	uint32_t ready; /* its number, counted from one; written last */
	uint32_t signal_length; /* zero if the poller writes the signal, or there is none */
	struct twr_local_step data;
	struct twr_local_rail *rail;
	char *signal; /* in the data's window */
	uint64_t value;
} __attribute__((aligned(64)));

/* The holder of the lock gives it jobs, which it does in order. */
struct twr_copier { /* NOLINT(clang-analyzer-optin.performance.Padding): a line per thread */
	unsigned int index;
	bool stopping, drowsy;
	uint64_t spin_ns; /* without a job, before it sleeps */
	pthread_t thread;
	struct twr_alarm alarm;
	TWR_CACHE_ALIGNED uint32_t given;
	uint32_t done_seen;
	TWR_CACHE_ALIGNED uint32_t done;
	TWR_CACHE_ALIGNED struct twr_copy_job jobs[TWR_COPIER_JOBS];
};

/* Memory that the backend allocated, and so can show to another process. */
struct twr_local_block {
	struct twr_list node;
	char *address;
	size_t length;
	int fd;
};

struct twr_local {
	struct twr_host host;
	struct twr_list links, blocks;
	struct twr_eng_counters counters;
	uint32_t last_key;
	pthread_t service;
	int epoll, event;
	bool kicked, stopping;
	unsigned int other_processes; /* that have a link to this domain */
	unsigned int threads, last_thread; /* copiers that run, and the last to get a job */
	unsigned int unfinished; /* chains with data */
	uint64_t busy_since_ns, busy_ns; /* the time with any of those; anyone may read the sum */
	struct twr_pace pace;
	uint64_t wire_free_ns; /* see wire_of() */
	struct twr_copier copiers[TWR_COPIERS];
};

static inline struct twr_link *twr_link_of(struct twr_eng_channel *channel)
{
	return container_of(channel, struct twr_link, channel);
}

enum twr_packet_type {
	TWR_PACKET_HELLO =
		1, /* @number is the sender's pid; comes with its gate, and its address */
	TWR_PACKET_CONTROL = 2, /* a payload */
	TWR_PACKET_SEND = 3, /* a payload for rail @number */
	TWR_PACKET_WINDOW = 4, /* opens window @number, with a memfd if need be; key 0 shuts it */
};

struct twr_packet {
	uint16_t version; /* stays first in every version */
	uint16_t type;
	uint32_t number;
	uint32_t length; /* of @payload */
	uint32_t reserved;
	union {
		unsigned char payload[TWR_LOCAL_PAYLOAD];
		struct twr_packet_window {
			uint32_t key, ticket;
			uint64_t address, length;
			uint64_t offset; /* in the memfd */
		} window;
	};
};

/* memory.c */

/* Makes a mapped memfd, or returns -errno. */
int twr_shared_create(void **address, size_t length);
/* NULL, with errno, on failure. */
void *twr_shared_map(int fd, uint64_t offset, size_t length);
int twr_local_alloc(void *context, struct twr_memory *memory, size_t length, bool gpu);
void twr_local_free(void *context, struct twr_memory *memory);
/* The block that holds all of @region, if any. */
const struct twr_local_block *twr_block_find(struct twr_local *local,
					     const struct twr_eng_region *region);

/* foreign.c */

/* Finds out whether process @pid, whose gate is at @address there, can be written by address. */
void twr_foreign_probe(struct twr_link *link, pid_t pid, uint64_t address);
/* -ESRCH if the peer has exited. */
int twr_foreign_write(const struct twr_link *link, const struct twr_local_step *step);

/* window.c */

/* On return the peer writes nothing more. */
void twr_gate_shut(struct twr_link *link);
/* Makes the open windows those of the channel's exports. -EAGAIN if it must be called again. */
int twr_windows_publish(struct twr_link *link);
int twr_window_receive(struct twr_link *link, const struct twr_packet *packet, int fd);
void twr_windows_release(struct twr_link *link);

/* rail.c */

int twr_rail_post(struct twr_eng_rail *rail, const struct twr_wr *wrs, unsigned int count);
int twr_rail_poll(struct twr_eng_rail *rail);
/* The message that waits for the service thread, if any, which then calls sent. */
const struct twr_local_step *twr_rail_message(const struct twr_local_rail *rail);
void twr_rail_message_sent(struct twr_local_rail *rail);
/* Waits until no copier has anything of the link's. What a shaped wire holds back goes at once. */
void twr_rails_settle(struct twr_link *link);
void twr_rails_halt(struct twr_link *link);

/* copier.c */

int twr_copiers_start(struct twr_local *local, bool alone);
void twr_copiers_stop(struct twr_local *local);
/* Shares @data out among the copiers, and notes in @chain which. One may take its signal too. */
void twr_copiers_give(struct twr_local_rail *rail, struct twr_chain *chain,
		      const struct twr_local_step *data);
/* Whether all of @chain's data has landed. Does some of the first copier's jobs if need be. */
bool twr_copiers_done(struct twr_local *local, struct twr_chain *chain);

/* copy.c */

/* The gate is shut, or we halted. Nothing failed: news of the channel's end is on its way. */
#define TWR_STOPPED_QUIETLY (-ESHUTDOWN)

/* A writer is inside a gate from the first until the second, which needs a release before it. */
void twr_gate_enter(struct twr_gate *gate, unsigned int copier);
void twr_gate_leave(struct twr_gate *gate, unsigned int copier);
/* From inside the gate. A rail that has stopped, or that this stops, writes nothing. */
void twr_step_write(struct twr_local_rail *rail, const struct twr_local_step *step);
void twr_step_prefetch(const struct twr_local_step *step);

/* link.c */

/* -EAGAIN if it could not be sent, for now or because the peer has gone. */
int twr_link_send(struct twr_link *link, struct twr_packet *packet, int fd);
/* Does what the link's sockets and queues ask for. True if it must soon be called again. */
bool twr_link_serve(struct twr_link *link);
/* Sends the last control message, and lets go of all but the link's own memory. */
void twr_link_hang_up(struct twr_link *link);

/* service.c */

int twr_service_start(struct twr_local *local);
void twr_service_stop(struct twr_local *local);
/* Has the service thread look at every link. */
void twr_service_kick(struct twr_local *local);
/* Has it look at @link whenever @fd is readable. @is_pidfd: that means the peer has exited. */
int twr_service_watch(struct twr_link *link, int fd, bool is_pidfd);
/* Closes *@fd, if it is open. */
void twr_service_forget(struct twr_link *link, int *fd);

/* rendezvous.c */

int twr_local_rendezvous(void *context, struct twr_team *team, const struct twr_job_key *job,
			 int rank, int ranks, int timeout_ms);

#endif /* TWR_LOCAL_H */
