/* SPDX-License-Identifier: MIT */
/* What every call does: check its arguments, plan, and hand the work to an executor. */
#ifndef TWR_CALLS_H
#define TWR_CALLS_H

#include "collective/core/communicator.h"
#include "collective/core/sum.h"

/* A caller's buffer, under its argument's name. */
struct twr_buffer {
	const char *name;
	const void *start;
	size_t bytes;
};

/* Checks @comm too. Returns the bytes of one element, or an error. */
int twr_check_elements(const struct twr_comm *comm, size_t count, enum twr_type type);
int twr_check_rank(const struct twr_comm *comm, const char *name, int rank);
int twr_check_stream(const struct twr_comm *comm, const void *stream);
/* An empty buffer may be anything. */
int twr_check_buffer(const struct twr_comm *comm, struct twr_buffer buffer, enum twr_type type,
		     const void *stream);
bool twr_overlap(struct twr_buffer a, struct twr_buffer b);
/* Fails if they do. */
int twr_check_apart(struct twr_buffer a, struct twr_buffer b);

/* Stands in for an empty buffer, which may be NULL. */
extern char twr_nothing[];

/* What a call reads and writes on this rank. */
struct twr_buffer twr_call_input(const struct twr_comm *comm, const struct twr_call_args *call);
struct twr_buffer twr_call_output(const struct twr_comm *comm, const struct twr_call_args *call);
int twr_call_check(const struct twr_comm *comm, const struct twr_call_args *call,
		   const void *stream);
/* These two are for a call that has passed that check. Its name is its twr_call(). */
uint64_t twr_call_name(const struct twr_call_args *call);
struct twr_work twr_call_plan(const struct twr_comm *comm, const struct twr_call_args *call);
/* Memory as large as comm->rows, in which one work on @stream leaves numbers for the next. */
uint64_t *twr_call_scratch(struct twr_comm *comm, const void *stream);

/* Between these two, the caller has the communicator and its counters. Leaving returns @error. */
int twr_call_enter(struct twr_comm *comm, const void *stream);
int twr_call_leave(struct twr_comm *comm, const void *stream, int error);
int twr_call_execute(struct twr_comm *comm, const struct twr_work *work, void *stream);
/* Enters, runs @work, whose arguments have been checked, and leaves. */
int twr_call_run(struct twr_comm *comm, const struct twr_work *work, void *stream);

#endif /* TWR_CALLS_H */
