/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The ring: the memory that a process shares with the engine.
 *
 * This file is the specification. It holds for every backend, and for CPU and GPU producers.
 * All fields are in the machine's byte order, and nothing depends on the page size.
 *
 * A ring has a header, one status word per channel, and some doorbells. Each doorbell has its own
 * circular queue of requests and its own done counter, and one producer at a time:
 *
 *   producer                                     engine
 *   1. write the data, and requests[n % depth]
 *   2. release at system scope
 *   3. doorbell = n + 1                    -->   copy each new request once, check it, post it
 *   4. CPU only: full barrier, and if the
 *      header says TWR_RING_ASLEEP, wake
 *                                          <--   done = n + 1, once the peer's NIC has it all
 *
 * A doorbell counts the requests submitted so far, modulo 2^32. Requests may be written long
 * before, and one store may submit several, to any of the ring's channels. A doorbell must never
 * be more than @depth ahead of the requests that the engine has taken.
 *
 * The done counter counts finished requests, in queue order. A request's slot and its source
 * bytes must not change until it is done, or until the peer has shown that it saw its signal.
 * A request on a channel that has ended is dropped and still counts as done, so read the
 * channel's status after the counter: the status is always written first.
 *
 * A ring made with TWR_RING_SENT also has a sent counter for each doorbell. It counts, in queue
 * order, the requests that no longer need the process. On queue pairs that outlive the process,
 * those are the ones that have been posted, so a producer that waits for it before it exits waits
 * for no answer from the peer. Anywhere else, as on a detour, they are the ones that are done.
 *
 * On a ring made with TWR_RING_UNFENCED a producer may leave out step 2, which costs a GPU a trip
 * to memory. The doorbell can then overtake the request and the data, so each of their aligned
 * 8-byte words must show by itself that it is new:
 *
 * - The engine zeroes each request as it takes it. The producer writes an unfenced request with
 *   every bit inverted, and the engine waits until none of its eight words is zero. A request with
 *   a word of all ones must therefore be written as it is, and rung with step 2.
 * - The put has TWR_PUT_EVEN or TWR_PUT_ODD, and no word of its source had that parity before.
 *   It needs neither if the producer has not written its source since it last took step 2.
 */
#ifndef TWINRAIL_RING_H
#define TWINRAIL_RING_H

#include <linux/types.h>

/* A channel has at most one rail on each half of a port. */
#define TWR_CHANNEL_RAILS 2

/* A ring's address, and each array in it, is aligned to this. */
#define TWR_RING_ALIGN 128
/* Each sent counter has a line to itself, since a GPU's reads of one line queue up. */
#define TWR_SENT_STRIDE (TWR_RING_ALIGN / 4)

/**
 * struct twr_signal - where a put announces itself, in the receiver's region
 * @word: one word per rail
 *
 * Every put stores its value in all the words, each after the data that took that rail. The put
 * has arrived when every word holds the value; the waiter then acquires at system scope. Puts are
 * not ordered with each other, so a signal carries one unconsumed put at a time.
 *
 * After a fault the words are what tells whether a put landed. So while a signal's region is
 * exported, only the puts of one channel write it, and the receiver never clears it; and a put
 * that is waited for has a value other than the last, and never zero.
 * A put that nobody waits for has the value zero, on a signal that is kept for such puts.
 */
struct twr_signal {
	__u64 word[TWR_CHANNEL_RAILS];
} __attribute__((aligned(16)));

/**
 * enum twr_op - what a request asks for
 * @TWR_OP_PUT: write into the peer's region, then set a signal there
 * @TWR_OP_ABORT: fail the ring and all its channels. The peers get TWR_FAULT_PEER_ABORTED, with
 *	the request's signal_value as the reason, as soon as the daemons can carry it. The fields
 *	that only a put uses are ignored.
 * @TWR_OP_AWAIT: hold this doorbell's queue until a signal here has signal_value, so that the puts
 *	behind it can pass on what has arrived. The signal is at signal_offset in src_region, and
 *	must keep the value until the request is done. If the channel, from which the put is to
 *	come, ends or is closed first, this becomes an abort and nothing behind it is sent: with a
 *	peer's reason as for TWR_ABORT_PASS_ON, or else dst_offset ORed with the channel's status.
 *	A peer's withdrawal waits for it, as for any request. Needs TWR_FEATURE_AWAIT.
 */
