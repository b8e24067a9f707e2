// SPDX-License-Identifier: GPL-2.0
/* This file lists the library's QPs. Any user can write a shm file, so none is trusted. */
#include <sys/stat.h>
#include <unistd.h>

#include "util/errno_name.h"
#include "library.h"

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

static size_t slot_offset(u32 index)
{
	return SHM_AT(qps) + index * sizeof(struct shm_qp);
}

static u32 slots_used(const struct shm *shm)
{
	u32 given_out = shm_read_header(shm).qps;

	return min(given_out, SHM_QPS);
}

/* Return: false if the slot has no valid QP. A QP of a dead process counts as closed. */
static bool read_qp(const struct shm *shm, u32 index, struct shm_qp *qp)
{
	if (!shm_read(shm, slot_offset(index), qp, sizeof(*qp)) || qp->use < SHM_QP_OPEN ||
	    qp->type > RDMAFAULT_QPT_OTHER || qp->state > RDMAFAULT_STATE_ERR ||
	    qp->counts.account.first_error.status >= RDMAFAULT_WC_STATUSES ||
	    (qp->reset.hidden && !qps_ignore_resets))
		return false;
	TERMINATE(qp->link);
	TERMINATE(qp->process.comm);
	TERMINATE(qp->process.cgroup);
	if (qp->use == SHM_QP_OPEN &&
	    !shm_is_locked(shm, LOCK_PROCESS(qp->process.number), 1))
		qp->use = SHM_QP_CLOSED;
	return true;
}

/* The result refers to @qp and to @process, which this fills in. */
static struct rf_qp_info read_qp_info(const struct job_shm *job, const struct shm_qp *qp,
				      struct rf_process_info *process)
{
	*process = shm_process_info(&qp->process);
	/* The process descends from us, even if its PID namespace hides us from it. */
	if (job->is_private)
		process->lineage[1] = getpid();
	return (struct rf_qp_info){
		.link = qp->link, .port = qp->port, .lqpn = qp->lqpn, .rqpn = qp->rqpn,
		.type = qp->type, .state = qp->state, .connected = qp->connected, .user = true,
		.local = qp->local, .peer = qp->peer, .origin.process = process,
	};
}

/* Either time may be 0, which means none. */
static void take_earlier(u64 *ours, const u64 *theirs, enum rdmafault_progress which)
{
	if (theirs[which] && (!ours[which] || theirs[which] < ours[which]))
		ours[which] = theirs[which];
}

static void take_larger(u64 *ours, const u64 *theirs, enum rdmafault_progress which)
{
	ours[which] = max(ours[which], theirs[which]);
}

static void merge_timing(struct qp_record *record, const u64 *theirs)
{
	u64 *ours = record->progress;

	/* Where the module sees the packets, they are a finer measure than completions. */
	if (!record->timed || record->no_wire)
		ours[RDMAFAULT_P_CARRIED] = theirs[RDMAFAULT_P_CARRIED];
	take_earlier(ours, theirs, RDMAFAULT_P_FIRST_PROGRESS);
	take_earlier(ours, theirs, RDMAFAULT_P_WAITING_SINCE);
	take_larger(ours, theirs, RDMAFAULT_P_LONGEST_STALL);
	take_larger(ours, theirs, RDMAFAULT_P_LONGEST_RECOVERY);
	take_larger(ours, theirs, RDMAFAULT_P_RECOVERING);
	if (theirs[RDMAFAULT_P_LAST_FAULT] > ours[RDMAFAULT_P_LAST_FAULT]) {
		ours[RDMAFAULT_P_LAST_FAULT] = theirs[RDMAFAULT_P_LAST_FAULT];
		ours[RDMAFAULT_P_RULE] = theirs[RDMAFAULT_P_RULE];
		ours[RDMAFAULT_P_RULE_END] = theirs[RDMAFAULT_P_RULE_END];
		ours[RDMAFAULT_P_SURVIVED_RULE] = theirs[RDMAFAULT_P_SURVIVED_RULE];
	}
	record->timed = true;
}

/**
 * qp_add_progress() - add what the library knows of a QP to its record
 * @record: the module's record, or a new one
 * @lifetime: the QP's lifetime as the library saw it
 * @progress: the library's timing, or NULL if no rule there has selected the QP
 * @current: a rule still selects the QP, so a wait that @progress shows is still going on
 */
