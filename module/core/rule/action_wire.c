// SPDX-License-Identifier: GPL-2.0
/* The arguments of the actions that exist at the wire, and what makes them unsafe. */
#include "core/hold.h"
#include "core/counters.h"
#include "core/packet/switch_port.h"

#define WIRE RDMAFAULT_PLANE_WIRE
#define VERBS RDMAFAULT_PLANE_VERBS
#define REORDER_MAX 65535

/* @hazard is how the rule could deliver wrong data or a false success, or NULL. */
static bool permit(const struct rf_rule *rule, const char *hazard, struct rf_error *error)
{
	return !hazard || rule->unsafe ||
	       rf_fail(error, rule->action_word, "%s; add 'unsafe' to allow that", hazard);
}

bool rf_time_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	return rf_scan_hold_time(scan, &rule->argument);
}

void rf_time_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_time(text, rule->argument);
}

bool rf_delay_finish(struct rf_rule *rule, struct rf_error *error)
{
	if ((u64)rule->option[RF_OPT_JITTER] > rule->argument)
		return rf_fail(error, rule->option_word[RF_OPT_JITTER],
			       "'jitter' is added to the delay or taken from it, so it cannot be the longer");
	return true;
}

/* Uniform within the jitter, and the same for the same seed. */
u64 rf_rule_delay(const struct rf_rule *rule, const struct rf_trigger_state *state)
{
	u32 random = rf_trigger_random(&rule->triggers, state, RF_DRAW_ACTION);
	u64 jitter = rule->option[RF_OPT_JITTER];

	return rule->argument - jitter + rf_scale(2 * jitter, random);
}

bool rf_rnr_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *opcode = rf_selection_find(&rule->selection, RF_SEL_OPCODE, false);
	bool takes_receive = !opcode || opcode->symbols;
	u32 i;

	for (i = 0; i < 256 && !takes_receive; i++)
		takes_receive = rf_opcode_needs_recv(i) &&
				rf_clause_lists(&rule->selection, opcode, i);
	if (takes_receive && rf_selection_symbols(&rule->selection, RF_SEL_PART, RF_PKT_PARTS) &
			     (RF_PKT_FIRST | RF_PKT_LAST))
		return true;
	return rf_fail(error, rule->action_word,
		       "'rnr' answers packets that take a receive: the first of a SEND, the last of a WRITE with immediate; the rule selects neither");
}

static bool selects_resends(const struct rf_selection *selection)
{
	const struct rf_clause *round = rf_selection_find(selection, RF_SEL_ROUND, false);
	u32 i;

	if (!round) {
		round = rf_selection_find(selection, RF_SEL_ROUND, true);
		return round && rf_clause_lists(selection, round, 1);
	}
	for (i = 0; i < round->count; i++)
		if (selection->values[round->first + i].range.high > 1)
			return true;
	return false;
}

/*
 * A first transmission that is moved ahead can only be out of sequence. Any
 * other packet may land on a PSN that its receiver expects, and pass for it.
 */
bool rf_corrupt_psn_finish(struct rf_rule *rule, struct rf_error *error)
{
	const struct rf_clause *opcode = rf_selection_find(&rule->selection, RF_SEL_OPCODE, false);
	const char *hazard = NULL;

	if (selects_resends(&rule->selection)) {
		rule->needs = 0;
		hazard = "a resent packet may be taken for another, and deliver wrong data";
		rule->form[VERBS].types = 0;
	}
	if (opcode && rule->kinds & RF_KINDS_RESPONSE) {
		hazard = "a response with another PSN may report success for data that never arrived";
		rule->form[WIRE].kinds |= RF_KINDS_RESPONSE;
	}
	if (rule->option[RF_OPT_BY] < 0)
		hazard = "a request moved back is acknowledged without being executed";
	return permit(rule, hazard, error);
}

bool rf_corrupt_payload_finish(struct rf_rule *rule, struct rf_error *error)
{
	rule->form[WIRE].kinds &= RF_KIND(SEND) | RF_KIND(WRITE) | RF_KIND(READ_RESP) | RF_KINDS_CM;
	return permit(rule, rf_option_given(rule, RF_OPT_KEEP_ICRC) ?
		      "with a valid ICRC the receiver accepts the wrong data" : NULL, error);
}

bool rf_reorder_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	return rf_scan_value(scan, "a number of packets") &&
	       rf_scan_number(scan, 1, REORDER_MAX, &rule->argument);
}

