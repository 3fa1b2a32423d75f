// SPDX-License-Identifier: MIT
/* NCCL's entry points that make communicators. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "arbiter.h"
#include "group.h"
#include "launch.h"
#include "vote.h"

/*
 * Has NCCL make @member's communicator by the expression @make, on the chosen network. Inside a
 * group, that call reads its settings and returns; the group's end waits for the other ranks.
 */
#define MAKE(member, make) (open_making(member), close_making((member), (make)))

static void open_making(struct twr_front_member *member)
{
	TWR_REAL(ncclGroupStart);
	twr_network_enter(&member->network);
}

static int close_making(struct twr_front_member *member, int result)
{
	twr_network_leave(&member->network);
	result = twr_worse(result, TWR_REAL(ncclGroupEnd));
	/* The program's variable need not last until its group ends. */
	if (!member->parent) {
		member->real = *member->place;
		member->place = NULL;
	}
	/* NCCL's own split and shrink do not say that they are still in progress. */
	if (member->parent && !twr_nccl_failed(result))
		result = TWR_NCCL_SUCCESS;
	return twr_group_add_member(member, result);
}

static int lack_memory(void)
{
	twr_monitor_report(TWR_NCCL_SYSTEM_ERROR, "no memory for a communicator");
	return TWR_NCCL_SYSTEM_ERROR;
}

int ncclGetUniqueId(struct twr_nccl_id *id)
{
	int result = TWR_REAL(ncclGetUniqueId, id);

	if (!result && twr_real_is_recent())
		twr_arbiter_mark(id);
	return result;
}

/* From an id */

static bool blocks(const struct twr_nccl_config *config)
{
	const char *variable = getenv("NCCL_COMM_BLOCKING");

	if (variable && *variable)
		return strtol(variable, NULL, 0);
	return !config || config->blocking;
}

struct making {
	struct twr_front_member *member;
	void *config;
	union twr_config_copy copy;
};

/* Holds the vote, if there is one @id. Returns the result with which the call must end, or zero. */
static int begin(struct making *making, struct twr_nccl_comm **place, int rank, int ranks,
		 const struct twr_nccl_id *id)
{
	struct twr_front_member *member = twr_member_new();
	int refusal;

	if (!member)
		return lack_memory();
	twr_monitor_forget_report();
	*place = NULL;
	member->place = place;
	member->rank = rank;
	member->ranks = ranks;
	if (id)
		member->id = *id;
	member->blocks = blocks(making->config);
	twr_vote(member, making->config, twr_group_is_open() || !member->blocks);
	refusal = member->refusal;
	if (refusal) {
		twr_member_free(member);
		return refusal;
	}
	making->member = member;
	making->config = twr_network_config(&member->network, making->config, &making->copy);
	return TWR_NCCL_SUCCESS;
}

/* NCCL names what is wrong with the others. */
static bool is_valid(struct twr_nccl_comm **comm, int rank, int ranks)
{
	return comm && rank >= 0 && rank < ranks;
}

int ncclCommInitRank(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id, int rank)
{
	struct making m = { 0 };

	if (!is_valid(comm, rank, ranks))
		return TWR_REAL(ncclCommInitRank, comm, ranks, id, rank);
	return begin(&m, comm, rank, ranks, &id) ?:
		       MAKE(m.member, m.config ? TWR_REAL(ncclCommInitRankConfig, comm, ranks, id,
							  rank, m.config) :
						 TWR_REAL(ncclCommInitRank, comm, ranks, id, rank));
}

int ncclCommInitRankConfig(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id, int rank,
			   void *config)
{
	struct making m = { .config = config };

	if (!is_valid(comm, rank, ranks))
		return TWR_REAL(ncclCommInitRankConfig, comm, ranks, id, rank, config);
	return begin(&m, comm, rank, ranks, &id) ?:
						   MAKE(m.member,
							TWR_REAL(ncclCommInitRankConfig, comm, ranks, id, rank, m.config));
}

/* With several ids, a rank without the front might show itself to any of their arbiters. */
int ncclCommInitRankScalable(struct twr_nccl_comm **comm, int ranks, int rank, int id_count,
			     struct twr_nccl_id *ids, void *config)
{
	struct making m = { .config = config };

	if (!is_valid(comm, rank, ranks))
		return TWR_REAL(ncclCommInitRankScalable, comm, ranks, rank, id_count, ids, config);
	return begin(&m, comm, rank, ranks, id_count == 1 ? ids : NULL) ?:
		       MAKE(m.member, TWR_REAL(ncclCommInitRankScalable, comm, ranks, rank,
					       id_count, ids, m.config));
}

