// SPDX-License-Identifier: MIT
/* Connects each rank of a communicator to its neighbours, and has them agree on how to plan. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/error.h"
#include "base/wait.h"
#include "collective/protocol/build.h"
#include "collective/cpu/watch.h"
#include "collective/core/communicator.h"
#include "lib/domain.h"
#include "lib/pace.h"
#include "tuning.h"

/* A hello is a signal. Its mark and its version keep their places in every version. */
#define HELLO_MARK (UINT64_C(0x7717) << 48)
#define HELLO_MARK_MASK (UINT64_C(0xffff) << 48)
#define HELLO_VERSION(hello) ((unsigned int)((hello) >> 32) & 0xffffU)
#define HELLO_CABLING(hello) ((unsigned int)((hello) >> 16) & 0xffffU)
#define HELLO_RANKS(hello) ((unsigned int)((hello) >> 8) & 0xffU)
#define HELLO_ALGO(hello) (0xffU & (unsigned int)(hello))

/* All ranks have just met. One that dies before it opens its end can be known only by this. */
#define CONNECT_MS 30000
#define RETRY_NS (50 * TWR_NS_PER_MS)

static uint32_t cabling_digest(const struct twr_topology *topology)
{
	uint32_t digest = topology->cabling;

	for (unsigned int i = 0; i < topology->ranks; i++)
		digest = (digest * 31 + topology->order[i]) % 65521;
	return digest;
}

static uint64_t own_hello(const struct twr_comm *comm)
{
	return HELLO_MARK | (uint64_t)TWR_COLLECTIVE_VERSION << 32 |
	       cabling_digest(&comm->planner->topology) << 16 | comm->wire.layout.ranks << 8 |
	       comm->algo;
}

/* A cable may be out for a moment, or the daemon restarting. */
static int open_when_possible(struct twr_comm *comm, struct twr_channel **channel,
			      const struct twr_team_rank *peer)
{
	uint64_t deadline = twr_deadline_after(
		(unsigned int)comm->timeout_ms < CONNECT_MS ? comm->timeout_ms : CONNECT_MS);

	for (;;) {
		int error = twr_channel_open_id(comm->ring, channel, peer->node_id, peer->node,
						peer->secret, NULL);

		if ((error != -ENETDOWN && error != -ENOTCONN) || !twr_deadline_slice(deadline))
			return error;
		nanosleep(&(struct timespec){ .tv_nsec = RETRY_NS }, NULL);
	}
}

static int open_channel(struct twr_comm *comm, unsigned int index)
{
	const struct twr_team_rank *peer = &comm->team.ranks[twr_peer_rank(comm->wire.rank, index)];
	struct twr_channel_info info = { .size = sizeof(info) };
	struct twr_channel *channel;
	int error = open_when_possible(comm, &channel, peer);

	if (error)
		return error;
	/* Pairs with the acquire in channel_to(): any thread may be tracing a failure. */
	__atomic_store_n(&comm->channels[index], channel, __ATOMIC_RELEASE);
	error = twr_channel_query(channel, &info);
	comm->wire.channels[index] = info.handle;
	comm->wire.status_indexes[index] = info.status_index;
	return error;
}

