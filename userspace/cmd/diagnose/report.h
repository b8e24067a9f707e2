/* SPDX-License-Identifier: GPL-2.0 */
/* What diagnose learns, from captures or from the machine, and what it concludes. */
#ifndef RF_CMD_DIAGNOSE_REPORT_H
#define RF_CMD_DIAGNOSE_REPORT_H

#include "core/counters.h"
#include "util/outfile.h"
#include "model/records.h"

#define EXAMPLES_MAX 3
#define CAPTURES_MAX 2
#define NO_CODE (-1)
#define TIMEOUT_MAX 31
#define SLOW_RTT_NS (100 * NSEC_PER_MSEC)

#define for_each_cause(cause) for (cause = 0; cause < __RDMAFAULT_CAUSE_COUNT; cause++)

struct moment {
	u64 frame;		/* 0 on the live machine */
	u64 time;		/* in ns since the epoch */
	u32 psn;
	bool far;		/* of two captures, in the one that is not its connection's */
};

/* How often something happened, and when it first did. */
struct tally {
	u64 count;
	struct moment first;
};

struct episode {
	enum rdmafault_cause cause;
	struct moment resend;
	u64 stall;		/* before the resend */
	u64 sent_frame;		/* of the PSN's first transmission; 0 if not known */
	u64 evidence_frame;	/* of the NAK, or of the response that skipped data */
};

/* An even sample of any number of points: when it is full, every other one goes. */
struct series {
	struct point {
		u64 time;
		s64 psn;	/* from the connection's first, without wrapping */
		u64 stall;	/* of an episode, like @frame */
		u64 frame;
	} *points;
	size_t count;
	u64 offered;
	u8 halvings;
};

enum trace {
	TRACE_EPISODES,		/* plus the cause */
	TRACE_REQUESTS = __RDMAFAULT_CAUSE_COUNT,
	TRACE_RESPONSES,
	TRACE_RESENDS,
	TRACE_COUNT
};

/* One requester. Where both QPs of a pair send requests, there are two. */
struct connection {
	struct qp_record qp;	/* the requester is its local end */
	size_t index;		/* in the report */
	bool lqpn_known;
	bool infiniband;
	bool one_way;		/* the capture has none of its responses */
	bool work_known;
	bool shares_reads;	/* if so: it has other requests than READs and atomics */
	u8 capture;		/* which of them its frame numbers are from */
	int timeout;		/* these four are codes or counts, or NO_CODE */
	int retry_cnt;
	int rnr_retry;
	int rnr_timer;		/* the responder's */
	bool timeout_estimated;
	bool rnr_timer_estimated;

	u64 lost[__RDMAFAULT_CAUSE_COUNT];
	struct episode worst[__RDMAFAULT_CAUSE_COUNT][EXAMPLES_MAX];	/* the longest first */
	struct tally naks[__RDMAFAULT_NAK_COUNT];
	struct tally late;	/* timeouts after which the original was answered too */
	u64 latest_answer;	/* how long the slowest of those answers took */
	struct tally ignored;	/* timeouts in spite of a NAK or a skipped response */
	struct tally unanswered;	/* episodes since the last progress */
	enum rdmafault_cause last_cause;

	struct tally slow;	/* answers that took SLOW_RTT_NS or more */
	u64 slow_sum;
	u64 fastest_rtt;
	struct moment awaited;	/* a request, sent once, that the capture ends without answering */

	struct tally bad_icrcs, ce_marks, cnps;
	u64 missed;		/* by the sniffer */
	u64 reordered;

	bool compared;		/* the captures of both ends hold it */
	u64 requests_lost;
	u64 responses_lost;

	/* On the live machine. */
	size_t sharing;		/* if this is a driver's set of counters: the QPs that it counts */
	u64 faults;		/* injected at either end */
	bool peer_is_watched;
	bool failed;		/* its retries ran out */

	u32 first_psn;
	struct series plot[TRACE_COUNT];
};

/* A sender of PFC or link-level pause frames. */
struct pauser {
	u8 mac[6];
	u8 priorities;
	bool whole_link;
	u8 capture;
	u64 quanta;
	struct tally frames;
};

