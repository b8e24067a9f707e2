/* SPDX-License-Identifier: GPL-2.0 */
/* A finding says what is wrong, how the report shows it, and what to do about it. */
#ifndef RF_CMD_DIAGNOSE_FINDINGS_H
#define RF_CMD_DIAGNOSE_FINDINGS_H

#include "cmd/diagnose/report/report.h"

#define NO_STATUS (-1)
/* A replay runs in the lab, whose QPs have this path MTU. */
#define LAB_PATH_MTU 1024

#define CHECK_LINKS "Link errors: look for rising CRC and symbol error counters on each hop (ethtool -S, perfquery). Where they rise, replace the cable or the optic."
#define CHECK_BUFFERS "Buffers: look for discards on the switch ports and on the receiving NIC, and for many senders to one port (incast)."
#define CHECK_PFC "PFC: check that the traffic's priority is lossless on every hop, and that every hop maps DSCP and PCP to that priority in the same way."
#define CHECK_ECN "ECN: check that the switches mark packets before they pause or drop, and that the NICs answer the marks with CNPs and slow down."

/* Each has a row in causes.c. */
enum finding_cause {
	CAUSE_BLACKHOLE,
	CAUSE_OUTAGE,
	CAUSE_HOP_LIMIT,
	CAUSE_FILTERED,
	CAUSE_GID_MISMATCH,
	CAUSE_MTU_MISMATCH,
	CAUSE_REORDERING,
	CAUSE_REJECTED,
	CAUSE_UNREACHABLE,
	CAUSE_ERROR,
	CAUSE_VERB_FAILED,
	CAUSE_EVENT,
	CAUSE_LINK_DOWN,
	CAUSE_PFC_STORM,
	CAUSE_PFC_DEADLOCK,
	CAUSE_SHARED_PRIORITY,
	CAUSE_MICROBURST,
	CAUSE_INCAST,
	CAUSE_CNPS_IGNORED,
	CAUSE_MEMLOCK,
	CAUSE_ARP_FLUX,
	CAUSE_INVALID,
	CAUSE_ACCESS,
	CAUSE_OPERATION,
	CAUSE_TIMEOUT,
	CAUSE_SEQUENCE,
	CAUSE_RNR,
	CAUSE_IMPLIED,
	CAUSE_UNKNOWN,
	CAUSE_ADAPTIVE,
	CAUSE_SLOW,
	CAUSE_UNANSWERED,
	CAUSE_RNR_SENT,
	CAUSE_SEQUENCE_SENT,
	CAUSE_ICRC,
	CAUSE_PFC,
	CAUSE_ECN,
	CAUSE_TCP,
	CAUSE_LINK_ERRORS,
	CAUSE_DISCARDS,
	CAUSE_COUNT
};

/* A set of causes is a u64 of these bits. */
#define CAUSE_BIT(name) (1ULL << CAUSE_##name)
#define ALL_CAUSES U64_MAX
/* These are what packet loss looks like. */
#define CAUSES_OF_LOSS (CAUSE_BIT(TIMEOUT) | CAUSE_BIT(SEQUENCE) | CAUSE_BIT(IMPLIED) | \
			CAUSE_BIT(UNKNOWN) | CAUSE_BIT(ADAPTIVE) | CAUSE_BIT(SEQUENCE_SENT))
/* These are what a path looks like when it stops, whether it drops packets or holds them. */
#define CAUSES_OF_STALL (CAUSES_OF_LOSS | CAUSE_BIT(SLOW) | CAUSE_BIT(UNANSWERED))

/* Among findings of equal time lost, the higher severity comes first. */
enum finding_severity {
	SEVERITY_LOW = 1,	/* The fabric slows traffic on purpose, or a setting is a risk. */
	SEVERITY_MEDIUM,	/* The fabric damages, drops or stops packets. */
	SEVERITY_HIGH,		/* A QP has stalled or failed. */
};

struct cause_info {
	const char *name;	/* This is the value in JSON, so it must never change. */
	enum finding_severity severity;
	const char *help;
};

extern const struct cause_info finding_causes[CAUSE_COUNT];

