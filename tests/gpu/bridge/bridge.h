/* SPDX-License-Identifier: MIT */
/* A backend whose engine is the module in a lab node. message.h has the picture. */
#ifndef TWR_BRIDGE_H
#define TWR_BRIDGE_H

#include "lib/backend.h"

/* Its argument points to the node's number, an int. Needs `on`, and $LAB_RAM_<node>. */
extern const struct twr_backend_ops twr_bridge_backend;

#endif /* TWR_BRIDGE_H */
