/* SPDX-License-Identifier: MIT */
/* Where a version stands among those in the file known-versions. */
#ifndef TWR_DOCTOR_CHECKS_KNOWN_H
#define TWR_DOCTOR_CHECKS_KNOWN_H

#include <stdbool.h>

enum twr_standing {
	TWR_NO_MATCH, /* the list has nothing to compare it with */
	TWR_OFFICIAL,
	TWR_UNOFFICIAL, /* listed so, or unlisted between two official ones */
	TWR_OLDER, /* than all official ones */
	TWR_NEWER,
};

struct twr_known {
	enum twr_standing standing;
	char newest[32]; /* official one */
	char note[128];
};

/* @kind is "nic", "bios" or "kernel". */
struct twr_known twr_known_version(const char *kind, const char *version);

#endif /* TWR_DOCTOR_CHECKS_KNOWN_H */
