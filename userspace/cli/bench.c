// SPDX-License-Identifier: MIT
/* twinrail bench: chooses the ranks, runs them, and gives the verdict. */
#include "bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

static int verdict(int status, uint64_t wrong, const char *what)
{
	fflush(stdout);
	if (wrong)
		return twr_cli_fail("%" PRIu64 " %s came out wrong; do not trust these figures",
				    wrong, what);
	return status;
}

static int no_rail(const struct twr_cluster_peer *peer)
{
	return twr_cli_fail("no rail to %s is up; see 'twinrail status'", peer->name);
}

/* A link at a time, so that none takes bandwidth from another. */
static int run_links(struct twr_bench *bench, const struct twr_cluster *cluster)
{
	struct twr_link_result links[TWR_MAX_PEERS];
	struct twr_bench_result result;
	unsigned int count = 0;
	int status = TWR_EXIT_OK;
	uint64_t wrong = 0;

	bench->ranks = 2;
	for (unsigned int i = 0; i < cluster->peer_count; i++) {
		const struct twr_cluster_peer *peer = &cluster->peers[i];
		struct twr_link_result *link = &links[count];

		if (peer->hops > 1)
			continue;
		if (!peer->rails) {
			status = no_rail(peer);
			continue;
		}
		bench->plan.rails = bench->rails == 1 ? peer->rails & -peer->rails : 0;
		twr_bench_run_ranks(bench, bench->local ? NULL : peer, &result);
		snprintf(link->ends[0], TWR_NAME_SIZE, "%s", cluster->node);
		snprintf(link->ends[1], TWR_NAME_SIZE, "%s", peer->name);
		for (int sender = 0; sender < 2; sender++) {
			link->rows[sender] = result.link[sender];
			wrong += result.link[sender].wrong;
		}
		count++;
	}
	if (count)
		twr_bench_print_links(bench, result.backend, links, count);
	return verdict(status, wrong, "words");
}

static int run_reduce(struct twr_bench *bench, const struct twr_cluster *cluster)
{
	struct twr_bench_result result;

	bench->ranks = cluster->peer_count + 1;
	if (bench->ranks > TWR_MAX_RANKS)
		return twr_cli_fail("the cluster has %u nodes, and a communicator at most %d ranks",
				    bench->ranks, TWR_MAX_RANKS);
	for (unsigned int i = 0; i < cluster->peer_count; i++) {
		if (!cluster->peers[i].rails && cluster->peers[i].hops <= 1)
			return no_rail(&cluster->peers[i]);
	}
	twr_bench_run_ranks(bench, bench->local ? NULL : cluster->peers, &result);
	if (bench->kind == TWR_BENCH_SOAK) {
		twr_bench_print_soak(bench, result.backend, &result.soak);
		return verdict(TWR_EXIT_OK, twr_soak_wrong(&result.soak), "elements and words");
	}
	if (bench->kind == TWR_BENCH_TUNE && result.tune.wrong)
		return verdict(TWR_EXIT_FAILURE, result.tune.wrong, "elements");
	if (bench->kind == TWR_BENCH_TUNE)
		return twr_bench_keep_tuning(bench, &result);
	twr_bench_print_reduce(bench, result.backend, &result.reduce);
	return verdict(TWR_EXIT_OK, result.reduce.wrong, "elements");
}

static void local_cluster(struct twr_cluster *cluster, unsigned int ranks)
{
	*cluster = (struct twr_cluster){ .node = "rank0", .peer_count = ranks - 1 };
	for (unsigned int rank = 1; rank < ranks; rank++) {
		snprintf(cluster->peers[rank - 1].name, TWR_NAME_SIZE, "rank%u", rank);
		cluster->peers[rank - 1].rails = (1U << TWR_CHANNEL_RAILS) - 1;
	}
	/* Streams that shared a hardware queue would wait behind each other's spinning kernels. */
	setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
}

/* It prints nothing, and leaves the verdict on wrong results to rank 0, which has the same count. */
static int run_worker(const struct twr_bench *bench)
{
	struct twr_bench_result result;

	if (twr_bench_rank(bench, bench->rank, &result))
		return twr_cli_fail("%s", twr_last_error());
	return TWR_EXIT_OK;
}

int twr_cmd_bench(int argc, char **argv)
{
	struct twr_cluster cluster;
	struct twr_bench bench;
	int status = twr_bench_parse(&bench, argc, argv);
	twr_auto_free char *fill = bench.plan.fill;

	if (!status && bench.help)
		twr_bench_help();
	if (status || bench.help)
		return status;
	if (bench.worker)
		return run_worker(&bench);
	if (bench.kind == TWR_BENCH_PROJECTION)
		return twr_bench_print_projection(&bench);
	if (bench.local)
		local_cluster(&cluster, bench.local);
	else if (twr_daemon_cluster(&cluster))
		return twr_cli_fail("%s (--local 2 needs no cluster)", twr_last_error());
	if (!cluster.peer_count)
		return twr_cli_fail("no peer has joined; see 'twinrail invite', or try --local 2");
	if (bench.kind == TWR_BENCH_REPORT)
#ifdef TWR_GPU_TESTS_ONLY
		return twr_cli_fail("this build is only for the GPU tests, and has no --report");
#else
		return twr_bench_report(&bench, &cluster);
#endif
	if (bench.kind == TWR_BENCH_LINK)
		return run_links(&bench, &cluster);
	return run_reduce(&bench, &cluster);
}
