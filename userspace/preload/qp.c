// SPDX-License-Identifier: GPL-2.0
/* Making and destroying QPs. */
#include "library.h"

struct map qps_by_number;
struct qp_list qps = TAILQ_HEAD_INITIALIZER(qps);

static struct qp_list spare = TAILQ_HEAD_INITIALIZER(spare);

void qp_lock_posting(struct qp *qp)
{
	pthread_mutex_lock(&qp->posting[TX]);
	pthread_mutex_lock(&qp->posting[RX]);
}

void qp_unlock_posting(struct qp *qp)
{
	pthread_mutex_unlock(&qp->posting[RX]);
	pthread_mutex_unlock(&qp->posting[TX]);
}

/* Copies the QP's info to its record in the shm file, for controllers to read. */
void qp_publish(struct qp *qp)
{
	const struct rf_qp_info *info = &qp->info;
	struct shm_qp *record = qp->record;

	record->port = info->port;
	record->lqpn = info->lqpn;
	record->rqpn = info->rqpn;
	record->type = info->type;
	record->state = info->state;
	record->connected = info->connected;
	record->local = info->local;
	record->peer = info->peer;
}

/* Has the timer thread query the QP's state, because the device may have failed the QP. */
void qp_suspect(struct qp *qp)
{
	if (qp->info.state == RDMAFAULT_STATE_ERR)
		return;
	qp->suspect = true;
	timer_arm(&qp->timer, 0);
}

/* An iWARP driver also moves a QP to ERR by itself when the peer disconnects in order. */
void qp_found_in_error(struct qp *qp, bool certainly_failed)
{
	if (certainly_failed || qp->info.transport != RDMAFAULT_TRANSPORT_IWARP)
		rf_lifetime_end(&qp->record->lifetime, true, monotonic_ns());
}

void qp_update_intercept(struct qp *qp)
{
	bool intercepted = qp->key && !rf_vqp_is_idle(&qp->vqp);
	int dir;

	qp_update_completers(qp);
	if (intercepted == qp->intercepted)
		return;
	for (dir = 0; dir < RF_DIRS; dir++)
		if (qp->cqs[dir])
			cq_count_intercepted(qp->cqs[dir], qp->info.lqpn, intercepted ? 1 : -1);
	qp->intercepted = intercepted;
	rf_vqp_forget_outstanding(&qp->vqp);
	qp->record->counting = intercepted;
	qp->record->counted = true;
	if (!intercepted)
		return;
	/* Completions passed unseen while the QP was not intercepted, so old waits mean nothing. */
	memset(qp->record->progress.paths, 0, sizeof(qp->record->progress.paths));
	qp->record->reset.uncounted = false;
	qp_suspect(qp);
}

enum rdmafault_qp_type qp_type_of(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
		return RDMAFAULT_QPT_RC;
	case IBV_QPT_UC:
		return RDMAFAULT_QPT_UC;
	case IBV_QPT_UD:
		return RDMAFAULT_QPT_UD;
	default:
		return RDMAFAULT_QPT_OTHER;
	}
}

static struct qp *new_qp(void)
{
	struct qp *qp = TAILQ_FIRST(&spare);

	if (qp) {
		TAILQ_REMOVE(&spare, qp, node);
		return qp;
	}
	qp = calloc_lines(sizeof(*qp));
	if (!qp)
		return NULL;
	pthread_mutex_init(&qp->posting[TX], NULL);
	pthread_mutex_init(&qp->posting[RX], NULL);
	qp->timer.expire = qp_timer_expired;
	return qp;
}

static void describe(struct qp *qp, enum rdmafault_qp_type type)
{
	info_init(&qp->info, qp->context);
	qp->info.type = type;
	qp->info.lqpn = qp->ibv->qp_num;
	qp->info.state = (enum rdmafault_state)min(qp->ibv->state, IBV_QPS_ERR);
	qp->info.has_srq = qp->ibv->srq;
	qp->info.has_srq_handler = qp->ibv->srq;

	qp->record = record_claim() ?: &qp->unlisted;
	qp->record->process = self;
	rf_lifetime_begin(&qp->record->lifetime, monotonic_ns());
	memcpy(qp->record->link, qp->context->link, LINK_NAME_MAX);
	qp_publish(qp);
	qp->record->use = SHM_QP_OPEN;
}

