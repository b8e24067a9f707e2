// SPDX-License-Identifier: GPL-2.0
/* Where a rule can fire: on which plane, on which QPs, and if not, why not. */
#include "rule.h"

#define WIRE RDMAFAULT_PLANE_WIRE
#define VERBS RDMAFAULT_PLANE_VERBS
#define APPLICATION_TYPES (RF_TYPE(RC) | RF_TYPE(UC) | RF_TYPE(UD))
#define STATE(name) BIT(RDMAFAULT_STATE_##name)

static const u32 kinds_of_type[RDMAFAULT_QPT_OTHER + 1] = {
	[RDMAFAULT_QPT_RC] = RF_KINDS_REQUEST | RF_KINDS_RESPONSE | RF_KINDS_LOCAL | RF_KIND(CNP),
	[RDMAFAULT_QPT_UC] = RF_KIND(SEND) | RF_KIND(WRITE) | RF_KINDS_LOCAL | RF_KIND(CNP),
	[RDMAFAULT_QPT_UD] = RF_KIND(SEND) | RF_KIND(CNP),
	[RDMAFAULT_QPT_GSI] = RF_KIND(SEND) | RF_KINDS_CM,
};

/* The states in which a QP can come to each point. */
static const u32 states_at[] = {
	[RF_AT_PACKET] = U32_MAX,
	[RF_AT_POST_SEND] = STATE(RTS),
	[RF_AT_POST_RECV] = STATE(INIT) | STATE(RTR) | STATE(RTS),
	[RF_AT_CONNECT] = STATE(RTR) | STATE(RTS),
};

static u32 selected_kinds(const struct rf_selection *selection)
{
	const struct rf_clause *opcode = rf_selection_find(selection, RF_SEL_OPCODE, false);
	u32 kinds = rf_selection_symbols(selection, RF_SEL_OPCODE, U32_MAX), i;

	for (i = 0; opcode && i < 256; i++)
		if (rf_clause_lists(selection, opcode, i))
			kinds |= rf_opcode_kinds(i) | (i == RF_OPCODE_ACK ? RF_KINDS_NAK : 0);
	return kinds;
}

static void resolve_masks(struct rf_rule *rule)
{
	const struct rf_selection *selection = &rule->selection;
	const struct rf_action_info *action = &rf_actions[rule->action];
	bool cm_named = rf_selection_symbols(selection, RF_SEL_OPCODE, 0) & RF_KINDS_CM;

	memcpy(rule->form, action->form, sizeof(rule->form));
	rule->kinds = selected_kinds(selection);
	rule->gsi_named = rf_selection_symbols(selection, RF_SEL_TYPE, 0) & RF_TYPE(GSI);
	rule->types = rf_selection_symbols(selection, RF_SEL_TYPE,
					   APPLICATION_TYPES | (cm_named ? RF_TYPE(GSI) : 0));
	if (cm_named && !(rule->kinds & ~RF_KINDS_CM))
		rule->types &= RF_TYPE(GSI);
	rule->dirs = rf_selection_symbols(selection, RF_SEL_DIR,
					  rf_selection_find(selection, RF_SEL_DIR, true) ?
					  RF_TX | RF_RX : action->default_dir);
}

/* Whether the action's form on @plane can take anything that the clause lets through. */
static bool clause_fits(const struct rf_rule *rule, const struct rf_clause *clause,
			enum rdmafault_plane plane)
{
	const struct rf_action_form *form = &rule->form[plane];

	if (!(rf_clause_planes(clause) & BIT(plane)))
		return false;
	switch (clause->selector) {
	case RF_SEL_TYPE:
		return rule->types & form->types;
	case RF_SEL_DIR:
		return rule->dirs && !(rule->dirs & ~form->dirs);
	case RF_SEL_STATE:
		return rf_selection_symbols(&rule->selection, RF_SEL_STATE, U32_MAX) &
		       states_at[form->point];
	case RF_SEL_OPCODE:
		return rule->kinds & form->kinds && (plane == WIRE || !clause->count);
	case RF_SEL_ROUND:
		return plane == WIRE || rule->action == RF_ACT_DROP;
	case RF_SEL_LEN:
		return form->point != RF_AT_CONNECT;
	default:
		return true;
	}
}

/* Leaves the rule those of its planes that are in @planes; blames @name if that is none. */
static bool narrow(struct rf_rule *rule, u32 planes, const char *name, struct rf_word word,
		   struct rf_error *error)
{
	const char *action = rf_actions[rule->action].name;

	if (rule->planes & planes) {
		rule->planes &= planes;
		return true;
	}
	if (!planes)
		return rf_fail(error, word, "this '%s' selects nothing that '%s' can act on", name,
			       action);
	return rf_fail(error, word,
		       "this '%s' goes with '%s' at %s only, but the rest of the rule needs %s",
		       name, action, rf_plane_names[planes == RF_VERBS],
		       rf_plane_names[planes != RF_VERBS]);
}

static bool resolve_planes(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *clause;
	u32 possible = 0;
	int i;

	for (i = 0; i < RF_PLANES; i++)
		possible |= rule->form[i].types ? BIT(i) : 0;
	rule->planes = possible;

	rf_for_each_clause(clause, &rule->selection) {
		u32 planes = (clause_fits(rule, clause, WIRE) ? RF_WIRE : 0) |
			     (clause_fits(rule, clause, VERBS) ? RF_VERBS : 0);

		if (!narrow(rule, planes & possible, rf_name(rf_selector_names, clause->selector),
			    clause->word, error))
			return false;
	}
	for (i = 0; i < RF_OPT_COUNT; i++)
		if (rf_option_given(rule, i) &&
		    !narrow(rule, rf_option_planes(i), rf_name(rf_option_names, i),
			    rule->option_word[i], error))
			return false;
	return true;
}

