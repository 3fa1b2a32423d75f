// SPDX-License-Identifier: MIT
/* A rig in ordinary memory, for the CPU executor. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "bench/rig.h"

struct cpu_rig {
	uint32_t round;
	uint64_t started;
	struct twr_sample *sample;
};

static int cpu_open(struct twr_rig *rig)
{
	snprintf(rig->name, sizeof(rig->name), "CPU");
	rig->stream = TWR_HOST;
	rig->state = calloc(1, sizeof(struct cpu_rig));
	rig->batch.in = aligned_alloc(128, 2 * rig->buffer_bytes + rig->weight_bytes);
	if (!rig->state || !rig->batch.in)
		return twr_fail(-ENOMEM, "no memory for two buffers of %zu bytes",
				rig->buffer_bytes);
	rig->batch.out = rig->batch.in + rig->buffer_bytes;
	rig->weights = rig->batch.out + rig->buffer_bytes;
	memset(rig->weights, 0x5a, rig->weight_bytes);
	return 0;
}

static void cpu_close(struct twr_rig *rig)
{
	free(rig->batch.in);
	free(rig->state);
}

static int cpu_prepare(struct twr_rig *rig)
{
	(void)rig;
	return 0;
}

static int cpu_sample(void *context, struct twr_sample *sample)
{
	struct twr_rig *rig = context;
	struct cpu_rig *cpu = rig->state;

	cpu->round++;
	cpu->sample = sample;
	return twr_rig_play(rig);
}

static uint32_t key_of(const struct twr_rig *rig, unsigned int call)
{
	const struct cpu_rig *cpu = rig->state;

	return twr_pattern_key(cpu->round, call);
}

static void fill_call(const struct twr_rig *rig, uint32_t key, unsigned int call)
{
	const struct twr_batch batch = rig->batch;

	for (uint32_t i = 0; i < batch.count; i++)
		twr_batch_fill(&batch, key, call, i);
}

static int cpu_fill(struct twr_rig *rig)
{
	for (unsigned int call = 0; call < rig->batch.calls; call++)
		fill_call(rig, key_of(rig, call), call);
	return 0;
}

/* The weights cancel in pairs, which the compiler cannot know. */
static int cpu_work(struct twr_rig *rig, unsigned int call, const char *weights)
{
	const uint64_t *words = (const uint64_t *)weights;
	uint64_t fold = 0;

	for (size_t i = 0; i < rig->ops->work_bytes / sizeof(*words); i += 2)
		fold |= words[i] ^ words[i + 1];
	fill_call(rig, key_of(rig, call) + (fold != 0), call);
	return 0;
}

static int cpu_start(struct twr_rig *rig)
{
	struct cpu_rig *cpu = rig->state;

	cpu->started = twr_monotonic_ns();
	return 0;
}

static int cpu_stop(struct twr_rig *rig)
{
	struct cpu_rig *cpu = rig->state;

	cpu->sample->ns = twr_monotonic_ns() - cpu->started;
	return 0;
}

static int cpu_check(struct twr_rig *rig)
{
	const struct twr_batch batch = rig->batch;
	struct cpu_rig *cpu = rig->state;
	uint64_t wrong = 0;

	for (unsigned int call = 0; call < batch.calls; call++) {
		uint32_t key = key_of(rig, call);

		for (uint32_t i = 0; i < batch.count; i++)
			wrong += twr_batch_wrong(&batch, key, call, i);
	}
	cpu->sample->wrong = wrong;
	return 0;
}

const struct twr_rig_ops twr_cpu_rig = {
	.device = "cpu",
	.budget_ns = 400 * TWR_NS_PER_MS,
	.max_calls = 1,
	.work_bytes = 512U << 10,
	.weight_bytes = 32U << 20,
	.open = cpu_open,
	.close = cpu_close,
	.prepare = cpu_prepare,
	.sample = cpu_sample,
	.fill = cpu_fill,
	.start = cpu_start,
	.work = cpu_work,
	.stop = cpu_stop,
	.check = cpu_check,
};