static bool knows_cq(const struct ibv_cq *ibv)
{
	return !ibv || find(ibv);
}

/* Return: NULL if there is no memory or the library is inactive. The QP then gets no faults. */
static struct qp *track(struct ibv_qp *ibv, const struct ibv_qp_init_attr *attr,
			enum rdmafault_qp_type type)
{
	struct context *context = ibv ? context_of(ibv->context) : NULL;
	struct qp *qp;

	if (!context)
		return NULL;
	/* We could not add a completion to such a CQ, if it is an extended one. */
	if (type != RDMAFAULT_QPT_OTHER && !(knows_cq(ibv->send_cq) && knows_cq(ibv->recv_cq))) {
		bypass_note("a provider's own call has created their CQs");
		type = RDMAFAULT_QPT_OTHER;
	}
	pthread_mutex_lock(&control_lock);
	qp = new_qp();
	if (qp && !(map_put(&qps_by_number, qp_key(context, ibv->qp_num), qp) &&
		    map_put(&objects, (uintptr_t)ibv, qp))) {
		TAILQ_INSERT_HEAD(&spare, qp, node);
		qp = NULL;
	}
	if (qp) {
		qp_lock(qp);
		memset(&qp->ibv, 0, sizeof(*qp) - offsetof(struct qp, ibv));
		qp->ibv = ibv;
		qp->context = context;
		qp->key = qp_key(context, ibv->qp_num);
		qp->post_send = context->real.context.ops.post_send;
		qp->post_recv = context->real.context.ops.post_recv;
		rf_vqp_init(&qp->vqp, &qp->info, &qp->bindings.first, ibv, &attr->cap,
			    attr->sq_sig_all);
		qp->vqp.driver = context->driver;
		if (type != RDMAFAULT_QPT_OTHER) {
			qp->cqs[TX] = ibv->send_cq ? find(ibv->send_cq) : NULL;
			qp->cqs[RX] = ibv->recv_cq ? find(ibv->recv_cq) : NULL;
		}
		describe(qp, type);
		TAILQ_INSERT_TAIL(&qps, qp, node);
		qp_bind(qp);
		qp_unlock(qp);
	}
	pthread_mutex_unlock(&control_lock);
	if (qp)
		qp_read_profile(qp);
	return qp;
}

/* Return: NULL if the QP has no ibv_wr_*(), which came in rdma-core 24. */
static struct ibv_qp_ex *extended_qp(struct ibv_qp *ibv)
{
	typeof(ibv_qp_to_qp_ex) *real = REAL(ibv_qp_to_qp_ex, ibv->context);

	return real ? real(ibv) : NULL;
}

/* mana has no query. Such a QP is taken to have the largest queues that its device allows. */
static bool assume_caps(struct ibv_context *context, struct ibv_qp_init_attr *init)
{
	struct ibv_device_attr device;

	if (REAL(ibv_query_device, context)(context, &device))
		return false;
	*init = (struct ibv_qp_init_attr){
		.cap = { device.max_qp_wr, device.max_qp_wr, device.max_sge, device.max_sge,
			 RF_INLINE_MAX_UNREPORTED },
	};
	return true;
}

/*
 * Tracks a QP that a call has created which we do not wrap, or which the application has found with
 * dlsym() in the provider. One that has ibv_wr_*() is left alone: it may have provider-specific
 * builders too, whose requests we could neither hold nor keep in order.
 */
struct qp *qp_adopt(struct ibv_qp *ibv)
{
	struct ibv_qp_init_attr init = {};
	struct ibv_qp_attr attr;

	if (ibv->state != IBV_QPS_RESET || !context_of(ibv->context))
		return NULL;
	if (ibv->qp_type == IBV_QPT_DRIVER || extended_qp(ibv)) {
		bypass_note("a provider's own call has created them");
		return NULL;
	}
	if (qp_type_of(ibv->qp_type) == RDMAFAULT_QPT_OTHER ||
	    (provider_query_qp(ibv, &attr, IBV_QP_CAP, &init) && !assume_caps(ibv->context, &init)))
		return NULL;
	return track(ibv, &init, qp_type_of(ibv->qp_type));
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	enum rdmafault_qp_type type = qp_type_of(attr->qp_type);
	struct ibv_qp *ibv;

