// SPDX-License-Identifier: GPL-2.0
/* The actions: how each is written, and what it applies to. */
#include "rule.h"

#define RC RF_TYPE(RC)
#define CONNECTED (RC | RF_TYPE(UC))
/* ib_mad never brings QP1 back from ERR: the port would have no CM until its driver is reloaded. */
#define MAY_FAIL (CONNECTED | RF_TYPE(UD))
#define ANY_TYPE (MAY_FAIL | RF_TYPE(GSI))
#define BOTH_DIRS (RF_TX | RF_RX)
#define ANY_WR (RF_KINDS_REQUEST | RF_KINDS_LOCAL)
#define QP_POSTS (RF_AT(POST_SEND) | RF_AT(POST_RECV))
#define WIRE RDMAFAULT_PLANE_WIRE
#define VERBS RDMAFAULT_PLANE_VERBS

#define ON_ANY_PACKET(action_name, ...) { \
	.name = action_name, \
	.default_dir = RF_TX, \
	.form[WIRE] = { ANY_TYPE, BOTH_DIRS, RF_AT(PACKET), RF_KINDS_PACKET }, \
	__VA_ARGS__ \
}

static bool set_finish(struct rf_rule *rule, struct rf_error *error)
{
	if (rule->options_given)
		return true;
	return rf_fail(error, rule->action_word,
		       "'set' needs an attribute and its value: timeout, retry_cnt, rnr_retry, min_rnr_timer or max_rd_atomic");
}

const struct rf_action_info rf_actions[RF_ACT_COUNT] = {
	[RF_ACT_DROP] = {
		.name = "drop",
		.default_dir = RF_TX,
		.needs_ib_transport = true,
		.form[WIRE] = { ANY_TYPE, BOTH_DIRS, RF_AT(PACKET), RF_KINDS_PACKET },
		.form[VERBS] = { RC, RF_TX, RF_AT(POST_SEND), RF_KINDS_REQUEST },
	},
	[RF_ACT_DELAY] = {
		.name = "delay",
		.default_dir = RF_TX,
		.form[WIRE] = { ANY_TYPE, BOTH_DIRS, RF_AT(PACKET), RF_KINDS_PACKET },
		.form[VERBS] = { ANY_TYPE, RF_TX, RF_AT(POST_SEND), ANY_WR },
		.parse_argument = rf_time_parse,
		.print_argument = rf_time_print,
		.finish = rf_delay_finish,
	},
	[RF_ACT_RNR] = {
		.name = "rnr",
		.default_dir = RF_RX,
		.needs = RF_TAKES_RECEIVE,
		.needs_ib_transport = true,
		.form[WIRE] = { RC, BOTH_DIRS, RF_AT(PACKET), RF_KIND(SEND) | RF_KIND(WRITE) },
		.form[VERBS] = { RC, RF_RX, RF_AT(POST_RECV) | RF_AT(POST_SRQ_RECV),
				 RF_KIND(SEND) },
		.finish = rf_rnr_finish,
	},
	[RF_ACT_CORRUPT_PSN] = {
		.name = "corrupt psn",
		.default_dir = RF_TX,
		.needs = RF_IS_FRESH,
		.needs_ib_transport = true,
		.form[WIRE] = { RC, BOTH_DIRS, RF_AT(PACKET), RF_KINDS_REQUEST },
		.form[VERBS] = { RC, RF_TX, RF_AT(CONNECT) },
		.finish = rf_corrupt_psn_finish,
	},
	[RF_ACT_CORRUPT_ICRC] = ON_ANY_PACKET("corrupt icrc"),
	[RF_ACT_CORRUPT_PAYLOAD] = ON_ANY_PACKET("corrupt payload", .needs = RF_HAS_PAYLOAD,
						 .finish = rf_corrupt_payload_finish),
	[RF_ACT_CORRUPT_UDP_CSUM] = ON_ANY_PACKET("corrupt udp_csum", .needs = RF_HAS_UDP),
	[RF_ACT_CORRUPT_IP_CSUM] = ON_ANY_PACKET("corrupt ip_csum", .needs = RF_HAS_IPV4),
	[RF_ACT_CORRUPT_ETHERTYPE] = ON_ANY_PACKET("corrupt ethertype"),
	[RF_ACT_CORRUPT_QPN] = ON_ANY_PACKET("corrupt qpn"),
	[RF_ACT_CORRUPT_PKEY] = ON_ANY_PACKET("corrupt pkey"),
	[RF_ACT_CORRUPT_RKEY] = {
		.name = "corrupt rkey",
		.default_dir = RF_TX,
		.needs = RF_HAS_RKEY,
		.form[VERBS] = { CONNECTED, RF_TX, RF_AT(POST_SEND),
				 RF_KINDS_REQUEST & ~RF_KIND(SEND) },
	},
	[RF_ACT_CORRUPT_LKEY] = {
		.name = "corrupt lkey",
		.default_dir = RF_TX,
		.needs = RF_HAS_LKEY,
		.form[VERBS] = { MAY_FAIL, BOTH_DIRS, QP_POSTS, RF_KINDS_REQUEST },
	},
	[RF_ACT_GHOST] = ON_ANY_PACKET("ghost", .reorders = true, .needs = RF_HAS_OWN_PSN,
				       .parse_argument = rf_time_parse,
				       .print_argument = rf_time_print,
				       .finish = rf_reorder_finish),
	[RF_ACT_REORDER] = ON_ANY_PACKET("reorder", .reorders = true,
					 .needs = RF_HAS_OWN_PSN | RF_NONE_IS_LATE,
					 .parse_argument = rf_reorder_parse,
					 .print_argument = rf_reorder_print,
					 .finish = rf_reorder_finish),
	[RF_ACT_DUPLICATE] = ON_ANY_PACKET("duplicate", .reorders = true,
					   .finish = rf_reorder_finish),
	[RF_ACT_NAK] = {
		.name = "nak",
		.default_dir = RF_RX,
		.needs = RF_IS_NEXT,
		.form[WIRE] = { RC, BOTH_DIRS, RF_AT(PACKET), RF_KINDS_REQUEST },
		.parse_argument = rf_nak_parse,
		.print_argument = rf_nak_print,
	},
	[RF_ACT_ECN] = ON_ANY_PACKET("ecn", .needs = RF_HAS_UDP),
	[RF_ACT_CNP] = {
		.name = "cnp",
		.default_dir = RF_TX,
		.needs = RF_HAS_UDP | RF_HAS_SENDER,
		.form[WIRE] = { ANY_TYPE, BOTH_DIRS, RF_AT(PACKET),
				RF_KINDS_PACKET & ~RF_KIND(CNP) },
	},
	[RF_ACT_PAUSE] = ON_ANY_PACKET("pause", .parse_argument = rf_time_parse,
				       .print_argument = rf_time_print, .finish = rf_pause_finish),
	[RF_ACT_RATE] = ON_ANY_PACKET("rate", .parse_argument = rf_rate_parse,
				      .print_argument = rf_rate_print, .finish = rf_rate_finish),
	[RF_ACT_FAIL] = {
		.name = "fail",
		.default_dir = RF_TX,
		.form[VERBS] = { ANY_TYPE, RF_TX, RF_AT(MODIFY_QP), ANY_WR },
		.parse_argument = rf_fail_parse,
		.print_argument = rf_fail_print,
		.finish = rf_fail_finish,
	},
	[RF_ACT_STATUS] = {
		.name = "status",
		.default_dir = RF_TX,
		.form[VERBS] = { MAY_FAIL, BOTH_DIRS, RF_AT(POST_SEND) | RF_AT(COMPLETION),
				 ANY_WR },
		.parse_argument = rf_status_parse,
		.print_argument = rf_status_print,
	},
	[RF_ACT_QP_ERROR] = {
		.name = "qp_error",
		.default_dir = RF_TX,
		.form[VERBS] = { MAY_FAIL, BOTH_DIRS, QP_POSTS | RF_AT(TIMER), ANY_WR },
		.finish = rf_qp_error_finish,
	},
	[RF_ACT_EVENT] = {
		.name = "event",
		.default_dir = RF_TX,
		.form[VERBS] = { MAY_FAIL, BOTH_DIRS, QP_POSTS | RF_AT(TIMER), ANY_WR },
		.parse_argument = rf_event_parse,
		.print_argument = rf_event_print,
		.finish = rf_event_finish,
	},
	[RF_ACT_SET] = {
		.name = "set",
		.default_dir = RF_TX,
		.needs_ib_transport = true,
		.form[VERBS] = { RC, RF_TX, RF_AT(CONNECT) },
		.finish = set_finish,
	},
};

