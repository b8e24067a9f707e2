/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The report holds what diagnose measured. It is the lowest layer of the command: pcap/ reads
 * frames, track/ follows their connections, captures.c or live.c fills in the report, findings/
 * draws conclusions from it, and output/ prints both. Times are in nanoseconds.
 */
#ifndef RF_CMD_DIAGNOSE_REPORT_H
#define RF_CMD_DIAGNOSE_REPORT_H

#include "model/qp_fields.h"
#include "names.h"

#define EXAMPLES_MAX 3
#define CAPTURES_MAX 2
#define STALLS_MAX 256
#define PRIORITIES 8
#define NO_CODE (-1)
#define TIMEOUT_MAX 31
#define RETRY_CNT_MAX 7
/* This is the largest path MTU on an Ethernet with the default MTU of 1500. */
#define USUAL_MTU 1024
/* Beyond its IP header, a full packet has a UDP header, a BTH, a RETH of 16 bytes and an ICRC. */
#define TRANSPORT_LEN (RF_UDP_LEN + RF_BTH_LEN + 16 + RF_ICRC_LEN)
#define SLOW_RTT_NS (100 * NSEC_PER_MSEC)
/* A ConnectX has been seen to make its first adaptive retransmission between these times. */
#define ADAPTIVE_MIN_NS (4 * NSEC_PER_MSEC)
#define ADAPTIVE_MAX_NS (100 * NSEC_PER_MSEC)

#define for_each_cause(cause) for (cause = 0; cause < __RDMAFAULT_CAUSE_COUNT; cause++)

struct frame_ref {
	u64 frame;		/* The number is 0 in a live report. */
	u64 time;
	u32 psn;
	bool in_other_capture;	/* The frame is not in its connection's capture. */
};

struct event_count {
	u64 count;
	struct frame_ref first;
};

struct episode {
	enum rdmafault_cause cause;
	struct frame_ref retransmit;
	u64 stall;		/* The requester made no progress for this long. */
	u64 sent_frame;		/* This frame first carried the PSN. It is 0 if unknown. */
	u64 evidence_frame;	/* This frame is the NAK, or the response that skipped data. */
};

/* A stall is a run of retransmissions from one PSN, each after a silence. */
struct stall {
	u64 start;		/* The request was sent, or became the oldest, at this time. */
	u64 lost_until;		/* This is the time of the transmission before the last. */
	struct frame_ref first, last;
	u32 tries;
};

struct message {
	u32 psn;
	u32 kinds;		/* It is 0 if the message is not known. */
	u32 bytes, packets;	/* These count what the capture has of it. */
	u32 accepted;		/* If it was refused, this many bytes came before that packet. */
	bool whole;
};

/* A series samples any number of points evenly: when it is full, it drops every second one. */
struct series {
	struct point {
		u64 time;
		s64 psn;	/* It counts from the connection's first PSN, and does not wrap. */
		u64 stall;
		u64 frame;
	} *points;
	size_t count;
	u64 offered;
	u8 halvings;
};

enum trace {
	TRACE_EPISODES,		/* Add the cause to this value. */
	TRACE_REQUESTS = __RDMAFAULT_CAUSE_COUNT,
	TRACE_RESPONSES,
	TRACE_RETRANSMITS,
	TRACE_COUNT
};

/* A connection is one requester. If both QPs of a pair send requests, they are two connections. */
struct connection {
	struct qp_record qp;	/* The local end is the requester. */
	size_t index;
	u8 capture;		/* Frame numbers refer to the capture with this index. */
	bool lqpn_known;
	bool infiniband;
	bool one_way;		/* The capture has none of the responses. */
	bool opcodes_known;
	bool has_sends_or_writes;
	/* Each is a value as ibv_modify_qp() takes it, or NO_CODE. The last is the responder's. */
	int timeout, retry_cnt, rnr_retry, rnr_timer;
	bool timeout_estimated;
	bool rnr_timer_estimated;

