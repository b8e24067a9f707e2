// SPDX-License-Identifier: GPL-2.0
/* The arguments of the actions that exist only at verbs: fail, status, qp_error and event. */
#include "core/counters.h"
#include "rule.h"

#define VERBS RDMAFAULT_PLANE_VERBS
#define EVENT_LAST_WQE 16

static const char *const verb_names[RF_POINT_COUNT] = {
	[RF_AT_POST_SEND] = "post_send",
	[RF_AT_POST_RECV] = "post_recv",
	[RF_AT_MODIFY_QP] = "modify_qp",
	[RF_AT_POST_SRQ_RECV] = "post_srq_recv",
	[RF_AT_CREATE_QP] = "create_qp",
	[RF_AT_CREATE_CQ] = "create_cq",
	[RF_AT_CREATE_SRQ] = "create_srq",
	[RF_AT_CREATE_AH] = "create_ah",
	[RF_AT_REG_MR] = "reg_mr",
	[RF_AT_ALLOC_MR] = "alloc_mr",
	[RF_AT_MAP_MR_SG] = "map_mr_sg",
	[RF_AT_ALLOC_PD] = "alloc_pd",
};

#define NAMED(errno_name) { #errno_name, errno_name }

/* The first is the default. */
static const struct {
	const char *name;
	int number;
} errnos[] = {
	NAMED(ENOMEM), NAMED(EINVAL), NAMED(EIO), NAMED(EAGAIN), NAMED(EBUSY), NAMED(ENODEV),
	NAMED(ENOSPC), NAMED(EPERM), NAMED(EACCES), NAMED(EFAULT), NAMED(ETIMEDOUT),
	NAMED(EOPNOTSUPP), NAMED(ENOTCONN), NAMED(ENXIO), NAMED(ENOENT), NAMED(EINTR), NAMED(EPIPE),
	NAMED(ECONNRESET), NAMED(EHOSTUNREACH), NAMED(ENETDOWN), NAMED(ENETUNREACH),
};

const struct rf_names rf_errno_names = RF_NAMES_INIT(errnos);

/* Without GID_CHANGE, which ib_core passes on only for a GID that did change, and WQ_FATAL. */
const struct rf_event_info rf_async_events[] = {
	{ "CQ_ERR", RF_OF_CQ },
	{ "QP_FATAL", RF_OF_QP, true },
	{ "QP_REQ_ERR", RF_OF_QP, true },
	{ "QP_ACCESS_ERR", RF_OF_QP, true },
	{ "COMM_EST", RF_OF_QP },
	{ "SQ_DRAINED", RF_OF_QP },
	{ "PATH_MIG", RF_OF_QP },
	{ "PATH_MIG_ERR", RF_OF_QP },
	{ "DEVICE_FATAL", RF_OF_LINK },
	{ "PORT_ACTIVE", RF_OF_LINK },
	{ "PORT_ERR", RF_OF_LINK },
	{ "LID_CHANGE", RF_OF_LINK },
	{ "PKEY_CHANGE", RF_OF_LINK },
	{ "SM_CHANGE", RF_OF_LINK },
	{ "SRQ_ERR", RF_OF_SRQ },
	{ "SRQ_LIMIT_REACHED", RF_OF_SRQ },
	[EVENT_LAST_WQE] = { "QP_LAST_WQE_REACHED", RF_OF_QP, true },
	{ "CLIENT_REREGISTER", RF_OF_LINK },
};

/* Return: a negative errno. */
int rf_rule_errno(const struct rf_rule *rule)
{
	return -errnos[rule->option[RF_OPT_ERRNO]].number;
}

static void skip_prefix(struct rf_scan *scan, const char *prefix)
{
	size_t len = strlen(prefix);

	if (scan->word.len > len && !strncasecmp(rf_scan_text(scan), prefix, len)) {
		scan->word.start += len;
		scan->word.len -= len;
	}
}

/* People paste the constants of either header: IB_WC_..., IBV_EVENT_... */
static bool parse_symbol(struct rf_scan *scan, struct rf_rule *rule, const char *what,
			 const char *prefix, struct rf_names names)
{
	u32 index;

	if (!rf_scan_value(scan, what))
		return false;
	skip_prefix(scan, "ib_");
	skip_prefix(scan, "ibv_");
	skip_prefix(scan, prefix);
	if (!rf_scan_symbol(scan, names, &index))
		return false;
	rule->argument = index;
	return true;
}

