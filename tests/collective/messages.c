// SPDX-License-Identifier: MIT
/* Scenarios with messages between two ranks. They need at least two. */
#include "rank.h"

static void add(const struct rank *rank, struct batch *batch, enum kind kind, unsigned int peer,
		size_t bytes, unsigned int tag)
{
	batch_add(rank, batch,
		  (struct call){ .kind = kind,
				 .type = TWR_BYTES,
				 .peer = peer,
				 .count = bytes,
				 .tag = tag,
				 .in_skew = tag % 3,
				 .out_skew = tag % 2 });
}

/* Every distance, this rank itself too, and then all peers at once. */
static bool messages(struct rank *rank)
{
	static const size_t sizes[] = { 0, 1, 8191, 8193, 100000, 2500001 };
	unsigned int ranks = rank->job->ranks;
	struct batch batch = { 0 };

	add(rank, &batch, EXCHANGE, 0, 700001, 0);
	for (unsigned int i = 0; i < ranks + LENGTH(sizes); i++)
		add(rank, &batch, SHIFT, i < ranks ? i : 1, sizes[i % LENGTH(sizes)], 0);
	batch_add(rank, &batch, (struct call){ .kind = EXCHANGE, .type = TWR_F64, .count = 33 });
	return repeat(rank, &batch, 3);
}

/* Both send first, and a collective comes before either receives. */
static bool send_first(struct rank *rank)
{
	unsigned int partner = rank->number ^ 1;
	bool paired = partner < rank->job->ranks;
	struct batch batch = { 0 };

	for (unsigned int tag = 1; tag < 7; tag += 2) {
		size_t bytes = tag == 3 ? 10 : TWR_EAGER_BYTES;

		add(rank, &batch, paired ? SEND : IDLE, partner, paired ? bytes : 0, tag);
		batch_add(rank, &batch,
			  (struct call){ .type = TWR_BF16, .count = DECODE_COUNT, .tag = tag + 1 });
		add(rank, &batch, paired ? RECEIVE : IDLE, partner, paired ? bytes : 0, tag);
	}
	return repeat(rank, &batch, 2);
}

/* The first rank feeds the last. The others take no part, and may be gone by then. */
static bool pipeline(struct rank *rank)
{
	unsigned int last = rank->job->ranks - 1;
	struct batch batch = { 0 };

	for (unsigned int i = 1; i < 40; i++) {
		size_t bytes = i % 13 ? 1000 * i : 5000001;

		if (rank->number == 0 || rank->number == last)
			add(rank, &batch, rank->number ? RECEIVE : SEND, last - rank->number, bytes,
			    i);
		else
			add(rank, &batch, IDLE, 0, 0, i);
	}
	return repeat(rank, &batch, 2);
}

const struct scenario message_scenarios[] = {
	{ .name = "messages", .run = messages },
	{ .name = "send-first", .run = send_first },
	{ .name = "pipeline", .run = pipeline },
	{ .name = "all-pairs", .run = messages, .flags = TWR_COMM_ALL_PAIRS },
	{ 0 },
};
