// SPDX-License-Identifier: GPL-2.0
/*
 * A driver counts for sets of QPs: a device, a port, or the QPs that are bound to a counter set.
 * One QP may take its figures from several sets. This file gives a QP its figures, and tells them
 * apart again, so that a figure which QPs share is reported once.
 */
#include "qp.h"

static bool is_same_device(const char *link, const char *other)
{
	size_t len = strcspn(link, "/");

	return len == strcspn(other, "/") && !strncmp(link, other, len);
}

/* A bound set changes between SCOPE_QP and SCOPE_GROUP as QPs are bound to it. */
static bool is_set_of(const struct qp_record *set, const struct qp_record *qp, enum qp_scope scope)
{
	if (scope == SCOPE_DEVICE)
		return set->scope == scope && is_same_device(set->link, qp->link);
	if (scope == SCOPE_PORT)
		return set->scope == scope && !strcmp(set->link, qp->link);
	return qp->from_driver && qp->scope < SCOPE_PORT && set->scope < SCOPE_PORT &&
	       set->set_id == qp->set_id && !strcmp(set->link, qp->link);
}

/* Return: the set in @list that has this scope and covers @qp, which may be a set; or NULL. */
struct qp_record *qps_set_in_scope(const struct qp_list *list, const struct qp_record *qp,
				   enum qp_scope scope)
{
	array_for_each(set, list->sets, list->set_count)
		if (is_set_of(set, qp, scope))
			return set;
	return NULL;
}

/* Return: @set as another listing has it, or NULL. */
const struct qp_record *qps_find_set(const struct qp_list *list, const struct qp_record *set)
{
	return qps_set_in_scope(list, set, set->scope);
}

/* Return: the driver's counts for a whole port, even if its packets are seen, or NULL. */
const struct qp_record *qps_port(const struct qp_list *list, const char *link)
{
	return qps_set_in_scope(list, &(struct qp_record){ .link = (char *)link }, SCOPE_PORT);
}

/* Return: whether the set's counts include those of @qp. */
bool set_covers(const struct qp_record *set, const struct qp_record *qp)
{
	return is_set_of(set, qp, set->scope);
}

/* A set that has only link counters, as siw's does, says nothing about a QP. */
static bool counts_for_qps(const struct qp_record *set)
{
	int figure;

	for (figure = 0; set && figure < QP_FIGURES; figure++)
		if (qp_measured(set, figure) &&
		    (figure < FIRST_DRIVER_FIGURE ||
		     !driver_counters[figure - FIRST_DRIVER_FIGURE].of_link))
			return true;
	return false;
}

static void take_figure(struct qp_record *qp, const struct qp_record *set, int figure)
{
	if (!set || !qp_measured(set, figure) || qp_measured(qp, figure))
		return;
	qp_measured(qp, figure) = true;
	qp_value(qp, figure) = qp_value(set, figure);
	qp->scopes[figure] = set->scope;
}

static void take_set(struct qp_record *qp, const struct qp_record *set)
{
	int figure;

	for (figure = 0; figure < QP_FIGURES; figure++)
		take_figure(qp, set, figure);
	if (!counts_for_qps(set))
		return;
	qp->from_driver = true;
	qp->scope = set->scope;
	qp->set_id = set->set_id;
}

/*
 * This gives the driver's figures to a QP whose packets cannot be seen. @bound is the counter set
 * that is bound to the QP, or NULL. Such a set counts no traffic, so the QP keeps that of its
 * port. It gets none of the port's events, which would look like trouble on this QP.
 */
void qp_take_sets(struct qp_record *qp, const struct qp_list *list, const struct qp_record *bound)
{
	static const int traffic[] = {
		RDMAFAULT_C_TX_PACKETS, RDMAFAULT_C_RX_PACKETS,
		RDMAFAULT_C_TX_BYTES, RDMAFAULT_C_RX_BYTES,
	};
	const struct qp_record *port, *device;

	if (!qp->no_wire || !qp->reliable)
		return;
	port = qps_set_in_scope(list, qp, SCOPE_PORT);
	device = qps_set_in_scope(list, qp, SCOPE_DEVICE);
	if (counts_for_qps(bound)) {
		take_set(qp, bound);
		array_for_all(figure, traffic)
			take_figure(qp, port, *figure);
	} else if (counts_for_qps(port) || counts_for_qps(device)) {
		take_set(qp, port);
		take_set(qp, device);
	}
}

/* Return: which QPs a figure of a QP or a set covers. */
enum qp_scope qp_figure_scope(const struct qp_record *qp, int figure)
{
	return figure_is_of_packets(figure) ? qp->scopes[figure] ?: qp->scope : SCOPE_QP;
}

void qp_clear_figure(struct qp_record *qp, int figure)
{
	qp_measured(qp, figure) = false;
	qp_value(qp, figure) = 0;
}

/* Return: a copy of @qp that has only the figures of one scope. It shares the strings. */
struct qp_record qp_part(const struct qp_record *qp, enum qp_scope scope)
{
	struct qp_record part = *qp;
	int figure;

