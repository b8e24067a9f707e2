// SPDX-License-Identifier: GPL-2.0
#include "pair.h"

#define PORT_BASE 0xc000
#define PORT_BITS 0x3fff
/* No requester's window is this wide, and 97% of random first PSNs are further away. */
#define PSN_JUMP_MAX 0x40000
/* rf_psn_diff() takes this many PSNs from any one as not earlier than it. */
#define PSN_HALF 0x800000
/* QPs that one application creates together have numbers that are at most this far apart. */
#define QPN_NEIGHBOURS 32

/* The score says how likely a response is to be for an end. A higher score is better. */
enum score { SCORE_NONE, SCORE_IN_WINDOW, SCORE_SAME_PORT, SCORE_QPN_PORTS };

/* A CNP does not show the QP type, so RC is assumed. */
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

/* Nothing answers UC and UD packets, so their receiver cannot be found by pairing. */
void rf_end_key_of_receiver(struct rf_end_key *key, const struct rf_packet *pkt)
{
	u32 qpn = pkt->dest_qpn;

	*key = (struct rf_end_key){ pkt->dst, {}, qpn, type_of(pkt, qpn), true };
	if (!(pkt->flags & RF_PKT_DATAGRAM))
		key->peer = pkt->src;
}

/* Sets @key to the end that sends to the QP which the message names. */
void rf_end_key_of_cm(struct rf_end_key *key, const struct rf_packet *pkt,
		      const struct rf_cm_message *cm)
{
	if (pkt->kinds & RF_KIND(CM_DREQ))
		*key = (struct rf_end_key){ pkt->src, pkt->dst, cm->qpn, cm->type };
	else
		*key = (struct rf_end_key){ pkt->dst, pkt->src, cm->qpn, cm->type };
}

/* @retx must be zeroed, and must live as long as the end. */
void rf_end_init(struct rf_end *end, const struct rf_end_key *key, struct rf_retx_tracker *retx)
{
	*end = (struct rf_end){ .key = *key, .retx = retx };
	rf_retx_restart(retx, 0);
	rf_retx_restart(&end->unpaired_rx, 0);
}

void rf_end_set_cm(struct rf_end *end, const struct rf_cm_message *cm)
{
	end->cm = *cm;
	end->has_cm = true;
	rf_retx_learn_mtu(end->retx, cm->mtu);
	/* The granularity of another machine's timer is unknown, so allow the greatest slack. */
	rf_retx_set_timeout(end->retx, cm->timeout, RF_NEVER);
}

/* Return: true if @reply answers the end's REQ. @reply then gets the fields that only a REQ has. */
bool rf_end_match_cm_reply(const struct rf_end *end, struct rf_cm_message *reply)
{
	if (!end->has_cm || end->cm.sender_id != reply->receiver_id)
		return false;
	reply->type = end->cm.type;
	reply->mtu = end->cm.mtu;
	reply->timeout = end->cm.timeout;
	reply->retry_cnt = end->cm.retry_cnt;
	return true;
}

