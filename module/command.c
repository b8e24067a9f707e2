// SPDX-License-Identifier: GPL-2.0
/* The commands that are written to the debugfs files "rules" and "lease", one to a line. */
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "common/limit.h"
#include "control.h"
#include "verbs/cm.h"
#include "wire/plane.h"
#include "wire/port.h"

struct session {
	struct rf_change change;
	const void *lease;
	const char *no_cm;		/* If set, it says why the RDMA CM cannot be hooked. */
	struct rf_scan scan;
	struct rf_error error;
	char canonical[RF_LINE_MAX + 1];
};

static int prepare_rule(struct session *session, struct rf_rule_entry *entry, const char *line,
			size_t len)
{
	struct rf_text text = rf_text_in(session->canonical, sizeof(session->canonical));
	struct rf_error *error = &session->error;
	struct rf_rule *rule = &entry->rule;
	int err;

	if (!rf_rule_parse(rule, line, len, error) || !rf_rule_check_target(rule, error))
		return -EINVAL;
	err = rf_watch_claim(rule, line, error) ?: rf_admit(rule, error) ?: rf_port_create(entry);
	if (err == -EAGAIN && session->no_cm) {
		rf_fail(error, rule->action_word, "the rule cannot reach the RDMA CM: %s",
			session->no_cm);
		return -EOPNOTSUPP;
	}
	if (err)
		return err;

	rf_trigger_default_seed(&rule->triggers, get_random_u32());
	rf_rule_print(&text, rule);
	if (text.len == RF_LINE_MAX) {
		rf_fail(error, rule->action_word, "the rule is too long when written out in full");
		return -EINVAL;
	}
	entry->lease = session->lease;
	entry->text = kstrdup(text.buf, GFP_KERNEL);
	return entry->text ? 0 : -ENOMEM;
}

static int command_add(struct session *session)
{
	struct rf_rule_entry *entry = rf_rule_entry_new();
	struct rf_scan *scan = &session->scan;
	int err;

	if (!entry)
		return -ENOMEM;
	err = prepare_rule(session, entry, scan->line + scan->pos, scan->len - scan->pos);
	session->error.at.start += scan->pos;
	err = err ?: rf_change_add(&session->change, entry);
	if (err == -ENOSPC)
		rf_fail(&session->error, scan->word,
			"the limit of %lu rules is reached; delete some, or raise the module's max_rules",
			rf_limit_max(RF_LIMIT_RULES));
	if (err) {
		rf_rule_entry_free(entry);
		return err;
	}

	/* With the bindings allocated, the commit cannot fail. */
	err = rf_rule_reserve_bindings(entry, session->change.freed_bindings);
	if (err == -ENOSPC)
		rf_fail(&session->error, scan->word,
			"the rule cannot be bound to every QP that it selects: the limit of %lu bindings is reached; select fewer QPs, delete some rules, or raise the module's max_bindings",
			rf_limit_max(RF_LIMIT_BINDINGS));
	return err;
}

static int expect_end(struct rf_scan *scan)
{
	if (!rf_scan_next(scan))
		return 0;
	rf_scan_fail(scan, "is one word too many for this command");
	return -EINVAL;
}

static int command_del(struct session *session)
{
	struct rf_scan *scan = &session->scan;
	u64 id;

	if (!rf_scan_value(scan, "a rule's ID") || !rf_scan_number(scan, 1, U32_MAX, &id))
		return -EINVAL;
	if (rf_change_delete(&session->change, id))
		return expect_end(scan);
	rf_fail(scan->error, scan->word, "there is no rule %llu", id);
	return -ENOENT;
}

static int command_watch(struct rf_scan *scan, bool wanted)
{
	if (!rf_scan_value(scan, "a network interface"))
		return -EINVAL;
	return rf_watch_set(scan, wanted) ?: expect_end(scan);
}

static int run_line(struct session *session, const char *line, size_t len)
{
	struct rf_scan *scan = &session->scan;

	if (!rf_scan_start(scan, line, len, &session->error))
		return -EINVAL;
	if (!rf_scan_next(scan))
		return 0;
	scan->keyword = scan->word;
	if (rf_scan_is(scan, "add"))
		return command_add(session);
	if (rf_scan_is(scan, "del"))
		return command_del(session);
	if (rf_scan_is(scan, "watch") || rf_scan_is(scan, "unwatch"))
		return command_watch(scan, rf_scan_is(scan, "watch"));
	if (rf_scan_is(scan, "link"))
		return rf_profile_set(scan);
	if (rf_scan_is(scan, "flush")) {
		rf_change_delete_all(&session->change, NULL);
		return expect_end(scan);
	}
	rf_scan_fail(scan, "is not a command; write 'add RULE', 'del ID', 'flush', 'watch IF', 'unwatch IF' or 'link DEV profile NAME'");
	return -EINVAL;
}

/* A line ends at an LF, or at a CR that no LF follows. The CR of a CRLF counts as a blank. */
static const char *end_of_line(const char *line, const char *end)
{
	while (line < end && *line != '\n' &&
	       (*line != '\r' || (line + 1 < end && line[1] == '\n')))
		line++;
	return line;
}

static int run_lines(struct session *session, const char *line, const char *end,
		     struct rf_text *reply)
{
	struct rf_error *error = &session->error;
	struct rf_rule_entry *entry;
	u32 number;

	rf_change_begin(&session->change);
	for (number = 1; line < end; number++) {
		const char *newline = end_of_line(line, end);
		int err = run_line(session, line, newline - line);

		if (err == -ENOMEM)
			rf_fail(error, (struct rf_word){}, "out of memory");
		if (err && err != -EAGAIN)
			rf_text_add(reply, "# error: line %u, column %u, length %u: %s\n", number,
				    error->at.start + 1, error->at.len, error->text);
		if (err) {
			rf_change_abort(&session->change);
			return err;
		}
		line = newline + 1;
		cond_resched();
	}
	rf_change_commit(&session->change);

	list_for_each_entry(entry, &session->change.added, node) {
		if (reply->len == reply->size - 1)
			break;
		rf_text_add(reply, "# added: %u\n", entry->id);
		rf_admit_notes(entry, reply);
	}
	return 0;
}

static int run_locked(struct session *session, const char *line, const char *end,
		      struct rf_text *reply)
{
	bool profile_ended;
	unsigned int flags;
	int err;

	mutex_lock(&rf_control_lock);
	flags = memalloc_noio_save();
	err = run_lines(session, line, end, reply);
	profile_ended = rf_profiles_end_change(err ? NULL : reply);
	memalloc_noio_restore(flags);
	mutex_unlock(&rf_control_lock);
	if (profile_ended)
		rf_wire_end_profiles();
	return err;
}

/*
 * Runs all the lines, or none if one fails. The added rules are deleted when @lease is closed,
 * unless it is NULL. Lines that begin with "# added:", "# note:" or "# error:" are appended to
 * @reply.
 */
int rf_commands_run(const char *lines, size_t len, const void *lease, struct rf_text *reply)
{
	struct session *session = kzalloc(sizeof(*session), GFP_KERNEL);
	size_t skip = rf_bom_length(lines, len);
	int err;

	if (!session)
		return -ENOMEM;
	session->lease = lease;

	err = run_locked(session, lines + skip, lines + len, reply);
	/* The CM's locks nest outside ours, so its first rule makes the change start again. */
	if (err == -EAGAIN) {
		session->no_cm = rf_cm_attach();
		err = run_locked(session, lines + skip, lines + len, reply);
	}
	kfree(session);
	return err;
}
