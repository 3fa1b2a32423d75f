/* SPDX-License-Identifier: MIT */
/*
 * What our own programs ask of twinraild; the ranks' rendezvous is in rendezvous.h.
 * Every call returns 0 or -errno, and twr_last_error() then says what went wrong and what to do.
 */
#ifndef TWR_CONTROL_CLIENT_H
#define TWR_CONTROL_CLIENT_H

#include <stdint.h>
#include <twinrail.h>

#define TWR_MAX_PEERS 64

struct twr_cluster {
	char node[TWR_NAME_SIZE]; /* this node, as its peers name it */
	uint64_t id;
	uint32_t half_mbit; /* a healthy half's speed */
	unsigned int peer_count;
	struct twr_cluster_peer {
		char name[TWR_NAME_SIZE]; /* for twr_channel_open() and twr_daemon_launch() */
		uint64_t id; /* for twr_channel_open_id() */
		uint32_t hops; /* above 1, it is reached through other nodes */
		uint32_t rails; /* a mask of the ids of the rails that are up; may be empty */
	} peers[TWR_MAX_PEERS]; /* sorted by name */
};

/* Lists the joined neighbours; map.h has the rest. Fails if there is no daemon, no module or no cluster. */
int twr_daemon_cluster(struct twr_cluster *cluster);

/* An argument holds only letters, digits and "%+,-./:=@_". */
#define TWR_LAUNCH_ARGS 24
#define TWR_LAUNCH_BYTES 1024 /* all the arguments together, each with its NUL */
#define TWR_LAUNCH_SECONDS 1800

/*
 * Starts `twinrail bench worker ARG...` on any member, as an unprivileged user, with standard
 * output discarded. @args ends with NULL. Does not wait for the peer: @fd becomes readable when
 * the worker was refused or has ended. The worker is killed after @seconds, or once @fd is closed.
 */
int twr_daemon_launch(int *fd, const char *peer, const char *const *args, unsigned int seconds);

/*
 * 0 if the worker exited with status 0. -EAGAIN if it still runs after @timeout_ms, of which zero
 * only looks and a negative one waits for ever. Any other error's text names the node, and gives
 * the refusal, or the exit status and the end of the worker's standard error.
 * The answer comes once. The caller closes @fd.
 */
int twr_daemon_launch_wait(int fd, int timeout_ms);

#endif /* TWR_CONTROL_CLIENT_H */
