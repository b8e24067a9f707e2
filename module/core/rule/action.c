// SPDX-License-Identifier: GPL-2.0
/* The rows of action_table.h and option_table.h, with the values and checks that they name. */
#include "core/counters.h"
#include "rule.h"

#define WIRE RDMAFAULT_PLANE_WIRE
#define VERBS RDMAFAULT_PLANE_VERBS

/* The argument of "fail" and of "stall" is a point. */
const char *const rf_verb_names[RF_POINT_COUNT] = {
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
	[RF_AT_REQ_NOTIFY_CQ] = "req_notify_cq",
	[RF_AT_CM_CREATE_ID] = "create_id",
	[RF_AT_CM_RESOLVE_ADDR] = "resolve_addr",
	[RF_AT_CM_RESOLVE_ROUTE] = "resolve_route",
	[RF_AT_CM_LISTEN] = "listen",
	[RF_AT_CM_CONNECT] = "connect",
	[RF_AT_CM_ACCEPT] = "accept",
};

#define NAMED(errno_name) { #errno_name, errno_name }

static const struct {
	const char *name;
	int number;
} errnos[] = {
	NAMED(ENOMEM), NAMED(EINVAL), NAMED(EIO), NAMED(EAGAIN), NAMED(EBUSY), NAMED(ENODEV),
	NAMED(ENOSPC), NAMED(EPERM), NAMED(EACCES), NAMED(EFAULT), NAMED(ETIMEDOUT),
	NAMED(EOPNOTSUPP), NAMED(ENOTCONN), NAMED(ENXIO), NAMED(ENOENT), NAMED(EINTR), NAMED(EPIPE),
	NAMED(ECONNRESET), NAMED(EHOSTUNREACH), NAMED(ENETDOWN), NAMED(ENETUNREACH),
	NAMED(EADDRINUSE), NAMED(EADDRNOTAVAIL),
};

/*
 * The CM answers these calls without a driver, so they can return only the errors in its source.
 * The first of each list is the default. Any other verb takes any errno, and ENOMEM by default.
 */
static const u8 possible_errnos[RF_POINT_COUNT][8] = {
	[RF_AT_CM_CREATE_ID] = { ENOMEM },
	[RF_AT_CM_RESOLVE_ADDR] = { ENOMEM, EINVAL, ENODEV, EADDRINUSE, EADDRNOTAVAIL, ENETUNREACH,
				    EHOSTUNREACH },
	[RF_AT_CM_RESOLVE_ROUTE] = { ENOMEM, EINVAL, ENODEV },
	[RF_AT_CM_LISTEN] = { ENOMEM, EINVAL, EADDRINUSE },
	/* The first is qedr's, and the second is vmw_pvrdma's -1. No other driver fails it. */
	[RF_AT_REQ_NOTIFY_CQ] = { EINVAL, EPERM },
};

/* WQ_FATAL is missing, because rules select no work queues. */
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
	{ "QP_LAST_WQE_REACHED", RF_OF_QP, true,
	  "the ULP or application may then free buffers that the device still writes to" },
	{ "CLIENT_REREGISTER", RF_OF_LINK },
	{ "GID_CHANGE", RF_OF_LINK },
	[RF_CM_ADDR_ERROR] = { "ADDR_ERROR", RF_OF_CM_ID, .answers = RF_AT_CM_RESOLVE_ADDR },
	[RF_CM_ROUTE_ERROR] = { "ROUTE_ERROR", RF_OF_CM_ID, .answers = RF_AT_CM_RESOLVE_ROUTE },
	[RF_CM_UNREACHABLE] = { "UNREACHABLE", RF_OF_CM_ID, .answers = RF_AT_CM_CONNECT },
	[RF_CM_DISCONNECTED] = { "DISCONNECTED", RF_OF_CM_ID },
	[RF_CM_ADDR_CHANGE] = { "ADDR_CHANGE", RF_OF_LINK },
	[RF_CM_DEVICE_REMOVAL] = { "DEVICE_REMOVAL", RF_OF_LINK },
};

