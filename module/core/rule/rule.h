/* SPDX-License-Identifier: GPL-2.0 */
/* A rule has selectors, one action and triggers. Documentation/rules.md has the grammar. */
#ifndef RF_CORE_RULE_RULE_H
#define RF_CORE_RULE_RULE_H

#include "selector.h"
#include "trigger.h"

enum rf_action {
#define RF_ACTION(id, ...) RF_ACT_##id,
#include "action_table.h"
	RF_ACT_COUNT
};

enum rf_option {
#define RF_OPTION(id, ...) RF_OPT_##id,
#include "option_table.h"
	RF_OPT_COUNT
};

/* A rule that names no type selects these. */
#define RF_DEFAULT_TYPES (RF_TYPE(RC) | RF_TYPE(UC) | RF_TYPE(UD))

/* The object that an asynchronous event is about. */
enum rf_event_scope { RF_OF_QP, RF_OF_CQ, RF_OF_SRQ, RF_OF_LINK, RF_OF_CM_ID };

/* In rf_async_events, the RDMA CM's events follow those of enum ib_event_type. */
enum rf_cm_event {
	RF_CM_ADDR_ERROR = 19,
	RF_CM_ROUTE_ERROR,
	RF_CM_UNREACHABLE,
	RF_CM_DISCONNECTED,
	RF_CM_ADDR_CHANGE,
	RF_CM_DEVICE_REMOVAL,
};

static inline bool rf_event_is_of_cm(u32 event)
{
	return event >= RF_CM_ADDR_ERROR;
}

struct rf_event_info {
	const char *name;
	enum rf_event_scope scope;
	bool fails_qp;		/* A device raises it only for a QP in error. */
	const char *hazard;	/* If set, it says why the rule must be "unsafe". */
	enum rf_point answers;	/* If set, the event is the outcome of this call of the CM. */
};

#define RF_CM_KERNEL_ONLY \
	"faults in the RDMA CM reach only kernel ULPs; to fail an application's connect, use 'opcode cm_req drop' or 'fail modify_qp'"
#define RF_IWARP_HAS_NO_REQ \
	"iWARP connects over TCP, with no CM message to reject or lose; use 'fail connect', or 'fail accept' at the peer"

/* An action can keep a whole link in one of these states for as long as its rule is armed. */
enum rf_link_state { RF_LINK_DOWN = BIT(0), RF_LINK_FATAL = BIT(1) };

/* The items on which an action can act on one plane. Each field is a set of bits. */
struct rf_action_form {
	u8 types;		/* With no QP type, the action does not exist on the plane. */
	u8 dirs;
	u32 points;
	u32 kinds;
};

struct rf_rule;

/* This is a row of action_table.h. */
struct rf_action_info {
	const char *name;		/* It has one word or two. */
	const char *usage;		/* The help shows this after the name. It may be NULL. */
	const char *help;
	struct rf_syntax syntax;	/* It describes the action's argument. */
	u32 options;			/* Each enum rf_option that it accepts has a bit. */
	struct rf_action_form form[RF_PLANES];
	struct rf_syntax duration;	/* It describes a time that follows the argument. */
	u32 needs;			/* An item must have all of these enum rf_item_flag. */
	enum rf_damage damage;		/* It tells wire_corrupt() what to change. */
	enum rf_link_state link_state;	/* If set, the rule acts on whole links. */
	bool defaults_to_rx;		/* Without "dir", it acts on what the QP receives. */
	bool needs_ib_transport;	/* At verbs, it relies on PSNs, ACK timeouts or RNR NAKs. */
	bool retries_at_verbs;		/* A request can match again, so "round" works at verbs. */
	bool reorders;			/* The packet may arrive after later ones, or twice. */
	bool pauses;			/* The rule stays active while its switch port is paused. */
	bool signals_congestion;	/* It relies on a sender that reacts to ECN or CNPs. */
	bool keeps_packet;		/* The packet that it fires on passes unchanged. */
	bool reports_to_ulp;		/* It shows the ULP or application an error or an event. */
	bool fails_call;		/* The verb fails, so no request becomes outstanding. */
	bool configures;		/* It changes a QP's attributes, and disturbs no traffic. */
	/* This checks the whole rule after parsing, and may narrow the rule's forms. */
	bool (*finish)(struct rf_rule *rule, struct rf_error *error);
	/* This returns why the rule cannot fire on the QP at verbs, or NULL. */
	const char *(*why_not_at_verbs)(const struct rf_rule *rule, const struct rf_qp_info *qp);
};