/* Return: true if the packet belongs to a later connection that got the same QP number. */
bool rf_end_is_reused(const struct rf_end *end, const struct rf_packet *pkt)
{
	const struct rf_end *requester = pkt->flags & RF_PKT_RESPONSE ? end->remote : end;
	const struct rf_requester *window;
	s32 outside;

	if (!(pkt->flags & RF_PKT_RELIABLE) || !requester || !requester->retx->requester.started)
		return false;
	window = &requester->retx->requester;
	outside = rf_psn_diff(pkt->psn, window->high);
	/* An unpaired end sees no ACKs, so only the top of its window is known. */
	if (outside < 0 && !requester->remote)
		return outside < -PSN_JUMP_MAX;
	if (outside < 0)
		outside = rf_psn_diff(window->acked, pkt->psn);
	/* A new source port is no proof, nor is a PSN outside the window. Both together are. */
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

/* Before Linux 5.17, rxe hashed only the sender's own QPN. */
static u16 port_of_own_qpn(u32 own, u32 peer)
{
	return PORT_BASE | own * 0x61c88647U >> 18;
}

typedef u16 port_hash(u32 own, u32 peer);
static port_hash *const port_hashes[] = { port_of_qpns, port_of_own_qpn };

/* Return: true if both ports derive from the QPNs that @end and @response would have as a pair. */
static bool ports_prove_pair(const struct rf_end *end, const struct rf_packet *response)
{
	u32 own = response->dest_qpn, peer = end->key.qpn, i;
	u16 port = response->src_port;

	if (!((end->src_port ^ own) & PORT_BITS) && !((port ^ peer) & PORT_BITS))
		return true;
	for (i = 0; i < ARRAY_SIZE(port_hashes) && port != PORT_BASE; i++)
		if (port == port_hashes[i](peer, own) && end->src_port == port_hashes[i](own, peer))
			return true;
	return false;
}

static bool is_port_of_neighbour(port_hash *hash, u16 port, u32 own, u32 peer)
{
	u32 qpn = own > QPN_NEIGHBOURS ? own - QPN_NEIGHBOURS : 1;

	for (; qpn <= own + QPN_NEIGHBOURS && port != PORT_BASE; qpn++)
		if (qpn != own && port == hash(qpn, peer))
			return true;
	return false;
}

/*
 * QPs that run in step fit each other's responses. If the request for @response was sent before
 * tracking began, such a QP may be the only one that fits. Its port, and that of @response, then
 * derive from other QPNs nearby. With unrelated ports, that happens once in 30,000 times.
 */
static bool ports_disprove_pair(const struct rf_end *end, const struct rf_packet *response)
{
	u32 own = response->dest_qpn, peer = end->key.qpn, i;

	for (i = 0; i < ARRAY_SIZE(port_hashes); i++)
		if (is_port_of_neighbour(port_hashes[i], end->src_port, own, peer) &&
		    is_port_of_neighbour(port_hashes[i], response->src_port, peer, own))
			return true;
	return false;
}

static bool is_requester(const struct rf_end *end)
{
	return end->key.type == RDMAFAULT_QPT_RC && end->retx->requester.started;
}

/* NICs choose the UDP source port in different ways, so the port only ranks candidates. */
static enum score score_of_ports(const struct rf_end *end, const struct rf_packet *response)
{
	if (ports_prove_pair(end, response))
		return SCORE_QPN_PORTS;
	return response->src_port == end->src_port ? SCORE_SAME_PORT : SCORE_IN_WINDOW;
}

static enum score score_of(const struct rf_end *end, const struct rf_packet *response)
{
	const struct rf_requester *window = &end->retx->requester;

	if (!is_requester(end) || rf_psn_diff(response->psn, window->acked) < 0 ||
	    rf_psn_diff(response->psn, window->high) >= 0)
		return SCORE_NONE;
	return score_of_ports(end, response);
}

void rf_pairing_score(struct rf_pairing *pairing, struct rf_end *candidate)
{
	enum score score = score_of(candidate, pairing->response);

	if (score == SCORE_NONE && pairing->settled &&
	    ports_prove_pair(candidate, pairing->response))
		pairing->contested = candidate;
	if (score == SCORE_NONE || score < pairing->score)
		return;
	pairing->tied = score == pairing->score ? pairing->best : NULL;
	pairing->score = score;
	pairing->best = candidate;
}

/* Return: NULL unless the end is certain. A wrong pairing would send forged NAKs to another QP. */
struct rf_end *rf_pairing_best(const struct rf_pairing *pairing)
{
	if (!pairing->best || pairing->tied)
		return NULL;
	if (pairing->score == SCORE_QPN_PORTS)
		return pairing->best;
	return pairing->settled && !pairing->contested &&
	       !ports_disprove_pair(pairing->best, pairing->response) ? pairing->best : NULL;
}

void rf_pairing_note_ambiguous(struct rf_pairing *pairing, struct rf_end *candidate)
{
	if (pairing->score != SCORE_NONE &&
	    score_of(candidate, pairing->response) == pairing->score)
		rf_retx_note_ambiguous(candidate->retx, pairing->response);
}

static void set_rivals(struct rf_pair_miss *miss, const struct rf_pairing *pairing)
{
	const struct rf_end *best = pairing->best, *other = pairing->tied ?: pairing->contested;

	miss->rivals[0] = best ? best->key.qpn : RF_NO_RIVAL;
	/* An end of another type may have the same QPN. @best must not tie with itself. */
	miss->rivals[1] = best && other && other->key.qpn != best->key.qpn ? other->key.qpn :
									      RF_NO_RIVAL;
}

/*
 * @pairing has found no certain end. Call rf_pair_miss_watch() for each candidate, after
 * rf_pairing_note_ambiguous().
 */
void rf_pair_miss_init(struct rf_pair_miss *miss, const struct rf_pairing *pairing, u64 changes)
{
	*miss = (struct rf_pair_miss){
		.changes = changes,
		.psn = pairing->response->psn,
		.span = PSN_HALF,
		.src_port = pairing->response->src_port,
		.score = pairing->score,
	};
	set_rivals(miss, pairing);
}

/* Return: whether rf_retx_note_ambiguous() would change the end, for a response that is no NAK. */
static bool may_become_ambiguous(const struct rf_end *end)
{
	return end->retx->requester.reads_count && !end->retx->requester.ambiguous;
}

/* An unpaired end gets no responses, so only the top of its window moves. */
void rf_pair_miss_watch(struct rf_pair_miss *miss, const struct rf_packet *response,
			struct rf_end *candidate)
{
	const struct rf_requester *window = &candidate->retx->requester;
	u32 fits_from = miss->psn;
	enum score score;

	if (!is_requester(candidate))
		return;
	score = score_of_ports(candidate, response);
	if (score < miss->score || (score == miss->score && !may_become_ambiguous(candidate)))
		return;

	if (rf_psn_diff(miss->psn, window->acked) < 0) {
		fits_from = window->acked;
	} else if (rf_psn_diff(miss->psn, window->high) >= 0) {
		fits_from = window->high + PSN_HALF;
		if (!candidate->watched || rf_psn_diff(miss->psn, candidate->watched_psn) < 0)
			candidate->watched_psn = miss->psn;
		candidate->watched = true;
	}
	miss->span = min(miss->span, (fits_from - miss->psn) & RF_PSN_MASK);
}

/* No NAK is covered, because each candidate that it fits must be noted as ambiguous. */
bool rf_pair_miss_covers(const struct rf_pair_miss *miss, const struct rf_packet *response,
			 u64 changes)
{
	return miss->changes == changes && miss->src_port == response->src_port &&
	       ((response->psn - miss->psn) & RF_PSN_MASK) < miss->span &&
	       !(response->kinds & RF_KINDS_NAK);
}

/*
 * @pairing has scored some of the candidates for a response that the miss covers. Return: true if
 * the rest can change nothing.
 */
bool rf_pair_miss_repeats(struct rf_pair_miss *miss, const struct rf_pairing *pairing)
{
	if (pairing->score != miss->score || rf_pairing_best(pairing))
		return false;
	set_rivals(miss, pairing);
	return true;
}

static void set_remote(struct rf_end *end, struct rf_end *remote)
{
	/* The end takes over what was counted for it before it was known to be the receiver. */
	rf_wire_counters_add(&end->retx->counters, &remote->unpaired_rx.counters);
	if (remote->unpaired_rx.expecting)
		rf_retx_expect(end->retx, remote->unpaired_rx.expected);
	rf_retx_zero(&remote->unpaired_rx);
	if (remote->retx->mtu_known)
		rf_retx_learn_mtu(end->retx, remote->retx->mtu);
	end->changes = NULL;
	WRITE_ONCE(end->remote, remote);
}

/* @response revealed the pair. It is NULL if the CM did. */
void rf_ends_pair(struct rf_end *requester, struct rf_end *responder,
		  const struct rf_packet *response)
{
	set_remote(requester, responder);
	set_remote(responder, requester);
	if (response)
		rf_retx_note_paired(requester->retx, response);
}

static struct rf_retx_tracker *receiver_retx(struct rf_end *sender)
{
	return sender->remote ? sender->remote->retx : &sender->unpaired_rx;
}

static bool count_sent(struct rf_end *end, const struct rf_packet *pkt, u64 now,
		       struct rf_episode *episode)
{
	/* A packet that is not the last of its message carries a full MTU. */
	if (!(pkt->flags & RF_PKT_LAST) && !end->retx->mtu_known) {
		rf_retx_learn_mtu(end->retx, pkt->payload_len);
		rf_retx_learn_mtu(receiver_retx(end), pkt->payload_len);
	}
	if (!(pkt->kinds & RF_KIND(CNP)))
		end->src_port = pkt->src_port;
	return rf_retx_sent(end->retx, pkt, now, episode);
}

/* Return: all that rf_pair_miss_watch() learns from a candidate, apart from its window. */
static u32 traits_of(const struct rf_end *end)
{
	return is_requester(end) ? end->src_port << 2 | may_become_ambiguous(end) << 1 | 1 : 0;
}

/* Return: what rf_retx_sent() returns. */
bool rf_end_sent(struct rf_end *end, const struct rf_packet *pkt, u64 now,
		 struct rf_episode *episode)
{
	bool went_back;
	u32 traits;

	if (!end->changes)
		return count_sent(end, pkt, now, episode);
	traits = traits_of(end);
	went_back = count_sent(end, pkt, now, episode);
	if (traits != traits_of(end) ||
	    (end->watched && rf_psn_diff(end->retx->requester.high, end->watched_psn) > 0)) {
		end->watched = false;
		/* Unlike atomic64_inc(), this is ordered after the end has become a candidate. */
		(void)atomic64_inc_return(end->changes);
	}
	return went_back;
}

/* Counts the packet for the sender's remote end. Return: what rf_retx_received() returns. */
u64 rf_end_delivered(struct rf_end *sender, const struct rf_packet *pkt, u64 now)
{
	return rf_retx_received(receiver_retx(sender), pkt, now);
}
