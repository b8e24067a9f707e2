// SPDX-License-Identifier: GPL-2.0
#include "track.h"

static u64 *counters_of(struct track *track)
{
	return track->connection.qp.counters.value;
}

static void plot(struct track *track, enum trace trace, const struct frame *frame, u64 stall)
{
	struct connection *connection = &track->connection;

	if (!track->keeps_plot)
		return;
	track->position += rf_psn_diff(frame->pkt.psn, connection->first_psn + track->position);
	series_add(&connection->plot[trace],
		   (struct point){ frame->time, track->position, stall, frame->number });
}

/* Puts the time lost since the last call down to the last episode's cause. */
static void charge(struct track *track)
{
	u64 lost = track->retx.counters.recovery_ns;

	if (lost > track->charged) {
		track->connection.lost[track->connection.last_cause] += lost - track->charged;
		track->charged = lost;
	}
}

/* Return: where the frame of @psn's first transmission is kept, or NULL if it no longer is. */
static u64 *sent_frame(struct track *track, u32 psn)
{
	s32 age = rf_psn_diff(track->retx.requester.high, psn);

	return age > 0 && age <= RECENT_PSNS && rf_psn_diff(psn, track->lowest) >= 0 ?
	       &track->sent_frames[psn % RECENT_PSNS] : NULL;
}

static void adopt(struct track *track, const struct rival *rival)
{
	track->retx = rival->retx;
	track->missed_responses = rival->missed_before;
	track->nak_frames[RDMAFAULT_CAUSE_IMPLIED] = rival->frame;
	track->rival_count = 0;
}

/* Where the requester goes back to shows which of the responses that we lack it lacks too. */
static void settle_rivals(struct track *track, u32 psn)
{
	int i;

	for (i = 0; i < track->rival_count; i++)
		if (rf_psn_diff(psn, track->rivals[i].retx.requester.acked) <= 0)
			adopt(track, &track->rivals[i]);
	track->rival_count = 0;
}

static void add_episode(struct track *track, const struct frame *frame,
			const struct rf_episode *found, bool had_sign)
{
	struct connection *connection = &track->connection;
	const u64 *sent = sent_frame(track, found->psn);
	struct episode episode = { found->cause, moment_of(frame), found->stall, sent ? *sent : 0 };

	episode.cause = timer_judge(track, &episode, had_sign);
	episode.evidence_frame = track->nak_frames[episode.cause];
	memset(track->nak_frames, 0, sizeof(track->nak_frames));
	counters_of(track)[RDMAFAULT_C_RETRANSMITS + episode.cause]++;
	connection_add_episode(connection, &episode);
	charge(track);
	if (!connection->one_way)
		tally_add(&connection->unanswered, episode.resend);
	plot(track, TRACE_EPISODES + episode.cause, frame, episode.stall);
	if (track->keeps_ranges)
		sample_add_range(&track->sample, episode.resend.psn, track->retx.requester.high);
}

/* A request that fills a fresh gap unasked was overtaken, and is no resend. */
static bool comes_late(struct track *track, const struct frame *frame)
{
	const struct rf_requester *window = &track->retx.requester;
	u64 *sent = sent_frame(track, frame->pkt.psn);

	if (!sent || *sent || window->sequence.present || window->rnr.present ||
	    window->next != window->high || frame->time - track->gap_at >= track->retx.ack_timeout_ns)
		return false;
	*sent = frame->number;
	track->missed_requests -= !!track->missed_requests;
	track->connection.reordered++;
	return true;
}

static void fill_sent_frames(struct track *track, u32 from, u32 to, u64 frame)
{
	s32 i;

	for (i = 0; i < min(rf_psn_diff(to, from), RECENT_PSNS); i++)
		track->sent_frames[(from + i) % RECENT_PSNS] = frame;
}

/* A gap is the sniffer's loss until a resend fills it. @high is from before the request. */
static void account_for_gaps(struct track *track, const struct frame *frame, u32 high)
{
	const struct rf_packet *pkt = &frame->pkt;
	s32 gap = rf_psn_diff(pkt->psn, high);
	u64 *sent = sent_frame(track, pkt->psn);

	if (gap < 0) {
		if (!sent || !*sent)
			track->missed_requests -= !!track->missed_requests;
		if (sent && !*sent)
			*sent = frame->number;
		return;
	}
	if (gap && !track->length_unknown) {
		track->missed_requests += gap;
		track->gap_at = frame->time;
		/* The answer to the request that is being timed may be missing too. */
		track->retx.requester.timing = false;
	}
	fill_sent_frames(track, high, pkt->psn,
			 track->length_unknown ? track->sent_frames[(high - 1) % RECENT_PSNS] : 0);
	fill_sent_frames(track, pkt->psn, rf_packet_end(pkt, track->retx.mtu), frame->number);
	track->length_unknown = frame->headers_cut ||
				(pkt->read_len > RF_MTU_MIN && !track->retx.mtu_known);
}

