// SPDX-License-Identifier: GPL-2.0
/* The debugfs files. "rules" and "lease" take commands, and the others are listings. */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "common/census.h"
#include "common/limit.h"
#include "common/qp_life.h"
#include "common/qp_refresh.h"
#include "common/qp_stats.h"
#include "common/site.h"
#include "control.h"
#include "verbs/cm.h"
#include "verbs/objects.h"
#include "verbs/plane.h"
#include "wire/inline_qp.h"
#include "wire/pfc.h"
#include "wire/plane.h"

#define WRITE_MAX SZ_1M
#define REPLY_MAX SZ_4K
/* No C library flushes a file's buffer in pieces smaller than this. */
#define BUFFERED_WRITE_MIN SZ_1K

/* This is the state of one open "rules" or "lease". The seq_file's lock guards it. */
struct rule_file {
	const void *lease;
	size_t partial_len;
	char partial[RF_LINE_MAX];	/* The last write ended in the middle of this line. */
	char reply[REPLY_MAX];		/* A read gives this reply before the rules. */
};

static struct dentry *directory;

/* Position 0 is the reply to the last write. Position N is the first rule with an ID >= N. */
static void *rule_at(loff_t *pos)
{
	unsigned long id = *pos;
	struct rf_rule_entry *entry;

	if (!id)
		return SEQ_START_TOKEN;
	entry = xa_find(&rf_rules, &id, ULONG_MAX, XA_PRESENT);
	if (entry)
		*pos = id;
	return entry;
}

static void *rules_start(struct seq_file *seq, loff_t *pos)
{
	mutex_lock(&rf_control_lock);
	return rule_at(pos);
}

static void *rules_next(struct seq_file *seq, void *v, loff_t *pos)
{
	++*pos;
	return rule_at(pos);
}

static void rules_stop(struct seq_file *seq, void *v)
{
	mutex_unlock(&rf_control_lock);
}

static int rules_show(struct seq_file *seq, void *v)
{
	const struct rule_file *state = seq->private;
	const struct rf_rule_entry *entry = v;
	struct rf_rule_status status;

	if (v == SEQ_START_TOKEN) {
		seq_puts(seq, state->reply);
		return 0;
	}
	rf_rule_entry_status(entry, &status);
	seq_printf(seq, "id %u plane %s matched %llu fired %llu%s%s rule %s\n", entry->id,
		   rf_planes_name(status.planes), status.counts.matched, status.counts.fired,
		   status.expired ? " expired" : "", entry->lease ? " leased" : "", entry->text);
	return 0;
}

static const struct seq_operations rules_seq_ops = {
	.start = rules_start,
	.next = rules_next,
	.stop = rules_stop,
	.show = rules_show,
};

/* Only the inode of "lease" has private data. */
static int rules_open(struct inode *inode, struct file *file)
{
	struct rule_file *state = __seq_open_private(file, &rules_seq_ops, sizeof(*state));

	if (!state)
		return -ENOMEM;
	state->lease = inode->i_private ? state : NULL;
	return 0;
}

/* A user who wrote with echo has no descriptor left to read the reply from. */
static void log_reply(const char *reply)
{
	const char *end;

	for (; (end = strchr(reply, '\n')); reply = end + 1)
		if (!str_has_prefix(reply, "# added"))
			pr_info("%.*s\n", (int)(end - reply - 2), reply + 2);
}

static int run_commands(struct rule_file *state, const char *lines, size_t len)
{
	struct rf_text reply = rf_text_in(state->reply, sizeof(state->reply));
	int err = rf_commands_run(lines, len, state->lease, &reply);

	/* A reply that overflowed ends at its last whole line. */
	while (reply.len && reply.buf[reply.len - 1] != '\n')
		reply.buf[--reply.len] = '\0';
	log_reply(state->reply);
	return err;
}

/*
 * Half a rule may be a valid rule that selects far more. If the write could be a full stdio buffer,
 * a last line without a newline therefore waits for the next write.
 */
