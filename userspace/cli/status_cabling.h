/* SPDX-License-Identifier: MIT */
/* The cabling in `twinrail status`. */
#ifndef TWR_STATUS_CABLING_H
#define TWR_STATUS_CABLING_H

#include "control/map.h"
#include "control/status.h"
#include "term/json.h"

/* Within 80 columns. The neighbours that have not joined come from @status. */
void twr_status_draw_cabling(FILE *out, const struct twr_map *map, const struct twr_status *status);
void twr_status_json_cabling(struct twr_json *json, const struct twr_map *map);

#endif /* TWR_STATUS_CABLING_H */
