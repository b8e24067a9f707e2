// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <linux/genetlink.h>
#include <sched.h>
#include <unistd.h>

#include "module.h"

#define EVENT_BUFFER_BYTES (4 << 20)

static struct mnl_socket *requests;
static bool in_other_netns;
static u16 family_id;
static u32 event_group, max_attribute;
static bool unload_allowed, unloaded;

struct delivery {
	message_handler *handler;
	void *context;
};

bool module_is_loaded(void)
{
	char state[16];

	return sysfs_read("/sys/module/rdmafault/initstate", state, sizeof(state)) &&
	       !strcmp(state, "live");
}

void die_not_loaded(void)
{
	die(STATUS_REFUSED,
	    "the rdmafault module is not loaded.\nLoad it with 'modprobe rdmafault' (from a build: 'modprobe ib_core; insmod rdmafault.ko'), or try it in a guest with 'rdmafault lab'.");
}

void die_not_root(void)
{
	die(STATUS_REFUSED, "only root may see or change RDMA faults; run this with sudo");
}

/* The family exists only in the initial network namespace, which we enter through PID 1. */
static struct mnl_socket *open_to_module(void)
{
	struct mnl_socket *socket;
	int ours, inits;

	if (!in_other_netns)
		return netlink_open(NETLINK_GENERIC);
	ours = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	inits = open("/proc/1/ns/net", O_RDONLY | O_CLOEXEC);
	if (ours < 0 || setns(inits, CLONE_NEWNET))
		die_not_root();
	socket = netlink_open(NETLINK_GENERIC);
	if (setns(ours, CLONE_NEWNET))
		die(STATUS_REFUSED, "cannot return to our network namespace: %s", strerror(errno));
	close(ours);
	close(inits);
	return socket;
}

static struct nlmsghdr *begin_request(char *buffer, u16 family, u8 cmd, u16 flags)
{
	static u32 seq;
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = family;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	request->nlmsg_seq = ++seq;
	header->cmd = cmd;
	header->version = RDMAFAULT_GENL_VERSION;
	return request;
}

static int take_family(const struct nlmsghdr *reply, void *unused)
{
	const struct nlattr *attr, *group, *field;

	mnl_attr_for_each(attr, reply, GENL_HDRLEN) {
		if (mnl_attr_get_type(attr) == CTRL_ATTR_FAMILY_ID)
			family_id = mnl_attr_get_u16(attr);
		if (mnl_attr_get_type(attr) == CTRL_ATTR_MAXATTR)
			max_attribute = mnl_attr_get_u32(attr);
		if (mnl_attr_get_type(attr) != CTRL_ATTR_MCAST_GROUPS)
			continue;
		/* The first multicast group carries the events. */
		group = mnl_attr_get_payload(attr);
		mnl_attr_for_each_nested(field, group)
			if (mnl_attr_get_type(field) == CTRL_ATTR_MCAST_GRP_ID)
				event_group = mnl_attr_get_u32(field);
	}
	return MNL_CB_OK;
}

/* After an unload, requests get empty answers, even if the module has been loaded again. */
void module_allow_unload(void)
{
	unload_allowed = true;
}

bool module_was_unloaded(void)
{
	unloaded |= requests && !module_is_loaded();
	return unloaded;
}

static void check_error(int err)
{
	if (!err)
		return;
	if (unload_allowed && (!module_is_loaded() || (err == ENOENT && family_id))) {
		unloaded = true;
		return;
	}
	if (!module_is_loaded())
		die_not_loaded();
	if (err == EPERM)
		die_not_root();
	if (err == ENOENT && family_id)
		die(STATUS_REFUSED, "the module was loaded again while this command ran, so its counts restarted from zero");
	if (err == ENOENT)
		die(STATUS_REFUSED, "the module answers only in the initial network namespace; run this on the host");
	if (err == ESRCH)
		die(STATUS_USAGE, "inside a PID namespace, only single processes that exist can be named; check the PID, and do not use a range");
	die(STATUS_REFUSED, "the module did not answer: %s", strerror(err));
}

/* Return: 0 or an errno. */
static int find_family(struct mnl_socket *socket)
{
	char buffer[256] = {};
	struct nlmsghdr *request;

	request = begin_request(buffer, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_ACK);
	mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, RDMAFAULT_GENL_NAME);
	return netlink_talk(socket, request, take_family, NULL);
}

/* Reading needs fewer rights than writing, and it works under kernel lockdown. */
bool module_is_readable(void)
{
	struct mnl_socket *socket;
	char buffer[256] = {};
	int err;

	if (!module_is_loaded())
		return false;
	if (requests)
		return true;
	socket = netlink_open(NETLINK_GENERIC);
	err = find_family(socket) ?:
	      netlink_talk(socket, begin_request(buffer, family_id, RDMAFAULT_CMD_STREAM_GET,
						 NLM_F_ACK), NULL, NULL);
	mnl_socket_close(socket);
	return !err;
}

