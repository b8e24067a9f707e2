// SPDX-License-Identifier: GPL-2.0
/*
 * The input is frames, each behind a byte of length and a byte that says how much
 * of it was captured. Each goes the way of a packet in line: it is parsed, paired,
 * counted, damaged and answered.
 */
#include <assert.h>
#include <stdlib.h>

#include "core/packet/pair.h"
#include "core/packet/psn.h"

#define ETHERTYPE_LEN 2
#define ETHERTYPE_INFINIBAND 0

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

struct connection {
	struct rf_retx_tracker meters[2];
	struct rf_psn_state streams[2];
	struct rf_end ends[2];
	u64 now;
};

static void follow(struct connection *c, const struct rf_packet *pkt)
{
	int side = pkt->dest_qpn & 1, requester = side ^ !!(pkt->flags & RF_PKT_RESPONSE);
	struct rf_pairing pairing = { .response = pkt, .settled = true };
	struct rf_end *end = &c->ends[side];
	struct rf_episode episode;

	rf_end_is_reused(end, pkt);
	if (pkt->flags & RF_PKT_RESPONSE && !end->remote) {
		rf_pairing_score(&pairing, &c->ends[!side]);
		rf_pairing_note_ambiguous(&pairing, &c->ends[!side]);
		if (rf_pairing_best(&pairing))
			rf_ends_pair(&c->ends[!side], end, pkt);
	}
	c->now += NSEC_PER_MSEC;
	if (rf_end_sent(end, pkt, c->now, &episode))
		assert(episode.cause < __RDMAFAULT_CAUSE_COUNT);
	assert(rf_psn_track(&c->streams[requester], pkt, c->meters[requester].mtu));
	rf_end_delivered(end, pkt, c->now);
}

static void answer(const struct rf_packet *pkt, u16 ethertype)
{
	struct rf_packet reply;
	u8 ip[RF_FORGED_MAX];
	u32 len = rf_packet_forge_nak(ip, pkt, 17, RF_SYNDROME_NAK, 0);

	assert(rf_packet_parse(&reply, ethertype, ip, len, len) && reply.psn == pkt->psn);
	assert(rf_packet_icrc_is_valid(&reply, ip));
	len = rf_packet_forge_cnp(ip, pkt, 17);
	assert(rf_packet_parse(&reply, ethertype, ip, len, len) && reply.kinds == RF_KIND(CNP));
}

static void change(struct rf_packet *pkt, u8 *ip)
{
	struct rf_cm_message cm;

	if (pkt->kinds & RF_KINDS_CM && pkt->payload_len >= RF_CM_LEN)
		rf_cm_parse(&cm, pkt, ip + pkt->payload_offset);
	rf_packet_set_psn(pkt, ip, rf_psn_add(pkt->psn, 1));
	if (pkt->flags & RF_PKT_UDP) {
		rf_packet_set_ce(pkt, ip);
		rf_packet_damage(pkt, ip, RF_DAMAGE_UDP_CSUM, 0);
	}
	assert(rf_packet_icrc_is_valid(pkt, ip));
	rf_packet_damage(pkt, ip, pkt->payload_len ? RF_DAMAGE_PAYLOAD : RF_DAMAGE_ICRC, pkt->psn);
	assert(!rf_packet_icrc_is_valid(pkt, ip));
}

/* In a buffer of the captured length, for ASan to watch. */
static void take_frame(struct connection *c, const u8 *frame, u32 captured, u32 len)
{
	u8 *data = memcpy(malloc(captured), frame + ETHERTYPE_LEN, captured);
	u16 ethertype = rf_be16(frame);
	struct rf_packet pkt;

	if (ethertype == ETHERTYPE_INFINIBAND ? rf_packet_parse_infiniband(&pkt, data, captured, len) :
						rf_packet_parse(&pkt, ethertype, data, captured, len)) {
		assert(pkt.ip_offset + pkt.ip_len <= len);
		assert((u32)pkt.payload_offset + pkt.payload_len + RF_ICRC_LEN <= pkt.ip_len);
		follow(c, &pkt);
		if (ethertype != ETHERTYPE_INFINIBAND && !pkt.ip_offset)
			answer(&pkt, ethertype);
		if (captured == len)
			change(&pkt, data + pkt.ip_offset);
	}
	free(data);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct connection c = {};
	int side;

	for (side = 0; side < 2; side++)
		rf_end_init(&c.ends[side], &(struct rf_end_key){ .qpn = side }, &c.meters[side]);
	while (size >= 2 + ETHERTYPE_LEN && size >= 2U + ETHERTYPE_LEN + data[0]) {
		take_frame(&c, data + 2, min(data[0], data[1]), data[0]);
		size -= 2 + ETHERTYPE_LEN + data[0];
		data += 2 + ETHERTYPE_LEN + data[0];
	}
	return 0;
}
