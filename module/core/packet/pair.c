// SPDX-License-Identifier: GPL-2.0
#include "pair.h"

#define PORT_BASE 0xc000
#define PORT_BITS 0x3fff
/* No requester's window is this wide, and 97% of fresh PSNs are further off. */
#define PSN_JUMP_MAX 0x40000

/* Why a response may be for an end, the weakest reason first. */
enum fit { NOT_ITS, IN_ITS_WINDOW, SAME_PORT, PORTS_FROM_QPNS };

/* A CNP tells no type. It is taken for RC's. */
static enum rdmafault_qp_type type_of(const struct rf_packet *pkt, u32 qpn)
{
	if (pkt->flags & RF_PKT_DATAGRAM)
		return qpn == 1 ? RDMAFAULT_QPT_GSI : RDMAFAULT_QPT_UD;
	return pkt->flags & RF_PKT_RELIABLE || pkt->kinds & RF_KIND(CNP) ? RDMAFAULT_QPT_RC :
									   RDMAFAULT_QPT_UC;
}

void rf_end_key_of_sender(struct rf_end_key *key, const struct rf_packet *pkt)
{
	bool datagram = pkt->flags & RF_PKT_DATAGRAM;
	u32 qpn = datagram ? pkt->src_qpn : pkt->dest_qpn;

	*key = (struct rf_end_key){ pkt->src, {}, qpn, type_of(pkt, qpn), datagram };
	if (!datagram)
		key->peer = pkt->dst;
}

/* For the packets that nothing answers, whose receiver therefore never becomes a mate. */
void rf_end_key_of_receiver(struct rf_end_key *key, const struct rf_packet *pkt)
{
	u32 qpn = pkt->dest_qpn;

	*key = (struct rf_end_key){ pkt->dst, {}, qpn, type_of(pkt, qpn), true };
	if (!(pkt->flags & RF_PKT_DATAGRAM))
		key->peer = pkt->src;
}

/* The end that sends to the QP which the message names. */
void rf_end_key_of_cm(struct rf_end_key *key, const struct rf_packet *pkt,
		      const struct rf_cm_message *cm)
{
	if (pkt->kinds & RF_KIND(CM_DREQ))
		*key = (struct rf_end_key){ pkt->src, pkt->dst, cm->qpn, cm->type };
	else
		*key = (struct rf_end_key){ pkt->dst, pkt->src, cm->qpn, cm->type };
}

/* @retx is zeroed, and lives as long as the end. */
void rf_end_init(struct rf_end *end, const struct rf_end_key *key, struct rf_retx_tracker *retx)
{
	*end = (struct rf_end){ .key = *key, .retx = retx };
	rf_retx_restart(retx, 0);
	rf_retx_restart(&end->unclaimed, 0);
}

void rf_end_announce(struct rf_end *end, const struct rf_cm_message *cm)
{
	end->cm = *cm;
	end->announced = true;
	rf_retx_learn_mtu(end->retx, cm->mtu);
	/* How coarse another machine's timer is, we cannot know. */
	rf_retx_set_timeout(end->retx, cm->timeout, RF_NEVER);
}

/* If so, fills in what a REP leaves to its REQ. */
bool rf_end_is_answered_by(const struct rf_end *end, struct rf_cm_message *reply)
{
	if (!end->announced || end->cm.sender_id != reply->receiver_id)
		return false;
	reply->type = end->cm.type;
	reply->mtu = end->cm.mtu;
	reply->timeout = end->cm.timeout;
	reply->retry_cnt = end->cm.retry_cnt;
	return true;
}

/* Whether the packet is of a later connection, which got the same QP number. */
bool rf_end_is_reused(const struct rf_end *end, const struct rf_packet *pkt)
{
	const struct rf_end *requester = pkt->flags & RF_PKT_RESPONSE ? end->mate : end;
	const struct rf_requester *window;
	s32 outside;

	if (!(pkt->flags & RF_PKT_RELIABLE) || !requester || !requester->retx->requester.started)
		return false;
	window = &requester->retx->requester;
	outside = rf_psn_diff(pkt->psn, window->high);
	/* With no mate nothing is ever acknowledged, so only the window's top is known. */
	if (outside < 0 && !requester->mate)
		return outside < -PSN_JUMP_MAX;
	if (outside < 0)
		outside = rf_psn_diff(window->acked, pkt->psn);
	/* Another path alone is no proof, and nor is going back. Both together are. */
	return outside > PSN_JUMP_MAX ||
	       (outside > 0 && end->src_port && end->src_port != pkt->src_port);
}

