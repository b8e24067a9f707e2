// SPDX-License-Identifier: GPL-2.0
/* The board's rules in this process, bound to the QPs that they select. */
#include "library.h"

struct armed_list rules = TAILQ_HEAD_INITIALIZER(rules);	/* oldest first */

static _Atomic u32 serials[SHM_RULES];	/* by place, of those that may act on us */
static u32 last_serial;				/* that we have looked at */

bool rule_lives(u32 serial)
{
	return serial && serials[serial % SHM_RULES] == serial;
}

void info_init(struct rf_qp_info *info, const struct context *context)
{
	*info = (struct rf_qp_info){
		.link = context->link,
		.transport = context->transport,
		.user = true,
		.preloaded = true,
		.has_cq_handler = true,
		.origin.cgroup = self.cgroup,
	};
	memcpy(info->origin.lineage, self.lineage, sizeof(self.lineage));
	memcpy(info->origin.comm, self.comm, sizeof(self.comm));
}

/* Where the module acts on a link's packets, a rule that could do either is the module's. */
static void see_link_as(const struct armed *armed, struct rf_qp_info *info)
{
	char word[LINK_NAME_MAX + 2];

	snprintf(word, sizeof(word), " %s ", info->link);
	info->no_wire = strstr(armed->wired, word) ? NULL : "the library sees no packets";
}

static bool belongs(const struct armed *armed, struct qp *qp)
{
	enum rdmafault_plane plane;

	see_link_as(armed, &qp->info);
	if (armed->rule.action == RF_ACT_EVENT && qp->context->our_events < 0)
		return false;
	return qp->key && rule_lives(armed->serial) &&
	       armed->rule.form[RDMAFAULT_PLANE_VERBS].points & RF_QP_POINTS &&
	       rf_rule_selects(&armed->rule, &qp->info) &&
	       !rf_rule_reach(&armed->rule, &qp->info, &plane) && plane == RDMAFAULT_PLANE_VERBS;
}

/* A deleted rule's place on the board may be another's already. */
static void binding_free(struct binding *binding)
{
	struct armed *armed = binding->armed;

	if (armed->posted->serial == armed->serial)
		rf_trigger_end_burst(&armed->rule.triggers, &armed->posted->shared,
				     &binding->state);
	free(binding);
}

/* After the rules or the QP have changed. Rules that stay keep their counts. */
void qp_bind(struct qp *qp)
{
	struct binding **link = &qp->bindings, *binding;
	struct armed *armed;
	int dir;

	TAILQ_FOREACH(armed, &rules, node) {
		bool bound = *link && (*link)->armed == armed;

		binding = *link;
		if (!belongs(armed, qp)) {
			if (bound) {
				*link = binding->next;
				binding_free(binding);
			}
			continue;
		}
		if (!bound) {
			binding = calloc(1, sizeof(*binding));
			if (!binding)
				continue;
			binding->next = *link;
			binding->armed = armed;
			binding->state.ordinal = armed->posted->ordinals++;
			*link = binding;
			rf_progress_forget_longest(&qp->record->progress);
		}
		link = &binding->next;
	}
	for (dir = 0; dir < RF_DIRS; dir++)
		rf_hold_expedite(&qp->hold[dir], rule_lives);
	qp_update_watch(qp);
	if (qp->watched)
		alarm_by(&qp->alarm, 0);
}

/* A rule that names other processes is on our list for the report alone. */
static void bring_to_life(const struct armed *armed)
{
	const struct rf_clause *clause;

	serials[armed->serial % SHM_RULES] = armed->serial;
	rf_for_each_clause(clause, &armed->rule.selection)
		if (clause_names_pids(clause))
			shm_file_lock(&shm, LOCK_NAMED(armed->serial), F_RDLCK);
}

/* The board is not ours alone: the rule is parsed from a copy, which must still be current. */
static struct armed *take_up(u32 serial)
{
	struct shm_rule *posted = &shared->rules[serial % SHM_RULES];
	struct shm_rule copy;
	struct rf_error error;
	struct armed *armed;

	if (posted->serial != serial ||
	    !shm_read(&shm, (char *)posted - (char *)shared, &copy, sizeof(copy)) ||
	    posted->serial != serial || (copy.process && copy.process != self.number) ||
	    (copy.aimed && copy.pid_namespace != pid_namespace()) ||
	    !shm_rule_lives(&shm, serial, copy.leased))
		return NULL;
	armed = calloc(1, sizeof(*armed));
	if (!armed || !rf_rule_parse(&armed->rule, copy.text, strnlen(copy.text, RF_LINE_MAX),
				     &error)) {
		say("process %u cannot take rule %u", self.lineage[0], copy.id);
		free(armed);
		return NULL;
	}
	armed->serial = serial;
	armed->leased = copy.leased;
	armed->posted = posted;
	memcpy(armed->wired, copy.wired, sizeof(armed->wired) - 1);
	if (process_is_named(&armed->rule.selection, copy.added_ticks))
		bring_to_life(armed);
	return armed;
}

static bool mark_the_dead(void)
{
	struct armed *armed;
	bool any = false;

	TAILQ_FOREACH(armed, &rules, node) {
		if (armed->posted->serial == armed->serial &&
		    shm_rule_lives(&shm, armed->serial, armed->leased))
			continue;
		serials[armed->serial % SHM_RULES] = 0;
		shm_file_lock(&shm, LOCK_NAMED(armed->serial), F_UNLCK);
		armed->deleted = true;
		any = true;
	}
	return any;
}

static void free_the_dead(void)
{
	struct armed *armed, *next;

	for (armed = TAILQ_FIRST(&rules); armed; armed = next) {
		next = TAILQ_NEXT(armed, node);
		if (!armed->deleted)
			continue;
		TAILQ_REMOVE(&rules, armed, node);
		free(armed);
	}
}

