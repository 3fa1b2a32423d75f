/* SPDX-License-Identifier: MIT */
/* How the daemon was started. */
#ifndef TWR_DAEMON_CORE_SETTINGS_H
#define TWR_DAEMON_CORE_SETTINGS_H

#include "config/config.h"

struct twr_settings {
	struct twr_config config;
	const char *state; /* the folder */
	const char *root; /* where sys/ and etc/ are */
};

#endif /* TWR_DAEMON_CORE_SETTINGS_H */
