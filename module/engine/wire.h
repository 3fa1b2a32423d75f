/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What engines say to each other; docs/internals/protocol.md tells when. A receiver ignores types
 * that it does not know and bytes past the end of a struct, so both can be added within a version.
 */
#ifndef TWR_ENGINE_WIRE_H
#define TWR_ENGINE_WIRE_H

#include "engine.h"

#define TWR_WIRE_VERSION 1

enum twr_wire_type {
	/* Through the control path */
	TWR_WIRE_OFFER = 1,
	TWR_WIRE_CLOSE = 2,
	TWR_WIRE_NOTICE = 6,
	TWR_WIRE_EXCUSE = 11,
	/* As a SEND on a rail */
	TWR_WIRE_EXPORT = 3,
	TWR_WIRE_CONFIRM = 4,
	TWR_WIRE_GOODBYE = 5,
	TWR_WIRE_ASK_KEYS = 7,
	TWR_WIRE_KEYS = 8,
	TWR_WIRE_ASK_SIGNALS = 9,
	TWR_WIRE_SIGNALS = 10,
};

/* Why an end is leaving. */
enum twr_wire_farewell {
	TWR_FAREWELL_CLOSED = 1,
	TWR_FAREWELL_DIED = 2, /* the reason is TWR_FAULT_PEER_RESTARTED, or zero */
	TWR_FAREWELL_ABORTED = 3, /* the reason is the process's */
	TWR_FAREWELL_FAILED = 4, /* the reason is an enum twr_fault */
};

struct twr_wire_header {
	__le16 version;
	__le16 type;
	__le32 epoch;
};

/* Begins every control message, in every version, so that a mismatch can be named. */
struct twr_wire_control {
	struct twr_wire_header header;
	u8 secret[TWR_SECRET_SIZE];
	__le64 nonce;
	__le64 peer_nonce; /* zero if the sender has had no offer */
};

#define TWR_OFFER_CONNECTED 1U /* the sender's queue pairs point at the receiver's */
#define TWR_OFFER_OPEN 2U /* and it knows the same of the receiver: no answer is needed */
#define TWR_OFFER_UNMADE 4U /* it has no queue pairs yet in this epoch */

struct twr_wire_paths {
	u8 usable;
	u8 held;
	u8 detour;
	u8 failed;
};

struct twr_wire_offer {
	struct twr_wire_control control;
	__le32 flags;
	struct twr_wire_paths paths;
	struct twr_wire_rail {
		__le32 id;
		__le32 qpn;
		__le32 psn;
	} rails[TWR_CHANNEL_RAILS];
	/* An engine that cannot heal may end its offer here. */
	__le32 heal_ms;
	__le32 reserved;
};

/* The sender has rails for both halves, and the channel is using one. */
struct twr_wire_notice {
	struct twr_wire_control control;
	struct twr_wire_paths paths;
	__le32 reserved;
};

/* Why an end does not answer offers. A daemon may send it in that end's name. */
struct twr_wire_excuse {
	struct twr_wire_control control;
	__le32 fault; /* one of TWR_FAULT_OF_CONTROL() */
	__le32 reserved;
};

struct twr_wire_leave {
	__le32 farewell;
	__le32 reserved;
	__le64 reason;
};

struct twr_wire_close {
	struct twr_wire_control control;
	struct twr_wire_leave leave;
};

struct twr_wire_export {
	struct twr_wire_header header;
	__le32 slot;
	__le32 reserved;
	__le64 address;
	__le64 length; /* zero withdraws */
	__le32 rkey[TWR_CHANNEL_RAILS];
};

struct twr_wire_goodbye {
	struct twr_wire_header header;
	struct twr_wire_leave leave;
};

/* These four are cut off after their last item. An answer has an item for each one asked. */

#define TWR_WIRE_SIGNALS_ASKED 3U

struct twr_wire_ask_keys {
	struct twr_wire_header header;
	__le32 slots[TWR_ENG_ASKED];
};

struct twr_wire_keys {
	struct twr_wire_header header;
	__le32 rkeys[TWR_ENG_ASKED][TWR_CHANNEL_RAILS];
};

struct twr_wire_ask_signals {
	struct twr_wire_header header;
	struct twr_wire_place {
		__le32 slot;
		__le32 reserved;
		__le64 address;
	} places[TWR_WIRE_SIGNALS_ASKED];
};

struct twr_wire_signals {
	struct twr_wire_header header;
	__le64 words[TWR_WIRE_SIGNALS_ASKED][TWR_CHANNEL_RAILS];
};

union twr_wire_message {
	struct twr_wire_header header;
	struct twr_wire_export exported;
	struct twr_wire_goodbye goodbye;
	struct twr_wire_ask_keys ask_keys;
	struct twr_wire_keys keys;
	struct twr_wire_ask_signals ask_signals;
	struct twr_wire_signals signals;
};

static_assert(sizeof(struct twr_wire_control) == 40, "wire format");
static_assert(sizeof(struct twr_wire_offer) == 80, "wire format");
static_assert(sizeof(struct twr_wire_notice) == 48, "wire format");
static_assert(sizeof(struct twr_wire_excuse) == 48, "wire format");
static_assert(sizeof(struct twr_wire_close) == 56, "wire format");
static_assert(sizeof(struct twr_wire_export) == 40, "wire format");
static_assert(sizeof(struct twr_wire_goodbye) == 24, "wire format");
static_assert(sizeof(union twr_wire_message) <= TWR_ENG_MESSAGE_SIZE, "messages go inline");

static inline struct twr_wire_header twr_wire_header(const struct twr_eng_channel *channel,
						     enum twr_wire_type type)
{
	return (struct twr_wire_header){
		.version = cpu_to_le16(TWR_WIRE_VERSION),
		.type = cpu_to_le16(type),
		.epoch = cpu_to_le32(channel->epoch),
	};
}

static inline struct twr_wire_leave twr_wire_leave(const struct twr_eng_channel *channel)
{
	return (struct twr_wire_leave){
		.farewell = cpu_to_le32(channel->farewell),
		.reason = cpu_to_le64(channel->farewell_reason),
	};
}

#endif /* TWR_ENGINE_WIRE_H */
