/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reading a packet whose headers are predicted. Only RC packets of RoCEv2 are, with no IPv4 options
 * and no VLAN tag in the frame. For these, the result is that of rf_packet_parse().
 */
#ifndef RF_CORE_PREDICT_HEADER_H
#define RF_CORE_PREDICT_HEADER_H

#include "core/packet/packet.h"

#define RF_HEADER_HASH_BITS 13

/* These are the raw bytes of the headers that all packets from one QP to another have in common. */
struct rf_header_key {
	u32 qpn;
	u32 ports;
	u32 v6_start;		/* These two have the version and the traffic class. */
	u16 v4_start;
	u16 v6_protocol;	/* These two have the TTL too, and the second the fragment bits. */
	u32 v4_protocol;
	u64 addrs[4];		/* IPv4 uses only the first. */
};

/* Each shape of packet has its own copy of the fast path, which lacks the other shapes' steps. */
enum rf_shape { RF_PLAIN_REQUEST, RF_DATA_REQUEST, RF_PLAIN_ACK, RF_DATA_RESPONSE };

/* The packet has @len bytes from @ip on, of which @captured may be read. */
struct rf_raw_packet {
	const u8 *ip;
	u32 captured;
	u32 len;
	bool ipv4;
};

/* Loads bytes that may not be aligned, and does not swap them. */
#define rf_raw(type, bytes) ({ type __word; memcpy(&__word, bytes, sizeof(type)); __word; })

static __always_inline u32 rf_raw_bth_offset(const struct rf_raw_packet *raw)
{
	return (raw->ipv4 ? RF_IPV4_LEN : RF_IPV6_LEN) + RF_UDP_LEN;
}

/* The other functions need this. Even with no AETH, a packet has that many bytes of ICRC. */
static __always_inline bool rf_raw_may_be_predicted(const struct rf_raw_packet *raw)
{
	const u8 *udp = raw->ip + rf_raw_bth_offset(raw) - RF_UDP_LEN;

	return raw->captured >= rf_raw_bth_offset(raw) + RF_BTH_LEN + RF_AETH_LEN &&
	       raw->ip[raw->ipv4 ? 9 : 6] == IPPROTO_UDP && rf_be16(udp + 2) == RF_ROCE_PORT;
}

/* A host numbers its QPs in a row, so those of one destination do not collide. */
static __always_inline u32 rf_raw_hash(const struct rf_raw_packet *raw)
{
	u32 host = rf_raw(u32, raw->ip + (raw->ipv4 ? RF_IPV4_LEN : RF_IPV6_LEN) - sizeof(u32));
	u32 qpn = rf_be32(raw->ip + rf_raw_bth_offset(raw) + 4);

	host = host * 0x61c88647U >> (32 - RF_HEADER_HASH_BITS);
	return (host + qpn) % BIT(RF_HEADER_HASH_BITS);
}

static inline struct rf_header_key rf_raw_key(const struct rf_raw_packet *raw)
{
	const u8 *ip = raw->ip, *bth = ip + rf_raw_bth_offset(raw);
	struct rf_header_key key = {
		.qpn = rf_raw(u32, bth + 4),
		.ports = rf_raw(u32, bth - RF_UDP_LEN),
	};

	if (raw->ipv4) {
		key.v4_start = rf_raw(u16, ip);
		key.v4_protocol = rf_raw(u32, ip + 6);
		key.addrs[0] = rf_raw(u64, ip + 12);
	} else {
		key.v6_start = rf_raw(u32, ip);
		key.v6_protocol = rf_raw(u16, ip + 6);
		memcpy(key.addrs, ip + 8, sizeof(key.addrs));
	}
	return key;
}

/* The packet's protocol is UDP, so it cannot fit the zeros that a key has for the other version. */
static __always_inline bool rf_raw_has_key(const struct rf_raw_packet *raw,
					   const struct rf_header_key *key)
{
	const u8 *ip = raw->ip, *bth = ip + rf_raw_bth_offset(raw);

	if (rf_raw(u32, bth + 4) != key->qpn || rf_raw(u32, bth - RF_UDP_LEN) != key->ports)
		return false;
	if (raw->ipv4)
		return rf_raw(u16, ip) == key->v4_start &&
		       rf_raw(u32, ip + 6) == key->v4_protocol &&
		       rf_raw(u64, ip + 12) == key->addrs[0];
	return rf_raw(u32, ip) == key->v6_start && rf_raw(u16, ip + 6) == key->v6_protocol &&
	       rf_raw(u64, ip + 8) == key->addrs[0] && rf_raw(u64, ip + 16) == key->addrs[1] &&
	       rf_raw(u64, ip + 24) == key->addrs[2] && rf_raw(u64, ip + 32) == key->addrs[3];
}

