// SPDX-License-Identifier: MIT
/* Usage: job RANK STOP_FILE. One of two ranks, which check all-reduces until the file exists. */
#include <stdio.h>
#include <twinrail.h>
#include <unistd.h>

#define COUNT 4096

static int fail(const char *why)
{
	fprintf(stderr, "%s\n", why);
	return 1;
}

int main(int argc, char **argv)
{
	static float in[COUNT], out[COUNT];
	struct twr_comm *comm;
	int round = 0;

	if (argc != 3 || twr_comm_create(&comm, "upgrade", *argv[1] - '0', 2, NULL))
		return fail(twr_last_error());
	puts("running");
	fflush(stdout);
	while (!out[0]) {
		round++;
		for (int i = 1; i < COUNT; i++)
			in[i] = (float)(round + i);
		in[0] = access(argv[2], F_OK) ? 0 : 1;
		if (twr_all_reduce(comm, in, out, COUNT, TWR_F32, TWR_SUM, TWR_HOST))
			return fail(twr_last_error());
		for (int i = 1; i < COUNT; i++) {
			if (out[i] != 2 * in[i])
				return fail("a wrong sum");
		}
		usleep(100000); /* leaves the node's one CPU to dpkg */
	}
	printf("%d\n", round);
	return twr_comm_destroy(comm) != 0;
}
