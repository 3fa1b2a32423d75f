// SPDX-License-Identifier: MIT
/* A user's kernel: it knows only the installed headers. */
#include <twinrail_device.cuh>

#include "echo.h"

/* Each round swaps a word per thread with the other end, and checks what came. */
extern "C" __global__ void echo(const echo_end end)
{
	__shared__ int result;

	for (uint32_t n = 0; n < end.rounds; n++) {
		twr_request request = {};

		request.op = TWR_OP_PUT;
		request.channel = end.channel;
		request.src_region = end.region;
		request.src_offset = offsetof(echo_memory, sent) + n % 2 * sizeof(echo_words);
		request.dst_offset = offsetof(echo_memory, received) + n % 2 * sizeof(echo_words);
		request.length = sizeof(echo_words);
		request.signal_offset = n % 2 * sizeof(twr_signal);
		request.signal_value = n + 1;
		end.memory->sent[n % 2][threadIdx.x] =
			(n * ECHO_THREADS + threadIdx.x) * 2 + end.side;
		if (threadIdx.x == 0)
			twr_device_write(end.ring, 0, n, request);
		__syncthreads();
		if (threadIdx.x == 0) {
			twr_device_ring(end.ring, 0, n + 1);
			result =
				twr_device_wait(end.ring, end.status_index,
						&end.memory->signals[n % 2], n + 1, end.timeout_ms);
			end.memory->result = result;
		}
		__syncthreads();
		if (result)
			return;
		if (__syncthreads_and(end.memory->received[n % 2][threadIdx.x] ==
				      (n * ECHO_THREADS + threadIdx.x) * 2 + !end.side) &&
		    threadIdx.x == 0)
			end.memory->right_rounds++;
	}
}