bool rf_fail_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	return parse_symbol(scan, rule, "a verb, such as post_send or create_qp", "",
			    RF_NAMES(verb_names));
}

void rf_fail_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_word(text, "%s", verb_names[rule->argument]);
}

bool rf_fail_finish(struct rf_rule *rule, struct rf_error *error)
{
	u32 point = BIT(rule->argument);

	rule->form[VERBS].points = point;
	if (point & RF_RECEIVE_POINTS) {
		rule->form[VERBS].dirs = RF_RX;
		rule->form[VERBS].kinds = RF_KIND(SEND);
		rule->dirs = rf_selection_symbols(&rule->selection, RF_SEL_DIR, RF_RX);
	}
	if (!rf_option_given(rule, RF_OPT_ALLOC))
		return true;
	if (rf_option_given(rule, RF_OPT_ERRNO))
		return rf_fail(error, rule->option_word[RF_OPT_ERRNO],
			       "with 'alloc' the driver chooses the error, so 'errno' has no meaning");
	if (point & RF_POST_POINTS)
		return rf_fail(error, rule->option_word[RF_OPT_ALLOC],
			       "'alloc' goes with the control verbs: posting allocates nothing");
	return true;
}

bool rf_status_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	struct rf_names errors = RF_NAMES(rf_wc_status_names);

	if (rf_scan_digit_follows(scan))
		return rf_scan_next(scan) &&
		       rf_scan_number(scan, 1, RDMAFAULT_WC_STATUSES - 1, &rule->argument);
	/* All but SUCCESS. */
	errors.table = (const char *)errors.table + errors.stride;
	errors.count--;
	if (!parse_symbol(scan, rule, "an error status, such as RETRY_EXC_ERR or 12", "wc_",
			  errors))
		return false;
	rule->argument++;
	return true;
}

void rf_status_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_word(text, "%s", rf_wc_status_names[rule->argument]);
}

/*
 * These faults need no work request, so a match is normally a moment. A rule
 * that counts matches, in a single window of time, means a kernel QP's requests.
 */
bool rf_qp_error_finish(struct rf_rule *rule, struct rf_error *error)
{
	const u32 counting = BIT(RF_TRIG_AFTER) | BIT(RF_TRIG_EVERY) | BIT(RF_TRIG_NTH) |
			     BIT(RF_TRIG_PROB) | BIT(RF_TRIG_GEMODEL);
	const struct rf_clause *clause;

	rf_for_each_clause(clause, &rule->selection)
		if (clause->selector == RF_SEL_OPCODE || clause->selector == RF_SEL_LEN ||
		    clause->selector == RF_SEL_DIR) {
			rule->form[VERBS].points &= ~RF_AT(TIMER);
			return true;
		}
	if (!(rule->triggers.given & counting) || rf_trigger_given(&rule->triggers, RF_TRIG_PERIOD))
		rule->form[VERBS].points = RF_AT(TIMER);
	return true;
}

bool rf_event_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	return parse_symbol(scan, rule, "an event, such as QP_FATAL or PORT_ERR", "event_",
			    RF_NAMES(rf_async_events));
}

void rf_event_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_word(text, "%s", rf_async_events[rule->argument].name);
}

bool rf_event_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *clause;

	if (rule->argument == EVENT_LAST_WQE && !rule->unsafe)
		return rf_fail(error, rule->action_word,
			       "the consumer may then free buffers that the device still writes to; add 'unsafe' to allow that");
	rf_qp_error_finish(rule, error);
	if (rf_async_events[rule->argument].scope != RF_OF_LINK ||
	    rule->form[VERBS].points != RF_AT(TIMER))
		return true;

	/* A rule that names only links raises their events whether or not they have QPs. */
	rf_for_each_clause(clause, &rule->selection)
		if (clause->selector != RF_SEL_LINK && clause->selector != RF_SEL_AT)
			return true;
	rule->form[VERBS].points = RF_AT(LINK_TIMER);
	return true;
}
