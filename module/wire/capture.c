// SPDX-License-Identifier: GPL-2.0
/* The debugfs file "capture". Each reader gets copies of the packets, in a ring of its own. */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/kfifo.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/vmalloc.h>

#include "common/limit.h"
#include "common/process.h"
#include "pkt_ctx.h"
#include "plane.h"

struct capture {
	struct list_head node;		/* It is on rf_captures once the ring exists. */
	struct mutex mutex;		/* It serialises the setup and the readers. */
	wait_queue_head_t readable;
	struct rf_selection filter;
	u32 snap_len;
	void *memory;
	struct kfifo ring;

	spinlock_t lock;		/* It serialises the writers, and guards the rest. */
	u64 lost;			/* This many packets were lost since the last record. */
	u8 bounce[RDMAFAULT_SNAP_MAX];
};

/* Writers hold rf_control_lock. The hooks read the list under RCU. */
LIST_HEAD(rf_captures);

static_assert(RDMAFAULT_IFNAME_LEN == IFNAMSIZ);

/* Return: whether the record fitted. It carries the number of earlier records that did not. */
static bool put_record(struct capture *capture, struct rdmafault_packet *record, const void *data)
{
	lockdep_assert_held(&capture->lock);
	if (kfifo_avail(&capture->ring) < sizeof(*record) + record->captured)
		return false;
	record->header_len = sizeof(*record);
	record->time = ktime_get_real_ns();
	record->lost = capture->lost;
	capture->lost = 0;
	kfifo_in(&capture->ring, record, sizeof(*record));
	kfifo_in(&capture->ring, data, record->captured);
	return true;
}

static void put_packet(struct capture *capture, struct rdmafault_packet *record,
		       const struct sk_buff *skb, u32 offset)
{
	const void *data;

	record->captured = min(record->len, capture->snap_len);
	spin_lock(&capture->lock);
	data = skb_header_pointer(skb, offset, record->captured, capture->bounce);
	if (!data || !put_record(capture, record, data))
		capture->lost++;
	spin_unlock(&capture->lock);
	if (wq_has_sleeper(&capture->readable))
		wake_up_interruptible(&capture->readable);
}

/* In line, each direction has its own flow. A filter that matches either one captures both. */
static bool filter_matches(const struct capture *capture, const struct rf_pkt_ctx *ctx)
{
	const struct rf_flow *reverse = ctx->reverse;

	return rf_filter_matches(&capture->filter, &ctx->flow->qp.info) ||
	       (reverse && reverse != ctx->flow &&
		rf_filter_matches(&capture->filter, &reverse->qp.info));
}

/* The Ethernet header has been pulled from an incoming packet, but not from an outgoing one. */
static void capture_frame(struct rdmafault_packet *record, const struct rf_pkt_ctx *ctx,
			  const struct sk_buff *skb)
{
	/* The frame's own skb cannot be used: it may have been held and already released. */
	const struct net_device *netdev = ctx->frame->tap->netdev;
	u32 offset = record->dir == RDMAFAULT_DIR_TX ? ETH_HLEN : 0;
	const struct ethhdr *eth = offset ? skb_eth_hdr(skb) : eth_hdr(skb);
	struct capture *capture;

	rf_pkt_assert_locked(ctx);
	record->qp_id = ctx->flow->qp.info.id;
	record->len = skb->len - offset;
	record->ifindex = netdev->ifindex;
	strscpy(record->netdev, netdev->name, sizeof(record->netdev));
	record->ethertype = ntohs(offset ? eth->h_proto : skb->protocol);
	memcpy(record->source_mac, eth->h_source, ETH_ALEN);
	if (skb_vlan_tag_present(skb)) {
		record->vlan_proto = ntohs(skb->vlan_proto);
		record->vlan_tci = skb_vlan_tag_get(skb);
	}
	list_for_each_entry_rcu(capture, &rf_captures, node)
		if (filter_matches(capture, ctx))
			put_packet(capture, record, skb, offset);
}

static enum rdmafault_fate capture_fate(const struct rf_pkt_ctx *ctx, bool faulted)
{
	if (ctx->verdict == RF_VERDICT_DROP)
		return RDMAFAULT_FATE_DROPPED;
	if (ctx->verdict == RF_VERDICT_WITHHOLD)
		return RDMAFAULT_FATE_WITHHELD;
	if (ctx->copy)
		return RDMAFAULT_FATE_DUPLICATED;
	/* A hold that only keeps the order is less important to report than a change. */
	if (faulted && !(ctx->verdict == RF_VERDICT_HOLD && ctx->due) && !ctx->port)
		return RDMAFAULT_FATE_CHANGED;
	return ctx->verdict == RF_VERDICT_HOLD ? RDMAFAULT_FATE_HELD : RDMAFAULT_FATE_PASSED;
}

/* Call this once the verdict is set, and before it is applied. */
void rf_capture_packet(const struct rf_pkt_ctx *ctx)
{
	const struct rf_rule_entry *entry = ctx->fault ? ctx->fault->entry : NULL;
	const struct rf_frame *frame = ctx->frame;
	struct rdmafault_packet record = { .dir = frame->dir, .psn = frame->packet.psn };

	if (rf_frame_was_held(frame) && ctx->verdict != RF_VERDICT_WITHHOLD)
		return;
	/* Do not name a rule that left the packet unchanged, or whose packet the guard drops. */
	if (entry &&
	    (rf_rule_action(&entry->rule)->keeps_packet || ctx->verdict == RF_VERDICT_WITHHOLD))
		entry = NULL;
	record.fate = capture_fate(ctx, entry);
	if (entry) {
		record.rule_id = entry->id;
		strscpy(record.action, rf_rule_action(&entry->rule)->name, sizeof(record.action));
		record.psn = rf_pkt_original_psn(ctx);
	}
	capture_frame(&record, ctx, frame->skb);
}

