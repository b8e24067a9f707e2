/* SPDX-License-Identifier: GPL-2.0 */
/* These say what an asynchronous event means, wherever it was seen. */
#ifndef RF_CMD_DIAGNOSE_EVENT_H
#define RF_CMD_DIAGNOSE_EVENT_H

#include "findings.h"

/* These have the values of enum ibv_event_type, and rf_async_events has their names. */
enum async_event {
	EVENT_CQ_ERR,
	EVENT_QP_FATAL,
	EVENT_QP_REQ_ERR,
	EVENT_QP_ACCESS_ERR,
	EVENT_DEVICE_FATAL = 8,
	EVENT_PORT_ACTIVE,
	EVENT_PORT_ERR,
	EVENT_LID_CHANGE,
	EVENT_PKEY_CHANGE,
	EVENT_SM_CHANGE,
	EVENT_SRQ_ERR,
	EVENT_CLIENT_REREGISTER = 17,
	EVENT_GID_CHANGE,
	EVENT_COUNT
};

/* Return: a clause in lower case, with no full stop, or NULL if the event is no fault. */
const char *event_meaning(enum async_event event);
/* For an event that has a meaning, this adds the advice and the rule that reproduces it. */
void finding_set_event(struct finding *finding, enum async_event event);

#endif