/* One file of a capture. */
struct part {
	const char *path;
	u64 frames;		/* if there are several files */
	u64 repeated;		/* of its first frames, which earlier parts have too */
	u64 first_frame;	/* the number, in the whole capture, of the first of the others */
	bool follows_pause;	/* which is much longer than any in the parts around it */
	bool follows_gap;	/* in that pause the PSNs moved on, so a part is missing */
};

/* What one sniffer wrote. Its frames are numbered through all of its parts. */
struct capture {
	const char *name;	/* of its first file */
	const char *label;	/* for the report; it is printable */
	struct part *parts;
	size_t part_count;
	u64 frames;
	u64 packets;		/* RDMA, with their copies */
	u64 copies;
	u64 icrcs_checked;
	u64 bad_icrcs;
	struct tally strays;	/* those of them that name no known QP */
	u64 clock_steps;
	u64 ce_marks;
	u64 cnps;
	u64 pfc_frames;
	u64 start;
	u64 end;
	bool cut_off;
};

struct lines {
	char **line;
	size_t count;
};

struct finding {
	const char *cause;
	const struct connection *connection;	/* or NULL */
	const struct episode *episodes;		/* its worst, or NULL */
	char *subject;
	char *summary;
	u64 count;
	u64 lost;
	bool estimated;		/* @lost is a count times a timer; if it is 0, it is not known */
	u32 order;		/* among those that lost the same time */
	struct lines evidence;
	struct lines advice;
};

/* All its text is printable ASCII, but for the names in @captures and in QPs. */
struct report {
	struct capture captures[CAPTURES_MAX];
	size_t capture_count;	/* 0 on the live machine */
	u64 start, end;		/* of the live interval */
	bool wants_plots;
	int assumed_timeout;

	struct connection **connections;
	size_t connection_count;
	struct pauser *pausers;
	size_t pauser_count;
	struct qp_record *ports;	/* the drivers' counts for the live interval */
	size_t port_count;
	struct lines notes;

	struct qp_record totals;
	struct finding *findings;
	size_t finding_count;
};

static inline const char *part_name(const struct part *part)
{
	return strcmp(part->path, "-") ? part->path : "standard input";
}

static inline void tally_add(struct tally *tally, struct moment moment)
{
	if (!tally->count++)
		tally->first = moment;
}

static inline u64 counter_of(const struct connection *connection, int counter)
{
	return connection->qp.counters.value[counter];
}

static inline u64 episodes_of(const struct connection *connection, enum rdmafault_cause cause)
{
	return counter_of(connection, RDMAFAULT_C_RETRANSMITS + cause);
}

static inline int attribute_of(const struct qp_record *qp, enum qp_attribute which)
{
	return qp->attributes.known[which] ? (int)qp->attributes.value[which] : NO_CODE;
}

/* report.c */
void connection_init(struct connection *connection);
void connection_add_episode(struct connection *connection, const struct episode *episode);
char *connection_name(const struct connection *connection);
void series_add(struct series *series, struct point point);
void report_add_connection(struct report *report, struct connection *connection);
u64 report_start(const struct report *report, const struct connection *connection);
struct lines report_overview(const struct report *report);
__printf(2, 3) void lines_add(struct lines *lines, const char *format, ...);
void lines_free(struct lines *lines);

/* For the arguments of one printf(): each result outlives the next 15 calls. */
const char *brief(char *allocated);
const char *duration(u64 ns);
const char *counted(u64 count, const char *noun);
const char *addr_text(const struct connection *connection, const struct rf_addr *addr);
const char *finding_title(const struct finding *finding);

/* The sources */
void captures_read(struct report *report, char **paths, size_t count);
void live_observe(struct report *report, const char *filter, u64 interval);

/* findings.c */
void findings_make(struct report *report);

/* The outputs */
void diagnosis_print(const struct report *report, size_t findings_max);
void diagnosis_print_json(const struct report *report);
extern const struct outfile_kind page_kind;
void report_write_html(const struct report *report, FILE *page);

#endif
