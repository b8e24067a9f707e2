// SPDX-License-Identifier: GPL-2.0
/* A capture shows the ACK timeout only by its effects, so this file estimates it from stalls. */
#include "tracker.h"

/* This code is 67 ms, which most applications choose. */
#define TIMEOUT_DEFAULT 14
/* A shorter timeout needs this many stalls, because one may be a NAK that the sniffer missed. */
#define STALLS_MIN 2
/* Unless the timeout is known to be shorter, a stall below this is not taken for a timeout. */
#define TIMEOUT_MIN_NS NSEC_PER_MSEC
/* The module allows the same slack, which is two ticks of a Linux host at 250 Hz. */
#define TIMER_SLACK_NS (8 * NSEC_PER_MSEC)

/* A timer often fires late, and with a coarse clock it may fire a quarter early. */
static int code_from_stall(u64 stall)
{
	int code = 1;

	while (code < TIMEOUT_MAX && rf_ack_timeout_ns(code + 1) / 4 * 3 <= stall)
		code++;
	return code;
}

static int most_common_code(const struct tracker *tracker)
{
	int code, best = 0;

	for (code = 1; code <= TIMEOUT_MAX; code++)
		if (tracker->timeouts_by_code[code] > tracker->timeouts_by_code[best])
			best = code;
	return best;
}

void ack_timeout_update(struct tracker *tracker)
{
	const struct rf_nic_profile *nic = tracker->connection.qp.nic;
	int code = tracker->connection.timeout;

	if (nic && code) {
		code = max(code, (int)nic->timeout_floor);
	} else if (code == NO_CODE) {
		code = most_common_code(tracker);
		if (code < TIMEOUT_DEFAULT && tracker->timeouts_by_code[code] < STALLS_MIN)
			code = TIMEOUT_DEFAULT;
	}
	rf_retx_set_timeout(&tracker->retx, code, TIMER_SLACK_NS);
	array_for_each(alternative, tracker->alternatives, tracker->alternative_count)
		alternative->retx.ack_timeout_ns = tracker->retx.ack_timeout_ns;
}

static bool may_have_expired(const struct tracker *tracker, const struct episode *episode)
{
	bool adaptive = tracker->connection.qp.nic && tracker->connection.timeout;

	return episode->stall >= (adaptive ? ADAPTIVE_MIN_NS : tracker->retx.ack_timeout_ns);
}

static void spurious_check_start(struct tracker *tracker, const struct episode *episode)
{
	struct spurious_check *check = tracker->spurious_checks;

	if (!check->timeouts || check->responses || check->range.start != episode->retransmit.psn) {
		memmove(check + 1, check, (SPURIOUS_CHECKS - 1) * sizeof(*check));
		*check = (struct spurious_check){
			.range.start = episode->retransmit.psn,
			.first = episode->retransmit,
			.stalled_since = episode->retransmit.time - episode->stall,
		};
	}
	check->range.end = tracker->retx.requester.high;
	check->timeouts++;
}

/*
 * The responder has answered a READ and something after it, so it sent no NAK for that READ. If
 * the requester asks for the data again with no time for a timeout, it was lost after the sniffer.
 * A recent NAK or a very late response could explain it too, if the requester has a backlog.
 */
bool ack_timeout_implies_nak(const struct tracker *tracker, const struct episode *episode,
			     const struct rf_packet *request)
{
	const struct rf_requester *window = &tracker->retx.requester;
	u64 last_doubt = max(max(window->sequence.since, window->implied.since),
			     max(window->rnr.since, tracker->late_response_time));

	return episode->cause == RDMAFAULT_CAUSE_TIMEOUT && request->flags & RF_PKT_AWAITS_DATA &&
	       !tracker->connection.one_way && rf_psn_diff(window->acked, request->psn) > 1 &&
	       !tracker->connection.episodes_since_progress.count &&
	       !may_have_expired(tracker, episode) &&
	       episode->retransmit.time - last_doubt > tracker->retx.ack_timeout_ns;
}

