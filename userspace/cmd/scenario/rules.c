// SPDX-License-Identifier: GPL-2.0
/*
 * This file arms and disarms a run's rules. All of them are armed in one step, each with
 * its own "start" and "for". The timeline is therefore accepted or refused as a whole, and
 * keeps its times even if this process is suspended. If this process dies, the lease ends
 * the rules. With "start on traffic", the rules are validated first and armed later.
 */
#include "run.h"

/* A rule that starts after this time never fires, because no scenario lasts so long. */
#define NEVER (2 * SCENARIO_TIME_MAX)

/* A run is replayed from its report's seed and host name, so this formula must never change. */
void run_rules_seed(struct scenario_run *run)
{
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct rf_triggers *triggers = &run->scenario->rules[i].rule.triggers;
		const char *key = temp_format("%llu %s %zu", run->seed, run->host, i + 1);

		run->rules[i].seed = rf_trigger_given(triggers, RF_TRIG_SEED) ?
				     triggers->value[RF_TRIG_SEED] :
				     crc32(0, (const u8 *)key, strlen(key));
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
		die(STATUS_USAGE, "%s:%u: the rule is too long after its start time, duration and seed are added",
		    run->source.origin, timed->location.line);
	return text.buf;
}

/* Return: the rule's text if the timeline starts @lead after it is armed. The caller frees it. */
char *run_rule_format(const struct scenario_run *run, size_t index, u64 lead)
{
	const struct timed_rule *timed = &run->scenario->rules[index];

	return format_rule(run, index, lead + timed->begin, timed->end - timed->begin);
}

static void open_lease(struct scenario_run *run)
{
	run->lease = run->lease ?: lease_open(run->command ? LEASE_COMMAND : LEASE_ALONE);
}

/* @texts has a text or NULL for each rule. This arms the texts, or adds copies, and frees them. */
static void add_rules(struct scenario_run *run, char **texts, bool as_copies)
{
	struct rule_list known = lease_fetch(run->lease), armed;
	size_t count = 0, next = known.count, i;
	char *wanted[SCENARIO_ITEMS_MAX];

	for (i = 0; i < run->scenario->rule_count; i++)
		if (texts[i])
			wanted[count++] = texts[i];
	(as_copies ? lease_add_quietly : lease_add)(run->lease, wanted, count);
	armed = lease_fetch(run->lease);
	if (armed.count != known.count + count)
		die(STATUS_REFUSED, "another process deleted one of the scenario's rules just after it was added");
	for (i = 0; i < run->scenario->rule_count; i++) {
		struct run_rule *entry = &run->rules[i];

		if (!texts[i])
			continue;
		if (as_copies) {
			entry->copy = armed.rules[next];
			run->has_copies = true;
		} else {
			entry->record = armed.rules[next];
			entry->state = RULE_ARMED;
		}
		armed.rules[next++].text = NULL;
		free(texts[i]);
	}
	rules_free(&known);
	rules_free(&armed);
}

static void close_lease(struct scenario_run *run)
{
	lease_close(run->lease);
	run->lease = NULL;
}

/* This reports now any error or note that arming the rules would give later. No rule fires. */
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

/*
 * With "start on traffic", a "set" at time 0 must be armed early, because it acts when a QP
 * connects, which is before the traffic.
 */
void run_rules_arm_connect(struct scenario_run *run)
{
	char *texts[SCENARIO_ITEMS_MAX] = {};
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct timed_rule *timed = &run->scenario->rules[i];

		if (!timed->is_fault && !timed->begin)
			texts[i] = format_rule(run, i, run->no_faults ? NEVER : 0, NEVER);
	}
	open_lease(run);
	add_rules(run, texts, false);
}

void run_rules_arm(struct scenario_run *run, u64 lead)
{
	char *texts[SCENARIO_ITEMS_MAX] = {};
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		if (run->rules[i].state == RULE_UNARMED)
			texts[i] = run_rule_format(run, i, run->no_faults ? NEVER : lead);
	open_lease(run);
	add_rules(run, texts, false);
}

static bool needs_copy(const struct scenario_run *run, size_t index)
{
	const struct scenario *scenario = run->scenario;

	if (scenario->measure_flags & MEASURE_TIMED || scenario->starts_on_traffic)
		return true;
	return scenario->measure_flags & (MEASURE_SUM | MEASURE_OF_NETDEVS) &&
	       (scenario->rules[index].rule.in_line ||
		lease_hint(run->lease, run->rules[index].record.id));
}

