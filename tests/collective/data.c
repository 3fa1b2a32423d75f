// SPDX-License-Identifier: MIT
/* Scenarios in which the collectives must give the reference's bits. */
#include <inttypes.h>
#include <unistd.h>

#include "collective/core/communicator.h"
#include "rank.h"
#include "reference.h"

#define GIB (1U << 30)

/* Around the ends of a vector, a piece and a chunk, in every type and at every alignment. */
static bool small_counts(struct rank *rank)
{
	static const size_t counts[] = { 0, 1, 3, 7, 8, 9, 63, 65, 2047, 2049, 5120, 8193, 30720 };
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < 9 * LENGTH(counts); i++)
		batch_add(rank, &batch,
			  (struct call){ .type = TWR_BF16 + i % 3,
					 .count = counts[i % LENGTH(counts)],
					 .kind = i >= 6 * LENGTH(counts) ? ALL_GATHER : ALL_REDUCE,
					 .in_skew = i % 2 ? (i / 2 + rank->number) % 8 : 0,
					 .out_skew = i % 4 ? (i / 4 + rank->number) % 8 : 0,
					 .in_place = (i + rank->number) % 5 < 2 });
	return repeat(rank, &batch, 2);
}

/* The whole pattern in each type, then enough to use every slot of every lane again. */
static bool data(struct rank *rank)
{
	struct batch batch = { 0 };

	if (twr_comm_pinned_bytes(rank->comm) > 64U << 20)
		return complain(rank, "%zu bytes are pinned", twr_comm_pinned_bytes(rank->comm));
	for (enum twr_type type = TWR_BF16; type <= TWR_F32; type++)
		batch_add(rank, &batch,
			  (struct call){ .type = type,
					 .count = PATTERN_PERIOD,
					 .in_skew = rank->number % 2,
					 .in_place = type == TWR_F16 });
	batch_add(rank, &batch, (struct call){ .type = TWR_BF16, .count = (5U << 18) + 1 });
	for (enum twr_type type = TWR_BF16; type <= TWR_F32; type++) /* the brief kernels */
		batch_add(rank, &batch,
			  (struct call){ .type = type, .count = 1U << 17 >> (type == TWR_F32) });
	batch_add(rank, &batch,
		  (struct call){ .type = TWR_F32, .count = 300001, .kind = ALL_GATHER });
	return small_counts(rank) && repeat(rank, &batch, 1);
}

/* More than any algorithm can stage at once. */
static bool bulk(struct rank *rank)
{
	struct batch batch = { 0 };

	batch_add(rank, &batch,
		  (struct call){ .type = TWR_F32, .count = 4500001, .in_place = true });
	batch_add(rank, &batch, (struct call){ .type = TWR_BF16, .count = 4500003, .out_skew = 1 });
	batch_add(rank, &batch,
		  (struct call){ .type = TWR_F16,
				 .count = 3000000 / rank->job->ranks,
				 .kind = ALL_GATHER,
				 .in_place = true });
	return repeat(rank, &batch, 2);
}

/* Enough decode steps for a signal's step number to wrap, with other block counts for staged. */
static bool decode(struct rank *rank)
{
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < MAX_CALLS; i++)
		batch_add(rank, &batch,
			  (struct call){ .type = TWR_BF16,
					 .count = i % 16 ? DECODE_COUNT : 6 * DECODE_COUNT,
					 .in_place = i % 2 });
	twr_comm_set_staged_blocks(rank->comm, rank->number % 2 ? 1 : TWR_STAGED_MAX_BLOCKS);
	return repeat(rank, &batch, 34);
}

/*
 * Runs of equal sums prime their slots, and what follows must not take their words for its own:
 * a longer sum, a shorter one, one with a tail, and a gather whose bytes have no tags at all.
 */
static bool tags(struct rank *rank)
{
	static const size_t sizes[] = {
		16, 496, 512, 2048, 10240, 10224, 5376, 15872, 40960, 1000
	};
	struct batch batch = { 0 };

	twr_comm_set_tagged_bytes(rank->comm, 64U << 10);
	for (unsigned int run = 0; batch.count < MAX_CALLS - 8; run++) {
		size_t bytes = sizes[run * 7 % LENGTH(sizes)];

		for (unsigned int i = 0; i <= run * 5 % 7; i++) {
			enum twr_type type = TWR_BF16 + (run + i) % 3;

			batch_add(rank, &batch,
				  (struct call){ .kind = run % 3 == 0 && i == 3 ? ALL_GATHER :
										  ALL_REDUCE,
						 .type = type,
						 .count = bytes / type_size(type),
						 .in_skew = (run + rank->number) % 4 ? 0 : i,
						 .out_skew = (i + rank->number) % 4 ? 0 : run % 8,
						 .in_place = (i + rank->number) % 5 < 2 });
		}
	}
	return repeat(rank, &batch, 6);
}

