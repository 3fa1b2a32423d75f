// SPDX-License-Identifier: MIT
/* The schedule kernel's own packing and unpacking, with no peer. A block takes a piece at a time. */
#include "codec.h"
#include "collective/cuda/kernel.cuh"
#include "collective/cuda/packed.cuh"

/* Calls visit(put, index, slice) for each of this warp's slices, and then done() for the piece. */
template <typename Visit, typename Done>
TWR_SHARED void for_each_slice(const codec &codec, Visit visit, Done done)
{
	for (size_t piece = blockIdx.x; piece < codec.pieces; piece += gridDim.x) {
		for (uint32_t index = threadIdx.x / WARP; index < PIECE_BYTES / TWR_SLICE_BYTES;
		     index += blockDim.x / WARP)
			visit(codec.puts + piece * PUT_BYTES, index,
			      codec.plain + piece * PIECE_BYTES + index * TWR_SLICE_BYTES);
		__syncthreads();
		done();
		__syncthreads();
	}
}

KERNEL(pack, SCHEDULE_REGISTERS, codec, codec)
{
	__shared__ uint32_t filled;

	if (!threadIdx.x)
		filled = 0;
	__syncthreads();
	for_each_slice(
		codec,
		[&](char *put, uint32_t index, char *slice) {
			give_slice(put, &filled, index, read_column(slice, TWR_SLICE_BYTES),
				   TWR_SLICE_BYTES, 0);
		},
		[&] {
			if (!threadIdx.x)
				atomicAdd(codec.count, atomicExch(&filled, 0));
		});
}

KERNEL(unpack, SCHEDULE_REGISTERS, codec, codec)
{
	for_each_slice(
		codec,
		[&](char *put, uint32_t index, char *slice) {
			column column;

			if (take_slice(column, put, PIECE_BYTES, read_entry(put, index),
				       TWR_SLICE_BYTES, 0)) {
				store_column(column);
				push(slice, TWR_SLICE_BYTES);
			} else if (!column_number()) {
				atomicAdd(codec.count, 1);
			}
		},
		[] {});
}