static void qp_add_progress(struct qp_record *record, const struct rf_lifetime *lifetime,
			    const struct rf_progress *progress, bool current)
{
	u64 theirs[__RDMAFAULT_P_COUNT] = {}, now = monotonic_ns(), since;

	rf_lifetime_summarise(lifetime, theirs);
	take_earlier(record->progress, theirs, RDMAFAULT_P_BEGAN);
	take_earlier(record->progress, theirs, RDMAFAULT_P_ENDED);
	take_larger(record->progress, theirs, RDMAFAULT_P_FAILURES);
	record->failed |= lifetime->failed;
	if (!progress)
		return;
	rf_progress_summarise(progress, theirs);
	merge_timing(record, theirs);

	since = theirs[RDMAFAULT_P_WAITING_SINCE];
	record->stall_measured |= record->reliable && (current || record->closed);
	if (record->reliable && current && since && since < now && !lifetime->ended)
		record->stalled_ns = max(record->stalled_ns, now - since);
}

static u64 since_reset(u64 count, u64 at_reset)
{
	return qps_ignore_resets ? count : count - min(count, at_reset);
}

static void add_connect(struct qp_record *record, const struct shm_connect *connect)
{
	if (!record->gid_index_known && rf_addr_is_set(&connect->local)) {
		record->gid_index_known = true;
		record->gid_index = connect->gid_index;
	}
	record->refused.time = connect->failed;
	record->refused.err = connect->err;
	record->refused.local = connect->local;
	record->refused.peer = connect->peer;
}

static void add_account(struct qp_record *record, const struct shm_qp *qp)
{
	const struct rf_account *account = &qp->counts.account, *reset = &qp->reset.counts.account;
	const struct rf_first_error *error = &account->first_error;
	struct rf_counters counts = {}, at_reset = {};
	int i;

	record->preloaded = true;
	/* Where the packets are seen, the timers that matter are those of the wire plane. */
	if (record->no_wire && qp->profile && qp->profile <= RF_NIC_COUNT)
		record->nic = &rf_nic_profiles[qp->profile - 1];
	record->measured[RDMAFAULT_C_INJECTED] = true;
	record->counters.value[RDMAFAULT_C_INJECTED] += since_reset(qp->counts.injected,
								    qp->reset.counts.injected);
	qp_add_progress(record, &qp->lifetime, shm_qp_is_counted(qp) ? &qp->progress : NULL,
			qp->counting && qp->use == SHM_QP_OPEN);
	if (!shm_qp_is_counted(qp) || (qp->reset.uncounted && !qps_ignore_resets))
		return;
	rf_counters_add_verbs(&counts, &account->counters);
	rf_counters_add_verbs(&at_reset, &reset->counters);
	rf_for_each_counter(i) {
		if (!rf_counter_is_verbs(i))
			continue;
		record->measured[i] = true;
		record->counters.value[i] = since_reset(counts.value[i], at_reset.value[i]);
	}
	record->error_time = error->time;
	record->error_in_post = error->post_errno;
	record->vendor_err = error->vendor_err;
	record->error = error->post_errno ? errno_name(error->post_errno) :
					    rf_wc_status_names[error->status];
}

static struct qp_record new_record(const struct shm_qp *qp, u64 id)
{
	return (struct qp_record){
		.id = id,
		.link = qp->port ? format_string("%s/%u", qp->link, qp->port) :
				   format_string("%s", qp->link),
		.no_wire = checked(strdup("the library sees verbs, not packets")),
		.comm = checked(strdup(qp->process.comm)),
		.cgroup = checked(strdup(qp->process.cgroup)),
		.type = rf_type_names[qp->type],
		.state = rf_state_names[qp->state],
		.lqpn = qp->lqpn,
		.rqpn = qp->rqpn,
		.pid = qp->process.lineage[0],
		.connected = qp->connected,
		.closed = qp->use == SHM_QP_CLOSED,
		.reliable = qp->type == RDMAFAULT_QPT_RC,
		.local = qp->local,
		.peer = qp->peer,
	};
}

/* The module's records come first in the list. Each is merged with at most one library QP. */
struct merge {
	const struct rf_selection *filter;
	struct qp_list *list;
	size_t from_module;
	bool *taken;
	u64 pid_namespace;
};

/* One user's shm file must not change the counts of another user's process. */
static bool user_owns_process(uid_t user, u32 pid)
{
	struct stat process;

	return user == geteuid() ||
	       (pid && (stat(temp_format("/proc/%u", pid), &process) || process.st_uid == user));
}

