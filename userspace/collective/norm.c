// SPDX-License-Identifier: MIT
/* The entry points of the all-reduce with a norm, and of the norm alone. */
#include <errno.h>
#include <float.h>

#include "base/error.h"
#include "calls.h"
#include "collective/cuda/executor.h"

static int check_numbers(const struct twr_comm *comm, size_t rows, size_t hidden,
			 enum twr_type type, float epsilon)
{
	int error = twr_check_elements(comm, 0, type);

	if (error < 0)
		return error;
	if (type > TWR_F32)
		return twr_fail(-EINVAL, "type %s has no norm; use TWR_BF16, TWR_F16 or TWR_F32",
				twr_type_info(type)->name);
	if (!hidden || hidden > TWR_MAX_HIDDEN)
		return twr_fail(hidden ? -EOVERFLOW : -EINVAL, "hidden is %zu; it must be 1 to %u",
				hidden, TWR_MAX_HIDDEN);
	if (rows > TWR_MAX_NORM_ROWS)
		return twr_fail(-EOVERFLOW, "rows is %zu; it must be below 2^%d", rows,
				TWR_COUNT_BITS - TWR_HIDDEN_BITS);
	if (!(epsilon >= 0 && epsilon <= FLT_MAX))
		return twr_fail(-EINVAL, "epsilon is %g; it must be finite and not negative",
				epsilon);
	return 0;
}

static int check_buffers(const struct twr_comm *comm, const struct twr_work *work,
			 const void *stream)
{
	const struct twr_buffer buffers[] = {
		{ "out", work->out, work->out_bytes },
		{ "residual", work->norm.residual, work->out_bytes },
		{ "weight", work->norm.weight, work->out_bytes ? work->norm.row : 0 },
		{ "in", work->in, work->in == work->out ? 0 : work->out_bytes },
	};
	int error = 0;

	/* The first two are written, and so share no byte with any other. */
	for (int i = 0; !error && i < 4; i++) {
		error = twr_check_buffer(comm, buffers[i], TWR_CALL_TYPE(work->call), stream);
		for (int j = 0; !error && j < i && j < 2; j++)
			error = twr_check_apart(buffers[i], buffers[j]);
	}
	return error;
}

/* Completes @work, which has its buffers and epsilon, but for the plan. */
static int describe(const struct twr_comm *comm, struct twr_work *work, size_t rows, size_t hidden,
		    enum twr_type type, const void *stream)
{
	int error = check_numbers(comm, rows, hidden, type, work->norm.epsilon);

	if (error)
		return error;
	work->call = twr_call(TWR_COLLECTIVE_ALL_REDUCE_NORM, rows << TWR_HIDDEN_BITS | hidden,
			      type, TWR_SUM);
	work->norm.row = hidden * twr_type_info(type)->size;
	work->out_bytes = rows * work->norm.row;
	error = check_buffers(comm, work, stream);
	if (!rows) {
		work->in = work->out = twr_nothing;
		work->norm.row = 0;
	}
	return error;
}

/* Cuts between rows, unless that costs more than it saves. Ranks of any executor plan alike. */
static void plan(const struct twr_comm *comm, struct twr_work *work)
{
	const struct twr_planner *planner = comm->planner;
	struct twr_need need = { TWR_COLLECTIVE_ALL_REDUCE, work->out_bytes, .rounds = true,
				 .sums_floats = true,
				 .packable =
					 twr_is_packable(work->call, TWR_COLLECTIVE_ALL_REDUCE) };
	struct twr_plan in_rows;

	work->schedule = twr_plan(planner, &need, &work->plan);
	if (work->plan.algo > TWR_ALGO_TWOSHOT || twr_norm_fuses(&work->plan, work->norm.row))
		return;
	need.granule = work->norm.row;
	/* Off a mesh, another algorithm could give other bits than twr_all_reduce() does. */
	if (twr_plan(planner, &need, &in_rows) == work->schedule &&
	    twr_norm_fuses(&in_rows, work->norm.row) &&
	    twr_plan_ns(planner, need.collective, &in_rows) <=
		    twr_plan_ns(planner, need.collective, &work->plan) + planner->model.call_ns)
		work->plan = in_rows;
}

static int run(struct twr_comm *comm, const struct twr_work *work, void *stream)
{
	int error = twr_call_enter(comm, stream);

	if (error)
		return error;
	if (stream != TWR_HOST)
		return twr_call_leave(comm, stream, twr_gpu_run(comm, work, stream));
	error = work->schedule ? twr_host_run(comm, work) : 0;
	twr_host_normalise(work); /* after a failure too, which then poisons the residual */
	return twr_call_leave(comm, stream, error);
}

int twr_all_reduce_rmsnorm(struct twr_comm *comm, const void *in, void *out, void *residual,
			   const void *weight, size_t rows, size_t hidden, enum twr_type type,
			   float epsilon, void *stream)
{
	struct twr_work work = { .in = in, .out = out, .norm = { residual, weight, 0, epsilon } };
	int error = describe(comm, &work, rows, hidden, type, stream);

	if (error)
		return error;
	plan(comm, &work);
	return run(comm, &work, stream);
}

int twr_comm_rmsnorm(struct twr_comm *comm, void *data, void *residual, const void *weight,
		     size_t rows, size_t hidden, enum twr_type type, float epsilon, void *stream)
{
	struct twr_work work = { .in = data,
				 .out = data,
				 .norm = { residual, weight, 0, epsilon } };
	int error = describe(comm, &work, rows, hidden, type, stream);

	return error ? error : run(comm, &work, stream);
}
