// SPDX-License-Identifier: GPL-2.0
/* These detectors explain retransmissions that a timer caused, and judge the QP's timeout. */
#include "detectors.h"
#include "status.h"

/* The advised ACK timeout is at least this many times the slow round trips. */
#define TIMEOUT_MARGIN 10
/* This code is 4.2 ms. Below it, scheduling delays on a busy host are enough to cause timeouts. */
#define TIMEOUT_ADVISED_MIN 10
/* No software device answers this fast, and a NIC in a busy fabric answers within ten times it. */
#define HARDWARE_RTT_NS (10 * NSEC_PER_USEC)
/* Hardly any program asks for a lower timeout than this one (67 ms). */
#define TIMEOUT_USUAL_MIN 14

static const struct rf_nic_profile *const connectx = &rf_nic_profiles[RF_NIC_CONNECTX6];

static const char *timeout_text(int code)
{
	return temp_format("%d (%s)", code,
			   code ? duration_text(rf_ack_timeout_ns(code)) : "infinite");
}

static u64 slow_rtt(const struct connection *connection)
{
	return max(rtt_percentile(&connection->qp.rtt, 99), connection->longest_spurious_rtt);
}

static bool were_answered_twice(const struct finding *timeouts)
{
	return 2 * timeouts->connection->spurious_timeouts.count >= timeouts->count;
}

/* A software timer is irregular too, but it is never as fast and as steady as a NIC's. */
static bool waits_look_adaptive(const struct connection *connection)
{
	const struct first_waits *waits = &connection->first_waits;
	u64 rtt = rtt_percentile(&connection->qp.rtt, 50);

	if (waits->shortest < ADAPTIVE_MIN_NS || waits->longest > ADAPTIVE_MAX_NS)
		return false;
	if (connection->growing_waits >= 3 && connection->growing_waits >= waits->count)
		return true;
	if (2 * waits->irregular <= waits->count || !rtt)
		return false;
	/* A single wait that is longer may be an ordinary timer that fired late. */
	if (waits->count == 1 && waits->longest >= rf_ack_timeout_ns(TIMEOUT_USUAL_MIN))
		return false;
	return rtt <= HARDWARE_RTT_NS ||
	       (rtt <= 10 * HARDWARE_RTT_NS && waits->count > 2 &&
		waits->longest - waits->shortest < waits->shortest / 100);
}

void connection_judge_timers(struct connection *connection)
{
	const struct first_waits *waits = &connection->first_waits;
	bool known = connection->timeout != NO_CODE && !connection->timeout_estimated;

	if (!waits->count || !connection->timeout || !connection_timeouts(connection))
		return;
	if (connection->qp.nic)
		connection->resends_early = waits->shortest <= 2 * ADAPTIVE_MAX_NS;
	else if (connection->qp.link && !connection->qp.in_line)
		return;
	else if (known)
		connection->resends_early = waits->shortest >= ADAPTIVE_MIN_NS &&
			waits->longest < rf_ack_timeout_ns(connection->timeout) / 2;
	else
		connection->resends_early = waits_look_adaptive(connection);
	if (connection->resends_early && !known) {
		connection->timeout = NO_CODE;
		connection->timeout_estimated = false;
	}
}

/* Only Soft-RoCE on this host is known to honour a timeout below that of a ConnectX. */
static int lowest_useful_timeout(const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;

	return qp->link && !qp->in_line && !qp->from_driver ? TIMEOUT_ADVISED_MIN :
							      connectx->timeout_floor;
}

/* Any stall may have been an outage of that length, which the QP must still survive. */
static void advise_lower_timeout(struct finding *finding, int advised, u64 slow)
{
	const struct connection *connection = finding->connection;
	int retries = connection_retry_cnt(connection);
	int code = connection->timeout;

	advised = max(advised, lowest_useful_timeout(connection));
	while (advised < code && retries * rf_ack_timeout_ns(advised) < connection->longest_stall)
		advised++;
	if (advised + 2 > code || connection->most_tries > 1 || !connection->longest_stall ||
	    never_recovered(connection, RDMAFAULT_CAUSE_TIMEOUT))
		return;
	finding_add_advice(finding, "The ACK timeout is longer than needed for round trips of up to %s. If you lower the QP's timeout from %d to %s, each lost packet costs %s instead of %s. But the longest outage that the QP survives with the same retry_cnt also becomes %llu times shorter.",
			   duration_text(slow), code, timeout_text(advised),
			   duration_text(rf_ack_timeout_ns(advised)),
			   duration_text(rf_ack_timeout_ns(code)), 1ULL << (code - advised));
}

/* This returns true if the ACK timeout is too short, and so may itself be the cause. */
static bool advise_on_timeout(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	u64 slow = slow_rtt(connection);
	int code = connection->timeout, advised = TIMEOUT_ADVISED_MIN;

	if (code <= 0 || !slow)
		return false;
	while (advised < TIMEOUT_MAX && rf_ack_timeout_ns(advised) / TIMEOUT_MARGIN < slow)
		advised++;
	if (were_answered_twice(finding) || 2 * slow > rf_ack_timeout_ns(code)) {
		finding_add_advice(finding, "The ACK timeout is too short for round trips of up to %s. Raise the QP's timeout from %s to %s, or find what delays the responses: long queues, PFC pauses or a stalled responder.",
				   duration_text(slow), timeout_text(code),
				   timeout_text(min(max(advised, code + 1), TIMEOUT_MAX)));
		return true;
	}
	advise_lower_timeout(finding, advised, slow);
	return false;
}

