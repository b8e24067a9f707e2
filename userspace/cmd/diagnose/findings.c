// SPDX-License-Identifier: GPL-2.0
/* What is wrong, how we know, and what to do about it. */
#include "findings.h"

/* A timeout is well chosen at this many times the slow round trips. */
#define TIMEOUT_MARGIN 10
/* 4.2 ms: below it, a busy host's scheduling alone causes timeouts. */
#define TIMEOUT_ADVISED_MIN 10
#define RNR_TIMER_ADVISED 12
#define RNR_TIMER_LONG_NS (10 * NSEC_PER_MSEC)
#define RETRY_FOR_EVER 7

#define NO_RESPONSES "The capture has no response to this connection: it holds one direction only, or the peer never answered."

struct finding *finding_add(struct report *report, const struct connection *connection,
			    const char *cause, u64 count, const char *noun)
{
	struct finding *finding;

	report->findings = grown(report->findings, report->finding_count, sizeof(*finding));
	finding = &report->findings[report->finding_count];
	*finding = (struct finding){
		.cause = cause,
		.connection = connection,
		.subject = connection ? connection_name(connection) : NULL,
		.summary = checked(strdup(counted(count, noun))),
		.count = count,
		.order = report->finding_count++,
	};
	return finding;
}

const char *moment_text(const struct report *report, u8 capture, struct moment moment)
{
	const struct capture *source = &report->captures[capture ^ moment.far];

	if (!moment.frame)
		return clock_text(moment.time);
	return brief(format_string("frame %llu%s%s at %.6fs", moment.frame,
				   report->capture_count > 1 ? " of " : "",
				   report->capture_count > 1 ? source->label : "",
				   (double)(moment.time - source->start) / NSEC_PER_SEC));
}

/* The end of a sentence about @tally. */
const char *first_text(const struct report *report, const struct connection *connection,
		       const struct tally *tally)
{
	if (!tally->first.time)
		return "";
	return brief(format_string("%s %s, PSN %u", tally->count > 1 ? "; the first is" : ":",
				   moment_text(report, connection->capture, tally->first),
				   tally->first.psn));
}

static const char *timeout_text(int code)
{
	return brief(format_string("%d (%s)", code,
				   code ? duration(rf_ack_timeout_ns(code)) : "for ever"));
}

static const char *rnr_timer_text(int code)
{
	return brief(format_string("%d (%s)", code, duration(rf_rnr_timer_ns(code))));
}

static void add_episode(const struct report *report, struct finding *finding,
			const struct episode *episode)
{
	static const char *const signs[__RDMAFAULT_CAUSE_COUNT] = {
		[RDMAFAULT_CAUSE_SEQUENCE] = "the sequence NAK is",
		[RDMAFAULT_CAUSE_RNR] = "the RNR NAK is",
		[RDMAFAULT_CAUSE_IMPLIED] = "the response that skipped its data is",
	};
	char line[PATH_MAX];
	struct rf_text text = rf_text_in(line, sizeof(line));

	rf_text_add(&text, "PSN %u", episode->resend.psn);
	if (episode->sent_frame)
		rf_text_word(&text, "of frame %llu", episode->sent_frame);
	rf_text_word(&text, "is sent again %s %s, after a stall of %s",
		     episode->resend.frame ? "in" : "at",
		     moment_text(report, finding->connection->capture, episode->resend),
		     duration(episode->stall));
	if (episode->evidence_frame && signs[episode->cause])
		rf_text_add(&text, "; %s frame %llu", signs[episode->cause],
			    episode->evidence_frame);
	lines_add(&finding->evidence, "%s.", line);
}

static int compare_episodes(const void *left, const void *right)
{
	const struct episode *a = left, *b = right;

	return (a->resend.time > b->resend.time) - (a->resend.time < b->resend.time);
}

static struct finding *add_cause(struct report *report, const struct connection *connection,
				 enum rdmafault_cause cause, u64 count, const char *noun)
{
	struct finding *finding = finding_add(report, connection, rf_cause_name(cause), count,
					      noun);
	struct episode in_order[EXAMPLES_MAX];
	int i;

