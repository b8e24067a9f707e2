// SPDX-License-Identifier: GPL-2.0
/* The ACK timer, which a capture shows only by its effects. */
#include "track.h"

/* 67 ms, which most programs choose. */
#define TIMEOUT_ASSUMED 14
/* One stall alone may be a NAK that the sniffer missed. */
#define STALLS_TO_BELIEVE 2
/* With no better knowledge, nothing quicker is taken for a timeout. */
#define TIMEOUT_MIN_NS NSEC_PER_MSEC
/* Two ticks of a Linux host at 250 Hz, as the module allows. */
#define TIMER_SLACK_NS (8 * NSEC_PER_MSEC)

/* A timer may be a quarter early, for a coarse clock, and is often late. */
static int code_of(u64 stall)
{
	int code = 1;

	while (code < TIMEOUT_CODES - 1 && rf_ack_timeout_ns(code + 1) / 4 * 3 <= stall)
		code++;
	return code;
}

static int commonest_code(const struct track *track)
{
	int code, best = 0;

	for (code = 1; code < TIMEOUT_CODES; code++)
		if (track->stalls[code] > track->stalls[best])
			best = code;
	return best;
}

void timer_configure(struct track *track)
{
	int code = track->connection.timeout, i;

	if (code == NO_CODE) {
		code = commonest_code(track);
		if (code < TIMEOUT_ASSUMED && track->stalls[code] < STALLS_TO_BELIEVE)
			code = TIMEOUT_ASSUMED;
	}
	rf_retx_set_timeout(&track->retx, code, TIMER_SLACK_NS);
	for (i = 0; i < track->rival_count; i++)
		track->rivals[i].retx.ack_timeout_ns = track->retx.ack_timeout_ns;
}

static void start_probe(struct track *track, const struct episode *episode)
{
	struct probe *probe = track->probes;

	if (!probe->timeouts || probe->answers || probe->range.start != episode->resend.psn) {
		memmove(probe + 1, probe, (PROBES - 1) * sizeof(*probe));
		*probe = (struct probe){
			.range.start = episode->resend.psn,
			.first = episode->resend,
			.stalled_since = episode->resend.time - episode->stall,
		};
	}
	probe->range.end = track->retx.requester.high;
	probe->timeouts++;
}

/*
 * The classifier takes a resend without a sign for a timeout, as it sees every
 * packet. A sniffer may not. @ignored: there was a sign, but long before.
 */
enum rdmafault_cause timer_judge(struct track *track, const struct episode *episode, bool ignored)
{
	bool overdue = episode->stall >= track->retx.ack_timeout_ns;
	bool lossy = track->missed_requests || track->missed_responses;

	if (track->connection.one_way) {
		if (!overdue || track->flags_seen & RF_PKT_NEEDS_RECV)
			return RDMAFAULT_CAUSE_UNKNOWN;
	} else if (episode->cause != RDMAFAULT_CAUSE_TIMEOUT) {
		return episode->cause;
	} else if (!overdue && (lossy || episode->stall < TIMEOUT_MIN_NS)) {
		return RDMAFAULT_CAUSE_UNKNOWN;
	}

	if (ignored) {
		tally_add(&track->connection.ignored, episode->resend);
	} else {
		track->stalls[code_of(episode->stall)]++;
		timer_configure(track);
	}
	/* Early, and amid other requests: that is how a NAK looks, unless it keeps happening. */
	if (episode->stall < track->retx.ack_timeout_ns &&
	    episode->resend.time - track->sent_at < TIMEOUT_MIN_NS)
		return RDMAFAULT_CAUSE_UNKNOWN;
	start_probe(track, episode);
	return RDMAFAULT_CAUSE_TIMEOUT;
}

static bool covers(const struct probe *probe, const struct rf_packet *pkt)
{
	return probe->timeouts && rf_psn_diff(pkt->psn, probe->range.start) >= 0 &&
	       rf_psn_diff(pkt->psn, probe->range.end) < 0;
}

/* Any duplicate may be answered, whether or not it asks for that. */
void timer_see_resend(struct track *track, const struct frame *frame)
{
	struct probe *probe;

	for (probe = track->probes; probe < track->probes + PROBES; probe++)
		probe->resent += covers(probe, &frame->pkt);
}

/* More answers than resends: the first transmission was answered as well. */
void timer_see_response(struct track *track, const struct frame *frame)
{
	struct connection *connection = &track->connection;
	struct probe *probe;

	for (probe = track->probes; probe < track->probes + PROBES; probe++) {
		if (!covers(probe, &frame->pkt) || !(frame->pkt.flags & RF_PKT_LAST) ||
		    frame->pkt.kinds & RF_KINDS_NAK)
			continue;
		if (!probe->answers++)
			probe->answered_at = frame->time;
		if (probe->answers <= max(probe->resent, 1))
			continue;
		tally_add(&connection->late, probe->first);
		connection->late.count += probe->timeouts - 1;
		connection->latest_answer = max(connection->latest_answer,
						probe->answered_at - probe->stalled_since);
		probe->timeouts = 0;
	}
}

void timer_finish(struct track *track)
{
	struct connection *connection = &track->connection;

	if (connection->timeout != NO_CODE || !episodes_of(connection, RDMAFAULT_CAUSE_TIMEOUT))
		return;
	connection->timeout = commonest_code(track) ?:
			      code_of(connection->worst[RDMAFAULT_CAUSE_TIMEOUT]->stall);
	connection->timeout_estimated = true;
}
