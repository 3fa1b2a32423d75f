/* SPDX-License-Identifier: MIT */
/* What a run of any benchmark gives. */
#ifndef TWR_BENCH_RESULT_H
#define TWR_BENCH_RESULT_H

#include "link.h"
#include "soak.h"
#include "tune.h"

#define TWR_BENCH_FAILURE_SIZE 1024

struct twr_bench_result {
	const char *backend;
	struct twr_link_row link[2];
	struct twr_reduce_report reduce;
	struct twr_tune_report tune;
	struct twr_soak_report soak;
};

#endif /* TWR_BENCH_RESULT_H */
