// SPDX-License-Identifier: MIT
/*
 * twr_all_reduce_rmsnorm() on the CPU, against a reference in doubles. With the argument "gpu",
 * also in graphs, where every bit must be the CPU's. "gpu alone" has one rank, for a sanitizer.
 */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "team.h"

#define EPSILON 1e-6F
#define ARENA_BYTES (24U << 20)
#define GUARD 0x5a

static const struct shape {
	enum twr_type type;
	unsigned int rows, hidden;
	unsigned int skew; /* elements past a 16-byte boundary, on odd ranks */
	bool in_place;
} shapes[] = {
	{ TWR_BF16, 1, 5120, 0, false },
	{ TWR_F16, 3, 2560, 0, true },
	{ TWR_F32, 2, 4096, 0, false },
	{ TWR_BF16, 0, 4096, 0, false },
	{ TWR_BF16, 5, 1, 0, true },
	{ TWR_F16, 7, 333, 1, false },
	{ TWR_F32, 40, 12, 0, true },
	{ TWR_BF16, 6, 5120, 3, false },
	{ TWR_BF16, 1, 20000, 0, true },
	/* The rest are for a GPU, whose kernels differ with the size. */
	{ TWR_BF16, 6, 5120, 0, true },
	{ TWR_BF16, 300, 7168, 0, false },
	{ TWR_F16, 900, 64, 0, true },
	{ TWR_F32, 9, 131071, 0, false },
	{ TWR_F16, 33, 16384, 0, false },
	{ TWR_BF16, 48, 2880, 0, true },
};
#define CPU_SHAPES 9

/* Offsets in an arena, with guard bytes between. */
struct places {
	size_t in, out, residual, weight, end;
};

static size_t width_of(enum twr_type type)
{
	return type == TWR_F32 ? 4 : 2;
}

static struct places place(const struct shape *shape, int rank)
{
	size_t width = width_of(shape->type), start = 256 + rank % 2 * shape->skew * width;
	size_t room = (((size_t)shape->rows ?: 1) * shape->hidden * width + 511) / 256 * 256;

	return (struct places){ start, start + (shape->in_place ? 0 : room), start + 2 * room,
				start + 3 * room, start + 4 * room };
}

static int fraction_bits(enum twr_type type)
{
	return type == TWR_F32 ? 23 : type == TWR_F16 ? 10 : 7;
}

/* Half the distance between the type's values around @value. */
static double half_step(enum twr_type type, double value)
{
	int exponent = value == 0 ? -126 : ilogb(value);

	return ldexp(0.5,
		     (type == TWR_F16 && exponent < -14 ? -14 : exponent) - fraction_bits(type));
}

static double round_to(enum twr_type type, double value)
{
	return rint(value / (2 * half_step(type, value))) * 2 * half_step(type, value);
}

