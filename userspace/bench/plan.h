/* SPDX-License-Identifier: MIT */
/* What a benchmark is asked to do, and the words in which it is asked. */
#ifndef TWR_BENCH_PLAN_H
#define TWR_BENCH_PLAN_H

#include <stdbool.h>
#include <stdint.h>
#include <twinrail.h>

#include "bench/pattern.h"
#include "collective/protocol/planner.h"

#define TWR_PLAN_MAX_SIZES 32
#define TWR_PLAN_MAX_BYTES (256U << 20)
#define TWR_PLAN_MAX_TOKENS 64U
#define TWR_MODEL_MAX_CALLS 1024U
#define TWR_MODEL_MAX_HIDDEN 65536U
#define TWR_MODEL_MAX_BYTES (1U << 30) /* in all the calls of a step */

enum twr_bench_device {
	TWR_DEVICE_ANY, /* the GPU if every rank has one */
	TWR_DEVICE_CPU,
	TWR_DEVICE_GPU,
};

struct twr_model {
	char name[32];
	unsigned int all_reduces; /* in a decode step */
	unsigned int hidden; /* elements a token */
	enum twr_type type; /* zero if the model names none */
};

/* Ends with an empty name. */
extern const struct twr_model twr_models[];

/* The same on every rank. */
struct twr_bench_plan {
	uint32_t rails; /* a mask of rail ids; 0 means any */
	bool relaxed; /* also measure a link with PCIe relaxed ordering */
	enum twr_bench_device device;
	enum twr_bench_op op;
	uint64_t budget_ns; /* for each figure; zero for the usual */
	enum twr_type type;
	char *fill; /* bf16 for the buffers, in place of the pattern; only rank 0 needs it */
	unsigned int fill_count; /* of its values; zero for none */
	const char *algo; /* NULL for the default */
	uint32_t tagged_bytes; /* zero for the tuning's */
	enum twr_packing packing;
	bool compare; /* on a GPU, also measure staged */
	bool nccl; /* time the machine's NCCL in Twinrail's place */
	uint64_t sizes[TWR_PLAN_MAX_SIZES];
	unsigned int size_count;
	const struct twr_model *model;
	unsigned int tokens;
	unsigned int seconds; /* of a soak */
};

/* These return 0, or -EINVAL with the last error saying what would have been right. */
int twr_parse_sizes(const char *text, struct twr_bench_plan *plan);
/* A name, or all-reduces and elements as in "129x5120". */
int twr_parse_model(const char *text, struct twr_model *model);
/* @names ends with NULL. */
int twr_parse_name(const char *text, const char *const *names, unsigned int *index);

/* In the largest unit that divides it, as twr_parse_sizes() reads it. Returns @text. */
#define TWR_SIZE_TEXT 24
const char *twr_format_size(char text[TWR_SIZE_TEXT], uint64_t bytes);

#endif /* TWR_BENCH_PLAN_H */
