// SPDX-License-Identifier: GPL-2.0
#include "addr.h"

/* @bits counts within all 128 bits, for IPv4 too. An IPv6 prefix contains no IPv4 address. */
bool rf_addr_in_prefix(const struct rf_addr *addr, const struct rf_addr *net, u32 bits)
{
	u32 whole = bits / 8;

	if (rf_addr_is_v4(addr) != rf_addr_is_v4(net) || memcmp(addr, net, whole))
		return false;
	return !(bits % 8) || !((addr->bytes[whole] ^ net->bytes[whole]) >> (8 - bits % 8));
}

static bool parse_family(bool v6, const char *text, u8 *bytes)
{
#ifdef __KERNEL__
	return (v6 ? in6_pton : in4_pton)(text, -1, bytes, '\0', NULL);
#else
	return inet_pton(v6 ? AF_INET6 : AF_INET, text, bytes) == 1;
#endif
}

bool rf_addr_parse(struct rf_addr *addr, const char *text, size_t len)
{
	char string[RF_ADDR_TEXT_MAX] = "";
	u8 v4[4];

	if (len >= sizeof(string))
		return false;
	memcpy(string, text, len);
	if (strchr(string, ':'))
		return parse_family(true, string, addr->bytes);
	if (!parse_family(false, string, v4))
		return false;
	rf_addr_from_v4(addr, v4);
	return true;
}

void rf_addr_print(struct rf_text *text, const struct rf_addr *addr)
{
	const u8 *v4 = addr->bytes + RF_ADDR_V4_OFFSET;
	char string[RF_ADDR_TEXT_MAX];

	if (rf_addr_is_v4(addr)) {
		rf_text_add(text, "%u.%u.%u.%u", v4[0], v4[1], v4[2], v4[3]);
		return;
	}
#ifdef __KERNEL__
	snprintf(string, sizeof(string), "%pI6c", addr->bytes);
#else
	inet_ntop(AF_INET6, addr->bytes, string, sizeof(string));
#endif
	rf_text_add(text, "%s", string);
}
