/* SPDX-License-Identifier: GPL-2.0 */
/* These types pass between commands and back ends, besides the records of model/. */
#ifndef RF_BACKEND_COMMON_TYPES_H
#define RF_BACKEND_COMMON_TYPES_H

#include "model/qp_fields.h"
#include "model/totals.h"

/* This is a port of an RDMA device, or a netdev that is watched in line. */
struct link_record {
	const char *name;	/* DEVICE/PORT, or the netdev */
	const char *device;
	u32 port;
	enum rdmafault_transport transport;
	const char *netdev;
	const char *no_wire;	/* why its packets cannot be seen, or NULL */
	bool in_line;
	bool added;		/* in line: by "link add", and not only by a rule */
	u32 netns;		/* in line */
};

struct limit_record {
	const char *name;
	u64 max;
	u64 used;
	u64 hits;
	u64 discarded;		/* closed QPs that are no longer listed */
};

/* A record's strings are valid only during the call. A handler must not query the module. */
typedef void link_handler(const struct link_record *link, void *context);
typedef void limit_handler(const struct limit_record *limit, void *context);
/* The handler takes ownership of @event. Lost events are reported as one "missed" event. */
typedef void event_handler(struct json_object *event, u64 time, void *context);

struct event_stream {
	int fd;			/* to wait on; -1 if no back end has events */
	event_handler *handler;
	void *context;
	u64 seq;		/* of the last event that was handled or reported as missed */
	u64 left;		/* the number of events that are still wanted */
};

enum lease_kind {
	LEASE_NONE,		/* after lease_close(), the rules stay until they are deleted */
	LEASE_ALONE,		/* we start no command */
	LEASE_COMMAND,
	LEASE_ATTACHED_COMMAND,	/* the command also takes rules from other controllers */
};

#endif
