// SPDX-License-Identifier: GPL-2.0
/*
 * These findings are about QPs that failed. The first error of a connection is the cause, and what
 * its peer sees afterwards is an effect. QPs that failed in the same way share one finding.
 */
#include "state.h"

#define CAUSES_OF_REFUSAL (CAUSE_BIT(INVALID) | CAUSE_BIT(ACCESS) | CAUSE_BIT(OPERATION))

struct failure {
	struct end *end;
	const struct qp_record *qp;
	u64 time;
	int status;		/* It is NO_STATUS if it is not known, and for a post. */
	bool inferred;		/* The completion was not seen. */
	bool in_post;
	bool short_receive;
	struct finding *cause;
	struct finding *finding;
};

struct failures {
	struct host_state *host;
	struct failure *list;
	size_t count;
	struct failure **firsts;	/* Each is the first of a finding that others may join. */
	size_t first_count;
};

static u64 naks(const struct qp_record *qp, int first, enum rdmafault_nak kind)
{
	return qp->counters.value[first + kind];
}

/* Return: whether the driver counted @counter for the QP, or for QPs that include it. */
static bool driver_counted(const struct host_state *host, const struct qp_record *qp,
			   enum driver_counter counter)
{
	array_for_each(port, host->report->ports, host->report->port_count)
		if (set_covers(port, qp) && port->driver.value[counter])
			return true;
	return qp->driver.value[counter];
}

/* An application polls its completions without the kernel, but the wire shows most reasons. */
static int infer_status(const struct host_state *host, const struct end *end)
{
	const struct connection *connection = end->connection;
	const struct qp_record *qp = &connection->qp;
	/* The retries may have begun before the interval. */
	const struct qp_record *whole = qps_find(host->qps, end->id);
	bool unseen = qp->no_wire;
	int kind;

	for (kind = RDMAFAULT_NAK_INVALID; kind <= RDMAFAULT_NAK_OPERATION; kind++)
		if (naks(qp, RDMAFAULT_C_NAKS_RECEIVED, kind))
			return WC_REM_INV_REQ_ERR + kind - RDMAFAULT_NAK_INVALID;
	if (connection->retries_exhausted)
		return connection->last_cause == RDMAFAULT_CAUSE_RNR ? WC_RNR_RETRY_EXC_ERR :
								       WC_RETRY_EXC_ERR;
	if ((unseen || naks(qp, RDMAFAULT_C_NAKS_RECEIVED, RDMAFAULT_NAK_RNR)) &&
	    driver_counted(host, qp, DRIVER_RNR_RETRIES_EXCEEDED))
		return WC_RNR_RETRY_EXC_ERR;
	if ((unseen || !connection->retry_cnt ||
	     whole->counters.value[RDMAFAULT_C_RETRANSMITTED_PACKETS]) &&
	    driver_counted(host, qp, DRIVER_RETRIES_EXCEEDED))
		return WC_RETRY_EXC_ERR;
	return NO_STATUS;
}

static struct failure examine(const struct host_state *host, struct end *end)
{
	const struct qp_record *qp = &end->connection->qp;
	struct failure failure = { end, qp, qp_failure_time(host, qp) };

	failure.inferred = failure.time != qp->error_time;
	failure.in_post = !failure.inferred && qp->error_in_post;
	failure.status = failure.inferred ? infer_status(host, end) : qp_error_status(qp);
	/* Only a receive completes at a responder. Soft-RoCE has statuses of its own for this. */
	failure.short_receive = !failure.inferred && qp_has_refused(qp) &&
		(failure.status == WC_LOC_LEN_ERR || failure.status == WC_LOC_QP_OP_ERR ||
		 failure.status == WC_REM_INV_REQ_ERR);
	return failure;
}

static bool is_local(const struct failure *failure)
{
	return failure->short_receive ||
	       (failure->status != NO_STATUS &&
		status_info(failure->status)->origin == ORIGIN_LOCAL);
}

