/* SPDX-License-Identifier: GPL-2.0 */
/* These functions parse, edit and forge RoCE and InfiniBand packets. */
#ifndef RF_CORE_PACKET_PACKET_H
#define RF_CORE_PACKET_PACKET_H

#include "core/addr.h"

#define RF_ROCE_PORT 4791
#define RF_PSN_MASK 0xffffffU
#define RF_QPN_MASK 0xffffffU
#define RF_ETH_IPV4 0x0800
#define RF_ETH_IPV6 0x86dd
#define RF_ETH_ROCE_V1 0x8915
#define RF_ETH_VLAN 0x8100
#define RF_ETH_QINQ 0x88a8
#define RF_LRH_LEN 8
#define RF_IPV4_LEN 20
#define RF_IPV6_LEN 40
#define RF_UDP_LEN 8
#define RF_BTH_LEN 12
#define RF_BTH_ACK_REQUEST 0x80
#define RF_RETH_LEN 16
#define RF_AETH_LEN 4
#define RF_CNP_LEN 16
#define RF_ICRC_LEN 4
#define RF_NEXT_HEADER_BTH 0x1b
#define RF_ECN_CE 3
#define RF_RC_OPCODES 32
#define RF_OPCODE_READ 0x0c
#define RF_OPCODE_READ_RESPONSE_ONLY 0x10
#define RF_OPCODE_ACK 0x11
#define RF_OPCODE_CNP 0x81
#define RF_SYNDROME_CODE 0x1f
#define RF_SYNDROME_ACK 0x1f	/* This ACK carries no credit count. */
#define RF_SYNDROME_RNR 0x20
#define RF_SYNDROME_NAK 0x60

/* The parser reads no more than this of a packet. */
#define RF_HEADERS_MAX 128
#define RF_FORGED_MAX (RF_IPV6_LEN + RF_UDP_LEN + RF_BTH_LEN + RF_CNP_LEN + RF_ICRC_LEN)

/* The "opcode" selector names these kinds of packet and of work request. */
enum rf_kind {
	RF_KIND_SEND,
	RF_KIND_WRITE,
	RF_KIND_READ,
	RF_KIND_READ_RESP,
	RF_KIND_ATOMIC,
	RF_KIND_ATOMIC_ACK,
	RF_KIND_ACK,
	RF_KIND_NAK,
	RF_KIND_RNR_NAK,
	RF_KIND_CNP,
	RF_KIND_REG_MR,
	RF_KIND_LOCAL_INV,
	RF_KIND_CM_REQ,
	RF_KIND_CM_REP,
	RF_KIND_CM_RTU,
	RF_KIND_CM_DREQ,
	RF_KIND_COUNT
};

#define RF_KIND(name) BIT(RF_KIND_##name)
#define RF_KINDS_REQUEST (RF_KIND(SEND) | RF_KIND(WRITE) | RF_KIND(READ) | RF_KIND(ATOMIC))
#define RF_KINDS_NAK (RF_KIND(NAK) | RF_KIND(RNR_NAK))
#define RF_KINDS_RESPONSE (RF_KIND(READ_RESP) | RF_KIND(ATOMIC_ACK) | RF_KIND(ACK) | RF_KINDS_NAK)
#define RF_KINDS_LOCAL (RF_KIND(REG_MR) | RF_KIND(LOCAL_INV))
#define RF_KINDS_CM (RF_KIND(CM_REQ) | RF_KIND(CM_REP) | RF_KIND(CM_RTU) | RF_KIND(CM_DREQ))
#define RF_KINDS_PACKET (RF_KINDS_REQUEST | RF_KINDS_RESPONSE | RF_KIND(CNP) | RF_KINDS_CM)