/* Traffic that is lost differs in this from traffic that works. Of several, the first is named. */
enum trait {
	TRAIT_SIZE,
	TRAIT_FAMILY,
	TRAIT_VLAN,
	TRAIT_DSCP,
	TRAIT_PEER,
	TRAIT_SPORT,
	TRAIT_NONE,
	TRAIT_COUNT
};

/* Each part is NULL if it is not known, and is safe to print. */
struct culprit {
	char *host, *address, *device;
};

/* A finding lasts as long as the process, and so does all text that it points to. */
struct finding {
	enum finding_cause cause;
	struct report *report;
	/* Each of these is NULL unless the finding is about one such object. */
	const struct connection *connection;
	const struct qp_record *port;
	const struct pause_source *pause_source;
	const struct capture *capture;		/* Frame numbers refer to this capture. */

	u64 count;
	const char *noun;	/* The summary is the count and this noun. */
	char *subject;
	/* The first finding's verdict is the report's: one or two sentences that stand alone. */
	char *verdict;
	struct lines evidence, advice;
	struct lines reproduce;	/* Each is a rule without a target, as 'rule add' takes it. */
	bool fatal;		/* Something failed or stopped for good, so this ranks high. */
	u64 time_lost;		/* It is 0 if it is not known. */
	bool estimated;		/* @time_lost is the count multiplied by a timer. */
	const struct episode *episodes;		/* These are the longest, or NULL. */
	bool packet_loss;	/* The finding also gets the checklist for packet loss. */

	struct culprit culprit;
	int status;		/* This is a completion's status, or NO_STATUS. */
	int vendor_err;		/* This and the next are NO_CODE if they are not known. */
	int reason;		/* This is the reason in the CM's REJ. */
	enum trait differs_by;
	u64 duration;		/* An outage, a storm or a port's time down lasted this long. */

	struct finding *caused_by;
	struct finding *next_on_connection;
	size_t index;		/* This is the order of detection, and then the rank. */
	/* Ranking sets these. The first two are @time_lost and @fatal, with all the effects. */
	u64 total_time_lost;
	bool ends_traffic;
	u32 depth;		/* This many causes stand above it. */
};

#define finding_add_evidence(finding, ...) lines_add(&(finding)->evidence, __VA_ARGS__)
#define finding_add_advice(finding, ...) lines_add(&(finding)->advice, __VA_ARGS__)
#define finding_add_rule(finding, ...) lines_add(&(finding)->reproduce, __VA_ARGS__)
__printf(2, 3) void finding_set_verdict(struct finding *finding, const char *format, ...);

#define for_each_finding_of(each, connection) \
	for (typeof(typeof(*(connection)->findings) *) each = (connection)->findings; each; \
	     each = (each)->next_on_connection)

static inline bool finding_is_one_of(const struct finding *finding, u64 causes)
{
	return causes & 1ULL << finding->cause;
}

struct finding finding_init(struct report *report, enum finding_cause cause, const char *noun);
struct finding *finding_add(const struct finding *finding);
void finding_extend_verdict(struct finding *finding, const char *sentence);
struct finding *finding_root(struct finding *finding);
void finding_explain(struct finding *cause, struct finding *effect);
void finding_explain_connection(struct finding *cause, const struct connection *connection,
				u64 effects);
struct finding *connection_finding(const struct connection *connection, u64 causes);
struct finding *explained_finding(const struct connection *connection, u64 causes);
struct finding *unexplained_finding(const struct connection *connection, u64 causes);
void finding_add_losses(struct finding *finding, const struct connection *connection);
void finding_add_verb_rule(struct finding *finding, const char *verb, int err);
void findings_print_help(void);

/* These return text with the lifetime of temp_text(). */
const char *finding_title(const struct finding *finding);
const char *finding_time_text(const struct finding *finding, u64 time);
const char *finding_frame_text(const struct finding *finding, struct frame_ref where);
const char *finding_first_text(const struct finding *finding, const struct event_count *events);

/* The first adds each object's own findings. The second runs when all causes have been added. */
void findings_detect(struct report *report);
void findings_rank(struct report *report);

#endif