/*
 * The retransmit tracker calls an episode without a NAK a timeout, because in the module it sees
 * every packet. A sniffer may miss the NAK, so this function may change the cause to unknown.
 * @after_nak means that a sequence NAK or an implied NAK came before the episode.
 */
enum rdmafault_cause ack_timeout_classify(struct tracker *tracker, const struct episode *episode,
					  bool after_nak)
{
	bool expired = may_have_expired(tracker, episode);
	bool lossy = tracker->missed_requests || tracker->missed_responses;
	const struct rf_evidence *rnr = &tracker->retx.requester.rnr;

	/* A request that has drawn one RNR NAK has most likely drawn another. */
	lossy |= rnr->since && rnr->psn == episode->retransmit.psn;
	if (tracker->connection.one_way) {
		if (!expired || tracker->flags_seen & RF_PKT_NEEDS_RECV)
			return RDMAFAULT_CAUSE_UNKNOWN;
	} else if (episode->cause != RDMAFAULT_CAUSE_TIMEOUT) {
		return episode->cause;
	} else if (!expired && (lossy || episode->stall < TIMEOUT_MIN_NS)) {
		return RDMAFAULT_CAUSE_UNKNOWN;
	}

	if (after_nak) {
		event_count_add(&tracker->connection.timeouts_after_nak, episode->retransmit);
	} else {
		tracker->timeouts_by_code[code_from_stall(episode->stall)]++;
		ack_timeout_update(tracker);
	}
	/* An early episode amid other requests suggests a missed NAK, unless such stalls recur. */
	if (!may_have_expired(tracker, episode) &&
	    episode->retransmit.time - tracker->last_request_time < TIMEOUT_MIN_NS)
		return RDMAFAULT_CAUSE_UNKNOWN;
	spurious_check_start(tracker, episode);
	return RDMAFAULT_CAUSE_TIMEOUT;
}

static bool spurious_check_covers(const struct spurious_check *check, const struct rf_packet *pkt)
{
	return check->timeouts && rf_psn_diff(pkt->psn, check->range.start) >= 0 &&
	       rf_psn_diff(pkt->psn, check->range.end) < 0;
}

/* Every retransmitted packet counts, because a responder may ACK a duplicate without AckReq. */
void ack_timeout_add_retransmit(struct tracker *tracker, const struct frame *frame)
{
	array_for_all(check, tracker->spurious_checks)
		check->retransmits += spurious_check_covers(check, &frame->pkt);
}

/* If there are more responses than retransmitted packets, the original was answered too. */
void ack_timeout_add_response(struct tracker *tracker, const struct frame *frame)
{
	struct connection *connection = &tracker->connection;

	array_for_all(check, tracker->spurious_checks) {
		if (!spurious_check_covers(check, &frame->pkt) ||
		    !(frame->pkt.flags & RF_PKT_LAST) || frame->pkt.kinds & RF_KINDS_NAK)
			continue;
		if (!check->responses++)
			check->answered_at = frame->time;
		if (check->responses <= max(check->retransmits, 1))
			continue;
		event_count_add(&connection->spurious_timeouts, check->first);
		connection->spurious_timeouts.count += check->timeouts - 1;
		connection->longest_spurious_rtt = max(connection->longest_spurious_rtt,
						       check->answered_at - check->stalled_since);
		check->timeouts = 0;
	}
}

void ack_timeout_finish(struct tracker *tracker)
{
	struct connection *connection = &tracker->connection;
	const struct episode *longest = connection->longest[RDMAFAULT_CAUSE_TIMEOUT];

	/* The times of adaptive retransmissions do not depend on the timeout. */
	if (connection->timeout != NO_CODE || connection->qp.nic || !longest->retransmit.time)
		return;
	connection->timeout = most_common_code(tracker) ?: code_from_stall(longest->stall);
	connection->timeout_estimated = true;
}
