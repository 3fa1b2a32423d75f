/* SPDX-License-Identifier: MIT */
/*
 * libibverbs, opened at run time. These calls, and the structs behind the header's inline posts
 * and polls, have been the same in every rdma-core.
 */
#ifndef TWR_VERBS_API_H
#define TWR_VERBS_API_H

#include <infiniband/verbs.h>

#define TWR_IBV_CALLS(X)        \
	X(get_device_list)      \
	X(free_device_list)     \
	X(open_device)          \
	X(close_device)         \
	X(get_async_event)      \
	X(ack_async_event)      \
	X(query_port)           \
	X(alloc_pd)             \
	X(dealloc_pd)           \
	X(reg_mr)               \
	X(dereg_mr)             \
	X(create_comp_channel)  \
	X(destroy_comp_channel) \
	X(create_cq)            \
	X(destroy_cq)           \
	X(get_cq_event)         \
	X(ack_cq_events)        \
	X(create_qp)            \
	X(modify_qp)            \
	X(destroy_qp)

struct twr_ibv {
#define TWR_IBV_MEMBER(name) __typeof__(ibv_##name) *(name);
	TWR_IBV_CALLS(TWR_IBV_MEMBER)
#undef TWR_IBV_MEMBER
};

/* Filled once twr_verbs_check() has succeeded. */
extern struct twr_ibv twr_ibv;

#endif /* TWR_VERBS_API_H */
