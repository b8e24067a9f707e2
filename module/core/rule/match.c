// SPDX-License-Identifier: GPL-2.0
/* Selectors applied. */
#include "selector.h"

/* What is not known satisfies neither a selector nor its "not". */
enum answer { NO, YES, UNKNOWN };

static bool holds(const struct rf_clause *clause, enum answer answer)
{
	return answer == (clause->negated ? NO : YES);
}

static bool in_ranges(const struct rf_selection *selection, const struct rf_clause *clause,
		      u32 absolute, u32 relative)
{
	const union rf_value *value = selection->values + clause->first;
	u32 i;

	for (i = 0; i < clause->count; i++, value++) {
		u32 number = value->range.relative ? relative : absolute;

		if (number >= value->range.low && number <= value->range.high)
			return true;
	}
	return false;
}

bool rf_clause_lists(const struct rf_selection *selection, const struct rf_clause *clause,
		     u32 number)
{
	return in_ranges(selection, clause, number, number);
}

static enum answer in_nets(const struct rf_selection *selection, const struct rf_clause *clause,
			   const struct rf_addr *addr)
{
	const union rf_value *value = selection->values + clause->first;
	u32 i;

	if (!rf_addr_is_set(addr))
		return UNKNOWN;
	for (i = 0; i < clause->count; i++, value++)
		if (rf_addr_in_prefix(addr, &value->net.addr, value->net.bits))
			return YES;
	return NO;
}

static bool is_below(const char *path, const char *top)
{
	size_t len = strlen(top);

	return !strncmp(path, top, len) && (len == 1 || !path[len] || path[len] == '/');
}

static bool in_names(const struct rf_selection *selection, const struct rf_clause *clause,
		     const char *name, u32 port)
{
	const union rf_value *value = selection->values + clause->first;
	u32 i;

	for (i = 0; name && i < clause->count; i++, value++) {
		const char *wanted = rf_value_name(selection, value);

		if (value->name.port && value->name.port != port)
			continue;
		if (clause->selector == RF_SEL_CGROUP ? is_below(name, wanted) :
							!strcmp(name, wanted))
			return true;
	}
	return false;
}

static bool in_taps(const struct rf_selection *selection, const struct rf_clause *clause,
		    u32 tap_id)
{
	u32 i;

	for (i = 0; i < clause->count; i++)
		if (selection->values[clause->first + i].name.tap_id == tap_id)
			return true;
	return false;
}

static bool is_meant(const struct rf_selection *selection, u32 pid, u32 start)
{
	u32 i;

	for (i = 0; i < selection->process_count; i++)
		if (selection->processes[i].pid == pid && selection->processes[i].start == start)
			return true;
	return !selection->processes;
}

/* For a "pid" or a "tree" clause, whether or not it has "not". */
bool rf_clause_lists_origin(const struct rf_selection *selection, const struct rf_clause *clause,
			    const struct rf_origin *origin)
{
	int generations = clause->selector == RF_SEL_TREE ? RF_LINEAGE_MAX : 1, i;

	for (i = 0; i < generations && origin->lineage[i]; i++)
		if (rf_clause_lists(selection, clause, origin->lineage[i]) &&
		    is_meant(selection, origin->lineage[i], origin->starts[i]))
			return true;
	return false;
}

static enum answer ask_qp(const struct rf_selection *selection, const struct rf_clause *clause,
			  const struct rf_qp_info *qp)
{
	switch (clause->selector) {
	case RF_SEL_LINK:
	case RF_SEL_NETDEV:
		return qp->in_line == (clause->selector == RF_SEL_NETDEV) &&
		       in_names(selection, clause, qp->link, qp->port);
	case RF_SEL_LQPN:
		return rf_qp_has_lqpn(qp) ? rf_clause_lists(selection, clause, qp->lqpn) :
						 UNKNOWN;
	case RF_SEL_TYPE:
		return !!(clause->symbols & BIT(qp->type));
	case RF_SEL_PID:
	case RF_SEL_TREE:
		return rf_clause_lists_origin(selection, clause, &qp->origin);
	case RF_SEL_COMM:
		return in_names(selection, clause, qp->origin.comm, 0);
	case RF_SEL_CGROUP:
		return in_names(selection, clause, qp->origin.cgroup, 0);
	case RF_SEL_OWNER:
		return in_names(selection, clause, qp->origin.owner, 0);
	case RF_SEL_RQPN:
		return qp->connected ? rf_clause_lists(selection, clause, qp->rqpn) : UNKNOWN;
	case RF_SEL_PEER:
		/* In line, neither end is ours. */
		if (qp->in_line && in_nets(selection, clause, &qp->local) == YES)
			return YES;
		return in_nets(selection, clause, &qp->peer);
	case RF_SEL_STATE:
		return qp->in_line ? UNKNOWN : !!(clause->symbols & BIT(qp->state));
	default:
		return UNKNOWN;
	}
}

