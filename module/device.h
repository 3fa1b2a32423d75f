/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_DEVICE_H
#define TWR_DEVICE_H

int twr_device_init(void);
void twr_device_exit(void);

#endif /* TWR_DEVICE_H */
