// SPDX-License-Identifier: GPL-2.0
#include "trigger.h"

#define YEAR_NS (365ULL * 24 * 3600 * NSEC_PER_SEC)
#define COUNT_MAX (U64_MAX / 2)
/* This bounds the work that one match can cause. */
#define DRAWS_AHEAD_MAX 256
#define GOLDEN_GAMMA 0x9e3779b97f4a7c15ULL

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

static bool is_used_up(const struct rf_triggers *triggers, const struct rf_trigger_shared *shared)
{
	const u64 *value = triggers->value;

	return (value[RF_TRIG_NTH] && (u64)atomic64_read(&shared->matches) >= value[RF_TRIG_NTH]) ||
	       (value[RF_TRIG_TIMES] &&
		(u64)atomic64_read(&shared->firings) >= value[RF_TRIG_TIMES]);
}

/*
 * A rule will never fire again once its "for" is over, or its "nth" or "times" is used up and its
 * bursts have ended. In the second case it may still hold packets or work requests.
 */
bool rf_trigger_expired(const struct rf_triggers *triggers,
			const struct rf_trigger_shared *shared, u64 now)
{
	return now >= rf_trigger_end(triggers, shared) ||
	       (!atomic64_read(&shared->bursts) && is_used_up(triggers, shared));
}

/* This is the finaliser of SplitMix64. */
static u64 mix(u64 x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

/*
 * A random number depends only on the seed, the QP's ordinal and its match count. Users keep seeds
 * to replay failures, so these numbers must never change.
 */
static u64 sequence_of(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		       enum rf_draw draw)
{
	return mix(mix(triggers->value[RF_TRIG_SEED] + GOLDEN_GAMMA) +
		   ((u64)state->ordinal << 8 | draw));
}

static u32 random_at(u64 sequence, u64 match)
{
	return mix(sequence + match * GOLDEN_GAMMA) >> 32;
}

u32 rf_trigger_random(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		      enum rf_draw draw)
{
	return random_at(sequence_of(triggers, state, draw), state->matches);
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

/*
 * Return: the new value of a shared count, or U64_MAX if it had reached @limit. It is read first,
 * so that CPUs stop writing to it once it is used up.
 */
static u64 take_one(atomic64_t *count, u64 limit)
{
	return (u64)atomic64_read(count) < limit ? (u64)atomic64_inc_return(count) : U64_MAX;
}

static bool is_chosen(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		      struct rf_trigger_state *state)
{
	const u64 *value = triggers->value;
	u64 rest = 0;

	if (value[RF_TRIG_NTH])
		return take_one(&shared->matches, value[RF_TRIG_NTH]) == value[RF_TRIG_NTH];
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
	return take_one(&shared->firings, times) <= times;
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

static bool fires(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		  struct rf_trigger_state *state)
{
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

/* Return: the first of @match, @match + @step, ... at which the draw succeeds, or else @last. */
static u64 first_success(u64 sequence, u32 ppb, u64 match, u64 step, u64 last)
{
	while (match != last && rf_scale(RF_CERTAIN, random_at(sequence, match)) >= ppb)
		match += step;
	return match;
}

/* Return: the number of the next match that may fire, or may change the state of a loss model. */
static u64 next_candidate(const struct rf_triggers *triggers, const struct rf_trigger_state *state)
{
	u64 after = triggers->value[RF_TRIG_AFTER], step = triggers->value[RF_TRIG_EVERY] ?: 1;
	u64 first = after + (div64_u64(max(state->matches, after) - after, step) + 1) * step, last;
	u32 ppb = triggers->value[RF_TRIG_PROB];

	if (!rf_trigger_is_random(triggers) || step > U32_MAX)
		return first;
	last = first + DRAWS_AHEAD_MAX * step;
	if (rf_trigger_given(triggers, RF_TRIG_GEMODEL)) {
		ppb = triggers->gemodel[state->bad ? RF_GE_LOSS_BAD : RF_GE_LOSS_GOOD];
		last = first_success(sequence_of(triggers, state, RF_DRAW_TRANSITION),
				     triggers->gemodel[state->bad ? RF_GE_TO_GOOD : RF_GE_TO_BAD],
				     first, step, last);
	}
	return first_success(sequence_of(triggers, state, RF_DRAW_FIRE), ppb, first, step, last);
}

static u64 quiet_until(const struct rf_triggers *triggers, const struct rf_trigger_shared *shared,
		       const struct rf_trigger_state *state)
{
	if (state->burst_left)
		return 0;
	if (is_used_up(triggers, shared) ||
	    (triggers->times_per_qp && state->firings >= triggers->value[RF_TRIG_TIMES]))
		return U64_MAX;
	/* Other QPs bring the Nth match nearer, so it cannot be foreseen. */
	return triggers->value[RF_TRIG_NTH] ? 0 : next_candidate(triggers, state) - 1;
}

/* This is the rest of rf_trigger_fires(), for a match that has been counted and may fire. */
bool rf_trigger_decide(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		       struct rf_trigger_state *state)
{
	bool fired = fires(triggers, shared, state);

	state->quiet_until = quiet_until(triggers, shared, state);
	return fired;
}