/*
 * Return: the lowest serial number on the board that is new to us, or 0. One that
 * is given out during the scan must wait: we may have passed an older one's place.
 */
static u32 next_new(void)
{
	u32 newest = __atomic_load_n(&shared->header.last_serial, __ATOMIC_ACQUIRE);
	u32 lowest = 0, i;

	for (i = 0; i < SHM_RULES; i++) {
		u32 serial = shared->rules[i].serial;

		if (serial > last_serial && serial <= newest && (!lowest || serial < lowest))
			lowest = serial;
	}
	return lowest;
}

static bool take_up_the_new(void)
{
	bool any = false;
	u32 serial;

	while ((serial = next_new())) {
		struct armed *armed = take_up(serial);

		last_serial = serial;
		if (!armed)
			continue;
		TAILQ_INSERT_TAIL(&rules, armed, node);
		any = true;
	}
	return any;
}

void rules_sync(void)
{
	bool changed = mark_the_dead();
	struct context *context;
	struct srq *srq;
	struct qp *qp;

	if (!take_up_the_new() && !changed)
		return;
	TAILQ_FOREACH(qp, &qps, node) {
		pthread_mutex_lock(&qp->lock);
		qp_bind(qp);
		pthread_mutex_unlock(&qp->lock);
	}
	free_the_dead();
	TAILQ_FOREACH(srq, &srqs, node)
		srq_rules_changed(srq);
	TAILQ_FOREACH(context, &contexts, node)
		alarm_by(&context->alarm, 0);
}

/*
 * In the child of a fork. Any thread may have held the locks of the objects that
 * it inherits, so they leave the lists, and pass everything through from now on.
 */
void rules_forget(void)
{
	struct context *context;
	struct armed *armed;
	struct srq *srq;
	struct qp *qp;

	TAILQ_FOREACH(qp, &qps, node) {
		qp->watched = false;
		qp->inherited = true;
	}
	TAILQ_FOREACH(srq, &srqs, node)
		map_remove(&objects, (uintptr_t)srq->ibv, srq);
	TAILQ_FOREACH(context, &contexts, node)
		context->alarm.set = false;
	TAILQ_INIT(&qps);
	TAILQ_INIT(&srqs);
	memset(serials, 0, sizeof(serials));
	TAILQ_FOREACH(armed, &rules, node)
		armed->deleted = true;
	free_the_dead();
	last_serial = 0;
}

/* Under the lock that guards @state. A deleted rule's place may be another's already. */
bool armed_fires(struct armed *armed, struct rf_trigger_state *state,
		 const struct rf_qp_info *info, enum rf_point point, const struct rf_item *item,
		 u64 now)
{
	struct shm_rule *posted = armed->posted;

	if (!rf_rule_takes(&armed->rule, info, point, item) || posted->serial != armed->serial ||
	    !rf_trigger_armed_for(&armed->rule.triggers, &posted->shared, now))
		return false;
	posted->matched++;
	return rf_trigger_fires(&armed->rule.triggers, &posted->shared, state);
}

/* Return: the oldest rule that fires on the item, or NULL. */
struct binding *qp_match(struct qp *qp, enum rf_point point, const struct rf_item *item, u64 now)
{
	struct binding *binding = qp->bindings;

	while (binding &&
	       !armed_fires(binding->armed, &binding->state, &qp->info, point, item, now))
		binding = binding->next;
	return binding;
}

/* @item is NULL unless the fault takes a work request or a completion. */
void qp_record_fault(struct qp *qp, struct binding *binding, const struct rf_item *item)
{
	const struct armed *armed = binding->armed;
	struct rf_fault fault = { &armed->rule, &armed->posted->shared, armed->posted->id };

	rf_progress_hit_verb(&qp->record->progress, item ?: &(struct rf_item){}, qp_outstanding(qp),
			     &fault, monotonic_ns());
	qp->record->counts.injected++;
	binding->armed->posted->fired++;
}

bool rule_selects_caller(const struct armed *armed, struct rf_qp_info *caller)
{
	see_link_as(armed, caller);
	return rule_lives(armed->serial) && rf_rule_selects_caller(&armed->rule, caller);
}

/* For a verb that has no QP. Return: the rule that has fired, or NULL. */
struct armed *call_match(const struct context *context, enum rf_point point,
			 enum rdmafault_qp_type type, const struct rf_item *item, u64 now)
{
	struct rf_qp_info caller;
	struct armed *armed;

	info_init(&caller, context);
	caller.type = type;
	TAILQ_FOREACH(armed, &rules, node) {
		if (!(armed->rule.form[RDMAFAULT_PLANE_VERBS].points & BIT(point)) ||
		    !rule_selects_caller(armed, &caller))
			continue;
		/* No two processes fail in step. */
		if (!armed->call_state.matches)
			armed->call_state.ordinal = self.number - 1;
		if (armed_fires(armed, &armed->call_state, &caller, point, item, now)) {
			armed->posted->fired++;
			break;
		}
	}
	return armed;
}

/* Return: whether the verb is to fail; errno is then set. */
bool call_fails(struct ibv_context *ibv, enum rf_point point, enum rdmafault_qp_type type, u64 len)
{
	struct rf_item item = { .len = min(len, U32_MAX) };
	struct context *context = context_of(ibv);
	const struct armed *armed;
	int err;

	if (!context)
		return false;
	pthread_mutex_lock(&control_lock);
	armed = call_match(context, point, type, &item, monotonic_ns());
	err = armed ? -rf_rule_errno(&armed->rule) : 0;
	pthread_mutex_unlock(&control_lock);
	if (err) {
		report_before(FIRST_FAILED_VERB);
		errno = err;
	}
	return err;
}
