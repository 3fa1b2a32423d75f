// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>
#include <twinrail.h>

int main(int argc, char **argv)
{
	int rank = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0;
	int ranks = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;
	float sum = (float)rank + 1;
	struct twr_comm *comm;

	if (argc != 4 || twr_comm_create(&comm, argv[1], rank, ranks, NULL) ||
	    twr_all_reduce(comm, &sum, &sum, 1, TWR_F32, TWR_SUM, TWR_HOST)) {
		fprintf(stderr, "%s\n", argc == 4 ? twr_last_error() : "usage: JOB RANK RANKS");
		return 1;
	}
	printf("the sum is %g\n", sum);
	return twr_comm_destroy(comm) != 0;
}
