// SPDX-License-Identifier: GPL-2.0
/*
 * This file finds the formats' messages in a line, wherever they start and however many are glued
 * together. Nearly all lines have none. So it looks up four bytes at every second position, in an
 * index that has the first and the second four bytes of each format.
 */
#include <assert.h>

#include "formats.h"

#define GRAM_LEN 4
#define STRIDE (ANCHOR_LEN - GRAM_LEN + 1)
#define INDEX_BITS 14
/* A prefix and its message are no further apart, so a long line costs no more for each byte. */
#define PREFIX_MAX 512
#define TAIL_MAX 512
/* The first lines of a text show whether it is a log. */
#define SAMPLED_LINES 200

struct compiled {
	const struct format *format;
	const u8 *text, *before, *after[AFTER_MAX];
};

static struct anchor {
	u32 gram;
	int offset;
	const struct compiled *compiled;
	u16 next;
} *anchors;
/* These and @next are indexes into the anchors, where 0 is the end of a chain. */
static u16 first_anchors[1 << INDEX_BITS];

/* Setting this bit folds the case of letters. Other bytes may collide, which only costs time. */
static u32 gram_at(const void *text)
{
	u32 gram;

	memcpy(&gram, text, sizeof(gram));
	return gram | 0x20202020;
}

static u16 *chain_of(u32 gram)
{
	return &first_anchors[gram * 0x9e3779b1U >> (32 - INDEX_BITS)];
}

static const u8 *compile_optional(const char *text)
{
	return text ? pattern_compile(text) : NULL;
}

/* Each anchor goes to the front of its chain, so the formats are added from the last on. */
static void build_index(void)
{
	struct compiled *all = checked(calloc(format_count, sizeof(*all)));
	size_t i = format_count;
	u16 count = 0;
	int n;

	anchors = checked(calloc(STRIDE * format_count + 1, sizeof(*anchors)));
	while (i--) {
		assert(strcspn(formats[i].text, "{") >= ANCHOR_LEN);
		all[i] = (struct compiled){ &formats[i], pattern_compile(formats[i].text),
					    compile_optional(formats[i].before) };
		for (n = 0; n < AFTER_MAX; n++)
			all[i].after[n] = compile_optional(formats[i].after[n]);
		for (n = 0; n < STRIDE; n++) {
			u32 gram = gram_at(all[i].text + n);

			anchors[++count] = (struct anchor){ gram, n, &all[i], *chain_of(gram) };
			*chain_of(gram) = count;
		}
	}
}

struct match {
	const struct compiled *compiled;
	const char *start, *end;
	struct log_message message;
};

static void message_init(struct log_message *message, const struct format *format)
{
	*message = (struct log_message){
		.record = {
			.key = { format->program, .kind = format->kind, .code = format->code,
				 .vendor_err = NO_CODE, .error = NO_CODE, .nvme_status = NO_CODE,
				 .flags = format->flags & (FORMAT_OPENS - 1) },
			.qpn = NO_CODE, .peer_qpn = NO_CODE, .completed = NO_CODE,
		},
		.pid = NO_CODE, .rank = NO_CODE, .uptime = -1,
	};
	if (format->role == ROLE_DETAIL)
		message->record.key.code = NO_CODE;
}

/* Most time is spent here. Return: the first place that has a chain, or one from @last on. */
static const char *skip_to_chain(const char *at, const char *last)
{
	while (last - at > 3 * STRIDE &&
	       !(*chain_of(gram_at(at)) | *chain_of(gram_at(at + STRIDE)) |
		 *chain_of(gram_at(at + 2 * STRIDE)) | *chain_of(gram_at(at + 3 * STRIDE))))
		at += 4 * STRIDE;
	while (at < last && !*chain_of(gram_at(at)))
		at += STRIDE;
	return at;
}

static bool find_match(struct log_set *set, const char *from, const char *end, struct match *match)
{
	const char *at, *last = end - min(end - from, GRAM_LEN - 1);
	u16 i;

	for (at = from; (at = skip_to_chain(at, last)) < last; at += STRIDE) {
		u32 gram = gram_at(at);

		for (i = *chain_of(gram); i; i = anchors[i].next) {
			if (anchors[i].gram != gram || at - from < anchors[i].offset)
				continue;
			match->compiled = anchors[i].compiled;
			match->start = at - anchors[i].offset;
			message_init(&match->message, match->compiled->format);
			match->end = pattern_match(set, match->compiled->text, match->start, end,
						   &match->message);
			if (match->end)
				return true;
		}
	}
	return false;
}

/* Return: the end of the first match. @start, unless it is NULL, gets its start. */
static const char *search(struct log_set *set, const u8 *pattern, const char *text, const char *end,
			  struct log_message *message, const char **start)
{
	const char *after;

	for (; text < end; text++) {
		if (*pattern < FIRST_FIELD && (*text | 0x20) != (*pattern | 0x20))
			continue;
		after = pattern_match(set, pattern, text, end, message);
		if (after && start)
			*start = text;
		if (after)
			return after;
	}
	return NULL;
}

/* NCCL's INFO lines and UCX's DEBUG and DIAG lines repeat the words of errors that they handle. */
static bool is_quiet(const char *prefix, const char *end)
{
	static const char *const levels[] = { "NCCL INFO", "NCCL TRACE", "UCX  DEBUG", "UCX  DIAG",
					      "UCX  TRACE" };

	array_for_all(level, levels)
		if (memmem(prefix, end - prefix, *level, strlen(*level)))
			return true;
	return false;
}

/* The match's line lies between @prefix and @end. Return: the end of what was understood. */
static const char *finish_match(struct log_set *set, struct match *match, const char *prefix,
				const char *end)
{
	const struct compiled *compiled = match->compiled;
	const char *prefix_end = match->start, *at = match->end;
	int flags = compiled->format->flags;
	int i;

	prefix = match->start - min(match->start - prefix, PREFIX_MAX);
	end = at + min(end - at, TAIL_MAX);
	for (i = 0; i < AFTER_MAX && compiled->after[i]; i++) {
		const char *after = search(set, compiled->after[i], at, end, &match->message, NULL);

		if (after)
			at = after;
	}
	if (flags & (FORMAT_LOUD | FORMAT_QUOTED) &&
	    !memmem(prefix, prefix_end - prefix, "WARN", strlen("WARN"))) {
		if (flags & FORMAT_LOUD && is_quiet(prefix, prefix_end))
			return at;
		if (flags & FORMAT_QUOTED)
			match->message.record.key.flags |= RECORD_REPEAT;
	}
	if (compiled->before)
		search(set, compiled->before, prefix, match->start, &match->message, &prefix_end);
	prefix_parse(set, prefix, prefix_end, &match->message);
	records_add(set, compiled->format, &match->message);
	return at;
}

static void sample_line(struct log_set *set, const char *line, size_t len)
{
	struct log_message message = {};

	prefix_parse(set, line, line + min(len, PREFIX_MAX), &message);
	set->looks_like_log = message.record.stamp.clock || message.pid;
}

/* A NUL follows the line, and it has no control characters. */
void log_scan_line(struct log_set *set, const char *line, size_t len)
{
	const char *end = line + len, *prefix = line;
	struct match matches[2], *match = matches, *next;
	bool found;

	if (!anchors)
		build_index();
	if (!set->looks_like_log && set->files[set->file].lines <= SAMPLED_LINES)
		sample_line(set, line, len);
	for (found = find_match(set, line, end, match); found; match = next) {
		next = &matches[match == matches];
		found = find_match(set, match->end, end, next);
		prefix = finish_match(set, match, prefix, found ? next->start : end);
	}
}