/* Linux gives drivers this port for a connection that has no flow label. */
static u16 port_of_qpns(u32 a, u32 b)
{
	u64 label = (u64)a * b;

	label ^= label >> 20;
	label = (label ^ label >> 40) & 0xfffff;
	return PORT_BASE | ((label ^ label >> 14) & PORT_BITS);
}

/* NICs choose the UDP source port in different ways, so it ranks windows and pairs nothing. */
static enum fit fit_of(const struct rf_end *end, const struct rf_packet *response)
{
	const struct rf_requester *window = &end->retx->requester;
	u16 port = response->src_port;

	if (end->key.type != RDMAFAULT_QPT_RC || !window->started ||
	    rf_psn_diff(response->psn, window->acked) < 0 ||
	    rf_psn_diff(response->psn, window->high) >= 0)
		return NOT_ITS;
	if (!((end->src_port ^ response->dest_qpn) & PORT_BITS) &&
	    !((port ^ end->key.qpn) & PORT_BITS))
		return PORTS_FROM_QPNS;
	if (port != end->src_port)
		return IN_ITS_WINDOW;
	return port != PORT_BASE && port == port_of_qpns(end->key.qpn, response->dest_qpn) ?
	       PORTS_FROM_QPNS : SAME_PORT;
}

void rf_pairing_offer(struct rf_pairing *pairing, struct rf_end *candidate)
{
	enum fit fit = fit_of(candidate, pairing->response);

	if (fit == NOT_ITS || fit < pairing->fit)
		return;
	pairing->tied = fit == pairing->fit;
	pairing->fit = fit;
	pairing->best = candidate;
}

/* Return: NULL unless it is beyond doubt. A wrong mate would get another's forged NAKs. */
struct rf_end *rf_pairing_choice(const struct rf_pairing *pairing)
{
	return !pairing->tied && (pairing->settled || pairing->fit == PORTS_FROM_QPNS) ?
	       pairing->best : NULL;
}

void rf_pairing_doubt(struct rf_pairing *pairing, struct rf_end *candidate)
{
	if (pairing->fit != NOT_ITS && fit_of(candidate, pairing->response) == pairing->fit)
		rf_retx_doubt(candidate->retx, pairing->response);
}

static void adopt(struct rf_end *end, struct rf_end *mate)
{
	rf_retx_absorb(end->retx, &mate->unclaimed);
	rf_retx_zero(&mate->unclaimed);
	if (mate->retx->mtu_known)
		rf_retx_learn_mtu(end->retx, mate->retx->mtu);
	WRITE_ONCE(end->mate, mate);
}

/* @response is the one that showed it, or NULL if the CM did. */
void rf_ends_pair(struct rf_end *requester, struct rf_end *responder,
		  const struct rf_packet *response)
{
	adopt(requester, responder);
	adopt(responder, requester);
	if (response)
		rf_retx_start_hearing(requester->retx, response);
}

/* As rf_retx_sent(). */
bool rf_end_sent(struct rf_end *end, const struct rf_packet *pkt, u64 now,
		 struct rf_episode *episode)
{
	/* A packet that is not the last of its message is full. */
	if (!(pkt->flags & RF_PKT_LAST) && !end->retx->mtu_known) {
		rf_retx_learn_mtu(end->retx, pkt->payload_len);
		rf_retx_learn_mtu(end->mate ? end->mate->retx : &end->unclaimed,
				  pkt->payload_len);
	}
	if (!(pkt->kinds & RF_KIND(CNP)))
		end->src_port = pkt->src_port;
	return rf_retx_sent(end->retx, pkt, now, episode);
}

/* As rf_retx_received(), for the sender's mate. */
u64 rf_end_delivered(struct rf_end *sender, const struct rf_packet *pkt, u64 now)
{
	return rf_retx_received(sender->mate ? sender->mate->retx : &sender->unclaimed, pkt, now);
}
