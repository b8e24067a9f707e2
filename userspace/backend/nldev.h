/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's own RDMA netlink, which needs neither the module nor root. */
#ifndef RF_BACKEND_NLDEV_H
#define RF_BACKEND_NLDEV_H

#include <rdma/rdma_netlink.h>

#include "netlink.h"

int nldev_dump_devices(u8 cmd, mnl_cb_t callback, void *data);

#endif
