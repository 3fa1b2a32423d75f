/* SPDX-License-Identifier: MIT */
/* Every type under every reduction, by the rules in twinrail.h. A thread takes 8 bytes at a time. */
#ifndef TWR_COLLECTIVE_CUDA_REDUCE_CUH
#define TWR_COLLECTIVE_CUDA_REDUCE_CUH

#include <type_traits>

#include "warp.cuh"

/* The elements of 8 bytes, in the type in which they are combined. */
template <typename Wide, uint32_t COUNT> struct elements {
	Wide of[COUNT];
};

template <typename Type> struct as_fp32 {
	using Wide = float;
	using Elements = elements<float, 8 / Type::size>;

	TWR_SHARED Elements widen(uint64_t bits)
	{
		float2 low = Type::widen(bits), high = Type::widen(bits >> 32);

		if constexpr (Type::size == 2)
			return { low.x, low.y, high.x, high.y };
		else
			return { low.x, high.x };
	}

	TWR_SHARED uint64_t narrow(Elements wide)
	{
		constexpr uint32_t half = 4 / Type::size;

		return Type::narrow({ wide.of[0], wide.of[half - 1] }) |
		       static_cast<uint64_t>(Type::narrow({ wide.of[half], wide.of[2 * half - 1] }))
			       << 32;
	}
};

struct as_fp64 {
	using Wide = double;
	using Elements = elements<double, 1>;

	TWR_SHARED Elements widen(uint64_t bits)
	{
		return { __longlong_as_double(bits) };
	}

	TWR_SHARED uint64_t narrow(Elements wide)
	{
		return isnan(wide.of[0]) ? INT64_MAX : __double_as_longlong(wide.of[0]);
	}
};

template <typename Integer> struct as_integer {
	using Wide = Integer;
	using Elements = elements<Integer, 8 / sizeof(Integer)>;

	TWR_SHARED Elements widen(uint64_t bits)
	{
		Elements wide;

#pragma unroll
		for (uint32_t i = 0; i < 8 / sizeof(Integer); i++)
			wide.of[i] = static_cast<Integer>(bits >> 8 * sizeof(Integer) * i);
		return wide;
	}

	TWR_SHARED uint64_t narrow(Elements wide)
	{
		uint64_t bits = 0;

#pragma unroll
		for (uint32_t i = 0; i < 8 / sizeof(Integer); i++)
			bits |= static_cast<uint64_t>(
					static_cast<std::make_unsigned_t<Integer>>(wide.of[i]))
				<< 8 * sizeof(Integer) * i;
		return bits;
	}
};

/* Where neither is less, the OR of their bits is right: -0 for two zeros, and NaN beside a NaN. */
template <typename Wide> TWR_SHARED Wide least(Wide a, Wide b)
{
	if (a < b || b < a)
		return a < b ? a : b;
	if constexpr (std::is_same_v<Wide, float>)
		return __int_as_float(__float_as_int(a) | __float_as_int(b));
	else
		return __longlong_as_double(__double_as_longlong(a) | __double_as_longlong(b));
}

template <twr_reduction REDUCTION, typename Wide> TWR_SHARED Wide combine(Wide a, Wide b)
{
	if constexpr (std::is_integral_v<Wide>) {
		/* Unsigned arithmetic is what wraps. */
		using Plain = std::conditional_t<sizeof(Wide) == 8, uint64_t, uint32_t>;
		Plain x = a, y = b;

		if (REDUCTION == TWR_MIN || REDUCTION == TWR_MAX)
			return (a < b) == (REDUCTION == TWR_MIN) ? a : b;
		return static_cast<Wide>(REDUCTION == TWR_PROD ? x * y : x + y);
	} else {
		if (REDUCTION == TWR_MIN || REDUCTION == TWR_MAX)
			return REDUCTION == TWR_MIN ? least(a, b) : -least(-a, -b);
		return REDUCTION == TWR_PROD ? a * b : a + b;
	}
}

/* Terms that lie in a warp's tile, @stride apart. */
struct terms {
	uint32_t count, stride, length;
	uint32_t reduction;
	uint32_t divisor; /* more than one only for an average that is complete */
};

template <twr_reduction REDUCTION, typename Wide, uint32_t COUNT>
TWR_SHARED void combine_all(elements<Wide, COUNT> &total, elements<Wide, COUNT> term)
{
#pragma unroll
	for (uint32_t i = 0; i < COUNT; i++)
		total.of[i] = combine<REDUCTION>(total.of[i], term.of[i]);
}

template <typename As> TWR_SHARED void reduce_as(terms terms)
{
	for_each_unit(terms.length, sizeof(uint64_t), [&](uint32_t at) {
		auto word = [&](uint32_t index) -> uint64_t & {
			return *reinterpret_cast<uint64_t *>(warp_tile() + index * terms.stride +
							     at);
		};
		auto total = As::widen(word(0));

#pragma unroll 1
		for (uint32_t i = 1; i < terms.count; i++) {
			auto term = As::widen(word(i));

			if (terms.reduction <= TWR_AVG)
				combine_all<TWR_SUM>(total, term);
			else if (terms.reduction == TWR_MIN)
				combine_all<TWR_MIN>(total, term);
			else if (terms.reduction == TWR_MAX)
				combine_all<TWR_MAX>(total, term);
			else
				combine_all<TWR_PROD>(total, term);
		}
		if (terms.divisor > 1) {
#pragma unroll
			for (auto &element : total.of)
				element /= static_cast<typename As::Wide>(terms.divisor);
		}
		word(0) = As::narrow(total);
	});
}

/* Leaves the result in place of the first term. */
TWR_SHARED void reduce(uint64_t call, terms terms)
{
	switch (TWR_CALL_TYPE(call)) {
	case TWR_BF16:
		return reduce_as<as_fp32<bf16>>(terms);
	case TWR_F16:
		return reduce_as<as_fp32<fp16>>(terms);
	case TWR_F32:
		return reduce_as<as_fp32<fp32>>(terms);
	case TWR_F64:
		return reduce_as<as_fp64>(terms);
	case TWR_I8:
		return reduce_as<as_integer<int8_t>>(terms);
	case TWR_U8:
		return reduce_as<as_integer<uint8_t>>(terms);
	case TWR_I16:
		return reduce_as<as_integer<int16_t>>(terms);
	case TWR_U16:
		return reduce_as<as_integer<uint16_t>>(terms);
	case TWR_I32:
		return reduce_as<as_integer<int32_t>>(terms);
	case TWR_U32:
		return reduce_as<as_integer<uint32_t>>(terms);
	case TWR_I64:
		return reduce_as<as_integer<int64_t>>(terms);
	case TWR_U64:
		return reduce_as<as_integer<uint64_t>>(terms);
	}
}

#endif /* TWR_COLLECTIVE_CUDA_REDUCE_CUH */
