// SPDX-License-Identifier: MIT
/* Each writes only if its result is impossible, which keeps the compiler from dropping the work. */

/* Two floating-point operations a round and chain. */
extern "C" __global__ void twr_load_compute(float *never, unsigned int rounds)
{
	float a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;

	for (unsigned int i = 0; i < rounds; i++) {
		a = fmaf(a, 0.5f, 1.0f);
		b = fmaf(b, 0.5f, 2.0f);
		c = fmaf(c, 0.5f, 3.0f);
		d = fmaf(d, 0.5f, 4.0f);
	}
	if (a + b + c + d < 0)
		*never = a;
}

extern "C" __global__ void twr_load_memory(uint4 *memory, unsigned int count, unsigned int rounds)
{
	unsigned int first = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;

	for (unsigned int round = 0; round < rounds; round++) {
		for (unsigned int i = first; i < count; i += gridDim.x * blockDim.x) {
			uint4 value = __ldcv(memory + i);

			sum |= value.x | value.y | value.z | value.w;
		}
	}
	if (sum)
		memory->x = sum;
}
