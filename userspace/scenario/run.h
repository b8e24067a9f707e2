/* SPDX-License-Identifier: GPL-2.0 */
/* One run of a scenario, on this host. Its times count from the scenario's start. */
#ifndef RF_SCENARIO_RUN_H
#define RF_SCENARIO_RUN_H

#include "records.h"
#include "scenario.h"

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

/* How long the QPs that were hit take to carry traffic again. */
struct recovery {
	struct qp_view *last;
	struct wound *wounds;		/* one for each QP of @last */
	size_t open_wounds;
	u64 last_fault;
	u64 worst;
	bool any_fault;
	bool unmeasured;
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
	bool has_copies;	/* see arming_keep_counting() */
	struct played_rule rules[SCENARIO_ITEMS_MAX];
	bool disarmed;			/* as a listing confirmed */

	u64 started;			/* by the wall clock; 0 until then */
	u64 faults_ended;
	u64 ended;
	u64 command_ended;
	int status;			/* the command's; negative until it has ended */
	int signal;			/* that interrupted the run */
	u64 interrupted;
	struct qp_list before;
	struct recovery recovery;
};

/* Some QPs, by rising ID, with the strings of a list of them all. */
struct qp_view {
	struct qp_list chosen;
	struct qp_list all;
};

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
void arming_begin(struct scenario_run *run, u64 lead);
void arming_keep_counting(struct scenario_run *run);
void arming_stop_counting(struct scenario_run *run);
void arming_remove(struct scenario_run *run, size_t index);
void arming_end(struct scenario_run *run);

/* view.c */
struct qp_list qps_of_rule(const struct rf_rule *rule);
struct qp_view *view_fetch(const struct scenario_run *run, const char *filter);
void view_free(struct qp_view *view);
struct qp_record view_totals(const struct qp_view *view, const struct qp_list *before);
bool qp_has_failed(const struct qp_record *qp);

/* recovery.c */
u64 recovery_allowed(const struct scenario *scenario, bool *expected);
void recovery_sample(struct scenario_run *run, u64 now);
void recovery_declare(struct scenario_run *run, u64 now);
void recovery_free(struct recovery *recovery);

/* start_time.c */
u64 parse_start_time(const char *text);

/* play.c */
void scenario_play(struct scenario_run *run);

/* judge.c */
json_object *scenario_judge(const struct scenario_run *run, const struct qp_view *view);

/* describe.c */
void scenario_describe(const struct scenario_run *run);

/* record.c */
json_object *parameters_json(const struct scenario *scenario);
json_object *report_unfinished(const struct scenario_run *run);
json_object *report_finished(const struct scenario_run *run);

/* dry_run.c */
int scenario_dry_run(struct scenario_run *run);

#endif
