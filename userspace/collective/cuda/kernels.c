// SPDX-License-Identifier: MIT
#include "kernels.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "lib/domain.h"

/* What lanes are paced by: a 200G port, or on the local backend a share of one GPU's PCIe link. */
#define PORT_BYTES_PER_US 25000U
#define PCIE_BYTES_PER_US 50000U

extern const unsigned long long twr_decode_image[], twr_tagged_image[], twr_staged_image[],
	twr_norm_image[], twr_schedule_image[], twr_pipe_image[];

/* In the order of enum twr_kernel. */
static const struct image {
	const unsigned long long *code;
	const char *names[7];
} images[TWR_IMAGES] = {
	{ twr_decode_image,
	  { "oneshot", "flood", "twoshot", "oneshot_norm", "flood_norm", "twoshot_norm" } },
	{ twr_tagged_image,
	  { "tagged_oneshot", "tagged_flood", "tagged_twoshot", "tagged_oneshot_norm",
	    "tagged_flood_norm", "tagged_twoshot_norm" } },
	{ twr_staged_image,
	  { "staged_bf16", "staged_fp16", "staged_fp32", "brief_staged_bf16", "brief_staged_fp16",
	    "brief_staged_fp32" } },
	{ twr_norm_image, { "norm" } },
	{ twr_schedule_image, { "schedule", "batch", "short_batch" } },
	{ twr_pipe_image, { "pipe" } },
};

static int load_function(CUmodule module, const char *name, CUfunction *function)
{
	char symbol[64];
	int error;

	snprintf(symbol, sizeof(symbol), "twr_%s", name);
	error = twr_cuda_kernel(module, symbol, function);
	if (error)
		return error;
	return TWR_CU(cuFuncSetAttribute, *function,
		      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, TWR_MAX_SHARED_BYTES);
}

int twr_kernels_load(struct twr_kernels *kernels)
{
	CUfunction *function = kernels->functions;
	int error = 0;

	for (int i = 0; !error && i < TWR_IMAGES; i++) {
		error = TWR_CU(cuModuleLoadData, &kernels->modules[i], images[i].code);
		for (const char *const *name = images[i].names; !error && *name; name++)
			error = load_function(kernels->modules[i], *name, function++);
	}
	return error;
}

void twr_kernels_unload(struct twr_kernels *kernels)
{
	for (int i = 0; i < TWR_IMAGES; i++)
		if (kernels->modules[i])
			twr_cuda.cuModuleUnload(kernels->modules[i]);
}

/* Ranks on the local backend may all be on this GPU. */
static int fit_blocks(struct twr_kernels *kernels, unsigned int sharers)
{
	int multiprocessors = 0, each = 0;
	CUdevice device = 0;
	int error = TWR_CU(cuCtxGetDevice, &device);

	if (!error)
		error = TWR_CU(cuDeviceGetAttribute, &multiprocessors,
			       CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
	if (!error)
		error = TWR_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &each,
			       kernels->functions[TWR_KERNEL_STAGED], TWR_MAX_THREADS,
			       TWR_TILE_BYTES);
	kernels->crowded = 2 * sharers * TWR_MAX_LANES > (unsigned int)multiprocessors;
	kernels->staged_blocks = MAX(multiprocessors * each / sharers, 1);
	return error;
}

int twr_kernels_attach(struct twr_kernels *kernels, const struct twr_comm *comm,
		       struct twr_gpu_state *state)
{
	const struct twr_topology *topology = &comm->planner->topology;
	struct twr_port *port = &kernels->port;
	bool local = !strcmp(twr_comm_backend(comm), "local");
	int error = fit_blocks(kernels, local ? topology->ranks : 1);

	kernels->wire_bytes_per_us =
		local ? PCIE_BYTES_PER_US / topology->ranks : PORT_BYTES_PER_US;
	port->state = state;
	port->unfenced = comm->ring->unfenced;
	port->sent = twr_ring_sent(comm->ring, comm->ring->memory.gpu_address);
	port->sent_stride = twr_ring_sent_stride(comm->ring);
	port->send = comm->send.gpu_address;
	port->receive = comm->receive.gpu_address;
	return error ? error : twr_ring_query(comm->ring, NULL, &port->ring);
}

/* All but the baseline overlap their launch with the kernel before, and wait for it themselves. */
static int launch(const struct twr_kernels *kernels, struct twr_shape shape, void *argument,
		  CUstream stream)
{
	CUlaunchAttribute early = {
		.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
		.value.programmaticStreamSerializationAllowed = 1,
	};
	CUlaunchConfig config = {
		.gridDimX = shape.blocks,
		.gridDimY = shape.rows,
		.gridDimZ = 1,
		.blockDimX = shape.threads,
		.blockDimY = 1,
		.blockDimZ = 1,
		.sharedMemBytes = shape.shared_bytes,
		.hStream = stream,
		.attrs = &early,
		.numAttrs = !twr_kernel_is_staged(shape.kernel),
	};

	return TWR_CU(cuLaunchKernelEx, &config, kernels->functions[shape.kernel], &argument, NULL);
}

static struct twr_port port_now(const struct twr_kernels *kernels, const struct twr_comm *comm)
{
	struct twr_port port = kernels->port;

	port.wire = comm->wire;
	port.timeout_ms = comm->timeout_ms;
	port.admits_early = !comm->as_nccl;
	return port;
}