static int write_lines(struct rule_file *state, const char __user *data, size_t count)
{
	size_t len = state->partial_len + count, whole = len;
	char *lines = kvmalloc(len, GFP_KERNEL);
	int err = -EFAULT;

	if (!lines)
		return -ENOMEM;
	memcpy(lines, state->partial, state->partial_len);
	if (copy_from_user(lines + state->partial_len, data, count))
		goto out;

	while (!(count % BUFFERED_WRITE_MIN) && whole && lines[whole - 1] != '\n')
		whole--;
	if (len - whole > sizeof(state->partial))
		whole = len;
	err = run_commands(state, lines, whole);
	state->partial_len = len - whole;
	memcpy(state->partial, lines + whole, state->partial_len);
out:
	kvfree(lines);
	return err;
}

static ssize_t rules_write(struct file *file, const char __user *data, size_t count, loff_t *pos)
{
	struct seq_file *seq = file->private_data;
	struct rule_file *state = seq->private;
	int err = -E2BIG;

	mutex_lock(&seq->lock);
	state->reply[0] = '\0';
	if (count <= WRITE_MAX)
		err = write_lines(state, data, count);
	else
		pr_info("error: a write to the rules file may have at most %u bytes; split it into several writes\n", WRITE_MAX);
	/* The rest of an unfinished line was in this write, so its start must not be run. */
	if (err)
		state->partial_len = 0;
	mutex_unlock(&seq->lock);
	/* The next read starts with the reply. After an error, the VFS discards @pos. */
	*pos = 0;
	return err ?: count;
}

static int rules_release(struct inode *inode, struct file *file)
{
	struct seq_file *seq = file->private_data;
	struct rule_file *state = seq->private;

	/* A writer that was killed has not finished its last line. */
	if (state->lease)
		rf_rules_remove(state->lease);
	else if (state->partial_len && !(current->flags & PF_SIGNALED))
		run_commands(state, state->partial, state->partial_len);
	return seq_release_private(inode, file);
}

static const struct file_operations rules_fops = {
	.owner = THIS_MODULE,
	.open = rules_open,
	.read = seq_read,
	.write = rules_write,
	.llseek = seq_lseek,
	.release = rules_release,
};

/* The iterator holds a reference and no lock, so that a slow reader delays no other work. */
static void *qps_start(struct seq_file *seq, loff_t *pos)
{
	struct rf_qp *qp;

	if (!*pos) {
		rf_inline_sync();
		rf_qps_refresh_states(NULL);
	}
	qp = rf_qp_get_from(*pos);
	if (qp)
		*pos = qp->info.id;
	return qp;
}

static void qps_stop(struct seq_file *seq, void *entry)
{
	if (entry)
		rf_qp_put(entry);
}

static void *qps_next(struct seq_file *seq, void *entry, loff_t *pos)
{
	qps_stop(seq, entry);
	++*pos;
	return qps_start(seq, pos);
}

static void show_name(struct seq_file *seq, const char *key, const char *name)
{
	char buf[4 * IB_DEVICE_NAME_MAX];
	struct rf_text text = rf_text_in(buf, sizeof(buf));

	rf_text_escaped(&text, name, strlen(name));
	seq_printf(seq, " %s %s", key, buf);
}

static int show_field(void *seq, const struct rf_qp_field *field)
{
	char buf[RF_ADDR_TEXT_MAX];
	struct rf_text text = rf_text_in(buf, sizeof(buf));

	if (!field->key)
		return 0;
	if (field->addr)
		rf_addr_print(&text, field->addr);
	else if (field->names)
		rf_text_add(&text, "%s", field->names[field->number]);
	else if (field->is_flag)
		rf_text_add(&text, field->number ? "yes" : "no");
	else
		rf_text_add(&text, "%u", field->number);
	show_name(seq, field->key, field->text ?: buf);
	return 0;
}

