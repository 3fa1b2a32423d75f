// SPDX-License-Identifier: MIT
/* Writing another process's own memory, which the kernel allows only to one that may trace it. */
#include <sys/uio.h>

#include "local.h"

void twr_foreign_probe(struct twr_link *link, pid_t pid, uint64_t address)
{
	uint64_t token = 0;
	struct iovec here = { &token, sizeof(token) };
	struct iovec there = { twr_pointer_to(address + offsetof(struct twr_gate, token)),
			       sizeof(token) };
	/* In another pid namespace, that number may be a stranger's. */
	bool reachable = process_vm_readv(pid, &here, 1, &there, 1, 0) == sizeof(token) && token &&
			 token == READ_ONCE(link->peer_gate->token);

	link->peer_pid = reachable ? pid : 0;
	/* The peer reads this once its channel is open, which takes a later packet of ours. */
	WRITE_ONCE(link->peer_gate->reachable, reachable);
}

int twr_foreign_write(const struct twr_link *link, const struct twr_local_step *step)
{
	struct iovec here = { (void *)step->from, step->length };
	struct iovec there = { step->to, step->length };
	ssize_t written = process_vm_writev(link->peer_pid, &here, 1, &there, 1, 0);

	if (written < 0)
		return -errno;
	return written == step->length ? 0 : -EFAULT;
}