	if (call_fails(pd->context, RF_AT_CREATE_QP, type, 0))
		return NULL;
	ibv = REAL(ibv_create_qp, pd->context)(pd, attr);
	track(ibv, attr, type);
	return ibv;
}

/* @ibv is a new QP, or NULL. @is_plain says that it has only standard builders. Return: @ibv. */
struct ibv_qp *qp_ex_created(struct ibv_qp *ibv, const struct ibv_qp_init_attr_ex *attr,
			     bool is_plain)
{
	bool batches = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	enum rdmafault_qp_type type = qp_type_of(attr->qp_type);
	struct ibv_qp_ex *extended;
	struct qp *qp;

	/* No rule selects a QP whose requests we could not copy. */
	if (!is_plain || attr->comp_mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER ||
	    (batches && !batch_supports(attr->send_ops_flags))) {
		if (ibv && is_plain && type != RDMAFAULT_QPT_OTHER)
			bypass_note("TSO, or newer kinds of request such as FLUSH");
		type = RDMAFAULT_QPT_OTHER;
	}
	qp = track(ibv, (const struct ibv_qp_init_attr *)attr, type);
	extended = qp && batches && qp->info.type != RDMAFAULT_QPT_OTHER ? extended_qp(ibv) : NULL;
	if (extended) {
		qp->wr_start = extended->wr_start;
		extended->wr_start = wr_start;
	}
	return ibv;
}

struct ibv_qp *create_qp_ex(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr)
{
	const struct context *context = find(ibv);

	return call_fails(ibv, RF_AT_CREATE_QP, qp_type_of(attr->qp_type), 0) ? NULL :
	       qp_ex_created(context->real.create_qp_ex(ibv, attr), attr, true);
}

/* The timer thread leaves a QP alone while it is closing. */
static void set_closing(struct qp *qp, bool closing)
{
	qp_lock_posting(qp);
	qp->closing = closing;
	qp_unlock_posting(qp);
}

/* Held requests are discarded, as the device discards its own. The ibv_qp may be gone already. */
void qp_close(struct qp *qp)
{
	qp_lock_posting(qp);
	qp->closing = true;
	qp_discard(qp);
	qp_unlock_posting(qp);
	batch_free(&qp->batch);

	pthread_mutex_lock(&control_lock);
	qp_lock(qp);
	map_remove(&objects, (uintptr_t)qp->ibv, qp);
	map_remove(&qps_by_number, qp->key, qp);
	qp->key = 0;
	qp_bind(qp);
	rf_lifetime_end(&qp->record->lifetime, false, monotonic_ns());
	qp->record->use = SHM_QP_CLOSED;
	qp_unlock(qp);
	TAILQ_REMOVE(&qps, qp, node);
	pthread_mutex_unlock(&control_lock);

	timer_cancel(&qp->timer);
	pthread_mutex_lock(&control_lock);
	TAILQ_INSERT_HEAD(&spare, qp, node);
	pthread_mutex_unlock(&control_lock);
}

static void set_mapped(struct qp *qp, bool found)
{
	pthread_mutex_lock(&control_lock);
	if (found)
		map_put(&objects, (uintptr_t)qp->ibv, qp);
	else
		map_remove(&objects, (uintptr_t)qp->ibv, qp);
	pthread_mutex_unlock(&control_lock);
}

/* No lock is held over the call, because it waits for threads that handle the QP's events. */
EXPORT int ibv_destroy_qp(struct ibv_qp *ibv)
{
	struct qp *qp = find(ibv);
	int err;

	if (!qp)
		return REAL(ibv_destroy_qp, ibv->context)(ibv);
	if (!qp->inherited) {
		set_closing(qp, true);
		events_withdraw(ibv);
	}
	/* Another thread may reuse the freed address, and must not find our record there. */
	set_mapped(qp, false);
	err = REAL(ibv_destroy_qp, ibv->context)(ibv);
	if (err)
		set_mapped(qp, true);
	if (qp->inherited)
		return err;
	if (err) {
		set_closing(qp, false);
		timer_arm(&qp->timer, 0);
	} else {
		qp_close(qp);
	}
	return err;
}
