/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the scenario parser share. Whatever returns false has set the error. */
#ifndef RF_CMD_SCENARIO_READER_H
#define RF_CMD_SCENARIO_READER_H

#include "scenario.h"

struct reader {
	struct scenario *scenario;
	const struct scenario_inputs *inputs;
	struct scenario_error *error;
	struct place place;			/* of the line being read */
	struct rf_scan scan;			/* of @line; then of @expanded */
	char line[RF_LINE_MAX];			/* with plain spaces, in the same columns */
	char expanded[RF_LINE_MAX];		/* with the parameters' values, and no comment */
	struct rf_word origin[RF_LINE_MAX];	/* where each byte of that is from */
	u64 time;				/* of the statement */
	bool has_format;
};

/* words.c */
bool reader_expand(struct reader *reader);
struct place reader_place(const struct reader *reader, struct rf_word word);
__printf(3, 4) bool reader_fail_at(struct reader *reader, struct place place,
				   const char *format, ...);
bool reader_take_name(struct reader *reader, char name[SCENARIO_NAME_MAX]);
struct rf_word reader_take_rest(struct reader *reader);
bool reader_has_room(struct reader *reader, size_t count);
bool reader_aim(struct reader *reader, struct rf_word own, const struct rf_selection *selection,
		char aimed[RF_LINE_MAX]);
bool reader_fail_aimed(struct reader *reader, struct rf_word own, const char *aimed);
bool parse_parameter(struct reader *reader);
bool check_settings(struct reader *reader);

/* timeline.c */
bool parse_at(struct reader *reader);
bool parse_add(struct reader *reader);
bool parse_remove(struct reader *reader);
bool finish_timeline(struct reader *reader);

/* expectation.c */
bool parse_expectation(struct reader *reader);
bool finish_expectations(struct reader *reader);

#endif