/* Derives the rule's masks from its clauses, and refuses it if no link could fire it. */
bool rf_rule_resolve(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_subject ideal_link = { .transport = RDMAFAULT_TRANSPORT_ROCE };
	const struct rf_action_info *action = &rf_actions[rule->action];
	const char *why_not;
	u32 planes = 0;

	resolve_masks(rule);
	if ((action->finish && !action->finish(rule, error)) || !resolve_planes(rule, error))
		return false;
	why_not = rf_rule_reach_link(rule, &ideal_link, &planes);
	return !why_not || rf_fail(error, rule->action_word, "the rule cannot fire: %s", why_not);
}

bool rf_rule_selects(const struct rf_rule *rule, const struct rf_subject *qp)
{
	return rule->types & BIT(qp->type) && rf_selection_takes_qp(&rule->selection, qp);
}

static const char *action_misses_at_verbs(enum rf_action action, const struct rf_subject *qp)
{
	enum rf_point point = rf_actions[action].form[VERBS].point;

	if (rf_actions[action].needs_ib_transport && qp->transport == RDMAFAULT_TRANSPORT_IWARP)
		return "iWARP runs over TCP: it has no PSNs, ACK timeouts or RNR NAKs";
	if (qp->user && point != RF_AT_CONNECT)
		return "programs post their work requests without the kernel, so at verbs this reaches kernel consumers only";
	if (point == RF_AT_POST_RECV && qp->has_srq)
		return "its receives come from a shared receive queue";
	return NULL;
}

/* Whether some rule with this action could fire on such a QP. */
bool rf_action_reaches(enum rf_action action, const struct rf_subject *qp,
		       enum rdmafault_plane plane)
{
	return rf_actions[action].form[plane].types &&
	       !(plane == WIRE ? qp->no_wire : action_misses_at_verbs(action, qp));
}

static const char *reach_at_verbs(const struct rf_rule *rule, const struct rf_subject *qp)
{
	const char *why_not = action_misses_at_verbs(rule->action, qp);
	bool asked = rule->planes == RF_VERBS ||
		     rf_selection_find(&rule->selection, RF_SEL_AT, false);

	if (!why_not && !asked && rule->action == RF_ACT_DROP &&
	    rf_trigger_is_random(&rule->triggers))
		return "its packets are not visible, and at verbs each random drop costs a whole ACK timeout; say 'at verbs' to ask for that";
	return why_not;
}

/* For a QP that the rule selects. Return: why it cannot fire there, or NULL and its @plane. */
const char *rf_rule_reach(const struct rf_rule *rule, const struct rf_subject *qp,
			  enum rdmafault_plane *plane)
{
	const struct rf_action_form *form;

	*plane = rule->planes & RF_WIRE && !qp->no_wire ? WIRE : VERBS;
	if (!(rule->planes & BIT(*plane)))
		return qp->no_wire;
	form = &rule->form[*plane];
	if (!(form->types & BIT(qp->type)))
		return form->types == RF_TYPE(RC) ? "the action applies to RC QPs only" :
						    "the action does not apply to this type of QP";
	if (form->kinds && !(form->kinds & rule->kinds & kinds_of_type[qp->type]))
		return "this type of QP carries none of the opcodes selected";
	return *plane == VERBS ? reach_at_verbs(rule, qp) : NULL;
}

static bool names_process(const struct rf_selection *selection)
{
	int selector;

	for (selector = RF_SEL_PID; selector <= RF_SEL_CGROUP; selector++)
		if (rf_selection_find(selection, selector, false))
			return true;
	return false;
}

/**
 * rf_rule_reach_link() - try the rule on every sort of QP that it may select
 * @rule: the rule
 * @link: a subject of which only the transport and no_wire count
 * @planes: gains the planes on which the rule would act
 *
 * Return: why it can fire on none of them, or NULL.
 */
const char *rf_rule_reach_link(const struct rf_rule *rule, const struct rf_subject *link,
			       u32 *planes)
{
	bool process = names_process(&rule->selection);
	bool module = rf_selection_find(&rule->selection, RF_SEL_OWNER, false);
	struct rf_subject qp = { .transport = link->transport, .no_wire = link->no_wire };
	const char *first_reason = NULL;
	bool reached = false;
	int type;

	if (process && module)
		return "a QP belongs to a process or to a kernel module, never to both";
	/* Whatever reaches a program's QP reaches a kernel consumer's. */
	qp.user = process;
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

/* Whether an item is a match for a rule that is bound to @qp. */
bool rf_rule_takes(const struct rf_rule *rule, const struct rf_subject *qp, enum rf_point point,
		   const struct rf_item *item)
{
	const struct rf_action_form *form = &rule->form[point == RF_AT_PACKET ? WIRE : VERBS];
	u32 kinds = form->kinds;

	if (form->point != point || !(rule->dirs & BIT(item->dir)))
		return false;
	if (qp->type == RDMAFAULT_QPT_GSI && !rule->gsi_named)
		kinds &= rule->kinds & RF_KINDS_CM;
	if (form->kinds && !(kinds & item->kinds))
		return false;
	if (item->packet && (rule->packet_flags & ~item->packet->flags ||
			     (rule->first_round_only && item->round != 1)))
		return false;
	return rf_selection_takes_item(&rule->selection, qp, item);
}
