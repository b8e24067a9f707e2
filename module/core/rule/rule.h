/* SPDX-License-Identifier: GPL-2.0 */
/* A rule: selectors, one action, triggers. Documentation/rules.md has the grammar. */
#ifndef RF_CORE_RULE_RULE_H
#define RF_CORE_RULE_RULE_H

#include "selector.h"
#include "trigger.h"

enum rf_action {
	RF_ACT_DROP,
	RF_ACT_DELAY,
	RF_ACT_RNR,
	RF_ACT_CORRUPT_PSN,
	RF_ACT_CORRUPT_ICRC,	/* from here in the order of enum rf_damage */
	RF_ACT_CORRUPT_PAYLOAD,
	RF_ACT_CORRUPT_UDP_CSUM,
	RF_ACT_CORRUPT_IP_CSUM,
	RF_ACT_CORRUPT_ETHERTYPE,
	RF_ACT_CORRUPT_QPN,
	RF_ACT_CORRUPT_PKEY,
	RF_ACT_CORRUPT_RKEY,
	RF_ACT_CORRUPT_LKEY,
	RF_ACT_GHOST,
	RF_ACT_REORDER,
	RF_ACT_DUPLICATE,
	RF_ACT_NAK,
	RF_ACT_ECN,
	RF_ACT_CNP,
	RF_ACT_PAUSE,
	RF_ACT_RATE,
	RF_ACT_FAIL,
	RF_ACT_STATUS,
	RF_ACT_QP_ERROR,
	RF_ACT_EVENT,
	RF_ACT_SET,
	RF_ACT_COUNT
};

/* Words that qualify an action. Like any clause, they may stand anywhere. */
enum rf_option {
	RF_OPT_JITTER,
	RF_OPT_TIMER,
	RF_OPT_HOLD,
	RF_OPT_BY,
	RF_OPT_KEEP_ICRC,
	RF_OPT_WITHIN,
	RF_OPT_DISCARD,
	RF_OPT_BUFFER,
	RF_OPT_ECN,
	RF_OPT_MARK,
	RF_OPT_ERRNO,
	RF_OPT_ALLOC,
	RF_OPT_TIMEOUT,
	RF_OPT_RETRY_CNT,
	RF_OPT_RNR_RETRY,
	RF_OPT_MIN_RNR_TIMER,
	RF_OPT_MAX_RD_ATOMIC,
	RF_OPT_COUNT
};

/* The places at which rules are tried. */
enum rf_point {
	/* A QP's, where the rules that are bound to it are tried. */
	RF_AT_PACKET,
	RF_AT_POST_SEND,
	RF_AT_POST_RECV,
	RF_AT_COMPLETION,	/* of a receive */
	RF_AT_CONNECT,
	RF_AT_MODIFY_QP,
	RF_AT_TIMER,		/* once each time that the rule becomes armed */
	/* Those with no QP, where the rule itself has the state. */
	RF_AT_POST_SRQ_RECV,
	RF_AT_CREATE_QP,
	RF_AT_CREATE_CQ,
	RF_AT_CREATE_SRQ,
	RF_AT_CREATE_AH,
	RF_AT_REG_MR,
	RF_AT_ALLOC_MR,
	RF_AT_MAP_MR_SG,
	RF_AT_ALLOC_PD,
	RF_AT_LINK_TIMER,
	RF_POINT_COUNT
};

#define RF_AT(name) BIT(RF_AT_##name)
#define RF_QP_POINTS (RF_AT(POST_SRQ_RECV) - 1)
#define RF_POST_POINTS (RF_AT(POST_SEND) | RF_AT(POST_RECV) | RF_AT(POST_SRQ_RECV))
#define RF_REQUEST_POINTS (RF_AT(PACKET) | RF_POST_POINTS | RF_AT(COMPLETION))
#define RF_RECEIVE_POINTS (RF_AT(POST_RECV) | RF_AT(POST_SRQ_RECV) | RF_AT(COMPLETION))
/* Programs come to the others without the kernel. */
#define RF_USER_POINTS (~(RF_POST_POINTS | RF_AT(COMPLETION) | RF_AT(ALLOC_MR) | RF_AT(MAP_MR_SG)))
#define RF_KERNEL_POINTS (~RF_AT(REG_MR))

/* What an asynchronous event is about. */
enum rf_event_scope { RF_OF_QP, RF_OF_CQ, RF_OF_SRQ, RF_OF_LINK };

struct rf_event_info {
	const char *name;
	enum rf_event_scope scope;
	bool fails_qp;		/* a device raises it only for a QP in error */
};

/* By enum ib_event_type, which libibverbs shares. */
extern const struct rf_event_info rf_async_events[];

/* What an action does on one plane. */
struct rf_action_form {
	u8 types;		/* of QP; none if the action has no form on the plane */
	u8 dirs;
	u32 points;
	u32 kinds;		/* of packet or work request */
};

struct rf_rule;

struct rf_action_info {
	const char *name;	/* one word, or two */
	u8 default_dir;
	u16 needs;
	bool needs_ib_transport;
	bool reorders;		/* a packet may arrive after later ones, or again */
	struct rf_action_form form[RF_PLANES];
	bool (*parse_argument)(struct rf_scan *scan, struct rf_rule *rule);
	void (*print_argument)(struct rf_text *text, const struct rf_rule *rule);
	/* Checks the whole rule, and may narrow its forms. */
	bool (*finish)(struct rf_rule *rule, struct rf_error *error);
};

