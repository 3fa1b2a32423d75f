// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fork.h"
#include "gpu/memory.h"
#include "local.h"

void *twr_shared_map(int fd, uint64_t offset, size_t length)
{
	/* Populated, as pinned memory would be: the first put must not pay for page faults. */
	void *address = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd,
			     (off_t)offset);

	if (address == MAP_FAILED)
		return NULL;
	madvise(address, length, MADV_DONTFORK); /* or a child would keep the pages alive */
	return address;
}

int twr_shared_create(void **address, size_t length)
{
	int fd = twr_close_on_fork(memfd_create("twinrail", MFD_CLOEXEC));
	int error;

	if (fd < 0)
		return -errno;
	*address = ftruncate(fd, (off_t)length) ? NULL : twr_shared_map(fd, 0, length);
	if (*address)
		return fd;
	error = -errno;
	twr_fd_close(fd);
	return error;
}

static void free_block(struct twr_local_block *block)
{
	munmap(block->address, block->length);
	twr_fd_close(block->fd);
	free(block);
}

static int new_block(struct twr_local_block **block, size_t length)
{
	size_t page = sysconf(_SC_PAGESIZE);
	void *address = NULL;
	int fd;

	/* A memfd is not charged in advance, so this would otherwise end in the OOM killer. */
	if (length / page >= (size_t)sysconf(_SC_PHYS_PAGES))
		return -ENOMEM;
	length = (length + page - 1) & ~(page - 1);
	*block = malloc(sizeof(**block));
	if (!*block)
		return -ENOMEM;
	fd = twr_shared_create(&address, length);
	if (fd < 0) {
		free(*block);
		return fd;
	}
	**block = (struct twr_local_block){ .address = address, .length = length, .fd = fd };
	return 0;
}

int twr_local_alloc(void *context, struct twr_memory *memory, size_t length, bool gpu)
{
	struct twr_local *local = context;
	struct twr_local_block *block;
	int error = new_block(&block, length);

	if (error)
		return twr_fail(error, "cannot allocate %zu bytes of shared memory: %s", length,
				strerror(-error));
	*memory =
		(struct twr_memory){ .address = block->address, .length = length, .cookie = block };
	if (gpu)
		error = twr_cuda_host_register(block->address, &memory->gpu_address, block->length);
	if (error) {
		free_block(block);
		return error;
	}
	twr_host_lock(&local->host);
	twr_list_append(&local->blocks, &block->node);
	twr_host_unlock(&local->host);
	return 0;
}

void twr_local_free(void *context, struct twr_memory *memory)
{
	struct twr_local *local = context;
	struct twr_local_block *block = memory->cookie;

	twr_host_lock(&local->host);
	twr_list_remove(&block->node);
	twr_host_unlock(&local->host);
	if (memory->gpu_address)
		twr_cuda_host_unregister(block->address);
	free_block(block);
}

const struct twr_local_block *twr_block_find(struct twr_local *local,
					     const struct twr_eng_region *region)
{
	twr_list_for_each(node, &local->blocks) {
		const struct twr_local_block *block =
			container_of(node, struct twr_local_block, node);
		uint64_t offset = region->address - (uintptr_t)block->address;

		if (offset < block->length && region->length <= block->length - offset)
			return block;
	}
	return NULL;
}