enum twr_op {
	TWR_OP_PUT = 1,
	TWR_OP_ABORT = 2,
	TWR_OP_AWAIT = 3,
};

/*
 * For TWR_OP_ABORT: if a peer's abort has already ended one of the ring's channels, give that
 * peer's reason instead. A GPU cannot read reasons, and this keeps the first cause from being lost.
 */
#define TWR_ABORT_PASS_ON 1U
/* For TWR_OP_AWAIT: a later value will do, one that is less than 2^63 ahead. */
#define TWR_AWAIT_AT_LEAST 2U
/*
 * For TWR_OP_PUT on an unfenced ring: hold this doorbell's queue until every 8-byte word of the
 * source is even, or odd, even if the channel has ended. The puts behind it may therefore send the
 * same bytes with no flag. The source's address and length are multiples of TWR_TAGGED_ALIGN.
 */
#define TWR_PUT_EVEN 4U
#define TWR_PUT_ODD 8U
#define TWR_TAGGED_ALIGN 64U

/**
 * struct twr_request - one entry of a doorbell's queue
 * @op: enum twr_op
 * @flags: zero, or those of the op
 * @channel: the handle of one of this ring's channels
 * @src_region: the handle of a region; ignored if @length is zero
 * @dst_slot: the slot in which the peer exported the destination; ignored if @length is zero
 * @signal_slot: the slot in which the peer exported the region that holds the signal
 * @src_offset: any alignment
 * @dst_offset: any alignment
 * @length: bytes; zero sets only the signal
 * @signal_offset: where the struct twr_signal is; its address must be a multiple of 16
 * @signal_value: stored as it is
 * @reserved: must be zero
 */
struct twr_request {
	__u16 op;
	__u16 flags;
	__u32 channel;
	__u32 src_region;
	__u16 dst_slot;
	__u16 signal_slot;
	__u64 src_offset;
	__u64 dst_offset;
	__u64 length;
	__u64 signal_offset;
	__u64 signal_value;
	__u64 reserved;
} __attribute__((aligned(16)));

/* The poller is not spinning. A CPU producer wakes it; a GPU waits for the end of its nap. */
#define TWR_RING_ASLEEP 1U

/**
 * struct twr_ring_header - the start of a ring, written by the engine alone
 * @flags: TWR_RING_*; ignore unknown bits
 * @fault: enum twr_fault. Once set it stays, the ring is no longer served, and all its channels
 *	have stopped. Written after the two fields below, and just before their status words.
 * @fault_doorbell: the doorbell whose request was refused
 * @fault_request: that request's number, as the doorbell counts, from zero
 * @detour_news: see struct twr_ioc_detour
 * @detour_work: likewise
 */
struct twr_ring_header {
	__u32 flags;
	__u32 fault;
	__u32 fault_doorbell;
	__u32 fault_request;
	__u32 detour_news;
	__u32 detour_work;
};

/**
 * struct twr_ring_layout - where things are, in bytes from the ring's address
 * @size: the whole ring
 * @status: __u32[], one per channel; opening a channel gives its index
 * @doorbells: __u32[doorbells], written by producers
 * @done: __u32[doorbells], written by the engine
 * @requests: struct twr_request[doorbells][depth], written by producers
 * @sent: __u32[doorbells][TWR_SENT_STRIDE], the first of each written by the engine;
 *        zero without TWR_RING_SENT
 * @reserved: zero
 */
struct twr_ring_layout {
	__u32 size;
	__u32 status;
	__u32 doorbells;
	__u32 done;
	__u32 requests;
	__u32 sent;
	__u32 reserved[2];
};

/**
 * enum twr_channel_state - the low byte of a status word
 * @TWR_CHANNEL_CONNECTING: the peer has not opened its end yet
 * @TWR_CHANNEL_OPEN: puts flow, or wait for the channel to heal
 * @TWR_CHANNEL_CLOSED: the peer closed its end in good order
 * @TWR_CHANNEL_FAILED: see the fault
 *
 * The last two stay until the channel is closed, when its word goes to the next one opened.
 * Whatever the peer's engine finished before it left has landed by then, so a waiter that sees the
 * channel end looks at its signal once more before it gives up.
 */
enum twr_channel_state {
	TWR_CHANNEL_CONNECTING = 0,
	TWR_CHANNEL_OPEN = 1,
	TWR_CHANNEL_CLOSED = 2,
	TWR_CHANNEL_FAILED = 3,
};

