// SPDX-License-Identifier: MIT
/* `doctor --probe`. Each node stores its own results, which then come back among its facts. */
#include <errno.h>
#include <poll.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/wait.h"
#include "collect.h"
#include "doctor/probe/plan.h"
#include "work.h"

#define SECOND_LOOKS_UNTIL_MS 20000
/* After one end has failed, the other may still have a result to store, or a better reason. */
#define GRACE_MS 1000

struct probing {
	struct twr_cluster_facts *cluster;
	struct twr_cluster_facts notes; /* each node's name, and why a probe did not run there */
	unsigned int slice_ms;
	uint64_t deadline;
};

static struct twr_facts *note_of(const struct probing *probing, const struct twr_facts *node)
{
	int index = twr_cluster_facts_find(&probing->notes, node->host.name.text);

	return index < 0 ? NULL : probing->notes.nodes[index];
}

static void note_failure(const struct probing *probing, const struct twr_facts *node)
{
	struct twr_facts *note = note_of(probing, node);

	if (note && !twr_known(note->daemon.probe_fault))
		twr_state(note->daemon.probe_fault, "%s", twr_last_error());
}

static void load_gpus(const struct probing *probing)
{
	const struct twr_rpc rpc = { .kind = TWR_RPC_GPU };
	const struct twr_cluster_facts *notes = &probing->notes;
	int fds[TWR_FACT_NODES];

	for (unsigned int i = 0; i < notes->count; i++)
		fds[i] = twr_rpc_start(notes->nodes[i]->host.name.text, &rpc);
	for (unsigned int i = 0; i < notes->count; i++) {
		if (fds[i] < 0 || twr_rpc_finish(fds[i], NULL))
			twr_state(notes->nodes[i]->gpu.load_fault, "%s", twr_last_error());
	}
}

static void start_ends(const struct probing *probing, const struct twr_cell *cell, bool alone,
		       struct pollfd ends[2])
{
	struct twr_rpc rpc = {
		.kind = TWR_RPC_RAIL,
		.flags = alone ? TWR_RPC_SURE : 0,
		.rail = cell->rail->id.value,
		.slice_ms = probing->slice_ms,
	};
	const struct twr_facts *nodes[] = { cell->from, cell->to };
	bool drawn = getrandom(rpc.secret, sizeof(rpc.secret), 0) == sizeof(rpc.secret);

	for (int i = 0; i < 2; i++) {
		twr_print(rpc.peer, "%s", nodes[!i]->host.name.text);
		ends[i].events = POLLIN;
		ends[i].fd = drawn ? twr_rpc_start(nodes[i]->host.name.text, &rpc) :
				     twr_fail(-errno, "cannot draw a secret: %m");
		if (ends[i].fd < 0)
			note_failure(probing, nodes[i]);
	}
}

static void finish_ends(const struct probing *probing, const struct twr_cell *cell,
			struct pollfd ends[2])
{
	bool failed = ends[0].fd < 0 || ends[1].fd < 0;

	while ((ends[0].fd >= 0 || ends[1].fd >= 0) &&
	       poll(ends, 2, failed ? GRACE_MS : 2 * TWR_RPC_MS) > 0) {
		for (int i = 0; i < 2; i++) {
			if (!ends[i].revents)
				continue;
			if (twr_rpc_finish(ends[i].fd, NULL)) {
				note_failure(probing, cell->from);
				note_failure(probing, cell->to);
				failed = true;
			}
			ends[i].fd = -1;
		}
	}
	for (int i = 0; i < 2; i++) {
		if (ends[i].fd >= 0)
			close(ends[i].fd);
	}
}

static void run_round(const struct probing *probing, const struct twr_probe_step *steps,
		      size_t count)
{
	struct pollfd ends[TWR_FACT_NODES][2];

	for (size_t i = 0; i < count; i++)
		start_ends(probing, steps[i].cell, count == 1, ends[i]);
	for (size_t i = 0; i < count; i++)
		finish_ends(probing, steps[i].cell, ends[i]);
}

static void run_plan(const struct probing *probing, const struct twr_probe_plan *plan)
{
	for (size_t first = 0, end = 0; first < plan->count; first = end) {
		while (end < plan->count && plan->steps[end].round == plan->steps[first].round)
			end++;
		run_round(probing, plan->steps + first, end - first);
	}
}

static bool is_doubtful(const struct twr_cell *cell)
{
	return cell->back && !cell->rail->speed.sure.value &&
	       (cell->verdict > TWR_FINE || twr_cell_duplex_is_low(cell));
}

