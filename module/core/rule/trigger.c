// SPDX-License-Identifier: GPL-2.0
#include "trigger.h"

#define YEAR_NS (365ULL * 24 * 3600 * NSEC_PER_SEC)
#define COUNT_MAX (U64_MAX / 2)

const struct rf_trigger_info rf_trigger_info[] = {
	[RF_TRIG_AFTER] = { "after", "N", "skip the first N matches of each QP",
			    RF_NUMBER(0, COUNT_MAX) },
	[RF_TRIG_EVERY] = { "every", "N", "fire on every Nth match of each QP",
			    RF_NUMBER(1, COUNT_MAX) },
	[RF_TRIG_NTH] = { "nth", "N", "fire only on the Nth match of the whole rule",
			  RF_NUMBER(1, COUNT_MAX) },
	[RF_TRIG_PROB] = { "prob", "P%", "fire on each match with this probability",
			   { RF_SYNTAX_PERCENT } },
	[RF_TRIG_GEMODEL] = { "gemodel", "P R [1-H [1-K]]",
			      "fire by netem's Gilbert-Elliott loss model, in percent" },
	[RF_TRIG_BURST] = { "burst", "N", "extend each firing to N matches in a row",
			    RF_NUMBER(1, U32_MAX) },
	[RF_TRIG_TIMES] = { "times", "N [per qp]", "stop after N firings",
			    RF_NUMBER(1, COUNT_MAX) },
	[RF_TRIG_START] = { "start", "TIME", "start this long after the rule is added",
			    RF_TIME(0, YEAR_NS) },
	[RF_TRIG_FOR] = { "for", "TIME", "end this long after the start", RF_TIME(1, YEAR_NS) },
	[RF_TRIG_PERIOD] = { "period", "TIME", "be armed only in the first part of each period",
			     RF_TIME(1, YEAR_NS) },
	[RF_TRIG_DUTY] = { "duty", "P%", "the length of that part; the default is 50%",
			   { RF_SYNTAX_PERCENT, .min = 1 } },
	[RF_TRIG_SEED] = { "seed", "N", "repeat the random decisions of an earlier run",
			   RF_NUMBER(0, U64_MAX - 1) },
};

static bool parse_gemodel(struct rf_scan *scan, u32 *model)
{
	int i;

	model[RF_GE_LOSS_BAD] = RF_CERTAIN;
	for (i = 0; i < RF_GE_COUNT && (i < RF_GE_LOSS_BAD || rf_scan_digit_follows(scan)); i++)
		if (!rf_scan_value(scan, "two to four percentages: P R [1-H [1-K]]") ||
		    !rf_scan_percent(scan, true, &model[i]))
			return false;
	return true;
}

/* Reads the value that follows the keyword just read. */
bool rf_trigger_parse(struct rf_scan *scan, struct rf_triggers *triggers, enum rf_trigger which)
{
	if (rf_trigger_given(triggers, which))
		return rf_scan_fail(scan, "is given twice");
	triggers->given |= BIT(which);
	triggers->word[which] = scan->word;

	if (which == RF_TRIG_GEMODEL)
		return parse_gemodel(scan, triggers->gemodel);
	if (!rf_syntax_parse(scan, &rf_trigger_info[which].syntax, &triggers->value[which]))
		return false;
	if (which == RF_TRIG_TIMES && rf_scan_accept(scan, "per")) {
		if (!rf_scan_accept(scan, "qp"))
			return rf_scan_fail(scan, "must be followed by 'qp'");
		triggers->times_per_qp = true;
	}
	return true;
}