/* The QPs of an expectation's own selectors are timed through a rule that never starts. */
static void add_timing_rules(struct scenario_run *run)
{
	const struct scenario *scenario = run->scenario;
	size_t i;

	for (i = 1; i < scenario->timing_count; i++) {
		const struct expectation *timed =
			&scenario->expectations[scenario->timed_selections[i]];
		char *text;

		text = format_string("%s%s delay 1ms start %llus", timed->filter,
				     rf_selection_names_target(&timed->selection) ? "" : " all",
				     NEVER / NSEC_PER_SEC);
		lease_add_quietly(run->lease, &text, 1);
		free(text);
	}
}

/*
 * Only while a rule exists are its QPs timed, counted by the library, or tapped in line. But
 * expectations cover the whole run, so such a rule gets a copy that never starts and that stays
 * until the run ends.
 */
void run_rules_add_copies(struct scenario_run *run)
{
	char *texts[SCENARIO_ITEMS_MAX] = {};
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++)
		if (needs_copy(run, i))
			texts[i] = run_rule_format(run, i, NEVER);
	add_rules(run, texts, true);
	add_timing_rules(run);
}

/* The text is compared too, because the library and the module may use the same ID. */
static const struct rule_record *find_rule(const struct rule_list *list,
					   const struct rule_record *wanted)
{
	array_for_each(rule, list->rules, list->count)
		if (rule->id == wanted->id && !strcmp(rule->text, wanted->text))
			return rule;
	return NULL;
}

/* On hardware, the usual cause of a rule that did nothing is a QP out of the library's reach. */
static void explain_no_match(const struct scenario_run *run, const struct run_rule *entry)
{
	const struct timed_rule *timed = &run->scenario->rules[entry - run->rules];
	bool began = run->origin != U64_MAX && monotonic_ns() > run->origin + timed->begin;
	const char *hint = lease_hint(run->lease, entry->record.id);

	if (hint && began && !entry->record.matched && !run->no_faults && !run->signal)
		warning("warning: the rule on line %u matched nothing: %s", timed->location.line,
			hint);
}

static void save_counts(const struct scenario_run *run, struct run_rule *entry,
			const struct rule_list *armed)
{
	const struct rule_record *found = find_rule(armed, &entry->record);

	entry->state = found ? RULE_ENDED : RULE_DELETED;
	if (!found)
		return;
	entry->record.matched = found->matched;
	entry->record.fired = found->fired;
	explain_no_match(run, entry);
}

/* Return: whether any rule other than a "set" has fired so far. */
bool run_rules_have_fired(struct scenario_run *run)
{
	struct rule_list armed = lease_fetch(run->lease);
	bool faulted = false;
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		const struct run_rule *entry = &run->rules[i];
		const struct rule_record *counts =
			entry->state == RULE_ARMED ? find_rule(&armed, &entry->record) : NULL;

		if (run->scenario->rules[i].is_fault)
			faulted |= (counts ?: &entry->record)->fired > 0;
	}
	rules_free(&armed);
	return faulted;
}

/* The rule's "for" has expired. This saves its counts and deletes it. */
void run_rule_remove(struct scenario_run *run, size_t index)
{
	struct rule_list armed = lease_fetch(run->lease);
	struct run_rule *entry = &run->rules[index];

	save_counts(run, entry, &armed);
	if (entry->state == RULE_ENDED)
		lease_delete(run->lease, entry->record.id);
	rules_free(&armed);
}

void run_rules_disarm(struct scenario_run *run)
{
	struct rule_list list = lease_fetch(run->lease);

	array_for_each(rule, run->rules, run->scenario->rule_count) {
		if (rule->state != RULE_ARMED)
			continue;
		save_counts(run, rule, &list);
		if (run->has_copies && rule->state == RULE_ENDED)
			lease_delete(run->lease, rule->record.id);
	}
	rules_free(&list);
	if (!run->has_copies)
		close_lease(run);

	list = rules_fetch(1, U32_MAX);
	run->disarmed = true;
	array_for_each(rule, run->rules, run->scenario->rule_count)
		if (rule->state != RULE_UNARMED && find_rule(&list, &rule->record))
			run->disarmed = false;
	rules_free(&list);
}

void run_rules_remove_copies(struct scenario_run *run)
{
	struct rule_list list;

	if (!run->lease)
		return;
	list = lease_fetch(run->lease);
	array_for_each(rule, run->rules, run->scenario->rule_count)
		if (rule->copy.text && !find_rule(&list, &rule->copy))
			run->copy_deleted = true;
	rules_free(&list);
	close_lease(run);
}
