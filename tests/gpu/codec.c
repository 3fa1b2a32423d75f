// SPDX-License-Identifier: MIT
/*
 * Times packing and unpacking on 16 multiprocessors, from device memory to device memory. Then it
 * damages every put, and the unpacker must refuse what it cannot give back as it was.
 * Usage: twr-test-codec [FILE], where the file has bf16 to use in place of a bell curve.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "bench/stats.h"
#include "codec.h"
#include "gpu/memory.h"
#include "team.h"

#define PIECES 4096U /* far more than any cache holds */
#define BYTES ((size_t)PIECES * PIECE_BYTES)
#define BLOCKS 16
#define WARPS 16
#define SAMPLES 7

extern const unsigned long long twr_codec_image[];

static uint16_t values[BYTES / 2], found[BYTES / 2];
static char damaged[PIECES][PUT_BYTES];

static void fill(const char *path)
{
	FILE *file = path ? fopen(path, "re") : NULL;
	size_t count = file ? fread(values, 2, BYTES / 2, file) : 0;

	for (; !path && count < 1000003; count++) {
		float sum = (float)(drand48() + drand48() + drand48() - 1.5);

		memcpy(&values[count], (char *)&sum + 2, 2);
	}
	if (!count)
		errx(2, "cannot read any bf16 from %s", path);
	for (size_t i = count; i < BYTES / 2; i++)
		values[i] = values[i - count];
	if (file)
		fclose(file);
}

/* Returns the median time, and leaves the last run's count. */
static double run(CUmodule module, const char *name, struct codec codec, uint64_t *count)
{
	uint64_t samples[SAMPLES];
	CUfunction kernel;

	MUST(twr_cuda_kernel(module, name, &kernel));
	MUST(TWR_CU(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
		    WARPS * TWR_WARP_TILE));
	for (int i = 0; i < SAMPLES; i++) {
		*count = 0;
		team_copy_in(codec.count, count, sizeof(*count), NULL);
		samples[i] = twr_monotonic_ns();
		MUST(TWR_CU(cuLaunchKernel, kernel, BLOCKS, 1, 1, WARPS * TWR_WARP, 1, 1,
			    WARPS * TWR_WARP_TILE, NULL, (void *[]){ &codec }, NULL));
		team_copy_out(count, codec.count, sizeof(*count), NULL);
		samples[i] = twr_monotonic_ns() - samples[i];
	}
	return (double)twr_percentile(samples, SAMPLES, 50);
}

/* Half of the damage is to a directory. */
static void damage(struct codec codec)
{
	team_copy_out(damaged, codec.puts, sizeof(damaged), NULL);
	for (size_t i = 0; i < (size_t)8 * PIECES; i++)
		damaged[i / 8][lrand48() % (i % 2 ? PIECE_BYTES / 2 : TWR_DIRECTORY_BYTES)] =
			(char)lrand48();
	team_copy_in(codec.puts, damaged, sizeof(damaged), NULL);
}

static bool is_intact(struct codec codec)
{
	team_copy_out(found, codec.plain, BYTES, NULL);
	return !memcmp(found, values, BYTES);
}

int main(int argc, char **argv)
{
	struct codec codec = { .pieces = PIECES };
	uint64_t bodies, refused;
	double pack_ns, unpack_ns;
	CUmodule module;

	fill(argc > 1 ? argv[1] : NULL);
	MUST(twr_cuda_enter());
	MUST(TWR_CU(cuModuleLoadData, &module, twr_codec_image));
	codec.plain = team_alloc(BYTES);
	codec.puts = team_alloc(sizeof(damaged));
	codec.count = (void *)team_alloc(sizeof(*codec.count));
	team_copy_in(codec.plain, values, BYTES, NULL);
	pack_ns = run(module, "twr_pack", codec, &bodies);
	team_copy_in(codec.plain, found, BYTES, NULL);
	unpack_ns = run(module, "twr_unpack", codec, &refused);
	printf("%.3f of the size; on %d multiprocessors, packs %.0f GB/s and unpacks %.0f GB/s\n",
	       (double)(bodies + (uint64_t)PIECES * TWR_DIRECTORY_BYTES) / BYTES, BLOCKS,
	       BYTES / pack_ns, BYTES / unpack_ns);
	if (refused || !is_intact(codec))
		errx(1, "the values did not come back");
	damage(codec);
	run(module, "twr_unpack", codec, &refused);
	if (refused < PIECES || !is_intact(codec))
		errx(1, "damage has passed");
	return 0;
}
