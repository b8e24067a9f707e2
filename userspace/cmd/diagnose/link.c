// SPDX-License-Identifier: GPL-2.0
/* From a frame of any link type to the packet in it. */
#include <linux/if_ether.h>
#include <pcap/dlt.h>
#include <pcap/sll.h>

#include "reader.h"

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

/* No ethertype is this small. */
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

/* A short snap length may cut into the headers that follow the BTH, and most are not needed. */
static bool parse_snapped(struct frame *frame, u16 type, struct bytes bytes)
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
		frame->kind = FRAME_SNAPPED;
		return false;
	}
	frame->headers_cut = pkt->kinds & RF_KIND(READ) ||
			     (pkt->opcode == RF_OPCODE_ACK && bytes.captured == bth_end);
	pkt->read_len = 0;
	return true;
}

/* Of a packet that the parser has refused. */
static bool claims_to_be_rdma(const struct rf_packet *pkt, u16 type, struct bytes bytes)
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
		if (!claims_to_be_rdma(pkt, type, bytes))
			return;
		frame->kind = bytes.captured < min(bytes.len, (u32)pkt->ip_offset +
						   pkt->bth_offset + RF_BTH_LEN) ?
			      FRAME_SNAPPED : FRAME_UNREADABLE;
		if (!parse_snapped(frame, type, bytes))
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
	const u8 *start = bytes.data;
	struct sll_header header;

	if (!skip(&bytes, sizeof(header)))
		return;
	memcpy(&header, start, sizeof(header));
	frame->cooked = true;
	frame->vantage = ntohs(header.sll_pkttype) == LINUX_SLL_OUTGOING;
	decode_by_type(frame, ntohs(header.sll_protocol), header.sll_addr, bytes);
}

static void decode_cooked_v2(struct frame *frame, struct bytes bytes)
{
	const u8 *start = bytes.data;
	struct sll2_header header;

	if (!skip(&bytes, sizeof(header)))
		return;
	memcpy(&header, start, sizeof(header));
	frame->cooked = true;
	frame->vantage = ntohl(header.sll2_if_index) << 1 |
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

	/* Seconds in 32.32 fixed point: finer than the file's own time. */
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

frame_decoder *decoder_for(int link_type)
{
	switch (link_type) {
	case DLT_EN10MB:
		return decode_ethernet;
	case DLT_LINUX_SLL:
		return decode_cooked;
	case DLT_LINUX_SLL2:
		return decode_cooked_v2;
	case DLT_RAW:
	case DLT_IPV4:
	case DLT_IPV6:
		return decode_ip;
	case DLT_ERF:
		return decode_erf;
	case DLT_INFINIBAND:
		return decode_infiniband;
	default:
		return NULL;
	}
}