void rf_capture_forged(const struct rf_pkt_ctx *ctx, const struct sk_buff *skb,
		       enum rdmafault_dir dir, u32 psn)
{
	struct rdmafault_packet record = { .dir = dir, .fate = RDMAFAULT_FATE_FORGED, .psn = psn };

	capture_frame(&record, ctx, skb);
}

static int capture_open(struct inode *inode, struct file *file)
{
	struct capture *capture;

	/* Packets carry the memory of other users. */
	if (!capable(CAP_NET_ADMIN))
		return -EACCES;
	capture = kvzalloc(sizeof(*capture), GFP_KERNEL);
	if (!capture)
		return -ENOMEM;
	mutex_init(&capture->mutex);
	init_waitqueue_head(&capture->readable);
	spin_lock_init(&capture->lock);
	file->private_data = capture;
	return stream_open(inode, file);
}

static int set_filter(struct capture *capture, const char __user *data, size_t len)
{
	char *text = memdup_user_nul(data, len);
	int err;

	if (IS_ERR(text))
		return PTR_ERR(text);
	err = rf_filter_from_user(&capture->filter, text, len);
	kfree(text);
	return err;
}

static int start(struct capture *capture, const struct rdmafault_capture *setup)
{
	u32 size = setup->ring_bytes;
	bool allowed;

	if (size < RDMAFAULT_RING_MIN || !is_power_of_2(size) || !setup->snap_len ||
	    setup->snap_len > RDMAFAULT_SNAP_MAX)
		return -EINVAL;
	mutex_lock(&rf_control_lock);
	allowed = rf_limit_allows(RF_LIMIT_CAPTURE_BYTES, size);
	if (allowed)
		rf_limit_charge(RF_LIMIT_CAPTURE_BYTES, size);
	mutex_unlock(&rf_control_lock);
	if (!allowed)
		return -ENOSPC;

	capture->memory = __vmalloc(size, GFP_KERNEL | __GFP_NOWARN);
	if (!capture->memory) {
		rf_limit_charge(RF_LIMIT_CAPTURE_BYTES, -(long)size);
		return -ENOMEM;
	}
	kfifo_init(&capture->ring, capture->memory, size);
	capture->snap_len = setup->snap_len;
	mutex_lock(&rf_control_lock);
	list_add_rcu(&capture->node, &rf_captures);
	mutex_unlock(&rf_control_lock);
	return 0;
}

static ssize_t capture_write(struct file *file, const char __user *data, size_t count, loff_t *pos)
{
	struct capture *capture = file->private_data;
	struct rdmafault_capture setup;
	int err;

	if (count < sizeof(setup) || count > sizeof(setup) + RF_LINE_MAX)
		return -EINVAL;
	if (copy_from_user(&setup, data, sizeof(setup)))
		return -EFAULT;
	mutex_lock(&capture->mutex);
	err = capture->memory ? -EBUSY :
	      set_filter(capture, data + sizeof(setup), count - sizeof(setup)) ?:
	      start(capture, &setup);
	mutex_unlock(&capture->mutex);
	return err ?: count;
}

/* Reports lost packets in a record of their own, in case no other packet follows. */
static void report_loss(struct capture *capture)
{
	struct rdmafault_packet record = {};

	spin_lock_bh(&capture->lock);
	if (capture->lost)
		put_record(capture, &record, &record);
	spin_unlock_bh(&capture->lock);
}

static ssize_t capture_read(struct file *file, char __user *data, size_t count, loff_t *pos)
{
	struct capture *capture = file->private_data;
	unsigned int copied = 0;
	int err = -EINVAL;

	mutex_lock(&capture->mutex);
	if (capture->memory) {
		err = kfifo_to_user(&capture->ring, data, min_t(size_t, count, INT_MAX), &copied);
		report_loss(capture);
	}
	mutex_unlock(&capture->mutex);
	return (ssize_t)copied ?: err ?: -EAGAIN;
}

static __poll_t capture_poll(struct file *file, poll_table *table)
{
	struct capture *capture = file->private_data;

	poll_wait(file, &capture->readable, table);
	/* This pairs with wq_has_sleeper() in put_packet(). */
	smp_mb();
	return kfifo_is_empty(&capture->ring) ? 0 : EPOLLIN | EPOLLRDNORM;
}

static int capture_release(struct inode *inode, struct file *file)
{
	struct capture *capture = file->private_data;

	if (capture->memory) {
		mutex_lock(&rf_control_lock);
		list_del_rcu(&capture->node);
		mutex_unlock(&rf_control_lock);
		synchronize_rcu();
		rf_limit_charge(RF_LIMIT_CAPTURE_BYTES, -(long)kfifo_size(&capture->ring));
		vfree(capture->memory);
	}
	kvfree(capture);
	return 0;
}

const struct file_operations rf_capture_fops = {
	.owner = THIS_MODULE,
	.open = capture_open,
	.write = capture_write,
	.read = capture_read,
	.poll = capture_poll,
	.release = capture_release,
};
