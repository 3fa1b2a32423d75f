// SPDX-License-Identifier: MIT
/* Connects the ranks of a communicator, each to every other. */
#include <errno.h>

#include "communicator.h"
#include "lib/error.h"
#include "watch.h"

/* A hello is a signal. Its mark and its version keep their places in every version. */
#define HELLO_MARK (UINT64_C(0x7717) << 48)
#define HELLO_MARK_MASK (UINT64_C(0xffff) << 48)
#define HELLO_VERSION(hello) ((unsigned int)((hello) >> 32) & 0xffffU)
#define HELLO_RANKS(hello) ((unsigned int)((hello) >> 8) & 0xffU)
#define HELLO_ALGO(hello) (0xffU & (unsigned int)(hello))

/* All ranks have just met. One that dies before it opens its end can be known only by this. */
#define CONNECT_MS 30000

static uint64_t own_hello(const struct twr_comm *comm)
{
	return HELLO_MARK | (uint64_t)TWR_COLLECTIVE_VERSION << 32 | comm->wire.layout.ranks << 8 |
	       comm->algo;
}

static int open_channel(struct twr_comm *comm, unsigned int index)
{
	const struct twr_roster_rank *peer =
		&comm->roster.ranks[twr_peer_rank(comm->wire.rank, index)];
	struct twr_channel_info info = { .size = sizeof(info) };
	int error;

	error = twr_channel_open(comm->ring, &comm->channels[index], peer->node, peer->secret,
				 NULL);
	if (!error)
		error = twr_channel_query(comm->channels[index], &info);
	comm->wire.channels[index] = info.handle;
	comm->wire.status_indexes[index] = info.status_index;
	return error;
}

static int export_region(struct twr_comm *comm, unsigned int index)
{
	int timeout_ms = comm->timeout_ms < CONNECT_MS ? comm->timeout_ms : CONNECT_MS;
	int error = twr_channel_connect(comm->channels[index], timeout_ms);

	if (error)
		return error;
	return twr_channel_export(comm->channels[index], TWR_RECEIVE_SLOT, comm->receive_region);
}

static int import_region(struct twr_comm *comm, unsigned int index)
{
	return twr_channel_import(comm->channels[index], TWR_RECEIVE_SLOT, NULL, comm->timeout_ms);
}

/* Hellos go through the abort's doorbell, since a lane's counts nothing but its steps. */
static int send_hello(struct twr_comm *comm, unsigned int index)
{
	struct twr_request request = {
		.op = TWR_OP_PUT,
		.channel = comm->wire.channels[index],
		.signal_slot = TWR_RECEIVE_SLOT,
		.signal_offset = twr_hello_offset(comm->wire.rank),
		.signal_value = own_hello(comm),
	};

	return twr_put(comm->ring, twr_abort_doorbell(&comm->wire.layout), &request, 1);
}

static const char *describe_algo(unsigned int algo)
{
	return algo < TWR_ALGO_BY_SIZE ? twr_algo_names[algo] : "the default";
}

static int check_hello(const struct twr_comm *comm, unsigned int peer, uint64_t hello)
{
	const char *node = twr_comm_node(comm, peer);
	unsigned int rank = comm->wire.rank;

	if (HELLO_VERSION(hello) != TWR_COLLECTIVE_VERSION)
		return twr_fail(
			-EPROTONOSUPPORT,
			"rank %u on %s speaks version %u of the collectives, and rank %u version %u; install the same libtwinrail everywhere",
			peer, node, HELLO_VERSION(hello), rank, TWR_COLLECTIVE_VERSION);
	if (HELLO_RANKS(hello) != comm->wire.layout.ranks)
		return twr_fail(-EPROTO,
				"ranks disagree: rank %u on %s counts %u ranks, rank %u %u", peer,
				node, HELLO_RANKS(hello), rank, comm->wire.layout.ranks);
	if (HELLO_ALGO(hello) != comm->algo)
		return twr_fail(
			-EPROTO,
			"ranks disagree on the algorithm: rank %u on %s chose %s, and rank %u %s",
			peer, node, describe_algo(HELLO_ALGO(hello)), rank,
			describe_algo(comm->algo));
	return 0;
}

/* Nobody leaves over a hello before all have sent theirs, so every rank learns the cause. */
static int receive_hellos(struct twr_comm *comm)
{
	struct twr_watch watch = { .value = own_hello(comm), .mask = HELLO_MARK_MASK };
	int error = twr_watch(comm, &watch);

	for (unsigned int i = 0; !error && i < twr_comm_peers(comm); i++)
		error = check_hello(comm, twr_peer_rank(comm->wire.rank, i), watch.seen[i]);
	return error;
}

int twr_comm_connect(struct twr_comm *comm)
{
	static int (*const stages[])(struct twr_comm *, unsigned int) = {
		open_channel,
		export_region,
		import_region,
		send_hello,
	};

	for (size_t stage = 0; stage < sizeof(stages) / sizeof(stages[0]); stage++) {
		for (unsigned int i = 0; i < twr_comm_peers(comm); i++) {
			unsigned int peer = twr_peer_rank(comm->wire.rank, i);
			int error = stages[stage](comm, i);

			if (error)
				return twr_fail(error,
						"rank %u cannot connect to rank %u on %s: %s",
						comm->wire.rank, peer, twr_comm_node(comm, peer),
						twr_last_error());
		}
	}
	return receive_hellos(comm);
}
