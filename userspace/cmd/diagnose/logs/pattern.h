/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A pattern is literal text with fields, such as "with error {code}, opcode". Case does not
 * matter, and a space matches any number of spaces. pattern.c lists the fields.
 */
#ifndef RF_CMD_DIAGNOSE_PATTERN_H
#define RF_CMD_DIAGNOSE_PATTERN_H

#include "log_set.h"

/* In a compiled pattern, a byte from this value on is a field. */
#define FIRST_FIELD 0x80

/* This is what one line says, with its prefix. */
struct log_message {
	struct record record;
	struct name *writer;	/* The prefix names this host. */
	struct name *writer_address;
	struct name *gid;	/* It may be of either end. */
	struct name *controller, *host_nqn;
	int pid, rank;
	s64 uptime;		/* It is -1 if it is not known. */
};

struct word {
	const char *text;
	int value;
};

/* Each list ends with an empty entry. A word may come before a shorter one that it starts with. */
extern const struct word status_words[], event_words[], cm_event_words[], verb_words[],
			 errno_words[];

/* Return: the first spelling of @value, or NULL. */
const char *word_text(const struct word *words, int value);

/* The caller never frees the result, which is what the other functions take as a pattern. */
const u8 *pattern_compile(const char *text);
/* Return: the end of the match that starts at @text, or NULL. Only a match changes @message. */
const char *pattern_match(struct log_set *set, const u8 *pattern, const char *text, const char *end,
			  struct log_message *message);

/* Return: the end of the time at @text, or NULL. @text must lie in a string that ends in NUL. */
const char *stamp_parse(const char *text, struct stamp *stamp);
void prefix_parse(struct log_set *set, const char *text, const char *end,
		  struct log_message *message);

static inline u8 fold(u8 c)
{
	return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

static inline bool is_digit(u8 c)
{
	return c >= '0' && c <= '9';
}

static inline bool is_letter(u8 c)
{
	return fold(c) >= 'a' && fold(c) <= 'z';
}

static inline bool is_name_char(u8 c)
{
	return is_letter(c) || is_digit(c) || c == '-' || c == '_' || c == '.';
}

#endif
