// SPDX-License-Identifier: GPL-2.0
#include <linux/netdevice.h>
#include <net/dst.h>

#include "common/limit.h"
#include "skb.h"

DEFINE_PER_CPU(struct rf_reinjection, rf_reinjection);
u32 rf_skb_label_base __ro_after_init;

void rf_skb_pass_on(struct sk_buff *skb, enum rdmafault_dir dir, enum rf_frame_origin origin)
{
	struct rf_reinjection *mark;

	local_bh_disable();
	mark = this_cpu_ptr(&rf_reinjection);
	*mark = (struct rf_reinjection){ skb->dev, dir, origin };
	/* netif_receive_skb() could move the packet to another CPU, which lacks the mark. */
	if (dir == RDMAFAULT_DIR_TX)
		dev_queue_xmit(skb);
	else
		netif_receive_skb_core(skb);
	mark->netdev = NULL;
	local_bh_enable();
}

/* Prepares a packet to stay after its hook has returned. skb->cb is then the keeper's. */
void rf_skb_keep(struct sk_buff *skb)
{
	skb_dst_drop(skb);
	nf_reset_ct(skb);
#ifdef CONFIG_XPS
	/* The packet must use the same transmit queue as the packets that follow it. */
	skb->sender_cpu = raw_smp_processor_id() + 1;
#endif
	rf_limit_charge(RF_LIMIT_HELD_PACKET_BYTES, skb->truesize);
}

void rf_skb_unkeep(struct sk_buff *skb)
{
	memset(skb->cb, 0, sizeof(skb->cb));
	rf_limit_charge(RF_LIMIT_HELD_PACKET_BYTES, -(long)skb->truesize);
}
