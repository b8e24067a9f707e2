// SPDX-License-Identifier: GPL-2.0
/* The actions and their options: how each is written, and what it applies to. */
#include "hold.h"
#include "rule.h"

/* Well inside the half of the PSN space that counts as ahead. */
#define PSN_SKEW_MAX (RF_PSN_MASK / 4)

#define RC RF_TYPE(RC)
#define CONNECTED (RC | RF_TYPE(UC))
#define ANY_TYPE (CONNECTED | RF_TYPE(UD) | RF_TYPE(GSI))
#define BOTH_DIRS (RF_TX | RF_RX)
#define ANY_WR (RF_KINDS_REQUEST | RF_KINDS_LOCAL)
#define QP_POSTS (RF_AT(POST_SEND) | RF_AT(POST_RECV))
#define WIRE RDMAFAULT_PLANE_WIRE
#define VERBS RDMAFAULT_PLANE_VERBS

enum option_form { NUMBER, TIME, RNR_TIMER, SKEW, ERRNO };

static const struct option_info {
	const char *name;
	enum rf_action action;
	enum option_form form;
	u32 planes;
	u32 most;
	u32 least;
} option_table[RF_OPT_COUNT] = {
	[RF_OPT_JITTER] = { "jitter", RF_ACT_DELAY, TIME, RF_WIRE | RF_VERBS },
	[RF_OPT_TIMER] = { "timer", RF_ACT_RNR, RNR_TIMER, RF_WIRE },
	[RF_OPT_HOLD] = { "hold", RF_ACT_RNR, TIME, RF_VERBS },
	[RF_OPT_BY] = { "by", RF_ACT_CORRUPT_PSN, SKEW, RF_WIRE | RF_VERBS },
	[RF_OPT_ERRNO] = { "errno", RF_ACT_FAIL, ERRNO, RF_VERBS },
	[RF_OPT_ALLOC] = { "alloc", RF_ACT_FAIL, NUMBER, RF_VERBS, 1000000, 1 },
	[RF_OPT_TIMEOUT] = { "timeout", RF_ACT_SET, NUMBER, RF_VERBS, 31 },
	[RF_OPT_RETRY_CNT] = { "retry_cnt", RF_ACT_SET, NUMBER, RF_VERBS, 7 },
	[RF_OPT_RNR_RETRY] = { "rnr_retry", RF_ACT_SET, NUMBER, RF_VERBS, 7 },
	[RF_OPT_MIN_RNR_TIMER] = { "min_rnr_timer", RF_ACT_SET, RNR_TIMER, RF_VERBS },
	[RF_OPT_MAX_RD_ATOMIC] = { "max_rd_atomic", RF_ACT_SET, NUMBER, RF_VERBS, 255 },
};

const struct rf_names rf_option_names = RF_NAMES_INIT(option_table);

/* 10 us, 20 us, 30 us, then doubling every second code; 0 comes after 31. */
static u64 rnr_timer_ns(u32 code)
{
	code = code ?: 32;
	if (code == 1)
		return 10 * NSEC_PER_USEC;
	return (code % 2 ? 15ULL : 10ULL) * NSEC_PER_USEC << code / 2;
}

static bool parse_rnr_timer(struct rf_scan *scan, u64 *code)
{
	char last = rf_scan_text(scan)[scan->word.len - 1] | 0x20;
	u64 ns, best = U64_MAX;
	struct rf_text text;
	u32 i;

	if (last != 's' && !memchr(rf_scan_text(scan), '.', scan->word.len))
		return rf_scan_number(scan, 0, 31, code);
	if (!rf_scan_time(scan, RF_HOLD_MAX_NS, &ns))
		return false;
	for (i = 0; i < 32; i++) {
		u64 distance = max(ns, rnr_timer_ns(i)) - min(ns, rnr_timer_ns(i));

		if (distance < best) {
			best = distance;
			*code = i;
		}
	}
	/* People write 655ms for 655.36ms. */
	if (best * 100 <= ns)
		return true;
	rf_scan_fail(scan, "is not a time that an RNR timer can have; the nearest is code %llu,",
		     *code);
	text = rf_error_text(scan->error);
	rf_text_time(&text, rnr_timer_ns(*code));
	return false;
}

