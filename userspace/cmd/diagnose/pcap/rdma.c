// SPDX-License-Identifier: GPL-2.0
/* This file gets as much as it can from an RDMA packet, which a capture may hold only in part. */
#include "decode.h"

#define IPV4_ID_OFFSET 4
#define IPV4_TTL_OFFSET 8
#define IPV6_HOP_LIMIT_OFFSET 7
#define MAD_HEADER_LEN 24
#define MAD_CLASS_OFFSET 1
#define MAD_CLASS_CM 0x07

/*
 * DC takes the opcodes of RD, which no current NIC implements. Its BTH has 8 more bytes, whose
 * layout is not published, and the AETH of an ACK follows them. Wireshark reads DC the same way.
 */
#define DC_OPCODE_FIRST 0x40
#define DC_OPCODE_ACK (DC_OPCODE_FIRST + RF_OPCODE_ACK)
#define DC_OPCODE_CONNECT 0x55
#define DC_BTH_EXTRA 8

static bool parse(struct rf_packet *pkt, u16 type, struct bytes bytes)
{
	if (type == NATIVE_INFINIBAND)
		return rf_packet_parse_infiniband(pkt, bytes.data, bytes.captured, bytes.len);
	return rf_packet_parse(pkt, type, bytes.data, bytes.captured, bytes.len);
}

/* The headers that were not captured are read as zeros. */
static bool parse_padded(struct rf_packet *pkt, u16 type, struct bytes bytes)
{
	u8 padded[RF_HEADERS_MAX] = {};

	memcpy(padded, bytes.data, min(bytes.captured, sizeof(padded)));
	return parse(pkt, type, (struct bytes){ padded, sizeof(padded), bytes.len });
}

static u32 bth_end(const struct rf_packet *pkt)
{
	return pkt->ip_offset + pkt->bth_offset + RF_BTH_LEN;
}

/* A short snap length may cut the headers after the BTH. Most of them are not needed. */
static bool parse_truncated(struct frame *frame, u16 type, struct bytes bytes)
{
	struct rf_packet *pkt = &frame->pkt;

	if (bytes.captured >= min(bytes.len, RF_HEADERS_MAX) || !parse_padded(pkt, type, bytes) ||
	    bytes.captured < bth_end(pkt))
		return false;
	frame->headers_cut = pkt->kinds & RF_KIND(READ) ||
			     (pkt->opcode == RF_OPCODE_ACK && bytes.captured == bth_end(pkt));
	pkt->read_len = 0;
	return true;
}

/* @pkt has been rejected by the parser, and holds only the fields that were read until then. */
static bool has_rdma_header(const struct rf_packet *pkt, u16 type, struct bytes bytes)
{
	u32 bth = pkt->ip_offset + pkt->bth_offset;

	if (!(pkt->flags & RF_PKT_UDP))
		return type == NATIVE_INFINIBAND || type == RF_ETH_ROCE_V1;
	return bytes.captured >= bth - 4 && rf_be16(bytes.data + bth - 6) == RF_ROCE_PORT;
}

/* @ip starts at the IP header, which it holds in full. */
static void read_ip_fields(struct frame *frame, struct bytes ip)
{
	if (frame->pkt.flags & RF_PKT_IPV4) {
		frame->ip_id = rf_be16(ip.data + IPV4_ID_OFFSET);
		frame->hop_limit = ip.data[IPV4_TTL_OFFSET];
	} else if (!(frame->pkt.flags & RF_PKT_LOCAL_ROUTE)) {
		frame->hop_limit = ip.data[IPV6_HOP_LIMIT_OFFSET];
	}
}

static void find_cm_mad(struct frame *frame, struct bytes ip)
{
	const struct rf_packet *pkt = &frame->pkt;

	if (!(pkt->flags & RF_PKT_DATAGRAM) || pkt->dest_qpn != GSI_QPN ||
	    !skip(&ip, pkt->payload_offset))
		return;
	trim(&ip, min(pkt->payload_len, MAD_LEN));
	if (ip.captured >= MAD_HEADER_LEN && ip.data[MAD_CLASS_OFFSET] == MAD_CLASS_CM) {
		frame->cm = ip.data;
		frame->cm_len = ip.captured;
	}
}

static void check_icrc(struct frame *frame, const u8 *ip)
{
	u32 stored = __builtin_bswap32(rf_be32(ip + frame->pkt.ip_len - RF_ICRC_LEN));

	frame->icrc_checked = true;
	frame->icrc_error = stored ^ rf_packet_icrc(&frame->pkt, ip);
	frame->icrc_bad = frame->icrc_error;
}

