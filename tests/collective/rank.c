// SPDX-License-Identifier: MIT
/* A rank's life: it joins the job, runs the scenario, and leaves. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "collective/core/communicator.h"
#include "rank.h"
#include "reference.h"

/* Evens up and odds down, so that ranks next to each other are mostly not neighbours. */
static int create_cabled(struct rank *rank, const struct twr_comm_options *options)
{
	const struct job *job = rank->job;
	uint8_t order[TWR_MAX_RANKS];
	uint16_t near[TWR_MAX_RANKS];
	int error = twr_comm_prepare(&rank->comm, (int)rank->number, (int)job->ranks, options);

	for (unsigned int i = 0; i < job->ranks; i++)
		order[i % 2 ? job->ranks - 1 - i / 2 : i / 2] = i;
	twr_topology_cable(near, job->cabling, order, job->ranks);
	if (error)
		return error;
	twr_comm_assume(rank->comm, near);
	return twr_comm_join(rank->comm, job->name, NULL, (int)options->timeout_ms);
}

static bool reorders(const struct twr_comm *comm)
{
	if (comm->algo == TWR_ALGO_BY_SIZE)
		return comm->planner->topology.cabling != TWR_CABLING_MESH;
	return comm->algo == TWR_ALGO_HALVING || comm->algo == TWR_ALGO_RING;
}

static bool run_scenario(struct rank *rank, const struct scenario *scenario)
{
	const struct job *job = rank->job;
	bool last = rank->number == job->ranks - 1, passed;
	struct twr_comm_options options = {
		.size = sizeof(options),
		.flags = scenario->flags | (job->executor == ON_HOST ? TWR_COMM_HOST_ONLY : 0),
		.backend = job->backend,
		.timeout_ms = scenario->timeout_ms ? scenario->timeout_ms : job->timeout_ms,
		.algo = scenario->last_algo && last ? scenario->last_algo : job->algo,
	};
	int error = job->cabling ? create_cabled(rank, &options) :
				   twr_comm_create(&rank->comm, job->name, (int)rank->number,
						   (int)job->ranks, &options);

	rank->reorders = !error && reorders(rank->comm);
	if (!scenario->run)
		passed = error == -EPROTO ? says(rank, "disagree on the algorithm") :
					    complain(rank, "creation gave %d", error);
	else
		passed = error ? complain(rank, "%s", twr_last_error()) : scenario->run(rank);
	twr_comm_destroy(rank->comm);
	return passed;
}

static const struct scenario *find_scenario(const char *name)
{
	const struct scenario *const tables[] = { data_scenarios, message_scenarios,
						  failure_scenarios };

	for (size_t i = 0; i < LENGTH(tables); i++)
		for (const struct scenario *scenario = tables[i]; scenario->name; scenario++)
			if (!strcmp(scenario->name, name))
				return scenario;
	return NULL;
}

bool run_rank(const struct job *job, unsigned int number)
{
	const struct scenario *scenario = find_scenario(job->scenario);
	struct rank rank = { .job = job, .number = number };
	bool passed;

	if (!scenario)
		return complain(&rank, "no such scenario");
	rank.arena_bytes = scenario->arena_bytes ? scenario->arena_bytes : ARENA_BYTES;
	rank.arena = mmap(NULL, rank.arena_bytes, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (rank.arena == MAP_FAILED)
		return complain(&rank, "no memory");
	/* Before the ranks meet, so that a slow machine makes none of them late. */
	if (scenario->timeout_ms)
		pattern_for(TWR_BF16, TWR_SUM, job->ranks, WILD);
	if (job->executor != ON_HOST && device_open(&rank))
		passed = complain(&rank, "%s", twr_last_error());
	else
		passed = run_scenario(&rank, scenario);
	if (rank.device)
		device_close(&rank);
	munmap(rank.arena, rank.arena_bytes);
	return passed;
}
