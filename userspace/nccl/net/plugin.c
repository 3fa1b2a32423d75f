// SPDX-License-Identifier: MIT
/* The tables that NCCL looks up, one for each version of its ABI, and the calls in them. */
#include "base/error.h"
#include "net.h"

#define NAME "twinrail"
#define EXPORTED __attribute__((visibility("default")))

static int answer(int error)
{
	return likely(!error) ? TWR_NET_SUCCESS : twr_net_report_failure(error);
}

static int check_device(int device)
{
	return device ? twr_fail(-EINVAL, "there is one device, and no device %d", device) : 0;
}

static int init_v11(void **context, uint64_t communicator, void *config, twr_net_logger logger,
		    void *profiler)
{
	struct twr_net_domain *domain = NULL;
	int error = twr_net_report_start(logger);

	(void)communicator, (void)config, (void)profiler;
	if (!error)
		error = twr_net_domain_get(&domain, true);
	*context = domain;
	if (error)
		return answer(twr_fail(error, "NCCL cannot use Twinrail: %s", twr_last_error()));
	twr_net_report_ready(domain);
	return TWR_NET_SUCCESS;
}

static int finalize(void *context)
{
	if (context)
		twr_net_domain_finalize(context);
	return TWR_NET_SUCCESS;
}

/* No finalize will come, so this only tries; the connections hold what they need. */
static int init_v10(twr_net_logger logger, void *profiler)
{
	void *context;
	int result = init_v11(&context, 0, NULL, logger, profiler);

	finalize(context);
	return result;
}

static int init_v8(twr_net_logger logger)
{
	return init_v10(logger, NULL);
}

static int devices(int *count)
{
	*count = 1;
	return TWR_NET_SUCCESS;
}

/* With a PCI path, NCCL would take one half's x4 link for the limit of the whole. */
#define PROPERTIES_V8                                                      \
	.name = NAME, .memory_kinds = TWR_NET_HOST_MEMORY, .mbit = 200000, \
	.max_connections = TWR_NET_RINGS * TWR_RING_CHANNELS, .max_grouped = 1
#define PROPERTIES_V9                                                         \
	PROPERTIES_V8, .member_count = 1, .max_p2p_bytes = TWR_NET_MAX_BYTES, \
		       .max_collective_bytes = TWR_NET_MAX_BYTES
#define PROPERTIES_V11 PROPERTIES_V9, .max_multi_request = 1

static int properties_v8(int device, struct twr_net_properties_v8 *properties)
{
	*properties = (struct twr_net_properties_v8){ PROPERTIES_V8 };
	return answer(check_device(device));
}

static int properties_v9(int device, struct twr_net_properties_v9 *properties)
{
	*properties = (struct twr_net_properties_v9){ PROPERTIES_V9 };
	return answer(check_device(device));
}

static int properties_v11(int device, struct twr_net_properties_v11 *properties)
{
	*properties = (struct twr_net_properties_v11){ PROPERTIES_V11 };
	return answer(check_device(device));
}

static int properties_v12(int device, struct twr_net_properties_v12 *properties)
{
	*properties = (struct twr_net_properties_v12){ PROPERTIES_V11, .rail = TWR_NET_NO_ID,
						       .plane = TWR_NET_NO_ID };
	return answer(check_device(device));
}

/* Without a context, the calling thread's domain is held until leave(). */
static int enter(void *context, int device, struct twr_net_domain **domain)
{
	int error = check_device(device);

	*domain = context;
	return error || context ? error : twr_net_domain_get(domain, false);
}

static int leave(const void *context, struct twr_net_domain *domain, int error)
{
	int result = answer(error);

	if (domain && !context)
		twr_net_domain_put(domain);
	return result;
}

static int listen_v11(void *context, int device, void *handle, void **result)
{
	struct twr_net_listener *listener = NULL;
	struct twr_net_domain *domain;
	int error = enter(context, device, &domain);

	if (!error)
		error = twr_net_listen(domain, handle, &listener);
	*result = listener;
	return leave(context, domain, error);
}

static int listen_v8(int device, void *handle, void **listener)
{
	return listen_v11(NULL, device, handle, listener);
}

static int connect_v11(void *context, int device, void *handle, void **sender, void **offload)
{
	struct twr_net_end *end = NULL;
	struct twr_net_domain *domain;
	int error = enter(context, device, &domain);

	(void)offload;
	if (!error)
		error = twr_net_connect(domain, handle, &end);
	*sender = end;
	return leave(context, domain, error);
}

static int connect_v10(int device, void *config, void *handle, void **sender, void **offload)
{
	(void)config;
	return connect_v11(NULL, device, handle, sender, offload);
}

static int connect_v8(int device, void *handle, void **sender, void **offload)
{
	return connect_v11(NULL, device, handle, sender, offload);
}

