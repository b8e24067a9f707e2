/* SPDX-License-Identifier: GPL-2.0 */
/* What a plane tells the rules: the QP, the point that it has reached, and the item there. */
#ifndef RF_CORE_RULE_ITEM_H
#define RF_CORE_RULE_ITEM_H

#include "core/packet/packet.h"
#include "rank.h"

#define RF_COMM_LEN 16
#define RF_LINEAGE_MAX 16

/* The points at which a plane tries rules. */
enum rf_point {
	RF_AT_PACKET,
	RF_AT_POST_SEND,
	RF_AT_POST_RECV,
	RF_AT_COMPLETION,	/* A receive has completed. */
	RF_AT_CONNECT,
	RF_AT_MODIFY_QP,
	RF_AT_TIMER,		/* Each QP comes here once whenever the rule becomes armed. */
	RF_AT_POST_SRQ_RECV,
	RF_AT_CREATE_QP,
	RF_AT_CREATE_CQ,
	RF_AT_CREATE_SRQ,
	RF_AT_CREATE_AH,
	RF_AT_REG_MR,
	RF_AT_ALLOC_MR,
	RF_AT_MAP_MR_SG,
	RF_AT_ALLOC_PD,
	RF_AT_REQ_NOTIFY_CQ,
	RF_AT_CM_CREATE_ID,
	RF_AT_CM_RESOLVE_ADDR,
	RF_AT_CM_RESOLVE_ROUTE,
	RF_AT_CM_LISTEN,
	RF_AT_CM_CONNECT,	/* With the direction rx, a request has come for a listener. */
	RF_AT_CM_ACCEPT,
	RF_AT_LINK_TIMER,	/* Each link comes here once whenever the rule becomes armed. */
	RF_POINT_COUNT
};

#define RF_AT(name) BIT(RF_AT_##name)
/* These try a QP's bindings. The other points have no QP, and use one binding per rule. */
#define RF_QP_POINTS (RF_AT(PACKET) | RF_AT(POST_SEND) | RF_AT(POST_RECV) | RF_AT(COMPLETION) | \
		      RF_AT(CONNECT) | RF_AT(MODIFY_QP) | RF_AT(TIMER))
#define RF_POST_POINTS (RF_AT(POST_SEND) | RF_AT(POST_RECV) | RF_AT(POST_SRQ_RECV))
#define RF_REQUEST_POINTS (RF_AT(PACKET) | RF_POST_POINTS | RF_AT(COMPLETION))
#define RF_RECEIVE_POINTS (RF_AT(POST_RECV) | RF_AT(POST_SRQ_RECV) | RF_AT(COMPLETION))
/* At the first of these, a CM ID has no device yet. At the second, it knows its peer. */
#define RF_UNBOUND_CM_POINTS (RF_AT(CM_CREATE_ID) | RF_AT(CM_RESOLVE_ADDR))
#define RF_PEER_CM_POINTS (RF_AT(CM_RESOLVE_ADDR) | RF_AT(CM_RESOLVE_ROUTE) | RF_AT(CM_CONNECT) | \
			   RF_AT(CM_ACCEPT))
#define RF_CM_POINTS (RF_UNBOUND_CM_POINTS | RF_PEER_CM_POINTS | RF_AT(CM_LISTEN))
/* These are the calls of verbs, each of which has a call site. */
#define RF_VERB_POINTS (~(RF_AT(PACKET) | RF_AT(COMPLETION) | RF_AT(CONNECT) | RF_AT(TIMER) | \
			  RF_AT(LINK_TIMER)))
/* These verbs never sleep. */
#define RF_ATOMIC_POINTS (RF_POST_POINTS | RF_AT(MAP_MR_SG) | RF_AT(REQ_NOTIFY_CQ))
/* The module sees applications at RF_USER_POINTS, and kernel ULPs at RF_KERNEL_POINTS. */
#define RF_USER_POINTS (~(RF_POST_POINTS | RF_AT(COMPLETION) | RF_AT(ALLOC_MR) | RF_AT(MAP_MR_SG)))
#define RF_KERNEL_POINTS (~RF_AT(REG_MR))

/* The start time tells a process from later ones with the same PID. */
struct rf_process {
	u32 pid;
	u32 start;			/* Only the low bits are kept. */
};

