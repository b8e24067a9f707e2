/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Connections, learned from their packets. A BTH names only the destination QP,
 * so an end is known by what it sends to: its packets' two addresses and their
 * destination QP. Its own number is known once it has a mate. The caller keeps
 * the table of ends, and for each packet:
 *
 *  1. finds or makes the end for rf_end_key_of_sender(), anew if rf_end_is_reused();
 *  2. if the packet is a response and that end has no mate, gives rf_pairing_offer()
 *     each unpaired end with the two addresses the other way round, and then calls
 *     rf_ends_pair() with rf_pairing_choice(), or without one rf_pairing_doubt() for each;
 *  3. calls rf_end_sent(), and when the packet arrives, rf_end_delivered().
 *
 * A CM REQ makes the end for rf_end_key_of_cm(), and calls rf_end_announce(). A REP
 * does the same for the other end, if it finds an unpaired one for which
 * rf_end_is_answered_by() holds, and pairs them.
 */
#ifndef RF_CORE_PACKET_PAIR_H
#define RF_CORE_PACKET_PAIR_H

#include "cm.h"
#include "retx.h"

/* Has no padding, so it can be hashed and compared as bytes. */
struct rf_end_key {
	struct rf_addr local;
	struct rf_addr peer;	/* zero for a datagram QP */
	u32 qpn;		/* the peer's, unless @own_qpn */
	u16 type;		/* enum rdmafault_qp_type */
	u16 own_qpn;		/* a datagram QP, or a UC receiver */
};

struct rf_end {
	struct rf_end_key key;
	struct rf_end *mate;
	struct rf_retx_tracker *retx;
	struct rf_retx_tracker unclaimed;	/* what it has delivered while it had no mate */
	struct rf_cm_message cm;	/* the one that named its peer, if @announced */
	u16 src_port;
	bool announced;
};

/* Zeroed but for the first two, before each response. */
struct rf_pairing {
	const struct rf_packet *response;
	/* We have watched for a round trip, so we saw whatever request it answers. */
	bool settled;
	bool tied;
	u8 fit;
	struct rf_end *best;
};

void rf_end_key_of_sender(struct rf_end_key *key, const struct rf_packet *pkt);
void rf_end_key_of_receiver(struct rf_end_key *key, const struct rf_packet *pkt);
void rf_end_key_of_cm(struct rf_end_key *key, const struct rf_packet *pkt,
		      const struct rf_cm_message *cm);

void rf_end_init(struct rf_end *end, const struct rf_end_key *key, struct rf_retx_tracker *retx);
void rf_end_announce(struct rf_end *end, const struct rf_cm_message *cm);
bool rf_end_is_answered_by(const struct rf_end *end, struct rf_cm_message *reply);
bool rf_end_is_reused(const struct rf_end *end, const struct rf_packet *pkt);

void rf_pairing_offer(struct rf_pairing *pairing, struct rf_end *candidate);
struct rf_end *rf_pairing_choice(const struct rf_pairing *pairing);
void rf_pairing_doubt(struct rf_pairing *pairing, struct rf_end *candidate);
void rf_ends_pair(struct rf_end *requester, struct rf_end *responder,
		  const struct rf_packet *response);

bool rf_end_sent(struct rf_end *end, const struct rf_packet *pkt, u64 now,
		 struct rf_episode *episode);
u64 rf_end_delivered(struct rf_end *sender, const struct rf_packet *pkt, u64 now);

/* Return: 0 if it is not known. */
static inline u32 rf_end_qpn(const struct rf_end *end)
{
	if (end->key.own_qpn)
		return end->key.qpn;
	return end->mate ? end->mate->key.qpn : 0;
}

#endif
