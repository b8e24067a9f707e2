// SPDX-License-Identifier: GPL-2.0
/* Findings that only a live QP, or its driver, gives. */
#include "findings.h"

/* What a live QP tells of a requester that is not watched. */
static void find_as_responder(struct report *report, const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;
	const u64 *sent = qp->counters.value + RDMAFAULT_C_NAKS_SENT;
	u64 rnr = sent[RDMAFAULT_NAK_RNR] ?: qp->driver.value[DRIVER_OUT_OF_BUFFER];
	u64 gaps = sent[RDMAFAULT_NAK_SEQUENCE] ?: qp->driver.value[DRIVER_OUT_OF_SEQUENCE];
	struct finding *finding;

	if (rnr) {
		finding = finding_add(report, connection, "rnr_sent", rnr, "refused request");
		lines_add(&finding->evidence, "This end is the responder, and had no receive posted.");
		finding_explain_rnr(finding, attribute_of(qp, QP_MIN_RNR_TIMER), false);
	}
	/* The requests behind a refused one are out of sequence too. */
	if (gaps > rnr) {
		finding = finding_add(report, connection, "sequence_sent", gaps - rnr, "gap");
		lines_add(&finding->evidence, "This end is the responder: requests are lost or reordered on the way to it.");
		fabric_explain_loss(report, finding);
	}
}

static void find_adaptive(struct report *report, const struct connection *connection, u64 count)
{
	struct finding *finding = finding_add(report, connection, "adaptive", count,
					      "adaptive retransmission");

	lines_add(&finding->evidence, "The NIC missed an ACK, and sent again before the ACK timeout had passed.");
	fabric_explain_loss(report, finding);
}

static void find_error(struct report *report, const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;
	struct finding *finding = finding_add(report, connection, "error", 1, "failed QP");

	lines_add(&finding->evidence, "A %s ended with %s at %s.",
		  qp->error_in_post ? "post" : "work request", qp->error ?: "an error",
		  clock_text(qp->error_time));
	lines_add(&finding->advice, "See the kernel's log, and the peer's, for what the consumer made of it.");
}

void findings_add_live(struct report *report, const struct connection *connection)
{
	const struct qp_record *qp = &connection->qp;

	if (!connection->peer_is_watched)
		find_as_responder(report, connection);
	if (qp->driver.value[DRIVER_ADAPTIVE_RETRANSMITS])
		find_adaptive(report, connection, qp->driver.value[DRIVER_ADAPTIVE_RETRANSMITS]);
	/* A flush alone is how every connection ends. */
	if (qp->error_time > report->start && strcmp(qp->error ?: "", "WR_FLUSH_ERR"))
		find_error(report, connection);
}
