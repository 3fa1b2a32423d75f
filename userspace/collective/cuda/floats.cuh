/* SPDX-License-Identifier: MIT */
/* The types that are worked on in fp32. */
#ifndef TWR_COLLECTIVE_CUDA_FLOATS_CUH
#define TWR_COLLECTIVE_CUDA_FLOATS_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "launch.h"

/*
 * Each turns a 32-bit word into floats and back; the hardware's NaN is our canonical.
 * A sum of two needs no detour through fp32, which has so many bits that it rounds the same.
 */

struct bf16 {
	static constexpr uint32_t size = 2;
	static constexpr uint32_t nan = 0x7fff7fff;

	TWR_SHARED float2 widen(uint32_t word)
	{
		return { __uint_as_float(word << 16), __uint_as_float(word & 0xffff0000) };
	}

	TWR_SHARED uint32_t narrow(float2 value)
	{
		__nv_bfloat162_raw pair = __float22bfloat162_rn(value);

		return pair.x | static_cast<uint32_t>(pair.y) << 16;
	}

	TWR_SHARED uint32_t add(uint32_t a, uint32_t b)
	{
		asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
		return a;
	}
};

struct fp16 {
	static constexpr uint32_t size = 2;
	static constexpr uint32_t nan = 0x7fff7fff;

	TWR_SHARED float2 widen(uint32_t word)
	{
		return __half22float2(__half2_raw{ static_cast<uint16_t>(word),
						   static_cast<uint16_t>(word >> 16) });
	}

	TWR_SHARED uint32_t narrow(float2 value)
	{
		__half2_raw pair = __float22half2_rn(value);

		return pair.x | static_cast<uint32_t>(pair.y) << 16;
	}

	TWR_SHARED uint32_t add(uint32_t a, uint32_t b)
	{
		asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
		return a;
	}
};

struct fp32 {
	static constexpr uint32_t size = 4;
	static constexpr uint32_t nan = 0x7fffffff;

	TWR_SHARED float2 widen(uint32_t word)
	{
		return { __uint_as_float(word), 0 };
	}

	TWR_SHARED uint32_t narrow(float2 value)
	{
		return isnan(value.x) ? nan : __float_as_uint(value.x);
	}

	TWR_SHARED uint32_t add(uint32_t a, uint32_t b)
	{
		return narrow({ __uint_as_float(a) + __uint_as_float(b), 0 });
	}
};

/* Calls use(Type()) for the type of @call. One kernel serves all three, as only the sums differ. */
template <typename Use> TWR_SHARED void with_float_type(uint64_t call, Use use)
{
	if (TWR_CALL_TYPE(call) == TWR_BF16)
		use(bf16());
	else if (TWR_CALL_TYPE(call) == TWR_F16)
		use(fp16());
	else
		use(fp32());
}

#endif /* TWR_COLLECTIVE_CUDA_FLOATS_CUH */
