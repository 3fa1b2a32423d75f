// SPDX-License-Identifier: MIT
/* Fails each allocation and each copy of each set-up call in turn. Needs a kernel that can. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cases.h"

/* Runs @step with its @nth chance to fail taken. Returns whether it had so many. */
static bool run_failing(struct rig *rig, rig_step *step, unsigned int nth, int *error)
{
	int fd = open("/proc/thread-self/fail-nth", O_RDWR);
	char text[16] = "";
	int length = snprintf(text, sizeof(text), "%u", nth);
	bool reached;

	require(fd >= 0 && write(fd, text, length) == length, "the kernel can inject failures");
	*error = step(rig);
	/* Reading it makes a copy of its own, which may be the one to fail. */
	reached = pread(fd, text, sizeof(text), 0) > 0 && *text == '0';
	while (write(fd, "0", 1) != 1)
		reached = false;
	close(fd);
	return reached;
}

/* A failed copy of the answer leaves an object whose handle is lost, so each try has a new rig. */
static bool try_step(const struct rig *like, unsigned int step, unsigned int nth,
		     unsigned int *refusals)
{
	for (;;) {
		struct rig rig = rig_map(like->peer, like->lane);
		int error = 0;
		bool reached;

		for (unsigned int i = 0; i < step && !error; i++)
			error = rig_steps[i](&rig);
		if (error) {
			require(error == -ETIMEDOUT || error == -EPIPE,
				"a failure leaves no trace");
			rig_drop(&rig);
			continue;
		}
		reached = run_failing(&rig, step < RIG_STEPS ? rig_steps[step] : rig_dismantle, nth,
				      &error);
		require(!error || reached || error == -ETIMEDOUT || error == -EPIPE,
			"a call with no failure succeeds");
		*refusals += reached && error;
		rig_drop(&rig);
		return reached;
	}
}

bool fail_each_allocation(struct rig *rig, unsigned int *seed)
{
	(void)seed;
	for (unsigned int step = 0; step <= RIG_STEPS; step++) {
		unsigned int nth = 1, refusals = 0;

		while (try_step(rig, step, nth, &refusals))
			nth++;
		printf("step %u: %u failures injected, %u refusals\n", step, nth - 1, refusals);
		require(refusals, "an injected failure is reported");
	}
	return true;
}
