/* SPDX-License-Identifier: GPL-2.0 */
/* The module's events as JSON objects, with a "missed" one where some were lost. */
#ifndef RF_BACKEND_EVENTS_H
#define RF_BACKEND_EVENTS_H

#include "util/output.h"

/* Takes over @event. */
typedef void event_handler(struct json_object *event, u64 time, void *context);

struct event_stream {
	struct mnl_socket *socket;
	int fd;
	event_handler *handler;
	void *context;
	u64 seq;		/* of the last event handled or reported missed */
	u64 left;		/* to handle */
};

void events_open(struct event_stream *stream, event_handler *handler, void *context);
void events_receive(struct event_stream *stream);
void events_catch_up(struct event_stream *stream);
void events_close(struct event_stream *stream);

#endif