static void unreliable_request(struct track *track, const struct frame *frame)
{
	struct rf_requester *window = &track->retx.requester;
	s32 gap = rf_psn_diff(frame->pkt.psn, window->high);

	if (window->started && gap > 0 && !(frame->pkt.flags & RF_PKT_DATAGRAM))
		track->missed_requests += gap;
	if (!window->started || gap >= 0)
		window->high = rf_psn_add(frame->pkt.psn, 1);
	window->started = true;
	plot(track, TRACE_REQUESTS, frame, 0);
}

static void learn_from_scout(struct track *track)
{
	const struct end *end = track->end;

	track->connection.one_way = !mate_of(end) && !end->route->back->used;
	/* Where there are only READs, it is the responses that show the MTU. */
	if (!end->retx.mtu_known && (mate_of(end) || end->voter))
		end = mate_of(end) ?: end->voter;
	if (end->retx.mtu_known && !track->retx.mtu_known)
		rf_retx_learn_mtu(&track->retx, end->retx.mtu);
}

/*
 * Return: whether the PSNs moved on in a pause between two parts. A part is then missing,
 * and whatever was outstanding is taken as answered, so that its time counts as no stall.
 */
bool track_crosses_gap(struct track *track, const struct frame *frame)
{
	const struct rf_requester *window = &track->retx.requester;
	s32 skipped = rf_psn_diff(frame->pkt.psn, window->high) +
		      !!(frame->pkt.flags & RF_PKT_RESPONSE);
	bool gap = frame->pause_part != track->pause_part && window->started && skipped > 0 &&
		   track->connection.qp.reliable && !track->length_unknown;

	if (gap) {
		rf_retx_assume_answered(&track->retx, track->seen_at);
		track->connection.unanswered = (struct tally){};
		track->rival_count = 0;
	}
	track->pause_part = frame->pause_part;
	track->seen_at = frame->time;
	return gap;
}

void track_request(struct track *track, const struct frame *frame)
{
	const struct rf_requester *window = &track->retx.requester;
	const struct rf_packet *pkt = &frame->pkt;
	struct rf_episode episode;
	bool resend, had_sign;
	u32 high;
	int i;

	counters_of(track)[RDMAFAULT_C_TX_PACKETS]++;
	if (!(pkt->flags & RF_PKT_RELIABLE)) {
		unreliable_request(track, frame);
		return;
	}
	learn_from_scout(track);
	track->flags_seen |= pkt->flags;
	track->connection.shares_reads |= !(pkt->flags & RF_PKT_OWES_DATA);
	if (!window->started)
		track->lowest = pkt->psn;
	high = window->started ? window->high : pkt->psn;
	resend = rf_psn_diff(pkt->psn, high) < 0;

	if (window->started && rf_psn_diff(pkt->psn, window->next) < 0) {
		if (comes_late(track, frame)) {
			plot(track, TRACE_REQUESTS, frame, 0);
			return;
		}
		settle_rivals(track, pkt->psn);
		charge(track);
	}
	account_for_gaps(track, frame, high);
	had_sign = window->sequence.present || window->implied.present;
	for (i = 0; i < track->rival_count; i++)
		rf_retx_sent(&track->rivals[i].retx, pkt, frame->time, &episode);
	if (rf_retx_sent(&track->retx, pkt, frame->time, &episode))
		add_episode(track, frame, &episode, had_sign);
	if (track->connection.one_way)
		rf_retx_assume_answered(&track->retx, frame->time);

	track->sent_at = frame->time;
	if (resend)
		timer_see_resend(track, frame);
	/* Not for ever: PSNs wrap. */
	if (rf_psn_diff(window->high, track->lowest) > (s32)(RF_PSN_MASK / 4))
		track->lowest = rf_psn_add(window->high, -(s32)(RF_PSN_MASK / 8));
	plot(track, resend ? TRACE_RESENDS : TRACE_REQUESTS, frame, 0);
}

/* The damage may be in its PSN, so that is believed only if the requester could be there. */
void track_damaged_request(struct track *track, const struct frame *frame)
{
	const struct rf_requester *window = &track->retx.requester;
	u32 psn = frame->pkt.psn;

	if (window->started && rf_psn_diff(psn, window->high) <= 0 &&
	    rf_psn_diff(psn, track->connection.qp.reliable ? window->acked : window->high) >= 0)
		track_request(track, frame);
	else
		counters_of(track)[RDMAFAULT_C_TX_PACKETS]++;
}

static void add_rtt(struct connection *connection, const struct frame *frame, u64 rtt)
{
	rf_rtt_add(&connection->qp.rtt, rtt);
	connection->fastest_rtt = min(connection->fastest_rtt ?: rtt, rtt);
	if (rtt >= SLOW_RTT_NS) {
		tally_add(&connection->slow, moment_of(frame));
		connection->slow_sum += rtt;
	}
}

