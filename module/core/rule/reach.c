// SPDX-License-Identifier: GPL-2.0
/* This file decides on which plane and which QPs a rule can fire, and says why it cannot. */
#include "rule.h"

#define WIRE RDMAFAULT_PLANE_WIRE
#define VERBS RDMAFAULT_PLANE_VERBS
#define STATE(name) BIT(RDMAFAULT_STATE_##name)

static const u32 kinds_of_type[RDMAFAULT_QPT_OTHER + 1] = {
	[RDMAFAULT_QPT_RC] = RF_KINDS_REQUEST | RF_KINDS_RESPONSE | RF_KINDS_LOCAL | RF_KIND(CNP),
	[RDMAFAULT_QPT_UC] = RF_KIND(SEND) | RF_KIND(WRITE) | RF_KINDS_LOCAL | RF_KIND(CNP),
	[RDMAFAULT_QPT_UD] = RF_KIND(SEND) | RF_KIND(CNP),
	[RDMAFAULT_QPT_GSI] = RF_KIND(SEND) | RF_KINDS_CM,
};

/* Return: the points that a QP can reach in one of @states. */
static u32 points_in(u32 states)
{
	u32 points = RF_AT(PACKET);

	if (states & (STATE(INIT) | STATE(RTR) | STATE(RTS)))
		points |= RF_AT(POST_RECV) | RF_AT(MODIFY_QP) | RF_AT(TIMER);
	if (states & (STATE(RTR) | STATE(RTS)))
		points |= RF_AT(COMPLETION);
	return states & STATE(RTS) ? points | RF_AT(POST_SEND) | RF_AT(CONNECT) : points;
}

/* Return: the points at which there can be an item of one of @kinds. */
static u32 points_with(u32 kinds)
{
	if (kinds & RF_KIND(SEND))
		return RF_REQUEST_POINTS;
	return RF_AT(PACKET) | RF_AT(POST_SEND) | (kinds & RF_KIND(WRITE) ? RF_AT(COMPLETION) : 0);
}

static u32 selected_kinds(const struct rf_selection *selection)
{
	const struct rf_clause *opcode = rf_selection_find(selection, RF_SEL_OPCODE, false);
	u32 kinds = rf_selection_symbols(selection, RF_SEL_OPCODE, U32_MAX), i;

	for (i = 0; opcode && i < 256; i++)
		if (rf_clause_contains(selection, opcode, i))
			kinds |= rf_opcode_kinds(i) | (i == RF_OPCODE_ACK ? RF_KINDS_NAK : 0);
	return kinds;
}

static void resolve_masks(struct rf_rule *rule)
{
	const struct rf_selection *selection = &rule->selection;
	const struct rf_action_info *action = rf_rule_action(rule);
	bool cm_named = rf_selection_symbols(selection, RF_SEL_OPCODE, 0) & RF_KINDS_CM;

	memcpy(rule->form, action->form, sizeof(rule->form));
	rule->needs = action->needs;
	rule->kinds = selected_kinds(selection);
	rule->gsi_named = rf_selection_symbols(selection, RF_SEL_TYPE, 0) & RF_TYPE(GSI);
	rule->types = rf_selection_symbols(selection, RF_SEL_TYPE,
					   RF_DEFAULT_TYPES | (cm_named ? RF_TYPE(GSI) : 0));
	if (cm_named && !(rule->kinds & ~RF_KINDS_CM))
		rule->types &= RF_TYPE(GSI);
	rule->in_line = rf_selection_find(selection, RF_SEL_NETDEV, false);
	rule->dirs = rule->in_line || action->defaults_to_rx ? RF_RX : RF_TX;
	if (rf_selection_find(selection, RF_SEL_DIR, true))
		rule->dirs = RF_TX | RF_RX;
	rule->dirs = rf_selection_symbols(selection, RF_SEL_DIR, rule->dirs);
}