static double get(enum twr_type type, const char *buffer, size_t index)
{
	uint16_t half = type == TWR_F32 ? 0 : ((const uint16_t *)buffer)[index];
	uint32_t bits = type == TWR_F32 ? ((const uint32_t *)buffer)[index] : (uint32_t)half << 16;
	int exponent = half >> 10 & 31;
	float value;

	if (type == TWR_F16 && exponent == 31)
		return NAN;
	if (type == TWR_F16)
		return ldexp((half & 1023) + (exponent ? 1024 : 0), (exponent ?: 1) - 25) *
		       (half >> 15 ? -1 : 1);
	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Rank -1 is the residual and -2 the weight. Magnitudes are from 1/16 to 16. */
static void put_term(enum twr_type type, char *buffer, size_t index, int rank, size_t seed)
{
	uint64_t x = (seed * 32 + rank + 2) * 0x9e3779b97f4a7c15ULL;
	uint32_t noise = ((x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL) >> 32;
	uint32_t bits = (noise & 0x83ffffff) + (123U << 23);

	if (type == TWR_F32)
		((uint32_t *)buffer)[index] = bits;
	else
		((uint16_t *)buffer)[index] =
			type == TWR_BF16 ? bits >> 16 : (noise >> 16 & 0x9fff) + (11 << 10);
}

static double term(enum twr_type type, int rank, size_t index)
{
	_Alignas(4) char bytes[4];

	put_term(type, bytes, 0, rank, index);
	return get(type, bytes, 0);
}

static void fill(const struct shape *shape, char *arena, int rank)
{
	struct places at = place(shape, rank);

	memset(arena, GUARD, at.end);
	for (size_t i = 0; i < (size_t)shape->rows * shape->hidden; i++) {
		put_term(shape->type, arena + at.in, i, rank, i);
		put_term(shape->type, arena + at.residual, i, -1, i);
	}
	for (size_t i = 0; i < shape->hidden; i++)
		put_term(shape->type, arena + at.weight, i, -2, i);
}

static int call(struct twr_comm *comm, const struct shape *shape, char *arena, int rank,
		void *stream)
{
	struct places at = place(shape, rank);

	return twr_all_reduce_rmsnorm(comm, arena + at.in, arena + at.out, arena + at.residual,
				      arena + at.weight, shape->rows, shape->hidden, shape->type,
				      EPSILON, stream);
}

static void demand(bool truth, const struct shape *shape, const char *what)
{
	if (truth)
		return;
	fprintf(stderr, "%u rows of %u, type %d: %s; last error: %s\n", shape->rows, shape->hidden,
		shape->type, what, twr_last_error());
	_exit(1);
}

/* The residual must be exact, and the output as near as one rounding and fp32's error allow. */
static void judge_row(const struct shape *shape, const char *arena, struct places at, int ranks,
		      size_t first)
{
	enum twr_type type = shape->type;
	double squares = 0;

	for (size_t i = first; i < first + shape->hidden; i++) {
		double residual = get(type, arena + at.residual, i);
		float sum = 0;

		for (int rank = 0; rank < ranks; rank++)
			sum += (float)term(type, rank, i);
		sum = (float)round_to(type, sum) + (float)term(type, -1, i);
		demand(residual == round_to(type, sum), shape, "a wrong residual");
		squares += residual * residual;
	}
	for (size_t i = first; i < first + shape->hidden; i++) {
		double exact = get(type, arena + at.residual, i) * term(type, -2, i - first) /
			       sqrt(squares / shape->hidden + EPSILON);

		demand(fabs(get(type, arena + at.out, i) - exact) <=
			       half_step(type, exact) + 1e-6 * fabs(exact),
		       shape, "a wrong output");
	}
}

static void judge(const struct shape *shape, const char *arena, int rank, int ranks)
{
	size_t bytes = (size_t)shape->rows * shape->hidden * width_of(shape->type);
	struct places at = place(shape, rank);

	for (size_t row = 0; row < shape->rows; row++)
		judge_row(shape, arena, at, ranks, row * shape->hidden);
	demand(arena[at.out - 1] == GUARD && arena[at.out + bytes] == GUARD &&
		       arena[at.residual - 1] == GUARD && arena[at.residual + bytes] == GUARD,
	       shape, "a write beside a buffer");
}

#ifdef TWR_HAVE_CUDA
/* @arena holds what the CPU made of @shape. Rank @on_cpu, if there is one, stays there. */
static void repeat_on_gpu(struct team *team, struct twr_comm *comm, const struct shape *shape,
			  const char *arena, int rank, int on_cpu, void *stream)
{
	size_t bytes = place(shape, rank).end;
	char *copy = malloc(bytes), *device = team_alloc(bytes);
	CUgraphExec graph;

	if (!copy)
		abort();
	fill(shape, copy, rank);
	team_copy_in(device, copy, bytes, stream);
	team_begin_graph(stream);
	MUST(call(comm, shape, device, rank, stream));
	graph = team_end_graph(stream);
	if (rank == on_cpu) {
		team_meet(team);
		MUST(call(comm, shape, copy, rank, TWR_HOST));
		team_meet(team);
	} else {
		team_replay(team, comm, graph, 1, stream);
		team_copy_out(copy, device, bytes, stream);
	}
	demand(!memcmp(copy, arena, bytes), shape, "the GPU's bits are not the CPU's");
	MUST(TWR_CU(cuGraphExecDestroy, graph));
	MUST(TWR_CU(cuMemFree, (CUdeviceptr)device));
	free(copy);
	team_meet(team);
}
#else
#define repeat_on_gpu(...) ((void)stream)
#endif

static void refuses(int error, int expected, const char *words)
{
	demand(error == expected && strstr(twr_last_error(), words), shapes, words);
}

static void check_refusals(struct twr_comm *comm, char *a)
{
	char *b = a + 1024, *c = a + 2048, *w = a + 3072;
#define NORM(...) twr_all_reduce_rmsnorm(comm, __VA_ARGS__, TWR_HOST)

	refuses(NORM(a, a + 2, c, w, 2, 8, TWR_BF16, EPSILON), -EINVAL, "in and out overlap");
	refuses(NORM(a, b, a, w, 2, 8, TWR_BF16, EPSILON), -EINVAL, "in and residual overlap");
	refuses(NORM(a, b, b, w, 2, 8, TWR_BF16, EPSILON), -EINVAL, "residual and out overlap");
	refuses(NORM(a, b, c, c, 2, 8, TWR_BF16, EPSILON), -EINVAL, "weight and residual overlap");
	refuses(NORM(a, b, c, NULL, 2, 8, TWR_BF16, EPSILON), -EINVAL, "weight is NULL");
	refuses(NORM(a, b, c, w, 2, 8, TWR_I32, EPSILON), -EINVAL, "type int32");
	refuses(NORM(a, b, c, w, 2, 8, 99, EPSILON), -EINVAL, "unknown type");
	refuses(NORM(a, b, c, w, 2, 0, TWR_BF16, EPSILON), -EINVAL, "hidden is 0");
	refuses(NORM(a, b, c, w, 2, 1 << 17, TWR_BF16, EPSILON), -EOVERFLOW, "hidden is 131072");
	refuses(NORM(a, b, c, w, SIZE_MAX, 8, TWR_BF16, EPSILON), -EOVERFLOW, "rows is");
	refuses(NORM(a, b, c, w, 2, 8, TWR_BF16, NAN), -EINVAL, "epsilon");
	refuses(NORM(a, b, c, w, 2, 8, TWR_BF16, -1), -EINVAL, "epsilon");
}

/* As many elements on every rank, but in other rows on the last. */
static void check_disagreement(struct team *team, struct twr_comm *comm, char *arena, int rank,
			       void *stream)
{
	unsigned int rows = rank == team->ranks - 1 ? 2 : 4;
	struct shape shape = { TWR_BF16, rows, 1024 / rows, 0, false };
	struct places at = place(&shape, rank);

	fill(&shape, arena, rank);
	if (!team->gpu)
		call(comm, &shape, arena, rank, TWR_HOST);
#ifdef TWR_HAVE_CUDA
	if (team->gpu) {
		char *device = team_alloc(at.end);
		CUgraphExec graph;

		team_copy_in(device, arena, at.end, stream);
		team_begin_graph(stream);
		MUST(call(comm, &shape, device, rank, stream));
		graph = team_end_graph(stream);
		team_meet(team);
		MUST(TWR_CU(cuGraphLaunch, graph, stream));
		MUST(TWR_CU(cuStreamSynchronize, stream));
		team_meet(team);
		team_copy_out(arena, device, at.end, stream);
	}
#endif
	(void)stream;
	refuses(twr_comm_check(comm), -EPROTO, "RMSNorm with rows ");
	for (size_t i = 0; i < 1024; i++)
		demand(isnan(get(TWR_BF16, arena + at.out, i)) &&
			       isnan(get(TWR_BF16, arena + at.residual, i)),
		       &shape, "a failed call left a number");
}

static void run(struct team *team, struct twr_comm *comm, int rank, void *stream)
{
	size_t count = team->gpu ? sizeof(shapes) / sizeof(shapes[0]) : CPU_SHAPES;
	char *arena = aligned_alloc(256, ARENA_BYTES);

	if (!arena)
		abort();
	check_refusals(comm, arena);
	for (const struct shape *shape = shapes; shape < shapes + count; shape++) {
		fill(shape, arena, rank);
		MUST(call(comm, shape, arena, rank, TWR_HOST));
		judge(shape, arena, rank, team->ranks);
		for (int on_cpu = -1; team->gpu && on_cpu < 1; on_cpu++)
			repeat_on_gpu(team, comm, shape, arena, rank, on_cpu, stream);
	}
	if (team->ranks > 1)
		check_disagreement(team, comm, arena, rank, stream);
	free(arena);
}

int main(int argc, char **argv)
{
	static const struct team teams[] = {
		{ .ranks = 1 },
		{ .ranks = 2 },
		{ .ranks = 3, .algo = "twoshot" },
		/* The rest are for a GPU. Off a mesh, only "oneshot" rounds as the reference does. */
		{ .ranks = 4, .cabling = TWR_CABLING_RING, .algo = "oneshot" },
		{ .ranks = 2, .algo = "staged" },
		{ .ranks = 8 },
	};
	bool gpu = argc > 1 && !strcmp(argv[1], "gpu");
	size_t count = gpu ? sizeof(teams) / sizeof(teams[0]) : 3;

	for (size_t i = 0; i < (argc > 2 ? 1 : count); i++) {
		struct team team = teams[i];

		team.gpu = gpu;
		team.run = run;
		team_run(team);
		printf("%d ranks, %s, %s: right\n", team.ranks, twr_cabling_names[team.cabling],
		       team.algo ?: "by size");
		fflush(stdout);
	}
	return 0;
}
