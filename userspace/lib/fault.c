// SPDX-License-Identifier: MIT
#include "fault.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

/* What follows a fault's text. */
enum detail {
	DETAIL_NONE,
	DETAIL_REQUEST, /* the doorbell and the request */
	DETAIL_NUMBER, /* the reason */
	DETAIL_FAULT, /* the reason, as a fault */
	DETAIL_RAIL, /* the reason, as a rail */
};

struct fault {
	int error;
	enum detail detail;
	const char *text;
	const char *advice;
};

static const struct fault faults[] = {
	[TWR_FAULT_DOORBELL] = { EOVERFLOW, DETAIL_REQUEST,
				 "a doorbell moved backwards, or further than its queue is deep" },
	[TWR_FAULT_REQUEST] = { EINVAL, DETAIL_REQUEST,
				"a request has an unknown op, or a flag or reserved field set" },
	[TWR_FAULT_CHANNEL] = { EBADF, DETAIL_REQUEST,
				"a request names no connected channel of its ring" },
	[TWR_FAULT_SRC_REGION] = { EBADF, DETAIL_REQUEST, "a request's source is not a region" },
	[TWR_FAULT_SRC_RANGE] = { ERANGE, DETAIL_REQUEST,
				  "a request's offset and length leave the source region" },
	[TWR_FAULT_DST_SLOT] = { ENOENT, DETAIL_REQUEST,
				 "a request's destination slot holds no exported region" },
	[TWR_FAULT_DST_RANGE] = { ERANGE, DETAIL_REQUEST,
				  "a request's offset and length leave the destination region" },
	[TWR_FAULT_SIGNAL_SLOT] = { ENOENT, DETAIL_REQUEST,
				    "a request's signal slot holds no exported region" },
	[TWR_FAULT_SIGNAL_RANGE] = { ERANGE, DETAIL_REQUEST,
				     "a request's signal is outside its region, or not aligned to 16 bytes" },
	[TWR_FAULT_ABORTED] = { ECANCELED, DETAIL_REQUEST, "a request aborted the ring" },
	[TWR_FAULT_REGION_CHANGED] = { ESTALE, DETAIL_REQUEST,
				       "a region's memory was unmapped or replaced while it was pinned",
				       "keep it mapped until the region is removed" },
	[TWR_FAULT_IN_DOUBT] = { EILSEQ, DETAIL_NONE,
				 "after a fault, a signal at the peer held a value that no put wrote",
				 "only the puts of one channel may write a signal" },

	[TWR_FAULT_PEER_DIED] = { ECONNRESET, DETAIL_NONE,
				  "the peer's process ended without closing it",
				  "see that process's log" },
	[TWR_FAULT_PEER_ABORTED] = { ECONNABORTED, DETAIL_NUMBER, "the peer aborted, with reason",
				     "see that process's log" },
	[TWR_FAULT_PEER_FAILED] = { EREMOTEIO, DETAIL_FAULT, "the peer's end failed" },
	[TWR_FAULT_PEER_REMOVED] = { EHOSTUNREACH, DETAIL_NONE,
				     "the node was removed from the cluster",
				     "see `twinrail status`" },
	[TWR_FAULT_VERSION] = { EPROTONOSUPPORT, DETAIL_NUMBER,
				"version mismatch: the peer speaks wire version",
				"install the same release at both ends" },
	[TWR_FAULT_PROTOCOL] = { EPROTO, DETAIL_NONE, "the peer sent a malformed message" },
	[TWR_FAULT_NO_ANSWER] = { EHOSTDOWN, DETAIL_NONE,
				  "the peer began to connect, then went quiet",
				  "see `twinrail status` on both nodes" },
	[TWR_FAULT_PEER_RESTARTED] = { ECONNRESET, DETAIL_NONE, "the peer's node has restarted",
				       "see its journal of the boot before" },

	[TWR_FAULT_NO_RAIL] = { ENETDOWN, DETAIL_NONE, "the two ends have no rail in common",
				"see `twinrail status` on both nodes" },
	[TWR_FAULT_RAIL_TIMEOUT] = { ENOLINK, DETAIL_RAIL, "the other NIC stopped acknowledging",
				     "check the cable, and that the node is up" },
	[TWR_FAULT_RAIL_ERROR] = { EIO, DETAIL_RAIL, "a NIC refused a write, or a queue pair broke",
				   "check the cable, and the kernel log on both nodes" },
	[TWR_FAULT_NIC_REMOVED] = { ENODEV, DETAIL_RAIL, "the NIC was removed",
				    "see the kernel log" },
	[TWR_FAULT_LINK_DOWN] = { ENOLINK, DETAIL_RAIL, "the link went down, and stayed down",
				  "check the cable, and that the node is up" },
	[TWR_FAULT_NO_PATH] = { ENOLINK, DETAIL_RAIL, "no path to the peer came back in time",
				"check the cable, and that the node and both daemons are up" },

	[TWR_FAULT_NO_DAEMON] = { ENOTCONN, DETAIL_NONE,
				  "it could not heal, because this node's daemon stayed down",
				  "start twinraild" },
	[TWR_FAULT_PEER_DAEMON] = { EHOSTDOWN, DETAIL_NONE,
				    "the peer's node is up, but its daemon stayed down",
				    "start twinraild there" },
	[TWR_FAULT_NODE_REMOVED] = { EHOSTUNREACH, DETAIL_NONE,
				     "this node was removed from the cluster",
				     "see `twinrail status`" },
	[TWR_FAULT_KEY_UNSAVED] = { EHOSTUNREACH, DETAIL_NONE,
				    "a node cannot write the cluster's new key to its disk",
				    "`twinrail status` says which, and why" },
	[TWR_FAULT_NOT_MEMBER] = { EHOSTUNREACH, DETAIL_NONE,
				   "a node's state file was lost, or is a copy of another's",
				   "see `twinrail status`" },
};

