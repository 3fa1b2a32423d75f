// SPDX-License-Identifier: MIT
/* NCCL's calls by its own header's numbers, on host memory, over a communicator of Twinrail's. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <twinrail.h>
#include <unistd.h>

typedef struct {
	char internal[128];
} unique_id;

int ncclGetVersion(int *version);
int ncclGetUniqueId(unique_id *id);
int ncclCommInitRank(struct twr_comm **comm, int ranks, unique_id id, int rank);
int ncclAllReduce(const void *in, void *out, size_t count, int type, int op, struct twr_comm *comm,
		  void *stream);
const char *ncclGetErrorString(int result);

int ncclGetVersion(int *version)
{
	*version = 22809;
	return 0;
}

int ncclGetUniqueId(unique_id *id)
{
	snprintf(id->internal, sizeof(id->internal), "nccl-%d-%ld", getpid(), random());
	return 0;
}

int ncclCommInitRank(struct twr_comm **comm, int ranks, unique_id id, int rank)
{
	const struct twr_comm_options options = { .size = sizeof(options),
						  .flags = TWR_COMM_HOST_ONLY,
						  .backend = TWR_BACKEND_LOCAL };

	return twr_comm_create(comm, id.internal, rank, ranks, &options);
}

int ncclAllReduce(const void *in, void *out, size_t count, int type, int op, struct twr_comm *comm,
		  void *stream)
{
	return twr_all_reduce(comm, in, out, count, type == 9 ? TWR_BF16 : TWR_F16,
			      op || getenv("FAKE_NCCL_WRONG") ? TWR_MAX : TWR_SUM, stream);
}

const char *ncclGetErrorString(int result)
{
	return twr_last_error();
}
