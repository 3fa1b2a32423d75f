/* SPDX-License-Identifier: MIT */
/* The part of NCCL's binary interface that the front uses. It is the same from 2.13 on. */
#ifndef TWR_NCCL_API_H
#define TWR_NCCL_API_H

#include <stddef.h>

enum twr_nccl_result {
	TWR_NCCL_SUCCESS = 0,
	TWR_NCCL_CUDA_ERROR = 1,
	TWR_NCCL_SYSTEM_ERROR = 2,
	TWR_NCCL_INVALID_ARGUMENT = 4,
	TWR_NCCL_INVALID_USAGE = 5,
	TWR_NCCL_REMOTE_ERROR = 6,
	TWR_NCCL_IN_PROGRESS = 7,
};

enum twr_nccl_type {
	TWR_NCCL_I8,
	TWR_NCCL_U8,
	TWR_NCCL_I32,
	TWR_NCCL_U32,
	TWR_NCCL_I64,
	TWR_NCCL_U64,
	TWR_NCCL_F16,
	TWR_NCCL_F32,
	TWR_NCCL_F64,
	TWR_NCCL_BF16,
	TWR_NCCL_F8_E4M3,
	TWR_NCCL_F8_E5M2,
	TWR_NCCL_TYPES,
};

/* Larger numbers are those that a program has made. */
enum twr_nccl_reduction {
	TWR_NCCL_SUM,
	TWR_NCCL_PROD,
	TWR_NCCL_MAX,
	TWR_NCCL_MIN,
	TWR_NCCL_AVG,
	TWR_NCCL_REDUCTIONS,
};

#define TWR_NCCL_NO_COLOR (-1)
#define TWR_NCCL_SHRINK_ABORT 1

struct twr_nccl_comm;

struct twr_nccl_id {
	char bytes[128];
};

/* Functions give an enum twr_nccl_result. A stream is CUDA's, and a config is left unread. */
int ncclGetVersion(int *version);
int ncclGetUniqueId(struct twr_nccl_id *id);
const char *ncclGetErrorString(int result);
const char *ncclGetLastError(struct twr_nccl_comm *comm);

int ncclCommInitRank(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id, int rank);
int ncclCommInitRankConfig(struct twr_nccl_comm **comm, int ranks, struct twr_nccl_id id, int rank,
			   void *config);
int ncclCommInitRankScalable(struct twr_nccl_comm **comm, int ranks, int rank, int id_count,
			     struct twr_nccl_id *ids, void *config);
int ncclCommSplit(struct twr_nccl_comm *parent, int color, int key, struct twr_nccl_comm **comm,
		  void *config);
int ncclCommShrink(struct twr_nccl_comm *parent, int *excluded, int excluded_count,
		   struct twr_nccl_comm **comm, void *config, int flags);
int ncclCommGrow(struct twr_nccl_comm *parent, int ranks, const struct twr_nccl_id *id, int rank,
		 struct twr_nccl_comm **comm, void *config);
int ncclCommRevoke(struct twr_nccl_comm *comm, int flags);
int ncclCommDestroy(struct twr_nccl_comm *comm);
int ncclCommAbort(struct twr_nccl_comm *comm);
int ncclCommGetAsyncError(struct twr_nccl_comm *comm, int *state);
int ncclCommCount(struct twr_nccl_comm *comm, int *ranks);
int ncclCommCuDevice(struct twr_nccl_comm *comm, int *device);
int ncclCommUserRank(struct twr_nccl_comm *comm, int *rank);

int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclGroupSimulateEnd(void *estimate);
int ncclRedOpDestroy(int reduction, struct twr_nccl_comm *comm);

int ncclAllReduce(const void *in, void *out, size_t count, int type, int reduction,
		  struct twr_nccl_comm *comm, void *stream);
int ncclReduceScatter(const void *in, void *out, size_t count, int type, int reduction,
		      struct twr_nccl_comm *comm, void *stream);
int ncclReduce(const void *in, void *out, size_t count, int type, int reduction, int root,
	       struct twr_nccl_comm *comm, void *stream);
int ncclAllGather(const void *in, void *out, size_t count, int type, struct twr_nccl_comm *comm,
		  void *stream);
int ncclAlltoAll(const void *in, void *out, size_t count, int type, struct twr_nccl_comm *comm,
		 void *stream);
int ncclBroadcast(const void *in, void *out, size_t count, int type, int root,
		  struct twr_nccl_comm *comm, void *stream);
int ncclGather(const void *in, void *out, size_t count, int type, int root,
	       struct twr_nccl_comm *comm, void *stream);
int ncclScatter(const void *in, void *out, size_t count, int type, int root,
		struct twr_nccl_comm *comm, void *stream);
int ncclBcast(void *buffer, size_t count, int type, int root, struct twr_nccl_comm *comm,
	      void *stream);
int ncclSend(const void *in, size_t count, int type, int peer, struct twr_nccl_comm *comm,
	     void *stream);
int ncclRecv(void *out, size_t count, int type, int peer, struct twr_nccl_comm *comm, void *stream);

#endif /* TWR_NCCL_API_H */
