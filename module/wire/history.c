// SPDX-License-Identifier: GPL-2.0
/*
 * The history of an rxe QP. A job may connect thousands of QPs and use few, so a QP keeps only its
 * attributes until it has a packet.
 */
#include "common/limit.h"
#include "pkt_ctx.h"

#define DEFAULT_MTU 1024

static struct kmem_cache *history_cache;

static void start_psns(struct rf_flow *flow, enum rdmafault_dir dir, bool synced)
{
	rf_psn_start(&flow->history->psns[dir], flow->attrs.psns[dir], synced);
	rf_pending_nak_clear(&flow->history->naks[dir]);
}

static void apply_attrs(struct rf_flow *flow, int mask)
{
	const struct rf_flow_attrs *attrs = &flow->attrs;
	struct rf_history *history = flow->history;

	if (mask & IB_QP_PATH_MTU)
		rf_retx_restart(&history->retx, attrs->mtu);
	if (mask & IB_QP_RQ_PSN) {
		rf_retx_expect(&history->retx, attrs->psns[RDMAFAULT_DIR_RX]);
		start_psns(flow, RDMAFAULT_DIR_RX, true);
	}
	if (mask & IB_QP_SQ_PSN) {
		start_psns(flow, RDMAFAULT_DIR_TX, !attrs->adopted);
		history->guard = (struct rf_guard){};
	}
	/* rxe rounds its ACK timeout down to jiffies, and starts it at any time within a jiffy. */
	if (mask & IB_QP_TIMEOUT)
		rf_retx_set_timeout(&history->retx, flow->qp.timers_taken ? 0 : attrs->timeout,
				    2 * TICK_NSEC);
	flow->qp.wire_rules.predicted = 0;
}

/* If @adopted, the attributes come from a query, which tells only which PSN the QP sends next. */
void rf_flow_set_attrs(struct rf_flow *flow, const struct ib_qp_attr *attr, int mask, bool adopted)
{
	struct rf_flow_attrs *attrs = &flow->attrs;

	lockdep_assert_held(&flow->qp.wire_rules.lock);
	if (ib_mtu_enum_to_int(attr->path_mtu) < 0)
		mask &= ~IB_QP_PATH_MTU;
	if (!flow->qp.info.connected)
		mask &= ~IB_QP_RQ_PSN;
	attrs->mask |= mask;
	if (mask & IB_QP_PATH_MTU)
		attrs->mtu = ib_mtu_enum_to_int(attr->path_mtu);
	if (mask & IB_QP_RQ_PSN)
		attrs->psns[RDMAFAULT_DIR_RX] = attr->rq_psn & RF_PSN_MASK;
	if (mask & IB_QP_SQ_PSN) {
		attrs->psns[RDMAFAULT_DIR_TX] = attr->sq_psn & RF_PSN_MASK;
		attrs->adopted = adopted;
		flow->resent_at = adopted ? ktime_get_ns() : 0;
	}
	if (mask & IB_QP_TIMEOUT)
		attrs->timeout = attr->timeout;
	if (mask & IB_QP_MIN_RNR_TIMER)
		flow->min_rnr_timer = attr->min_rnr_timer & 31;
	if (flow->history)
		apply_attrs(flow, mask);
}

/* Return: whether the flow has a history now. If not, its packet must pass untouched. */
bool rf_flow_start_history(struct rf_flow *flow)
{
	lockdep_assert_held(&flow->qp.wire_rules.lock);
	if (flow->history)
		return true;
	flow->history = kmem_cache_zalloc(history_cache, GFP_ATOMIC | __GFP_NOWARN);
	if (!flow->history) {
		/* A packet has been missed, so the PSNs must be learned from later ones. */
		flow->attrs.mask &= ~(IB_QP_RQ_PSN | IB_QP_SQ_PSN);
		rf_limit_hit(RF_LIMIT_QPS);
		return false;
	}
	rf_retx_restart(&flow->history->retx, DEFAULT_MTU);
	apply_attrs(flow, flow->attrs.mask);
	return true;
}

void rf_history_free(struct rf_history *history)
{
	kmem_cache_free(history_cache, history);
}

int __init rf_history_init(void)
{
	history_cache = KMEM_CACHE(rf_history, SLAB_HWCACHE_ALIGN);
	return history_cache ? 0 : -ENOMEM;
}

void rf_history_exit(void)
{
	kmem_cache_destroy(history_cache);
}
