// SPDX-License-Identifier: MIT
/* The model is made of maxima, so it has no gradient to follow: this is a seeded random search. */
#include "bench/fit.h"

#include <sys/param.h>

#include "bench/pattern.h"

#define TRIES 40000U
#define MOST 1e9
/* So small that it decides only where the points do not. */
#define PROPORTION_WEIGHT 1e-3

enum {
	CALL,
	STEP,
	HOP,
	PUT,
	LINK,
	NODE,
	COPY,
	CONSTANTS
};

/* How many times slower than at the start each constant is. */
struct guess {
	double slower[CONSTANTS];
};

static uint32_t in_range(double value)
{
	return (uint32_t)MIN(MAX(value + 0.5, 1), MOST);
}

static struct twr_costs costs_of(const struct twr_costs *start, const struct guess *guess)
{
	return (struct twr_costs){
		.call_ns = in_range(start->call_ns * guess->slower[CALL]),
		.step_ns = in_range(start->step_ns * guess->slower[STEP]),
		.hop_ns = in_range(start->hop_ns * guess->slower[HOP]),
		.put_ns = in_range(start->put_ns * guess->slower[PUT]),
		.link_mbit_s = in_range(start->link_mbit_s / guess->slower[LINK]),
		.node_mbit_s = in_range(start->node_mbit_s / guess->slower[NODE]),
		.copy_mbit_s = in_range(start->copy_mbit_s / guess->slower[COPY]),
		.tagged_bytes = start->tagged_bytes,
		.pack_mbit_s = start->pack_mbit_s,
	};
}

/* Zero if they are equal, and the same for twice as for half. */
static double distance(double a, double b)
{
	return a / b + b / a - 2;
}

static double misfit(const struct twr_costs *start, const struct guess *guess,
		     const struct twr_point *points, unsigned int count)
{
	struct twr_costs costs = costs_of(start, guess);
	double sum = 0;

	for (const struct twr_point *point = points; point < points + count; point++)
		sum += distance((double)twr_model_ns(&costs, &point->effort, &point->plan),
				(double)MAX(point->ns, 1));
	/* A processor is not slow because its wire is, so copying is held only loosely. */
	for (int i = 0; i < CONSTANTS; i++)
		sum += PROPORTION_WEIGHT * (i == COPY ? 1e-3 : 1) *
		       distance(guess->slower[i], guess->slower[i < LINK ? STEP : LINK]);
	return sum;
}

/* Scales some of the constants together, by up to four times, and mostly by far less. */
static struct guess vary(struct guess guess, uint32_t noise)
{
	uint32_t chosen = noise & noise >> CONSTANTS;
	double factor = 1 + 3.0 / (1U << (noise >> 16) % 10);

	for (int i = 0; i < CONSTANTS; i++)
		if (chosen >> i & 1)
			guess.slower[i] *=
				noise >> (noise >> 31 ? 30 : 23 + i) & 1 ? factor : 1 / factor;
	return guess;
}

static struct guess descend(const struct twr_costs *start, struct guess best,
			    const struct twr_point *points, unsigned int count)
{
	double least = misfit(start, &best, points, count);

	for (uint32_t i = 0; i < TRIES; i++) {
		struct guess tried = vary(best, twr_pattern_mix(i));
		double off = misfit(start, &tried, points, count);

		if (off < least) {
			best = tried;
			least = off;
		}
	}
	return best;
}

/* Whichever rate binds first hides the others from the search, so each in turn gets to bind. */
struct twr_costs twr_fit_costs(const struct twr_costs *start, const struct twr_point *points,
			       unsigned int count)
{
	struct guess best = { { 1, 1, 1, 1, 1, 1, 1 } };

	best = descend(start, best, points, count);
	for (int rate = LINK; rate < CONSTANTS; rate++) {
		struct guess tried = best;

		for (int i = LINK; i < CONSTANTS; i++)
			tried.slower[i] = best.slower[LINK] * (i == rate ? 4 : 1);
		tried = descend(start, tried, points, count);
		if (misfit(start, &tried, points, count) < misfit(start, &best, points, count))
			best = tried;
	}
	return costs_of(start, &best);
}
