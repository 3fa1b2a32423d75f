/* SPDX-License-Identifier: MIT */
/*
 * The planner: chooses a call's schedule and cuts its message. It is a pure function of facts that
 * every rank shares, so any change in what it answers needs a new TWR_COLLECTIVE_VERSION.
 */
#ifndef TWR_PLANNER_H
#define TWR_PLANNER_H

#include "model.h"
#include "pipe.h"

enum twr_packing {
	TWR_PACK_BY_MODEL,
	TWR_PACK_NEVER,
	TWR_PACK_ALWAYS, /* wherever a call can be packed */
};

/* One rank's schedules, all built ahead, so that planning a call allocates nothing. */
struct twr_planner {
	struct twr_topology topology;
	struct twr_layout layout;
	struct twr_costs model;
	enum twr_algo algo;
	enum twr_packing packing;
	struct twr_choice {
		struct twr_schedule *schedules; /* by root, if it has one; NULL if there is none */
		struct twr_effort effort;
	} choices[TWR_PLANNED_COLLECTIVES][TWR_ALGO_BY_SIZE];
	struct twr_schedule *refusal; /* the vote of a rank that fuses nothing; see fusion.h */
	unsigned int schedule_count;
	struct twr_schedule schedules[]; /* all of the above */
};

/* Two of the collectives have a schedule for each root. */
static inline size_t twr_most_schedules(unsigned int ranks)
{
	return (size_t)(TWR_PLANNED_COLLECTIVES + 2 * ranks) * TWR_ALGO_BY_SIZE + 1;
}

/* NULL without memory. It starts with the default model. */
struct twr_planner *twr_planner_create(const struct twr_topology *topology, unsigned int rank,
				       enum twr_algo algo);
void twr_planner_destroy(struct twr_planner *planner);

struct twr_need {
	enum twr_collective collective; /* below TWR_PLANNED_COLLECTIVES */
	uint64_t bytes; /* of each part */
	unsigned int root;
	bool rounds; /* the order of the terms shows in the result */
	bool sums_floats; /* it is an all-reduce that adds bf16, fp16 or fp32 */
	bool packable; /* it adds bf16, or moves bf16 or plain bytes */
	bool uneven; /* @bytes is a row's; see twr_plan_settle() */
	uint32_t granule; /* if not zero, each chunk is a whole number of this many bytes */
};

/* Returns the schedule, or NULL if a granule does not fit in the staging. */
const struct twr_schedule *twr_plan(const struct twr_planner *planner, const struct twr_need *need,
				    struct twr_plan *plan);

/* What the model expects @plan of @collective to take. */
uint64_t twr_plan_ns(const struct twr_planner *planner, enum twr_collective collective,
		     const struct twr_plan *plan);

/* Sets all in @wire that follows from the topology and from its rank. */
void twr_plan_wire(const struct twr_planner *planner, struct twr_wire *wire);

/* A message's @piece and @pipes, from its @bytes. */
void twr_plan_flow(const struct twr_layout *layout, struct twr_flow *flow);

#endif /* TWR_PLANNER_H */