/* @hazard says how the rule could deliver wrong data or a false success, or is NULL. */
static bool check_hazard(const struct rf_rule *rule, const char *hazard, struct rf_error *error)
{
	return !hazard || rule->unsafe ||
	       rf_fail(error, rule->action_word, "%s; add 'unsafe' to allow that", hazard);
}

static const char *drop_why_not(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	if (rf_trigger_is_random(&rule->triggers) && rule->planes != RF_VERBS &&
	    !rf_selection_find(&rule->selection, RF_SEL_AT, false))
		return "its packets are not visible, and at verbs each random drop costs a whole ACK timeout; add 'at verbs' if you want that";
	return NULL;
}

static bool delay_finish(struct rf_rule *rule, struct rf_error *error)
{
	if ((u64)rule->option[RF_OPT_JITTER] > rule->argument)
		return rf_fail(error, rule->option_word[RF_OPT_JITTER],
			       "'jitter' cannot be longer than the delay, because it may be subtracted from it");
	return true;
}

/* The delay is uniformly distributed within the jitter, and repeats for the same seed. */
u64 rf_rule_delay(const struct rf_rule *rule, const struct rf_trigger_state *state)
{
	u32 random = rf_trigger_random(&rule->triggers, state, RF_DRAW_ACTION);
	u64 jitter = rule->option[RF_OPT_JITTER];

	return rule->argument - jitter + rf_scale(2 * jitter, random);
}

static bool rnr_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *opcode = rf_selection_find(&rule->selection, RF_SEL_OPCODE, false);
	bool consumes_recv = !opcode || opcode->symbols;
	u32 i;

	for (i = 0; i < 256 && !consumes_recv; i++)
		consumes_recv = rf_opcode_needs_recv(i) &&
				rf_clause_contains(&rule->selection, opcode, i);
	if (consumes_recv && rf_selection_symbols(&rule->selection, RF_SEL_PART, RF_PKT_PARTS) &
			     (RF_PKT_FIRST | RF_PKT_LAST))
		return true;
	return rf_fail(error, rule->action_word,
		       "'rnr' answers only packets that consume a receive: the first of a SEND, or the last of a WRITE with immediate; the rule selects neither");
}

static bool selects_retransmits(const struct rf_selection *selection)
{
	const struct rf_clause *round = rf_selection_find(selection, RF_SEL_ROUND, false);
	u32 i;

	if (!round) {
		round = rf_selection_find(selection, RF_SEL_ROUND, true);
		return round && rf_clause_contains(selection, round, 1);
	}
	for (i = 0; i < round->count; i++)
		if (selection->values[round->first + i].range.high > 1)
			return true;
	return false;
}

/*
 * A first transmission whose PSN is moved ahead can only be out of sequence. Any other packet may
 * get the PSN that its receiver expects, and be accepted in place of the real packet.
 */
static bool corrupt_psn_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *opcode = rf_selection_find(&rule->selection, RF_SEL_OPCODE, false);
	const char *hazard = NULL;

	if (selects_retransmits(&rule->selection)) {
		rule->needs = 0;
		rule->form[VERBS].types = 0;
		hazard = "a retransmitted packet with a changed PSN may be accepted as another packet, and deliver wrong data";
	}
	if (opcode && rule->kinds & RF_KINDS_RESPONSE) {
		rule->form[WIRE].kinds |= RF_KINDS_RESPONSE;
		hazard = "a response with a changed PSN may report success for data that never arrived";
	}
	if (rule->option[RF_OPT_BY] < 0)
		hazard = "a request whose PSN is moved back is acknowledged without being executed";
	return check_hazard(rule, hazard, error);
}

