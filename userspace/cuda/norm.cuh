/* SPDX-License-Identifier: MIT */
/* The residual and RMSNorm, in the order that collective/norm.h gives. A warp takes a group. */
#ifndef TWR_CUDA_NORM_CUH
#define TWR_CUDA_NORM_CUH

#include "flow.cuh"
#include "port.cuh"

static_assert(TWR_NORM_FOLD == WARP && TWR_NORM_GROUP == WARP * VECTOR);

/* Every thread gets the same total, since a + b is b + a. */
TWR_SHARED float fold(float value)
{
#pragma unroll
	for (uint32_t half = WARP / 2; half; half /= 2)
		value += __shfl_xor_sync(WHOLE_WARP, value, half);
	return value;
}

/* Combines each element of @a with that of @b in fp32, and rounds. */
template <typename Type, typename Combine>
TWR_SHARED uint4 pairwise(uint4 a, uint4 b, Combine combine)
{
	auto word = [&](uint32_t first, uint32_t second) {
		float2 x = Type::widen(first), y = Type::widen(second);

		return Type::narrow({ combine(x.x, y.x), combine(x.y, y.y) });
	};

	return { word(a.x, b.x), word(a.y, b.y), word(a.z, b.z), word(a.w, b.w) };
}

/* The intrinsics keep the compiler from fusing a product with its sum, as the CPU cannot. */
template <typename Type> TWR_SHARED float sum_squares(uint4 vector)
{
	const uint32_t words[] = { vector.x, vector.y, vector.z, vector.w };
	float total = 0;

#pragma unroll
	for (uint32_t w = 0; w < 4; w++) {
		float2 value = Type::widen(words[w]);

		total = __fadd_rn(total, __fmul_rn(value.x, value.x));
		if (Type::size == 2)
			total = __fadd_rn(total, __fmul_rn(value.y, value.y));
	}
	return total;
}

/* Calls visit(row, group, at) on each warp for its groups. This thread's vector is @at in the row. */
template <typename Visit>
TWR_SHARED void for_each_group(uint32_t rows, uint32_t groups, Visit visit)
{
	uint32_t row = 0;

#pragma unroll 1
	for (uint32_t group = threadIdx.x / WARP;; group += blockDim.x / WARP) {
#pragma unroll 1
		for (; group >= groups; group -= groups)
			row++;
		if (row >= rows)
			return;
		visit(row, group, (group * WARP + threadIdx.x % WARP) * VECTOR);
	}
}

/*
 * Normalises @count rows, with a float of @sums for each group. @rows says where they are, by
 * sum(), residual() and weight(); it is given the new residual by keep(), and the result by emit().
 */
template <typename Type, typename Rows>
TWR_SHARED void normalise(const twr_norm &norm, Rows rows, uint32_t count, float *sums)
{
	uint32_t groups = twr_norm_groups(norm.row);

	for_each_group(count, groups, [&](uint32_t row, uint32_t group, uint32_t at) {
		uint4 vector = {};
		float squares;

		if (at < norm.row) {
			asm volatile("prefetch.global.L1 [%0];" : : "l"(norm.weight + at));
			vector = pairwise<Type>(
				rows.sum(row, at), rows.residual(row, at),
				[](float sum, float residual) { return sum + residual; });
			rows.keep(row, at, vector);
		}
		squares = fold(sum_squares<Type>(vector));
		if (threadIdx.x % WARP == 0)
			sums[row * groups + group] = squares;
	});
	__syncthreads();
	uint32_t scaled_row = count;
	float scale = 0;

	for_each_group(count, groups, [&](uint32_t row, uint32_t, uint32_t at) {
		uint4 weights = at < norm.row ? rows.weight(at) : uint4{};

		if (row != scaled_row) {
			float total = 0;

#pragma unroll 1
			for (uint32_t group = threadIdx.x % WARP; group < groups; group += WARP)
				total += sums[row * groups + group];
			total = __fdiv_rn(fold(total), static_cast<float>(norm.row / Type::size));
			scale = __frcp_rn(__fsqrt_rn(total + norm.epsilon));
			scaled_row = row;
		}
		if (at < norm.row)
			rows.emit(row, at,
				  pairwise<Type>(rows.residual(row, at), weights,
						 [&](float value, float weight) {
							 return value * scale * weight;
						 }));
	});
}

#endif /* TWR_CUDA_NORM_CUH */