static __always_inline u8 rf_raw_opcode(const struct rf_raw_packet *raw)
{
	return raw->ip[rf_raw_bth_offset(raw)];
}

static __always_inline enum rf_shape rf_opcode_shape(u8 opcode)
{
	if (opcode == RF_OPCODE_ACK)
		return RF_PLAIN_ACK;
	if (!(rf_operations[opcode].flags & (RF_PKT_RESPONSE | RF_PKT_AWAITS_DATA)))
		return RF_PLAIN_REQUEST;
	return rf_operations[opcode].flags & RF_PKT_RESPONSE ? RF_DATA_RESPONSE : RF_DATA_REQUEST;
}

static __always_inline bool rf_shape_is_request(enum rf_shape shape)
{
	return shape == RF_PLAIN_REQUEST || shape == RF_DATA_REQUEST;
}

/* Return: the opcode's row, with masks that tell the compiler what the packet cannot be. */
static __always_inline struct rf_opcode_info rf_shape_info(enum rf_shape shape, u8 opcode)
{
	struct rf_opcode_info info = rf_operations[opcode];

	if (shape == RF_PLAIN_ACK)
		return (struct rf_opcode_info){
			RF_KIND(ACK), RF_PKT_LAST | RF_PKT_AETH, RF_AETH_LEN
		};
	if (shape == RF_DATA_RESPONSE) {
		info.kinds &= RF_KIND(READ_RESP) | RF_KIND(ATOMIC_ACK);
	} else {
		info.kinds &= RF_KINDS_REQUEST;
		info.flags &= RF_PKT_PARTS;
		if (shape == RF_DATA_REQUEST)
			info.flags = RF_PKT_FIRST | RF_PKT_LAST | RF_PKT_AWAITS_DATA;
	}
	return info;
}

static __always_inline bool rf_raw_has_len(const struct rf_raw_packet *raw, u32 ip_len)
{
	u32 udp = rf_raw_bth_offset(raw) - RF_UDP_LEN;

	return rf_be16(raw->ip + udp + 4) == ip_len - udp && ip_len <= raw->len &&
	       (raw->ipv4 ? rf_be16(raw->ip + 2) == ip_len : rf_be16(raw->ip + 4) == ip_len - udp);
}

/*
 * Sets only what the trackers need of @pkt. The packet has a valid key, and an opcode of @shape.
 * Return: false if it is malformed, or is a NAK.
 */
static __always_inline bool rf_raw_parse(const struct rf_raw_packet *raw, enum rf_shape shape,
					 struct rf_packet *pkt)
{
	struct rf_opcode_info info = rf_shape_info(shape, rf_raw_opcode(raw));
	u32 offset = rf_raw_bth_offset(raw), headers = offset + RF_BTH_LEN;
	const u8 *ip = raw->ip, *bth = ip + offset, *next = ip + headers;

	/* A plain ACK has only one length. */
	pkt->ip_len = shape == RF_PLAIN_ACK ? headers + RF_AETH_LEN + RF_ICRC_LEN :
					      offset - RF_UDP_LEN + rf_be16(bth - 4);
	if (unlikely(!rf_raw_has_len(raw, pkt->ip_len)))
		return false;
	if (unlikely(pkt->ip_len < headers + info.header_len + rf_bth_trailer_len(bth)))
		return false;

	pkt->kinds = info.kinds;
	pkt->flags = info.flags;
	if (rf_shape_is_request(shape) && bth[8] & RF_BTH_ACK_REQUEST)
		pkt->flags |= RF_PKT_ACK_REQUESTED;
	pkt->psn = rf_be24_in(bth + 8);
	pkt->traffic_class = 0;
	pkt->syndrome = 0;
	pkt->read_len = 0;
	pkt->msn = 0;
	if (shape == RF_DATA_REQUEST && rf_raw_opcode(raw) == RF_OPCODE_READ) {
		if (unlikely(raw->captured < headers + RF_RETH_LEN))
			return false;
		pkt->read_len = rf_be32(next + 12);
	} else if (info.flags & RF_PKT_AETH) {
		if (unlikely(next[0] & RF_SYNDROME_NAK))
			return false;
		pkt->msn = rf_be24_in(next);
	}
	return true;
}

#endif