static int qps_show(struct seq_file *seq, void *entry)
{
	struct rf_qp *qp = entry;
	const struct rf_qp_info *info = &qp->info;
	char path[RF_COUNTER_PATH_MAX];
	struct rf_qp_stats stats;
	const struct rf_first_error *error = &stats.first_error;
	u64 *counts = stats.counters.value;
	int i;

	if (READ_ONCE(qp->hidden))
		return SEQ_SKIP;
	seq_printf(seq, "id %llu", info->id);
	show_name(seq, info->in_line ? "netdev" : "link", info->link);
	if (info->port)
		seq_printf(seq, "/%u", info->port);
	rf_qp_emit_fields(qp, seq, show_field);
	seq_printf(seq, " source %s", info->no_wire ? "none" : "wire");

	rf_qp_read_stats(qp, &stats);
	rf_for_each_counter(i)
		if (rf_counter_is_measured(i, rf_qp_counted_planes(qp)) &&
		    (counts[i] || !rf_counter_is_sparse(i)))
			seq_printf(seq, " %s %llu", rf_counter_path(path, i), counts[i]);
	if (error->time)
		seq_printf(seq, " first_error.time_ns %llu first_error.%s %u", error->time,
			   error->post_errno ? "errno" : "status",
			   error->post_errno ?: error->status);
	seq_putc(seq, '\n');
	return 0;
}

static const struct seq_operations qps_seq_ops = {
	.start = qps_start,
	.next = qps_next,
	.stop = qps_stop,
	.show = qps_show,
};

static int qps_open(struct inode *inode, struct file *file)
{
	return seq_open(file, &qps_seq_ops);
}

static ssize_t qps_write(struct file *file, const char __user *data, size_t count, loff_t *pos)
{
	char word[16] = "";

	if (copy_from_user(word, data, min(count, sizeof(word) - 1)))
		return -EFAULT;
	if (count >= sizeof(word) || strcasecmp(strim(word), "reset")) {
		pr_info("error: the qps file accepts only the word 'reset'\n");
		return -EINVAL;
	}
	rf_inline_sync();
	rf_qps_reset();
	rf_pfcs_reset();
	return count;
}

static const struct file_operations qps_fops = {
	.owner = THIS_MODULE,
	.open = qps_open,
	.read = seq_read,
	.write = qps_write,
	.llseek = seq_lseek,
	.release = seq_release,
};

static int limits_show(struct seq_file *seq, void *unused)
{
	int i;

	for (i = 0; i < RF_LIMIT_COUNT; i++)
		seq_printf(seq, "%s max %lu used %lu hits %lu\n", rf_limits[i].name,
			   rf_limit_max(i), rf_limit_used(i), atomic_long_read(&rf_limits[i].hits));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(limits);

static int sites_release(struct inode *inode, struct file *file)
{
	struct seq_file *seq = file->private_data;

	mutex_lock(&rf_control_lock);
	rf_census_close(seq->private);
	rf_verbs_end_census();
	mutex_unlock(&rf_control_lock);
	return single_release(inode, file);
}

static int sites_open(struct inode *inode, struct file *file)
{
	struct seq_file *seq;
	const char *no_cm;
	int err;

	if (!RF_HAS_SITES) {
		pr_info("error: the sites file needs " RF_SITES_NEED "\n");
		return -EOPNOTSUPP;
	}
	no_cm = rf_cm_attach();
	if (no_cm)
		pr_info("note: the sites file leaves out the RDMA CM's calls: %s\n", no_cm);
	err = single_open(file, rf_census_show, NULL);
	if (err)
		return err;
	seq = file->private_data;

	mutex_lock(&rf_control_lock);
	seq->private = rf_census_open();
	err = rf_verbs_begin_census() ?: (seq->private ? 0 : -ENOMEM);
	mutex_unlock(&rf_control_lock);
	if (err)
		sites_release(inode, file);
	return err;
}

static const struct file_operations sites_fops = {
	.owner = THIS_MODULE,
	.open = sites_open,
	.read = seq_read,
	.llseek = seq_lseek,
	.release = sites_release,
};

DEFINE_SHOW_ATTRIBUTE(rf_objects);

void rf_debugfs_init(void)
{
	directory = debugfs_create_dir("rdmafault", NULL);
	debugfs_create_file("rules", 0600, directory, NULL, &rules_fops);
	debugfs_create_file("lease", 0600, directory, &directory, &rules_fops);
	debugfs_create_file("qps", 0600, directory, NULL, &qps_fops);
	debugfs_create_file("capture", 0600, directory, NULL, &rf_capture_fops);
	debugfs_create_file("limits", 0400, directory, NULL, &limits_fops);
	debugfs_create_file("sites", 0600, directory, NULL, &sites_fops);
	debugfs_create_file("objects", 0600, directory, NULL, &rf_objects_fops);
}

void rf_debugfs_exit(void)
{
	debugfs_remove(directory);
}