/* Whether an earlier cell, which has had its second look, has the same suspect. */
static bool has_forerunner(const struct twr_matrix *matrix, const struct twr_cell *cell)
{
	for (const struct twr_cell *other = matrix->cells; other < cell; other++) {
		if (!is_doubtful(other) || other->blame != cell->blame ||
		    other->verdict != cell->verdict)
			continue;
		if (cell->blame == TWR_BLAME_SWITCH ||
		    (cell->blame == TWR_BLAME_RECEIVER ? other->to == cell->to :
							 other->from == cell->from))
			return true;
	}
	return false;
}

/*
 * Pairs that ran together may have shared a trunk, so what was slow is measured again alone: one
 * rail for each suspect, and then the others while there is time. Returns whether there were any.
 */
static bool look_again(const struct probing *probing, const struct twr_matrix *matrix)
{
	bool any = false;

	for (int pass = 0; pass < 2; pass++) {
		twr_for_each_rail_facts(cell, matrix) {
			const struct twr_probe_step step = { cell, 0 };

			if (!is_doubtful(cell) || has_forerunner(matrix, cell) != pass ||
			    (pass && (!twr_deadline_left(probing->deadline) ||
				      (!twr_cell_leads(cell) && is_doubtful(cell->back)))))
				continue;
			run_round(probing, &step, 1);
			any = true;
		}
	}
	return any;
}

static int collect_again(struct twr_cluster_facts *cluster)
{
	twr_cluster_facts_free(cluster);
	return twr_collect(cluster);
}

static int probe_all(struct probing *probing, twr_probe_notice *notice)
{
	struct twr_cluster_facts *cluster = probing->cluster;
	struct twr_probe_plan plan = { 0 };
	struct twr_matrix matrix;
	int error = twr_matrix_make(&matrix, cluster);
	bool again;

	if (!error)
		error = twr_probe_plan_make(&plan, cluster, &matrix);
	if (!error) {
		if (notice)
			notice(plan.count, plan.planned_ms);
		probing->slice_ms = plan.slice_ms;
		load_gpus(probing);
		run_plan(probing, &plan);
	}
	twr_probe_plan_free(&plan);
	twr_matrix_free(&matrix);
	if (error || collect_again(cluster) || twr_matrix_make(&matrix, cluster))
		return twr_fail(-ENOMEM, "out of memory");
	again = look_again(probing, &matrix);
	twr_matrix_free(&matrix);
	return again ? collect_again(cluster) : 0;
}

/* A job on any node may share a switch with the rest, so it stops the whole probe. */
static bool is_refused(struct twr_cluster_facts *cluster)
{
	for (unsigned int i = 0; i < cluster->count; i++) {
		if (!twr_facts_show_a_job(cluster->nodes[i]) ||
		    !twr_probe_allowed(cluster->nodes[i]))
			continue;
		for (unsigned int j = 0; j < cluster->count; j++) {
			twr_state(cluster->nodes[j]->daemon.probe_fault, "%s", twr_last_error());
			twr_state(cluster->nodes[j]->gpu.load_fault, "%s", twr_last_error());
		}
		return true;
	}
	return false;
}

static void add_notes(const struct probing *probing)
{
	for (unsigned int i = 0; i < probing->cluster->count; i++) {
		struct twr_facts *node = probing->cluster->nodes[i];
		const struct twr_facts *note = note_of(probing, node);

		if (note && twr_known(note->daemon.probe_fault))
			node->daemon.probe_fault = note->daemon.probe_fault;
		if (note)
			node->gpu.load_fault = note->gpu.load_fault;
	}
}

int twr_collect_probed(struct twr_cluster_facts *cluster, twr_probe_notice *notice)
{
	struct probing probing = { cluster, .deadline = twr_deadline_after(SECOND_LOOKS_UNTIL_MS) };
	int error = twr_collect(cluster);
	struct twr_facts *own = cluster->nodes[0];

	if (error || is_refused(cluster))
		return error;
	if (twr_known(own->daemon.absence)) {
		if (twr_probe_gpu(own, &(struct twr_workplace){ 0 }))
			twr_state(own->gpu.load_fault, "%s", twr_last_error());
		return 0;
	}
	for (unsigned int i = 0; i < cluster->count && !error; i++) {
		struct twr_facts *note = twr_cluster_facts_add(&probing.notes);

		if (note)
			note->host.name = cluster->nodes[i]->host.name;
		else
			error = twr_fail(-ENOMEM, "out of memory");
	}
	if (!error)
		error = probe_all(&probing, notice);
	add_notes(&probing);
	twr_cluster_facts_free(&probing.notes);
	return error;
}
