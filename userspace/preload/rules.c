// SPDX-License-Identifier: GPL-2.0
/* This process's copies of the rules in the shm file, and their bindings to QPs. */
#include "library.h"

struct entry_list rules = TAILQ_HEAD_INITIALIZER(rules);	/* The oldest is first. */

/* For each slot of the shm file, this is the serial number of a rule that acts on us, or 0. */
static _Atomic u32 serials[SHM_RULES];
/* This is the newest serial number that we have looked at. */
static u32 last_serial;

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
		.origin.process = &self_info,
	};
}

/* If the module sees a link's packets, it takes each rule that could act on either plane. */
static void set_wire_reach(const struct rf_rule_entry *entry, struct rf_qp_info *info)
{
	char word[LINK_NAME_MAX + 2];

	snprintf(word, sizeof(word), " %s ", info->link);
	info->no_wire = strstr(entry->wired, word) ? NULL : "the library sees no packets";
}

static bool rule_binds(const struct rf_rule_entry *entry, struct qp *qp)
{
	enum rdmafault_plane plane;

	set_wire_reach(entry, &qp->info);
	if (rf_rule_event(&entry->rule) && qp->context->async.injected_fd < 0)
		return false;
	return qp->key && rule_lives(entry->serial) &&
	       entry->rule.form[RDMAFAULT_PLANE_VERBS].points & RF_QP_POINTS &&
	       rf_rule_selects(&entry->rule, &qp->info) &&
	       !rf_rule_reach(&entry->rule, &qp->info, &plane) && plane == RDMAFAULT_PLANE_VERBS;
}

static struct rf_binding binding_of(struct rf_rule_entry *entry, u32 ordinal)
{
	return (struct rf_binding){
		.entry = entry,
		.rule = &entry->rule,
		.shared = &entry->slot->shared,
		.state.ordinal = ordinal,
	};
}

/* A deleted rule's slot in the shm file may belong to another rule already. */
static void binding_free(struct rf_binding *binding)
{
	struct rf_rule_entry *entry = binding->entry;

	if (entry->slot->serial == entry->serial)
		rf_trigger_end_burst(&entry->rule.triggers, &entry->slot->shared,
				     &binding->state);
	free(binding);
}

/* Binds the QP anew after it or the rules have changed. Rules that stay keep their counts. */
void qp_bind(struct qp *qp)
{
	struct rf_binding **link = &qp->bindings, *binding;
	struct rf_rule_entry *entry;

	TAILQ_FOREACH(entry, &rules, node) {
		bool bound = *link && (*link)->entry == entry;

		binding = *link;
		if (!rule_binds(entry, qp)) {
			if (bound) {
				*link = binding->next;
				binding_free(binding);
			}
			continue;
		}
		if (!bound) {
			binding = malloc(sizeof(*binding));
			if (!binding)
				continue;
			*binding = binding_of(entry, entry->slot->ordinals++);
			binding->next = *link;
			*link = binding;
			rf_progress_forget_longest(&qp->record->progress);
		}
		link = &binding->next;
	}
	rf_vqp_expedite(&qp->vqp, rule_lives);
	qp_update_intercept(qp);
	if (qp->intercepted)
		timer_arm(&qp->timer, 0);
}

/* Others write to the shm file, so the rule is parsed from a copy that is checked to be current. */
static struct rf_rule_entry *rule_load(u32 serial)
{
	struct shm_rule *slot = &shared->rules[serial % SHM_RULES];
	const struct rf_clause *clause;
	struct shm_rule copy;
	struct rf_error error;
	struct rf_rule_entry *entry;

	if (slot->serial != serial ||
	    !shm_read(&shm, (char *)slot - (char *)shared, &copy, sizeof(copy)) ||
	    slot->serial != serial || (copy.process && copy.process != self.number) ||
	    (copy.aimed && copy.pid_namespace != pid_namespace()) ||
	    !shm_rule_lives(&shm, serial, copy.leased))
		return NULL;
	entry = calloc(1, sizeof(*entry));
	if (!entry || !rf_rule_parse(&entry->rule, copy.text, strnlen(copy.text, RF_LINE_MAX),
				     &error)) {
		log_message("process %u cannot take rule %u", self.lineage[0], copy.id);
		free(entry);
		return NULL;
	}
	entry->serial = serial;
	entry->leased = copy.leased;
	entry->slot = slot;
	/* The ordinal seeds the random triggers, so no two processes fail in step. */
	entry->call = binding_of(entry, self.number - 1);
	memcpy(entry->wired, copy.wired, sizeof(entry->wired) - 1);
	/* A rule that names other processes stays inactive. It is listed only for the report. */
	if (!process_is_named(&entry->rule.selection, copy.added_ticks))
		return entry;
	serials[serial % SHM_RULES] = serial;
	rf_for_each_clause(clause, &entry->rule.selection)
		if (clause_names_pids(clause))
			shm_file_lock(&shm, LOCK_NAMED(serial), F_RDLCK);
	return entry;
}

static bool mark_deleted(void)
{
	struct rf_rule_entry *entry;
	bool any = false;

	TAILQ_FOREACH(entry, &rules, node) {
		if (entry->slot->serial == entry->serial &&
		    shm_rule_lives(&shm, entry->serial, entry->leased))
			continue;
		serials[entry->serial % SHM_RULES] = 0;
		shm_file_lock(&shm, LOCK_NAMED(entry->serial), F_UNLCK);
		entry->deleted = true;
		any = true;
	}
	return any;
}