static bool check_in_line(const struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, &rule->selection) {
		const struct rf_selector_info *info = &rf_selectors[clause->selector];

		if (clause->selector == RF_SEL_NETDEV && clause->negated)
			return rf_fail(error, clause->word,
				       "'netdev' cannot be inverted: name the interfaces to watch");
		if (rule->in_line && info->traits & RF_TRAIT_NOT_IN_LINE)
			return rf_fail(error, clause->word,
				       "'%s' cannot be used with 'netdev': in line, only the contents of the packets are known",
				       info->name);
	}
	return true;
}

/* Return: the points on @plane at which the clause's values leave the action something to match. */
static u32 clause_points(const struct rf_rule *rule, const struct rf_clause *clause,
			 enum rdmafault_plane plane)
{
	const struct rf_action_form *form = &rule->form[plane];

	switch (clause->selector) {
	case RF_SEL_AT:
		return !!(clause->symbols & BIT(plane)) != clause->negated ? U32_MAX : 0;
	case RF_SEL_TYPE:
		return rule->types & form->types ? U32_MAX : 0;
	case RF_SEL_DIR:
		return rule->dirs && !(rule->dirs & ~form->dirs) ? U32_MAX : 0;
	case RF_SEL_STATE:
		return points_in(rf_selection_symbols(&rule->selection, RF_SEL_STATE, U32_MAX));
	case RF_SEL_OPCODE:
		if (!(rule->kinds & form->kinds) || (plane == VERBS && clause->count))
			return 0;
		return points_with(rule->kinds) &
		       (plane == VERBS && rule->dirs == RF_RX ? RF_RECEIVE_POINTS : U32_MAX);
	case RF_SEL_ROUND:
		return plane == WIRE || rf_rule_action(rule)->retries_at_verbs ? U32_MAX : 0;
	default:
		return U32_MAX;
	}
}

/* Keeps in each form the points that the clause allows. Return: the planes that have any. */
static u32 narrow_points(struct rf_rule *rule, const struct rf_clause *clause)
{
	const struct rf_selector_info *info = &rf_selectors[clause->selector];
	u32 planes = 0;
	int i;

	for (i = 0; i < RF_PLANES; i++) {
		u32 points = rule->form[i].points & (info->points ?: U32_MAX) &
			     clause_points(rule, clause, i);

		if (points && (i == WIRE || !(info->traits & RF_TRAIT_WIRE_ONLY))) {
			rule->form[i].points = points;
			planes |= BIT(i);
		}
	}
	return planes;
}

/* Limits the rule to @planes. If no plane is left, the error points at the keyword @name. */
static bool narrow(struct rf_rule *rule, u32 planes, const char *name, struct rf_word word,
		   struct rf_error *error)
{
	const char *action = rf_rule_action(rule)->name;

	if (rule->planes & planes) {
		rule->planes &= planes;
		return true;
	}
	if (!planes)
		return rf_fail(error, word, "this '%s' selects nothing that '%s' can act on", name,
			       action);
	return rf_fail(error, word,
		       "this '%s' works with '%s' at %s only, but the rest of the rule needs %s",
		       name, action, rf_plane_names[planes == RF_VERBS],
		       rf_plane_names[planes != RF_VERBS]);
}

static bool check_link(const struct rf_rule *rule, const struct rf_clause *clause,
		       struct rf_error *error)
{
	return clause->selector != RF_SEL_LINK ||
	       !(rule->form[VERBS].points & RF_UNBOUND_CM_POINTS) ||
	       rf_fail(error, clause->word,
		       "'link' cannot be used here: a CM ID has no device until its address is resolved; select by 'owner'");
}

