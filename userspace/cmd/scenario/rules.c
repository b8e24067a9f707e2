// SPDX-License-Identifier: GPL-2.0
/*
 * The whole timeline is armed in one step, each rule with its own "start" and
 * "for". So it is accepted or refused whole, and keeps its times even if this
 * process is stopped. The lease ends it if this process dies. A timeline that starts
 * on traffic is rehearsed first, and armed when the traffic is seen.
 */
#include "backend/lease.h"
#include "run.h"

/* Later than any scenario ends. */
#define NEVER (2 * SCENARIO_TIME_MAX)

/* Reports are replayed from the scenario's seed and the host's name: this must never change. */
void run_rules_seed(struct scenario_run *run)
{
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct rf_triggers *triggers = &run->scenario->rules[i].rule.triggers;
		char *key = format_string("%llu %s %zu", run->seed, run->host, i + 1);

		run->rules[i].seed = rf_trigger_given(triggers, RF_TRIG_SEED) ?
				     triggers->value[RF_TRIG_SEED] :
				     crc32(0, (const u8 *)key, strlen(key));
		free(key);
	}
}

static char *format_rule(const struct scenario_run *run, size_t index, u64 start, u64 length)
{
	const struct timed_rule *timed = &run->scenario->rules[index];
	struct rf_text text = rf_text_in(checked(malloc(RF_LINE_MAX + 1)), RF_LINE_MAX + 1);
	struct rf_rule rule = timed->rule;
	struct rf_triggers *triggers = &rule.triggers;

	triggers->value[RF_TRIG_START] = start;
	triggers->value[RF_TRIG_FOR] = length;
	triggers->given |= BIT(RF_TRIG_FOR) | (start ? BIT(RF_TRIG_START) : 0);
	rf_trigger_default_seed(triggers, run->rules[index].seed);
	rf_rule_print(&text, &rule);
	if (text.len == RF_LINE_MAX)
		die(STATUS_USAGE, "%s:%u: the rule is too long when written out in full",
		    run->source.origin, timed->location.line);
	return text.buf;
}

/* For a scenario that starts @lead after it is armed. The caller frees it. */
char *run_rule_format(const struct scenario_run *run, size_t index, u64 lead)
{
	const struct timed_rule *timed = &run->scenario->rules[index];

	return format_rule(run, index, lead + timed->begin, timed->end - timed->begin);
}

/* Adds those of @texts that are not NULL, and frees them. @records gets each at its index. */
static void add_rules(struct scenario_run *run, char **texts, struct rule_record *records,
		      bool dormant)
{
	struct rule_list known = lease_fetch(run->lease), armed;
	size_t count = 0, next = known.count, i;
	char *wanted[SCENARIO_ITEMS_MAX];

	for (i = 0; i < run->scenario->rule_count; i++)
		if (texts[i])
			wanted[count++] = texts[i];
	(dormant ? lease_add_dormant : lease_add)(run->lease, wanted, count);
	armed = lease_fetch(run->lease);
	if (armed.count != known.count + count)
		die(STATUS_REFUSED, "the rules were added, and somebody has already deleted one");
	for (i = 0; i < run->scenario->rule_count; i++) {
		if (!texts[i])
			continue;
		records[i] = armed.rules[next];
		armed.rules[next++].text = NULL;
		free(texts[i]);
	}
	rules_free(&known);
	rules_free(&armed);
}

static void arm(struct scenario_run *run, char **texts)
{
	struct rule_record records[SCENARIO_ITEMS_MAX] = {};
	size_t i;

	add_rules(run, texts, records, false);
	for (i = 0; i < run->scenario->rule_count; i++) {
		if (!records[i].text)
			continue;
		run->rules[i].state = RULE_ARMED;
		run->rules[i].record = records[i];
	}
}

static void open_lease(struct scenario_run *run)
{
	run->lease = run->lease ?: lease_open(run->command ? LEASE_COMMAND : LEASE_ALONE);
}

static void close_lease(struct scenario_run *run)
{
	lease_close(run->lease);
	run->lease = NULL;
}

/* Has refused now what would be refused later, and gives the notes. Nothing can fire. */
void run_rules_validate(struct scenario_run *run)
{
	size_t count = run->scenario->rule_count, i;
	char *texts[SCENARIO_ITEMS_MAX] = {};

	for (i = 0; i < count; i++)
		texts[i] = run_rule_format(run, i, NEVER);
	open_lease(run);
	lease_make_rehearsal(run->lease);
	lease_add(run->lease, texts, count);
	close_lease(run);
	for (i = 0; i < count; i++)
		free(texts[i]);
}

