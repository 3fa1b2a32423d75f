// SPDX-License-Identifier: MIT
#include "graph.h"

#include <stdlib.h>
#include <string.h>

/* No device memory lies outside these, so the driver is not asked about most sizes and floats. */
#define LOWEST_ADDRESS (UINT64_C(1) << 32)
#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

struct walk {
	struct twr_kernel_pointers pointers;
	struct twr_kernel_pointer next;
};

static void add_word(struct walk *walk, uint64_t word)
{
	struct twr_kernel_pointers *pointers = &walk->pointers;
	CUdeviceptr allocation;
	size_t length;

	if (word < LOWEST_ADDRESS || word >= HIGHEST_ADDRESS ||
	    twr_cuda.cuMemGetAddressRange(&allocation, &length, word))
		return;
	if (pointers->count == pointers->room) {
		void *grown =
			reallocarray(pointers->all, 2 * pointers->room + 1, sizeof(walk->next));

		if (!grown)
			return;
		pointers->all = grown;
		pointers->room = 2 * pointers->room + 1;
	}
	walk->next.address = word;
	walk->next.allocation = allocation;
	walk->next.allocation_end = allocation + length;
	pointers->all[pointers->count++] = walk->next;
}

/* Pointers hide in structs and in tensor maps too, so every aligned word may be one. */
static void add_words(struct walk *walk, const char *bytes, size_t size)
{
	for (uint64_t at = 0, word; bytes && at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, bytes + at, sizeof(word));
		add_word(walk, word);
	}
}

static CUresult size_of_argument(const CUDA_KERNEL_NODE_PARAMS *node, size_t index, size_t *size)
{
	size_t offset;

	return node->func ? twr_cuda.cuFuncGetParamInfo(node->func, index, &offset, size) :
			    twr_cuda.cuKernelGetParamInfo(node->kern, index, &offset, size);
}

/* A launch gives its arguments one by one, or packed in one buffer. */
static void add_arguments(struct walk *walk, const CUDA_KERNEL_NODE_PARAMS *node)
{
	const char *packed = NULL;
	size_t size = 0;

	if (node->kernelParams) {
		for (size_t i = 0; !size_of_argument(node, i, &size); i++)
			add_words(walk, node->kernelParams[i], size);
		return;
	}
	for (void **option = node->extra; option && *option != CU_LAUNCH_PARAM_END; option += 2) {
		if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER)
			packed = option[1];
		if (*option == CU_LAUNCH_PARAM_BUFFER_SIZE)
			size = *(size_t *)option[1];
	}
	add_words(walk, packed, size);
}

static void add_kernel(struct walk *walk, const CUDA_KERNEL_NODE_PARAMS *node,
		       const struct twr_kernels *kernels)
{
	struct twr_launch launch;
	bool ours = false;

	for (int i = 0; i < TWR_KERNEL_PIPE; i++)
		ours |= node->func == kernels->functions[i] && node->kernelParams;
	walk->next.kernel++;
	walk->next.of_collective = ours;
	if (!ours)
		return add_arguments(walk, node);
	memcpy(&launch, node->kernelParams[0], sizeof(launch));
	walk->next.site = launch.learns ? launch.site : 0;
	walk->pointers.sites += launch.learns;
	add_word(walk, (uintptr_t)launch.in);
	add_word(walk, (uintptr_t)launch.out);
}

/* The driver lists the nodes in the order of their capture. In any other, hints would only be poor. */
struct twr_kernel_pointers twr_graph_pointers(CUgraph graph, const struct twr_kernels *kernels)
{
	struct walk walk = { 0 };
	CUgraphNode *nodes = NULL;
	size_t count = 0;

	if (!twr_cuda.cuGraphGetNodes(graph, NULL, &count))
		nodes = calloc(count, sizeof(CUgraphNode));
	if (!nodes || twr_cuda.cuGraphGetNodes(graph, nodes, &count))
		count = 0;
	for (size_t i = 0; i < count; i++) {
		CUDA_KERNEL_NODE_PARAMS node;
		CUgraphNodeType type;

		if (!twr_cuda.cuGraphNodeGetType(nodes[i], &type) &&
		    type == CU_GRAPH_NODE_TYPE_KERNEL &&
		    !twr_cuda.cuGraphKernelNodeGetParams(nodes[i], &node))
			add_kernel(&walk, &node, kernels);
	}
	free(nodes);
	return walk.pointers;
}

static void mark_followed(CUgraphNode node)
{
	union twr_any_launch all;
	CUDA_KERNEL_NODE_PARAMS kernel;
	size_t size;

	if (twr_cuda.cuGraphKernelNodeGetParams(node, &kernel) || !kernel.kernelParams ||
	    size_of_argument(&kernel, 0, &size) || size > sizeof(all))
		return;
	memcpy(&all, kernel.kernelParams[0], size);
	all.work.launch.followed = true;
	kernel.kernelParams = (void *[]){ &all };
	twr_cuda.cuGraphKernelNodeSetParams(node, &kernel);
}

void twr_graph_follow(struct twr_captured_call *last, CUstream stream)
{
	const CUgraphEdgeData *edges;
	CUstreamCaptureStatus status;
	const CUgraphNode *nodes;
	cuuint64_t capture;
	size_t count;

	if (twr_cuda.cuStreamGetCaptureInfo_v3(stream, &status, &capture, NULL, &nodes, &edges,
					       &count) ||
	    status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1)
		return;
	struct twr_captured_call before = *last;

	*last = (struct twr_captured_call){ capture, nodes[0] };
	if (before.node && before.capture == capture)
		mark_followed(before.node);
}
