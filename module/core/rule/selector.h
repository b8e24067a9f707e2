/* SPDX-License-Identifier: GPL-2.0 */
/* Which QPs a rule is for, and which of their packets and work requests. */
#ifndef RF_CORE_RULE_SELECTOR_H
#define RF_CORE_RULE_SELECTOR_H

#include "core/packet/packet.h"
#include "scan.h"

#define RF_CLAUSES_MAX 24
#define RF_VALUES_MAX 128
#define RF_NAME_BYTES_MAX 512
#define RF_COMM_LEN 16
#define RF_LINEAGE_MAX 16

enum rf_selector {
	/* These are settled when a rule is bound to a QP. In line, two of them are not. */
	RF_SEL_LINK,
	RF_SEL_NETDEV,
	RF_SEL_LQPN,
	RF_SEL_TYPE,
	RF_SEL_PID,
	RF_SEL_TREE,
	RF_SEL_COMM,
	RF_SEL_CGROUP,
	RF_SEL_OWNER,
	/* These too, if the QP is connected; a datagram has its own. */
	RF_SEL_RQPN,
	RF_SEL_PEER,
	/* These are tried on each item. */
	RF_SEL_STATE,
	RF_SEL_SRC,
	RF_SEL_DST,
	RF_SEL_OPCODE,
	RF_SEL_PART,
	RF_SEL_PSN,
	RF_SEL_ROUND,
	RF_SEL_DSCP,
	RF_SEL_VLAN,
	RF_SEL_PCP,
	RF_SEL_LEN,
	/* These the rule folds into its own masks. */
	RF_SEL_DIR,
	RF_SEL_AT,
	RF_SEL_COUNT
};

#define RF_PROCESS_SELECTORS (BIT(RF_SEL_PID) | BIT(RF_SEL_TREE) | BIT(RF_SEL_COMM) | \
			      BIT(RF_SEL_CGROUP))

/* One process among all that have had its PID. */
struct rf_process {
	u32 pid;
	u32 start;			/* the low bits of the time at which it started */
};

/* Who made a QP: a process, or else a kernel module. */
struct rf_origin {
	u32 lineage[RF_LINEAGE_MAX];	/* its PID, then its ancestors'; 0 ends it */
	u32 starts[RF_LINEAGE_MAX];	/* of those, as in struct rf_process */
	char comm[RF_COMM_LEN];
	const char *cgroup;
	const char *owner;
};

/* A QP, as rules see it. In line it is what its packets tell, and @link is a netdev. */
struct rf_qp_info {
	u64 id;
	const char *link;
	const char *no_wire;		/* why its packets cannot be seen, or NULL */
	u32 port;			/* 0 until known */
	u32 lqpn;			/* in line, 0 until known */
	u32 rqpn;			/* if connected */
	enum rdmafault_transport transport;
	enum rdmafault_qp_type type;
	enum rdmafault_state state;
	bool connected;
	bool in_line;
	bool user;
	bool preloaded;			/* its verbs pass through the library */
	bool user_only;			/* its driver takes no verbs from the kernel */
	bool has_srq;
	bool has_cq_handler;
	bool has_srq_handler;
	struct rf_addr local;		/* zero unless known */
	struct rf_addr peer;
	struct rf_origin origin;
};

/* What some actions need of an item. */
enum rf_offer {
	RF_TAKES_RECEIVE = BIT(0),	/* a packet that its responder is about to execute */
	RF_HAS_RKEY = BIT(1),		/* one that the device will check */
	RF_HAS_LKEY = BIT(2),
	RF_IS_FRESH = BIT(3),		/* its receiver cannot have had its PSN before */
	RF_IS_NEXT = BIT(4),		/* a request that a forged NAK can answer */
	RF_HAS_PAYLOAD = BIT(5),
	RF_HAS_UDP = BIT(6),
	RF_HAS_IPV4 = BIT(7),
	RF_HAS_SENDER = BIT(8),		/* the number of the QP that sent it is known */
	RF_NONE_IS_LATE = BIT(9),	/* no packet before it waits to be reordered */
	RF_HAS_OWN_PSN = BIT(10),	/* no earlier rule has changed it */
};

