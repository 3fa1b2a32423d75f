// SPDX-License-Identifier: MIT
#include "pace.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/format.h"
#include "base/wait.h"

/* On a slower wire, what is queued could outlast the wait for it at a process's exit. */
#define LEAST_MBIT_S 10U
#define MOST_MBIT_S 1000000U
#define MOST_US 10000U

int twr_pace_parse(struct twr_pace *pace, const char *text)
{
	uint64_t mbit_s, us = 0;
	const char *end = twr_read_digits(text, &mbit_s);

	if (end && *end == ',')
		end = twr_read_digits(end + 1, &us);
	if (!end || *end || mbit_s < LEAST_MBIT_S || mbit_s > MOST_MBIT_S || us > MOST_US)
		return twr_fail(
			-EINVAL,
			"'%.40s' is not MBIT or MBIT,US, as in 40000,5: a rate of %u to %u Mbit/s, and a latency of 0 to %u whole microseconds",
			text, LEAST_MBIT_S, MOST_MBIT_S, MOST_US);
	*pace = (struct twr_pace){ mbit_s, us };
	return 0;
}

int twr_pace_from_environment(struct twr_pace *pace)
{
	const char *text = secure_getenv(TWR_PACE_VARIABLE);

	*pace = (struct twr_pace){ 0 };
	if (text && *text && twr_pace_parse(pace, text))
		return twr_fail(-EINVAL, TWR_PACE_VARIABLE ": %s", twr_last_error());
	return 0;
}

/* A bare signal queues for nothing, since a NIC lets its queue pairs take turns by the packet. */
uint64_t twr_pace_book(struct twr_pace pace, uint64_t *free_ns, uint64_t now_ns, uint32_t bytes)
{
	uint64_t busy_ns = howmany(8 * TWR_NS_PER_US * bytes, pace.mbit_s);
	uint64_t before_ns = READ_ONCE(*free_ns), sent_ns = now_ns;

	while (bytes) {
		sent_ns = MAX(before_ns, now_ns) + busy_ns;
		if (__atomic_compare_exchange_n(free_ns, &before_ns, sent_ns, true,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED))
			break;
	}
	return sent_ns + pace.latency_us * TWR_NS_PER_US;
}
