// SPDX-License-Identifier: GPL-2.0
/*
 * This file follows each port's state and GID table. Sysfs shows both without the module. The
 * module's events add exact times, and the changes that are undone between two samples.
 */
#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include "state.h"

/* Each port takes a descriptor, and on hardware a firmware command for each sample. */
#define PORTS_MAX 128
/* A table has up to 1,024 slots, and is filled from its start. A gap this long ends the search. */
#define EMPTY_GIDS_MAX 32
/* This is a value of enum ibv_port_state. */
#define STATE_ACTIVE 4

static bool port_read(const struct port *port, const char *file, char *line, int size)
{
	return sysfs_read(temp_format("/proc/self/fd/%d/%s", port->dir, file), line, size);
}

/* Return: -1 if it cannot be read. */
static int netdev_number(const char *netdev, const char *attribute)
{
	char line[32];

	return *netdev && sysfs_read(temp_format("/sys/class/net/%s/%s", netdev, attribute), line,
				     sizeof(line)) ? (int)strtol(line, NULL, 0) : -1;
}

static bool read_gid(const struct port *port, u32 index, struct gid *gid)
{
	char line[64];

	*gid = (struct gid){ .index = index, .present = true };
	if (!port_read(port, temp_format("gids/%u", index), line, sizeof(line)) ||
	    !rf_addr_parse(&gid->addr, line, strlen(line)))
		return false;
	/* An empty slot of an InfiniBand port still has the subnet's prefix. */
	if (!port->ethernet)
		return gid->addr.words[2] | gid->addr.words[3];
	if (!rf_addr_is_set(&gid->addr))
		return false;
	port_read(port, temp_format("gid_attrs/ndevs/%u", index), gid->netdev, sizeof(gid->netdev));
	gid->mtu = netdev_number(gid->netdev, "mtu");
	gid->roce_v1 = port_read(port, temp_format("gid_attrs/types/%u", index), line,
				 sizeof(line)) && strstr(line, "v1") && *gid->netdev;
	return true;
}

static void add_gid(struct port *port, const struct gid *found)
{
	for_each_gid(gid, port)
		if (gid->index == found->index && rf_addr_equal(&gid->addr, &found->addr)) {
			gid->present = true;
			gid->mtu = found->mtu;
			return;
		}
	*array_append(port->gids, port->gid_count) = *found;
}

/* @time is 0 for the first reading. */
static void read_gids(struct port *port, u64 time)
{
	u32 index, end = EMPTY_GIDS_MAX;
	struct gid found;

	for_each_gid(gid, port) {
		gid->present = false;
		end = max(end, gid->index + 1);
	}
	for (index = 0; index < end; index++) {
		if (!read_gid(port, index, &found))
			continue;
		found.added = time;
		add_gid(port, &found);
		end = max(end, index + 1 + EMPTY_GIDS_MAX);
	}
	for_each_gid(gid, port)
		if (!gid->present && !gid->removed)
			gid->removed = time;
}

static void count_connects(struct port *port)
{
	static const char *const files[CM_COUNTERS] = {
		[CM_REQ_SENT] = "cm_tx_msgs/req", [CM_REQ_RESENT] = "cm_tx_retries/req",
		[CM_REP_RECEIVED] = "cm_rx_msgs/rep", [CM_REJ_RECEIVED] = "cm_rx_msgs/rej",
	};
	char line[32];
	int i;

	for (i = 0; i < CM_COUNTERS; i++) {
		u64 count = port_read(port, files[i], line, sizeof(line)) ?
			    strtoull(line, NULL, 10) : 0;

		port->cm[i] = count - min(count, port->cm[i]);
	}
}

static void set_down(struct port *port, bool down, u64 time)
{
	if (down && !port->set_down && !port->no_carrier) {
		int flags = netdev_number(port->netdev, "flags");

		port->set_down = flags >= 0 && !(flags & IFF_UP);
		port->no_carrier = !netdev_number(port->netdev, "carrier");
	}
	if (down == port->down || time < port->changed)
		return;
	if (down && !port->downs++)
		port->first_down = time;
	if (!down)
		port->time_down += time - port->changed;
	port->down = down;
	port->changed = time;
}