/* A responder may poll its error after the requester has polled the answer to it. */
static int compare_failures(const void *left, const void *right)
{
	const struct failure *a = left, *b = right;

	return COMPARE(is_local(b), is_local(a)) ?:
	       COMPARE(b->status == NO_STATUS, a->status == NO_STATUS) ?:
	       COMPARE(a->inferred, b->inferred) ?: COMPARE(a->time, b->time);
}

/* Return: the finding of @connection that shows how a QP comes to have @status, or NULL. */
static struct finding *symptom_of(const struct connection *connection, int status)
{
	if (status == WC_RETRY_EXC_ERR)
		return connection_finding(connection, CAUSE_BIT(TIMEOUT)) ?:
		       connection_finding(connection, CAUSES_OF_LOSS);
	if (status == WC_RNR_RETRY_EXC_ERR)
		return connection_finding(connection, CAUSE_BIT(RNR));
	return status >= WC_REM_INV_REQ_ERR && status <= WC_REM_OP_ERR ?
	       connection_finding(connection, CAUSES_OF_REFUSAL) : NULL;
}

static struct finding *own_symptom(const struct failure *failure)
{
	return failure->short_receive ? NULL :
					symptom_of(failure->end->connection, failure->status);
}

static struct finding *shared_symptom(const struct report *report, const struct failure *failure)
{
	array_for_each(each, report->connections, report->connection_count)
		if ((*each)->shared_by && failure->qp->no_wire &&
		    set_covers(&(*each)->qp, failure->qp))
			return symptom_of(*each, failure->status);
	return NULL;
}

static struct finding *find_cause(const struct host_state *host, const struct failure *failure)
{
	struct finding *outer = failure->end->cause;
	const struct end *peer = end_of_peer(host, failure->end);

	/* Only a wrong MTU or a dead device makes a request that is right fail locally. */
	if (is_local(failure))
		return outer && (outer->cause == CAUSE_MTU_MISMATCH ||
				 (outer->cause == CAUSE_EVENT && outer->fatal)) ? outer : NULL;
	return own_symptom(failure) ?: outer ?: shared_symptom(host->report, failure) ?:
	       peer && qp_has_refused(failure->qp) ?
	       connection_finding(peer->connection, CAUSES_OF_REFUSAL) : NULL;
}

/* The peer of a QP that has failed gets a NAK or no answer, and then fails too. */
static void blame_peers(const struct host_state *host, const struct failure *failure, bool first)
{
	const struct qp_record *qp = failure->qp;
	struct end *peer = end_of_peer(host, failure->end);

	if (peer && qp_has_refused(qp))
		end_blame(peer, failure->finding, CAUSES_OF_REFUSAL);
	if (peer && (end_has_failed(host, peer) || qp_is_stalled(&peer->connection->qp)))
		end_blame(peer, failure->finding, CAUSE_BIT(TIMEOUT));
	if (!first || failure->inferred)
		return;
	/* An owner answers one error by closing all of its QPs, whose peers then fail as well. */
	for_each_end(end, host)
		if (end->peer && end->peer->pid == qp->pid && end_has_failed(host, end) &&
		    !strcmp(end->peer->owner ?: "", qp->owner ?: "") && !end->peer->failed &&
		    end->peer->progress[RDMAFAULT_P_ENDED] &&
		    qp_failure_time(host, &end->connection->qp) > failure->time)
			end_blame(end, failure->finding, CAUSE_BIT(TIMEOUT));
}

static bool is_alike(const struct failure *a, const struct failure *b)
{
	return a->cause == b->cause && a->status == b->status && a->in_post == b->in_post &&
	       a->short_receive == b->short_receive && a->inferred == b->inferred &&
	       (a->inferred ? qp_has_refused(a->qp) == qp_has_refused(b->qp) :
		a->qp->vendor_err == b->qp->vendor_err && a->qp->error == b->qp->error);
}

