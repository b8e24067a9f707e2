/* SPDX-License-Identifier: GPL-2.0 */
/* Triggers decide which of a rule's matches fire. */
#ifndef RF_CORE_RULE_TRIGGER_H
#define RF_CORE_RULE_TRIGGER_H

#include "syntax.h"

/* A rule prints its triggers in this order. */
enum rf_trigger {
	RF_TRIG_AFTER,
	RF_TRIG_EVERY,
	RF_TRIG_NTH,
	RF_TRIG_PROB,
	RF_TRIG_GEMODEL,
	RF_TRIG_BURST,
	RF_TRIG_TIMES,
	RF_TRIG_START,
	RF_TRIG_FOR,
	RF_TRIG_PERIOD,
	RF_TRIG_DUTY,
	RF_TRIG_SEED,
	RF_TRIG_COUNT
};

/* These choose among the matches. */
#define RF_TRIGGERS_COUNTING (BIT(RF_TRIG_AFTER) | BIT(RF_TRIG_EVERY) | BIT(RF_TRIG_NTH) | \
			      BIT(RF_TRIG_PROB) | BIT(RF_TRIG_GEMODEL))

struct rf_trigger_info {
	const char *name;
	const char *usage;
	const char *help;
	struct rf_syntax syntax;
};

/* The probabilities of the Gilbert-Elliott model are netem's p, r, 1-h and 1-k. */
enum { RF_GE_TO_BAD, RF_GE_TO_GOOD, RF_GE_LOSS_BAD, RF_GE_LOSS_GOOD, RF_GE_COUNT };

struct rf_triggers {
	u32 given;			/* Each enum rf_trigger has a bit. */
	bool times_per_qp;
	u64 value[RF_TRIG_COUNT];	/* A value is 0 unless it is given or implied. */
	u64 period_on;			/* The rule is armed this long in each period. */
	u32 gemodel[RF_GE_COUNT];
	struct rf_word word[RF_TRIG_COUNT];
};

/* All QPs of a rule share this. Its counts change only until "nth" or "times" is used up. */
struct rf_trigger_shared {
	u64 added_at;
	atomic64_t matches;
	atomic64_t firings;
	atomic64_t bursts;		/* This many have begun and not ended. */
};

/* Each QP has this state for each of its rules. The caller serialises its use. */
struct rf_trigger_state {
	u64 matches;
	u64 quiet_until;		/* No match up to this one can fire, or change the rest. */
	u64 firings;
	u32 ordinal;
	u32 burst_left;
	bool bad;			/* The Gilbert-Elliott model is in its bad state. */
};

/* One match can draw these independent random numbers. */
enum rf_draw { RF_DRAW_FIRE, RF_DRAW_TRANSITION, RF_DRAW_ACTION };

static inline bool rf_trigger_given(const struct rf_triggers *triggers, enum rf_trigger which)
{
	return triggers->given & BIT(which);
}

static inline bool rf_trigger_is_random(const struct rf_triggers *triggers)
{
	return triggers->given & (BIT(RF_TRIG_PROB) | BIT(RF_TRIG_GEMODEL));
}

static inline bool rf_trigger_is_timed(const struct rf_triggers *triggers)
{
	return triggers->value[RF_TRIG_START] || triggers->value[RF_TRIG_FOR] ||
	       triggers->value[RF_TRIG_PERIOD];
}

static inline void rf_trigger_default_seed(struct rf_triggers *triggers, u64 seed)
{
	if (!rf_trigger_given(triggers, RF_TRIG_SEED))
		triggers->value[RF_TRIG_SEED] = seed;
	triggers->given |= BIT(RF_TRIG_SEED);
}

/* Return: when the rule's "for" is over, or RF_NEVER. It holds nothing beyond that time. */
static inline u64 rf_trigger_end(const struct rf_triggers *triggers,
				 const struct rf_trigger_shared *shared)
{
	const u64 *value = triggers->value;

	return value[RF_TRIG_FOR] ? shared->added_at + value[RF_TRIG_START] + value[RF_TRIG_FOR] :
				    RF_NEVER;
}

extern const struct rf_trigger_info rf_trigger_info[RF_TRIG_COUNT];

bool rf_trigger_parse(struct rf_scan *scan, struct rf_triggers *triggers, enum rf_trigger which);
bool rf_trigger_finish(struct rf_triggers *triggers, struct rf_error *error);
void rf_trigger_print(struct rf_text *text, const struct rf_triggers *triggers);

u64 rf_trigger_armed_for(const struct rf_triggers *triggers,
			 const struct rf_trigger_shared *shared, u64 now);
u64 rf_trigger_window(const struct rf_triggers *triggers, const struct rf_trigger_shared *shared,
		      u64 now, u64 *next);
bool rf_trigger_expired(const struct rf_triggers *triggers,
			const struct rf_trigger_shared *shared, u64 now);
bool rf_trigger_decide(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
		       struct rf_trigger_state *state);
void rf_trigger_end_burst(const struct rf_triggers *triggers, struct rf_trigger_shared *shared,
			  struct rf_trigger_state *state);
u32 rf_trigger_random(const struct rf_triggers *triggers, const struct rf_trigger_state *state,
		      enum rf_draw draw);

/* Return: true if the next match will do nothing but add one to @state->matches. */
static inline bool rf_trigger_is_quiet(const struct rf_trigger_state *state)
{
	return state->matches < state->quiet_until;
}

/*
 * Counts a match in @shared if it comes before the rule's "nth". The caller then counts it in
 * @state. Return: false, with nothing changed, for any other match or rule.
 */
static inline bool rf_trigger_pass_before_nth(const struct rf_triggers *triggers,
					      struct rf_trigger_shared *shared,
					      const struct rf_trigger_state *state)
{
	s64 matches = atomic64_read(&shared->matches);

	do {
		if (state->burst_left || (u64)matches + 1 >= triggers->value[RF_TRIG_NTH])
			return false;
	} while (!atomic64_try_cmpxchg(&shared->matches, &matches, matches + 1));
	return true;
}

/* Counts one match. The caller has checked that the rule is armed. */
static inline bool rf_trigger_fires(const struct rf_triggers *triggers,
				    struct rf_trigger_shared *shared,
				    struct rf_trigger_state *state)
{
	return ++state->matches > state->quiet_until && rf_trigger_decide(triggers, shared, state);
}

/* Return: @value * @random / 2^32. */
static inline u64 rf_scale(u64 value, u32 random)
{
	return (value >> 32) * random + ((value & U32_MAX) * random >> 32);
}

#endif