static bool parse_hold_time(struct rf_scan *scan, u64 *ns)
{
	return rf_scan_value(scan, "a time, such as 5ms") && rf_scan_time(scan, RF_HOLD_MAX_NS, ns);
}

/* The keyword has just been read. */
bool rf_option_parse(struct rf_scan *scan, struct rf_rule *rule, enum rf_option option)
{
	const struct option_info *info = &option_table[option];
	bool parsed = false, negative = false;
	u64 value = 0;
	u32 index = 0;

	if (rf_option_given(rule, option))
		return rf_scan_fail(scan, "is given twice");
	rule->options_given |= BIT(option);
	rule->option_word[option] = scan->word;

	switch (info->form) {
	case NUMBER:
		parsed = rf_scan_value(scan, "a number") &&
			 rf_scan_number(scan, info->least, info->most, &value);
		break;
	case TIME:
		parsed = parse_hold_time(scan, &value);
		break;
	case RNR_TIMER:
		parsed = rf_scan_value(scan, "a code from 0 to 31, or its time, such as 0.64ms") &&
			 parse_rnr_timer(scan, &value);
		break;
	case ERRNO:
		parsed = rf_scan_value(scan, "a name, such as ENOMEM") &&
			 rf_scan_symbol(scan, rf_errno_names, &index);
		value = index;
		break;
	case SKEW:
		if (!rf_scan_value(scan, "a number of PSNs"))
			return false;
		negative = !rf_scan_prefix(scan, '+') && rf_scan_prefix(scan, '-');
		parsed = rf_scan_number(scan, 1, PSN_SKEW_MAX, &value);
		break;
	}
	rule->option[option] = negative ? -(s64)value : (s64)value;
	return parsed;
}

u32 rf_option_planes(enum rf_option option)
{
	return option_table[option].planes;
}

bool rf_action_check_options(const struct rf_rule *rule, struct rf_error *error)
{
	int i;

	for (i = 0; i < RF_OPT_COUNT; i++)
		if (rf_option_given(rule, i) && option_table[i].action != rule->action)
			return rf_fail(error, rule->option_word[i],
				       "'%s' goes with '%s', not with '%s'", option_table[i].name,
				       rf_actions[option_table[i].action].name,
				       rf_actions[rule->action].name);
	return true;
}

static bool delay_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	return parse_hold_time(scan, &rule->argument);
}

static void delay_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_time(text, rule->argument);
}

static bool delay_finish(struct rf_rule *rule, struct rf_error *error)
{
	if ((u64)rule->option[RF_OPT_JITTER] > rule->argument)
		return rf_fail(error, rule->option_word[RF_OPT_JITTER],
			       "'jitter' is added to the delay or taken from it, so it cannot be the longer");
	return true;
}

/* Uniform within the jitter, and the same for the same seed. */
u64 rf_rule_delay(const struct rf_rule *rule, const struct rf_trigger_state *state)
{
	u32 random = rf_trigger_random(&rule->triggers, state, RF_DRAW_ACTION);
	u64 jitter = rule->option[RF_OPT_JITTER];

	return rule->argument - jitter + rf_scale(2 * jitter, random);
}

static bool rnr_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *opcode = rf_selection_find(&rule->selection, RF_SEL_OPCODE, false);
	bool takes_receive = !opcode || opcode->symbols;
	u32 i;

	for (i = 0; i < 256 && !takes_receive; i++)
		takes_receive = rf_opcode_needs_recv(i) &&
				rf_clause_lists(&rule->selection, opcode, i);
	if (takes_receive && rf_selection_symbols(&rule->selection, RF_SEL_PART, RF_PKT_PARTS) &
			     (RF_PKT_FIRST | RF_PKT_LAST))
		return true;
	return rf_fail(error, rule->action_word,
		       "'rnr' answers packets that take a receive: the first of a SEND, the last of a WRITE with immediate; the rule selects neither");
}