/* Return: how far the rule moves a PSN, which is 0 for an action that moves none. */
s32 rf_rule_psn_shift(const struct rf_rule *rule)
{
	return rf_rule_action(rule)->options & BIT(RF_OPT_BY) ? rule->option[RF_OPT_BY] ?: 1 : 0;
}

static bool corrupt_payload_finish(struct rf_rule *rule, struct rf_error *error)
{
	rule->form[WIRE].kinds &= RF_KIND(SEND) | RF_KIND(WRITE) | RF_KIND(READ_RESP) | RF_KINDS_CM;
	return !rf_option_given(rule, RF_OPT_KEEP_ICRC) ||
	       check_hazard(rule, "with a valid ICRC the receiver accepts the wrong data", error);
}

/* UC QPs are left alone unless the rule names their type. */
static bool duplicate_finish(struct rf_rule *rule, struct rf_error *error)
{
	if (rf_selection_symbols(&rule->selection, RF_SEL_TYPE, 0) & RF_TYPE(UC))
		return check_hazard(rule, "a UC receiver executes a late or repeated packet, which may overwrite newer data",
				    error);
	rule->form[WIRE].types &= ~RF_TYPE(UC);
	return true;
}

/*
 * ACKs and NAKs are left alone too, unless the rule names them. "duplicate" does not need this:
 * a copy follows its original at once, so no READ response comes between the two.
 */
static bool reorder_finish(struct rf_rule *rule, struct rf_error *error)
{
	const u32 acks = RF_KIND(ACK) | RF_KINDS_NAK;
	const char *hazard = NULL;

	if (rf_selection_find(&rule->selection, RF_SEL_OPCODE, false) && rule->kinds & acks)
		hazard = "a late ACK or NAK in the middle of a READ makes rxe report success for data that never arrived";
	else
		rule->form[WIRE].kinds &= ~acks;
	return check_hazard(rule, hazard, error) && duplicate_finish(rule, error);
}

/* A pause comes once, or once in each period, unless a trigger says how often. */
static bool pause_finish(struct rf_rule *rule, struct rf_error *error)
{
	const u32 repeating = BIT(RF_TRIG_EVERY) | BIT(RF_TRIG_PROB) | BIT(RF_TRIG_GEMODEL) |
			      BIT(RF_TRIG_TIMES) | BIT(RF_TRIG_PERIOD);
	struct rf_triggers *triggers = &rule->triggers;

	if (!rule->argument)
		return rf_fail(error, rule->action_word, "a pause must be longer than zero");
	if (rf_trigger_given(triggers, RF_TRIG_BURST))
		return rf_fail(error, triggers->word[RF_TRIG_BURST],
			       "'burst' cannot be used with 'pause': a pause already holds every packet while it lasts");
	if (rf_trigger_given(triggers, RF_TRIG_PERIOD) &&
	    triggers->value[RF_TRIG_PERIOD] < rule->argument)
		return rf_fail(error, triggers->word[RF_TRIG_PERIOD],
			       "the pause cannot be longer than the 'period', because it comes once in each period");
	if (!(triggers->given & repeating))
		triggers->value[RF_TRIG_TIMES] = 1;
	if (!rf_trigger_given(triggers, RF_TRIG_DUTY))
		triggers->period_on = triggers->value[RF_TRIG_PERIOD];
	return true;
}

static bool check_pfc(const struct rf_rule *rule, struct rf_error *error)
{
	u32 orphans = rule->options_given & (BIT(RF_OPT_XON) | BIT(RF_OPT_WATCHDOG));

	if (orphans && !rf_option_given(rule, RF_OPT_PFC))
		return rf_fail(error, rule->option_word[ffs(orphans) - 1],
			       "'%s' needs a port with PFC, such as: pfc 50%%",
			       rf_options[ffs(orphans) - 1].name);
	if (rule->option[RF_OPT_XON] > rule->option[RF_OPT_PFC])
		return rf_fail(error, rule->option_word[RF_OPT_XON],
			       "XON cannot be above XOFF: a pause begins at XOFF, and ends when the buffer has drained to XON");
	if (rf_option_given(rule, RF_OPT_WATCHDOG) && !(rule->in_line && rule->dirs & RF_TX))
		return rf_fail(error, rule->option_word[RF_OPT_WATCHDOG],
			       "'watchdog' needs 'netdev' and 'dir tx': only a port that forwards packets out of an interface can be paused");
	return true;
}