/* The parser is shown the RC packet that is most like this one: an ACK, or else a bare SEND. */
static bool parse_dc(struct frame *frame, u16 type, struct bytes bytes)
{
	struct rf_packet *pkt = &frame->pkt;
	u32 end = bth_end(pkt), kinds;
	u8 as_rc[RF_HEADERS_MAX] = {};
	u8 opcode;

	if (end + RF_AETH_LEN > sizeof(as_rc) || bytes.captured < end)
		return false;
	opcode = bytes.data[end - RF_BTH_LEN];
	if (opcode < DC_OPCODE_FIRST || opcode > DC_OPCODE_CONNECT)
		return false;
	memcpy(as_rc, bytes.data, end);
	as_rc[end - RF_BTH_LEN] = opcode == DC_OPCODE_ACK ? RF_OPCODE_ACK : 0;
	if (bytes.captured > end + DC_BTH_EXTRA)
		as_rc[end] = bytes.data[end + DC_BTH_EXTRA];
	else
		frame->headers_cut = opcode == DC_OPCODE_ACK;
	if (!parse(pkt, type, (struct bytes){ as_rc, sizeof(as_rc), bytes.len }))
		return false;
	kinds = rf_opcode_kinds(opcode - DC_OPCODE_FIRST);
	pkt->opcode = opcode;
	if (opcode != DC_OPCODE_ACK)
		pkt->kinds = kinds;
	pkt->flags &= RF_PKT_UDP | RF_PKT_IPV4 | RF_PKT_LOCAL_ROUTE;
	pkt->flags |= kinds & RF_KINDS_RESPONSE ? RF_PKT_RESPONSE : RF_PKT_REQUEST;
	return true;
}

/* The parser has rejected the packet. It may have been cut, or be of another transport. */
static enum frame_kind parse_leniently(struct frame *frame, u16 type, struct bytes bytes)
{
	struct rf_packet *pkt = &frame->pkt;
	u32 len = pkt->ip_offset + pkt->ip_len;

	frame->cut_by_mirror = len > bytes.len;
	bytes.len = max(bytes.len, len);
	if (bytes.captured < min(bytes.len, bth_end(pkt)))
		return FRAME_TRUNCATED;
	if (parse_dc(frame, type, bytes))
		return FRAME_DC;
	return parse(pkt, type, bytes) || parse_truncated(frame, type, bytes) ? FRAME_RDMA :
										FRAME_UNREADABLE;
}

/* This returns false if the packet is not RDMA. */
bool decode_rdma(struct frame *frame, u16 type, struct bytes bytes)
{
	struct rf_packet *pkt = &frame->pkt;

	/* A damaged file may claim to have captured more than was on the wire. */
	trim(&bytes, bytes.len);
	if (parse(pkt, type, bytes))
		frame->kind = FRAME_RDMA;
	else if (has_rdma_header(pkt, type, bytes))
		frame->kind = parse_leniently(frame, type, bytes);
	else
		return false;
	if (frame->kind != FRAME_RDMA && frame->kind != FRAME_DC)
		return true;
	frame->infiniband = type == NATIVE_INFINIBAND;
	skip(&bytes, pkt->ip_offset);
	read_ip_fields(frame, bytes);
	find_cm_mad(frame, bytes);
	if (frame->kind == FRAME_RDMA && bytes.captured >= pkt->ip_len)
		check_icrc(frame, bytes.data);
	return true;
}

/* This returns false unless the quote in an ICMP error is RoCEv2, and holds the UDP header. */
bool decode_quote(struct frame *frame, u16 type, struct bytes quote)
{
	struct rf_packet *pkt = &frame->pkt;

	quote.len = U32_MAX;
	frame->icmp.has_bth = parse_padded(pkt, type, quote) && quote.captured >= bth_end(pkt);
	if (!has_rdma_header(pkt, type, quote) || quote.captured < pkt->bth_offset)
		return false;
	if (!frame->icmp.has_bth)
		*pkt = (struct rf_packet){
			.src = pkt->src, .dst = pkt->dst, .ip_len = pkt->ip_len,
			.flags = pkt->flags & (RF_PKT_UDP | RF_PKT_IPV4),
			.src_port = pkt->src_port, .traffic_class = pkt->traffic_class,
		};
	read_ip_fields(frame, quote);
	find_cm_mad(frame, quote);
	return true;
}
