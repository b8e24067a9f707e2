// SPDX-License-Identifier: GPL-2.0
/* Each decoder removes the headers of one link type, and parses the packet inside. */
#include <linux/if_ether.h>
#include <pcap/dlt.h>
#include <pcap/sll.h>

#include "frame.h"

#define IPV4_ID_OFFSET 4
#define OPCODE_PAUSE 0x0001
#define OPCODE_PFC 0x0101

#define ERF_HEADER_LEN 16
#define ERF_TYPE_OFFSET 8
#define ERF_WIRE_LEN_OFFSET 14
#define ERF_EXTENSION_LEN 8
#define ERF_MORE 0x80
#define ERF_ETHERNET 2
#define ERF_ETHERNET_PAD 2
#define ERF_INFINIBAND 21

/* This stands in for an ethertype. No real one is this small. */
#define NATIVE_INFINIBAND 0

static bool skip(struct bytes *bytes, u32 len)
{
	if (min(bytes->captured, bytes->len) < len)
		return false;
	bytes->data += len;
	bytes->captured -= len;
	bytes->len -= len;
	return true;
}

static bool parse(struct rf_packet *pkt, u16 type, struct bytes bytes)
{
	if (type == NATIVE_INFINIBAND)
		return rf_packet_parse_infiniband(pkt, bytes.data, bytes.captured, bytes.len);
	return rf_packet_parse(pkt, type, bytes.data, bytes.captured, bytes.len);
}