static int accept_end(void *listener, void **receiver, void **offload)
{
	struct twr_net_end *end = NULL;
	int error = twr_net_accept(listener, &end);

	(void)offload;
	*receiver = end;
	return answer(error);
}

static int register_memory(void *end, void *data, size_t size, int kind, void **result)
{
	struct twr_net_memory *memory = NULL;
	int error = kind == TWR_NET_HOST_MEMORY ?
			    twr_net_register(end, data, size, &memory) :
			    twr_fail(-EINVAL, "only host memory can be registered");

	*result = memory;
	return answer(error);
}

static int deregister_memory(void *end, void *memory)
{
	return answer(twr_net_deregister(end, memory));
}

/* Tags only tell grouped receives apart, and there are none. */
static int isend_v9(void *sender, void *data, size_t size, int tag, void *memory, void **result)
{
	struct twr_net_request *request = NULL;
	int error = twr_net_send(sender, data, size, memory, &request);

	(void)tag;
	*result = request;
	return answer(error);
}

static int isend_v8(void *sender, void *data, int size, int tag, void *memory, void **request)
{
	return isend_v9(sender, data, size, tag, memory, request);
}

static int isend_v10(void *sender, void *data, size_t size, int tag, void *memory, void *event,
		     void **request)
{
	(void)event;
	return isend_v9(sender, data, size, tag, memory, request);
}

/* NOLINTBEGIN(readability-non-const-parameter): the types are NCCL's */

/* *@result may offer to do without a completion. It is never taken: that frees the entry. */
static int irecv_v9(void *receiver, int count, void **data, size_t *sizes, int *tags,
		    void **memories, void **result)
{
	struct twr_net_request *request = NULL;
	int error = likely(count == 1) ?
			    twr_net_receive(receiver, *data, *sizes, *memories, &request) :
			    twr_fail(-EINVAL, "a receive takes one buffer, not %d", count);

	(void)tags;
	*result = request;
	return answer(error);
}

static int irecv_v8(void *receiver, int count, void **data, int *sizes, int *tags, void **memories,
		    void **request)
{
	size_t size = count == 1 ? *sizes : 0;

	return irecv_v9(receiver, count, data, &size, tags, memories, request);
}

static int irecv_v10(void *receiver, int count, void **data, size_t *sizes, int *tags,
		     void **memories, void **events, void **request)
{
	(void)events;
	return irecv_v9(receiver, count, data, sizes, tags, memories, request);
}

/* Host memory is whole once its signal is there. */
static int iflush(void *receiver, int count, void **data, int *sizes, void **memories,
		  void **request)
{
	(void)receiver, (void)count, (void)data, (void)sizes, (void)memories;
	*request = NULL;
	return TWR_NET_SUCCESS;
}

/* NOLINTEND(readability-non-const-parameter) */

static int test(void *request, int *result, int *sizes)
{
	uint32_t size;
	bool done;
	int error = twr_net_test(request, &done, &size);

	*result = done;
	if (done && sizes)
		*sizes = (int)size;
	return answer(error);
}

static int close_end(void *end)
{
	if (end)
		twr_net_close(end);
	return TWR_NET_SUCCESS;
}

static int close_listen(void *listener)
{
	if (listener)
		twr_net_listener_close(listener);
	return TWR_NET_SUCCESS;
}

#define COMMON_CALLS                                                                         \
	.name = NAME, .devices = devices, .accept = accept_end,                              \
	.register_memory = register_memory, .deregister_memory = deregister_memory,          \
	.iflush = iflush, .test = test, .close_send = close_end, .close_receive = close_end, \
	.close_listen = close_listen

EXPORTED struct twr_net_v8 ncclNetPlugin_v8 = {
	COMMON_CALLS,	       .init = init_v8,	  .properties = properties_v8, .listen = listen_v8,
	.connect = connect_v8, .isend = isend_v8, .irecv = irecv_v8,
};

EXPORTED struct twr_net_v9 ncclNetPlugin_v9 = {
	COMMON_CALLS,	       .init = init_v8,	  .properties = properties_v9, .listen = listen_v8,
	.connect = connect_v8, .isend = isend_v9, .irecv = irecv_v9,
};

EXPORTED struct twr_net_v10 ncclNetPlugin_v10 = {
	COMMON_CALLS,	     .init = init_v10,	     .properties = properties_v9,
	.listen = listen_v8, .connect = connect_v10, .isend = isend_v10,
	.irecv = irecv_v10,
};

#define CONTEXT_CALLS                                                                 \
	COMMON_CALLS, .init = init_v11, .listen = listen_v11, .connect = connect_v11, \
		      .isend = isend_v10, .irecv = irecv_v10, .finalize = finalize

EXPORTED struct twr_net_v11 ncclNetPlugin_v11 = { CONTEXT_CALLS, .properties = properties_v11 };
EXPORTED struct twr_net_v12 ncclNetPlugin_v12 = { CONTEXT_CALLS, .properties = properties_v12 };