/* Return: the rest of the action's name if the word just read is its first, else NULL. */
static const char *after_first_word(const struct rf_scan *scan, enum rf_action action)
{
	const char *name = rf_actions[action].name;
	size_t len = strcspn(name, " ");

	if (len != scan->word.len || strncasecmp(name, rf_scan_text(scan), len))
		return NULL;
	return name + len + (name[len] == ' ');
}

bool rf_action_starts(const struct rf_scan *scan)
{
	int i;

	for (i = 0; i < RF_ACT_COUNT; i++)
		if (after_first_word(scan, i))
			return true;
	return false;
}

/* The first word has just been read, and rf_action_starts() knows it. */
bool rf_action_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	const char *seconds[RF_ACT_COUNT];
	u32 action = RF_ACT_COUNT, i;

	rule->action_word = scan->word;
	for (i = 0; i < RF_ACT_COUNT; i++) {
		seconds[i] = after_first_word(scan, i);
		if (seconds[i] && !*seconds[i])
			action = i;
	}
	if (action == RF_ACT_COUNT) {
		struct rf_text text;

		if (!rf_scan_value(scan, "one of: ")) {
			text = rf_error_text(scan->error);
			rf_names_list(&text, RF_NAMES(seconds));
			return false;
		}
		if (!rf_scan_symbol(scan, RF_NAMES(seconds), &action))
			return false;
		rule->action_word.len = scan->pos - rule->action_word.start;
	}
	rule->action = action;
	return !rf_actions[action].parse_argument || rf_actions[action].parse_argument(scan, rule);
}

void rf_action_print(struct rf_text *text, const struct rf_rule *rule)
{
	const struct rf_action_info *action = &rf_actions[rule->action];

	rf_text_word(text, "%s", action->name);
	if (action->print_argument)
		action->print_argument(text, rule);
	rf_options_print(text, rule);
	if (rule->unsafe)
		rf_text_word(text, "unsafe");
}
