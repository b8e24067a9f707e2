/* SPDX-License-Identifier: GPL-2.0 */
/* A finding says what is wrong, how the report shows it, and what to do about it. */
#ifndef RF_CMD_DIAGNOSE_FINDINGS_H
#define RF_CMD_DIAGNOSE_FINDINGS_H

#include "cmd/diagnose/report/report.h"
#include "util/outfile.h"

/* A detector is called once for each object of its scope. */
enum finding_scope {
	FINDING_CONNECTION,
	FINDING_PORT,
	FINDING_CAPTURE,
	FINDING_PAUSE_SOURCE,
};

/* Findings are ranked by time lost. Among equals, the higher severity comes first. */
enum finding_severity {
	SEVERITY_LOW = 1,	/* The fabric slows traffic down on purpose. */
	SEVERITY_MEDIUM,	/* The fabric damages, drops or stops packets. */
	SEVERITY_HIGH,		/* A QP has stalled or failed. */
};

/* A detector sets @finding->count and adds evidence. If the count stays 0, there is no finding. */
typedef void finding_detector(struct finding *finding);

struct finding_type {
	const char *cause;	/* This is the value in JSON, so it must never change. */
	enum finding_severity severity;
	finding_detector *detect;
	const char *noun;	/* The summary is the count and this noun. */
	enum finding_scope scope;
	int argument;		/* This tells a detector that serves several rows what to count. */
	bool packet_loss;	/* The finding also gets the checklist for packet loss. */
	const char *help;	/* Of several rows with the same cause, only the first has it. */
	const char *advice[2];	/* This follows any advice that the detector adds. */
};

struct finding {
	/* These are set before the detector runs. Objects outside the scope are NULL. */
	const struct finding_type *type;
	const struct report *report;
	const struct connection *connection;
	const struct qp_record *port;
	const struct capture *capture;		/* Frame numbers refer to this capture. */
	const struct pause_source *pause_source;
	/* These start as the row has them, and the detector may change them. */
	const char *noun;
	bool packet_loss;

	u64 count;
	u64 time_lost;		/* It is 0 if it is not known. */
	bool estimated;		/* @time_lost is the count multiplied by a timer. */
	const struct episode *episodes;		/* These are the longest, or NULL. */
	struct lines evidence, advice;
	char *subject;
	size_t order;
};

#define finding_add_evidence(finding, ...) lines_add(&(finding)->evidence, __VA_ARGS__)
#define finding_add_advice(finding, ...) lines_add(&(finding)->advice, __VA_ARGS__)

void findings_detect(struct report *report);
void findings_print_help(void);

const char *finding_title(const struct finding *finding);
const char *finding_frame_text(const struct finding *finding, struct frame_ref where);
const char *finding_first_text(const struct finding *finding, const struct event_count *events);

finding_detector detect_timeouts, detect_sequence_naks, detect_rnr_naks, detect_implied_naks,
	detect_unknown_retransmits, detect_rnr_naks_sent, detect_sequence_naks_sent,
	detect_adaptive_retransmits;
finding_detector detect_fatal_naks, detect_slow_rtts, detect_unanswered_request, detect_qp_error;
finding_detector detect_bad_icrcs, detect_bad_icrcs_without_qp, detect_pauses, detect_congestion,
	detect_port_counter;

#endif