static bool resolve_planes(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *clause;
	u32 possible = 0;
	int i;

	for (i = 0; i < RF_PLANES; i++)
		possible |= rule->form[i].types ? BIT(i) : 0;
	rule->planes = possible;

	rf_for_each_clause(clause, &rule->selection)
		if (!check_link(rule, clause, error) ||
		    !narrow(rule, narrow_points(rule, clause) & possible,
			    rf_selectors[clause->selector].name, clause->word, error))
			return false;
	if (!(rule->dirs & RF_RX))
		rule->form[VERBS].points &= ~RF_RECEIVE_POINTS;
	if (!(rule->dirs & RF_TX))
		rule->form[VERBS].points &= RF_RECEIVE_POINTS | RF_AT(CM_CONNECT);
	clause = rf_selection_find(&rule->selection, RF_SEL_DIR, false);
	if (clause && rule->planes == RF_VERBS && !rule->form[VERBS].points)
		return narrow(rule, 0, "dir", clause->word, error);
	for (i = 0; i < RF_OPT_COUNT; i++)
		if (rf_option_given(rule, i) &&
		    !narrow(rule, rf_options[i].planes, rf_options[i].name, rule->option_word[i],
			    error))
			return false;
	return true;
}

/* Derives the rule's masks from its clauses, and refuses it if no link could fire it. */
bool rf_rule_resolve(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_qp_info ideal_link = {
		.transport = RDMAFAULT_TRANSPORT_ROCE, .preloaded = true
	};
	const struct rf_action_info *action = rf_rule_action(rule);
	const char *why_not;
	u32 planes = 0;

	resolve_masks(rule);
	rf_prefilter_init(&rule->selection, rule->in_line);
	if (!check_in_line(rule, error) || (action->finish && !action->finish(rule, error)) ||
	    !resolve_planes(rule, error))
		return false;
	why_not = rf_rule_reach_link(rule, &ideal_link, &planes);
	return !why_not || rf_fail(error, rule->action_word, "the rule cannot fire: %s", why_not);
}

bool rf_rule_acts_on_qps(const struct rf_rule *rule)
{
	return rule->planes & RF_WIRE || rule->form[VERBS].points & RF_QP_POINTS;
}

/* Return: whether the selectors match @qp, even if the rule acts on whole links or on calls. */
bool rf_rule_targets(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	return rule->in_line == qp->in_line && rule->types & BIT(qp->type) &&
	       rf_prefilter_passes(&rule->selection.prefilter, qp) &&
	       rf_selection_matches_qp(&rule->selection, qp);
}

bool rf_rule_selects(const struct rf_rule *rule, const struct rf_qp_info *qp)
{
	return rf_rule_acts_on_qps(rule) && rf_rule_targets(rule, qp);
}

/* This serves the points that have no QP. The type in @caller is real only for create_qp. */
bool rf_rule_selects_caller(const struct rf_rule *rule, const struct rf_qp_info *caller)
{
	enum rdmafault_plane plane;

	return rule->types & BIT(caller->type) &&
	       rf_selection_matches_qp(&rule->selection, caller) &&
	       !rf_rule_reach(rule, caller, &plane) && plane == VERBS;
}

static const char *why_not_at_points(const struct rf_action_info *action, u32 points,
				     const struct rf_qp_info *qp)
{
	if (action->needs_ib_transport && qp->transport == RDMAFAULT_TRANSPORT_IWARP)
		return "iWARP runs over TCP: it has no PSNs, ACK timeouts or RNR NAKs";
	if (action->needs & RF_AWAITS_ANSWER && qp->transport == RDMAFAULT_TRANSPORT_IWARP)
		return RF_IWARP_HAS_NO_REQ;
	if (qp->user && points & RF_CM_POINTS)
		return RF_CM_KERNEL_ONLY;
	if (qp->user && points == RF_AT(REQ_NOTIFY_CQ))
		return "only kernel ULPs get this verb's result from the driver";
	if (qp->user && !(points & ~(RF_AT(ALLOC_MR) | RF_AT(MAP_MR_SG))))
		return "only kernel ULPs call this verb; applications call reg_mr";
	if (qp->user && !qp->preloaded && !(points & RF_USER_POINTS))
		return "applications post their work requests without the kernel, so at verbs the module reaches only kernel ULPs; start the application with 'rdmafault run', or 'run --attach'";
	if (!qp->user && !(points & RF_KERNEL_POINTS))
		return "only applications call reg_mr; kernel ULPs call alloc_mr and map_mr_sg";
	if (qp->transport == RDMAFAULT_TRANSPORT_IWARP && points == RF_AT(CREATE_AH))
		return "iWARP has no address handles";
	if (qp->has_srq && points == RF_AT(POST_RECV))
		return "its receives are posted to a shared receive queue, which does not belong to any one QP";
	return NULL;
}

