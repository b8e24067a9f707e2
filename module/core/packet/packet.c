// SPDX-License-Identifier: GPL-2.0
#include "packet.h"

#define VLAN_TAG_LEN 4
#define VLAN_TAGS_MAX 2
#define IPV4_FRAGMENT_BITS 0x3fff
#define LRH_NEXT_MASK 3
#define LRH_NEXT_BTH 2
#define LRH_NEXT_GRH 3
#define LRH_WORDS_MASK 0x7ff

#define TRANSPORT_MASK 0xe0
#define TRANSPORT_UC 0x20
#define OPCODE_UC_LAST 0x2b
#define OPCODE_UD_SEND 0x64
#define OPCODE_UD_SEND_IMM 0x65

#define IMM 4
#define IETH 4
#define FETH 4
#define DETH 8
#define RETH RF_RETH_LEN
#define ATOMIC_ETH 28
#define ATOMIC_ACK_ETH 8

#define MAD_CLASS_CM 0x07
#define MAD_ATTR_OFFSET 16

#define FIRST RF_PKT_FIRST
#define MIDDLE RF_PKT_MIDDLE
#define LAST RF_PKT_LAST
#define ONLY (FIRST | LAST)
#define RECV RF_PKT_NEEDS_RECV
#define DATA RF_PKT_AWAITS_DATA
#define AETH RF_PKT_AETH
#define REQUEST(kind, flags, len) { BIT(RF_KIND_##kind), RF_PKT_REQUEST | (flags), len }
#define RESPONSE(kind, flags, len) { BIT(RF_KIND_##kind), RF_PKT_RESPONSE | (flags), len }

/* The index is the low five bits of the opcode, which RC, UC and UD share. */
const struct rf_opcode_info rf_operations[RF_RC_OPCODES] = {
	[0x00] = REQUEST(SEND, FIRST | RECV, 0),
	[0x01] = REQUEST(SEND, MIDDLE, 0),
	[0x02] = REQUEST(SEND, LAST, 0),
	[0x03] = REQUEST(SEND, LAST, IMM),
	[0x04] = REQUEST(SEND, ONLY | RECV, 0),
	[0x05] = REQUEST(SEND, ONLY | RECV, IMM),
	[0x06] = REQUEST(WRITE, FIRST, RETH),
	[0x07] = REQUEST(WRITE, MIDDLE, 0),
	[0x08] = REQUEST(WRITE, LAST, 0),
	[0x09] = REQUEST(WRITE, LAST | RECV, IMM),
	[0x0a] = REQUEST(WRITE, ONLY, RETH),
	[0x0b] = REQUEST(WRITE, ONLY | RECV, RETH + IMM),
	[0x0c] = REQUEST(READ, ONLY | DATA, RETH),
	[0x0d] = RESPONSE(READ_RESP, FIRST | AETH, RF_AETH_LEN),
	[0x0e] = RESPONSE(READ_RESP, MIDDLE, 0),
	[0x0f] = RESPONSE(READ_RESP, LAST | AETH, RF_AETH_LEN),
	[0x10] = RESPONSE(READ_RESP, ONLY | AETH, RF_AETH_LEN),
	[0x11] = RESPONSE(ACK, ONLY | AETH, RF_AETH_LEN),
	[0x12] = RESPONSE(ATOMIC_ACK, ONLY | AETH, RF_AETH_LEN + ATOMIC_ACK_ETH),
	[0x13] = REQUEST(ATOMIC, ONLY | DATA, ATOMIC_ETH),
	[0x14] = REQUEST(ATOMIC, ONLY | DATA, ATOMIC_ETH),
	[0x16] = REQUEST(SEND, LAST, IETH),
	[0x17] = REQUEST(SEND, ONLY | RECV, IETH),
	/* An empty READ response answers FLUSH and ATOMIC WRITE. */
	[0x1c] = REQUEST(WRITE, ONLY | DATA, FETH + RETH),
	[0x1d] = REQUEST(WRITE, ONLY | DATA, RETH),
};

/* An unknown opcode has no kinds. */
static __always_inline struct rf_opcode_info opcode_info(u8 opcode)
{
	struct rf_opcode_info info = rf_operations[opcode & ~TRANSPORT_MASK];

	if (opcode < TRANSPORT_UC) {
		info.flags |= RF_PKT_RELIABLE;
	} else if (opcode == OPCODE_UD_SEND || opcode == OPCODE_UD_SEND_IMM) {
		info.flags |= RF_PKT_DATAGRAM;
		info.header_len += DETH;
	} else if (opcode == RF_OPCODE_CNP) {
		info = (struct rf_opcode_info){ RF_KIND(CNP), ONLY, RF_CNP_LEN };
	} else if (opcode > OPCODE_UC_LAST) {
		info = (struct rf_opcode_info){};
	}
	return info;
}