	finding->lost = connection->lost[cause];
	finding->episodes = connection->worst[cause];
	memcpy(in_order, finding->episodes, sizeof(in_order));
	qsort(in_order, EXAMPLES_MAX, sizeof(*in_order), compare_episodes);
	for (i = 0; i < EXAMPLES_MAX; i++)
		if (in_order[i].resend.time)
			add_episode(report, finding, &in_order[i]);
	if (count > EXAMPLES_MAX && finding->episodes[EXAMPLES_MAX - 1].resend.time)
		lines_add(&finding->evidence, "Those are the longest %d.", EXAMPLES_MAX);
	if (connection->qp.from_driver)
		lines_add(&finding->evidence, "The count is the driver's, which tells no PSNs or times.");
	if (connection->faults)
		lines_add(&finding->evidence, "rdmafault itself injected %s into this connection.",
			  counted(connection->faults, "fault"));
	return finding;
}

static void estimate(struct finding *finding, u64 each)
{
	if (finding->lost)
		return;
	finding->estimated = true;
	if (__builtin_mul_overflow(finding->count, each, &finding->lost))
		finding->lost = U64_MAX;
}

/* One episode with no answer yet may just be where the capture ends. */
static bool never_recovered(const struct connection *connection, enum rdmafault_cause cause)
{
	return connection->last_cause == cause &&
	       (connection->unanswered.count > 1 || connection->failed);
}

static void add_failure(const struct report *report, struct finding *finding, const char *status,
			const char *attribute, int retries)
{
	const struct connection *connection = finding->connection;
	const char *limit = retries == NO_CODE ? "" : brief(format_string(" (%d)", retries));

	if (connection->failed)
		lines_add(&finding->evidence, "The QP has gone into the error state.");
	else
		lines_add(&finding->evidence, "The capture shows no progress after the last %s%s.",
			  counted(connection->unanswered.count, "resend"),
			  first_text(report, connection, &connection->unanswered));
	lines_add(&finding->advice, "Once %s%s is used up, the QP fails with %s. Look for that in the program's log.",
		  attribute, limit, status);
}

/* Return: the shortest timeout with a safe margin over @rtt. */
static int timeout_for(u64 rtt)
{
	int code = TIMEOUT_ADVISED_MIN;

	while (code < TIMEOUT_MAX && rf_ack_timeout_ns(code) / TIMEOUT_MARGIN < rtt)
		code++;
	return code;
}

/* Return: whether the timeout is too short, and so is itself the cause. */
static bool judge_timeout(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	u64 slow = max(rtt_percentile(&connection->qp.rtt, 99), connection->latest_answer);
	int code = connection->timeout, advised = timeout_for(slow);

	if (code <= 0 || !slow)
		return false;
	if (2 * connection->late.count >= finding->count || 2 * slow > rf_ack_timeout_ns(code)) {
		lines_add(&finding->advice, "The ACK timeout is too short for round trips of up to %s. Raise the QP's timeout from %s to %s, or find what delays the answers: queues, PFC pauses or a stalled responder.",
			  duration(slow), timeout_text(code),
			  timeout_text(min(max(advised, code + 1), TIMEOUT_MAX)));
		return true;
	}
	if (advised + 2 <= code && !never_recovered(connection, RDMAFAULT_CAUSE_TIMEOUT))
		lines_add(&finding->advice, "The ACK timeout is needlessly long for round trips of up to %s. Lowering the QP's timeout from %s to %s makes each such loss %llu times cheaper, and the outage that retry_cnt rides out as much shorter. Some devices round short timeouts up.",
			  duration(slow), timeout_text(code), timeout_text(advised),
			  1ULL << (code - advised));
	return false;
}

static void add_timing(struct finding *finding)
{
	const struct connection *connection = finding->connection;
	const struct rf_rtt *rtt = &connection->qp.rtt;

	if (connection->timeout > 0)
		estimate(finding, rf_ack_timeout_ns(connection->timeout));
	if (connection->timeout != NO_CODE)
		lines_add(&finding->evidence, "The ACK timeout%s is %s.",
			  connection->timeout_estimated ? ", judged by the stalls," : "",
			  timeout_text(connection->timeout));
	if (rtt_samples(rtt))
		lines_add(&finding->evidence, "A round trip takes %s, and 99%% take up to %s (%s).",
			  duration(rtt_percentile(rtt, 50)), duration(rtt_percentile(rtt, 99)),
			  counted(rtt_samples(rtt), "sample"));
}

static void advise_own_qp(struct finding *finding)
{
	if (!finding->connection->work_known)
		lines_add(&finding->advice, "If READs or atomics share a QP with other work, that is all sent again behind a lost response. Give them a QP of their own.");
	else if (finding->connection->shares_reads)
		lines_add(&finding->advice, "READs or atomics share this QP with other work, which is all sent again behind a lost response. Give them a QP of their own.");
}

