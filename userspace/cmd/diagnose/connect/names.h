/* SPDX-License-Identifier: GPL-2.0 */
/* These name hosts and services. All text that they return has the lifetime of temp_text(). */
#ifndef RF_CMD_DIAGNOSE_CONNECT_NAMES_H
#define RF_CMD_DIAGNOSE_CONNECT_NAMES_H

#include "log.h"

const char *client_text(const struct attempt *attempt);
const char *server_text(const struct attempt *attempt);
const char *protocol_text(enum protocol protocol);
const char *service_text(u64 service);
bool service_is_nvme(u64 service);
const char *times_text(u64 count);

#endif