/* The @i-th call of a scenario. Skews and being in place differ from rank to rank. */
static struct call varied(const struct rank *rank, unsigned int i, enum kind kind,
			  enum twr_type type, size_t count)
{
	return (struct call){ .kind = kind,
			      .type = type,
			      .count = kind == BARRIER ? 0 : count,
			      .peer = i % rank->job->ranks,
			      .width = 1 + i % 5,
			      .in_skew = i % 2 ? (i / 2 + rank->number) % 8 : 0,
			      .out_skew = i % 4 ? (i / 4 + rank->number) % 8 : 0,
			      .in_place = (i + rank->number) % 5 < 2 };
}

/* Every type with every reduction, in both of the calls that reduce. */
static bool types(struct rank *rank)
{
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < 2 * TWR_U64 * TWR_PROD; i++) {
		struct call call = varied(rank, i, i % 2 ? REDUCE_SCATTER : ALL_REDUCE,
					  TWR_BF16 + i / 2 % TWR_U64, i % 7 ? 1031 + i : 9001);

		call.reduction = TWR_SUM + i / 2 / TWR_U64;
		batch_add(rank, &batch, call);
	}
	return repeat(rank, &batch, 1);
}

/* Every collective after every other, around the ends of a vector, a piece and a chunk. */
static bool collectives(struct rank *rank)
{
	static const size_t counts[] = { 0, 1, 3, 15, 16, 17, 127, 129, 1025, 4095, 8193 };
	static const enum twr_type kinds_of[] = { TWR_BF16, TWR_U8, TWR_F32, TWR_I64, TWR_F16 };
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < (BARRIER + 1) * LENGTH(counts); i++) {
		enum kind kind = i * (1 + i / (BARRIER + 1) % BARRIER) % (BARRIER + 1);
		enum twr_type type = kinds_of[i % LENGTH(kinds_of)];

		if (type == TWR_U8 && kind != ALL_REDUCE && kind != REDUCE_SCATTER)
			type = TWR_BYTES;
		batch_add(rank, &batch, varied(rank, i, kind, type, counts[i / (BARRIER + 1)]));
	}
	return repeat(rank, &batch, 3);
}

/* A call of each kind whose larger buffer has about @bytes. */
static bool each_kind(struct rank *rank, size_t bytes, bool in_place)
{
	for (enum kind kind = 0; kind < BARRIER; kind++) {
		bool whole = kind == ALL_REDUCE || kind == BROADCAST;
		struct call call = varied(rank, kind + 3, kind, kind % 2 ? TWR_F32 : TWR_BF16, 0);
		struct batch batch = { 0 };

		call.count = bytes / type_size(call.type) / (whole ? 1 : rank->job->ranks);
		call.in_place |= in_place;
		if (kind == UNEVEN)
			call.count /= call.width * (1 + in_place);
		batch_add(rank, &batch, call);
		if (!repeat(rank, &batch, 1))
			return false;
	}
	return true;
}

/* Enough for every lane to use its slots again. */
static bool large(struct rank *rank)
{
	return each_kind(rank, 300004, false) && each_kind(rank, 9000004, false);
}

static bool huge(struct rank *rank)
{
	return each_kind(rank, 100000004, false) && each_kind(rank, GIB, true);
}

/* Says whether the calls so far put less than @percent of their plain bytes, and then forgets them. */
static bool put_under(struct rank *rank, struct twr_savings *before, unsigned int percent)
{
	struct twr_savings now = twr_comm_savings(rank->comm);
	uint64_t plain = now.plain - before->plain, wire = now.wire - before->wire;

	*before = now;
	return 100 * wire < percent * plain ||
	       complain(rank, "%" PRIu64 " bytes were put for %" PRIu64, wire, plain);
}

