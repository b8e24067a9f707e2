/* SPDX-License-Identifier: GPL-2.0 */
/*
 * While a capture is read, its log collects the CM's connection attempts, the ICMP errors, and a
 * few facts about each direction between two addresses. The other files draw findings from it.
 * A log lasts as long as the process.
 */
#ifndef RF_CMD_DIAGNOSE_CONNECT_LOG_H
#define RF_CMD_DIAGNOSE_CONNECT_LOG_H

#include "connect.h"

#define ATTEMPTS_MAX 131072
#define DIRECTIONS_MAX 65536
#define DIRECTION_ERRORS_MAX 8
#define DIRECTION_CACHE_BITS 12

#define CHOOSE_GIDS "List the GIDs at both ends with 'ibv_devinfo -v', and choose indexes with the same RoCE version and address family. The indexes need not be equal. The setting is -x in perftest, NCCL_IB_GID_INDEX in NCCL and UCX_IB_GID_INDEX in UCX."

enum protocol {
	PROTOCOL_ROCE_V2,
	PROTOCOL_ROCE_V1,
	PROTOCOL_INFINIBAND,
};

/* These are the packets of one kind. Copies that the sniffer made are not counted. */
struct sightings {
	u64 count;
	struct frame_ref where;	/* This is the first of them, by the clock of its own capture. */
	u64 first, last;	/* With two captures, these are by the clock of the first. */
};

/* These are the ICMP errors of one type, code and sender about the packets of one direction. */
struct icmp_record {
	struct icmp_error error;
	struct sightings seen;
	u64 last_fingerprint;
	u32 shortest;		/* This is the IP length of the shortest quoted packet. */
	bool quotes_cm, quotes_data;
	struct finding *finding;
};

struct hop_limits {
	u8 lowest, highest;	/* Both are 0 if no packet was seen. */
};

/* A direction is all that one address sends to another. */
struct direction {
	struct rf_addr src, dst;	/* These two are the key. */
	u8 protocols;			/* Each protocol that was seen has its bit. */
	u8 src_mac[ETH_ALEN], dst_mac[ETH_ALEN];	/* These are from the first packet. */
	u8 data_protocols;		/* This leaves out the packets to QP 1. */
	struct hop_limits cm_hops, data_hops;
	u16 longest_payload;
	u32 last_psn;			/* These two are about the latest response. */
	u64 last_response_time;
	struct icmp_record *errors;
	size_t error_count;

	/* These are filled in when the captures have been read. */
	struct direction *reverse;	/* It is NULL if no packet went the other way. */
	struct connection **connections;	/* Their requests take this direction. */
	size_t connection_count;
	struct finding *gid_mismatch;
	const struct attempt *latest_request;	/* This is the last whose REQ shows an MTU. */
	const struct attempt *visitor;		/* A group marks its directions with this. */
};

/* A SIDR request counts as a REQ, and its answer as a REP or a REJ. */
enum cm_message {
	MESSAGE_REQ,
	MESSAGE_MRA,		/* The server has the REQ, and asks for more time. */
	MESSAGE_REP,
	MESSAGE_RTU,
	MESSAGE_REJ,		/* The server sends this one, and the client the next. */
	MESSAGE_CLIENT_REJ,
	MESSAGE_DREQ,
	MESSAGE_COUNT
};

enum outcome {
	OUTCOME_PENDING,	/* The capture does not show how the attempt ended. */
	OUTCOME_CANCELLED,	/* The client withdrew it at once. */
	OUTCOME_ESTABLISHED,
	OUTCOME_RETRANSMITTED,	/* These two were established too, but late. */
	OUTCOME_ACCEPTED_LATE,
	OUTCOME_REJECTED,
	OUTCOME_REP_REJECTED,
	OUTCOME_UNANSWERED,
	OUTCOME_NOT_ACCEPTED,
	OUTCOME_REP_LOST,
	OUTCOME_NO_RTU,
	OUTCOME_COUNT
};

/* This is what the headers of an attempt's REQ say. */
struct request {
	u64 service;
	struct rf_addr dgid;	/* This and the next two are 0 if the REQ was cut short. */
	u16 mtu;
	u32 psn;
	u32 qpn;
	u16 vlan;
	u16 sport;
	u8 dscp;
	enum protocol protocol;
};