static bool selects_resends(const struct rf_selection *selection)
{
	const struct rf_clause *round = rf_selection_find(selection, RF_SEL_ROUND, false);
	u32 i;

	if (!round) {
		round = rf_selection_find(selection, RF_SEL_ROUND, true);
		return round && rf_clause_lists(selection, round, 1);
	}
	for (i = 0; i < round->count; i++)
		if (selection->values[round->first + i].range.high > 1)
			return true;
	return false;
}

/*
 * A first transmission that is moved ahead can only be out of sequence. Any
 * other packet may land on a PSN that its receiver expects, and pass for it.
 */
static bool corrupt_psn_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *opcode = rf_selection_find(&rule->selection, RF_SEL_OPCODE, false);
	const char *hazard = NULL;

	if (selects_resends(&rule->selection)) {
		rule->needs = 0;
		hazard = "a resent packet may be taken for another, and deliver wrong data";
		rule->form[VERBS].types = 0;
	}
	if (opcode && rule->kinds & RF_KINDS_RESPONSE) {
		hazard = "a response with another PSN may report success for data that never arrived";
		rule->form[WIRE].kinds |= RF_KINDS_RESPONSE;
	}
	if (rule->option[RF_OPT_BY] < 0)
		hazard = "a request moved back is acknowledged without being executed";
	if (hazard && !rule->unsafe)
		return rf_fail(error, rule->action_word, "%s; add 'unsafe' to allow that", hazard);
	return true;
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
		.parse_argument = delay_parse,
		.print_argument = delay_print,
		.finish = delay_finish,
	},
	[RF_ACT_RNR] = {
		.name = "rnr",
		.default_dir = RF_RX,
		.needs = RF_TAKES_RECEIVE,
		.needs_ib_transport = true,
		.form[WIRE] = { RC, BOTH_DIRS, RF_AT(PACKET), RF_KIND(SEND) | RF_KIND(WRITE) },
		.form[VERBS] = { RC, RF_RX, RF_AT(POST_RECV) | RF_AT(POST_SRQ_RECV),
				 RF_KIND(SEND) },
		.finish = rnr_finish,
	},
	[RF_ACT_CORRUPT_PSN] = {
		.name = "corrupt psn",
		.default_dir = RF_TX,
		.needs = RF_IS_FRESH,
		.needs_ib_transport = true,
		.form[WIRE] = { RC, BOTH_DIRS, RF_AT(PACKET), RF_KINDS_REQUEST },
		.form[VERBS] = { RC, RF_TX, RF_AT(CONNECT) },
		.finish = corrupt_psn_finish,
	},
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
		.form[VERBS] = { ANY_TYPE, BOTH_DIRS, QP_POSTS, RF_KINDS_REQUEST },
	},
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
		.form[VERBS] = { ANY_TYPE, BOTH_DIRS, RF_AT(POST_SEND) | RF_AT(COMPLETION),
				 ANY_WR },
		.parse_argument = rf_status_parse,
		.print_argument = rf_status_print,
	},
	[RF_ACT_QP_ERROR] = {
		.name = "qp_error",
		.default_dir = RF_TX,
		.form[VERBS] = { ANY_TYPE, BOTH_DIRS, QP_POSTS | RF_AT(MOMENT), ANY_WR },
		.finish = rf_qp_error_finish,
	},
	[RF_ACT_EVENT] = {
		.name = "event",
		.default_dir = RF_TX,
		.form[VERBS] = { ANY_TYPE, BOTH_DIRS, QP_POSTS | RF_AT(MOMENT), ANY_WR },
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
	int i;

	rf_text_word(text, "%s", action->name);
	if (action->print_argument)
		action->print_argument(text, rule);
	for (i = 0; i < RF_OPT_COUNT; i++) {
		if (!rf_option_given(rule, i))
			continue;
		rf_text_word(text, "%s", option_table[i].name);
		if (option_table[i].form == TIME)
			rf_text_time(text, rule->option[i]);
		else if (option_table[i].form == ERRNO)
			rf_text_word(text, "%s", rf_name(rf_errno_names, rule->option[i]));
		else
			rf_text_word(text, "%lld", rule->option[i]);
	}
	if (rule->unsafe)
		rf_text_word(text, "unsafe");
}
