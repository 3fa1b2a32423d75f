/* SPDX-License-Identifier: MIT */
/* What a node's daemon holds to be wrong. It travels as text, in the format of the doctor's facts. */
#ifndef TWR_ALERTS_H
#define TWR_ALERTS_H

#include "control/status.h"
#include "doctor/checks/report.h"

#define TWR_MAX_ALERTS 24

struct twr_prose {
	uint8_t gap;
	char text[767];
};

/* A warning or a fault. Its texts may hold anything that a peer sent. */
struct twr_alert {
	struct twr_word id;
	struct twr_line where; /* with @id, what tells it from others */
	struct twr_number fault;
	struct twr_prose evidence, fix;
};

struct twr_alerts {
	struct twr_alerts_head {
		struct twr_line doubt; /* known only if there may be more than is listed: why */
	} head;
	TWR_LIST(struct twr_alert, TWR_MAX_ALERTS) list; /* faults first */
};

bool twr_alert_is(const struct twr_alert *a, const struct twr_alert *b);
/* Keeps the order, drops a repeat, and with no room drops the last warning. */
void twr_alerts_add(struct twr_alerts *alerts, const struct twr_alert *alert);
enum twr_health twr_alerts_health(const struct twr_alerts *alerts);
const char *twr_alert_severity(const struct twr_alert *alert);
void twr_alerts_write(FILE *out, const struct twr_alerts *alerts);

/* These start @alerts afresh. A daemon that does not answer in time leaves a doubt. */

void twr_alerts_of_node(struct twr_alerts *alerts, int timeout_ms);
/* Asks every member in @status at once. They answer from memory. */
void twr_alerts_of_cluster(struct twr_alerts *alerts, const struct twr_status *status,
			   int timeout_ms);

#endif /* TWR_ALERTS_H */