#define TWR_STATUS_STATE(status) (0xffU & (status))
#define TWR_STATUS_FAULT(status) (0xffU & ((status) >> 8))
#define TWR_STATUS_ENDED(status) (TWR_STATUS_STATE(status) >= TWR_CHANNEL_CLOSED)

/* Why a ring or a channel failed. Later versions add values. */
enum twr_fault {
	TWR_FAULT_NONE = 0,

	/* This process's ring held something wrong. These fail the ring. */
	TWR_FAULT_DOORBELL = 1, /* it moved backwards, or more than the depth ahead */
	TWR_FAULT_REQUEST = 2, /* an unknown op, or a flag or reserved field set */
	TWR_FAULT_CHANNEL = 3, /* not the handle of a connected channel of this ring */
	TWR_FAULT_SRC_REGION = 4, /* not the handle of a region */
	TWR_FAULT_SRC_RANGE = 5, /* offset and length leave the source region */
	TWR_FAULT_DST_SLOT = 6, /* the peer exported nothing in that slot */
	TWR_FAULT_DST_RANGE = 7, /* offset and length leave the peer's region */
	TWR_FAULT_SIGNAL_SLOT = 8, /* the peer exported nothing in that slot */
	TWR_FAULT_SIGNAL_RANGE = 9, /* outside its region, or not aligned */
	TWR_FAULT_ABORTED = 10, /* this process asked for it */
	/* Its memory changed under the engine. These fail the channels that needed it. */
	TWR_FAULT_REGION_CHANGED =
		11, /* other pages are mapped there; as a source, fails the ring */
	TWR_FAULT_IN_DOUBT = 12, /* no put wrote what a signal holds, so one may be lost or not */

	/* The other end is the cause. */
	TWR_FAULT_PEER_DIED = 32, /* its process ended without closing the channel */
	TWR_FAULT_PEER_ABORTED = 33, /* its process gave up; the reason is its own */
	TWR_FAULT_PEER_FAILED = 34, /* its end failed; the reason is the enum twr_fault there */
	TWR_FAULT_PEER_REMOVED = 35, /* the daemon took the node out of the module */
	TWR_FAULT_VERSION = 36, /* the reason is the wire version that it speaks */
	TWR_FAULT_PROTOCOL = 37, /* it sent a malformed message */
	TWR_FAULT_NO_ANSWER = 38, /* it began to connect, and then said nothing for 30 s */
	TWR_FAULT_PEER_RESTARTED = 39, /* its node has restarted */

	/*
	 * The path is the cause, and the channel did not heal in time, or may not heal. The reason
	 * is the rail's id, where there is one.
	 */
	TWR_FAULT_NO_RAIL = 64, /* the two ends have no rail in common */
	TWR_FAULT_RAIL_TIMEOUT = 65, /* the peer's NIC stopped acknowledging */
	TWR_FAULT_RAIL_ERROR = 66, /* a NIC refused a write, or a queue pair broke */
	TWR_FAULT_NIC_REMOVED = 67, /* a half left the bus */
	TWR_FAULT_LINK_DOWN = 68, /* this node's port lost its link */
	TWR_FAULT_NO_PATH = 69, /* nothing is wrong at this end, but the peer cannot be reached */

	/* The path may be whole, but the two ends could not agree on new rails. */
	TWR_FAULT_STOPPED = 96, /* a process is stopped; a channel waits, and never fails with it */
	TWR_FAULT_NO_DAEMON = 97, /* this node's daemon is not running */
	TWR_FAULT_PEER_DAEMON = 98, /* the peer's node answers, and its daemon does not */
	TWR_FAULT_NODE_REMOVED = 99, /* the cluster has a new key, and left this node out */
	TWR_FAULT_KEY_UNSAVED = 100, /* one of the two nodes cannot save the cluster's new key */
	TWR_FAULT_NOT_MEMBER = 101, /* the peer's node no longer has its own state file */
};

#define TWR_FAULT_OF_PATH(fault) ((fault) >= TWR_FAULT_NO_RAIL && (fault) < 96)
#define TWR_FAULT_OF_CONTROL(fault) ((fault) >= TWR_FAULT_STOPPED && (fault) < 128)

#endif /* TWINRAIL_RING_H */
