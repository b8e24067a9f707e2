/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UNIT_NET_CHECKSUM_H
#define RF_UNIT_NET_CHECKSUM_H

#include "core/base.h"

/* Returns 0 if the IPv4 header of @words 32-bit words has a valid checksum. */
static inline u16 ip_fast_csum(const u8 *header, unsigned int words)
{
	unsigned int i;
	u32 sum = 0;

	for (i = 0; i < 4 * words; i += 2)
		sum += header[i] << 8 | header[i + 1];
	return sum % 0xffff;
}

#endif