static bool rate_finish(struct rf_rule *rule, struct rf_error *error)
{
	if (!rf_option_given(rule, RF_OPT_BUFFER))
		return rf_fail(error, rule->action_word,
			       "'rate' needs a buffer, such as: rate 100mbit buffer 64kb");
	if (rf_option_given(rule, RF_OPT_MARK) && !rf_option_given(rule, RF_OPT_ECN))
		return rf_fail(error, rule->option_word[RF_OPT_MARK],
			       "'mark' needs a fill level, such as: ecn 20%% mark 50%%");
	/* A port with PFC may stand for a receiver that has all but stopped. */
	if (!rf_option_given(rule, RF_OPT_PFC) &&
	    rf_switch_port_time(rule, rule->option[RF_OPT_BUFFER]) > RF_HOLD_MAX_NS)
		return rf_fail(error, rule->option_word[RF_OPT_BUFFER],
			       "at this rate the buffer takes more than 1m to drain, which is the limit for holding a packet; raise the rate or shrink the buffer");
	return check_pfc(rule, error);
}

static bool check_errno(const struct rf_rule *rule, struct rf_error *error)
{
	const u8 *possible = possible_errnos[rule->argument];
	const char *names[ARRAY_SIZE(errnos)];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(errnos); i++)
		names[i] = memchr(possible, errnos[i].number, sizeof(*possible_errnos)) ?
			   errnos[i].name : NULL;
	if (!*possible || !rf_option_given(rule, RF_OPT_ERRNO) || names[rule->option[RF_OPT_ERRNO]])
		return true;
	rf_fail(error, rule->option_word[RF_OPT_ERRNO], "%s never returns %s; it can return: ",
		rf_verb_names[rule->argument], errnos[rule->option[RF_OPT_ERRNO]].name);
	return rf_fail_list(error, RF_NAMES(names));
}

static bool fail_finish(struct rf_rule *rule, struct rf_error *error)
{
	u32 point = BIT(rule->argument);

	rule->form[VERBS].points = point;
	if (point & RF_RECEIVE_POINTS) {
		rule->form[VERBS].dirs = RF_RX;
		rule->form[VERBS].kinds = RF_KIND(SEND);
		rule->dirs = rf_selection_symbols(&rule->selection, RF_SEL_DIR, RF_RX);
	}
	if (!rf_option_given(rule, RF_OPT_ALLOC))
		return check_errno(rule, error);
	if (rf_option_given(rule, RF_OPT_ERRNO))
		return rf_fail(error, rule->option_word[RF_OPT_ERRNO],
			       "'errno' cannot be used with 'alloc': the driver then chooses the error");
	if (point & RF_POST_POINTS)
		return rf_fail(error, rule->option_word[RF_OPT_ALLOC],
			       "'alloc' applies only to control verbs: posting allocates no memory");
	if (point & RF_AT(REQ_NOTIFY_CQ))
		return rf_fail(error, rule->option_word[RF_OPT_ALLOC],
			       "'alloc' applies only to control verbs: arming a CQ allocates no memory");
	return true;
}

/* Return: a negative errno. */
int rf_rule_errno(const struct rf_rule *rule)
{
	if (rf_option_given(rule, RF_OPT_ERRNO))
		return -errnos[rule->option[RF_OPT_ERRNO]].number;
	return -(possible_errnos[rule->argument][0] ?: ENOMEM);
}

