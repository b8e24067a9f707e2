// SPDX-License-Identifier: GPL-2.0
/* The debugfs file "qps", which has one line of names and values for each QP. */
#include <linux/module.h>
#include <linux/seq_file.h>

#include "common/qp_life.h"
#include "common/qp_state.h"
#include "common/qp_stats.h"
#include "control.h"
#include "wire/inline_qp.h"

/* The iterator holds a reference and no lock, because showing a QP queries the device. */
static void *qps_start(struct seq_file *seq, loff_t *pos)
{
	struct rf_qp *qp;

	if (!*pos)
		rf_inline_sync();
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
		rf_text_add(&text, "%s", str_yes_no(field->number));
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
	rf_qp_refresh_state(qp);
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
	return count;
}

const struct file_operations rf_qps_fops = {
	.owner = THIS_MODULE,
	.open = qps_open,
	.read = seq_read,
	.write = qps_write,
	.llseek = seq_lseek,
	.release = seq_release,
};