enum rf_packet_flag {
	RF_PKT_FIRST = BIT(0),
	RF_PKT_MIDDLE = BIT(1),
	RF_PKT_LAST = BIT(2),
	RF_PKT_REQUEST = BIT(3),
	RF_PKT_RESPONSE = BIT(4),
	RF_PKT_NEEDS_RECV = BIT(5),	/* It consumes a receive at the responder. */
	RF_PKT_AWAITS_DATA = BIT(6),	/* A plain ACK does not complete it. */
	RF_PKT_AETH = BIT(7),
	RF_PKT_RELIABLE = BIT(8),
	RF_PKT_DATAGRAM = BIT(9),
	RF_PKT_VLAN = BIT(10),
	RF_PKT_ACK_REQUESTED = BIT(11),
	RF_PKT_UDP = BIT(12),		/* It is RoCEv2. */
	RF_PKT_IPV4 = BIT(13),
	RF_PKT_LOCAL_ROUTE = BIT(14),	/* It is InfiniBand with no GRH. Its addresses are ::LID. */
};

#define RF_PKT_PARTS (RF_PKT_FIRST | RF_PKT_MIDDLE | RF_PKT_LAST)

struct rf_opcode_info {
	u16 kinds;
	u16 flags;
	u8 header_len;		/* These bytes lie between the BTH and the payload. */
} __aligned(8);

extern const struct rf_opcode_info rf_operations[RF_RC_OPCODES];

/* "IP header" also means the GRH, or the LRH in a packet that has neither. */
struct rf_packet {
	struct rf_addr src;
	struct rf_addr dst;
	u32 kinds;		/* A CM message is a SEND as well. */
	u32 flags;
	u32 dest_qpn;
	u32 src_qpn;		/* Only a datagram has one. */
	u32 psn;
	u32 msn;
	u32 read_len;
	u16 ip_offset;		/* The IP header starts here, after any VLAN tags. */
	u16 bth_offset;		/* These three count from the start of the IP header. */
	u32 ip_len;		/* It includes the ICRC. */
	u16 payload_offset;
	u16 payload_len;
	u16 src_port;
	u16 pkey;
	u16 vlan_tci;
	u8 traffic_class;
	u8 opcode;
	u8 syndrome;
};

static __always_inline u32 rf_be16(const u8 *p)
{
	__be16 value;

	memcpy(&value, p, sizeof(value));
	return ntohs(value);
}

static __always_inline u32 rf_be32(const u8 *p)
{
	__be32 value;

	memcpy(&value, p, sizeof(value));
	return ntohl(value);
}

static inline void rf_put_be16(u8 *p, u32 value)
{
	p[0] = value >> 8;
	p[1] = value & 0xff;
}

/* Return: the last three bytes of a big-endian word. */
static __always_inline u32 rf_be24_in(const u8 *word)
{
	return rf_be32(word) & 0xffffff;
}

/* Return: the bytes that follow the payload, which are the padding and the ICRC. */
static __always_inline u32 rf_bth_trailer_len(const u8 *bth)
{
	return (bth[1] >> 4 & 3) + RF_ICRC_LEN;
}

/* Return: how far @a is ahead of @b, modulo 2^24. */
static __always_inline s32 rf_psn_diff(u32 a, u32 b)
{
	return (s32)((a - b) << 8) >> 8;
}

static inline u32 rf_psn_add(u32 psn, s32 n)
{
	return (psn + n) & RF_PSN_MASK;
}

static __always_inline u32 rf_psn_later(u32 a, u32 b)
{
	return rf_psn_diff(a, b) > 0 ? a : b;
}

/* Return: the PSN after the packet's. A READ request uses one for each packet of its response. */
static __always_inline u32 rf_packet_end(const struct rf_packet *pkt, u32 mtu)
{
	return rf_psn_add(pkt->psn, pkt->read_len ? (pkt->read_len - 1) / mtu + 1 : 1);
}