/* Most ULPs only connect or only listen, so the default is both. A listener makes no call. */
static bool reject_finish(struct rf_rule *rule, struct rf_error *error)
{
	if (rule->selection.selectors & BIT(RF_SEL_CALLER))
		rule->form[VERBS].dirs = RF_TX;
	rule->dirs = rf_selection_symbols(&rule->selection, RF_SEL_DIR, rule->form[VERBS].dirs);
	return true;
}

static bool stall_finish(struct rf_rule *rule, struct rf_error *error)
{
	rule->form[VERBS].points = BIT(rule->argument);
	if (rule->form[VERBS].points & RF_ATOMIC_POINTS)
		return rf_fail(error, rule->action_word,
			       "%s cannot stall, because it may not sleep; 'delay' holds a send request back",
			       rf_verb_names[rule->argument]);
	return true;
}

/* ib_mad brings QP1 back from SQE, but not from ERR, and it takes a flush to mean ERR. */
static const char *status_why_not(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	if (qp->type == RDMAFAULT_QPT_GSI && (rule->dirs & RF_RX || rule->argument == 5))
		return "the kernel recovers QP1 only from a failed send, not from a failed receive or a flush";
	return NULL;
}

/*
 * "qp_error" and "event" need no work request, so they normally fire from a timer. A rule that
 * selects work requests, or counts matches and has no period, fires at posts.
 */
static bool qp_error_finish(struct rf_rule *rule, struct rf_error *error)
{
	const u32 of_requests = BIT(RF_SEL_OPCODE) | BIT(RF_SEL_LEN) | BIT(RF_SEL_DIR) |
				BIT(RF_SEL_CALLER);

	if (rule->selection.selectors & of_requests)
		rule->form[VERBS].points &= ~RF_AT(TIMER);
	else if (!(rule->triggers.given & RF_TRIGGERS_COUNTING) ||
		 rf_trigger_given(&rule->triggers, RF_TRIG_PERIOD))
		rule->form[VERBS].points = RF_AT(TIMER);
	return true;
}

static const char *qp_error_why_not(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	return qp->user_only ? "its driver does not let the kernel change a QP's state" : NULL;
}

/* Return: the event that the rule raises, or NULL if it has another action. */
const struct rf_event_info *rf_rule_event(const struct rf_rule *rule)
{
	return rule->action == RF_ACT_EVENT ? &rf_async_events[rule->argument] : NULL;
}

bool rf_rule_raises(const struct rf_rule *rule, enum rf_cm_event event)
{
	return rule->action == RF_ACT_EVENT && rule->argument == event;
}

/* Return: whether the rule works only while the module has its hooks in the RDMA CM. */
bool rf_rule_needs_cm_hooks(const struct rf_rule *rule)
{
	return rule->form[VERBS].points & RF_CM_POINTS ||
	       rf_rule_raises(rule, RF_CM_DISCONNECTED) || rf_rule_raises(rule, RF_CM_ADDR_CHANGE);
}

bool rf_rule_raises_link_event(const struct rf_rule *rule)
{
	return rf_rule_action(rule)->link_state ||
	       (rf_rule_event(rule) && rf_rule_event(rule)->scope == RF_OF_LINK);
}

/* ib_core passes a link's event to every handler, and does not say who owns each. */
static const char *link_why_not(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	if (!qp->preloaded && rule->selection.traits & RF_TRAIT_PROCESS)
		return "the rule selects by process, but the kernel gives a link's event to all who use the link; start the application with 'rdmafault run', or name only the 'link'";
	return NULL;
}