/* Each kind of call with a tail and any alignment: on data that shrinks, and on data that cannot. */
static bool packed(struct rank *rank)
{
	const size_t least = TWR_UNPACKED_BYTES;
	struct twr_savings savings = { 0 };

	twr_comm_set_packing(rank->comm, TWR_PACK_ALWAYS);
	for (unsigned int i = 0; i < 3 * BARRIER; i++) {
		struct call call = varied(rank, i, i % BARRIER, TWR_BF16, least / 2 + 1 + i * 4099);
		struct batch batch = { 0 };

		call.smooth = i < 2 * BARRIER;
		call.reduction = i / BARRIER == 1 && reduces(&call) ? TWR_AVG : TWR_SUM;
		if (!i)
			call.count = 5 * least;
		if (!call.smooth && !reduces(&call)) {
			call.type = TWR_BYTES;
			call.count = least + 1 + i;
		}
		if (call.kind == UNEVEN)
			call.count = call.count * 3 / 2 / call.width;
		batch_add(rank, &batch, call);
		if (!repeat(rank, &batch, 1) ||
		    (i % BARRIER == BARRIER - 1 &&
		     !put_under(rank, &savings, call.smooth ? 98 : 102)))
			return false;
	}
	return true;
}

/* Runs that all ranks make whole, that all cut, and that one cuts, at sizes that are fused or not. */
static bool rooted(struct rank *rank)
{
	static const size_t counts[] = { 40, 3001, 60001, 300001 };

	twr_comm_set_packing(rank->comm, TWR_PACK_ALWAYS);
	for (unsigned int i = 0; i < 8 * LENGTH(counts); i += 4) {
		struct batch batch = { 0 };

		for (unsigned int cut = 0; cut < 3; cut++) {
			struct call call =
				varied(rank, i + cut + i / 8, i / 4 % 2 ? REDUCES : BROADCASTS,
				       cut == 1 ? TWR_F32 : TWR_BF16, counts[i / 8]);

			call.smooth = call.type == TWR_BF16;
			call.cut = cut == 1 ? rank->job->ranks - 1 :
					      cut && rank->number == i % rank->job->ranks;
			batch_add(rank, &batch, call);
		}
		if (!repeat(rank, &batch, 2))
			return false;
	}
	return true;
}

bool is_on_mesh(const struct rank *rank)
{
	return rank->comm->planner->topology.cabling == TWR_CABLING_MESH;
}

static uint32_t works_in(struct rank *rank, struct call call)
{
	uint32_t before = rank->comm->counters.span.number;
	struct batch batch = { 0 };

	batch_add(rank, &batch, call);
	return repeat(rank, &batch, 1) ? rank->comm->counters.span.number - before : 0;
}

/*
 * For the CPU, whose counters are up to date. On a mesh any run is one work, and a rank that cuts
 * it costs all one more than its calls. Elsewhere a vote or a short first call makes a second.
 */
static bool fused(struct rank *rank)
{
	bool mesh = is_on_mesh(rank);

	for (enum kind kind = BROADCASTS; kind <= REDUCES; kind++) {
		struct call whole = { kind, TWR_BF16, .count = 200000 }, cut = whole, brief = whole;

		cut.cut = rank->number == 1;
		brief.count = 40;
		if (works_in(rank, whole) != 2U - mesh || works_in(rank, brief) != 2U - mesh)
			return complain(rank, "the %s were not fused", kind_names[kind]);
		/* Alone, a short call does not wait for a vote. */
		brief.cut = 1;
		if (works_in(rank, brief) != (mesh ? 2 : rank->job->ranks))
			return complain(rank, "short %s took a step too many", kind_names[kind]);
		if (rank->job->ranks == 2 && works_in(rank, cut) != 3)
			return complain(rank, "the ranks count a void step differently");
	}
	return true;
}

/* Enough floods, among other steps, for their number to wrap in a signal; and ranks that lag. */
static bool skew(struct rank *rank)
{
	struct batch batch = { 0 };

	for (unsigned int i = 0; i < MAX_CALLS; i++)
		batch_add(rank, &batch,
			  varied(rank, i, i % 3 ? ALL_REDUCE : i % (BARRIER + 1), TWR_BF16,
				 i % 31 ? 512 : 40000));
	for (unsigned int run = 0; run < 36; run++) {
		if ((run + rank->number) % 3 == 0)
			usleep(2000);
		if (!repeat(rank, &batch, 1))
			return false;
	}
	return true;
}

const struct scenario data_scenarios[] = {
	{ .name = "small", .run = small_counts },
	{ .name = "data", .run = data },
	{ .name = "bulk", .run = bulk },
	{ .name = "decode", .run = decode },
	{ .name = "tags", .run = tags },
	{ .name = "types", .run = types },
	{ .name = "collectives", .run = collectives },
	{ .name = "large", .run = large },
	{ .name = "packed", .run = packed },
	{ .name = "rooted", .run = rooted },
	{ .name = "fused", .run = fused },
	{ .name = "huge", .run = huge, .arena_bytes = GIB + (1U << 20) },
	{ .name = "skew", .run = skew },
	{ 0 },
};
