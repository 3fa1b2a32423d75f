// SPDX-License-Identifier: MIT
#include "measure.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/wait.h"
#include "control/job_list.h"
#include "cpu.h"
#include "doctor/checks/matrix.h"
#include "facts/half.h"
#include "lib/probe_channel.h"

#define WINDOW 16U
#define PUT_MIN (8U << 10)
#define PUT_UNKNOWN (64U << 10)
#define PUT_US 500 /* how long one takes at the nominal speed */
#define SLICE_PUTS 8U
#define STREAM_NS (2 * TWR_NS_PER_S) /* a path that crawls is judged on what it did by then */
#define PATIENCE_MS 8000
#define TRIES 2
#define MAX_TALKS (3 * 2 * TRIES)

/* Each talk has a place of its own, so that no signal is used twice. */
struct layout {
	uint8_t out[TWR_PROBE_PUT_MAX], in[TWR_PROBE_PUT_MAX];
	struct twr_signal unheard;
	struct talk {
		struct twr_signal signal;
		int64_t said, heard;
	} talks[MAX_TALKS];
};

struct rig {
	struct twr_measurement *job;
	struct twr_probe_channel probe;
	struct layout *memory;
	struct twr_request bulk;
	unsigned int talks;
	uint64_t bytes; /* sent so far */
};

static uint32_t put_size(int64_t nominal_kbit)
{
	double bytes = (double)nominal_kbit / 8000 * PUT_US;
	uint32_t size = PUT_MIN;

	while (size < TWR_PROBE_PUT_MAX && 2.0 * size <= bytes)
		size *= 2;
	return nominal_kbit ? size : PUT_UNKNOWN;
}

static int connect_rig(struct rig *rig)
{
	const struct twr_rpc *rpc = rig->job->rpc;
	const struct twr_probe_channel_plan plan = {
		.backend = TWR_BACKEND_NETWORK,
		.peer = rpc->peer,
		.secret = rpc->secret,
		.flags = TWR_OPEN_NO_HEALING,
		.rail = rpc->rail,
		.depth = 2 * WINDOW,
		.bytes = sizeof(*rig->memory),
		.timeout_ms = PATIENCE_MS,
	};
	int error = twr_probe_channel_connect(&rig->probe, &plan);

	rig->memory = rig->probe.memory;
	rig->bulk = rig->probe.put;
	rig->bulk.src_offset = offsetof(struct layout, out);
	rig->bulk.dst_offset = offsetof(struct layout, in);
	rig->bulk.length = put_size(rig->job->nominal_kbit);
	rig->bulk.signal_offset = offsetof(struct layout, unheard);
	return error;
}

/* A put that was dropped is done too, hence the check. */
static int flush(struct rig *rig, unsigned int pending)
{
	int error = twr_ring_flush(rig->probe.ring, 0, pending, PATIENCE_MS);

	return error ? error : twr_channel_check(rig->probe.channel);
}

static int send_one(struct rig *rig)
{
	int error = flush(rig, WINDOW - 1);

	rig->bytes += rig->bulk.length;
	return error ? error : twr_put(rig->probe.ring, 0, &rig->bulk, 1);
}

/* Talking */

static int say(struct rig *rig, int64_t number)
{
	size_t talk = offsetof(struct layout, talks) + rig->talks * sizeof(struct talk);
	struct twr_request request = rig->bulk;

	rig->memory->talks[rig->talks].said = number;
	request.src_offset = talk + offsetof(struct talk, said);
	request.dst_offset = talk + offsetof(struct talk, heard);
	request.length = sizeof(number);
	request.signal_offset = talk + offsetof(struct talk, signal);
	request.signal_value = 1;
	return twr_put(rig->probe.ring, 0, &request, 1);
}

static int hear(struct rig *rig, int64_t *number)
{
	const struct talk *talk = &rig->memory->talks[rig->talks++];
	int error = twr_signal_wait(rig->probe.channel, &talk->signal, 1, 2 * PATIENCE_MS);

	*number = talk->heard;
	return error;
}

static int talk(struct rig *rig, int64_t said, int64_t *heard)
{
	int error = say(rig, said);

	return error ? error : hear(rig, heard);
}

/* Streaming */

