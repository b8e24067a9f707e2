// SPDX-License-Identifier: GPL-2.0
#include "core/packet/guard.h"
#include "window.h"

#define RETRY_FOR_EVER 7
#define REQUESTS_MAX (2 * RF_RXE_WINDOW)
/* A retransmission that waits for the queues of the fabric looks at them this often. */
#define QUEUE_POLL_NS (10 * NSEC_PER_MSEC)

/*
 * rxe sends its requests in sequence, and few at a time. An application can break both, because rxe
 * lets it set the next PSN at any time. Such a request must stay out of the window.
 */
bool rf_window_accepts(const struct rf_window *window, u32 psn)
{
	return !window->oldest || (psn == window->newest->end && window->count < REQUESTS_MAX);
}

void rf_window_add(struct rf_window *window, struct rf_request *request)
{
	if (window->oldest) {
		window->newest->next = request;
	} else {
		window->oldest = request;
		window->acked = request->psn;
		window->high = request->psn;
		window->asked = request->psn;
	}
	window->newest = request;
	window->count++;
	window->next = window->next ?: request;
}

static bool awaits_response(const struct rf_window *window)
{
	return rf_psn_diff(window->asked, window->acked) > 0;
}

static void set_expiry(struct rf_window *window, u64 now)
{
	u64 after = rf_nic_timeout_after(window->nic, window->timeout, now - window->waiting_since);

	window->expiry = after == RF_NEVER ? after : window->waiting_since + after;
}

static void restart_timer(struct rf_window *window, u64 now)
{
	window->resend_due = false;
	window->waiting_since = awaits_response(window) ? now : 0;
	if (window->waiting_since)
		set_expiry(window, now);
}

/* The request @next has been transmitted. Only one that must be answered starts the ACK timer. */
void rf_window_sent(struct rf_window *window, u64 now)
{
	const struct rf_request *request = window->next;

	window->next = request->next;
	window->high = rf_psn_later(request->end, window->high);
	if (rf_request_is_answered(request->flags))
		window->asked = request->end;
	if (!window->waiting_since)
		restart_timer(window, now);
}

static void go_back(struct rf_window *window, struct rf_request *to, u64 at)
{
	window->next = to;
	window->asked = window->acked;
	window->resume_at = max(at, window->resume_at);
	window->went_back = true;
	window->resend_due = false;
}

/* Return: the oldest request that is not complete, or NULL. */
static struct rf_request *advance(struct rf_window *window, u32 acked, u64 now)
{
	struct rf_request *first = window->oldest;

	if (acked == window->acked)
		return first;
	for (; first && rf_psn_diff(first->end, acked) <= 0; first = first->next)
		if (window->next == first)
			window->next = first->next;
	window->acked = acked;
	window->asked = rf_psn_later(acked, window->asked);
	window->naks = 0;
	window->rnr_naks = 0;
	window->went_back = false;
	restart_timer(window, now);
	return first;
}

/* A response to a READ that was resumed begins with a packet that rxe has already had. */
static bool is_awaited_data(const struct rf_request *request, const struct rf_packet *pkt)
{
	return request->flags & RF_PKT_AWAITS_DATA &&
	       !(pkt->flags & RF_PKT_FIRST) == (pkt->psn != request->psn) &&
	       !(pkt->flags & RF_PKT_LAST) == (rf_psn_add(pkt->psn, 1) != request->end);
}

/* Return: whether the NAK fails the QP. */
static bool take_nak(struct rf_window *window, struct rf_request *first,
		     const struct rf_packet *nak, u64 now)
{
	bool spent = window->rnr_retry != RETRY_FOR_EVER && window->rnr_naks >= window->rnr_retry;
	bool is_rnr = nak->kinds & RF_KIND(RNR_NAK);

	if (is_rnr ? spent : rf_packet_nak(nak) != RDMAFAULT_NAK_SEQUENCE)
		return true;
	/* rxe answers the packet that follows an RNR NAK with a sequence NAK. */
	if (!is_rnr && window->rnr_naks)
		return false;
	if (is_rnr) {
		window->rnr_naks += window->rnr_naks < U8_MAX;
		go_back(window, first,
			now + rf_nic_rnr_wait(window->nic, nak->syndrome & RF_SYNDROME_CODE));
	} else {
		window->exhausted |= window->naks++ >= window->retry_cnt;
		go_back(window, window->exhausted ? NULL : first, now);
	}
	restart_timer(window, now);
	return false;
}