bool rf_trigger_finish(struct rf_triggers *triggers, struct rf_error *error)
{
	u64 duty = triggers->value[RF_TRIG_DUTY] ?: RF_CERTAIN / 2;
	u32 counting = triggers->given & RF_TRIGGERS_COUNTING & ~BIT(RF_TRIG_NTH);
	u64 whole, rest;

	if (counting && rf_trigger_given(triggers, RF_TRIG_NTH))
		return rf_fail(error, triggers->word[ffs(counting) - 1],
			       "'%s' cannot be used with 'nth', which already chooses one match",
			       rf_trigger_info[ffs(counting) - 1].name);
	if (rf_trigger_given(triggers, RF_TRIG_PROB) && rf_trigger_given(triggers, RF_TRIG_GEMODEL))
		return rf_fail(error, triggers->word[RF_TRIG_GEMODEL],
			       "'gemodel' and 'prob' are two loss models: choose one");
	if (rf_trigger_given(triggers, RF_TRIG_DUTY) && !rf_trigger_given(triggers, RF_TRIG_PERIOD))
		return rf_fail(error, triggers->word[RF_TRIG_DUTY],
			       "'duty' needs a 'period', such as: period 1s duty 10%%");

	whole = div64_u64_rem(triggers->value[RF_TRIG_PERIOD], RF_CERTAIN, &rest);
	triggers->period_on = whole * duty + div64_u64(rest * duty, RF_CERTAIN);
	return true;
}

void rf_trigger_print(struct rf_text *text, const struct rf_triggers *triggers)
{
	int which, i;

	for (which = 0; which < RF_TRIG_COUNT; which++) {
		if (!rf_trigger_given(triggers, which))
			continue;
		rf_text_word(text, "%s", rf_trigger_info[which].name);
		rf_syntax_print(text, &rf_trigger_info[which].syntax, triggers->value[which]);
		for (i = 0; which == RF_TRIG_GEMODEL && i < RF_GE_COUNT; i++)
			rf_text_percent(text, triggers->gemodel[i]);
		if (which == RF_TRIG_TIMES && triggers->times_per_qp)
			rf_text_word(text, "per qp");
	}
}

/* Return: how much longer the rule stays armed; 0 if it is not armed, RF_NEVER if for ever. */
u64 rf_trigger_armed_for(const struct rf_triggers *triggers,
			 const struct rf_trigger_shared *shared, u64 now)
{
	u64 start = shared->added_at + triggers->value[RF_TRIG_START];
	u64 length = triggers->value[RF_TRIG_FOR];
	u64 period = triggers->value[RF_TRIG_PERIOD];
	u64 left = RF_NEVER, phase;

	if (now < start || (length && now - start >= length))
		return 0;
	if (length)
		left = start + length - now;
	if (!period)
		return left;
	div64_u64_rem(now - start, period, &phase);
	return phase < triggers->period_on ? min(left, triggers->period_on - phase) : 0;
}

/*
 * A window is a time during which the rule is armed. @next is lowered to the start of the next.
 * Return: the number of the window that @now is in, from 1; 0 if the rule is not armed.
 */
u64 rf_trigger_window(const struct rf_triggers *triggers, const struct rf_trigger_shared *shared,
		      u64 now, u64 *next)
{
	u64 start = shared->added_at + triggers->value[RF_TRIG_START];
	u64 period = triggers->value[RF_TRIG_PERIOD];
	u64 window = period && now >= start ? div64_u64(now - start, period) + 1 : 1;

	if (now < start)
		*next = min(*next, start);
	else if (period && !rf_trigger_expired(triggers, shared, now))
		*next = min(*next, start + window * period);
	return rf_trigger_armed_for(triggers, shared, now) ? window : 0;
}

/*
 * A rule will never fire again once its "for" is over, or its "nth" or "times" is used up and its
 * bursts have ended. In the second case it may still hold packets or work requests.
 */
bool rf_trigger_expired(const struct rf_triggers *triggers,
			const struct rf_trigger_shared *shared, u64 now)
{
	const u64 *value = triggers->value;

	if (now >= rf_trigger_end(triggers, shared))
		return true;
	if (atomic64_read(&shared->bursts))
		return false;
	return (value[RF_TRIG_NTH] && (u64)atomic64_read(&shared->matches) >= value[RF_TRIG_NTH]) ||
	       (value[RF_TRIG_TIMES] &&
		(u64)atomic64_read(&shared->firings) >= value[RF_TRIG_TIMES]);
}