u32 rf_opcode_kinds(u8 opcode)
{
	return opcode_info(opcode).kinds;
}

bool rf_opcode_needs_recv(u8 opcode)
{
	return opcode_info(opcode).flags & RECV;
}

static __always_inline bool parse_ipv4(struct rf_packet *pkt, const u8 *ip, u32 captured)
{
	if (captured < RF_IPV4_LEN || ip[9] != IPPROTO_UDP || ip[0] >> 4 != 4 ||
	    (ip[0] & 0xf) * 4 < RF_IPV4_LEN || rf_be16(ip + 6) & IPV4_FRAGMENT_BITS)
		return false;
	pkt->flags |= RF_PKT_UDP | RF_PKT_IPV4;
	pkt->bth_offset = (ip[0] & 0xf) * 4 + RF_UDP_LEN;
	pkt->ip_len = rf_be16(ip + 2);
	pkt->traffic_class = ip[1];
	rf_addr_from_v4(&pkt->src, ip + 12);
	rf_addr_from_v4(&pkt->dst, ip + 16);
	return true;
}

/* A GRH is laid out as an IPv6 header. */
static __always_inline bool parse_grh(struct rf_packet *pkt, const u8 *ip, u32 captured,
				      u8 next_header)
{
	if (captured < RF_IPV6_LEN || ip[6] != next_header || ip[0] >> 4 != 6)
		return false;
	pkt->bth_offset = RF_IPV6_LEN;
	pkt->ip_len = RF_IPV6_LEN + rf_be16(ip + 4);
	pkt->traffic_class = rf_be16(ip) >> 4;
	memcpy(&pkt->src, ip + 8, sizeof(pkt->src));
	memcpy(&pkt->dst, ip + 24, sizeof(pkt->dst));
	return true;
}

static bool parse_network(struct rf_packet *pkt, u16 ethertype, const u8 *ip, u32 captured)
{
	if (ethertype == RF_ETH_IPV4)
		return parse_ipv4(pkt, ip, captured);
	if (ethertype == RF_ETH_ROCE_V1)
		return parse_grh(pkt, ip, captured, RF_NEXT_HEADER_BTH);
	if (ethertype != RF_ETH_IPV6 || !parse_grh(pkt, ip, captured, IPPROTO_UDP))
		return false;
	pkt->flags |= RF_PKT_UDP;
	pkt->bth_offset += RF_UDP_LEN;
	/* An IPv4-mapped address would be confused with that of an IPv4 connection. */
	return !rf_addr_is_v4(&pkt->src) && !rf_addr_is_v4(&pkt->dst);
}

static u32 cm_kind(const u8 *mad)
{
	if (mad[1] != MAD_CLASS_CM)
		return 0;
	switch (rf_be16(mad + MAD_ATTR_OFFSET)) {
	case 0x10:
		return RF_KIND(CM_REQ);
	case 0x13:
		return RF_KIND(CM_REP);
	case 0x14:
		return RF_KIND(CM_RTU);
	case 0x15:
		return RF_KIND(CM_DREQ);
	default:
		return 0;
	}
}

static __always_inline void parse_aeth(struct rf_packet *pkt, const u8 *aeth)
{
	pkt->syndrome = aeth[0];
	pkt->msn = rf_be24_in(aeth);
	if (pkt->opcode != RF_OPCODE_ACK)
		return;
	if ((pkt->syndrome & RF_SYNDROME_NAK) == RF_SYNDROME_NAK)
		pkt->kinds = RF_KIND(NAK);
	else if (pkt->syndrome & RF_SYNDROME_RNR)
		pkt->kinds = RF_KIND(RNR_NAK);
}

static __always_inline bool parse_udp(struct rf_packet *pkt, const u8 *udp)
{
	pkt->src_port = rf_be16(udp);
	return rf_be16(udp + 2) == RF_ROCE_PORT &&
	       rf_be16(udp + 4) == pkt->ip_len - pkt->bth_offset + RF_UDP_LEN;
}

