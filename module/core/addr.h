/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_CORE_ADDR_H
#define RF_CORE_ADDR_H

#include "text.h"

#define RF_ADDR_TEXT_MAX 48
#define RF_ADDR_V4_OFFSET 12

/* An address is stored as in a RoCEv2 GID: it is IPv6, or IPv4 mapped into IPv6. */
struct rf_addr {
	union {
		u8 bytes[16];
		u32 words[4];
	};
};

#define RF_ADDR_V4_PREFIX ((struct rf_addr){ .bytes = { [10] = 0xff, [11] = 0xff } })

/* The kernel's memcmp() is a call, and goes byte by byte. */
static __always_inline bool rf_addr_equal(const struct rf_addr *a, const struct rf_addr *b)
{
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
		 (a->words[2] ^ b->words[2]) | (a->words[3] ^ b->words[3]));
}

static inline bool rf_addr_is_set(const struct rf_addr *addr)
{
	return addr->words[0] | addr->words[1] | addr->words[2] | addr->words[3];
}

static __always_inline void rf_addr_from_v4(struct rf_addr *addr, const u8 *v4)
{
	*addr = RF_ADDR_V4_PREFIX;
	memcpy(&addr->words[3], v4, sizeof(addr->words[3]));
}

static inline bool rf_addr_is_v4(const struct rf_addr *addr)
{
	return !addr->words[0] && !addr->words[1] && addr->words[2] == RF_ADDR_V4_PREFIX.words[2];
}

bool rf_addr_in_prefix(const struct rf_addr *addr, const struct rf_addr *net, u32 bits);
bool rf_addr_parse(struct rf_addr *addr, const char *text, size_t len);
void rf_addr_print(struct rf_text *text, const struct rf_addr *addr);

#endif