/* Return: whether the finding is new. */
static bool join_finding(struct failures *all, struct failure *failure)
{
	struct finding finding = finding_init(all->host->report, CAUSE_ERROR, "failed QP");
	/* The search for black holes must see which connections' status 12 is explained. */
	bool alone = failure->cause && (failure->status == WC_RETRY_EXC_ERR ||
					failure->cause->connection == failure->end->connection);

	array_for_each(first, all->firsts, alone ? 0 : all->first_count)
		if (is_alike(*first, failure)) {
			failure->finding = (*first)->finding;
			failure->finding->count++;
			return false;
		}
	finding.connection = failure->end->connection;
	finding.count = 1;
	/* A ULP may post again after its queue was full. */
	finding.fatal = !failure->in_post || failure->qp->progress[RDMAFAULT_P_ENDED];
	failure->finding = finding_add(&finding);
	if (failure->cause)
		finding_explain(failure->cause, failure->finding);
	if (!alone)
		*array_append(all->firsts, all->first_count) = failure;
	return true;
}

static void describe_post(struct finding *finding, const struct qp_record *qp, const char *who)
{
	bool full = !strcmp(qp->error, "ENOMEM");

	finding_set_verdict(finding, "%s had a post refused with %s: %s.", who, qp->error,
			    full ? "the queue was full" :
				   "the request does not fit the QP or its state, or the device has failed");
	finding_add_advice(finding, "%s", full ?
			   "Poll the completions before posting more, signal some of the sends, or make the queue deeper." :
			   "Check the request's opcode and its number of SGEs against the QP, and read the kernel log (dmesg).");
	finding_add_rule(finding, "fail post_send%s nth 20",
			 full ? " errno ENOMEM" : " errno EINVAL");
}

static void describe_unknown(struct finding *finding, const struct qp_record *qp, const char *who)
{
	if (qp_has_refused(qp)) {
		finding_set_verdict(finding, "%s refused a request of its peer, and went to the error state. The two applications disagree on a length, a key or an operation.",
				    who);
		finding_add_advice(finding, "Run 'rdmafault diagnose' at the peer, or read the status in its log. Status 9 or 11 usually means that a receive here was too short, and status 10 means a wrong rkey or address.");
		finding_add_rule(finding, "dir rx nak %s nth 20",
				 naks(qp, RDMAFAULT_C_NAKS_SENT, RDMAFAULT_NAK_ACCESS) ?
				 "access" : "invalid");
		return;
	}
	finding_set_verdict(finding, "%s went to the error state%s. %s", who, qp->no_wire ? "" :
			    " with no NAK and no exhausted retries, so it failed locally, as with a wrong lkey or length",
			    qp->error ? "Its completions were all flushes, which give no reason." :
					"Only its owner saw the status.");
	if (qp->error || !qp->pid)
		finding_add_advice(finding, "Look for an asynchronous event, such as QP_FATAL or CQ_ERR, in the owner's log and in the kernel log (dmesg).");
	else
		finding_add_advice(finding, "Give the application's log to 'rdmafault diagnose'. The first completion that is not a flush (status 5) has the reason.");
	finding_add_rule(finding, "qp_error nth 20");
}

static void describe_status(struct finding *finding, const struct failure *failure, const char *who)
{
	int vendor_err = !failure->inferred && failure->qp->vendor_err ?
			 (int)failure->qp->vendor_err : NO_CODE;
	int meant = failure->short_receive ? WC_LOC_LEN_ERR : failure->status;

	finding_set_verdict(finding, "%s failed with %s%s: %s.", who, status_text(failure->status),
			    vendor_err == NO_CODE ? "" :
			    temp_format(", vendor_err %#x", vendor_err),
			    !failure->short_receive ? status_info(meant)->meaning :
			    failure->status == WC_LOC_QP_OP_ERR ?
			    "a receive was too short for the peer's message, or else was not in registered memory" :
			    "a receive was too short for the peer's message");
	finding_set_status(finding, meant, vendor_err);
	finding->status = failure->status;
	if (meant != failure->status)
		finding_add_evidence(finding, "Soft-RoCE gives such a receive status %d instead of status 1.",
				     failure->status);
	if (failure->inferred)
		finding_add_evidence(finding, "The completion was not seen. The status follows from the NAKs and the retries that were counted.");
}

