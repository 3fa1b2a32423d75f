/* SPDX-License-Identifier: MIT */
/*
 * The running jobs. A client that asks TWR_ASK_REPORT gets no reply, and goes on to send reports;
 * it is listed, with the last of them, until it hangs up. None of this concerns the node.
 */
#ifndef TWR_JOBS_H
#define TWR_JOBS_H

#include "server.h"

/* Serves @client's request if it is one of these two, and returns whether it was. */
bool twr_jobs_request(const struct twr_server *server, struct twr_client *client,
		      const uint8_t *bytes, size_t size);
/* Reads a report from @client, which has a @job. One that is malformed ends the connection. */
void twr_jobs_receive(struct twr_client *client);

#endif /* TWR_JOBS_H */