/* This is what the server's first answer says, and its headers. */
struct answer {
	struct rf_addr src, dst;
	enum protocol protocol;
	u32 qpn;
};

struct rejection {
	u16 reason;
	u8 sidr_status;		/* If it is not 0, @reason is only its nearest equivalent. */
	u8 data[8];		/* The private data starts with these bytes. */
};

/* An attempt is one REQ, with its retransmissions and all messages that follow from it. */
struct attempt {
	struct rf_addr client, server;
	u32 id;			/* This is the client's communication ID. */
	u64 transaction;
	bool infiniband;
	u8 timeout, retries;	/* These are the CM's own, and not those of the QP. */
	struct request request;
	struct answer answer;
	struct rejection rejection, client_rejection;
	struct sightings messages[MESSAGE_COUNT];
	u64 capture_end;
	u8 seen_in[MESSAGE_COUNT];	/* Each capture that has the message has its bit. */

	/* These are filled in when the captures have been read. */
	size_t index;
	enum outcome outcome;
	u64 start, end;
	bool succeeded_later;	/* A later attempt of the same kind was established. */
	bool succeeded_earlier;
	bool expected;		/* It was rejected in the normal course of connecting. */
	struct finding *cause;	/* An ICMP error or the choice of GIDs explains the outcome. */
};

/* This is a finding about lost CM messages, with the first and the last of its attempts. */
struct loss {
	struct finding *finding;
	const struct attempt *first, *last;
};

struct connect_log {
	struct attempt **attempts;
	size_t attempt_count;
	void *attempts_by_client, *attempts_by_transaction;
	struct direction **directions;
	size_t direction_count;
	void *direction_tree;
	struct direction *direction_cache[1 << DIRECTION_CACHE_BITS];
	bool too_many_attempts, too_many_directions;

	/* These are filled in when the captures have been read. */
	struct report *report;
	void *connections_by_qp;
	struct loss *losses;
	size_t loss_count;
};

static inline enum protocol frame_protocol(const struct frame *frame)
{
	if (frame->pkt.flags & RF_PKT_UDP)
		return PROTOCOL_ROCE_V2;
	return frame->infiniband ? PROTOCOL_INFINIBAND : PROTOCOL_ROCE_V1;
}

static inline bool attempt_has(const struct attempt *attempt, enum cm_message message)
{
	return attempt->messages[message].count;
}

static inline bool attempt_succeeded(const struct attempt *attempt)
{
	return attempt->outcome == OUTCOME_ESTABLISHED ||
	       attempt->outcome == OUTCOME_RETRANSMITTED ||
	       attempt->outcome == OUTCOME_ACCEPTED_LATE;
}

/* Return: true if a message of the attempt never arrived, so that the attempt failed. */
static inline bool attempt_was_lost(const struct attempt *attempt)
{
	return attempt->outcome == OUTCOME_UNANSWERED || attempt->outcome == OUTCOME_REP_LOST ||
	       attempt->outcome == OUTCOME_NO_RTU;
}

/* Return: how long the attempt's CM waits before it retransmits a message. */
static inline u64 attempt_timeout_ns(const struct attempt *attempt)
{
	return 4096ULL << attempt->timeout;
}

/* log.c */
void sightings_add(struct sightings *seen, const struct frame *frame);
void sightings_move(struct sightings *seen, u64 clock_offset);
struct direction *direction_find(const struct connect_log *log, const struct rf_addr *src,
				 const struct rf_addr *dst);
struct direction *direction_of_attempt(const struct connect_log *log,
				       const struct attempt *attempt);
struct connect_log *connect_log_finish(struct report *report);
const struct connection *connection_find(const struct connect_log *log, const struct rf_addr *src,
					 const struct rf_addr *dst, u32 dest_qpn);
bool connection_ends_stalled(const struct connection *connection);

/* attempt.c */
void attempts_add_message(struct connect_log *log, const struct frame *frame);
u64 attempts_merge(struct connect_log *log, const struct connect_log *other);

/* outcome.c */
void attempts_judge(struct connect_log *log);

/* Each of these adds findings. The first two also set the causes of attempts. */
void explain_icmp_errors(struct connect_log *log);
void explain_gids(struct connect_log *log);
void explain_attempts(struct connect_log *log);
void explain_mtus(struct connect_log *log);

#endif
