// SPDX-License-Identifier: GPL-2.0
/* This file decides which connections have failed, and runs the folder's steps in their order. */
#include "cmd/diagnose/findings/status.h"
#include "history.h"

/* Fewer retransmissions in a row happen by chance on a lossy path, as a capture ends. */
#define STUCK_TRIES 3
/* Applications ask for 6 or 7 retries, with few exceptions. */
#define USUAL_RETRIES 6
/* A ConnectX doubles its wait, so a silence must be longer than that to mean anything. */
#define GAVE_UP_GAPS 3

static u64 capture_end(const struct report *report, const struct connection *connection)
{
	return report->captures[connection->capture].end;
}

static bool fell_silent(const struct report *report, const struct connection *connection)
{
	return (capture_end(report, connection) - connection->path->last_request) / GAVE_UP_GAPS >
	       connection->path->last_gap;
}

static bool live_qp_is_stuck(const struct report *report, const struct connection *connection)
{
	const struct stall *stall = &connection->stall;
	const struct qp_record *qp = &connection->qp;

	if (connection->last_cause == RDMAFAULT_CAUSE_RNR || connection->shared_by)
		return false;
	if (connection->retries_exhausted)
		return true;
	/* If the packets are seen and none timed out, the path did not cause a status 12. */
	if (qp->error_time > report->start && qp_error_status(qp) == WC_RETRY_EXC_ERR)
		return stall->tries || !qp->measured[RDMAFAULT_C_RETRANSMITS] || qp->from_driver;
	return stall->tries >= STUCK_TRIES && qp->stalled_ns >= report->end - stall->lost_until;
}

/* A connection is stuck if it retransmitted one PSN again and again, and never got past it. */
bool connection_is_stuck(const struct report *report, const struct connection *connection)
{
	const struct path_history *history = connection->path;
	const struct stall *stall = &connection->stall;

	if (report->live)
		return live_qp_is_stuck(report, connection);
	if (!history || stall->tries < 2 || connection->last_cause == RDMAFAULT_CAUSE_RNR ||
	    connection->refused.kinds)
		return false;
	/* Without the responses, only new requests show that an answer came. */
	if ((connection->one_way || history->answered) && history->sent_more)
		return false;
	if (history->answered && history->answered_tries + 1 < stall->tries)
		return false;
	return stall->tries >= STUCK_TRIES ||
	       (!history->answered && fell_silent(report, connection));
}

/* The error is the effect of the connection's finding for one of @causes. */
static void add_error(struct report *report, const struct connection *connection, int status,
		      u64 causes, const char *evidence)
{
	struct finding finding = finding_init(report, CAUSE_ERROR, "failed QP");

	for_each_finding_of(cause, connection)
		if (finding_is_one_of(cause, causes))
			finding.caused_by = cause;
	finding.connection = connection;
	finding.capture = &report->captures[connection->capture];
	finding.count = 1;
	finding.fatal = true;
	finding.status = status;
	finding_set_verdict(&finding, "%s failed with %s.", connection_name(connection),
			    status_text(status));
	finding_add_evidence(&finding, "%s So the QP has probably failed with %s.", evidence,
			     status_text(status));
	finding_add_advice(&finding, "Look for that status in the application's log.");
	if (finding.caused_by)
		finding.reproduce = finding.caused_by->reproduce;
	finding_add(&finding);
}

/* A capture shows no completions, but the packets show which one the requester must have got. */
static void add_errors(struct report *report, const struct connection *connection)
{
	u32 retries = connection->retry_cnt == NO_CODE ? USUAL_RETRIES : connection->retry_cnt;
	u32 tries = connection->stall.tries;

	for_each_finding_of(finding, connection)
		if (finding->status != NO_STATUS && finding->cause != CAUSE_ERROR) {
			add_error(report, connection, finding->status, 1ULL << finding->cause,
				  finding->cause == CAUSE_RNR ?
				  "The requester did not retransmit after its last RNR NAK." :
				  "A NAK of this kind ends the connection.");
			return;
		}
	if (connection_is_stuck(report, connection) &&
	    (fell_silent(report, connection) || (tries >= retries && tries <= RETRY_CNT_MAX &&
						 !connection->resends_early)))
		add_error(report, connection, WC_RETRY_EXC_ERR,
			  CAUSE_BIT(TIMEOUT) | CAUSE_BIT(UNKNOWN),
			  temp_format("The requester stopped after %s in a row.",
				      count_text(tries, "retransmission")));
}

void path_explain(struct report *report)
{
	array_for_each(connection, report->connections, report->connection_count)
		if ((*connection)->path)
			add_errors(report, *connection);
	explain_mtu_mismatches(report);
	explain_outages(report);
	explain_black_holes(report);
	explain_reordering(report);
}