static enum answer ask_packet(const struct rf_selection *selection, const struct rf_clause *clause,
			      const struct rf_qp_info *qp, const struct rf_item *item)
{
	const struct rf_packet *pkt = item->packet;
	/* In line, the subject is the packet's sender. */
	bool tx = item->dir == RDMAFAULT_DIR_TX || qp->in_line;
	bool tagged = pkt->flags & RF_PKT_VLAN;

	switch (clause->selector) {
	case RF_SEL_NETDEV:
		return in_taps(selection, clause, item->tap_id);
	case RF_SEL_LQPN:
		return ask_qp(selection, clause, qp);
	case RF_SEL_RQPN:
		return rf_clause_lists(selection, clause, tx ? pkt->dest_qpn : pkt->src_qpn);
	case RF_SEL_PEER:
		if (qp->in_line && in_nets(selection, clause, &pkt->src) == YES)
			return YES;
		return in_nets(selection, clause, tx ? &pkt->dst : &pkt->src);
	case RF_SEL_SRC:
		return in_nets(selection, clause, &pkt->src);
	case RF_SEL_DST:
		return in_nets(selection, clause, &pkt->dst);
	case RF_SEL_PART:
		return !!(clause->symbols & pkt->flags & RF_PKT_PARTS);
	case RF_SEL_PSN:
		return in_ranges(selection, clause, pkt->psn, item->relative_psn);
	case RF_SEL_DSCP:
		return rf_clause_lists(selection, clause, pkt->traffic_class >> 2);
	case RF_SEL_VLAN:
		return tagged && rf_clause_lists(selection, clause, pkt->vlan_tci & 0xfff);
	case RF_SEL_PCP:
		return tagged && rf_clause_lists(selection, clause, pkt->vlan_tci >> 13);
	default:
		return UNKNOWN;
	}
}

static enum answer ask_item(const struct rf_selection *selection, const struct rf_clause *clause,
			    const struct rf_qp_info *qp, const struct rf_item *item)
{
	bool tx = item->dir == RDMAFAULT_DIR_TX;

	switch (clause->selector) {
	case RF_SEL_STATE:
		return !!(clause->symbols & BIT(item->state));
	case RF_SEL_OPCODE:
		return clause->symbols & item->kinds ||
		       (item->packet && rf_clause_lists(selection, clause, item->packet->opcode));
	case RF_SEL_ROUND:
		return rf_clause_lists(selection, clause, item->round);
	case RF_SEL_LEN:
		return rf_clause_lists(selection, clause, item->len);
	}
	if (item->packet)
		return ask_packet(selection, clause, qp, item);
	if (clause->selector == RF_SEL_SRC)
		return in_nets(selection, clause, tx ? &qp->local : &qp->peer);
	if (clause->selector == RF_SEL_DST)
		return in_nets(selection, clause, tx ? &qp->peer : &qp->local);
	return UNKNOWN;
}

static bool qp_satisfies(const struct rf_selection *selection, const struct rf_qp_info *qp,
			 u32 selectors)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (selectors & BIT(clause->selector) &&
		    !holds(clause, ask_qp(selection, clause, qp)))
			return false;
	return true;
}

bool rf_selection_takes_link(const struct rf_selection *selection, const char *link, u32 port)
{
	struct rf_qp_info qp = { .link = link, .port = port };

	return qp_satisfies(selection, &qp, BIT(RF_SEL_LINK) | BIT(RF_SEL_NETDEV));
}

bool rf_selection_takes_qp(const struct rf_selection *selection, const struct rf_qp_info *qp)
{
	return qp_satisfies(selection, qp, (BIT(RF_SEL_DIR) - 1) & ~rf_item_selectors(qp));
}

/* For a listing, where the state is the QP's own. */
bool rf_filter_takes(const struct rf_selection *filter, const struct rf_qp_info *qp)
{
	return qp_satisfies(filter, qp, BIT(RF_SEL_STATE + 1) - 1);
}

/* The rest of the selectors, for an item of a QP that rf_selection_takes_qp() took. */
bool rf_selection_takes_item(const struct rf_selection *selection, const struct rf_qp_info *qp,
			     const struct rf_item *item)
{
	u32 selectors = rf_item_selectors(qp);
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (selectors & BIT(clause->selector) &&
		    !holds(clause, ask_item(selection, clause, qp, item)))
			return false;
	return true;
}
