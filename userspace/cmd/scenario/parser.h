/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the scenario parser share. Whatever returns false has set the error. */
#ifndef RF_CMD_SCENARIO_PARSER_H
#define RF_CMD_SCENARIO_PARSER_H

#include "scenario.h"

struct parser {
	struct scenario *scenario;
	const struct scenario_inputs *inputs;
	struct scenario_error *error;
	struct location location;			/* of the line being read */
	struct rf_scan scan;			/* of @line; then of @expanded */
	char line[RF_LINE_MAX];			/* with plain spaces, in the same columns */
	char expanded[RF_LINE_MAX];		/* with the parameters' values, and no comment */
	struct rf_word origin[RF_LINE_MAX];	/* where each byte of that is from */
	u64 time;				/* of the statement */
	bool has_format;
};

/* words.c */
bool parser_expand(struct parser *parser);
struct location parser_locate(const struct parser *parser, struct rf_word word);
__printf(3, 4) bool parser_fail_at(struct parser *parser, struct location location,
				   const char *format, ...);
bool parser_read_name(struct parser *parser, char name[SCENARIO_NAME_MAX]);
struct rf_word parser_read_rest(struct parser *parser);
bool parser_check_room(struct parser *parser, size_t count);
bool parser_add_selectors(struct parser *parser, struct rf_word own, const struct rf_selection *selection,
			  char combined[RF_LINE_MAX]);
bool parser_fail_with_selectors(struct parser *parser, struct rf_word own, const char *combined);
bool parse_parameter(struct parser *parser);
bool finish_parameters(struct parser *parser);

/* timeline.c */
bool parse_at(struct parser *parser);
bool parse_add(struct parser *parser);
bool parse_remove(struct parser *parser);
bool finish_timeline(struct parser *parser);

/* expectation.c */
bool parse_expectation(struct parser *parser);
bool finish_expectations(struct parser *parser);

#endif
