/* SPDX-License-Identifier: GPL-2.0 */
/* This is the state of one run of a scenario on this host. */
#ifndef RF_CMD_SCENARIO_RUN_H
#define RF_CMD_SCENARIO_RUN_H

#include "backend/backend.h"
#include "scenario.h"

#define THROUGHPUT_READINGS 1024

struct source {
	const char *origin;	/* This is the path or name that the user gave. */
	const char *name;
	const char *text;
	size_t len;
};

/* RULE_DELETED means that another process deleted the rule, and its counts are lost. */
enum run_rule_state { RULE_UNARMED, RULE_ARMED, RULE_ENDED, RULE_DELETED };

struct run_rule {
	enum run_rule_state state;
	u64 seed;
	struct rule_record record;	/* Its counts are valid in RULE_ENDED. */
	struct rule_record copy;	/* See run_rules_add_copies(). Its text may be NULL. */
};

/* This is what one timing remembers about one QP. */
struct qp_times {
	u64 ended;		/* recovery_sample() sets these two times when it handles them. */
	u64 first_progress;
	u32 replaces;		/* The QP is a replacement in this outage, or in none if 0. */
	bool left_out;		/* It is a view in line of a QP of this host, which is timed. */
};

/* This is what the run remembers about one QP from one sample to the next. */
struct qp_history {
	bool selected[BY_RULES + 1];
	bool pending;		/* Only the library lists it so far, but the module may follow. */
	bool duplicate;		/* The library lists it, but it was counted as the module's QP. */
	struct qp_times times[SCENARIO_TIMINGS_MAX];
};

struct sample {
	u64 time;		/* The clock is read just before the QPs are listed. */
	struct qp_list list;
	struct qp_history *history;
};

/* A delta is what one selected QP counted between two samples. */
struct qp_delta {
	struct qp_record since;
	const struct qp_record *last;	/* It is NULL if no earlier sample counted the QP. */
	bool is_new;			/* The run created it, and has just selected it. */
	bool is_duplicate;		/* Another view has its traffic: see views.c. */
	bool has_host_view;		/* That other view is a QP of this host. */
};

/* This is the running total of one expectation with MEASURE_SUM or MEASURE_OF_NETDEVS. */
struct qp_sum {
	bool any_selected;
	bool measured;
	bool partial;		/* The measure is not available on some QP that was in use. */
	u64 low;
	u64 high;
};

/*
 * These are a run's statistics of the host's QPs. They are accumulated sample by sample, because
 * the module soon discards closed QPs. All times are on the monotonic clock.
 */
struct run_stats {
	struct qp_list before;
	struct sample last;
	struct qp_losses losses;	/* These were read at the last sample. */
	u64 discarded_before;
	u64 seen_discarded;	/* This many of the module's QPs vanished between samples. */
	const char *lost;	/* This says why QPs are missing from the sums, or is NULL. */
	bool unbound;		/* A rule could not be bound to some QP. */

	/* These cover the QPs that the rules select. */
	struct qp_record totals;
	json_object *affected_qps;	/* The report lists these hit or retransmitting QPs. */
	bool any_request;

	struct pfc_list pfc;	/* It was read at the last sample, if a measure needs it. */
	struct qp_sum sums[SCENARIO_ITEMS_MAX];
};

static inline bool history_is_counted(const struct qp_history *history)
{
	return !history->pending && !history->duplicate;
}

/* Its times are on the monotonic clock. */
struct recovery {
	size_t timing;			/* This is the index of the timing that has it. */
	size_t selection;
	u64 began;
	u64 sampled_at;
	u64 longest;			/* These two cover finished recoveries and stalls. */
	u64 longest_stall;
	bool any_hit;
	bool any_request;
	bool hit_unobservable;		/* A fault hit a QP whose traffic cannot be observed. */
	bool any_unobservable;
	u64 *survived;			/* Some QP has recovered from each of these rules. */
	size_t survived_count;
	struct outage *outages;		/* These outages have not ended yet. */
	size_t outage_count;
	u32 outages_begun;

	/* Each sample computes these again. */
	const char *unrecovered;	/* This says why a QP has not recovered, or is NULL. */
	u64 unrecovered_for;
	u64 stalled_since;		/* It is U64_MAX if no work is outstanding. */
};

struct traffic_reading {
	u64 time;
	u64 carried;			/* This counts from the start of the run. */
};

struct throughput {
	/* These are evenly spaced readings from before the first fault. */
	struct traffic_reading before[THROUGHPUT_READINGS];
	size_t count;
	size_t spacing;			/* This many readings are skipped for each one kept. */
	size_t skipped;
	struct traffic_reading last_before;
	struct traffic_reading first_after;
	struct traffic_reading last_traffic;
	struct traffic_reading latest;
	bool faulted;
};

