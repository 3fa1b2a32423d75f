/* SPDX-License-Identifier: MIT */
/* Where the metrics are served. */
#ifndef TWR_ENDPOINT_H
#define TWR_ENDPOINT_H

#include <netinet/in.h>

#define TWR_METRICS_PORT "9843"

struct twr_endpoint {
	socklen_t size; /* zero for none */
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	char text[64];
};

/*
 * Reads "off", "on", PORT, ADDRESS:PORT or [ADDRESS]:PORT. With no address it is the loopback.
 * Returns 0, or -EINVAL with a cause that reads well after the name of a key or flag.
 */
int twr_endpoint_parse(struct twr_endpoint *endpoint, const char *text);

#endif /* TWR_ENDPOINT_H */