/* A row of option_table.h. */
struct rf_option_info {
	const char *name;
	const char *usage;
	const char *help;
	u32 planes;
	struct rf_syntax syntax;
};

struct rf_rule {
	/* The parser sets these from the text. */
	enum rf_action action;
	bool unsafe;
	u32 options_given;
	u64 argument;
	u64 duration;
	s64 option[RF_OPT_COUNT];
	struct rf_triggers triggers;

	/* rf_rule_resolve() derives these. */
	u32 planes;
	u32 dirs;
	u32 types;
	u32 kinds;		/* The "opcode" selector allows these. */
	u32 needs;
	bool in_line;
	bool gsi_named;		/* Without "type gsi", only a GSI QP's CM messages match. */
	struct rf_action_form form[RF_PLANES];

	struct rf_word action_word;
	struct rf_word option_word[RF_OPT_COUNT];
	struct rf_selection selection;
};

/*
 * A "pause" or "rate" rule models one switch port, which all of its QPs share. The port holds no
 * packets: it only says when each may leave. The caller serialises the functions that change it.
 * A port with PFC does hold its packets: see wire/port.c.
 */
struct rf_switch_port {
	u64 free_at;		/* The pause ends, or the last packet leaves, at this time. */
	u64 paused_period;	/* The last pause began in this period. */
};

extern const struct rf_action_info rf_actions[RF_ACT_COUNT];
extern const struct rf_option_info rf_options[RF_OPT_COUNT];
extern const char *const rf_verb_names[RF_POINT_COUNT];
/* The index is enum ib_event_type, which libibverbs numbers alike, or enum rf_cm_event. */
extern const struct rf_event_info rf_async_events[];

static inline const struct rf_action_info *rf_rule_action(const struct rf_rule *rule)
{
	return &rf_actions[rule->action];
}

/* Return: whether the rule is tried on each link, even on one that has no QPs. */
static inline bool rf_rule_acts_on_links(const struct rf_rule *rule)
{
	return rf_rule_action(rule)->link_state ||
	       rule->form[RDMAFAULT_PLANE_VERBS].points == RF_AT(LINK_TIMER);
}

static inline bool rf_option_given(const struct rf_rule *rule, enum rf_option option)
{
	return rule->options_given & BIT(option);
}

static inline s64 rf_option_or(const struct rf_rule *rule, enum rf_option option, s64 otherwise)
{
	return rf_option_given(rule, option) ? rule->option[option] : otherwise;
}

static inline bool rf_switch_port_is_paused(const struct rf_switch_port *port, u64 now)
{
	return now < READ_ONCE(port->free_at);
}

/* rule.c */
bool rf_action_starts(const struct rf_scan *scan);
bool rf_selector_starts(const struct rf_scan *scan);
bool rf_rule_parse(struct rf_rule *rule, const char *line, size_t len, struct rf_error *error);
bool rf_rule_check_target(const struct rf_rule *rule, struct rf_error *error);
bool rf_filter_parse(struct rf_selection *filter, const char *line, size_t len,
		     struct rf_error *error);
void rf_rule_print(struct rf_text *text, const struct rf_rule *rule);