	u64 time_lost[__RDMAFAULT_CAUSE_COUNT];
	struct episode longest[__RDMAFAULT_CAUSE_COUNT][EXAMPLES_MAX];
	enum rdmafault_cause last_cause;
	struct event_count naks[__RDMAFAULT_NAK_COUNT];
	struct event_count spurious_timeouts;	/* The original request was answered too. */
	u64 longest_spurious_rtt;
	u64 answered_timeouts;	/* The sniffer saw the response before the retransmission. */
	struct event_count timeouts_after_nak;	/* The NAK may be an implied one. */
	struct event_count episodes_since_progress;

	u64 last_progress;	/* It is 0 if no request was seen to complete. */
	struct stall stall;	/* This is the latest. */
	struct stall *stalls;	/* The first STALLS_MAX are kept, and only for a live QP. */
	size_t stall_count;
	u64 longest_stall;
	u32 most_tries;
	struct first_waits {	/* Each is the time until a stall's first retransmission. */
		u64 count, shortest, longest;
		u64 irregular;	/* These are not close to the time of any timeout code. */
	} first_waits;
	u64 growing_waits;	/* These were much longer than the one before in the same stall. */
	bool resends_early;	/* The NIC makes adaptive retransmissions. */
	struct frame_ref pending_rnr_nak;	/* No retransmission has followed it. */
	struct message refused;	/* This got the first NAK that ends a connection. */

	struct event_count slow_rtts;		/* These took SLOW_RTT_NS or more. */
	u64 slow_rtt_sum;
	u64 fastest_rtt;
	struct frame_ref unanswered;		/* This request was sent once and never answered. */

	struct event_count bad_icrcs, ce_marks, cnps;
	bool cnp_with_nak;	/* The responder sends a CNP with each sequence NAK. */
	u64 missed_by_sniffer;
	u64 reordered;
	bool compared;		/* Captures from both ends gave the next two counts. */
	u64 requests_lost, responses_lost;

	/* Only a live report has these four fields. */
	size_t shared_by;	/* If it is not 0, @qp is a driver's count for this many QPs. */
	u64 faults_injected;
	bool peer_in_report;
	bool retries_exhausted;

	/* These two belong to path/ and fabric/, and may be NULL. */
	struct path_history *path;
	struct fabric_flow *fabric;
	struct finding *findings;

	bool wants_plot;
	u32 first_psn;
	s64 last_plotted_psn;
	struct series plot[TRACE_COUNT];
};

/* This finds which of the first connection's two addresses all the others have too. */
struct common_hosts {
	const struct connection *first;
	bool local, peer;
};

struct pause_source {
	u8 mac[6];
	u8 priorities;
	bool whole_link;
	u64 quanta;
	struct event_count frames;
};

struct capture_file {
	const char *path;
	u64 frames;		/* Frames are counted only if there are several files. */
	u64 repeated;		/* This many frames at its start are also in earlier files. */
	u64 first_frame;	/* Its first new frame has this number in the whole capture. */
	bool follows_silence;	/* The silence before it is far longer than any in or before it. */
	bool follows_missing_file;
};

/* A capture is what one sniffer wrote. Frames are numbered through all of its files. */
struct capture {
	struct capture_file *files;
	size_t file_count;
	const char *name;	/* This is the name of the first file, and may hold any bytes. */
	const char *label;	/* This is safe to print. */
	u64 start, end;
	u64 frames;
	u64 packets;		/* This counts RDMA packets, including duplicates. */
	u64 duplicates;
	u64 icrcs_checked, bad_icrcs;
	struct event_count bad_icrcs_without_qp;
	u64 clock_steps;
	u64 ce_marks, cnps, pfc_frames;
	struct pause_source *pause_sources;
	size_t pause_source_count;
	u64 last_packet;	/* This is the time of the last request or response. */
	void *paths;		/* This tree belongs to path/. */
	struct connect_log *connects;	/* These belong to connect/ and fabric/, and may be NULL. */
	struct fabric_log *fabric;
	char *error;		/* This says why the first damaged file ended early, or is NULL. */
	u64 error_frame;
};

