// SPDX-License-Identifier: GPL-2.0
/* Packets that we change or make, with an ICRC that the receiver accepts. */
#include "packet.h"

#define IPV4_MAX_LEN 60
#define LRH_LEN 8
#define HOP_LIMIT 64

static void put_be16(u8 *p, u32 value)
{
	p[0] = value >> 8;
	p[1] = value;
}

static void put_be24(u8 *p, u32 value)
{
	p[0] = value >> 16;
	put_be16(p + 1, value);
}

/* Fields that the network may change count as all ones, as does the LRH that RoCE lacks. */
u32 rf_packet_icrc(const struct rf_packet *pkt, const u8 *ip)
{
	u8 masked[LRH_LEN + IPV4_MAX_LEN + RF_UDP_LEN + RF_BTH_LEN];
	u32 headers = pkt->bth_offset + RF_BTH_LEN;
	u8 *copy = masked + LRH_LEN;
	u32 crc;

	memset(masked, 0xff, LRH_LEN);
	memcpy(copy, ip, headers);
	if (rf_addr_is_v4(&pkt->src)) {
		copy[1] = 0xff;				/* TOS */
		copy[8] = 0xff;				/* TTL */
		put_be16(copy + 10, 0xffff);		/* checksum */
	} else {
		copy[0] |= 0x0f;			/* class and flow label */
		put_be24(copy + 1, 0xffffff);
		copy[7] = 0xff;				/* hop limit */
	}
	put_be16(copy + pkt->bth_offset - 2, 0xffff);	/* UDP checksum */
	copy[pkt->bth_offset + 4] = 0xff;		/* FECN, BECN, reserved */

	crc = crc32_le(U32_MAX, masked, LRH_LEN + headers);
	return ~crc32_le(crc, ip + headers, pkt->ip_len - headers - RF_ICRC_LEN);
}

/* RoCEv2 leaves the UDP checksum out, over IPv6 too: the ICRC covers the same bytes. */
static void seal(const struct rf_packet *pkt, u8 *ip)
{
	u32 icrc = rf_packet_icrc(pkt, ip);
	int i;

	put_be16(ip + pkt->bth_offset - 2, 0);
	for (i = 0; i < RF_ICRC_LEN; i++)
		ip[pkt->ip_len - RF_ICRC_LEN + i] = icrc >> (8 * i);
}

void rf_packet_set_psn(struct rf_packet *pkt, u8 *ip, u32 psn)
{
	pkt->psn = psn;
	put_be24(ip + pkt->bth_offset + 9, psn);
	seal(pkt, ip);
}

static void put_ipv4(u8 *ip, const struct rf_packet *pkt)
{
	u32 sum = 0;
	int i;

	ip[0] = 0x45;
	ip[1] = pkt->traffic_class;
	put_be16(ip + 2, pkt->ip_len);
	ip[6] = 0x40;					/* don't fragment */
	ip[8] = HOP_LIMIT;
	ip[9] = IPPROTO_UDP;
	memcpy(ip + 12, pkt->src.bytes + RF_ADDR_V4_OFFSET, 4);
	memcpy(ip + 16, pkt->dst.bytes + RF_ADDR_V4_OFFSET, 4);
	for (i = 0; i < RF_IPV4_LEN; i += 2)
		sum += ip[i] << 8 | ip[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	put_be16(ip + 10, ~(sum + (sum >> 16)));
}

static void put_ipv6(u8 *ip, const struct rf_packet *pkt)
{
	put_be16(ip, 0x6000 | pkt->traffic_class << 4);
	put_be16(ip + 4, pkt->ip_len - RF_IPV6_LEN);
	ip[6] = IPPROTO_UDP;
	ip[7] = HOP_LIMIT;
	memcpy(ip + 8, &pkt->src, sizeof(pkt->src));
	memcpy(ip + 24, &pkt->dst, sizeof(pkt->dst));
}

/**
 * rf_packet_forge_nak() - answer a request in its responder's name
 * @ip: room for RF_NAK_MAX bytes
 * @request: what is answered
 * @qpn: the requester's QP
 * @syndrome: for the AETH
 * @msn: the responder's last
 *
 * Return: the length of the IP packet.
 */
u32 rf_packet_forge_nak(u8 *ip, const struct rf_packet *request, u32 qpn, u8 syndrome, u32 msn)
{
	bool v4 = rf_addr_is_v4(&request->src);
	struct rf_packet nak = {
		.src = request->dst,
		.dst = request->src,
		.traffic_class = request->traffic_class & ~3,	/* without the ECN bits */
		.bth_offset = (v4 ? RF_IPV4_LEN : RF_IPV6_LEN) + RF_UDP_LEN,
	};
	u8 *bth = ip + nak.bth_offset;
	u8 *udp = bth - RF_UDP_LEN;

	nak.ip_len = nak.bth_offset + RF_BTH_LEN + RF_AETH_LEN + RF_ICRC_LEN;
	memset(ip, 0, nak.ip_len);
	if (v4)
		put_ipv4(ip, &nak);
	else
		put_ipv6(ip, &nak);

	put_be16(udp, request->src_port);
	put_be16(udp + 2, RF_ROCE_PORT);
	put_be16(udp + 4, nak.ip_len - (udp - ip));
	bth[0] = RF_OPCODE_ACK;
	put_be16(bth + 2, request->pkey);
	put_be24(bth + 5, qpn);
	put_be24(bth + 9, request->psn);
	bth[RF_BTH_LEN] = syndrome;
	put_be24(bth + RF_BTH_LEN + 1, msn);
	seal(&nak, ip);
	return nak.ip_len;
}