static int by_rate(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static double kbit_of(uint64_t bytes, uint64_t ns)
{
	return 8e6 * (double)bytes / (double)(ns | 1);
}

/*
 * Keeps the window full, and gives the median slice: a pause of this process makes one slice slow
 * and the next one fast. The first slice fills the window and empties any shaper's bucket.
 */
static int stream(struct rig *rig, int64_t *kbit)
{
	uint64_t slice_ns = rig->job->rpc->slice_ms * TWR_NS_PER_MS;
	uint64_t start = twr_monotonic_ns(), before = rig->bytes, now = start, sent;
	double rates[1 + TWR_PROBE_SLICES];
	unsigned int slices = 0;
	int error = 0;

	while (!error && slices <= TWR_PROBE_SLICES && now - start < STREAM_NS) {
		uint64_t begin = now, puts = 0, least = slices ? SLICE_PUTS : WINDOW + SLICE_PUTS;

		while (!error && (puts < least || now - begin < slice_ns) &&
		       now - start < STREAM_NS) {
			error = send_one(rig);
			now = twr_monotonic_ns();
			puts++;
		}
		rates[slices++] = kbit_of(puts * rig->bulk.length, now - begin);
	}
	if (!error && now - start < STREAM_NS) {
		qsort(rates + 1, TWR_PROBE_SLICES, sizeof(*rates), by_rate);
		*kbit = (int64_t)rates[1 + TWR_PROBE_SLICES / 2];
		return 0;
	}
	sent = rig->bytes - before;
	sent -= sent < WINDOW * rig->bulk.length ? sent : WINDOW * rig->bulk.length;
	*kbit = (int64_t)kbit_of(sent, now - start);
	return error;
}

static int give_way(void)
{
	struct twr_job_list jobs;
	int error = twr_daemon_jobs(&jobs);

	if (error)
		return error;
	free(jobs.jobs);
	return jobs.count ? twr_fail(-EBUSY, "a job has started") : 0;
}

static bool is_below(const struct rig *rig, int64_t kbit, int percent)
{
	return (double)kbit < (double)rig->job->nominal_kbit * percent / 100;
}

static bool is_lossy(const struct twr_speed_facts *speed)
{
	return twr_is_lossy((double)speed->sequence_errors.value, (double)speed->packets.value, 0);
}

/* The best try counts: other work can only make one slower. */
static int send_alone(struct rig *rig)
{
	struct twr_measurement *job = rig->job;
	struct twr_reading before, after;
	int64_t best = 0, kbit = 0;
	int error = 0;

	twr_counters_read(&before, job->tree, job->half);
	for (int try = 0; try < TRIES && !error; try++) {
		error = give_way();
		if (error)
			return error;
		error = stream(rig, &kbit);
		if (!error)
			error = flush(rig, 0);
		best = kbit > best ? kbit : best;
		if (!is_below(rig, best, TWR_FADED_PERCENT) || !(job->rpc->flags & TWR_RPC_SURE))
			break;
	}
	twr_counters_read(&after, job->tree, job->half);
	job->speed.sequence_errors =
		twr_counter_rise(before.sequence_errors, after.sequence_errors);
	job->speed.packets =
		twr_number((int64_t)rig->bytes / (twr_path_mtu(job->half->mtu.value) ?: 4096));
	/* A path that fails for its losses has been measured; one whose peer left has not. */
	if (!error || is_lossy(&job->speed))
		job->speed.kbit = twr_number(best);
	return error;
}

/* Each end goes on sending until the other has its figure. */
static int send_together(struct rig *rig, int64_t *kbit, int64_t *theirs)
{
	const struct twr_signal *done = &rig->memory->talks[rig->talks].signal;
	uint64_t deadline = twr_deadline_after(PATIENCE_MS);
	int error = stream(rig, kbit);

	if (!error)
		error = say(rig, *kbit);
	while (!error && !twr_signal_arrived(done, 1) && twr_deadline_left(deadline))
		error = send_one(rig);
	if (!error)
		error = hear(rig, theirs);
	return error ? error : flush(rig, 0);
}

static int measure_duplex(struct rig *rig, double apart)
{
	struct twr_speed_facts *speed = &rig->job->speed;
	struct twr_cpu_time start = twr_cpu_time_read();
	int64_t kbit = 0, theirs = 0;
	double best = 0;
	int error = 0;

	for (int try = 0; try < TRIES && !error && best < apart * TWR_DUPLEX_PERCENT / 100; try++) {
		error = give_way();
		if (!error)
			error = talk(rig, 0, &theirs);
		if (!error)
			error = send_together(rig, &kbit, &theirs);
		if (!error && (double)kbit + (double)theirs > best) {
			best = (double)kbit + (double)theirs;
			speed->duplex_kbit = twr_number(kbit);
		}
	}
	if (best < apart * TWR_DUPLEX_PERCENT / 100 && twr_cpu_was_busy(start))
		speed->duplex_kbit = twr_no_number(TWR_GAP_UNREAD);
	return error;
}

/* Both ends must decide alike, so each tells the other its verdict and not only its figure. */
static int exchange(struct rig *rig)
{
	enum {
		SLOW = 1,
		BUSY = 2
	};
	struct twr_measurement *job = rig->job;
	struct twr_cpu_time start = twr_cpu_time_read();
	int64_t theirs = 0, heard = 0, verdict, their_verdict = 0;
	int error = 0;

	for (int turn = 0; turn < 2 && !error; turn++) {
		bool ours = job->first == !turn;

		error = ours ? send_alone(rig) : 0;
		if (!error)
			error = talk(rig, job->speed.kbit.value, ours ? &heard : &theirs);
	}
	verdict = (is_below(rig, job->speed.kbit.value, TWR_SLOW_PERCENT) ? SLOW : 0) |
		  (twr_cpu_was_busy(start) ? BUSY : 0);
	if (!error)
		error = talk(rig, verdict, &their_verdict);
	if ((verdict | their_verdict) & BUSY && !is_lossy(&job->speed) &&
	    is_below(rig, job->speed.kbit.value, TWR_FADED_PERCENT)) {
		job->speed = (struct twr_speed_facts){ 0 };
		return error ?:
			       twr_fail(-EBUSY,
					"%s was short of CPU, so its slow probe proves nothing",
					verdict & BUSY ? "it" : "its peer");
	}
	verdict |= their_verdict;
	job->slow = verdict == SLOW;
	if (error || verdict || job->rpc->flags & TWR_RPC_BRIEF)
		return error;
	error = measure_duplex(rig, (double)job->speed.kbit.value + (double)theirs);
	return error ? error : talk(rig, 0, &heard);
}

int twr_measure_rail(struct twr_measurement *measurement)
{
	struct rig rig = { .job = measurement };
	int error = connect_rig(&rig);

	if (!error)
		error = exchange(&rig);
	twr_domain_close(rig.probe.domain);
	return error;
}
