/* SPDX-License-Identifier: GPL-2.0 */
/* A rule: selectors, one action, triggers. Documentation/rules.md has the grammar. */
#ifndef RF_CORE_RULE_H
#define RF_CORE_RULE_H

#include "selector.h"
#include "trigger.h"

enum rf_action {
	RF_ACT_DROP,
	RF_ACT_DELAY,
	RF_ACT_RNR,
	RF_ACT_CORRUPT_PSN,
	RF_ACT_SET,
	RF_ACT_COUNT
};

/* Words that qualify an action. Like any clause, they may stand anywhere. */
enum rf_option {
	RF_OPT_JITTER,
	RF_OPT_TIMER,
	RF_OPT_HOLD,
	RF_OPT_BY,
	RF_OPT_TIMEOUT,
	RF_OPT_RETRY_CNT,
	RF_OPT_RNR_RETRY,
	RF_OPT_MIN_RNR_TIMER,
	RF_OPT_MAX_RD_ATOMIC,
	RF_OPT_COUNT
};

/* The places at which rules are tried. */
enum rf_point {
	RF_AT_PACKET,
	RF_AT_POST_SEND,
	RF_AT_POST_RECV,
	RF_AT_CONNECT,
};

/* What an action does on one plane. */
struct rf_action_form {
	u8 types;		/* of QP; none if the action has no form on the plane */
	u8 dirs;
	u8 point;
	u32 kinds;
};

struct rf_rule;

struct rf_action_info {
	const char *name;	/* one word, or two */
	u8 default_dir;
	bool needs_ib_transport;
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
	u32 packet_flags;	/* that a packet must have */
	bool first_round_only;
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
bool rf_option_parse(struct rf_scan *scan, struct rf_rule *rule, enum rf_option option);
bool rf_action_check_options(const struct rf_rule *rule, struct rf_error *error);
u32 rf_option_planes(enum rf_option option);
void rf_action_print(struct rf_text *text, const struct rf_rule *rule);
u64 rf_rule_delay(const struct rf_rule *rule, const struct rf_trigger_state *state);

/* reach.c */
bool rf_rule_resolve(struct rf_rule *rule, struct rf_error *error);
bool rf_action_reaches(enum rf_action action, const struct rf_subject *qp,
		       enum rdmafault_plane plane);
bool rf_rule_selects(const struct rf_rule *rule, const struct rf_subject *qp);
const char *rf_rule_reach(const struct rf_rule *rule, const struct rf_subject *qp,
			  enum rdmafault_plane *plane);
const char *rf_rule_reach_link(const struct rf_rule *rule, const struct rf_subject *link,
			       u32 *planes);
bool rf_rule_takes(const struct rf_rule *rule, const struct rf_subject *qp, enum rf_point point,
		   const struct rf_item *item);

#endif
