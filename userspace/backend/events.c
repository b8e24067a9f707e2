// SPDX-License-Identifier: GPL-2.0
#include "core/counters.h"
#include "library.h"
#include "netlink.h"

static void report_missed(struct event_stream *stream, u64 up_to)
{
	json_object *event;

	if (up_to <= stream->seq)
		return;
	event = checked(json_object_new_object());
	json_add_string(event, "event", "missed");
	json_add_number(event, "count", up_to - stream->seq);
	stream->handler(event, realtime_ns(), stream->context);
	stream->seq = up_to;
}

static void add_number(json_object *event, const char *key, const struct message *message,
		       enum rdmafault_attr type)
{
	json_add_known(event, key, message->attr[type], message_number(message, type));
}

static void add_fault(json_object *event, const struct message *message)
{
	add_number(event, "rule", message, RDMAFAULT_A_RULE_ID);
	json_add_string(event, "action", message_string(message, RDMAFAULT_A_ACTION));
	json_add_string(event, "plane",
			rf_planes_name(message_number(message, RDMAFAULT_A_PLANES)));
	json_add_string(event, "dir",
			message_name(message, RDMAFAULT_A_DIR, RF_NAMES(rf_dir_names)));
	json_add_string(event, "opcode", message_string(message, RDMAFAULT_A_OPCODE));
	add_number(event, "psn", message, RDMAFAULT_A_PSN);
}

static void add_retransmit(json_object *event, const struct message *message)
{
	u64 cause = min(message_number(message, RDMAFAULT_A_CAUSE), RDMAFAULT_CAUSE_UNKNOWN);

	json_add_string(event, "cause", rf_cause_name(cause));
	add_number(event, "psn", message, RDMAFAULT_A_PSN);
	add_number(event, "stall_ns", message, RDMAFAULT_A_STALL_NS);
}

static void add_state(json_object *event, const struct message *message)
{
	json_add_string(event, "state",
			message_name(message, RDMAFAULT_A_STATE, RF_NAMES(rf_state_names)));
	json_add_bool(event, "closed", message->attr[RDMAFAULT_A_CLOSED]);
}

static const struct event_kind {
	const char *name;
	void (*add)(json_object *event, const struct message *message);
} kinds[] = {
	[RDMAFAULT_CMD_FAULT] = { "fault", add_fault },
	[RDMAFAULT_CMD_RETRANSMIT] = { "retransmit", add_retransmit },
	[RDMAFAULT_CMD_STATE] = { "state", add_state },
};

static void take_event(const struct message *message, void *context)
{
	u64 seq = message_number(message, RDMAFAULT_A_SEQ);
	struct event_stream *stream = context;
	json_object *event;
	char *link;

	if (!stream->left)
		return;
	report_missed(stream, seq - 1);
	stream->seq = max(stream->seq, seq);
	if (message->cmd >= ARRAY_SIZE(kinds) || !kinds[message->cmd].name)
		return;

	event = checked(json_object_new_object());
	link = message_link(message);
	json_add_string(event, "event", kinds[message->cmd].name);
	add_number(event, "id", message, RDMAFAULT_A_QP_ID);
	json_add_string(event, "link", link);
	add_number(event, "lqpn", message, RDMAFAULT_A_LQPN);
	kinds[message->cmd].add(event, message);
	stream->handler(event, message_number(message, RDMAFAULT_A_TIME), stream->context);
	free(link);
	stream->left--;
}

static void take_seq(const struct message *message, void *seq)
{
	*(u64 *)seq = message_number(message, RDMAFAULT_A_SEQ);
}

static u64 settled_seq(void)
{
	u64 seq = 0;

	netlink_get(RDMAFAULT_CMD_STREAM_GET, NULL, 0, take_seq, &seq);
	return seq;
}

/* Whatever had been sent before we looked, and is not in the socket, was missed. */
void events_catch_up(struct event_stream *stream)
{
	u64 settled = stream->socket ? settled_seq() : 0;

	while (stream->left && stream->seq < settled &&
	       netlink_receive(stream->socket, take_event, stream))
		;
	if (stream->left)
		report_missed(stream, settled);
}

/* Takes one batch, if one is waiting. */
void events_receive(struct event_stream *stream)
{
	if (stream->socket)
		netlink_receive(stream->socket, take_event, stream);
}

void events_open(struct event_stream *stream, enum module_use use, event_handler *handler,
		 void *context)
{
	*stream = (struct event_stream){ .fd = -1 };
	if (use == MODULE_OPTIONAL && !module_is_wanted())
		return;
	*stream = (struct event_stream){
		.socket = netlink_subscribe(), .handler = handler, .context = context,
		.left = U64_MAX,
	};
	stream->fd = mnl_socket_get_fd(stream->socket);
	stream->seq = settled_seq();
}

void events_close(struct event_stream *stream)
{
	if (stream->socket)
		mnl_socket_close(stream->socket);
}