void rf_reorder_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_word(text, "%llu", rule->argument);
}

/* For ghost, reorder and duplicate. What is hazardous is left alone unless the rule names it. */
bool rf_reorder_finish(struct rf_rule *rule, struct rf_error *error)
{
	const u32 acknowledgements = RF_KIND(ACK) | RF_KINDS_NAK;
	const char *hazard = NULL;

	if (rf_selection_symbols(&rule->selection, RF_SEL_TYPE, 0) & RF_TYPE(UC))
		hazard = "a UC receiver executes a late or repeated packet, over newer data";
	else
		rule->form[WIRE].types &= ~RF_TYPE(UC);

	/* A copy follows its original at once, so no READ's response comes between them. */
	if (rule->action == RF_ACT_DUPLICATE)
		return permit(rule, hazard, error);
	if (rf_selection_find(&rule->selection, RF_SEL_OPCODE, false) &&
	    rule->kinds & acknowledgements)
		hazard = "a late ACK or NAK in the middle of a READ makes rxe report success for data that never arrived";
	else
		rule->form[WIRE].kinds &= ~acknowledgements;
	return permit(rule, hazard, error);
}

/* By enum rdmafault_nak. An RNR NAK has an action of its own. */
static struct rf_names nak_names(void)
{
	return (struct rf_names){ rf_nak_names, sizeof(*rf_nak_names), RDMAFAULT_NAK_RNR };
}

bool rf_nak_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	u32 code;

	if (!rf_scan_value(scan, "a kind: sequence, invalid, access or operation") ||
	    !rf_scan_symbol(scan, nak_names(), &code))
		return false;
	rule->argument = code;
	return true;
}

void rf_nak_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_word(text, "%s", rf_name(nak_names(), rule->argument));
}

/* A pause comes once, or once in each period, unless a trigger says how often. */
bool rf_pause_finish(struct rf_rule *rule, struct rf_error *error)
{
	const u32 repeating = BIT(RF_TRIG_EVERY) | BIT(RF_TRIG_PROB) | BIT(RF_TRIG_GEMODEL) |
			      BIT(RF_TRIG_TIMES) | BIT(RF_TRIG_PERIOD);
	struct rf_triggers *triggers = &rule->triggers;

	if (!rule->argument)
		return rf_fail(error, rule->action_word, "a pause must be longer than zero");
	if (rf_trigger_given(triggers, RF_TRIG_BURST))
		return rf_fail(error, triggers->word[RF_TRIG_BURST],
			       "'burst' cannot go with 'pause', which takes every packet while it lasts");
	if (rf_trigger_given(triggers, RF_TRIG_PERIOD) &&
	    triggers->value[RF_TRIG_PERIOD] < rule->argument)
		return rf_fail(error, triggers->word[RF_TRIG_PERIOD],
			       "the pause comes once in each 'period', so it cannot be the longer");
	if (!(triggers->given & repeating))
		triggers->value[RF_TRIG_TIMES] = 1;
	if (!rf_trigger_given(triggers, RF_TRIG_DUTY))
		triggers->period_on = triggers->value[RF_TRIG_PERIOD];
	return true;
}

bool rf_rate_parse(struct rf_scan *scan, struct rf_rule *rule)
{
	return rf_scan_value(scan, "a rate, such as 100mbit") &&
	       rf_scan_rate(scan, &rule->argument);
}

void rf_rate_print(struct rf_text *text, const struct rf_rule *rule)
{
	rf_text_rate(text, rule->argument);
}

bool rf_rate_finish(struct rf_rule *rule, struct rf_error *error)
{
	if (!rf_option_given(rule, RF_OPT_BUFFER))
		return rf_fail(error, rule->action_word,
			       "'rate' needs a buffer, such as: rate 100mbit buffer 64kb");
	if (rf_option_given(rule, RF_OPT_MARK) && !rf_option_given(rule, RF_OPT_ECN))
		return rf_fail(error, rule->option_word[RF_OPT_MARK],
			       "'mark' needs a fill level, such as: ecn 20%% mark 50%%");
	if (rf_switch_port_time(rule, rule->option[RF_OPT_BUFFER]) > RF_HOLD_MAX_NS)
		return rf_fail(error, rule->option_word[RF_OPT_BUFFER],
			       "at this rate the buffer takes more than 1m to drain, and nothing is held that long");
	return true;
}
