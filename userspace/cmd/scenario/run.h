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

enum rule_fate { RULE_UNARMED, RULE_ARMED, RULE_ENDED, RULE_TAKEN_AWAY };

struct played_rule {
	enum rule_fate fate;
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
	bool hit_unseen;		/* a QP was hit whose traffic cannot be seen */
	bool any_unseen;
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
	struct rule_list copies;	/* see arming_keep_counting() */
	bool copy_taken_away;
	struct played_rule rules[SCENARIO_ITEMS_MAX];
	bool disarmed;			/* as a listing confirmed */

	u64 started;			/* by the wall clock; 0 until then */
	u64 origin;			/* by the monotonic clock; U64_MAX until then */
	u64 faults_ended;
	u64 ended;
	u64 command_ended;
	int status;			/* the command's; negative until it has ended */
	int signal;			/* that interrupted the run */
	u64 interrupted;
	struct ledger ledger;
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
char *arming_rule_text(const struct scenario_run *run, size_t index, u64 lead);
void arming_seed(struct scenario_run *run);
void arming_rehearse(struct scenario_run *run);
void arming_prepare(struct scenario_run *run);
void arming_begin(struct scenario_run *run, u64 lead);
void arming_keep_counting(struct scenario_run *run);
void arming_stop_counting(struct scenario_run *run);
bool arming_has_faulted(struct scenario_run *run);
void arming_remove(struct scenario_run *run, size_t index);
void arming_end(struct scenario_run *run);

/* view.c */
struct qp_list qps_of_rule(const struct rf_rule *rule);
void view_select(const struct scenario *scenario, struct sample *sample);

/* ledger.c */
void ledger_open(struct ledger *ledger);
void ledger_sample(struct scenario_run *run);
void ledger_close(struct scenario_run *run);
void ledger_free(struct ledger *ledger);

/* tally.c. Here and below, @lost says why QPs are missing from the ledger, or is NULL. */
struct qp_record changes_total(const struct change *changes, size_t count);
void tally_add(struct tally *tally, const struct expectation *expectation,
	       const struct change *changes, size_t count);
struct finding tally_find(const struct tally *tally, const char *lost);

/* recovery.c */
bool qp_was_given_up(const struct qp_record *qp);
void recovery_skip_past(const struct qp_record *qp, struct ledger_entry *entry, u64 now);
void recovery_sample(struct recovery *recovery, const struct sample *sample,
		     const struct sample *last);
bool recovery_is_stalled(const struct recovery *recovery, u64 faults_ended);
struct finding recovery_find(const struct recovery *recovery, const char *lost);
struct finding recovery_find_stall(const struct recovery *recovery, u64 faults_ended,
				   const char *lost);
void recovery_free(struct recovery *recovery);

/* throughput.c */
void throughput_add(struct throughput *throughput, struct traffic_reading reading, bool faulted);
struct finding throughput_find(const struct throughput *throughput, bool done, const char *lost);

/* start_time.c */
u64 parse_start_time(const char *text);

/* play.c */
void scenario_play(struct scenario_run *run);

/* judge.c */
json_object *scenario_judge(const struct scenario_run *run);

/* describe.c */
void scenario_describe(const struct scenario_run *run);

/* record.c */
json_object *parameters_json(const struct scenario *scenario);
json_object *report_unfinished(const struct scenario_run *run);
json_object *report_finished(const struct scenario_run *run);

/* dry_run.c */
int scenario_dry_run(struct scenario_run *run);

#endif