/* A packet, a work request, a completion or a call. */
struct rf_item {
	const struct rf_packet *packet;	/* at the wire only */
	enum rdmafault_dir dir;
	enum rdmafault_state state;
	u32 kinds;
	u32 offers;
	u32 len;
	u32 round;
	u32 relative_psn;
	u32 tap_id;			/* in line: of the netdev that it enters or leaves */
};

union rf_value {
	struct {
		u32 low;
		u32 high;
		bool relative;
	} range;
	struct {
		struct rf_addr addr;
		u8 bits;
	} net;
	struct {
		u16 offset;		/* in rf_selection.names */
		u16 port;		/* of a link; 0 for any */
		struct rf_word word;
		u32 tap_id;		/* of a netdev, once the rule is admitted */
	} name;
};

struct rf_clause {
	u8 selector;
	bool negated;
	u8 first;			/* in rf_selection.values */
	u8 count;
	u32 symbols;			/* a bit for each symbolic value */
	struct rf_word word;
};

struct rf_selection {
	bool all;
	u8 clause_count;
	u8 value_count;
	u16 name_bytes;
	u32 selectors;			/* a bit for each that a clause has */
	/* If set, "pid" and "tree" mean only these, and else whoever has the number. */
	struct rf_process *processes;
	u32 process_count;
	struct rf_clause clauses[RF_CLAUSES_MAX];
	union rf_value values[RF_VALUES_MAX];
	char names[RF_NAME_BYTES_MAX];
};

#define rf_for_each_clause(clause, selection) \
	for (clause = (selection)->clauses; \
	     clause < (selection)->clauses + (selection)->clause_count; clause++)

extern const struct rf_names rf_selector_names;
extern const char *const rf_kind_names[RF_KIND_COUNT];
extern const char *const rf_type_names[RDMAFAULT_QPT_OTHER + 1];
extern const char *const rf_state_names[RDMAFAULT_STATE_ERR + 1];
extern const char *const rf_plane_names[RF_PLANES];
extern const char *const rf_dir_names[RF_DIRS + 1];

static inline const char *rf_planes_name(u32 planes)
{
	return planes == (RF_WIRE | RF_VERBS) ? "both" : rf_plane_names[planes == RF_VERBS];
}

static inline bool rf_qp_is_datagram(const struct rf_qp_info *qp)
{
	return BIT(qp->type) & (RF_TYPE(UD) | RF_TYPE(GSI) | RF_TYPE(SMI));
}

static inline bool rf_qp_has_lqpn(const struct rf_qp_info *qp)
{
	return qp->lqpn || !qp->in_line;
}

/* The selectors that are tried on each of the QP's items, and not when a rule is bound. */
static inline u32 rf_item_selectors(const struct rf_qp_info *qp)
{
	return (BIT(RF_SEL_DIR) - BIT(rf_qp_is_datagram(qp) ? RF_SEL_RQPN : RF_SEL_STATE)) |
	       (qp->in_line ? BIT(RF_SEL_NETDEV) | BIT(RF_SEL_LQPN) : 0);
}

static inline const char *rf_value_name(const struct rf_selection *selection,
					const union rf_value *value)
{
	return selection->names + value->name.offset;
}

/* selector.c */
bool rf_selector_parse(struct rf_scan *scan, struct rf_selection *selection,
		       enum rf_selector selector, bool negated);
void rf_selection_print(struct rf_text *text, const struct rf_selection *selection);
bool rf_selection_names_target(const struct rf_selection *selection);
u32 rf_clause_planes(const struct rf_clause *clause);
const struct rf_clause *rf_selection_find(const struct rf_selection *selection,
					  enum rf_selector selector, bool negated);
u32 rf_selection_symbols(const struct rf_selection *selection, enum rf_selector selector,
			 u32 unless_named);

/* match.c */
bool rf_clause_lists(const struct rf_selection *selection, const struct rf_clause *clause,
		     u32 number);
bool rf_clause_lists_origin(const struct rf_selection *selection, const struct rf_clause *clause,
			    const struct rf_origin *origin);
bool rf_selection_takes_link(const struct rf_selection *selection, const char *link, u32 port);
bool rf_selection_takes_qp(const struct rf_selection *selection, const struct rf_qp_info *qp);
bool rf_selection_takes_item(const struct rf_selection *selection, const struct rf_qp_info *qp,
			     const struct rf_item *item);
bool rf_filter_takes(const struct rf_selection *filter, const struct rf_qp_info *qp);

#endif
