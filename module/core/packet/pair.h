/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This file learns connections from their packets. A BTH names only the destination QP, so an end
 * is identified by what it sends to: the two addresses and the destination QPN of its packets. Its
 * own QPN is known once it is paired with its remote end. The caller keeps the table of ends, and
 * does this for each packet:
 *
 *  1. Find or create the end for rf_end_key_of_sender(). Replace it if rf_end_is_reused().
 *  2. If the packet is a response and that end is unpaired, call rf_pairing_score() for each
 *     unpaired end that has the two addresses reversed. If rf_pairing_best() then returns an end,
 *     call rf_ends_pair(). Otherwise call rf_pairing_note_ambiguous() for each candidate.
 *  3. Call rf_end_sent(), and when the packet arrives, rf_end_delivered().
 *
 * For a CM REQ, create the end for rf_end_key_of_cm() and call rf_end_set_cm(). For a REP, look
 * for an unpaired end for which rf_end_match_cm_reply() is true. If there is one, create the other
 * end in the same way, and pair the two.
 *
 * Some responses can never be paired, and step 2 visits every candidate for each of them. A caller
 * may therefore remember a failure: see struct rf_pair_miss.
 */
#ifndef RF_CORE_PACKET_PAIR_H
#define RF_CORE_PACKET_PAIR_H

#include "cm.h"
#include "retx.h"

/* The key has no padding, so it can be hashed and compared as bytes. */
struct rf_end_key {
	struct rf_addr local;
	struct rf_addr peer;	/* It is zero for a datagram QP. */
	u32 qpn;		/* It is the peer's, unless @own_qpn. */
	u16 type;		/* See enum rdmafault_qp_type. */
	u16 own_qpn;		/* It is true for a datagram QP and for a UC receiver. */
};

struct rf_end {
	struct rf_end_key key;
	struct rf_end *remote;		/* It is NULL until the end is paired. */
	struct rf_retx_tracker *retx;
	/* While this end is unpaired, this counts what the remote end receives from it. */
	struct rf_retx_tracker unpaired_rx;
	struct rf_cm_message cm;	/* If @has_cm, this message named the peer's QP. */
	/* If set, this counts the changes to candidates that void an rf_pair_miss. */
	atomic64_t *changes;
	u32 watched_psn;		/* If @watched, sending this PSN is such a change. */
	u16 src_port;
	bool has_cm;
	bool watched;
};

/* For each response, the caller sets the first two fields and zeroes the rest. */
struct rf_pairing {
	const struct rf_packet *response;
	/* Packets have been tracked for a round trip, so @response's request was probably seen. */
	bool settled;
	u8 score;
	struct rf_end *best;
	const struct rf_end *tied;	/* This end has the same score as @best. */
	const struct rf_end *contested;	/* The ports point to this end, whose PSNs do not fit. */
};

#define RF_NO_RIVAL U32_MAX

/*
 * A miss records why a response could not be paired, so that the responder's next ones need not
 * visit every candidate. It never changes or delays a result.
 *
 * Only a candidate with a higher score can end a doubt: those with the same score add to it, and
 * the others do not count. A miss covers the PSNs that no such candidate fits, nor any that would
 * have to be noted as ambiguous. Those candidates are watched, and void the miss before they fit.
 * For a response that a miss covers, it is therefore enough to score any few candidates that leave
 * a doubt at the same score, such as those that did so last time.
 */
struct rf_pair_miss {
	u64 changes;		/* This was the count of changes before the candidates were seen. */
	u32 psn;
	u32 span;		/* It covers this many PSNs from @psn. A zeroed miss covers none. */
	u32 rivals[2];		/* The ends that left the doubt have these QPNs in their keys. */
	u16 src_port;
	u8 score;
};

void rf_end_key_of_sender(struct rf_end_key *key, const struct rf_packet *pkt);
void rf_end_key_of_receiver(struct rf_end_key *key, const struct rf_packet *pkt);
void rf_end_key_of_cm(struct rf_end_key *key, const struct rf_packet *pkt,
		      const struct rf_cm_message *cm);

void rf_end_init(struct rf_end *end, const struct rf_end_key *key, struct rf_retx_tracker *retx);
void rf_end_set_cm(struct rf_end *end, const struct rf_cm_message *cm);
bool rf_end_match_cm_reply(const struct rf_end *end, struct rf_cm_message *reply);
bool rf_end_is_reused(const struct rf_end *end, const struct rf_packet *pkt);

void rf_pairing_score(struct rf_pairing *pairing, struct rf_end *candidate);
struct rf_end *rf_pairing_best(const struct rf_pairing *pairing);
void rf_pairing_note_ambiguous(struct rf_pairing *pairing, struct rf_end *candidate);
void rf_ends_pair(struct rf_end *requester, struct rf_end *responder,
		  const struct rf_packet *response);

void rf_pair_miss_init(struct rf_pair_miss *miss, const struct rf_pairing *pairing, u64 changes);
void rf_pair_miss_watch(struct rf_pair_miss *miss, const struct rf_packet *response,
			struct rf_end *candidate);
bool rf_pair_miss_covers(const struct rf_pair_miss *miss, const struct rf_packet *response,
			 u64 changes);
bool rf_pair_miss_repeats(struct rf_pair_miss *miss, const struct rf_pairing *pairing);

bool rf_end_sent(struct rf_end *end, const struct rf_packet *pkt, u64 now,
		 struct rf_episode *episode);
u64 rf_end_delivered(struct rf_end *sender, const struct rf_packet *pkt, u64 now);

/* Return: the end's own QPN, or 0 if that is not known. */
static inline u32 rf_end_qpn(const struct rf_end *end)
{
	if (end->key.own_qpn)
		return end->key.qpn;
	return end->remote ? end->remote->key.qpn : 0;
}

#endif