/* The old ranks have no id, and do not say which rank they are. */
int ncclCommGrow(struct twr_nccl_comm *parent, int ranks, const struct twr_nccl_id *id, int rank,
		 struct twr_nccl_comm **comm, void *config)
{
	struct twr_front_member *known = twr_member_get(parent);
	struct twr_nccl_config uncapped = TWR_NCCL_CONFIG(known && known->blocks);
	struct making m = { .config = config };

	/* They would inherit our cap, which the new ranks lack. */
	if (!config && known && known->network.capped)
		m.config = &uncapped;
	twr_member_put(known);
	if (!comm)
		return TWR_REAL(ncclCommGrow, parent, ranks, id, rank, comm, config);
	return begin(&m, comm, rank, ranks, NULL) ?:
						    MAKE(m.member,
							 TWR_REAL(ncclCommGrow, parent, ranks, id, rank, comm, m.config));
}

/* All its ranks are in this process. */
int ncclCommInitAll(struct twr_nccl_comm **comms, int count, const int *devices)
{
	struct twr_network_choice network = twr_network_choose(false, NULL, 0);
	int result;

	twr_network_enter(&network);
	result = TWR_REAL(ncclCommInitAll, comms, count, devices);
	twr_network_leave(&network);
	twr_network_made(&network);
	return result;
}

/* From a parent */

/* Gives questions that are far apart, so that their rounds never meet. */
static uint64_t mix(uint64_t question, int number)
{
	return (question ^ (uint32_t)number) * 0x100000001b3 + 0x9e3779b97f4a7c15;
}

/* A program may use a child as soon as it appears, so it appears only once it is ready. */
static struct twr_front_member *expect_child(struct twr_nccl_comm *real,
					     struct twr_front_member *parent,
					     struct twr_nccl_comm **place)
{
	struct twr_front_member *child = twr_member_new();

	*place = NULL;
	if (!child)
		return NULL;
	child->parent = real;
	child->place = place;
	if (!parent) {
		child->network = twr_network_choose(false, NULL, 0);
		return child;
	}
	child->blocks = parent->blocks;
	child->network.name = parent->network.name;
	child->network.capped = parent->network.capped;
	child->owes_vote = parent->comm;
	child->context = parent->context;
	child->id = parent->id;
	return child;
}

/* With no config of its own a child takes its parent's, and with that the cap. */
static void *child_config(const struct twr_front_member *child, void *config,
			  union twr_config_copy *copy)
{
	return config ? twr_network_config(&child->network, config, copy) : NULL;
}

int ncclCommSplit(struct twr_nccl_comm *parent, int color, int key, struct twr_nccl_comm **comm,
		  void *config)
{
	struct twr_front_member *known = twr_member_get(parent), *child = NULL;
	uint64_t question = known ? mix(mix(known->question, (int)++known->splits), color) : 0;
	bool makes = parent && comm && color != TWR_NCCL_NO_COLOR;
	union twr_config_copy copy;

	if (makes)
		child = expect_child(parent, known, comm);
	twr_member_put(known);
	if (!child)
		return makes ? lack_memory() :
			       TWR_REAL(ncclCommSplit, parent, color, key, comm, config);
	child->question = question;
	config = child_config(child, config, &copy);
	return MAKE(child, TWR_REAL(ncclCommSplit, parent, color, key, &child->real, config));
}

/* Two parts of one communicator may each shrink away from the other. */
static int set_of(const int *ranks, int count)
{
	int set = 0;

	for (int i = 0; ranks && i < count; i++)
		set |= 1 << (unsigned int)ranks[i] % TWR_MAX_RANKS;
	return set;
}

int ncclCommShrink(struct twr_nccl_comm *parent, int *excluded, int excluded_count,
		   struct twr_nccl_comm **comm, void *config, int flags)
{
	int set = set_of(excluded, excluded_count);
	struct twr_front_member *known, *child;
	union twr_config_copy copy;

	if (!parent || !comm)
		return TWR_REAL(ncclCommShrink, parent, excluded, excluded_count, comm, config,
				flags);
	twr_monitor_abandon(parent, flags & TWR_NCCL_SHRINK_ABORT);
	known = twr_member_get(parent);
	child = expect_child(parent, known, comm);
	if (child && known)
		child->question = mix(mix(known->question, -++known->shrinks[set]), set);
	twr_member_put(known);
	if (!child)
		return lack_memory();
	config = child_config(child, config, &copy);
	return MAKE(child, TWR_REAL(ncclCommShrink, parent, excluded, excluded_count, &child->real,
				    config, flags));
}
