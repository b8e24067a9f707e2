// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "test.h"

static unsigned long long seed = 1;
module_param(seed, ullong, 0444);
MODULE_PARM_DESC(seed, "Seed of the property tests");

void rf_test_seed(struct kunit *test, struct rnd_state *random)
{
	kunit_info(test, "seed %llu\n", seed);
	prandom_seed_state(random, seed);
}

struct rf_rule *rf_test_rule(struct kunit *test, const char *text)
{
	struct rf_rule *rule = kunit_kzalloc(test, sizeof(*rule), GFP_KERNEL);
	struct rf_error error = {};

	KUNIT_ASSERT_NOT_NULL(test, rule);
	KUNIT_ASSERT_TRUE_MSG(test, rf_rule_parse(rule, text, strlen(text), &error), "%s: %s", text,
			      error.text);
	return rule;
}

static void put_be(u8 *p, u32 value, int bytes)
{
	while (bytes--) {
		p[bytes] = value;
		value >>= 8;
	}
}

u32 rf_test_build(u8 *ip, bool v6, u8 opcode, u32 psn, u32 after_bth)
{
	u32 udp_len = RF_UDP_LEN + RF_BTH_LEN + after_bth + RF_ICRC_LEN;
	u8 *udp = ip + (v6 ? RF_IPV6_LEN : RF_IPV4_LEN);

	memset(ip, 0, udp - ip + udp_len);
	if (v6) {
		ip[0] = 0x60;
		put_be(ip + 4, udp_len, 2);
		ip[6] = IPPROTO_UDP;
		put_be(ip + 8, 0x20010db8, 4);
		put_be(ip + 24, 0x20010db9, 4);
	} else {
		ip[0] = 0x45;
		put_be(ip + 2, RF_IPV4_LEN + udp_len, 2);
		ip[9] = IPPROTO_UDP;
		put_be(ip + 12, 0xc0000201, 4);
		put_be(ip + 16, 0xc0000202, 4);
	}
	put_be(udp, 49152, 2);
	put_be(udp + 2, RF_ROCE_PORT, 2);
	put_be(udp + 4, udp_len, 2);
	udp[RF_UDP_LEN] = opcode;
	put_be(udp + RF_UDP_LEN + 5, 17, 3);
	put_be(udp + RF_UDP_LEN + 9, psn, 3);
	return udp - ip + udp_len;
}

struct rf_packet rf_test_packet(u8 opcode, u32 psn, u32 argument)
{
	u8 ip[RF_HEADERS_MAX], *extension = ip + RF_IPV4_LEN + RF_UDP_LEN + RF_BTH_LEN;
	u32 len = rf_test_build(ip, false, opcode, psn, 32);
	struct rf_packet pkt;

	extension[0] = argument;
	put_be(extension + 12, argument * TEST_MTU, 4);
	WARN_ON(!rf_packet_parse(&pkt, RF_ETH_IPV4, ip, len, len));
	return pkt;
}

MODULE_DESCRIPTION("KUnit tests of rdmafault's core");
MODULE_LICENSE("GPL");
