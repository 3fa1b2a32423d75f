// SPDX-License-Identifier: MIT
/* The kernel backend: the engine is in twinrail.ko. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend.h"
#include "cuda/memory.h"
#include "error.h"
#include "fork.h"
#include "pinning.h"

struct device {
	int fd;
};

static int fail_open(int error)
{
	const char *why = strerror(-error);

	if (error == -ENOENT || error == -ENODEV || error == -ENXIO) {
		error = -ENODEV;
		why = access("/sys/module/twinrail", F_OK) ?
			      "the twinrail module is not loaded; run `modprobe twinrail`, or set TWINRAIL_BACKEND=local for ranks on one machine" :
			      "the module is loaded, but its device is not here; give a container `--device " TWR_DEVICE_PATH
			      "`";
	} else if (error == -EACCES || error == -EPERM) {
		why = "no permission; join the group that owns it, and give a container `--device " TWR_DEVICE_PATH
		      "`";
	} else if (error == -EMFILE) {
		why = "too many domains or files are open";
	}
	return twr_fail(error, "cannot open " TWR_DEVICE_PATH ": %s", why);
}

static int kernel_open(void **context, void *argument)
{
	int fd = twr_close_on_fork(open(TWR_DEVICE_PATH, O_RDWR | O_CLOEXEC));
	struct device *device;

	(void)argument;
	if (fd < 0)
		return fail_open(-errno);
	device = malloc(sizeof(*device));
	if (!device) {
		twr_fd_close(fd);
		return fail_open(-ENOMEM);
	}
	device->fd = fd;
	*context = device;
	return 0;
}

static void kernel_close(void *context)
{
	struct device *device = context;

	twr_fd_close(device->fd);
	free(device);
}

static int kernel_call(void *context, unsigned long number, void *arg)
{
	const struct device *device = context;

	return ioctl(device->fd, number, arg) < 0 ? -errno : 0;
}

static int kernel_alloc(void *context, struct twr_memory *memory, size_t length, bool gpu)
{
	int error;

	(void)context;
	*memory = (struct twr_memory){ .length = length };
	if (gpu) {
		/* The only kind that is known to serve both the GPU and the NIC of a Spark. */
		error = twr_cuda_host_alloc(&memory->address, &memory->gpu_address, length);
		if (!error)
			memset(memory->address, 0, length);
		return error;
	}
	memory->address =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory->address == MAP_FAILED)
		return twr_fail(-errno, "cannot allocate %zu bytes: %m", length);
	/* Or fork() would have to copy every pinned page. Failure costs no more than that. */
	madvise(memory->address, length, MADV_DONTFORK);
	return 0;
}

static void kernel_free(void *context, struct twr_memory *memory)
{
	(void)context;
	if (memory->gpu_address)
		twr_cuda_host_free(memory->address);
	else
		munmap(memory->address, memory->length);
}

static int kernel_rendezvous(void *context, struct twr_roster *roster, const char *job, int rank,
			     int ranks, int timeout_ms)
{
	int error = twr_daemon_rendezvous(roster, job, rank, ranks, timeout_ms);

	(void)context;
	if (!error)
		twr_close_on_fork(roster->claim);
	return error;
}

const struct twr_backend_ops twr_kernel_backend = {
	.name = "kernel",
	.open = kernel_open,
	.close = kernel_close,
	.call = kernel_call,
	.alloc = kernel_alloc,
	.free = kernel_free,
	.explain_pinning = twr_pinning_explain,
	.rendezvous = kernel_rendezvous,
};