/* A schedule's largest block takes a whole multiprocessor, and the peers' must fit beside ours. */
static struct twr_shape leave_room(const struct twr_kernels *kernels, struct twr_shape shape)
{
	if (kernels->crowded && shape.kernel >= TWR_KERNEL_SCHEDULE &&
	    shape.blocks > TWR_MAX_LANES / 2 && shape.threads == TWR_MAX_THREADS) {
		shape.threads /= 2;
		shape.shared_bytes /= 2;
	}
	return shape;
}

/* Fills @argument for @work, and returns its shape. */
static struct twr_shape describe(const struct twr_kernels *kernels, const struct twr_comm *comm,
				 const struct twr_work *work, struct twr_work_launch *argument)
{
	struct twr_shape shape = { .kernel = TWR_KERNEL_NORM };
	unsigned int groups = twr_groups(work->plan.piece), site;

	if (work->schedule)
		shape = twr_shape_of(work, comm->wire.layout.ranks,
				     MIN(comm->staged_blocks, kernels->staged_blocks));
	site = shape.kernel < TWR_KERNEL_STAGED ? work->site : 0;
	shape.blocks += site ? kernels->fetching_blocks : 0;
	argument->launch = (struct twr_launch){
		.site = site,
		.learns = work->learns,
		.in = work->in,
		.out = work->out,
		.call = work->call,
		.plan = work->plan,
		.span = shape.span,
		.slice = shape.slice,
		.groups = groups,
		.rows = shape.mover_rows,
		.reciprocal = groups ? 0xffff / groups + 1 : 0,
		.pace_ns = shape.paced_bytes * UINT64_C(1000) / kernels->wire_bytes_per_us,
		.port = port_now(kernels, comm),
		.norm = work->norm,
	};
	argument->out_bytes = work->out_bytes;
	argument->in_rows = work->in_rows;
	argument->out_rows = work->out_rows;
	argument->received = work->received;
	argument->fusion = work->fusion;
	argument->most_shift = shape.most_shift;
	return shape;
}

/* For the @count works from @work on, which have been described in @all. */
static int launch_batch(const struct twr_kernels *kernels, const struct twr_comm *comm,
			const struct twr_work *work, unsigned int count, struct twr_shape shape,
			union twr_any_launch *all, CUstream stream)
{
	struct twr_batch_index *index = &all->batch.index;

	if (count <= TWR_SHORT_BATCH_WORKS) {
		shape.kernel = TWR_KERNEL_SHORT_BATCH;
		index = &all->short_batch.index;
	}
	*index = (struct twr_batch_index){ 0 };
	for (unsigned int i = 0; i < count; i++, work = work->next) {
		index->schedules[i] =
			kernels->schedules + (work->schedule - comm->planner->schedules);
		twr_for_each(mask, index->works_of + work->fusion.lane, work->plan.lanes)
			*mask |= 1U << i;
	}
	shape.shared_bytes += sizeof(struct twr_schedule_launch); /* behind the tiles */
	return launch(kernels, shape, all, stream);
}

/* No work of a group admits the next kernel, which could take the room of a peer on this GPU. */
static int launch_group(const struct twr_kernels *kernels, const struct twr_comm *comm,
			const struct twr_work *work, CUstream stream)
{
	union twr_any_launch all;
	int error = 0;

	while (work && !error) {
		struct twr_shape shape = { .kernel = TWR_KERNEL_BATCH, .rows = 1 };
		const struct twr_work *first = work;
		unsigned int count;

		for (count = 0; work && count < TWR_BATCH_WORKS; count++, work = work->next) {
			struct twr_work_launch *argument = &all.batch.works[count];
			struct twr_shape alone = describe(kernels, comm, work, argument);

			shape.blocks = MAX(shape.blocks, work->fusion.lane + alone.blocks);
			shape.threads = MAX(shape.threads, alone.threads);
			shape.shared_bytes = MAX(shape.shared_bytes, alone.shared_bytes);
			argument->launch.port.admits_early = false;
		}
		error = launch_batch(kernels, comm, first, count, leave_room(kernels, shape), &all,
				     stream);
	}
	return error;
}

int twr_launch_work(const struct twr_kernels *kernels, const struct twr_comm *comm,
		    const void *what, CUstream stream)
{
	const struct twr_work *work = what;
	union twr_any_launch all;
	struct twr_shape shape;
	int error = 0;

	if (work->next)
		return launch_group(kernels, comm, work, stream);
	shape = leave_room(kernels, describe(kernels, comm, work, &all.work));
	if (shape.kernel == TWR_KERNEL_BATCH) {
		error = launch_batch(kernels, comm, work, 1, shape, &all, stream);
	} else if (work->schedule) {
		all.scheduled.schedule = *work->schedule;
		error = launch(kernels, shape, &all, stream);
	}
	if (error || !work->norm.row || twr_kernel_is_fused(shape.kernel))
		return error;
	return launch(kernels, twr_shape_of_norm(work), &all, stream);
}

int twr_launch_flows(const struct twr_kernels *kernels, const struct twr_comm *comm,
		     const void *what, CUstream stream)
{
	struct twr_flows_launch all = { port_now(kernels, comm), *(const struct twr_flows *)what };

	return all.flows.count ? launch(kernels, twr_shape_of_flows(&all.flows), &all, stream) : 0;
}