static void connect_once(void)
{
	int err;

	if (requests)
		return;
	requests = open_to_module();
	err = find_family(requests);
	if (err == ENOENT && module_is_loaded()) {
		mnl_socket_close(requests);
		in_other_netns = true;
		requests = open_to_module();
		err = find_family(requests);
	}
	check_error(err);
	/* After an upgrade, the old module may still be loaded. */
	if (!err && max_attribute < __RDMAFAULT_A_COUNT - 1)
		die(STATUS_REFUSED, "the loaded module is older than this command; unload it, and load the new one");
}

void module_disconnect(void)
{
	if (requests)
		mnl_socket_close(requests);
	requests = NULL;
}

static int deliver(const struct nlmsghdr *reply, void *data)
{
	const struct genlmsghdr *header = mnl_nlmsg_get_payload(reply);
	struct message message = { .cmd = header->cmd };
	const struct delivery *delivery = data;
	const struct nlattr *attr;

	mnl_attr_for_each(attr, reply, GENL_HDRLEN)
		if (mnl_attr_get_type(attr) < __RDMAFAULT_A_COUNT)
			message.attr[mnl_attr_get_type(attr)] = attr;
	delivery->handler(&message, delivery->context);
	return MNL_CB_OK;
}

struct query {
	const char *filter;
	u32 first_rule;
	const u64 *driver_errors;
};

/* Return: 0, or the errno of the answer. */
static int get(enum rdmafault_cmd cmd, struct query query, struct delivery delivery)
{
	char buffer[2 * RF_LINE_MAX] = {};
	struct nlmsghdr *request;

	connect_once();
	if (unloaded)
		return 0;
	request = begin_request(buffer, family_id, cmd,
				cmd == RDMAFAULT_CMD_STREAM_GET ? NLM_F_ACK : NLM_F_DUMP);
	if (query.first_rule)
		mnl_attr_put_u32(request, RDMAFAULT_A_RULE_ID, query.first_rule);
	if (query.driver_errors)
		mnl_attr_put_u64(request, RDMAFAULT_A_DRIVER_ERRORS, *query.driver_errors);
	if (query.filter &&
	    !mnl_attr_put_strz_check(request, sizeof(buffer), RDMAFAULT_A_FILTER, query.filter))
		return EMSGSIZE;
	return netlink_talk(requests, request, deliver, &delivery);
}

/* With any of these, @handler must not send a request of its own. */
void genl_get(enum rdmafault_cmd cmd, const char *filter, u32 first_rule,
	      message_handler *handler, void *context)
{
	check_error(get(cmd, (struct query){ filter, first_rule },
			(struct delivery){ handler, context }));
}

void genl_get_qps(const char *filter, u64 driver_errors, message_handler *handler, void *context)
{
	check_error(get(qps_ignore_resets ? RDMAFAULT_CMD_QP_GET_UNRESET : RDMAFAULT_CMD_QP_GET,
			(struct query){ filter, .driver_errors = &driver_errors },
			(struct delivery){ handler, context }));
}

/* Return: a socket that receives the events. It stays open until the process ends. */
int genl_subscribe(void)
{
	int size = EVENT_BUFFER_BYTES, fd;

	connect_once();
	fd = mnl_socket_get_fd(open_to_module());
	if (setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &event_group, sizeof(u32)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)))
		check_error(errno);
	return fd;
}

/* Return: false if nothing was waiting. The sequence numbers reveal an overflow. */
bool genl_receive(int fd, message_handler *handler, void *context)
{
	static char buffer[NETLINK_RECEIVE_SIZE];
	struct delivery delivery = { handler, context };
	ssize_t len = recv(fd, buffer, sizeof(buffer), MSG_DONTWAIT);

	if (len < 0 && errno == EAGAIN)
		return false;
	if (len >= 0)
		mnl_cb_run(buffer, len, 0, 0, deliver, &delivery);
	else if (errno != ENOBUFS)
		check_error(errno);
	return true;
}

u64 message_number(const struct message *message, enum rdmafault_attr type)
{
	const struct nlattr *attr = message->attr[type];

	if (!attr)
		return 0;
	return mnl_attr_get_payload_len(attr) == sizeof(u64) ? mnl_attr_get_u64(attr) :
							       mnl_attr_get_u32(attr);
}

const char *message_string(const struct message *message, enum rdmafault_attr type)
{
	return message->attr[type] ? mnl_attr_get_str(message->attr[type]) : NULL;
}

/* Return: "?" for a value that only a newer module knows. */
const char *message_name(const struct message *message, enum rdmafault_attr type,
			 struct rf_names names)
{
	u64 value = message_number(message, type);

	if (!message->attr[type])
		return NULL;
	return value < names.count ? rf_name(names, value) : "?";
}

/* Return: DEVICE/PORT, or DEVICE alone for a QP that has no port yet. The caller frees it. */
char *message_link(const struct message *message)
{
	const char *device = message_string(message, RDMAFAULT_A_LINK);
	u64 port = message_number(message, RDMAFAULT_A_PORT);

	return port ? format_string("%s/%llu", device, port) : format_string("%s", device);
}