	for (figure = 0; figure < QP_FIGURES; figure++)
		if (qp_figure_scope(qp, figure) != scope)
			qp_clear_figure(&part, figure);
	if (scope != SCOPE_QP)
		part.rtt = (struct rf_rtt){};
	return part;
}

static bool has_figure_in_scope(const struct qp_record *qp, int figure, enum qp_scope scope)
{
	return qp_measured(qp, figure) && qp_figure_scope(qp, figure) == scope;
}

static bool has_scope(const struct qp_record *qp, enum qp_scope scope)
{
	int figure;

	for (figure = 0; qp->from_driver && figure < QP_FIGURES; figure++)
		if (has_figure_in_scope(qp, figure, scope))
			return true;
	return false;
}

/* Return: whether @qp has a figure from @set, and shares it with other QPs. */
bool qp_shares(const struct qp_record *qp, const struct qp_record *set)
{
	return set->scope != SCOPE_QP && set_covers(set, qp) && has_scope(qp, set->scope);
}

/* Return: how many QPs share @set's counts, except those that were already closed in @earlier. */
size_t qps_sharing(const struct qp_list *list, const struct qp_record *set,
		   const struct qp_list *earlier)
{
	size_t count = 0;

	for_each_qp(qp, list)
		count += qp_shares(qp, set) && !qp_was_closed(qp, earlier);
	return count;
}

/*
 * Return: a copy of @set that has only the figures which those QPs take from it. If they all have
 * bound sets, the retransmissions that their port counts are not reported for them.
 */
struct qp_record qps_shared_part(const struct qp_list *list, const struct qp_record *set,
				 const struct qp_list *earlier)
{
	struct qp_record part = *set;
	bool taken[QP_FIGURES] = {};
	int figure;

	for_each_qp(qp, list)
		if (qp_shares(qp, set) && !qp_was_closed(qp, earlier))
			for (figure = 0; figure < QP_FIGURES; figure++)
				taken[figure] |= has_figure_in_scope(qp, figure, set->scope);
	for (figure = 0; figure < QP_FIGURES; figure++)
		if (!taken[figure])
			qp_clear_figure(&part, figure);
	return part;
}

/* Return: a number that changes when a driver counts an error that may have failed a QP. */
u64 qps_driver_errors(const struct qp_list *list)
{
	u64 sum = 0;

	array_for_each(set, list->sets, list->set_count)
		sum += set->driver.value[DRIVER_RETRIES_EXCEEDED] +
		       set->driver.value[DRIVER_RNR_RETRIES_EXCEEDED] +
		       set->driver.value[DRIVER_QP_ERRORS];
	return sum;
}

/* The sets of @counted have the figures that are already in @total marked as measured. */
static void add_once(struct qp_record *total, struct qp_list *counted, const struct qp_record *qp,
		     enum qp_scope scope)
{
	struct qp_record part = qp_part(qp, scope), *set = NULL;
	const struct qp_record *port;
	int figure;

	if (scope != SCOPE_QP)
		set = qps_set_in_scope(counted, qp, scope);
	if (scope != SCOPE_QP && !set) {
		set = array_append(counted->sets, counted->set_count);
		*set = (struct qp_record){ .link = qp->link, .scope = scope, .set_id = qp->set_id };
	}
	port = qps_set_in_scope(counted, qp, SCOPE_PORT);
	for (figure = 0; figure < QP_FIGURES; figure++) {
		if ((set && qp_measured(set, figure)) || (port && qp_measured(port, figure)))
			qp_clear_figure(&part, figure);
		else if (set)
			qp_measured(set, figure) = qp_measured(&part, figure);
	}
	qp_add(total, &part, false);
}

static void add_unused(struct qp_record *total, const struct qp_record *qp)
{
	int i;

	for (i = 0; i < __RDMAFAULT_C_COUNT; i++) {
		total->measured[i] |= qp->measured[i];
		total->counters.value[i] += rf_counter_is_wire(i) ? 0 : qp->counters.value[i];
	}
}

/* Return: the sum of the QPs' counts. A count that several QPs share is added once. */
struct qp_record qps_total(const struct qp_list *list)
{
	struct qp_record total = {};
	struct qp_list counted = {};
	int scope;

	/* The widest scope goes first, because a port's counts include those of all its QPs. */
	for (scope = SCOPE_DEVICE; scope > SCOPE_QP; scope--)
		for_each_qp(qp, list)
			if (!qp->unused && has_scope(qp, scope))
				add_once(&total, &counted, qp, scope);
	for_each_qp(qp, list) {
		/* Its port's counts would replace the other QPs' exact counts. */
		if (qp->unused)
			add_unused(&total, qp);
		else if (qp->from_driver)
			add_once(&total, &counted, qp, SCOPE_QP);
		else
			qp_add(&total, qp, qps_set_in_scope(&counted, qp, SCOPE_PORT));
	}
	free(counted.sets);
	return total;
}
