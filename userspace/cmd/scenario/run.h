/* SPDX-License-Identifier: GPL-2.0 */
/* One run of a scenario, on this host. Its times count from the scenario's start. */
#ifndef RF_CMD_SCENARIO_RUN_H
#define RF_CMD_SCENARIO_RUN_H

#include "outage.h"

#define THROUGHPUT_READINGS 1024

/* The scenario's text, and what it is called. */
struct source {
	const char *origin;	/* as the user named it */
	char *name;
	char *text;
	size_t len;
};

enum run_rule_state { RULE_UNARMED, RULE_ARMED, RULE_ENDED, RULE_DELETED };

struct run_rule {
	enum run_rule_state state;
	u64 seed;
	struct rule_record record;	/* has its counts once it has ended */
};

/* Of the QPs that the rules select. These times are by the monotonic clock. */
struct recovery {
	u64 began;
	u64 sampled_at;
	u64 longest;			/* these two of those that are over */
	u64 longest_stall;
	bool any_hit;
	bool any_request;
	bool hit_unobservable;		/* a QP was hit whose traffic cannot be seen */
	bool any_unobservable;
	u64 *survived;			/* the IDs of rules whose faults some QP has got past */
	size_t survived_count;
	struct outage *outages;		/* those that are not over */
	size_t outage_count;
	u32 outages_begun;

	/* As of the last sample. */
	const char *unrecovered;	/* why the run has not recovered, or NULL */
	u64 unrecovered_for;
	u64 stalled_since;		/* U64_MAX if nothing is outstanding */
};

struct traffic_reading {
	u64 time;
	u64 carried;			/* since the run began */
};

struct throughput {
	struct traffic_reading before[THROUGHPUT_READINGS];	/* the first fault, evenly spaced */
	size_t count;
	size_t spacing;			/* readings that are skipped for each that is kept */
	size_t skipped;
	struct traffic_reading last_before;
	struct traffic_reading last_traffic;
	struct traffic_reading latest;
	bool faulted;
};

struct scenario_run {
	struct source source;
	struct scenario_inputs inputs;
	struct scenario *scenario;
	char **command;			/* NULL if there is none */
	const char *host;
	u64 seed;
	u64 start_at;			/* by the wall clock; 0 for at once */
	bool no_faults;

	struct lease *lease;
	struct rule_list copies;	/* see run_rules_add_copies() */
	bool copy_deleted;
	struct run_rule rules[SCENARIO_ITEMS_MAX];
	bool disarmed;			/* as a listing confirmed */

	u64 started;			/* by the wall clock; 0 until then */
	u64 origin;			/* by the monotonic clock; U64_MAX until then */
	u64 faults_ended;
	u64 ended;
	u64 command_ended;
	int status;			/* the command's; negative until it has ended */
	int signal;			/* that interrupted the run */
	u64 interrupted;
	struct run_stats stats;
	struct recovery recovery;
	struct throughput throughput;
};

/* By the monotonic clock. */
static inline u64 faults_ended_at(const struct scenario_run *run)
{
	return run->origin == U64_MAX ? 0 : run->origin + run->faults_ended;
}

/* source.c */
struct source source_load(const char *name_or_path);
void source_free(struct source *source);
struct scenario *source_parse(const struct source *source, const struct scenario_inputs *inputs);
void catalogue_list(void);
void catalogue_show(const char *name);

/* arming.c */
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

/* view.c */
struct qp_list qps_of_rule(const struct rf_rule *rule);
void sample_select(const struct scenario *scenario, struct sample *sample);

/* ledger.c */
void stats_open(struct run_stats *stats);
void stats_sample(struct scenario_run *run);
void stats_close(struct scenario_run *run);
void stats_free(struct run_stats *stats);

/* tally.c. Here and below, @lost says why QPs are missing from the ledger, or is NULL. */
struct qp_record deltas_total(const struct qp_delta *deltas, size_t count);
void sum_add(struct qp_sum *sum, const struct expectation *expectation,
	     const struct qp_delta *deltas, size_t count);
struct measurement sum_measure(const struct qp_sum *sum, const char *lost);

/* recovery.c */
bool qp_was_abandoned(const struct qp_record *qp);
void recovery_init_history(const struct qp_record *qp, struct qp_history *entry, u64 now);
void recovery_sample(struct recovery *recovery, const struct sample *sample,
		     const struct sample *last);
bool recovery_is_stalled(const struct recovery *recovery, u64 faults_ended);
struct measurement recovery_measure(const struct recovery *recovery, const char *lost);
struct measurement stall_measure(const struct recovery *recovery, u64 faults_ended,
				 const char *lost);
void recovery_free(struct recovery *recovery);

/* throughput.c */
void throughput_add(struct throughput *throughput, struct traffic_reading reading, bool faulted);
struct measurement throughput_measure(const struct throughput *throughput, bool done, const char *lost);

/* start_time.c */
u64 parse_start_time(const char *text);

/* play.c */
void scenario_execute(struct scenario_run *run);

/* judge.c */
json_object *checks_evaluate(const struct scenario_run *run);

/* describe.c */
void scenario_describe(const struct scenario_run *run);

/* record.c */
json_object *parameters_json(const struct scenario *scenario);
json_object *report_unfinished(const struct scenario_run *run);
json_object *report_finished(const struct scenario_run *run);

/* dry_run.c */
int scenario_dry_run(struct scenario_run *run);

#endif