/* This is the time between two timeouts, once the adaptive retransmissions are over. */
static u64 regular_timeout_ns(const struct rf_nic_profile *nic, int code)
{
	if (!nic)
		return rf_ack_timeout_ns(code);
	return nic->timeout_factor * rf_ack_timeout_ns(max(code, (int)nic->timeout_floor));
}

static u64 first_retransmit_ns(const struct rf_nic_profile *nic)
{
	return rf_nic_timeout_after(nic, nic->timeout_floor, 0);
}

static void explain_nic_timers(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	const struct rf_nic_profile *nic = connection->qp.nic;
	bool assumed = connection->retry_cnt == NO_CODE;
	int retries = connection_retry_cnt(connection);
	u64 shortest = rf_nic_time_to_failure(nic, nic->timeout_floor, retries);

	finding_add_evidence(finding, "A %s retransmits early, and then at growing intervals. So a lost packet typically costs %s, whatever the QP's timeout is.",
			     nic->product, duration_text(first_retransmit_ns(nic)));
	if (connection->timeout == NO_CODE) {
		finding_add_evidence(finding, "The stalls do not show the QP's timeout. With retry_cnt %d and a timeout of %u or less, the QP fails with status 12 after %s without progress. A higher timeout makes that longer.",
				     retries, nic->timeout_floor, duration_text(shortest));
		return;
	}
	finding_add_evidence(finding, "The QP's timeout is %d%s. With %sretry_cnt %d, the QP fails with status 12 after %s without progress.",
			     connection->timeout, connection->timeout >= nic->timeout_floor ? "" :
			     temp_format(", which this NIC treats as %u", nic->timeout_floor),
			     assumed ? "an assumed " : "", retries,
			     duration_text(connection_time_to_failure(connection)));
}

/* No attribute of the QP delays an adaptive retransmission. This returns true if they are early. */
static bool advise_on_adaptive_timer(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	u64 slow = slow_rtt(connection);

	if (!slow || (!were_answered_twice(finding) &&
		      2 * slow <= first_retransmit_ns(connection->qp.nic ?: connectx)))
		return false;
	finding_add_advice(finding, "Round trips of up to %s are long enough to cause retransmissions, and a higher timeout does not prevent those. Find what delays the responses: long queues, PFC pauses or a stalled responder.",
			   duration_text(slow));
	return true;
}

/* A loss ends in a timeout if no later packet draws a NAK, or if that NAK is lost too. */
static void add_tail_loss_rules(struct finding *finding)
{
	finding_add_rule(finding, "opcode send,write,read,atomic part last round 1 drop every %llu",
			 replay_interval(finding));
	finding_add_rule(finding, "dir rx opcode nak drop");
}

/* Slow round trips only suggest that a response was late. A second response proves it. */
static void conclude_late_responses(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	u64 timeout = rf_ack_timeout_ns(max(connection->timeout, 1));
	u64 slow = slow_rtt(connection), delay = max(slow, timeout + timeout / 2);

	finding->packet_loss = !were_answered_twice(finding);
	if (finding->packet_loss)
		finding_set_verdict(finding, "Responses from %s take up to %s, which may be why %s retransmits: %s. The %s cannot tell whether those responses were late or packets were lost.",
				    responder_text(finding), duration_text(slow),
				    requester_text(finding), cost_text(finding),
				    finding->report->live ? "counters" : "capture");
	else
		finding_set_verdict(finding, "Responses from %s take up to %s, so %s retransmits requests that were never lost: %s.",
				    responder_text(finding), duration_text(slow),
				    requester_text(finding), cost_text(finding));
	finding_add_rule(finding, "dir rx delay %llums every %llu", delay / NSEC_PER_MSEC + 1,
			 replay_interval(finding));
}

/* A sniffer beyond a broken link sees only the first retransmission after the link is back. */
static bool may_hide_retransmits(const struct connection *connection)
{
	bool known = connection->timeout > 0 && !connection->timeout_estimated;
	u64 wait = regular_timeout_ns(connection->qp.nic,
				      known ? connection->timeout : TIMEOUT_USUAL_MIN);

	return !connection->compared && connection->first_waits.longest > wait + wait / 2;
}

static void conclude_losses(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	bool responses = connection_lost_only_responses(connection) ||
			 2 * connection->answered_timeouts > finding->count;

	finding_set_verdict(finding, "%s from %s to %s are lost%s, and only a timeout repairs that: %s.",
			    responses ? "Responses" : connection->requests_lost ? "Requests" :
			    "Requests, or their ACKs,",
			    responses ? responder_text(finding) : requester_text(finding),
			    responses ? requester_text(finding) : responder_text(finding),
			    connection->naks[RDMAFAULT_NAK_SEQUENCE].count &&
			    !connection->compared ? " or reordered" : "",
			    cost_text(finding));
	if (responses && connection->most_tries == 1 && may_hide_retransmits(connection))
		finding_extend_verdict(finding, "Retransmissions that were lost before the sniffer would not show, so the path may have been down in both directions.");
	add_tail_loss_rules(finding);
}