static bool event_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_event_info *event = rf_rule_event(rule);

	if (event->scope == RF_OF_CM_ID)
		rule->form[VERBS].types = RF_TYPE(RC);
	if (event->answers) {
		rule->form[VERBS].points = BIT(event->answers);
		rule->form[VERBS].dirs = RF_TX;
		rule->needs = RF_AWAITS_ANSWER;
		return true;
	}
	qp_error_finish(rule, error);
	/* A rule that names only links raises their events whether or not they have QPs. */
	if (rf_rule_raises_link_event(rule) && rule->form[VERBS].points == RF_AT(TIMER) &&
	    !(rule->selection.selectors & ~(BIT(RF_SEL_LINK) | BIT(RF_SEL_AT))))
		rule->form[VERBS].points = RF_AT(LINK_TIMER);
	return check_hazard(rule, event->hazard, error);
}

static const char *cm_event_why_not(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	bool iwarp = qp->transport == RDMAFAULT_TRANSPORT_IWARP;

	if (rf_rule_raises_link_event(rule) && rule->selection.traits & RF_TRAIT_PROCESS)
		return "this event goes to all who use the link, so the rule cannot name a process";
	if (rule->argument == RF_CM_DEVICE_REMOVAL && qp->is_hardware)
		return "only rxe and siw devices can be removed; for a NIC, unbind its driver";
	if (rule->argument == RF_CM_DEVICE_REMOVAL)
		return NULL;
	if (qp->user && rule->argument == RF_CM_DISCONNECTED)
		return RF_CM_KERNEL_ONLY;
	if (qp->lacks_cm_id)
		return "the RDMA CM did not create it";
	if (iwarp && rule->argument == RF_CM_UNREACHABLE)
		return RF_IWARP_HAS_NO_REQ;
	if (iwarp && rule->argument == RF_CM_DISCONNECTED)
		return "iWARP has no disconnect request; 'qp_error' closes its connection";
	return NULL;
}

static const char *event_why_not(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	const struct rf_event_info *event = &rf_async_events[rule->argument];

	if (rf_event_is_of_cm(rule->argument))
		return cm_event_why_not(rule, qp);
	if (event->scope == RF_OF_CQ && !qp->has_cq_handler)
		return "its CQ has no event handler";
	if (event->scope == RF_OF_SRQ && !qp->has_srq_handler)
		return "it has no shared receive queue with an event handler";
	if (event->scope == RF_OF_LINK)
		return link_why_not(rule, qp);
	return event->fails_qp ? qp_error_why_not(rule, qp) : NULL;
}

/* A link's state holds for all its QPs and all their traffic, so only time can narrow it. */
static bool link_state_finish(struct rf_rule *rule, struct rf_error *error)
{
	u32 counting = rule->triggers.given &
		       (RF_TRIGGERS_COUNTING | BIT(RF_TRIG_BURST) | BIT(RF_TRIG_TIMES));
	const char *action = rf_rule_action(rule)->name;
	const struct rf_clause *clause;

	rf_for_each_clause(clause, &rule->selection)
		if (clause->selector != RF_SEL_LINK && clause->selector != RF_SEL_AT &&
		    !(rf_selectors[clause->selector].traits & RF_TRAIT_PROCESS))
			return rf_fail(error, clause->word,
				       "'%s' cannot be used with '%s', which acts on a whole link; select by 'link' or by process",
				       rf_selectors[clause->selector].name, action);
	if (counting)
		return rf_fail(error, rule->triggers.word[ffs(counting) - 1],
			       "'%s' cannot be used with '%s', which lasts for a time; use 'start', 'for' or 'period'",
			       rf_trigger_info[ffs(counting) - 1].name, action);
	/* Only the library can show a link's state to some processes alone. */
	if (rule->selection.traits & RF_TRAIT_PROCESS)
		rule->form[WIRE].types = 0;
	rule->types = rule->form[VERBS].types;
	rule->gsi_named = true;
	rule->dirs = RF_TX | RF_RX;
	return true;
}