/* After creation, the other end opens when its first message is due, which may be any time. */
static int export_region(struct twr_comm *comm, unsigned int index)
{
	bool soon = !comm->joined && comm->timeout_ms > CONNECT_MS;
	uint64_t deadline = twr_deadline_after(soon ? CONNECT_MS : comm->timeout_ms);
	int error;

	do {
		int left_ms = twr_deadline_slice(deadline);

		error = twr_channel_connect(comm->channels[index], left_ms < 1000 ? left_ms : 1000);
	} while (error == -ETIMEDOUT && twr_deadline_slice(deadline) && !twr_comm_check(comm));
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

static int for_each_of(struct twr_comm *comm, uint32_t ranks,
		       int (*stage)(struct twr_comm *, unsigned int))
{
	for (; ranks; ranks &= ranks - 1) {
		unsigned int peer = __builtin_ctz(ranks);
		int error = stage(comm, twr_peer_index(comm->wire.rank, peer));

		if (error)
			return twr_fail(error, "rank %u cannot connect to rank %u on %s: %s",
					comm->wire.rank, peer, twr_comm_node(comm, peer),
					twr_last_error());
	}
	return 0;
}

static int connect_to(struct twr_comm *comm, uint32_t ranks)
{
	int error = for_each_of(comm, ranks, open_channel);

	if (!error)
		error = for_each_of(comm, ranks, export_region);
	if (!error)
		error = for_each_of(comm, ranks, import_region);
	if (!error)
		comm->connected |= ranks;
	return error;
}

int twr_comm_reach(struct twr_comm *comm, uint32_t ranks)
{
	int error;

	if (!(ranks & ~comm->connected))
		return 0;
	error = twr_comm_check(comm);
	if (error)
		return error;
	error = twr_unless_interrupted(connect_to(comm, ranks & ~comm->connected));
	return error ? twr_comm_fail_locally(comm, error) : 0;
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
	if (HELLO_CABLING(hello) != HELLO_CABLING(own_hello(comm)))
		return twr_fail(
			-EPROTO,
			"rank %u on %s and rank %u see different cabling; try again once `twinrail status` is the same on both",
			peer, node, rank);
	return 0;
}

static int await_hello(struct twr_comm *comm, unsigned int peer, uint64_t *hello)
{
	struct twr_watch watch = { peer, twr_hello_offset(peer), HELLO_MARK,
				   .mask = HELLO_MARK_MASK };
	struct twr_backoff backoff = { .timeout_ms = comm->timeout_ms };
	int come;

	while (!(come = twr_watch_look(comm, &watch)))
		if (!twr_backoff_pause(&backoff))
			return twr_watch_late(comm, 0, peer);
	*hello = watch.seen;
	return come < 0 ? come : 0;
}

/* Nobody leaves over a hello before all have sent theirs, so every neighbour learns the cause. */
static int receive_hellos(struct twr_comm *comm)
{
	uint64_t hellos[TWR_MAX_RANKS] = { 0 };
	int error = 0;

	for (uint32_t left = comm->wire.neighbours; !error && left; left &= left - 1)
		error = await_hello(comm, __builtin_ctz(left), &hellos[__builtin_ctz(left)]);
	for (uint32_t left = comm->wire.neighbours; !error && left; left &= left - 1)
		error = check_hello(comm, __builtin_ctz(left), hellos[__builtin_ctz(left)]);
	return error;
}

/*
 * The newest measurement wins, so tuning on one node is enough. If a rank has no GPU, its lower
 * rate of packing holds for all.
 */
static int agree_on_model(struct twr_comm *comm)
{
	struct twr_need need = { TWR_COLLECTIVE_ALL_GATHER, .bytes = sizeof(comm->model) };
	uint32_t *pack_mbit_s = &comm->planner->model.pack_mbit_s;
	struct twr_costs models[TWR_MAX_RANKS];
	struct twr_work work = {
		.in = (const char *)&comm->model,
		.out = (char *)models,
		.out_bytes = comm->wire.layout.ranks * need.bytes,
		.call = twr_call(need.collective, need.bytes, TWR_BYTES, 0),
	};

	work.schedule = twr_plan(comm->planner, &need, &work.plan);
	if (twr_host_run(comm, &work))
		return twr_comm_check(comm);
	for (unsigned int rank = 0; rank < comm->wire.layout.ranks; rank++)
		if ((!rank || models[rank].measured > comm->planner->model.measured) &&
		    twr_model_is_sound(&models[rank]))
			comm->planner->model = models[rank];
	for (unsigned int rank = 0; rank < comm->wire.layout.ranks; rank++)
		if (twr_model_is_sound(&models[rank]) &&
		    models[rank].pack_mbit_s <= TWR_CPU_PACK_MBIT_S)
			*pack_mbit_s = MIN(*pack_mbit_s, models[rank].pack_mbit_s);
	return 0;
}

/* Ranks on one machine are all neighbours, unless they are to stand for other cabling. */
static int find_topology(const struct twr_comm *comm, struct twr_topology *topology)
{
	const char *name = secure_getenv(TWR_CABLING_VARIABLE);
	unsigned int ranks = comm->wire.layout.ranks;
	uint16_t near[TWR_MAX_RANKS];

	*topology = comm->near ? twr_topology_find(comm->near, ranks) :
				 twr_topology_of(&comm->team, ranks);
	if (comm->near || !name || !*name || strcmp(twr_comm_backend(comm), "local") != 0)
		return 0;
	for (enum twr_cabling cabling = 0; cabling < TWR_CABLINGS; cabling++) {
		if (!strcmp(name, twr_cabling_names[cabling])) {
			twr_topology_cable(near, cabling, NULL, ranks);
			*topology = twr_topology_find(near, ranks);
			return 0;
		}
	}
	return twr_fail(-EINVAL, TWR_CABLING_VARIABLE ": '%.40s' is not switch, ring or line",
			name);
}

static int make_planner(struct twr_comm *comm)
{
	struct twr_topology topology;
	int error = find_topology(comm, &topology);

	if (error)
		return error;
	comm->planner = twr_planner_create(&topology, comm->wire.rank, comm->algo);
	if (!comm->planner)
		return twr_fail(-ENOMEM, "no memory for a communicator");
	if (topology.cabling == TWR_CABLING_MESH)
		return 0;
	if (comm->algo != TWR_ALGO_BY_SIZE &&
	    !comm->planner->choices[TWR_COLLECTIVE_ALL_REDUCE][comm->algo].schedules)
		return twr_fail(
			-EINVAL,
			"\"%s\" needs ranks that are all neighbours, and these are cabled as a %s; choose oneshot, ring or ordered",
			twr_algo_names[comm->algo], twr_cabling_names[topology.cabling]);
	return 0;
}

int twr_comm_connect(struct twr_comm *comm)
{
	uint32_t all = (TWR_BIT(comm->wire.layout.ranks) - 1) ^ TWR_BIT(comm->wire.rank);
	int error = make_planner(comm);

	if (error)
		return error;
	twr_plan_wire(comm->planner, &comm->wire);
	error = connect_to(comm, comm->wire.neighbours);
	if (!error)
		error = for_each_of(comm, comm->wire.neighbours, send_hello);
	if (!error)
		error = receive_hellos(comm);
	if (!error)
		error = agree_on_model(comm);
	if (!error && comm->all_pairs)
		error = connect_to(comm, all & ~comm->connected);
	comm->joined = !error;
	return error;
}