static const struct fault *find_fault(uint64_t number)
{
	static const struct fault unknown = { EIO, DETAIL_NONE,
					      "a fault that is newer than this library",
					      "update libtwinrail" };

	if (number >= sizeof(faults) / sizeof(faults[0]) || !faults[number].text)
		return &unknown;
	return &faults[number];
}

const char *twr_fault_text(unsigned int fault)
{
	return find_fault(fault)->text;
}

static void describe_request(char *text, size_t size, const struct twr_ring_header *header)
{
	snprintf(text, size, " (doorbell %u, request %u)", header->fault_doorbell,
		 header->fault_request);
}

static void describe_rail(char *text, size_t size, const struct twr_ioc_query *state)
{
	for (unsigned int half = 0; half < TWR_CHANNEL_RAILS; half++) {
		const struct twr_ioc_query_rail *rail = &state->rails[half];

		if (rail->id != TWR_NO_RAIL && rail->id == state->reason)
			snprintf(text, size, " (rail %u%s%.*s)", rail->id,
				 *rail->device ? ", device " : "", TWR_NAME_SIZE - 1, rail->device);
	}
}

int twr_fail_ring(const struct twr_ring_header *header)
{
	const struct fault *fault = find_fault(header->fault);
	char detail[64];

	describe_request(detail, sizeof(detail), header);
	return twr_fail(-fault->error, "the ring has failed: %s%s", fault->text, detail);
}

int twr_fail_channel(const char *peer, const struct twr_ioc_query *state,
		     const struct twr_ring_header *header)
{
	const struct fault *fault = find_fault(TWR_STATUS_FAULT(state->status));
	char detail[128] = "";

	if (TWR_STATUS_STATE(state->status) == TWR_CHANNEL_CLOSED)
		return twr_fail(-EPIPE, "the channel to node %s was closed by the peer", peer);
	if (TWR_STATUS_FAULT(state->status) == TWR_FAULT_RAIL_ERROR &&
	    state->reason & TWR_REASON_ERRNO)
		return twr_fail(-fault->error,
				"the channel to node %s has failed, since a system call did: %s",
				peer, strerror((int)(state->reason & ~TWR_REASON_ERRNO)));

	switch (fault->detail) {
	case DETAIL_NONE:
		break;
	case DETAIL_REQUEST:
		if (header->fault)
			describe_request(detail, sizeof(detail), header);
		break;
	case DETAIL_NUMBER:
		snprintf(detail, sizeof(detail), " %llu", (unsigned long long)state->reason);
		break;
	case DETAIL_FAULT:
		snprintf(detail, sizeof(detail), ", where %s", find_fault(state->reason)->text);
		break;
	case DETAIL_RAIL:
		describe_rail(detail, sizeof(detail), state);
		break;
	}
	return twr_fail(-fault->error, "the channel to node %s has failed: %s%s%s%s", peer,
			fault->text, detail, fault->advice ? "; " : "",
			fault->advice ? fault->advice : "");
}