/* For a timeline that starts on traffic. A "set" at its start is for the connect before that. */
void run_rules_arm_connect(struct scenario_run *run)
{
	char *texts[SCENARIO_ITEMS_MAX] = {};
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct timed_rule *timed = &run->scenario->rules[i];

		if (timed->rule.action == RF_ACT_SET && !timed->begin)
			texts[i] = format_rule(run, i, run->no_faults ? NEVER : 0, NEVER);
	}
	open_lease(run);
	arm(run, texts);
}

void run_rules_arm(struct scenario_run *run, u64 lead)
{
	char *texts[SCENARIO_ITEMS_MAX] = {};
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		if (run->rules[i].state == RULE_UNARMED)
			texts[i] = run_rule_format(run, i, run->no_faults ? NEVER : lead);
	open_lease(run);
	arm(run, texts);
}

static bool needs_copy(const struct scenario_run *run, size_t index)
{
	const struct scenario *scenario = run->scenario;

	if (scenario_is_timed(scenario) || scenario->starts_on_traffic)
		return true;
	return (scenario_expects(scenario, MEASURE_COUNTERS) ||
		scenario_expects(scenario, MEASURE_FAILED_QPS) ||
		scenario_expects(scenario, MEASURE_NEW_QPS)) &&
	       (scenario->rules[index].rule.in_line ||
		lease_hint(run->lease, run->rules[index].record.id));
}

/*
 * A QP is timed, the library counts, and a netdev is watched in line only while a rule
 * asks for it. The expectations are about the whole run, so those rules get a copy
 * that never starts.
 */
void run_rules_add_copies(struct scenario_run *run)
{
	struct rule_record records[SCENARIO_ITEMS_MAX] = {};
	char *texts[SCENARIO_ITEMS_MAX] = {};
	struct rule_list *copies = &run->copies;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		if (needs_copy(run, i))
			texts[i] = run_rule_format(run, i, NEVER);
	add_rules(run, texts, records, true);
	for (i = 0; i < run->scenario->rule_count; i++) {
		if (!records[i].text)
			continue;
		copies->rules = grown(copies->rules, copies->count, sizeof(*records));
		copies->rules[copies->count++] = records[i];
	}
}

/* The text tells it from another's rule: the library's IDs may be the module's too. */
static const struct rule_record *find_rule(const struct rule_list *list,
					   const struct rule_record *wanted)
{
	size_t i;

	for (i = 0; i < list->count; i++)
		if (list->rules[i].id == wanted->id && !strcmp(list->rules[i].text, wanted->text))
			return &list->rules[i];
	return NULL;
}

static void save_counts(struct run_rule *entry, const struct rule_list *armed)
{
	const struct rule_record *found = find_rule(armed, &entry->record);

	entry->state = found ? RULE_ENDED : RULE_DELETED;
	if (!found)
		return;
	entry->record.matched = found->matched;
	entry->record.fired = found->fired;
}

/* Whether any rule but a "set" has fired so far. */
bool run_rules_have_fired(struct scenario_run *run)
{
	struct rule_list armed = lease_fetch(run->lease);
	bool faulted = false;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct run_rule *entry = &run->rules[i];
		const struct rule_record *counts =
			entry->state == RULE_ARMED ? find_rule(&armed, &entry->record) : NULL;

		if (run->scenario->rules[i].rule.action != RF_ACT_SET)
			faulted |= (counts ?: &entry->record)->fired > 0;
	}
	rules_free(&armed);
	return faulted;
}

/* The rule has stopped firing by itself. */
void run_rule_remove(struct scenario_run *run, size_t index)
{
	struct rule_list armed = lease_fetch(run->lease);
	struct run_rule *entry = &run->rules[index];

	save_counts(entry, &armed);
	if (entry->state == RULE_ENDED)
		lease_delete(run->lease, entry->record.id);
	rules_free(&armed);
}

void run_rules_disarm(struct scenario_run *run)
{
	struct rule_list list = lease_fetch(run->lease);
	size_t count = run->scenario->rule_count, i;

	for (i = 0; i < count; i++) {
		if (run->rules[i].state != RULE_ARMED)
			continue;
		save_counts(&run->rules[i], &list);
		if (run->copies.count && run->rules[i].state == RULE_ENDED)
			lease_delete(run->lease, run->rules[i].record.id);
	}
	rules_free(&list);
	if (!run->copies.count)
		close_lease(run);

	list = rules_fetch(1, U32_MAX);
	for (i = 0; i < count && (run->rules[i].state == RULE_UNARMED ||
				  !find_rule(&list, &run->rules[i].record)); i++)
		;
	run->disarmed = i == count;
	rules_free(&list);
}

void run_rules_remove_copies(struct scenario_run *run)
{
	struct rule_list list;
	size_t i;

	if (!run->lease)
		return;
	list = lease_fetch(run->lease);
	for (i = 0; i < run->copies.count; i++)
		run->copy_deleted |= !find_rule(&list, &run->copies.rules[i]);
	rules_free(&list);
	rules_free(&run->copies);
	close_lease(run);
}