void detect_timeouts(struct finding *finding, int argument)
{
	const struct connection *connection = finding->connection;
	const struct event_count *spurious = &connection->spurious_timeouts;
	const struct event_count *after_nak = &connection->timeouts_after_nak;
	const struct rf_nic_profile *nic = connection->timeout ? connection->qp.nic : NULL;
	const struct rf_rtt *rtt = &connection->qp.rtt;
	bool too_short;

	if (!count_episodes(finding, RDMAFAULT_CAUSE_TIMEOUT, 0))
		return;
	if (connection->timeout > 0)
		estimate_time_lost(finding, regular_timeout_ns(nic, connection->timeout));
	if (nic)
		explain_nic_timers(finding);
	else if (connection->timeout != NO_CODE)
		finding_add_evidence(finding, "The ACK timeout%s is %s.",
				     connection->timeout_estimated ? ESTIMATED : "",
				     timeout_text(connection->timeout));
	if (rtt_samples(rtt))
		finding_add_evidence(finding, "The median round trip takes %s, and 99%% take up to %s (%s).",
				     duration_text(rtt_percentile(rtt, 50)),
				     duration_text(rtt_percentile(rtt, 99)),
				     count_text(rtt_samples(rtt), "sample"));
	if (spurious->count)
		finding_add_evidence(finding, "In %s, the request was answered twice, so the first response was late and not lost.%s",
				     count_text(spurious->count, "timeout"),
				     finding_first_text(finding, spurious));
	if (connection->answered_timeouts)
		finding_add_evidence(finding, "In %s, the response had already passed the sniffer, so it was lost or delayed on its way from there to the requester.",
				     count_text(connection->answered_timeouts, "timeout"));
	if (after_nak->count)
		finding_add_evidence(finding, "In %s, the requester got a NAK or a response that skipped data, but still waited for the ACK timeout.%s",
				     count_text(after_nak->count, "timeout"),
				     finding_first_text(finding, after_nak));
	if (never_recovered(connection, RDMAFAULT_CAUSE_TIMEOUT)) {
		explain_failure(finding, WC_RETRY_EXC_ERR, "retry_cnt", connection->retry_cnt);
		finding_add_advice(finding, "Check that the peer's QP exists and is ready to receive, that both ends agree on QP numbers, PSNs and GIDs, and that every hop carries packets as large as the path MTU.");
	}
	if (connection->one_way)
		finding_add_evidence(finding, NO_RESPONSES);
	too_short = nic || connection->resends_early ? advise_on_adaptive_timer(finding) :
						       advise_on_timeout(finding);
	if (connection->timeout > 0)
		finding_add_rule(finding, "set timeout %d", connection->timeout);
	if (too_short && !connection->requests_lost && !connection->responses_lost)
		conclude_late_responses(finding);
	else
		conclude_losses(finding);
	if (finding->packet_loss && !connection->compared && !connection->answered_timeouts)
		finding_add_advice(finding, "From one end, a lost request and a lost ACK look the same. To learn which direction loses packets, capture at both ends and give both files to 'rdmafault diagnose'.");
}

void detect_adaptive_retransmits(struct finding *finding, int argument)
{
	const struct connection *connection = finding->connection;
	const struct first_waits *waits = &connection->first_waits;
	u64 lost = connection->time_lost[RDMAFAULT_CAUSE_TIMEOUT];

	finding->count = connection->qp.driver.value[DRIVER_ADAPTIVE_RETRANSMITS];
	if (connection->resends_early) {
		finding->count = connection_timeouts(connection);
		finding->episodes = connection->longest[RDMAFAULT_CAUSE_TIMEOUT];
	}
	if (!finding->count)
		return;
	finding_set_verdict(finding, "Packets between %s and %s were lost or late, and the NIC's adaptive retransmission resent them %s before the ACK timeout%s.",
			    requester_text(finding), responder_text(finding),
			    count_text(finding->count, "time"), !connection->resends_early ? "" :
			    temp_format(", which cost %s", duration_text(lost)));
	finding_add_evidence(finding, "The NIC got no ACK, and retransmitted before the ACK timeout expired.");
	if (connection->resends_early)
		finding_add_evidence(finding, "It first retransmitted after %s%s. %s",
				     duration_text(waits->shortest),
				     waits->longest - waits->shortest < waits->shortest / 10 ? "" :
				     temp_format(" to %s", duration_text(waits->longest)),
				     connection->timeout == NO_CODE && !connection->qp.nic ?
				     "No timeout code gives that time, but the adaptive timer of a ConnectX does." :
				     "That time does not depend on the QP's timeout.");
	finding_add_advice(finding, "Leave the QP's timeout as it is, because it does not set this time. Find the loss instead.");
	add_tail_loss_rules(finding);
}