static void add_nak(struct track *track, const struct frame *frame)
{
	const struct rf_packet *pkt = &frame->pkt;
	const struct rf_requester *window = &track->retx.requester;
	enum rdmafault_nak kind = rf_packet_nak(pkt);

	if (pkt->kinds & RF_KIND(RNR_NAK)) {
		track->connection.rnr_timer = pkt->syndrome & RF_SYNDROME_CODE;
		if (!window->rnr.present)
			track->nak_frames[RDMAFAULT_CAUSE_RNR] = frame->number;
	} else if (kind == RDMAFAULT_NAK_SEQUENCE && !window->sequence.present) {
		track->nak_frames[RDMAFAULT_CAUSE_SEQUENCE] = frame->number;
	}
	tally_add(&track->connection.naks[kind], moment_of(frame));
	counters_of(track)[RDMAFAULT_C_NAKS_RECEIVED + kind]++;
}

static void forgive_skip(struct track *track, const struct frame *frame)
{
	struct rival *rival;

	if (!rf_retx_is_skipped(&track->retx, &frame->pkt))
		return;
	track->rivals = track->rivals ?: checked(calloc(RIVALS, sizeof(*rival)));
	track->rival_count = min(track->rival_count + 1, RIVALS);
	rival = &track->rivals[track->rival_count - 1];
	*rival = (struct rival){ track->retx, track->missed_responses, frame->number };
	track->missed_responses += rf_retx_forgive(&track->retx, &frame->pkt);
}

void track_response(struct track *track, const struct frame *frame)
{
	const struct rf_requester *window = &track->retx.requester;
	const struct rf_packet *pkt = &frame->pkt;
	u32 acked = window->acked;
	u64 rtt;
	int i;

	counters_of(track)[RDMAFAULT_C_RX_PACKETS]++;
	plot(track, TRACE_RESPONSES, frame, 0);
	if (pkt->kinds & RF_KINDS_NAK)
		add_nak(track, frame);
	if (!window->started)
		return;
	/* It may be a NAK. */
	if (frame->headers_cut && !track->missed_responses)
		track->missed_responses++;

	/* No requester is this far ahead of data that it lacks, and PSNs wrap. */
	if (track->rival_count &&
	    rf_psn_diff(acked, track->rivals->retx.requester.acked) > (s32)(RF_PSN_MASK / 4))
		track->rival_count = 0;
	forgive_skip(track, frame);
	/* It answers a request that the capture lacks, which may lack earlier answers too. */
	if (rf_psn_diff(pkt->psn, window->high) >= 0 && !track->length_unknown)
		track->retx.requester.timing = false;
	for (i = 0; i < track->rival_count; i++)
		rf_retx_received(&track->rivals[i].retx, pkt, frame->time);
	rtt = rf_retx_received(&track->retx, pkt, frame->time);
	if (rtt)
		add_rtt(&track->connection, frame, rtt);
	/* The data was late, and not missing. */
	if (track->rival_count && track->rivals->retx.requester.acked == window->acked)
		adopt(track, track->rivals);
	if (window->acked != acked)
		track->connection.unanswered = (struct tally){};
	timer_see_response(track, frame);
}

static void mark_measured(struct qp_record *qp, int group)
{
	memset(&qp->measured[group], true, rf_counter_info[group].count);
}

void track_finish(struct track *track)
{
	const struct rf_requester *window = &track->retx.requester;
	struct connection *connection = &track->connection;
	struct qp_record *qp = &connection->qp;

	if (window->timing && window->heard && !window->rnr.present) {
		const u64 *sent = sent_frame(track, window->timed);

		connection->awaited = (struct moment){
			sent ? *sent : 0, window->timed_since, window->timed
		};
	}
	if (track->end) {
		charge(track);
		qp->counters.value[RDMAFAULT_C_RECOVERY_NS] = track->charged;
		qp->counters.value[RDMAFAULT_C_RETRANSMITTED_PACKETS] =
			track->retx.counters.retransmitted_packets;
		qp->measured[RDMAFAULT_C_TX_PACKETS] = true;
		qp->measured[RDMAFAULT_C_RETRANSMITTED_PACKETS] = true;
		qp->measured[RDMAFAULT_C_RECOVERY_NS] = true;
		mark_measured(qp, RDMAFAULT_C_RETRANSMITS);
		connection->lqpn_known = rf_end_qpn(&track->end->core);
		qp->lqpn = rf_end_qpn(&track->end->core);
	}
	if (!connection->one_way) {
		qp->measured[RDMAFAULT_C_RX_PACKETS] = true;
		mark_measured(qp, RDMAFAULT_C_NAKS_RECEIVED);
	}
	connection->missed = track->missed_requests + track->missed_responses;
	connection->work_known = true;
	timer_finish(track);
	track->end = NULL;
}

void track_free(struct track *track)
{
	int trace;

	for (trace = 0; trace < TRACE_COUNT; trace++)
		free(track->connection.plot[trace].points);
	free(track->rivals);
	free(track->sample.ranges);
	free(track);
}
