// SPDX-License-Identifier: MIT
// Build: cc allreduce.c $(pkg-config --cflags --libs twinrail)    Run: ./a.out JOB RANK RANKS
#include <stdio.h>
#include <stdlib.h>
#include <twinrail.h>

int main(int argc, char **argv)
{
	int rank = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0;
	float mine = (float)rank + 1, sum;
	struct twr_comm *comm;

	if (argc != 4 || twr_comm_create(&comm, argv[1], rank, (int)strtol(argv[3], NULL, 10), NULL) ||
	    twr_all_reduce(comm, &mine, &sum, 1, TWR_F32, TWR_SUM, TWR_HOST)) {
		fprintf(stderr, "%s\n", argc == 4 ? twr_last_error() : "give JOB RANK RANKS");
		return 1;
	}
	printf("the sum is %g\n", sum);
	return twr_comm_destroy(comm) != 0;
}