/* A timing has the measures with MEASURE_TIMED, for the QPs of one selection. */
struct timing {
	struct recovery recovery;
	struct throughput throughput;
	u64 carried;
};

enum plane_request { PLANE_ANY, PLANE_WIRE, PLANE_VERBS };

struct scenario_run {
	struct source source;
	struct scenario_inputs inputs;
	struct scenario *scenario;
	char **command;			/* It is NULL if the user gave no command. */
	const char *host;
	u64 seed;
	u64 start_at;			/* This is wall-clock time, or 0 to start at once. */
	bool no_faults;
	enum plane_request plane_request;
	enum rdmafault_plane plane;	/* It is the wire plane if any rule acts there. */
	char *plane_reason;		/* This says why the wire plane is not used, or is NULL. */
	char *refusal;			/* This says why the run cannot start here, or is NULL. */
	enum status refusal_status;

	struct lease *lease;
	bool has_copies;
	bool copy_deleted;
	struct run_rule rules[SCENARIO_ITEMS_MAX];
	bool disarmed;			/* A final listing confirmed that the rules are gone. */

	u64 started;			/* The timeline began at this wall-clock time, or 0. */
	u64 origin;			/* It began at this monotonic time, or U64_MAX. */
	u64 rules_expire;		/* They stay at least until this monotonic time, or 0. */
	u64 faults_ended;		/* These four times count from @origin. */
	u64 ended;
	u64 command_ended;
	u64 interrupted;
	int status;			/* The exit status is negative until the command exits. */
	int signal;			/* This signal interrupted the run, unless it is 0. */
	struct run_stats stats;
	struct timing timings[SCENARIO_TIMINGS_MAX];
};

/* catalogue.c */
struct scenario *source_parse(const struct source *source, const struct scenario_inputs *inputs);
struct scenario *source_parse_section(const struct source *source, enum section section);
struct source catalogue_load_or_read(const char *name_or_path);
void catalogue_complete(int count, char **words);
void catalogue_list(void);
void catalogue_show(const char *name);

/* plane.c */
void plane_use_verbs(struct scenario_run *run);
void plane_choose(struct scenario_run *run);

/* needs.c */
bool rule_needs_module(const struct rf_rule *rule);
json_object *needs_json(const struct scenario *scenario);
const char *needs_text(json_object *needs);
void needs_print_legend(void);

/* rules.c */
char *run_rule_format(const struct scenario_run *run, size_t index, u64 lead);
void run_rules_seed(struct scenario_run *run);
void run_rules_validate(struct scenario_run *run);
void run_rules_arm_connect(struct scenario_run *run);
void run_rules_arm(struct scenario_run *run, u64 lead);
void run_rules_add_copies(struct scenario_run *run);
void run_rules_remove_copies(struct scenario_run *run);
bool run_rules_have_fired(struct scenario_run *run);
void run_rule_remove(struct scenario_run *run, size_t index);
void run_rules_disarm(struct scenario_run *run);

/* stats.c */
void stats_open(struct scenario_run *run);
void stats_sample(struct scenario_run *run);
void stats_close(struct scenario_run *run);

/* views.c */
void views_deduplicate(struct qp_delta *deltas, size_t count);
void views_select_senders(struct sample *sample, const struct qp_list *receivers);

/* measure_*.c */
void pfc_sample(struct scenario_run *run);
struct qp_record deltas_total(const struct qp_delta *deltas, size_t count);
bool qp_was_abandoned(const struct qp_record *qp);
void recovery_init_history(const struct qp_record *qp, struct qp_history *history, u64 now);
void recovery_sample(struct recovery *recovery, const struct sample *sample,
		     const struct sample *last);
u64 earliest_fault(const struct scenario *scenario);
void throughput_add(struct throughput *throughput, struct traffic_reading reading, bool faulted);

/* report_json.c */
json_object *parameters_json(const struct scenario *scenario);
void add_has_sections(json_object *object, const struct scenario *scenario);
void add_section_used(json_object *object, const struct scenario_run *run);
void report_add_plane(json_object *report, const struct scenario_run *run);
json_object *report_add_rule(json_object *rules, const struct scenario_run *run, size_t index);
json_object *report_unfinished(const struct scenario_run *run);
json_object *report_finished(const struct scenario_run *run);

/* Each of these has a file of its own. */
void scenario_execute(struct scenario_run *run);
json_object *checks_evaluate(const struct scenario_run *run);
void scenario_describe(const struct scenario_run *run);
int scenario_dry_run(struct scenario_run *run);

#endif