struct rf_rule {
	/* As written. */
	enum rf_action action;
	bool unsafe;
	u32 options_given;
	u64 argument;
	s64 option[RF_OPT_COUNT];
	struct rf_triggers triggers;

	/* What follows from it. */
	u32 planes;
	u32 dirs;
	u32 types;
	u32 kinds;		/* that the opcode selector lets through */
	u32 needs;		/* what an item must offer */
	bool in_line;
	bool gsi_named;		/* else only CM messages are taken from a GSI QP */
	struct rf_action_form form[RF_PLANES];

	struct rf_word action_word;
	struct rf_word option_word[RF_OPT_COUNT];
	struct rf_selection selection;
};

extern const struct rf_action_info rf_actions[RF_ACT_COUNT];
extern const struct rf_names rf_option_names;

static inline bool rf_option_given(const struct rf_rule *rule, enum rf_option option)
{
	return rule->options_given & BIT(option);
}

static inline s64 rf_option_or(const struct rf_rule *rule, enum rf_option option, s64 otherwise)
{
	return rf_option_given(rule, option) ? rule->option[option] : otherwise;
}

/* rule.c */
bool rf_rule_parse(struct rf_rule *rule, const char *line, size_t len, struct rf_error *error);
bool rf_rule_check_target(const struct rf_rule *rule, struct rf_error *error);
bool rf_filter_parse(struct rf_selection *filter, const char *line, size_t len,
		     struct rf_error *error);
void rf_rule_print(struct rf_text *text, const struct rf_rule *rule);

/* action.c */
bool rf_action_starts(const struct rf_scan *scan);
bool rf_action_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_action_print(struct rf_text *text, const struct rf_rule *rule);

/* option.c */
bool rf_option_parse(struct rf_scan *scan, struct rf_rule *rule, enum rf_option option);
bool rf_options_check(const struct rf_rule *rule, struct rf_error *error);
u32 rf_option_planes(enum rf_option option);
void rf_options_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_scan_hold_time(struct rf_scan *scan, u64 *ns);
u64 rf_rnr_timer_ns(u32 code);

/* action_wire.c */
bool rf_time_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_time_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_delay_finish(struct rf_rule *rule, struct rf_error *error);
u64 rf_rule_delay(const struct rf_rule *rule, const struct rf_trigger_state *state);
bool rf_rnr_finish(struct rf_rule *rule, struct rf_error *error);
bool rf_corrupt_psn_finish(struct rf_rule *rule, struct rf_error *error);
bool rf_corrupt_payload_finish(struct rf_rule *rule, struct rf_error *error);
bool rf_reorder_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_reorder_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_reorder_finish(struct rf_rule *rule, struct rf_error *error);
bool rf_nak_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_nak_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_pause_finish(struct rf_rule *rule, struct rf_error *error);
bool rf_rate_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_rate_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_rate_finish(struct rf_rule *rule, struct rf_error *error);

/* action_verbs.c */
extern const struct rf_names rf_errno_names;

int rf_rule_errno(const struct rf_rule *rule);
bool rf_fail_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_fail_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_fail_finish(struct rf_rule *rule, struct rf_error *error);
bool rf_status_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_status_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_event_parse(struct rf_scan *scan, struct rf_rule *rule);
void rf_event_print(struct rf_text *text, const struct rf_rule *rule);
bool rf_event_finish(struct rf_rule *rule, struct rf_error *error);
bool rf_qp_error_finish(struct rf_rule *rule, struct rf_error *error);

/* reach.c */
bool rf_rule_resolve(struct rf_rule *rule, struct rf_error *error);
bool rf_action_reaches(enum rf_action action, const struct rf_qp_info *qp,
		       enum rdmafault_plane plane);
bool rf_rule_selects(const struct rf_rule *rule, const struct rf_qp_info *qp);
const char *rf_rule_reach(const struct rf_rule *rule, const struct rf_qp_info *qp,
			  enum rdmafault_plane *plane);
const char *rf_rule_reach_link(const struct rf_rule *rule, const struct rf_qp_info *link,
			       u32 *planes);
bool rf_rule_selects_caller(const struct rf_rule *rule, const struct rf_qp_info *caller);

/* Whether an item is a match for a rule that is bound to @qp. */
static __always_inline bool rf_rule_takes(const struct rf_rule *rule, const struct rf_qp_info *qp,
					  enum rf_point point, const struct rf_item *item)
{
	const struct rf_action_form *form =
		&rule->form[point == RF_AT_PACKET ? RDMAFAULT_PLANE_WIRE : RDMAFAULT_PLANE_VERBS];
	u32 kinds = form->kinds;

	if (!(form->points & BIT(point)) || !(rule->dirs & BIT(item->dir)) ||
	    rule->needs & ~item->offers)
		return false;
	if (qp->type == RDMAFAULT_QPT_GSI && !rule->gsi_named)
		kinds &= rule->kinds & RF_KINDS_CM;
	if (BIT(point) & RF_REQUEST_POINTS && !(kinds & item->kinds))
		return false;
	/* A rule that has both means requests where we see them, and else moments. */
	if (point == RF_AT_TIMER && (!qp->user || qp->preloaded) && form->points & RF_POST_POINTS)
		return false;
	if (point == RF_AT_TIMER && item->state != RDMAFAULT_STATE_RTS &&
	    !rf_selection_symbols(&rule->selection, RF_SEL_STATE, 0))
		return false;
	return !(rule->selection.selectors & rf_item_selectors(qp)) ||
	       rf_selection_takes_item(&rule->selection, qp, item);
}

#endif