/* @captured and @len count from @ip. */
static __always_inline bool parse_transport(struct rf_packet *pkt, const u8 *ip, u32 captured,
					    u32 len)
{
	const u8 *bth = ip + pkt->bth_offset, *next = bth + RF_BTH_LEN;
	u32 headers = pkt->bth_offset + RF_BTH_LEN, trailer;
	struct rf_opcode_info info;

	captured = min(captured, pkt->ip_len);
	if (pkt->ip_len > len || captured < headers ||
	    (pkt->flags & RF_PKT_UDP && !parse_udp(pkt, bth - RF_UDP_LEN)))
		return false;

	info = opcode_info(bth[0]);
	headers += info.header_len;
	trailer = rf_bth_trailer_len(bth);
	if (!info.kinds || captured < headers || pkt->ip_len < headers + trailer)
		return false;

	pkt->opcode = bth[0];
	pkt->kinds = info.kinds;
	pkt->flags |= info.flags | (bth[8] & RF_BTH_ACK_REQUEST ? RF_PKT_ACK_REQUESTED : 0);
	pkt->pkey = rf_be16(bth + 2);
	pkt->dest_qpn = rf_be24_in(bth + 4);
	pkt->psn = rf_be24_in(bth + 8);
	pkt->payload_offset = headers;
	pkt->payload_len = pkt->ip_len - headers - trailer;

	if (info.flags & AETH) {
		parse_aeth(pkt, next);
	} else if (info.kinds == RF_KIND(READ)) {
		pkt->read_len = rf_be32(next + 12);
	} else if (info.flags & RF_PKT_DATAGRAM) {
		pkt->src_qpn = rf_be24_in(next + 4);
		if (pkt->dest_qpn == 1 && captured >= headers + MAD_ATTR_OFFSET + 2)
			pkt->kinds |= cm_kind(ip + headers);
	}
	return true;
}

/*
 * Reads the headers of what may be a RoCE packet. @data follows the link-layer header. It has @len
 * bytes on the wire, of which @captured may be read. Return: false for other traffic, and for
 * anything malformed or truncated. @pkt is then undefined.
 */
bool rf_packet_parse(struct rf_packet *restrict pkt, u16 ethertype, const u8 *restrict data,
		     u32 captured, u32 len)
{
	u32 tags;

	/* Only the fields that some packets lack are cleared, which is cheaper than memset(). */
	pkt->flags = 0;
	pkt->src_qpn = 0;
	pkt->msn = 0;
	pkt->read_len = 0;
	pkt->src_port = 0;
	pkt->vlan_tci = 0;
	pkt->syndrome = 0;
	captured = min(captured, len);
	for (tags = 0; ethertype == RF_ETH_VLAN || ethertype == RF_ETH_QINQ; tags++) {
		if (tags == VLAN_TAGS_MAX || captured < VLAN_TAG_LEN)
			return false;
		if (!tags)
			pkt->vlan_tci = rf_be16(data);
		pkt->flags = RF_PKT_VLAN;
		ethertype = rf_be16(data + 2);
		data += VLAN_TAG_LEN;
		captured -= VLAN_TAG_LEN;
	}
	pkt->ip_offset = tags * VLAN_TAG_LEN;

	return parse_network(pkt, ethertype, data, captured) &&
	       parse_transport(pkt, data, captured, len - pkt->ip_offset);
}

/* This is rf_packet_parse() for an InfiniBand packet, which starts at its LRH. */
bool rf_packet_parse_infiniband(struct rf_packet *pkt, const u8 *lrh, u32 captured, u32 len)
{
	*pkt = (struct rf_packet){};
	captured = min(captured, len);
	if (captured < RF_LRH_LEN)
		return false;
	if ((lrh[1] & LRH_NEXT_MASK) == LRH_NEXT_GRH) {
		pkt->ip_offset = RF_LRH_LEN;
		if (!parse_grh(pkt, lrh + RF_LRH_LEN, captured - RF_LRH_LEN, RF_NEXT_HEADER_BTH))
			return false;
	} else if ((lrh[1] & LRH_NEXT_MASK) == LRH_NEXT_BTH) {
		pkt->flags = RF_PKT_LOCAL_ROUTE;
		pkt->bth_offset = RF_LRH_LEN;
		pkt->ip_len = 4 * (rf_be16(lrh + 4) & LRH_WORDS_MASK);
		memcpy(pkt->dst.bytes + 14, lrh + 2, 2);
		memcpy(pkt->src.bytes + 14, lrh + 6, 2);
	} else {
		return false;
	}
	return parse_transport(pkt, lrh + pkt->ip_offset, captured - pkt->ip_offset,
			       len - pkt->ip_offset);
}
