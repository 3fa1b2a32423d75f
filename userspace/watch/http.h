/* SPDX-License-Identifier: MIT */
/* Just enough HTTP for a scraper: GET of one page, and then the connection closes. */
#ifndef TWR_HTTP_H
#define TWR_HTTP_H

#include <stdio.h>

#include "config/endpoint.h"

/* Returns a listening socket, or -errno with the cause in twr_last_error(). */
int twr_http_listen(const struct twr_endpoint *endpoint);
/* Serves what @write prints as /metrics. No client waits for another's reading or writing. */
__attribute__((noreturn)) void twr_http_serve(int listener, void (*write)(FILE *out));

#endif /* TWR_HTTP_H */