/* Return: the state in which the rule keeps @link, or 0. @next is lowered to its next change. */
u32 rf_rule_link_state(const struct rf_rule *rule, const struct rf_trigger_shared *shared,
		       const struct rf_qp_info *link, u64 now, u64 *next)
{
	u32 state = rf_rule_action(rule)->link_state;
	u64 left;

	if (!state || !rf_selection_matches_qp(&rule->selection, link) ||
	    !rf_trigger_window(&rule->triggers, shared, now, next))
		return 0;
	left = rf_trigger_armed_for(&rule->triggers, shared, now);
	if (left != RF_NEVER)
		*next = min(*next, now + left);
	return state;
}

static const char *fatal_why_not(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	return link_why_not(rule, qp) ?: qp_error_why_not(rule, qp);
}

/*
 * After a fatal error, mlx5_ib refuses the kernel's posts, but libmlx5 takes an application's.
 * QP1 must work again afterwards, so it keeps its state and its receives.
 */
bool rf_fatal_matches(const struct rf_qp_info *qp, enum rf_point point)
{
	if (qp->type == RDMAFAULT_QPT_GSI)
		return point == RF_AT_POST_SEND;
	return !qp->user || !(BIT(point) & RF_POST_POINTS);
}

static bool set_finish(struct rf_rule *rule, struct rf_error *error)
{
	u64 mtu = rule->option[RF_OPT_PATH_MTU];

	if (mtu & (mtu - 1))
		return rf_fail(error, rule->option_word[RF_OPT_PATH_MTU],
			       "'path_mtu' must be 256, 512, 1024, 2048 or 4096");
	/* A UC QP has none of the other attributes. */
	if (rule->options_given == BIT(RF_OPT_PATH_MTU))
		rule->form[VERBS].types |= RF_TYPE(UC);
	if (rule->options_given)
		return true;
	return rf_fail(error, rule->action_word,
		       "'set' needs an attribute and its value: timeout, retry_cnt, rnr_retry, min_rnr_timer, max_rd_atomic or path_mtu");
}

/* The tables use these abbreviations. */
#define RC RF_TYPE(RC)
#define CONNECTED (RC | RF_TYPE(UC))
/* ib_mad never brings QP1 back from ERR: the port would have no CM until its driver is reloaded. */
#define MAY_FAIL (CONNECTED | RF_TYPE(UD))
#define ANY_TYPE (MAY_FAIL | RF_TYPE(GSI))
#define BOTH_DIRS (RF_TX | RF_RX)
#define ANY_WR (RF_KINDS_REQUEST | RF_KINDS_LOCAL)
#define QP_POSTS (RF_AT(POST_SEND) | RF_AT(POST_RECV))
#define CONTROL_VERBS (RF_AT(MODIFY_QP) | RF_AT(CREATE_QP) | RF_AT(CREATE_CQ) | \
		       RF_AT(CREATE_SRQ) | RF_AT(REG_MR) | RF_AT(ALLOC_MR) | RF_AT(ALLOC_PD))
#define ON_WIRE(types, kinds) .form[WIRE] = { types, BOTH_DIRS, RF_AT(PACKET), kinds }
#define ON_VERBS(types, dirs, ...) .form[VERBS] = { types, dirs, __VA_ARGS__ }
#define ON_ANY_PACKET ON_WIRE(ANY_TYPE, RF_KINDS_PACKET)
#define HOLD_TIME RF_TIME(0, RF_HOLD_MAX_NS)
#define OPT(id) BIT(RF_OPT_##id)

const struct rf_action_info rf_actions[] = {
#define RF_ACTION(id, wire, verbs, ...) \
	[RF_ACT_##id] = { __VA_ARGS__ },
#include "action_table.h"
};

const struct rf_option_info rf_options[] = {
#define RF_OPTION(id, ...) \
	[RF_OPT_##id] = { __VA_ARGS__ },
#include "option_table.h"
};

/* Sets of these are kept in 32 bits. */
static_assert(RF_OPT_COUNT <= 32 && RF_SEL_COUNT <= 32 && RF_POINT_COUNT <= 32);
