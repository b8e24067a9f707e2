// SPDX-License-Identifier: GPL-2.0
/*
 * The whole timeline is armed in one step, each rule with its own "start" and
 * "for". So it is accepted or refused whole, and keeps its times even if this
 * process is stopped. The lease ends it if this process dies.
 */
#include "lease.h"
#include "run.h"

/* Later than any scenario ends. */
#define DISTANT (2 * SCENARIO_TIME_MAX)

/* Reports are replayed from the scenario's seed and the host's name: this must never change. */
void arming_seed(struct scenario_run *run)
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

/* For a scenario that starts @lead after it is armed. The caller frees it. */
char *arming_rule_text(const struct scenario_run *run, size_t index, u64 lead)
{
	const struct timed_rule *timed = &run->scenario->rules[index];
	struct rf_text text = rf_text_in(checked(malloc(RF_LINE_MAX + 1)), RF_LINE_MAX + 1);
	struct rf_rule rule = timed->rule;
	struct rf_triggers *triggers = &rule.triggers;

	triggers->value[RF_TRIG_START] = lead + timed->begin;
	triggers->value[RF_TRIG_FOR] = timed->end - timed->begin;
	triggers->given |= BIT(RF_TRIG_FOR) | (lead + timed->begin ? BIT(RF_TRIG_START) : 0);
	rf_trigger_default_seed(triggers, run->rules[index].seed);
	rf_rule_print(&text, &rule);
	if (text.len == RF_LINE_MAX)
		die(STATUS_USAGE, "%s:%u: the rule is too long when written out in full",
		    run->source.origin, timed->place.line);
	return text.buf;
}

static void add_rules(struct scenario_run *run, u64 lead, bool rehearsal)
{
	size_t count = run->scenario->rule_count, i;
	char *texts[SCENARIO_ITEMS_MAX] = {};

	for (i = 0; i < count; i++)
		texts[i] = arming_rule_text(run, i, lead);
	run->lease = lease_open(run->command ? LEASE_COMMAND : LEASE_ALONE);
	if (rehearsal)
		lease_make_rehearsal(run->lease);
	lease_add(run->lease, texts, count);
	for (i = 0; i < count; i++)
		free(texts[i]);
}

/* Has refused now what would be refused later, and gives the notes. Nothing can fire. */
void arming_rehearse(struct scenario_run *run)
{
	add_rules(run, DISTANT, true);
	lease_close(run->lease);
}

void arming_begin(struct scenario_run *run, u64 lead)
{
	struct rule_list armed;
	size_t i;

	add_rules(run, run->no_faults ? DISTANT : lead, false);
	armed = lease_fetch(run->lease);
	if (armed.count != run->scenario->rule_count)
		die(STATUS_REFUSED, "the rules were added, and somebody has already deleted one");
	for (i = 0; i < armed.count; i++) {
		run->rules[i].fate = RULE_ARMED;
		run->rules[i].record = armed.rules[i];
	}
	free(armed.rules);
}

/*
 * The library counts a QP's completions only while a rule selects it, and recovery
 * comes after the rules. So each of its rules gets a copy that never starts.
 */
void arming_keep_counting(struct scenario_run *run)
{
	size_t i;

	for (i = 0; i < run->scenario->rule_count; i++) {
		char *text;

		if (!lease_hint(run->lease, run->rules[i].record.id))
			continue;
		text = arming_rule_text(run, i, DISTANT);
		lease_add(run->lease, &text, 1);
		run->has_copies = true;
		free(text);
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

static void take_counts(struct played_rule *played, const struct rule_list *armed)
{
	const struct rule_record *found = find_rule(armed, &played->record);

	played->fate = found ? RULE_ENDED : RULE_TAKEN_AWAY;
	if (!found)
		return;
	played->record.matched = found->matched;
	played->record.fired = found->fired;
}

/* The rule has stopped firing by itself. This releases what it holds. */
void arming_remove(struct scenario_run *run, size_t index)
{
	struct rule_list armed = lease_fetch(run->lease);
	struct played_rule *played = &run->rules[index];

	take_counts(played, &armed);
	if (played->fate == RULE_ENDED)
		lease_delete(run->lease, played->record.id);
	rules_free(&armed);
}

void arming_end(struct scenario_run *run)
{
	struct rule_list list = lease_fetch(run->lease);
	size_t count = run->scenario->rule_count, i;

	for (i = 0; i < count; i++) {
		if (run->rules[i].fate != RULE_ARMED)
			continue;
		take_counts(&run->rules[i], &list);
		if (run->has_copies && run->rules[i].fate == RULE_ENDED)
			lease_delete(run->lease, run->rules[i].record.id);
	}
	rules_free(&list);
	if (!run->has_copies)
		lease_close(run->lease);

	list = rules_fetch(1, U32_MAX);
	for (i = 0; i < count && !find_rule(&list, &run->rules[i].record); i++)
		;
	run->disarmed = i == count;
	rules_free(&list);
}

void arming_stop_counting(struct scenario_run *run)
{
	if (run->has_copies)
		lease_close(run->lease);
}