/* The packet must be one of RF_KINDS_NAK. */
static __always_inline enum rdmafault_nak rf_packet_nak(const struct rf_packet *pkt)
{
	u32 code = pkt->syndrome & RF_SYNDROME_CODE;

	if (pkt->kinds & RF_KIND(RNR_NAK))
		return RDMAFAULT_NAK_RNR;
	return code <= RDMAFAULT_NAK_OPERATION ? code : RDMAFAULT_NAK_INVALID;
}

static __always_inline bool rf_packet_has_ce(const struct rf_packet *pkt)
{
	return pkt->flags & RF_PKT_UDP && (pkt->traffic_class & RF_ECN_CE) == RF_ECN_CE;
}

/* Return: what a packet that goes the other way has in common with this one. */
static inline struct rf_packet rf_packet_reversed(const struct rf_packet *pkt)
{
	struct rf_packet reversed = *pkt;

	reversed.src = pkt->dst;
	reversed.dst = pkt->src;
	return reversed;
}

/* This quick test rejects most other traffic, which saves the cost of rf_packet_parse(). */
static __always_inline bool rf_packet_may_be_roce(u16 ethertype, const u8 *ip, u32 captured)
{
	u32 udp = RF_IPV6_LEN, protocol = 6;

	if (ethertype == RF_ETH_IPV4) {
		udp = captured ? (ip[0] & 0xf) * 4 : 0;
		protocol = 9;
	} else if (ethertype != RF_ETH_IPV6) {
		return ethertype == RF_ETH_ROCE_V1 || ethertype == RF_ETH_VLAN ||
		       ethertype == RF_ETH_QINQ;
	}
	return captured < max(udp, protocol) + RF_UDP_LEN ||
	       (ip[protocol] == IPPROTO_UDP && rf_be16(ip + udp + 2) == RF_ROCE_PORT);
}

bool rf_packet_parse(struct rf_packet *pkt, u16 ethertype, const u8 *data, u32 captured, u32 len);
bool rf_packet_parse_infiniband(struct rf_packet *pkt, const u8 *lrh, u32 captured, u32 len);
u32 rf_opcode_kinds(u8 opcode);
bool rf_opcode_needs_recv(u8 opcode);

enum rf_damage {
	RF_DAMAGE_ICRC,
	RF_DAMAGE_PAYLOAD,
	RF_DAMAGE_UDP_CSUM,
	RF_DAMAGE_IP_CSUM,
	RF_DAMAGE_ETHERTYPE,	/* This changes the two bytes before the IP header. */
	RF_DAMAGE_QPN,
	RF_DAMAGE_PKEY,
};

/* These are in forge.c. @ip points to the whole packet, from its IP header on. */
u32 rf_packet_icrc(const struct rf_packet *pkt, const u8 *ip);
bool rf_packet_icrc_is_valid(const struct rf_packet *pkt, const u8 *ip);
bool rf_packet_is_intact(const struct rf_packet *pkt, const u8 *ip);
void rf_packet_set_icrc(const struct rf_packet *pkt, u8 *ip);
void rf_packet_set_psn(struct rf_packet *pkt, u8 *ip, u32 psn);
void rf_packet_resume_read(struct rf_packet *pkt, u8 *ip, u32 packets, u32 mtu);
void rf_packet_set_id(const struct rf_packet *pkt, u8 *ip, u16 id);
void rf_packet_set_ce(struct rf_packet *pkt, u8 *ip);
void rf_packet_damage(const struct rf_packet *pkt, u8 *ip, enum rf_damage damage, u32 random);
u32 rf_packet_forge_response(u8 *ip, const struct rf_packet *request, u32 qpn, u8 opcode,
			     u8 syndrome, u32 msn);
u32 rf_packet_forge_cnp(u8 *ip, const struct rf_packet *cause, u32 qpn);

static inline u32 rf_packet_forge_nak(u8 *ip, const struct rf_packet *request, u32 qpn, u8 syndrome,
				      u32 msn)
{
	return rf_packet_forge_response(ip, request, qpn, RF_OPCODE_ACK, syndrome, msn);
}

#endif