/* This is a process as it was when it created a QP. */
struct rf_process_info {
	u32 lineage[RF_LINEAGE_MAX];	/* The PID comes first, then its ancestors', then 0. */
	u32 starts[RF_LINEAGE_MAX];	/* These are their rf_process.start. */
	char comm[RF_COMM_LEN];
	struct rf_rank rank;
	const char *cgroup;
};

/* The process, or else the kernel module, that created a QP. Either may be NULL. */
struct rf_origin {
	const struct rf_process_info *process;	/* The QPs of one process share it. */
	const char *owner;
};

/* The place in a kernel ULP from which a verb is called. */
struct rf_site {
	const char *function;		/* It includes any suffix that the compiler has added. */
	const char *module;
	u32 offset;			/* This is of the return address, as in a stack trace. */
};

/* A QP as rules see it. In line, only its packets are known, and @link names a netdev. */
struct rf_qp_info {
	u64 id;
	const char *link;
	const char *no_wire;		/* If set, it says why the packets cannot be seen. */
	u32 port;			/* It is 0 until it is known. */
	u32 lqpn;			/* In line, it is 0 until it is known. */
	u32 rqpn;			/* It is valid only if @connected. */
	enum rdmafault_state state;
	u8 transport;			/* See enum rdmafault_transport. */
	u8 type;			/* See enum rdmafault_qp_type. */
	bool connected;
	bool in_line;
	bool user;
	bool preloaded:1;		/* Its verbs pass through the preload library. */
	bool user_only:1;		/* Its driver does not support kernel verbs. */
	bool is_hardware:1;		/* Its device is neither rxe nor siw. */
	bool lacks_cm_id:1;		/* The RDMA CM did not create it. */
	bool has_srq:1;
	bool has_cq_handler:1;
	bool has_srq_handler:1;
	struct rf_addr local;		/* An address is zero until it is known. */
	struct rf_addr peer;
	struct rf_origin origin;
};

/* An action matches only the items that have all the flags in its @needs. */
enum rf_item_flag {
	RF_CONSUMES_RECV = BIT(0),	/* The responder is about to consume a receive for it. */
	RF_HAS_RKEY = BIT(1),		/* The device will check this key. */
	RF_HAS_LKEY = BIT(2),
	RF_HAS_NEW_PSN = BIT(3),	/* The receiver cannot have seen its PSN before. */
	RF_HAS_EXPECTED_PSN = BIT(4),	/* A forged NAK can answer this request. */
	RF_HAS_PAYLOAD = BIT(5),
	RF_HAS_UDP = BIT(6),
	RF_HAS_IPV4 = BIT(7),
	RF_HAS_SENDER_QPN = BIT(8),
	RF_NO_REORDER_PENDING = BIT(9),	/* No earlier packet is held to be reordered. */
	RF_HAS_ORIGINAL_PSN = BIT(10),	/* No rule has changed its PSN. */
	RF_MAY_SLEEP = BIT(11),
	RF_AWAITS_ANSWER = BIT(12),	/* The CM asks the network, and reports in an event. */
	RF_IS_CHAINED = BIT(13),	/* The same post has an earlier work request. */
};

/* An action that needs one of these answers the request with a forged NAK. */
#define RF_NEEDED_FOR_NAK (RF_HAS_EXPECTED_PSN | RF_CONSUMES_RECV)

/* An item is a packet, a work request, a completion or a call of a control verb. */
struct rf_item {
	const struct rf_packet *packet;	/* It is NULL on the verbs plane. */
	const struct rf_site *site;	/* It is NULL unless somebody needs to know it. */
	enum rdmafault_dir dir;
	enum rdmafault_state state;
	u32 kinds;
	u32 flags;			/* See enum rf_item_flag. */
	u32 len;
	u32 round;
	u32 relative_psn;
	u32 tap_id;			/* In line, this is the netdev that it enters or leaves. */
};

/* Return: the process, or one whose members are all zero if there is none. */
static inline const struct rf_process_info *rf_origin_process(const struct rf_origin *origin)
{
	static const struct rf_process_info none;

	return origin->process ?: &none;
}

static inline bool rf_qp_is_datagram(const struct rf_qp_info *qp)
{
	return BIT(qp->type) & (RF_TYPE(UD) | RF_TYPE(GSI) | RF_TYPE(SMI));
}

static inline bool rf_qp_has_lqpn(const struct rf_qp_info *qp)
{
	return qp->lqpn || !qp->in_line;
}

#endif