/* Afterwards, the caller takes the requests that are complete. */
enum rf_response_verdict rf_window_respond(struct rf_window *window, const struct rf_packet *pkt,
					   u64 now)
{
	/* The responder has executed every request before this PSN. */
	u32 executed = rf_psn_add(pkt->psn, !!(pkt->kinds & RF_KIND(ACK)));
	u32 before = window->acked, acked = before;
	struct rf_request *first = window->oldest;

	if (!first || window->exhausted || rf_psn_diff(pkt->psn, acked) < 0 ||
	    rf_psn_diff(pkt->psn, window->high) >= 0)
		return RF_RESPONSE_DISCARD;
	while (first && acked != executed && !(first->flags & RF_PKT_AWAITS_DATA)) {
		acked = first->end;
		first = first->next;
	}

	if (acked != executed) {
		/* This is an implied NAK. Those that follow it were sent before we went back. */
		first = advance(window, acked, now);
		if (!window->went_back) {
			go_back(window, first, now);
			restart_timer(window, now);
		}
	} else if (pkt->kinds & RF_KINDS_NAK) {
		if (take_nak(window, advance(window, acked, now), pkt, now))
			return RF_RESPONSE_FATAL;
	} else if (pkt->kinds & RF_KIND(ACK) || (first && is_awaited_data(first, pkt))) {
		advance(window, rf_psn_add(pkt->psn, 1), now);
		return RF_RESPONSE_PASS;
	}
	return window->acked == before ? RF_RESPONSE_DISCARD : RF_RESPONSE_AS_ACK;
}

/* Return: the oldest request, which now leaves the window, if it is complete or @any is set. */
struct rf_request *rf_window_take(struct rf_window *window, bool any)
{
	struct rf_request *request = window->oldest;

	if (!request || (!any && rf_psn_diff(request->end, window->acked) > 0))
		return NULL;
	window->oldest = request->next;
	window->count--;
	if (window->next == request)
		window->next = request->next;
	if (!window->oldest) {
		window->waiting_since = 0;
		window->resend_due = false;
		window->exhausted = false;
	}
	return request;
}

/*
 * The ACK timer runs in real time, but the lab's ports and responders are far slower than real
 * ones. A retransmission therefore waits while packets of the connection are @in_queues, which on
 * hardware they would long have left. That does not put off the time of failure.
 */
enum rf_timer_event rf_window_tick(struct rf_window *window, bool in_queues, u64 now)
{
	if (window->waiting_since && now >= window->expiry) {
		window->exhausted |= now - window->waiting_since >=
			rf_nic_time_to_failure(window->nic, window->timeout, window->retry_cnt);
		/* Otherwise the last retransmission has not even been transmitted yet. */
		window->resend_due = awaits_response(window);
		set_expiry(window, now);
	}
	if (window->exhausted)
		return RF_TIMER_EXHAUSTED;
	if (!window->resend_due || in_queues)
		return RF_TIMER_NONE;
	go_back(window, window->oldest, now);
	return RF_TIMER_WENT_BACK;
}

/* Return: when rf_window_tick() is to be called next. */
u64 rf_window_due(const struct rf_window *window, u64 now)
{
	if (window->exhausted)
		return 0;
	if (!window->waiting_since)
		return RF_NEVER;
	return window->resend_due ? min(window->expiry, now + QUEUE_POLL_NS) : window->expiry;
}

/*
 * A response to a resumed READ may begin with the opcode FIRST, which rxe does not accept in the
 * middle of a READ. So the READ resumes one packet early, and that packet is discarded.
 * Return: how many packets of its response the request @next need not ask for again.
 */
u32 rf_window_read_skip(const struct rf_window *window)
{
	return max(rf_psn_diff(window->acked, window->next->psn), 1) - 1;
}
