/* SPDX-License-Identifier: MIT */
/* The cost model. It works in integers, so that ranks on any processor choose alike. */
#ifndef TWR_MODEL_H
#define TWR_MODEL_H

#include "plan.h"

/* One token of any model. Beyond it, the engine's check of the tags costs what they save. */
#define TWR_TAGGED_BYTES (16U << 10)
#define TWR_NEVER_TAGGED 1U

#define TWR_GPU_PACK_MBIT_S 560000U
#define TWR_CPU_PACK_MBIT_S 8000U

/* These cross the wire at creation, as they lie here. */
struct twr_costs {
	uint64_t measured; /* when, in seconds since 1970; zero for the built-in constants */
	uint32_t call_ns; /* a call, apart from its steps */
	uint32_t step_ns; /* from staging a few bytes to having read a neighbour's */
	uint32_t hop_ns; /* an engine's passing on of a flood */
	uint32_t put_ns; /* the engine's time for each put */
	uint32_t link_mbit_s; /* to one neighbour */
	uint32_t node_mbit_s; /* to all neighbours at once, in total */
	uint32_t copy_mbit_s; /* what an executor reads plus what it writes */
	uint32_t tagged_bytes; /* the longest sum of floats that travels tagged */
	uint32_t pack_mbit_s; /* the plain bytes that an executor packs plus those it unpacks */
	uint32_t reserved[5];
};

/* What we expect of Sparks. docs/internals/collectives.md says where each constant comes from. */
extern const struct twr_costs twr_spark_costs;
/* Ranks on one machine, whose wire is one core's copying, and who may share a GPU's PCIe link. */
extern const struct twr_costs twr_local_costs;

/* What a chunk of a schedule costs the rank or the link that does the most. */
struct twr_effort {
	uint32_t steps;
	uint32_t hops; /* by engines, one after another */
	uint32_t puts;
	uint32_t link_cells; /* over one link */
	uint32_t fan_cells; /* out of one rank, in steps where it feeds several neighbours */
	uint32_t serial_cells; /* the busiest link of each step, added up */
	uint32_t moved_cells;
	uint32_t staged_cells; /* those of them that go to the staging or come from it */
};

/* @schedules has one for each rank of @topology. */
struct twr_effort twr_effort_of(const struct twr_schedule *schedules,
				const struct twr_topology *topology);

uint64_t twr_model_ns(const struct twr_costs *model, const struct twr_effort *effort,
		      const struct twr_plan *plan);

/* Whether the wire is the limit, and would be even if the executor packed what it stages. */
bool twr_packing_pays(const struct twr_costs *model, const struct twr_effort *effort);

#endif /* TWR_MODEL_H */