/* A short snap length may cut the headers after the BTH. Most of them are not needed. */
static bool parse_truncated(struct frame *frame, u16 type, struct bytes bytes)
{
	struct rf_packet *pkt = &frame->pkt;
	u8 padded[RF_HEADERS_MAX] = {};
	u32 bth_end;

	if (bytes.captured >= min(bytes.len, sizeof(padded)))
		return false;
	memcpy(padded, bytes.data, bytes.captured);
	if (!parse(pkt, type, (struct bytes){ padded, sizeof(padded), bytes.len }))
		return false;
	bth_end = pkt->ip_offset + pkt->bth_offset + RF_BTH_LEN;
	if (bytes.captured < bth_end) {
		frame->kind = FRAME_TRUNCATED;
		return false;
	}
	frame->headers_cut = pkt->kinds & RF_KIND(READ) ||
			     (pkt->opcode == RF_OPCODE_ACK && bytes.captured == bth_end);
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

static void decode_packet(struct frame *frame, u16 type, struct bytes bytes)
{
	struct rf_packet *pkt = &frame->pkt;

	if (!parse(pkt, type, bytes)) {
		if (!has_rdma_header(pkt, type, bytes))
			return;
		frame->kind = bytes.captured < min(bytes.len, (u32)pkt->ip_offset +
						   pkt->bth_offset + RF_BTH_LEN) ?
			      FRAME_TRUNCATED : FRAME_UNREADABLE;
		if (!parse_truncated(frame, type, bytes))
			return;
	}
	frame->kind = FRAME_RDMA;
	frame->infiniband = type == NATIVE_INFINIBAND;
	skip(&bytes, pkt->ip_offset);
	if (pkt->flags & RF_PKT_IPV4)
		frame->ip_id = rf_be16(bytes.data + IPV4_ID_OFFSET);
	if (pkt->kinds & RF_KINDS_CM && pkt->payload_len >= RF_CM_LEN &&
	    bytes.captured >= (u32)pkt->payload_offset + RF_CM_LEN)
		frame->cm = bytes.data + pkt->payload_offset;
	frame->icrc_checked = bytes.captured >= pkt->ip_len;
	frame->icrc_bad = frame->icrc_checked && !rf_packet_icrc_is_valid(pkt, bytes.data);
}

static void decode_pause(struct frame *frame, const u8 *mac, struct bytes bytes)
{
	struct pause *pause = &frame->pause;
	u32 opcode = bytes.captured >= 4 ? rf_be16(bytes.data) : 0;
	size_t priority;

	*pause = (struct pause){};
	if (opcode == OPCODE_PAUSE) {
		pause->quanta = rf_be16(bytes.data + 2);
	} else if (opcode == OPCODE_PFC && bytes.captured >= 4 + 2 * PRIORITIES) {
		for (priority = 0; priority < PRIORITIES; priority++) {
			u16 quanta = rf_be16(bytes.data + 4 + 2 * priority);

			if (quanta && bytes.data[3] & BIT(priority)) {
				pause->priorities |= BIT(priority);
				pause->quanta = max(pause->quanta, quanta);
			}
		}
	} else {
		return;
	}
	memcpy(pause->mac, mac, ETH_ALEN);
	frame->kind = FRAME_PAUSE;
}

static void decode_by_type(struct frame *frame, u16 type, const u8 *mac, struct bytes bytes)
{
	if (type == ETH_P_PAUSE)
		decode_pause(frame, mac, bytes);
	else if (type >= ETH_P_802_3_MIN)
		decode_packet(frame, type, bytes);
}

static void decode_ethernet(struct frame *frame, struct bytes bytes)
{
	const struct ethhdr *header = (const void *)bytes.data;

	if (skip(&bytes, sizeof(*header)))
		decode_by_type(frame, ntohs(header->h_proto), header->h_source, bytes);
}

static void decode_cooked(struct frame *frame, struct bytes bytes)
{
	struct sll_header header;

	if (!skip(&bytes, sizeof(header)))
		return;
	memcpy(&header, bytes.data - sizeof(header), sizeof(header));
	frame->cooked = true;
	frame->interface = ntohs(header.sll_pkttype) == LINUX_SLL_OUTGOING;
	decode_by_type(frame, ntohs(header.sll_protocol), header.sll_addr, bytes);
}

static void decode_cooked_v2(struct frame *frame, struct bytes bytes)
{
	struct sll2_header header;

	if (!skip(&bytes, sizeof(header)))
		return;
	memcpy(&header, bytes.data - sizeof(header), sizeof(header));
	frame->cooked = true;
	frame->interface = ntohl(header.sll2_if_index) << 1 |
			 (header.sll2_pkttype == LINUX_SLL_OUTGOING);
	decode_by_type(frame, ntohs(header.sll2_protocol), header.sll2_addr, bytes);
}

static void decode_ip(struct frame *frame, struct bytes bytes)
{
	if (bytes.captured)
		decode_packet(frame, *bytes.data >> 4 == 6 ? RF_ETH_IPV6 : RF_ETH_IPV4, bytes);
}

static void decode_infiniband(struct frame *frame, struct bytes bytes)
{
	decode_packet(frame, NATIVE_INFINIBAND, bytes);
}

static void decode_erf(struct frame *frame, struct bytes bytes)
{
	const u8 *header = bytes.data, *more;
	u64 stamp;
	u8 type;

	if (!skip(&bytes, ERF_HEADER_LEN))
		return;
	for (more = header + ERF_TYPE_OFFSET; *more & ERF_MORE;) {
		more = bytes.data;
		if (!skip(&bytes, ERF_EXTENSION_LEN))
			return;
	}
	type = header[ERF_TYPE_OFFSET] & ~ERF_MORE;
	if (type == ERF_ETHERNET && !skip(&bytes, ERF_ETHERNET_PAD))
		return;
	bytes.len = rf_be16(header + ERF_WIRE_LEN_OFFSET);
	bytes.captured = min(bytes.captured, bytes.len);

	/* ERF's timestamp is in seconds, as 32.32 fixed point, and is finer than that of pcap. */
	memcpy(&stamp, header, sizeof(stamp));
	stamp = le64toh(stamp);
	if (stamp)
		frame->time = (stamp >> 32) * NSEC_PER_SEC +
			      ((stamp & U32_MAX) * NSEC_PER_SEC >> 32);
	if (type == ERF_ETHERNET)
		decode_ethernet(frame, bytes);
	else if (type == ERF_INFINIBAND)
		decode_infiniband(frame, bytes);
}

/* This returns NULL for a link type that cannot carry RDMA. */
frame_decoder *frame_decoder_find(int link_type)
{
	static frame_decoder *const decoders[] = {
		[DLT_EN10MB] = decode_ethernet,
		[DLT_LINUX_SLL] = decode_cooked, [DLT_LINUX_SLL2] = decode_cooked_v2,
		[DLT_RAW] = decode_ip, [DLT_IPV4] = decode_ip, [DLT_IPV6] = decode_ip,
		[DLT_ERF] = decode_erf, [DLT_INFINIBAND] = decode_infiniband,
	};

	return (size_t)link_type < ARRAY_SIZE(decoders) ? decoders[link_type] : NULL;
}