/* The failures of one finding are all at or after @first. */
static void describe(const struct failures *all, const struct failure *first)
{
	struct finding *finding = first->finding;
	const struct qp_record *qp = first->qp;
	const char *link = qp->link;
	u64 flushes = 0, faults = 0, left = finding->count;
	char *who;

	for (const struct failure *each = first; left; each++) {
		if (each->finding != finding)
			continue;
		left--;
		flushes += each->qp->counters.value[RDMAFAULT_C_COMPLETIONS + WC_WR_FLUSH_ERR];
		faults += each->qp->counters.value[RDMAFAULT_C_INJECTED];
		link = strcmp(each->qp->link, qp->link) ? NULL : link;
	}
	who = format_string("QP %u of %s on %s%s", qp->lqpn,
			    process_text(qp->owner ?: qp->comm, qp->pid),
			    temp_text(escaped(qp->link)), finding->count == 1 ? "" :
			    temp_format(", like %s,", count_text(finding->count - 1, "other QP")));
	finding_add_evidence(finding, "The %s at %s.", first->inferred ? "failure was noticed" :
			     first->in_post ? "post failed" : "first completion with an error came",
			     clock_text(first->time));
	if (first->status != NO_STATUS)
		describe_status(finding, first, who);
	else if (first->in_post)
		describe_post(finding, qp, who);
	else
		describe_unknown(finding, qp, who);
	if (flushes)
		finding_add_evidence(finding, "Status 5 is only a flush that follows the failure: %s.",
				     count_text(flushes, "completion"));
	if (faults)
		finding_add_evidence(finding, "rdmafault injected %s here during the interval.",
				     count_text(faults, "fault"));
	if (is_local(first) && !first->cause)
		finding_blame_host(finding, link);
	free(who);
}

static void note_earlier_failures(struct host_state *host)
{
	const struct qp_record *first = NULL;
	size_t count = 0;

	for_each_qp(qp, host->qps)
		if (qp->failed && !qp->closed && qp_failure_time(host, qp) <= host->report->start &&
		    !count++)
			first = qp;
	if (first)
		lines_add(&host->report->notes, "%s had failed before the interval began. One is QP %u of %s on %s. Run 'rdmafault stat show --verbs state ERR' to list them.",
			  count_text(count, "QP"), first->lqpn,
			  process_text(first->owner ?: first->comm, first->pid),
			  temp_text(escaped(first->link)));
}

void errors_explain(struct host_state *host)
{
	struct failures all = { host };

	note_earlier_failures(host);
	for_each_end(end, host)
		if (end_has_failed(host, end))
			*array_append(all.list, all.count) = examine(host, end);
	if (all.count)
		qsort(all.list, all.count, sizeof(*all.list), compare_failures);
	array_for_each(failure, all.list, all.count) {
		bool first;

		failure->cause = find_cause(host, failure);
		/* The finding that the failure was inferred from already tells of it. */
		if (failure->inferred && (own_symptom(failure) ||
					  (failure->cause && qp_has_refused(failure->qp))))
			continue;
		first = join_finding(&all, failure);
		/* Where nothing shows the packets, both ends may have lost the same path. */
		if (!failure->cause && (is_local(failure) || !failure->qp->no_wire))
			blame_peers(host, failure, first);
	}
	array_for_each(failure, all.list, all.count)
		if (failure->finding && !failure->finding->verdict)
			describe(&all, failure);
	free(all.list);
	free(all.firsts);
}