/* Return: true if some rule with this action could fire on such a QP. */
bool rf_action_reaches(enum rf_action action, const struct rf_qp_info *qp,
		       enum rdmafault_plane plane)
{
	const struct rf_action_form *form = &rf_actions[action].form[plane];

	return form->types &&
	       !(plane == WIRE ? qp->no_wire :
				 why_not_at_points(&rf_actions[action], form->points, qp));
}

/* The rule must select @qp. Return: why it cannot fire there, or NULL with @plane set. */
const char *rf_rule_reach(const struct rf_rule *rule, const struct rf_qp_info *qp,
			  enum rdmafault_plane *plane)
{
	const struct rf_action_info *action = rf_rule_action(rule);
	const struct rf_action_form *form;

	*plane = rule->planes & RF_WIRE && !qp->no_wire ? WIRE : VERBS;
	if (!(rule->planes & BIT(*plane)))
		return qp->no_wire;
	form = &rule->form[*plane];
	if (!(form->types & BIT(qp->type)) && action->reorders && qp->type == RDMAFAULT_QPT_UC)
		return "a UC receiver executes a late packet, which may overwrite newer data; add 'type uc' and 'unsafe' to allow that";
	if (!(form->types & BIT(qp->type)))
		return form->types == RF_TYPE(RC) ? "the action applies to RC QPs only" :
						    "the action does not apply to this type of QP";
	if (form->kinds && !(form->kinds & rule->kinds & kinds_of_type[qp->type]))
		return "this type of QP carries none of the opcodes that the rule selects";
	if (*plane == WIRE)
		return NULL;
	if (qp->user && rule->selection.selectors & BIT(RF_SEL_CALLER))
		return "'caller' names a function of a kernel ULP, not of an application";
	return why_not_at_points(action, form->points, qp) ?:
	       (action->why_not_at_verbs ? action->why_not_at_verbs(rule, qp) : NULL);
}

/*
 * Tries the rule on every kind of QP that it may select on a link, and adds the planes on which it
 * would act to @planes. Of @link, only the fields that come from the link are used. Return: why the
 * rule can fire on none of those QPs, or NULL.
 */
const char *rf_rule_reach_link(const struct rf_rule *rule, const struct rf_qp_info *link,
			       u32 *planes)
{
	bool process = link->user || rf_selection_names_process(&rule->selection);
	bool module = rf_selection_names_ulp(&rule->selection);
	struct rf_qp_info qp = {
		.transport = link->transport,
		.no_wire = link->no_wire,
		.preloaded = link->preloaded,
		.user_only = link->user_only,
		.is_hardware = link->is_hardware,
		.has_cq_handler = true,
		.has_srq_handler = true,
	};
	const char *first_reason = NULL;
	bool reached = false;
	int type;

	if (process && module && !(rule->selection.selectors & BIT(RF_SEL_CALLER)))
		return "a QP belongs to a process or to a kernel module, never to both";
	/* Every rule that reaches an application reaches a kernel ULP too, except at reg_mr. */
	qp.user = process || (!module && rule->form[VERBS].points == RF_AT(REG_MR));
	for (type = RDMAFAULT_QPT_RC; type <= RDMAFAULT_QPT_OTHER; type++) {
		enum rdmafault_plane plane;
		const char *why_not;

		if (!(rule->types & BIT(type)))
			continue;
		qp.type = type;
		why_not = qp.user && type == RDMAFAULT_QPT_GSI ?
			  "CM messages go through the kernel's own QP1: select them by link or peer" :
			  rf_rule_reach(rule, &qp, &plane);
		if (why_not) {
			first_reason = first_reason ?: why_not;
		} else {
			*planes |= BIT(plane);
			reached = true;
		}
	}
	return reached ? NULL : first_reason ?: "it selects no type of QP";
}