static void free_deleted(void)
{
	struct rf_rule_entry *entry, *next;

	for (entry = TAILQ_FIRST(&rules); entry; entry = next) {
		next = TAILQ_NEXT(entry, node);
		if (!entry->deleted)
			continue;
		TAILQ_REMOVE(&rules, entry, node);
		free(entry);
	}
}

/*
 * Return: the lowest serial number in the shm file that is new to us, or 0. A number that is
 * given out during the scan must wait, because we may have passed the slot of an older one.
 */
static u32 next_new_serial(void)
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

void rules_sync(void)
{
	bool changed = mark_deleted();
	struct context *context;
	struct srq *srq;
	struct qp *qp;
	u32 serial;

	while ((serial = next_new_serial())) {
		struct rf_rule_entry *entry = rule_load(serial);

		last_serial = serial;
		if (!entry)
			continue;
		TAILQ_INSERT_TAIL(&rules, entry, node);
		changed = true;
	}
	if (!changed)
		return;
	TAILQ_FOREACH(qp, &qps, node) {
		pthread_mutex_lock(&qp->lock);
		qp_bind(qp);
		pthread_mutex_unlock(&qp->lock);
	}
	free_deleted();
	bypass_warn();
	TAILQ_FOREACH(srq, &srqs, node)
		srq_rules_changed(srq);
	TAILQ_FOREACH(context, &contexts, node)
		timer_arm(&context->timer, 0);
}

/*
 * Any thread of the parent may have held the locks of the objects that a child inherits. They
 * therefore leave the lists, and their verbs go straight to the provider from now on.
 */
void rules_after_fork(void)
{
	struct context *context;
	struct rf_rule_entry *entry;
	struct srq *srq;
	struct qp *qp;

	TAILQ_FOREACH(qp, &qps, node) {
		qp->intercepted = false;
		qp->inherited = true;
	}
	TAILQ_FOREACH(srq, &srqs, node)
		map_remove(&objects, (uintptr_t)srq->ibv, srq);
	TAILQ_FOREACH(context, &contexts, node)
		context->timer.set = false;
	TAILQ_INIT(&qps);
	TAILQ_INIT(&srqs);
	memset(serials, 0, sizeof(serials));
	TAILQ_FOREACH(entry, &rules, node)
		entry->deleted = true;
	free_deleted();
	last_serial = 0;
}

/* Counts a match. The caller holds the lock that guards the binding. Return: whether it fires. */
bool binding_triggers(struct rf_binding *binding, u64 now)
{
	const struct rf_rule_entry *entry = binding->entry;

	/* A deleted rule's slot in the shm file may belong to another rule already. */
	if (entry->slot->serial != entry->serial ||
	    !rf_trigger_armed_for(&entry->rule.triggers, binding->shared, now))
		return false;
	entry->slot->matched++;
	return rf_trigger_fires(&entry->rule.triggers, binding->shared, &binding->state);
}

static bool binding_fires(struct rf_binding *binding, const struct rf_qp_info *info,
			  enum rf_point point, const struct rf_item *item, u64 now)
{
	return rf_rule_matches(binding->rule, info, point, item) && binding_triggers(binding, now);
}

bool rf_side_fires(struct rf_vqp *vqp, struct rf_binding *binding, enum rf_point point,
		   const struct rf_item *item, u64 now)
{
	return binding_fires(binding, vqp->info, point, item, now);
}

void rf_side_record_fault(struct rf_vqp *vqp, struct rf_binding *binding,
			  const struct rf_item *item)
{
	struct rf_fault fault = { binding->rule, binding->shared, binding->entry->slot->id };
	struct shm_qp *record;

	binding->entry->slot->fired++;
	if (vqp->is_srq)
		return;
	record = container_of(vqp, struct qp, vqp)->record;
	rf_progress_hit_verb(&record->progress, item, rf_vqp_outstanding(vqp), &fault,
			     monotonic_ns());
	record->counts.injected++;
}

/*
 * Chains the bindings of the rules that select a call of a verb that has no QP.
 * Return: the first. The chain is valid for as long as the caller holds control_lock.
 */
struct rf_binding *calls_select(struct rf_qp_info *caller, enum rf_point point)
{
	struct rf_binding *first = NULL;
	struct rf_rule_entry *entry;

	TAILQ_FOREACH_REVERSE(entry, &rules, entry_list, node) {
		if (!(entry->rule.form[RDMAFAULT_PLANE_VERBS].points & BIT(point)))
			continue;
		set_wire_reach(entry, caller);
		if (!rule_lives(entry->serial) || !rf_rule_selects_caller(&entry->rule, caller))
			continue;
		entry->call.next = first;
		first = &entry->call;
	}
	return first;
}

/* Return: whether the verb is to fail. If so, errno is set. */
bool call_fails(struct ibv_context *ibv, enum rf_point point, enum rdmafault_qp_type type, u64 len)
{
	struct rf_item item = { .len = min(len, U32_MAX) };
	struct context *context = context_of(ibv);
	struct rf_binding *binding;
	struct rf_qp_info caller;
	u64 now = monotonic_ns();
	int err = 0;

	if (!context)
		return false;
	info_init(&caller, context);
	caller.type = type;
	pthread_mutex_lock(&control_lock);
	rf_for_each_binding(binding, calls_select(&caller, point)) {
		if (!binding_fires(binding, &caller, point, &item, now))
			continue;
		binding->entry->slot->fired++;
		err = -rf_plan_fault(binding, 0, now).err;
		break;
	}
	pthread_mutex_unlock(&control_lock);
	if (err) {
		report_before(FIRST_FAILED_VERB);
		errno = err;
	}
	return err;
}
