/* SPDX-License-Identifier: MIT */
/*
 * What NCCL expects of a net plugin, from version 8 (NCCL 2.21) to version 12 (2.30). No package
 * installs its header, so the layouts are stated here. NCCL takes the newest table that it knows.
 */
#ifndef TWR_NET_ABI_H
#define TWR_NET_ABI_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#define TWR_NET_HANDLE_SIZE 128
#define TWR_NET_REQUESTS 32U /* in flight on one connection */
#define TWR_NET_HOST_MEMORY 1 /* a kind of pointer, and its bit in a mask of kinds */
#define TWR_NET_NO_ID (-1)

enum twr_net_result {
	TWR_NET_SUCCESS = 0,
	TWR_NET_SYSTEM_ERROR = 2,
	TWR_NET_INVALID_ARGUMENT = 4,
	TWR_NET_INVALID_USAGE = 5,
	TWR_NET_REMOTE_ERROR = 6,
};

#define TWR_NET_WARNING 2 /* levels */
#define TWR_NET_INFO 3
#define TWR_NET_TOPICS 0x11UL /* NCCL_DEBUG_SUBSYS=INIT,NET */

typedef void (*twr_net_logger)(int level, unsigned long topics, const char *file, int line,
			       const char *format, ...);

/* The runs of fields that the versions' properties share. */

#define TWR_NET_IDENTITY      \
	const char *name;     \
	const char *pci_path; \
	uint64_t guid;        \
	int memory_kinds;     \
	int global_registration

#define TWR_NET_CAPACITY     \
	int mbit;            \
	int port;            \
	float latency_us;    \
	int max_connections; \
	int max_grouped;     \
	int offload_kind;    \
	int offload_version

#define TWR_NET_PROPERTIES(members) \
	TWR_NET_IDENTITY;           \
	int force_flush;            \
	TWR_NET_CAPACITY;           \
	int member_count;           \
	int member[members];        \
	size_t max_p2p_bytes;       \
	size_t max_collective_bytes

struct twr_net_properties_v8 {
	TWR_NET_IDENTITY;
	TWR_NET_CAPACITY;
};

/* Also version 10's. */
struct twr_net_properties_v9 {
	TWR_NET_PROPERTIES(4);
};

struct twr_net_properties_v11 {
	TWR_NET_PROPERTIES(4);
	int max_multi_request;
};

struct twr_net_properties_v12 {
	TWR_NET_PROPERTIES(8);
	int max_multi_request;
	int16_t rail;
	int16_t plane;
};

/* Calls return an enum twr_net_result. NCCL does without those that are `void *` here. */

#define TWR_NET_SETUP_CALLS                                                                  \
	int (*accept)(void *listener, void **receiver, void **offload);                      \
	int (*register_memory)(void *end, void *data, size_t size, int kind, void **memory); \
	void *register_dma_buf;                                                              \
	int (*deregister_memory)(void *end, void *memory)

#define TWR_NET_PROFILED_CALLS                                                                  \
	int (*isend)(void *sender, void *data, size_t size, int tag, void *memory, void *event, \
		     void **request);                                                           \
	int (*irecv)(void *receiver, int count, void **data, size_t *sizes, int *tags,          \
		     void **memories, void **events, void **request)

#define TWR_NET_FINAL_CALLS                                                                \
	int (*iflush)(void *receiver, int count, void **data, int *sizes, void **memories, \
		      void **request);                                                     \
	int (*test)(void *request, int *done, int *sizes);                                 \
	int (*close_send)(void *sender);                                                   \
	int (*close_receive)(void *receiver);                                              \
	int (*close_listen)(void *listener);                                               \
	void *offload_memory;                                                              \
	void *offload_consumed

struct twr_net_v8 {
	const char *name;
	int (*init)(twr_net_logger logger);
	int (*devices)(int *count);
	int (*properties)(int device, struct twr_net_properties_v8 *properties);
	int (*listen)(int device, void *handle, void **listener);
	int (*connect)(int device, void *handle, void **sender, void **offload);
	TWR_NET_SETUP_CALLS;
	int (*isend)(void *sender, void *data, int size, int tag, void *memory, void **request);
	int (*irecv)(void *receiver, int count, void **data, int *sizes, int *tags, void **memories,
		     void **request);
	TWR_NET_FINAL_CALLS;
};

struct twr_net_v9 {
	const char *name;
	int (*init)(twr_net_logger logger);
	int (*devices)(int *count);
	int (*properties)(int device, struct twr_net_properties_v9 *properties);
	int (*listen)(int device, void *handle, void **listener);
	int (*connect)(int device, void *handle, void **sender, void **offload);
	TWR_NET_SETUP_CALLS;
	int (*isend)(void *sender, void *data, size_t size, int tag, void *memory, void **request);
	int (*irecv)(void *receiver, int count, void **data, size_t *sizes, int *tags,
		     void **memories, void **request);
	TWR_NET_FINAL_CALLS;
	void *merge_devices;
};

struct twr_net_v10 {
	const char *name;
	int (*init)(twr_net_logger logger, void *profiler);
	int (*devices)(int *count);
	int (*properties)(int device, struct twr_net_properties_v9 *properties);
	int (*listen)(int device, void *handle, void **listener);
	int (*connect)(int device, void *config, void *handle, void **sender, void **offload);
	TWR_NET_SETUP_CALLS;
	TWR_NET_PROFILED_CALLS;
	TWR_NET_FINAL_CALLS;
	void *merge_devices;
};

/* From version 11, each communicator has a context. */
#define TWR_NET_CONTEXT_TABLE(properties_type)                                                  \
	const char *name;                                                                       \
	int (*init)(void **context, uint64_t communicator, void *config, twr_net_logger logger, \
		    void *profiler);                                                            \
	int (*devices)(int *count);                                                             \
	int (*properties)(int device, struct properties_type *properties);                      \
	int (*listen)(void *context, int device, void *handle, void **listener);                \
	int (*connect)(void *context, int device, void *handle, void **sender, void **offload); \
	TWR_NET_SETUP_CALLS;                                                                    \
	TWR_NET_PROFILED_CALLS;                                                                 \
	TWR_NET_FINAL_CALLS;                                                                    \
	void *merge_devices;                                                                    \
	int (*finalize)(void *context);                                                         \
	void *set_attributes

struct twr_net_v11 {
	TWR_NET_CONTEXT_TABLE(twr_net_properties_v11);
};

struct twr_net_v12 {
	TWR_NET_CONTEXT_TABLE(twr_net_properties_v12);
};

/* As measured on NCCL's own declarations. */
static_assert(sizeof(struct twr_net_properties_v8) == 64 &&
		      sizeof(struct twr_net_properties_v9) == 104 &&
		      sizeof(struct twr_net_properties_v11) == 112 &&
		      sizeof(struct twr_net_properties_v12) == 128,
	      "NCCL's properties");
static_assert(sizeof(struct twr_net_v8) == 152 && sizeof(struct twr_net_v9) == 160 &&
		      sizeof(struct twr_net_v10) == 160 && sizeof(struct twr_net_v11) == 176 &&
		      sizeof(struct twr_net_v12) == 176,
	      "NCCL's tables");

#endif /* TWR_NET_ABI_H */
