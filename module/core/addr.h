/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CORE_ADDR_H
#define RF_CORE_ADDR_H

#include "text.h"

#define RF_ADDR_TEXT_MAX 48
#define RF_ADDR_V4_OFFSET 12

/* An address as a RoCEv2 GID holds it: IPv6, or IPv4 mapped into IPv6. */
struct rf_addr {
	union {
		u8 bytes[16];
		u32 words[4];
	};
};

static inline bool rf_addr_equal(const struct rf_addr *a, const struct rf_addr *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static inline bool rf_addr_is_set(const struct rf_addr *addr)
{
	return addr->words[0] | addr->words[1] | addr->words[2] | addr->words[3];
}

static inline void rf_addr_from_v4(struct rf_addr *addr, const u8 *v4)
{
	*addr = (struct rf_addr){ .bytes = { [10] = 0xff, [11] = 0xff } };
	memcpy(addr->bytes + RF_ADDR_V4_OFFSET, v4, sizeof(*addr) - RF_ADDR_V4_OFFSET);
}

static inline bool rf_addr_is_v4(const struct rf_addr *addr)
{
	struct rf_addr v4;

	rf_addr_from_v4(&v4, addr->bytes + RF_ADDR_V4_OFFSET);
	return rf_addr_equal(addr, &v4);
}

bool rf_addr_in_prefix(const struct rf_addr *addr, const struct rf_addr *net, u32 bits);
bool rf_addr_parse(struct rf_addr *addr, const char *text, size_t len);
void rf_addr_print(struct rf_text *text, const struct rf_addr *addr);

#endif