static void find_timeouts(struct report *report, const struct connection *connection, u64 count)
{
	struct finding *finding = add_cause(report, connection, RDMAFAULT_CAUSE_TIMEOUT, count,
					    "ACK timeout");
	bool too_short;

	add_timing(finding);
	if (connection->late.count)
		lines_add(&finding->evidence, "In %s the request was answered twice, so it was late and not lost%s.",
			  counted(connection->late.count, "timeout"),
			  first_text(report, connection, &connection->late));
	if (connection->ignored.count)
		lines_add(&finding->evidence, "In %s the requester had a NAK or a skipped response, and waited all the same%s.",
			  counted(connection->ignored.count, "timeout"),
			  first_text(report, connection, &connection->ignored));
	if (never_recovered(connection, RDMAFAULT_CAUSE_TIMEOUT)) {
		add_failure(report, finding, "RETRY_EXC_ERR (status 12)", "retry_cnt",
			    connection->retry_cnt);
		lines_add(&finding->advice, "Check that the peer's QP is alive and ready to receive, that both ends agree on QP numbers, PSNs and GIDs, and that the path carries packets of the path MTU.");
	}
	if (connection->one_way)
		lines_add(&finding->evidence, NO_RESPONSES);
	too_short = judge_timeout(finding);
	if (!too_short || connection->requests_lost || connection->responses_lost)
		fabric_explain_loss(report, finding);
}

static void find_sequence_naks(struct report *report, const struct connection *connection,
			       u64 count)
{
	const struct tally *naks = &connection->naks[RDMAFAULT_NAK_SEQUENCE];
	struct finding *finding = add_cause(report, connection, RDMAFAULT_CAUSE_SEQUENCE, count,
					    "sequence NAK");

	lines_add(&finding->evidence, "The responder missed a request and got a later one: requests are lost or reordered on the way to it%s.",
		  finding->episodes->resend.time ? "" : first_text(report, connection, naks));
	if (connection->reordered) {
		lines_add(&finding->evidence, "The capture shows %s out of order.",
			  counted(connection->reordered, "request"));
		lines_add(&finding->advice, "Keep each QP on one path: look for per-packet load balancing in bonds, ECMP and adaptive routing.");
	}
	fabric_explain_loss(report, finding);
}

void finding_explain_rnr(struct finding *finding, int timer, bool guessed)
{
	if (timer != NO_CODE) {
		lines_add(&finding->evidence, "The responder's min_rnr_timer%s is %s.",
			  guessed ? ", judged by the stalls," : "", rnr_timer_text(timer));
		estimate(finding, rf_rnr_timer_ns(timer));
	}
	if (timer != NO_CODE && rf_rnr_timer_ns(timer) > RNR_TIMER_LONG_NS)
		lines_add(&finding->advice, "Each RNR NAK stops the QP for %s.%s Set the responder's min_rnr_timer to %s, with ibv_modify_qp() or, in the kernel, rdma_set_min_rnr_timer().",
			  duration(rf_rnr_timer_ns(timer)),
			  timer ? "" :
			  " Code 0 is the longest wait, not the shortest, and the CM's default.",
			  rnr_timer_text(RNR_TIMER_ADVISED));
	lines_add(&finding->advice, "The responder's receive queue is too shallow, or is refilled too late. Post more receives ahead of the sender, or limit the sender with credits.");
}

static void find_rnr_naks(struct report *report, const struct connection *connection, u64 count)
{
	const struct tally *naks = &connection->naks[RDMAFAULT_NAK_RNR];
	struct finding *finding = add_cause(report, connection, RDMAFAULT_CAUSE_RNR, count,
					    "RNR NAK");

	lines_add(&finding->evidence, "The responder had no receive posted%s.",
		  finding->episodes->resend.time ? "" : first_text(report, connection, naks));
	finding_explain_rnr(finding, connection->rnr_timer, connection->rnr_timer_estimated);
	if (never_recovered(connection, RDMAFAULT_CAUSE_RNR) &&
	    connection->rnr_retry != RETRY_FOR_EVER)
		add_failure(report, finding, "RNR_RETRY_EXC_ERR (status 13)", "rnr_retry",
			    connection->rnr_retry);
}

static void find_implied_naks(struct report *report, const struct connection *connection,
			      u64 count)
{
	struct finding *finding = add_cause(report, connection, RDMAFAULT_CAUSE_IMPLIED, count,
					    "implied NAK");

	lines_add(&finding->evidence, "A READ or atomic response was lost or overtaken on the way back, and a later response arrived.");
	advise_own_qp(finding);
	fabric_explain_loss(report, finding);
}