struct lines {
	char **line;
	size_t count;
};

/* All text is printable ASCII, except the names of capture files and the names in QP records. */
struct report {
	struct capture captures[CAPTURES_MAX];
	size_t capture_count;
	bool live;		/* A live report has no capture and no log. */
	u64 start, end;		/* These bound the interval of a live report. */
	bool wants_plots;
	int assumed_timeout;
	const struct rf_nic_profile *assumed_nic;	/* It is for QPs whose NIC is not known. */

	struct connection **connections;
	size_t connection_count;
	struct qp_record *ports;	/* These are the drivers' counts for the live interval. */
	size_t port_count;
	struct qp_record totals;
	struct lines overview, notes;

	struct log_set *logs;		/* These three belong to logs/, live/ and fabric/. */
	struct host_state *host;
	struct fabric_samples *fabric;

	json_object *logs_json;		/* This describes the logs that were read, or is NULL. */

	struct finding **findings;
	size_t finding_count;
	const char *verdict;	/* A source may set this, for a report that has no finding. */
};

/* Return: how much longer than its payload an IP packet to or from @addr is. */
static inline int headers_len(const struct rf_addr *addr)
{
	return (rf_addr_is_v4(addr) ? RF_IPV4_LEN : RF_IPV6_LEN) + TRANSPORT_LEN;
}

static inline void event_count_add(struct event_count *events, struct frame_ref where)
{
	if (!events->count++)
		events->first = where;
}

static inline u64 connection_counter(const struct connection *connection, int counter)
{
	return connection->qp.counters.value[counter];
}

static inline u64 connection_timeouts(const struct connection *connection)
{
	return connection_counter(connection, RDMAFAULT_C_RETRANSMITS + RDMAFAULT_CAUSE_TIMEOUT);
}

/* An unknown retry_cnt counts as the highest. */
static inline int connection_retry_cnt(const struct connection *connection)
{
	return connection->retry_cnt == NO_CODE ? RETRY_CNT_MAX : connection->retry_cnt;
}

/* Only captures from both ends can show this. */
static inline bool connection_lost_only_responses(const struct connection *connection)
{
	return connection->responses_lost && !connection->requests_lost;
}

static inline bool qp_has_refused(const struct qp_record *qp)
{
	const u64 *naks = qp->counters.value + RDMAFAULT_C_NAKS_SENT;

	return naks[RDMAFAULT_NAK_INVALID] || naks[RDMAFAULT_NAK_ACCESS] ||
	       naks[RDMAFAULT_NAK_OPERATION];
}

static inline int qp_attribute_code(const struct qp_record *qp, enum qp_attribute which)
{
	return qp->attributes.known[which] ? (int)qp->attributes.value[which] : NO_CODE;
}

void connection_init(struct connection *connection, bool wants_plot);
u64 connection_congestion_cnps(const struct connection *connection);
u64 connection_time_to_failure(const struct connection *connection);
void connection_add_episode(struct connection *connection, const struct episode *episode);
void connection_plot(struct connection *connection, enum trace trace, struct frame_ref where,
		     u64 stall);
void common_hosts_add(struct common_hosts *common, const struct connection *connection);
const struct rf_addr *common_host(const struct common_hosts *common);
void report_add_connection(struct report *report, struct connection *connection);

__printf(2, 3) void lines_add(struct lines *lines, const char *format, ...);
void report_add_overview(struct report *report);

/* These return text with the lifetime of temp_text(). */
const char *duration_text(u64 ns);
const char *count_text(u64 count, const char *noun);
const char *connection_addr_text(const struct connection *connection, const struct rf_addr *addr);
const char *connection_host_text(const struct connection *connection, const struct rf_addr *addr);
const char *connection_name(const struct connection *connection);

#endif
