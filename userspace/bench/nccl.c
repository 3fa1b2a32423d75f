// SPDX-License-Identifier: MIT
#include "bench/nccl.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/error.h"

#define LIBRARY "libnccl.so.2"
#define NCCL_SUM 0
#define NCCL_BFLOAT16 9

struct unique_id {
	uint64_t words[16];
};

static int check(const struct twr_bench_nccl *nccl, const char *call, int result)
{
	return result ? twr_fail(-EIO, "%s: %s", call, nccl->error_text(result)) : 0;
}

int twr_bench_nccl_join(struct twr_bench_nccl *nccl, struct twr_bench_team *team)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	int (*init_rank)(void **comm, int ranks, struct unique_id id, int rank);
	int (*get_id)(struct unique_id * id), (*get_version)(int *version);
	struct unique_id id = { 0 };
	int error;

	if (!library)
		return twr_fail(-ENOENT, "NCCL is not installed: %s", dlerror());
	get_version = dlsym(library, "ncclGetVersion");
	get_id = dlsym(library, "ncclGetUniqueId");
	init_rank = dlsym(library, "ncclCommInitRank");
	nccl->all_reduce = dlsym(library, "ncclAllReduce");
	nccl->error_text = dlsym(library, "ncclGetErrorString");
	if (!get_version || !get_id || !init_rank || !nccl->all_reduce || !nccl->error_text)
		return twr_fail(-ENOENT, LIBRARY " is not NCCL");
	error = check(nccl, "ncclGetVersion", get_version(&nccl->version));
	if (!error && !team->rank)
		error = check(nccl, "ncclGetUniqueId", get_id(&id));
	if (!error)
		error = twr_bench_team_pool(team, id.words, sizeof(id) / sizeof(*id.words),
					    TWR_POOL_SUM);
	return error ? error :
		       check(nccl, "ncclCommInitRank",
			     init_rank(&nccl->comm, team->ranks, id, team->rank));
}

int twr_bench_nccl_call(const struct twr_bench_nccl *nccl, const struct twr_batch *batch,
			unsigned int call, void *stream)
{
	size_t at = call * batch->stride;

	if (batch->type != TWR_BF16)
		return twr_fail(-EINVAL, "NCCL is timed in bf16 only");
	return check(nccl, "ncclAllReduce",
		     nccl->all_reduce(batch->in + at, batch->out + at, batch->count, NCCL_BFLOAT16,
				      NCCL_SUM, nccl->comm, stream));
}