static void find_unknown(struct report *report, const struct connection *connection, u64 count)
{
	struct finding *finding = add_cause(report, connection, RDMAFAULT_CAUSE_UNKNOWN, count,
					    "unexplained retransmission");

	if (connection->one_way) {
		lines_add(&finding->evidence, NO_RESPONSES);
		lines_add(&finding->advice, "Capture both directions. If this is both, check that the peer's QP is alive and that the path works.");
	} else if (connection->qp.from_driver) {
		lines_add(&finding->evidence, "This driver does not tell timeouts, sequence NAKs and implied NAKs apart.");
		fabric_explain_loss(report, finding);
	} else {
		lines_add(&finding->evidence, "No NAK was seen, and a timeout is not the likely cause.");
		lines_add(&finding->advice, "Watch from the connection's start, at the requester, with a sniffer that keeps up (tcpdump -s 128 -B 65536).");
	}
}

static void find_fatal_naks(struct report *report, const struct connection *connection)
{
	static const struct {
		const char *cause, *noun, *status, *advice;
	} kinds[] = {
		[RDMAFAULT_NAK_INVALID] = {
			"invalid", "invalid-request NAK", "REM_INV_REQ_ERR (status 9)",
			"Check that the receive is as long as the SEND, that the responder's QP allows the operation, and that max_rd_atomic is within its max_dest_rd_atomic."
		},
		[RDMAFAULT_NAK_ACCESS] = {
			"access", "remote-access NAK", "REM_ACCESS_ERR (status 10)",
			"Check the request's rkey, address and length against the responder's MR, its access flags, and whether it was still registered."
		},
		[RDMAFAULT_NAK_OPERATION] = {
			"operation", "remote-operation NAK", "REM_OP_ERR (status 11)",
			"Look at the responder's own completions and events: often a receive has a bad lkey or address."
		},
	};
	int kind;

	for (kind = RDMAFAULT_NAK_INVALID; kind <= RDMAFAULT_NAK_OPERATION; kind++) {
		const struct tally *naks = &connection->naks[kind];
		struct finding *finding;

		if (!naks->count)
			continue;
		finding = finding_add(report, connection, kinds[kind].cause, naks->count,
				      kinds[kind].noun);
		lines_add(&finding->evidence, "The responder refused a request, which fails the QP with %s%s.",
			  kinds[kind].status, first_text(report, connection, naks));
		lines_add(&finding->advice, "%s", kinds[kind].advice);
	}
}

/* A NAK that starts no episode still counts, unless another finding accounts for it. */
static u64 occurrences(const struct connection *connection, enum rdmafault_cause cause)
{
	u64 episodes = episodes_of(connection, cause);
	u64 rnr_naks = connection->naks[RDMAFAULT_NAK_RNR].count;

	if (!episodes && cause == RDMAFAULT_CAUSE_RNR)
		return rnr_naks;
	if (!episodes && cause == RDMAFAULT_CAUSE_SEQUENCE && !rnr_naks &&
	    !connection->ignored.count)
		return connection->naks[RDMAFAULT_NAK_SEQUENCE].count;
	return episodes;
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	if (a->lost != b->lost)
		return a->lost < b->lost ? 1 : -1;
	return a->order > b->order ? 1 : -1;
}

void findings_make(struct report *report)
{
	static void (*const finders[])(struct report *, const struct connection *, u64) = {
		[RDMAFAULT_CAUSE_TIMEOUT] = find_timeouts,
		[RDMAFAULT_CAUSE_SEQUENCE] = find_sequence_naks,
		[RDMAFAULT_CAUSE_RNR] = find_rnr_naks,
		[RDMAFAULT_CAUSE_IMPLIED] = find_implied_naks,
		[RDMAFAULT_CAUSE_UNKNOWN] = find_unknown,
	};
	size_t i;
	int cause;

	for (i = 0; i < report->connection_count; i++) {
		const struct connection *connection = report->connections[i];

		find_fatal_naks(report, connection);
		for_each_cause(cause)
			if (occurrences(connection, cause))
				finders[cause](report, connection, occurrences(connection, cause));
		if (report->capture_count)
			latency_find(report, connection);
		else
			findings_add_live(report, connection);
	}
	fabric_find(report);
	if (report->finding_count)
		qsort(report->findings, report->finding_count, sizeof(*report->findings),
		      compare_findings);
}
