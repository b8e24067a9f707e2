// SPDX-License-Identifier: GPL-2.0
/* This process's copies of the rules in the shm file, and their bindings to QPs and SRQs. */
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

static bool binds_qp(const struct rf_rule_entry *entry, struct rf_qp_info *info)
{
	const struct qp *qp = container_of(info, struct qp, info);
	enum rdmafault_plane plane;

	set_wire_reach(entry, info);
	if (rf_rule_event(&entry->rule) && qp->context->async.injected_fd < 0)
		return false;
	return qp->key && rule_lives(entry->serial) &&
	       entry->rule.form[RDMAFAULT_PLANE_VERBS].points & RF_QP_POINTS &&
	       rf_rule_selects(&entry->rule, info) &&
	       !rf_rule_reach(&entry->rule, info, &plane) && plane == RDMAFAULT_PLANE_VERBS;
}

/* Return: whether the rule selects a call of a verb that has no QP. */
static bool selects_call(const struct rf_rule_entry *entry, struct rf_qp_info *caller,
			 enum rf_point point)
{
	if (!rule_lives(entry->serial) ||
	    !(entry->rule.form[RDMAFAULT_PLANE_VERBS].points & BIT(point)))
		return false;
	set_wire_reach(entry, caller);
	return rf_rule_selects_caller(&entry->rule, caller);
}

/* The ordinal seeds the random triggers, so no two processes fail in step, and no two SRQs. */
static u32 call_ordinal(u32 earlier_srqs)
{
	return self.number - 1 + (earlier_srqs << 16);
}

/* Rules that stay keep their counts. Return: whether a rule is new to the QP or SRQ. */
static bool update_bindings(struct bindings *bindings, struct rf_qp_info *info, bool is_srq)
{
	struct rf_binding **link = &bindings->first, *binding;
	struct rf_rule_entry *entry;
	bool any_new = false;

	bindings->timed = false;
	TAILQ_FOREACH(entry, &rules, node) {
		bool bound = *link && (*link)->entry == entry;

		binding = *link;
		if (is_srq ? !selects_call(entry, info, RF_AT_POST_SRQ_RECV) :
			     !binds_qp(entry, info)) {
			if (bound) {
				*link = binding->next;
				binding_free(binding);
			}
			continue;
		}
		if (!bound) {
			binding = binding_new(entry, is_srq ? call_ordinal(entry->srqs++) :
							      entry->slot->ordinals++);
			if (!binding)
				continue;
			binding->next = *link;
			*link = binding;
			any_new = true;
		}
		bindings->timed |= rf_trigger_is_timed(&entry->rule.triggers);
		link = &binding->next;
	}
	return any_new;
}

/* Binds the QP anew after it or the rules have changed. */
void qp_bind(struct qp *qp)
{
	if (update_bindings(&qp->bindings, &qp->info, false))
		rf_progress_forget_longest(&qp->record->progress);
	rf_vqp_expedite(&qp->vqp, rule_lives);
	qp_update_intercept(qp);
	if (qp->intercepted)
		timer_arm(&qp->timer, 0);
}

/* The SRQ's timer ends its interception, once nothing is held. */
void srq_bind(struct srq *srq)
{
	update_bindings(&srq->bindings, &srq->info, true);
	rf_vqp_expedite(&srq->vqp, rule_lives);
	if (srq->bindings.first)
		srq->intercepted = true;
	if (srq->intercepted)
		timer_arm(&srq->timer, 0);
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
	entry->all_counters = shared->counters[serial % SHM_RULES];
	binding_init(&entry->call, entry, call_ordinal(0));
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
		qp_lock(qp);
		qp_bind(qp);
		qp_unlock(qp);
	}
	TAILQ_FOREACH(srq, &srqs, node) {
		lock_take(&srq->lock);
		srq_bind(srq);
		lock_release(&srq->lock);
	}
	free_deleted();
	bypass_warn();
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

/* Return: whether the verb is to fail. If so, errno is set. */
bool call_fails(struct ibv_context *ibv, enum rf_point point, enum rdmafault_qp_type type, u64 len)
{
	struct rf_item item = { .len = min(len, U32_MAX) };
	struct context *context = context_of(ibv);
	struct rf_rule_entry *entry;
	struct rf_qp_info caller;
	int err = 0;
	u64 now;

	if (!context)
		return false;
	info_init(&caller, context);
	caller.type = type;
	pthread_mutex_lock(&control_lock);
	now = monotonic_ns();
	TAILQ_FOREACH(entry, &rules, node) {
		if (!selects_call(entry, &caller, point) ||
		    !rf_rule_matches(&entry->rule, &caller, point, &item) ||
		    !binding_triggers(&entry->call.engine, now))
			continue;
		rule_count_fault(entry);
		err = -rf_plan_fault(&entry->call.engine, 0, now).err;
		break;
	}
	pthread_mutex_unlock(&control_lock);
	if (err) {
		report_before(FIRST_FAILED_VERB);
		errno = err;
	}
	return err;
}