/* This is the finaliser of SplitMix64. */
static u64 mix(u64 x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

/*
 * The result depends only on the seed, the QP's ordinal and its match count. Users keep seeds to
 * replay failures, so these numbers must never change.
 */
u32 rf_trigger_random(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		      enum rf_draw draw)
{
	const u64 golden = 0x9e3779b97f4a7c15ULL;
	u64 sequence = mix(mix(triggers->value[RF_TRIG_SEED] + golden) +
			   ((u64)state->ordinal << 8 | draw));

	return mix(sequence + state->matches * golden) >> 32;
}

static bool chance(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		   enum rf_draw draw, u32 ppb)
{
	return rf_scale(RF_CERTAIN, rf_trigger_random(triggers, state, draw)) < ppb;
}

/* As in netem, the state before the transition decides whether this packet is lost. */
static bool gemodel_loses(const struct rf_triggers *triggers, struct rf_trigger_state *state)
{
	const u32 *model = triggers->gemodel;
	bool bad = state->bad;

	if (chance(triggers, state, RF_DRAW_TRANSITION, model[bad ? RF_GE_TO_GOOD : RF_GE_TO_BAD]))
		state->bad = !bad;
	return chance(triggers, state, RF_DRAW_FIRE, model[bad ? RF_GE_LOSS_BAD : RF_GE_LOSS_GOOD]);
}

static bool is_chosen(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		      struct rf_trigger_state *state)
{
	const u64 *value = triggers->value;
	u64 rest = 0;

	if (value[RF_TRIG_NTH])
		return (u64)atomic64_inc_return(&shared->matches) == value[RF_TRIG_NTH];
	if (state->matches <= value[RF_TRIG_AFTER])
		return false;
	if (value[RF_TRIG_EVERY])
		div64_u64_rem(state->matches - value[RF_TRIG_AFTER], value[RF_TRIG_EVERY], &rest);
	if (rest)
		return false;
	if (rf_trigger_given(triggers, RF_TRIG_PROB))
		return chance(triggers, state, RF_DRAW_FIRE, value[RF_TRIG_PROB]);
	return !rf_trigger_given(triggers, RF_TRIG_GEMODEL) || gemodel_loses(triggers, state);
}

static bool take_from_budget(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
			     struct rf_trigger_state *state)
{
	u64 times = triggers->value[RF_TRIG_TIMES];

	if (!times)
		return true;
	if (triggers->times_per_qp)
		return ++state->firings <= times;
	/* Read first, so that CPUs stop writing to the shared count once it is used up. */
	return (u64)atomic64_read(&shared->firings) < times &&
	       (u64)atomic64_inc_return(&shared->firings) <= times;
}

/* Only a rule that can be used up must know whether a burst is still running. */
static bool counts_bursts(const struct rf_triggers *triggers)
{
	return triggers->value[RF_TRIG_NTH] ||
	       (triggers->value[RF_TRIG_TIMES] && !triggers->times_per_qp);
}

/* Ends the QP's burst, if it is in one. Call it before the QP's @state is thrown away. */
void rf_trigger_end_burst(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
			  struct rf_trigger_state *state)
{
	if (state->burst_left && counts_bursts(triggers))
		atomic64_dec(&shared->bursts);
	state->burst_left = 0;
}

/* Counts one match. The caller has checked that the rule is armed. */
bool rf_trigger_fires(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		      struct rf_trigger_state *state)
{
	state->matches++;
	if (state->burst_left) {
		if (state->burst_left == 1)
			rf_trigger_end_burst(triggers, shared, state);
		else
			state->burst_left--;
		return true;
	}
	if (!is_chosen(triggers, shared, state) || !take_from_budget(triggers, shared, state))
		return false;
	if (triggers->value[RF_TRIG_BURST] > 1) {
		state->burst_left = triggers->value[RF_TRIG_BURST] - 1;
		if (counts_bursts(triggers))
			atomic64_inc(&shared->bursts);
	}
	return true;
}
