/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_WIRE_HOOK_H
#define RF_WIRE_HOOK_H

#include "tap.h"

struct rf_tap *rf_tap_open(struct net_device *netdev, bool in_line);
void rf_tap_unhook(struct rf_tap *tap, bool deliver_held);
void rf_tap_close(struct rf_tap *tap);

#endif
