/* SPDX-License-Identifier: GPL-2.0 */
/* What a packet and its requester's PSN state tell the rules. The plane adds the rest. */
#ifndef RF_CORE_RULE_PACKET_ITEM_H
#define RF_CORE_RULE_PACKET_ITEM_H

#include "core/packet/psn.h"
#include "item.h"

/* @psns is NULL for a response whose requester is not known. */
static inline struct rf_item rf_packet_item(const struct rf_packet *pkt, enum rdmafault_dir dir,
					    const struct rf_psn_state *psns, u32 round)
{
	return (struct rf_item){
		.packet = pkt,
		.dir = dir,
		.kinds = pkt->kinds,
		.len = pkt->payload_len,
		.round = round,
		.relative_psn = psns ? (pkt->psn - psns->first) & RF_PSN_MASK : U32_MAX,
	};
}

static inline u32 rf_packet_item_flags(const struct rf_item *item, const struct rf_psn_state *psns,
				       bool has_responder)
{
	const struct rf_packet *pkt = item->packet;
	u32 flags = (pkt->payload_len ? RF_HAS_PAYLOAD : 0) |
		    (pkt->flags & RF_PKT_UDP ? RF_HAS_UDP : 0) |
		    (pkt->flags & RF_PKT_IPV4 ? RF_HAS_IPV4 : 0);

	if (!(pkt->flags & RF_PKT_REQUEST))
		return flags | (item->round == 1 ? RF_HAS_NEW_PSN : 0);
	/* A NAK can be forged only for the request that a working responder expects next. */
	if (has_responder && rf_psn_in_sequence(psns, pkt))
		flags |= RF_HAS_EXPECTED_PSN |
			 (pkt->flags & RF_PKT_NEEDS_RECV ? RF_CONSUMES_RECV : 0);
	/* A request that was first sent before the flow was tracked does not count as new. */
	if (item->round == 1 && rf_psn_unanswered(psns, pkt))
		flags |= RF_HAS_NEW_PSN;
	return flags;
}

#endif
