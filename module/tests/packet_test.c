// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <net/checksum.h>

#include "test.h"

#define PACKET_MAX 256

static u16 ethertype(bool v6)
{
	return v6 ? RF_ETH_IPV6 : RF_ETH_IPV4;
}

static void psns_compare_across_the_wrap(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rf_psn_diff(1, 0xfffffe), 3);
	KUNIT_EXPECT_EQ(test, rf_psn_diff(0xfffffe, 1), -3);
	KUNIT_EXPECT_EQ(test, rf_psn_add(1, -3), 0xfffffe);
	KUNIT_EXPECT_EQ(test, rf_psn_later(0xffffff, 0), 0);
}

static void reads_the_fields_behind_vlan_tags(struct kunit *test)
{
	u8 frame[PACKET_MAX] = { 0x60, 0x07, 0x81, 0x00, 0x00, 0x09, 0x86, 0xdd };
	u32 len = 8 + rf_test_build(frame + 8, true, OP_WRITE, 0x123456, 16 + 40);
	struct rf_packet pkt;

	frame[8 + RF_IPV6_LEN + RF_UDP_LEN + 1] = 0x30;
	KUNIT_ASSERT_TRUE(test, rf_packet_parse(&pkt, 0x88a8, frame, len, len + 5));
	KUNIT_EXPECT_EQ(test, pkt.vlan_tci, 0x6007);
	KUNIT_EXPECT_EQ(test, pkt.ip_offset, 8);
	KUNIT_EXPECT_EQ(test, pkt.psn, 0x123456);
	KUNIT_EXPECT_EQ(test, pkt.dest_qpn, 17);
	KUNIT_EXPECT_EQ(test, pkt.payload_len, 37);
	KUNIT_EXPECT_EQ(test, pkt.kinds, RF_KIND(WRITE));
	KUNIT_EXPECT_FALSE(test, rf_packet_parse(&pkt, 0x88a8, frame, len - 1, len - 1));
}

static void tells_acks_from_naks(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, rf_test_packet(OP_ACK, 0, 0x1f).kinds, RF_KIND(ACK));
	KUNIT_EXPECT_EQ(test, rf_test_packet(OP_ACK, 0, 0x2c).kinds, RF_KIND(RNR_NAK));
	KUNIT_EXPECT_EQ(test, rf_test_packet(OP_ACK, 0, 0x62).kinds, RF_KIND(NAK));
}

/* Each packet lies in a buffer of its exact length, for KASAN to watch. */
static void damaged_packets_are_never_overread(struct kunit *test)
{
	struct rnd_state random;
	u32 accepted = 0, i;

	rf_test_seed(test, &random);
	for (i = 0; i < 20000; i++) {
		bool v6 = rf_test_below(&random, 2);
		u8 whole[PACKET_MAX], *cut;
		u32 len = rf_test_build(whole, v6, rf_test_below(&random, 0x84), i,
					rf_test_below(&random, 64));
		u32 captured = rf_test_below(&random, 2) ? len : 1 + rf_test_below(&random, len);
		struct rf_packet pkt;

		while (rf_test_below(&random, 2))
			whole[rf_test_below(&random, len)] = rf_test_below(&random, 256);
		cut = kmemdup(whole, captured, GFP_KERNEL);
		KUNIT_ASSERT_NOT_NULL(test, cut);
		if (rf_packet_parse(&pkt, ethertype(v6), cut, captured, len)) {
			accepted++;
			KUNIT_EXPECT_LE(test, pkt.bth_offset + RF_BTH_LEN + pkt.payload_len +
					RF_ICRC_LEN, pkt.ip_len);
			KUNIT_EXPECT_LE(test, pkt.ip_len, len);
			if (captured == len)
				rf_packet_set_psn(&pkt, cut, 0);
		}
		kfree(cut);
	}
	KUNIT_EXPECT_GT(test, accepted, 1000);
}

static void icrc_covers_all_but_what_the_network_changes(struct kunit *test)
{
	static const u8 variant[2][8] = { { 1, 8, 10, 11, 26, 27, 32, 32 },
					  { 1, 2, 3, 7, 46, 47, 52, 52 } };
	struct rf_packet pkt;
	u8 ip[PACKET_MAX];
	u32 len, icrc, i;
	int v6;

	for (v6 = 0; v6 < 2; v6++) {
		len = rf_test_build(ip, v6, OP_SEND, 5, 20);
		KUNIT_ASSERT_TRUE(test, rf_packet_parse(&pkt, ethertype(v6), ip, len, len));
		icrc = rf_packet_icrc(&pkt, ip);
		for (i = 0; i < len - RF_ICRC_LEN; i++) {
			ip[i] ^= 0x80;
			KUNIT_EXPECT_EQ_MSG(test, rf_packet_icrc(&pkt, ip) == icrc,
					    !!memchr(variant[v6], i, 8), "byte %u", i);
			ip[i] ^= 0x80;
		}
	}
}

static void forged_nak_answers_its_request(struct kunit *test)
{
	struct rf_packet request = rf_test_packet(OP_SEND, 77, 0), nak;
	u8 ip[RF_FORGED_MAX] __aligned(4);
	u32 len = rf_packet_forge_nak(ip, &request, 99, RF_SYNDROME_RNR | 12, 5);

	KUNIT_ASSERT_TRUE(test, rf_packet_parse(&nak, RF_ETH_IPV4, ip, len, len));
	KUNIT_EXPECT_TRUE(test, rf_addr_equal(&nak.dst, &request.src));
	KUNIT_EXPECT_TRUE(test, rf_addr_equal(&nak.src, &request.dst));
	KUNIT_EXPECT_EQ(test, nak.kinds, RF_KIND(RNR_NAK));
	KUNIT_EXPECT_EQ(test, nak.psn, 77);
	KUNIT_EXPECT_EQ(test, nak.dest_qpn, 99);
	KUNIT_EXPECT_EQ(test, nak.msn, 5);
	KUNIT_EXPECT_FALSE(test, ip_fast_csum(ip, RF_IPV4_LEN / 4));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(psns_compare_across_the_wrap),
	KUNIT_CASE(reads_the_fields_behind_vlan_tags),
	KUNIT_CASE(tells_acks_from_naks),
	KUNIT_CASE(damaged_packets_are_never_overread),
	KUNIT_CASE(icrc_covers_all_but_what_the_network_changes),
	KUNIT_CASE(forged_nak_answers_its_request),
	{}
};

static struct kunit_suite suite = { .name = "rdmafault_packet", .test_cases = cases };

kunit_test_suite(suite);
