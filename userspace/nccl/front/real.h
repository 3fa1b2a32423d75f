/* SPDX-License-Identifier: MIT */
/* The real NCCL: the one that the program has loaded. */
#ifndef TWR_FRONT_REAL_H
#define TWR_FRONT_REAL_H

#include <stdbool.h>
#include <stdint.h>

#include "api.h"

#define TWR_NCCL_CALLS(X)           \
	X(ncclAllGather)            \
	X(ncclAllReduce)            \
	X(ncclAlltoAll)             \
	X(ncclBcast)                \
	X(ncclBroadcast)            \
	X(ncclCommAbort)            \
	X(ncclCommCount)            \
	X(ncclCommCuDevice)         \
	X(ncclCommDestroy)          \
	X(ncclCommGetAsyncError)    \
	X(ncclCommGrow)             \
	X(ncclCommInitRank)         \
	X(ncclCommInitRankConfig)   \
	X(ncclCommInitRankScalable) \
	X(ncclCommRevoke)           \
	X(ncclCommShrink)           \
	X(ncclCommSplit)            \
	X(ncclCommUserRank)         \
	X(ncclGather)               \
	X(ncclGetErrorString)       \
	X(ncclGetLastError)         \
	X(ncclGroupEnd)             \
	X(ncclGroupSimulateEnd)     \
	X(ncclGroupStart)           \
	X(ncclRecv)                 \
	X(ncclRedOpDestroy)         \
	X(ncclReduce)               \
	X(ncclReduceScatter)        \
	X(ncclScatter)              \
	X(ncclSend)

struct twr_span {
	uintptr_t start, end;
};

struct twr_real {
	void *handle;
	const char *path;
	struct twr_span code, front_code;
#define TWR_NCCL_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
	TWR_NCCL_CALLS(TWR_NCCL_MEMBER) /* NULL where this NCCL is too old */
#undef TWR_NCCL_MEMBER
};

/* NULL while the process has no NCCL. Once found, it stays loaded. */
const struct twr_real *twr_real(void);
/* Why $TWINRAIL_NCCL could not be loaded, or NULL. */
const char *twr_real_load_error(void);

/* Says that there is no NCCL, or that it lacks @name, and gives the result to return. */
int twr_real_lacks(const char *name);
/* Says, once, that the NCCL at @path is a second copy. */
void twr_real_say_doubled(const char *path);

/* Calls the real function of that name. */
#define TWR_REAL(name, ...) \
	(twr_real() && twr_real()->name ? twr_real()->name(__VA_ARGS__) : twr_real_lacks(#name))

/*
 * Whether the exported function that this stands in was called by NCCL, which reaches some of its
 * own entry points through the PLT, and so through us. Such calls go straight back.
 */
#define TWR_REENTERED() twr_real_is_caller(__builtin_return_address(0))
bool twr_real_is_caller(const void *return_address);

/* A communicator's state as NCCL has it. NCCL lets only one thread ask at a time. */
int twr_real_state(struct twr_nccl_comm *comm);

/* The dlsym() that comes after ours. */
typedef void *twr_dlsym_function(void *handle, const char *name);
twr_dlsym_function *twr_real_dlsym(void);

#endif /* TWR_FRONT_REAL_H */