/* A driver may fail a query, so only the loss of the attribute means that the device has gone. */
static void read_state(struct port *port, u64 time)
{
	char line[32];
	bool down;

	if (!port_read(port, "state", line, sizeof(line))) {
		if (faccessat(port->dir, "state", F_OK, 0))
			port->removed = time;
		return;
	}
	down = strtol(line, NULL, 10) < STATE_ACTIVE;
	port->seen_down |= down;
	set_down(port, down, time);
}

static void add_port(struct host_state *host, const char *path)
{
	const char *device = path + strlen(DEVICES);
	struct port port = { .dir = open(path, O_PATH | O_CLOEXEC) };
	char line[32];

	if (!port_read(&port, "state", line, sizeof(line))) {
		close(port.dir);
		return;
	}
	port.link = format_string("%.*s%s", (int)strcspn(device, "/"), device, strrchr(path, '/'));
	port.name = escaped(port.link);
	port.ethernet = port_read(&port, "link_layer", line, sizeof(line)) &&
			!strcmp(line, "Ethernet");
	read_gids(&port, 0);
	if (port.gid_count)
		memcpy(port.netdev, port.gids->netdev, sizeof(port.netdev));
	count_connects(&port);
	read_state(&port, realtime_ns());
	port.began_down = port.down;
	*array_append(host->ports, host->port_count) = port;
}

void ports_begin(struct host_state *host)
{
	glob_t paths = {};

	glob(DEVICES "*/ports/*", 0, NULL, &paths);
	array_for_each(path, paths.gl_pathv, min(paths.gl_pathc, PORTS_MAX))
		add_port(host, *path);
	if (paths.gl_pathc > PORTS_MAX)
		lines_add(&host->report->notes, "Only the first %d of the host's %zu RDMA ports were watched for events.",
			  PORTS_MAX, paths.gl_pathc);
	globfree(&paths);
}

void ports_sample(struct host_state *host, bool with_gids)
{
	for_each_port(port, host) {
		u64 now = realtime_ns();

		if (!port->removed)
			read_state(port, now);
		if (with_gids && !port->removed)
			read_gids(port, now);
	}
}

/* An event of a whole device has a link without a port. */
void ports_add_event(struct host_state *host, json_object *event, u64 time)
{
	const char *link = string_member(event, "link");
	size_t len = strlen(link);
	u32 type = 0;

	while (type < EVENT_COUNT && !member_is(event, "type", rf_async_events[type].name))
		type++;
	if (type == EVENT_COUNT || rf_async_events[type].scope != RF_OF_LINK)
		return;
	for_each_port(port, host) {
		if (port->removed || strncmp(port->link, link, len) ||
		    (port->link[len] && port->link[len] != '/'))
			continue;
		event_count_add(&port->events[type], (struct frame_ref){ .time = time });
		if (type == EVENT_GID_CHANGE)
			read_gids(port, time);
		else if (type == EVENT_PORT_ERR || type == EVENT_PORT_ACTIVE)
			set_down(port, type == EVENT_PORT_ERR, time);
	}
}

void ports_end(struct host_state *host)
{
	ports_sample(host, true);
	for_each_port(port, host) {
		count_connects(port);
		if (port->down && host->report->end > port->changed)
			port->time_down += host->report->end - port->changed;
		close(port->dir);
	}
}

const struct port *port_find(const struct host_state *host, const char *link)
{
	for_each_port(port, host)
		if (!strcmp(port->link, link))
			return port;
	return NULL;
}

const struct gid *port_find_gid(const struct port *port, const struct rf_addr *addr)
{
	for_each_gid(gid, port)
		if (rf_addr_equal(&gid->addr, addr))
			return gid;
	return NULL;
}

/* Return: whether either end of the QP's connection is on @port. */
bool port_carries(const struct port *port, const struct qp_record *qp)
{
	return !strcmp(qp->link, port->link) || port_find_gid(port, &qp->peer) ||
	       (qp->in_line && port_find_gid(port, &qp->local));
}

bool port_is_selected(const struct host_state *host, const struct port *port)
{
	const char *number = strrchr(port->link, '/');

	if (!(host->filter.selectors & ~BIT(RF_SEL_LINK)))
		return rf_selection_matches_link(&host->filter,
						 temp_format("%.*s", (int)(number - port->link),
							     port->link),
						 strtoul(number + 1, NULL, 10));
	for_each_qp(qp, host->qps)
		if (port_carries(port, qp))
			return true;
	return false;
}
