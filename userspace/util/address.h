/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_ADDRESS_H
#define RF_UTIL_ADDRESS_H

#include <netinet/in.h>

#include "core/addr.h"

/* Return: whether @address, which may be NULL, is an IP address. */
static inline bool address_to_ip(const struct sockaddr *address, struct rf_addr *ip)
{
	if (address && address->sa_family == AF_INET)
		rf_addr_from_v4(ip, (const u8 *)&((const struct sockaddr_in *)address)->sin_addr);
	else if (address && address->sa_family == AF_INET6)
		memcpy(ip, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(*ip));
	else
		return false;
	return true;
}

#endif
