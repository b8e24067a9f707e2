/* SPDX-License-Identifier: GPL-2.0 */
/* This layer reads capture files and decodes their frames. It knows nothing of connections. */
#ifndef RF_CMD_DIAGNOSE_FRAME_H
#define RF_CMD_DIAGNOSE_FRAME_H

#include <linux/if_ether.h>

#include "cmd/diagnose/report/report.h"
#include "core/packet/cm.h"
#include "core/packet/pfc.h"

/* Timestamps from different queues of a NIC are out of order by less than this. */
#define CLOCK_STEP_NS (10 * NSEC_PER_MSEC)
/* This is longer than any ACK timeout in practical use. */
#define IDLE_NS (20 * NSEC_PER_SEC)
#define MAD_LEN 256
#define GSI_QPN 1
#define VLAN_ID_MASK 0xfff
#define NO_VLAN (VLAN_ID_MASK + 1)
/* These are multipliers for hashing. */
#define GOLDEN_RATIO 0x61c88647U
#define GOLDEN_RATIO_64 0x61c8864680b583ebULL

enum frame_kind {
	FRAME_OTHER,
	FRAME_RDMA,
	FRAME_PAUSE,
	FRAME_ICMP,		/* The frame is an ICMP error that quotes a RoCEv2 packet. */
	FRAME_DC,		/* It is of mlx5's DC transport. Only the BTH and a NAK are read. */
	FRAME_TRUNCATED,	/* The frame is RDMA, but is cut before the end of the BTH. */
	FRAME_UNREADABLE,	/* The frame is RDMA, but malformed or of an unknown transport. */
	FRAME_KINDS
};

struct pause {
	u8 mac[6];
	u8 priorities;		/* No bit is set if the whole link is paused. */
	u16 quanta;		/* The value 0 ends a pause. */
	bool whole_link;	/* This is a link-level frame (IEEE 802.3x), not PFC. */
	struct rf_pfc_frame pfc;	/* A link-level frame names all priorities. */
};

/* The quote may end after the UDP header. Then the frame's packet has only addresses and a port. */
struct icmp_error {
	struct rf_addr sender;
	u32 mtu;		/* An error for too big a packet gives the next hop's MTU. */
	u8 type, code;
	bool ipv6;
	bool has_bth;
};

struct frame {
	u64 number;
	u64 time;
	enum frame_kind kind;
	union {
		struct rf_packet pkt;
		struct pause pause;
	};
	struct icmp_error icmp;	/* For FRAME_ICMP, @pkt is the packet that it quotes. */
	/*
	 * This differs between the places at which one file may have seen a packet: pcapng's
	 * interfaces, a cooked capture's interfaces and directions, and ERSPAN's sessions. In a
	 * cooked frame the low bits are twice the ifindex, plus 1 on egress.
	 */
	u32 interface;
	u32 segment;		/* This indexes the latest file that follows a silence, or is 0. */
	u32 icrc_error;		/* This is the stored ICRC XOR the computed one. */
	u16 ip_id;
	u8 src_mac[ETH_ALEN];	/* A MAC address is all zeros if the link type lacks it. */
	u8 dst_mac[ETH_ALEN];
	u8 hop_limit;		/* This is @pkt's TTL. It is 0 for InfiniBand without a GRH. */
	u8 tunnels;		/* The packet was inside this many tunnels. */
	bool cooked;
	bool infiniband;
	bool headers_cut;	/* The AETH's syndrome or the READ's length is missing. */
	bool cut_by_mirror;	/* The packet was already truncated when it reached the sniffer. */
	bool icrc_checked;
	bool icrc_bad;
	u16 cm_len;		/* This many bytes of @cm were captured. */
	const u8 *cm;		/* This CM MAD, if any, lasts until the next frame is read. */
};

/* This is what remains of a frame as its headers are removed. */
struct bytes {
	const u8 *data;
	u32 captured;
	u32 len;
};

typedef void frame_decoder(struct frame *frame, struct bytes bytes);

frame_decoder *frame_decoder_find(int link_type);

struct frame_stream *frame_stream_open(const struct capture_file *file, bool may_be_empty);
int frame_stream_link_type(const struct frame_stream *stream);
bool frame_stream_next(struct frame_stream *stream, struct frame *frame);
bool frame_stream_skip(struct frame_stream *stream, u64 *checksum);
const char *frame_stream_close(struct frame_stream *stream);

void files_group(struct report *report, char **paths, size_t count);

/* The lowest 16 bits of a fingerprint are the IPv4 ID. */
static inline u64 frame_fingerprint(const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;

	return (u64)pkt->psn << 32 | (u32)pkt->opcode << 24 | pkt->syndrome << 16 | frame->ip_id;
}

/* A mirror port, or the host's network stack, delays its copy of a packet by less than this. */
static inline u64 frame_copy_delay(const struct frame *frame)
{
	return (frame->cooked ? 2000 : 200) * NSEC_PER_USEC;
}

static inline u16 frame_vlan(const struct frame *frame)
{
	return frame->pkt.flags & RF_PKT_VLAN ? frame->pkt.vlan_tci & VLAN_ID_MASK : NO_VLAN;
}

static inline struct frame_ref frame_to_ref(const struct frame *frame)
{
	return (struct frame_ref){ frame->number, frame->time, frame->pkt.psn };
}

#endif