/* action.c */
u64 rf_rule_delay(const struct rf_rule *rule, const struct rf_trigger_state *state);
s32 rf_rule_psn_shift(const struct rf_rule *rule);
int rf_rule_errno(const struct rf_rule *rule);
const struct rf_event_info *rf_rule_event(const struct rf_rule *rule);
bool rf_rule_raises(const struct rf_rule *rule, enum rf_cm_event event);
bool rf_rule_needs_cm_hooks(const struct rf_rule *rule);
bool rf_rule_raises_link_event(const struct rf_rule *rule);
u32 rf_rule_link_state(const struct rf_rule *rule, const struct rf_trigger_shared *shared,
		       const struct rf_qp_info *link, u64 now, u64 *next);
bool rf_fatal_matches(const struct rf_qp_info *qp, enum rf_point point);

/* reach.c */
bool rf_rule_resolve(struct rf_rule *rule, struct rf_error *error);
bool rf_action_reaches(enum rf_action action, const struct rf_qp_info *qp,
		       enum rdmafault_plane plane);
bool rf_rule_acts_on_qps(const struct rf_rule *rule);
bool rf_rule_targets(const struct rf_rule *rule, const struct rf_qp_info *qp);
bool rf_rule_selects(const struct rf_rule *rule, const struct rf_qp_info *qp);
const char *rf_rule_reach(const struct rf_rule *rule, const struct rf_qp_info *qp,
			  enum rdmafault_plane *plane);
const char *rf_rule_reach_link(const struct rf_rule *rule, const struct rf_qp_info *link,
			       u32 *planes);
bool rf_rule_selects_caller(const struct rf_rule *rule, const struct rf_qp_info *caller);

/* switch_port.c */
bool rf_switch_port_match_pause(struct rf_switch_port *port, const struct rf_rule *rule,
				struct rf_trigger_shared *shared, struct rf_trigger_state *state,
				u64 now);

u64 rf_switch_port_time(const struct rf_rule *rule, u32 bytes);
u32 rf_switch_port_level(const struct rf_rule *rule, enum rf_option option);
bool rf_switch_port_marks(const struct rf_rule *rule, const struct rf_trigger_state *state);
u64 rf_switch_port_enqueue(struct rf_switch_port *port, const struct rf_rule *rule,
			   const struct rf_trigger_state *state, u32 bytes, u64 now, bool *marks);

static __always_inline const struct rf_action_form *rf_rule_form_at(const struct rf_rule *rule,
								    enum rf_point point)
{
	return &rule->form[point == RF_AT_PACKET ? RDMAFAULT_PLANE_WIRE : RDMAFAULT_PLANE_VERBS];
}

static __always_inline bool rf_rule_is_tried_at(const struct rf_rule *rule, enum rf_point point,
						enum rdmafault_dir dir)
{
	return rf_rule_form_at(rule, point)->points & BIT(point) && rule->dirs & BIT(dir);
}

/* Tests an item of @qp against a rule that is bound to @qp. The triggers are not consulted. */
static __always_inline bool rf_rule_matches(const struct rf_rule *rule, const struct rf_qp_info *qp,
					    enum rf_point point, const struct rf_item *item)
{
	const struct rf_action_form *form = rf_rule_form_at(rule, point);
	u32 kinds = form->kinds;

	if (!rf_rule_is_tried_at(rule, point, item->dir) || rule->needs & ~item->flags)
		return false;
	if (point != RF_AT_PACKET && rule->action == RF_ACT_FATAL)
		return rf_fatal_matches(qp, point);
	if (qp->type == RDMAFAULT_QPT_GSI && !rule->gsi_named)
		kinds &= rule->kinds & RF_KINDS_CM;
	if (BIT(point) & RF_REQUEST_POINTS && !(kinds & item->kinds))
		return false;
	/* A rule that has both kinds of point uses its timer only where posts cannot be seen. */
	if (point == RF_AT_TIMER && (!qp->user || qp->preloaded) && form->points & RF_POST_POINTS)
		return false;
	if (point == RF_AT_TIMER && item->state != RDMAFAULT_STATE_RTS &&
	    !rf_selection_symbols(&rule->selection, RF_SEL_STATE, 0))
		return false;
	return !(rule->selection.stages & rf_item_stages(qp)) ||
	       rf_selection_matches_item(&rule->selection, qp, item);
}

#endif
