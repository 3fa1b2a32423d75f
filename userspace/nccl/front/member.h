/* SPDX-License-Identifier: MIT */
/* This process's rank in one NCCL communicator. The program has NCCL's handle; we keep a table. */
#ifndef TWR_FRONT_MEMBER_H
#define TWR_FRONT_MEMBER_H

#include <pthread.h>
#include <stdatomic.h>

#include "control/rendezvous.h"
#include "network.h"
#include "order.h"
#include "real.h"

struct twr_front_member {
	struct twr_nccl_comm *real;
	/* Until a split or a shrink is over: NCCL fills @real, and we then fill @place. */
	struct twr_nccl_comm *parent, **place;

	const struct twr_real *nccl;
	struct twr_network_choice network;
	bool blocks;

	/* Where the ranks vote, and on what. A child takes both from its parent. */
	struct twr_nccl_id id;
	uint64_t question;
	/* Of this communicator, so far. Shrinks count by whom they leave out, who takes no part. */
	atomic_uint splits;
	atomic_uchar shrinks[1 << TWR_MAX_RANKS];
	bool owes_vote; /* a child does, if its parent is served */

	/* The monitor waits for NCCL, and then watches for failure. Until @ready, all below is its. */
	pthread_t monitor;
	atomic_bool ready;
	atomic_bool leaving; /* the monitor is to end */

	int rank, ranks;
	CUcontext context;
	struct twr_comm *comm; /* NULL if all calls go to NCCL */
	struct twr_stream_order order;
	int refusal; /* if not zero, every call gets this result */

	atomic_bool collected; /* the program has been given the failure */
	atomic_bool abandoned; /* it has asked for the kernels to stop */

	/* A non-blocking NCCL has yet to launch on @pending_stream; under @pending_lock. */
	atomic_bool pending;
	CUstream pending_stream;
	pthread_mutex_t pending_lock;

	unsigned int users; /* under the table's lock, as are @parent, @place and @next */
	struct twr_front_member *next;
	struct twr_front_member *next_in_group;
};

/* member.c */

struct twr_front_member *twr_member_new(void);
/* Enters it in the table, and starts its monitor. */
void twr_member_start(struct twr_front_member *member);
/* The member for @real, which then stays until the put; or NULL. */
struct twr_front_member *twr_member_get(const struct twr_nccl_comm *real);
void twr_member_put(struct twr_front_member *member);
/* Takes over the caller's get. Ends the monitor, and leaves the member to the caller alone. */
void twr_member_remove(struct twr_front_member *member);
/* Removes and returns a member that is being made from @parent, or NULL. */
struct twr_front_member *twr_member_remove_child(const struct twr_nccl_comm *parent);
/* May wait for any kernel of the context. */
void twr_member_free(struct twr_front_member *member);

/* For the monitor: makes the member ready, and hands a child to the program. */
void twr_member_publish(struct twr_front_member *member);
/* TWR_NCCL_IN_PROGRESS while a child of @parent is not ready, else zero. */
int twr_member_children_state(const struct twr_nccl_comm *parent);
/* Whether any communicator of the process is served. */
bool twr_members_serve(void);

/* Makes the context current, and lets our calls pass a capture that is under way. */
CUstreamCaptureMode twr_member_enter(const struct twr_front_member *member);
void twr_member_leave(CUstreamCaptureMode mode);

/* monitor.c */

/* The thread's function; @argument is the member. */
void *twr_monitor_run(void *argument);
/* Waits until the member is ready, and gives the refusal or zero. */
int twr_monitor_await_ready(struct twr_front_member *member);
/* Once it is ready: the result that the program is due, or zero. It then counts as told. */
int twr_monitor_collect(struct twr_front_member *member);
/* Ends the kernels that wait on @real, for good; unless @always, only if it has failed. */
void twr_monitor_abandon(const struct twr_nccl_comm *real, bool always);
/* Says why a call fails, and keeps that for ncclGetLastError(). Returns @result. */
int twr_monitor_report(int result, const char *why);
/* That text, until the next communicator is made; or NULL. */
const char *twr_monitor_last_report(void);
void twr_monitor_forget_report(void);

#endif /* TWR_FRONT_MEMBER_H */
