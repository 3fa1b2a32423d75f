/* SPDX-License-Identifier: MIT */
/*
 * Whether one key may replace another. A key's marks are as secret as the key, so a node that was
 * removed at some rotation cannot make a key that seems to come after it.
 */
#ifndef TWR_DAEMON_MEMBERSHIP_LINEAGE_H
#define TWR_DAEMON_MEMBERSHIP_LINEAGE_H

#include "daemon/core/identity.h"

/* How many of its own latest marks a node looks for, and so how far it can fall behind. */
#define TWR_MARKS_CHECKED 8
#define TWR_ROTATIONS_MISSED (TWR_MARKS - TWR_MARKS_CHECKED)

/* Whether @theirs has been through all of the rotations that @ours lately has. */
bool twr_lineage_follows(const struct twr_lineage *theirs, const struct twr_lineage *ours);
/* Adds a rotation. */
void twr_lineage_extend(struct twr_lineage *lineage, uint64_t mark);
/* Makes @ours follow both itself and @theirs, which rotated apart from it and is ahead. */
void twr_lineage_merge(struct twr_lineage *ours, const struct twr_lineage *theirs);

#endif /* TWR_DAEMON_MEMBERSHIP_LINEAGE_H */
