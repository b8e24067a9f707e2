// SPDX-License-Identifier: GPL-2.0
#include <linux/netdevice.h>

#include "skb.h"

DEFINE_PER_CPU(struct rf_reinjection, rf_reinjection);
u32 rf_skb_label_base __ro_after_init;

void rf_skb_reinject(struct sk_buff *skb, enum rdmafault_dir dir)
{
	struct rf_reinjection *mark;

	local_bh_disable();
	mark = this_cpu_ptr(&rf_reinjection);
	*mark = (struct rf_reinjection){ skb->dev, dir };
	/* netif_receive_skb() could move the packet to another CPU, which lacks the mark. */
	if (dir == RDMAFAULT_DIR_TX)
		dev_queue_xmit(skb);
	else
		netif_receive_skb_core(skb);
	mark->netdev = NULL;
	local_bh_enable();
}
