// SPDX-License-Identifier: MIT
#include "order.h"

/* What a stream is doing. Outside a capture, only @status means anything. */
struct position {
	CUstreamCaptureStatus status;
	cuuint64_t id;
	CUgraph graph;
	const CUgraphNode *tail;
	size_t tail_count;
};

static int locate(CUstream stream, struct position *at)
{
	const CUgraphEdgeData *edges;

	return TWR_CU(cuStreamGetCaptureInfo_v3, stream, &at->status, &at->id, &at->graph,
		      &at->tail, &edges, &at->tail_count);
}

int twr_order_init(struct twr_stream_order *order, bool graph_mixing)
{
	int error = TWR_CU(cuEventCreate, &order->last, CU_EVENT_DISABLE_TIMING);

	order->graph_mixing = graph_mixing;
	return error ? error : TWR_CU(cuEventCreate, &order->captured, CU_EVENT_DISABLE_TIMING);
}

void twr_order_destroy(struct twr_stream_order *order)
{
	if (order->last)
		twr_cuda.cuEventDestroy(order->last);
	if (order->captured)
		twr_cuda.cuEventDestroy(order->captured);
	*order = (struct twr_stream_order){ 0 };
}

/* The per-thread default stream has one handle for many streams. */
static bool is_same(CUstream stream, CUstream last)
{
	return stream == last && stream != CU_STREAM_PER_THREAD;
}

/* A graph waits for what was launched before it once, ahead of its first call. */
static int before_captured(struct twr_stream_order *order, CUstream stream, cuuint64_t id)
{
	if (order->capture.begun && order->capture.id == id) {
		if (is_same(stream, order->capture.stream))
			return 0;
		return TWR_CU(cuStreamWaitEvent, stream, order->captured, 0);
	}
	if (!order->graph_mixing)
		return 0;
	return TWR_CU(cuStreamWaitEvent, stream, order->last, CU_EVENT_WAIT_EXTERNAL);
}

int twr_order_before(struct twr_stream_order *order, CUstream stream)
{
	struct position at;
	int error = locate(stream, &at);

	if (error)
		return error;
	if (at.status != CU_STREAM_CAPTURE_STATUS_NONE)
		return before_captured(order, stream, at.id);
	if (!order->graphs && (!order->recorded || is_same(stream, order->last_stream)))
		return 0;
	return TWR_CU(cuStreamWaitEvent, stream, order->last, 0);
}

/*
 * Nobody says which call is a graph's last, and a node after each would slow them all. So there is
 * one, beside the stream, and each call takes it over from the call before.
 */
static int move_record(struct twr_stream_order *order, const struct position *at)
{
	struct twr_capture *capture = &order->capture;
	int error = 0;

	if (!capture->record)
		error = TWR_CU(cuGraphAddEventRecordNode, &capture->record, at->graph, NULL, 0,
			       order->last);
	/* An edge that stays does no harm, since the new tail comes after the old. */
	while (!error && capture->tail_count)
		twr_cuda.cuGraphRemoveDependencies_v2(at->graph,
						      &capture->tail[--capture->tail_count],
						      &capture->record, NULL, 1);
	for (size_t i = 0; !error && i < at->tail_count; i++) {
		error = TWR_CU(cuGraphAddDependencies_v2, at->graph, &at->tail[i], &capture->record,
			       NULL, 1);
		if (!error && i < TWR_ORDER_TAIL)
			capture->tail[capture->tail_count++] = at->tail[i];
	}
	return error;
}

static int after_captured(struct twr_stream_order *order, CUstream stream,
			  const struct position *at)
{
	int error = 0;

	if (!order->capture.begun || order->capture.id != at->id)
		order->capture = (struct twr_capture){ .id = at->id, .begun = true };
	order->capture.stream = stream;
	if (order->graph_mixing) {
		order->graphs = true;
		error = move_record(order, at);
	}
	return error ? error : TWR_CU(cuEventRecord, order->captured, stream);
}

int twr_order_after(struct twr_stream_order *order, CUstream stream)
{
	struct position at;
	int error = locate(stream, &at);

	if (error)
		return error;
	if (at.status != CU_STREAM_CAPTURE_STATUS_NONE)
		return after_captured(order, stream, &at);
	order->recorded = true;
	order->last_stream = stream;
	return TWR_CU(cuEventRecord, order->last, stream);
}

/* Without graph mixing, a graph may be running that we know nothing of. */
bool twr_order_is_idle(const struct twr_stream_order *order)
{
	return (order->graph_mixing || !order->capture.begun) &&
	       twr_cuda.cuEventQuery(order->last) == CUDA_SUCCESS;
}

void twr_order_wait(const struct twr_stream_order *order)
{
	twr_cuda.cuEventSynchronize(order->last);
}