/* A process in a container does not know the PID that the module has for it. */
static bool is_same_process(const struct qp_record *twin, const struct shm_qp *qp, u64 our_pids)
{
	if (qp->process.pid_namespace == our_pids)
		return twin->pid == qp->process.lineage[0];
	return twin->pid && twin->comm && !strcmp(twin->comm, qp->process.comm);
}

/* Return: the module's record of the same QP, or NULL. */
static struct qp_record *find_twin(struct merge *merge, const struct shm_qp *qp, uid_t user)
{
	size_t len = strlen(qp->link), i;

	for (i = merge->from_module; i--;) {
		struct qp_record *twin = &merge->list->qps[i];

		if (twin->lqpn == qp->lqpn && is_same_process(twin, qp, merge->pid_namespace) &&
		    !merge->taken[i] && strcspn(twin->link, "/") == len &&
		    !strncmp(twin->link, qp->link, len) && user_owns_process(user, twin->pid)) {
			merge->taken[i] = true;
			return twin;
		}
	}
	return NULL;
}

/* Each file has its own range of IDs. All are below 2^53, which JSON readers keep exact. */
static u64 first_qp_id(const struct job_shm *job)
{
	if (job->is_private)
		return 1ULL << 32;
	return (job->inode ? job->inode % (1 << 19) + (3 << 19) : job->user % (1 << 20) + 2) << 32;
}

/* The newest QPs are merged first, because devices reuse QP numbers. */
static void merge_job(const struct job_shm *job, void *context)
{
	const struct shm *shm = &job->shm;
	u32 newest = shm_read_header(shm).qps, used = slots_used(shm), i;
	struct merge *merge = context;
	struct qp_list *list = merge->list;
	struct shm_qp qp;

	for (i = 1; i <= used; i++) {
		struct qp_record *record;
		struct rf_process_info process;
		struct rf_qp_info info;

		if (!read_qp(shm, (newest - i) % SHM_QPS, &qp))
			continue;
		info = read_qp_info(job, &qp, &process);
		if (!rf_filter_matches(merge->filter, &info))
			continue;
		record = find_twin(merge, &qp, job->user);
		if (!record) {
			record = array_append(list->qps, list->count);
			*record = new_record(&qp, first_qp_id(job) + qp.id);
		}
		record->library_id = first_qp_id(job) + qp.id;
		add_connect(record, &qp.connect);
		add_account(record, &qp);
	}
}

/* This adds the library's counts to the module's records, and appends the QPs that have none. */
void library_list_qps(const char *filter, struct qp_list *list)
{
	struct rf_selection selection;
	struct merge merge = { &selection, list, list->count, NULL, pid_namespace() };

	filter_parse(&selection, filter);
	merge.taken = checked(calloc(list->count + 1, sizeof(bool)));
	library_visit_listed(merge_job, &merge);
	if (list->count > merge.from_module)
		qsort(list->qps, list->count, sizeof(*list->qps), qp_compare_ids);
	free(merge.taken);
}

/* Return: whether the file has an open QP that @selection chooses. */
bool library_has_qp(const struct job_shm *job, const struct rf_selection *selection)
{
	struct rf_process_info process;
	struct rf_qp_info info;
	struct shm_qp qp;
	u32 i;

	for (i = slots_used(&job->shm); i--;) {
		if (!read_qp(&job->shm, i, &qp) || qp.use != SHM_QP_OPEN)
			continue;
		info = read_qp_info(job, &qp, &process);
		if (rf_selection_matches_qp(selection, &info))
			return true;
	}
	return false;
}

/* The counts stay in the file. Listings subtract the copy that is saved here. */
static void reset_job(const struct job_shm *job, void *unused)
{
	const struct shm *shm = &job->shm;
	const size_t first_error = offsetof(struct shm_qp, counts.account.first_error);
	const struct rf_first_error none = {};
	struct shm_qp qp;
	u32 i;

	for (i = slots_used(shm); i--;) {
		if (!read_qp(shm, i, &qp))
			continue;
		qp.reset.counts = qp.counts;
		qp.reset.uncounted = !qp.counting;
		qp.reset.hidden = qp.use == SHM_QP_CLOSED;
		shm_write(shm, slot_offset(i) + offsetof(struct shm_qp, reset), &qp.reset,
			  sizeof(qp.reset));
		shm_write(shm, slot_offset(i) + first_error, &none, sizeof(none));
	}
}

void library_reset_qps(void)
{
	library_visit_known(reset_job, NULL);
}
