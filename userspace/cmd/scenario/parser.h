/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of the scenario parser share this state. A function that fails sets the error. */
#ifndef RF_CMD_SCENARIO_PARSER_H
#define RF_CMD_SCENARIO_PARSER_H

#include "scenario.h"

struct parser {
	struct scenario *scenario;
	const struct scenario_inputs *inputs;
	struct scenario_error *error;
	struct location location;		/* This is the current line. */
	struct rf_scan scan;			/* It reads @line, and later @expanded. */
	char line[RF_LINE_MAX];			/* No-break spaces are replaced, in place. */
	char expanded[RF_LINE_MAX];		/* Parameters are substituted, comments cut. */
	struct rf_word origin[RF_LINE_MAX];	/* This maps each byte of @expanded to @line. */
	u64 time;				/* This is the statement's "at" time. */
	enum section section;			/* The current line is in this section. */
	bool has_format;
};

/* parse_common.c */
struct location parser_locate(const struct parser *parser, struct rf_word word);
__printf(3, 4) bool parser_fail_at(struct parser *parser, struct location location,
				   const char *format, ...);
bool parser_read_name(struct parser *parser, char name[SCENARIO_NAME_MAX]);
struct rf_word parser_read_rest(struct parser *parser);
bool parser_check_room(struct parser *parser, size_t count);
bool parser_add_selectors(struct parser *parser, struct rf_word own, struct rf_rule *rule,
			  char combined[RF_LINE_MAX]);

/* parse_param.c */
bool parser_expand(struct parser *parser);
bool parse_parameter(struct parser *parser);
bool finish_parameters(struct parser *parser);

/* parse_timeline.c */
const struct timed_rule *scenario_find_rule(const struct scenario *scenario, const char *name);
bool parse_at(struct parser *parser);
bool parse_add(struct parser *parser);
bool parse_remove(struct parser *parser);
bool finish_timeline(struct parser *parser);

/* parse_expect.c */
bool parse_expectation(struct parser *parser);
bool finish_expectations(struct parser *parser);

#endif
