// SPDX-License-Identifier: GPL-2.0
/* This file compares a group of failed attempts with those that succeeded. */
#include "group.h"

/* Source ports vary by themselves, so a few that fail and work at the same time prove nothing. */
#define SPORTS_MIN 2

enum trait_flag {
	OF_NETWORK = BIT(0),	/* It can explain only the loss of a message. */
	OF_SERVER = BIT(1),	/* It can explain only what the server did. */
	CONCURRENT = BIT(2),	/* It counts only between the same hosts, at the same time. */
};

struct trait_info {
	enum trait differs_by;
	const char *phrase;	/* This comes before the values. */
	const char *(*value)(const struct attempt *attempt);
	unsigned int flags;
};

static const char *family_value(const struct attempt *attempt)
{
	if (attempt->request.protocol != PROTOCOL_ROCE_V2)
		return protocol_text(attempt->request.protocol);
	return temp_format("RoCEv2 with %s GIDs", family_text(&attempt->client));
}

static const char *vlan_value(const struct attempt *attempt)
{
	return attempt->request.vlan == NO_VLAN ? "no VLAN" :
						  temp_format("VLAN %d", attempt->request.vlan);
}

static const char *dscp_value(const struct attempt *attempt)
{
	return temp_format("%u", attempt->request.dscp);
}

static const char *sport_value(const struct attempt *attempt)
{
	return temp_format("%u", attempt->request.sport);
}

static const char *service_value(const struct attempt *attempt)
{
	return service_text(attempt->request.service);
}

/* The first trait that differs is the most likely to matter. */
static const struct trait_info traits[] = {
	{ TRAIT_FAMILY, "use", family_value },
	{ TRAIT_VLAN, "use", vlan_value },
	{ TRAIT_DSCP, "use DSCP", dscp_value, OF_NETWORK },
	{ TRAIT_PEER, "go to", server_text },
	{ TRAIT_NONE, "go to", service_value, OF_SERVER },
	{ TRAIT_PEER, "come from", client_text },
	{ TRAIT_SPORT, "use UDP source port", sport_value, OF_NETWORK | CONCURRENT },
};

struct successes {
	struct attempt **attempts;
	size_t count;
	bool same_hosts;
	bool concurrent;	/* One of them succeeded while the first failure was in progress. */
};

/* The attempts between the same hosts differ least, so if there are any, only they are used. */
static struct successes find_successes(struct group *group)
{
	const struct attempt *first = group->attempts[0];
	struct successes found = {};

	array_for_each(attempt, group->attempts, group->count) {
		struct direction *direction = direction_of_attempt(group->log, *attempt);

		if (direction)
			direction->visitor = first;
	}
	array_for_each(each, group->log->attempts, group->log->attempt_count) {
		const struct direction *direction = direction_of_attempt(group->log, *each);
		bool same_hosts = direction && direction->visitor == first;

		if (!attempt_succeeded(*each) || !attempt_has(*each, MESSAGE_REQ))
			continue;
		group->clients_connect |= names_contain(&group->clients, client_text(*each));
		group->servers_connect |= names_contain(&group->servers, server_text(*each));
		if (same_hosts && !found.same_hosts) {
			found.same_hosts = true;
			found.count = 0;
		}
		if (same_hosts == found.same_hosts)
			*array_append(found.attempts, found.count) = *each;
		found.concurrent |= same_hosts && (*each)->start > first->start &&
				    (*each)->start < first->end;
	}
	return found;
}

/* Return: a sentence if no attempt that succeeded shares its value with one that failed. */
static char *find_difference(const struct group *group, const struct successes *successes,
			     const struct trait_info *trait)
{
	struct names failed = {}, succeeded = {};
	size_t least = trait->flags & CONCURRENT ? SPORTS_MIN : 1;
	char *sentence = NULL;
	bool shared = false;

	array_for_each(attempt, group->attempts, group->count)
		if (attempt_has(*attempt, MESSAGE_REQ))
			names_add(&failed, trait->value(*attempt));
	array_for_each(attempt, successes->attempts, successes->count) {
		const char *value = trait->value(*attempt);

		shared = names_contain(&failed, value);
		if (shared)
			break;
		names_add(&succeeded, value);
	}
	if (!shared && min(failed.count, succeeded.count) >= least)
		sentence = format_string("The connects that fail %s %s, and those that work %s %s.",
					 trait->phrase, names_text(&failed), trait->phrase,
					 names_text(&succeeded));
	names_free(&failed);
	names_free(&succeeded);
	return sentence;
}

/* This adds each difference as evidence, and keeps the first in @group. */
void group_compare(struct group *group)
{
	unsigned int ignored = attempt_was_lost(group->attempts[0]) ? OF_SERVER : OF_NETWORK;
	struct successes successes = find_successes(group);

	if (!successes.count)
		return;
	if (!successes.concurrent)
		ignored |= CONCURRENT;
	finding_add_evidence(&group->finding, "%s%s succeeded.",
			     count_text(successes.count, "other connect"),
			     successes.same_hosts ? " between the same hosts" : "");
	array_for_all(trait, traits) {
		char *sentence = trait->flags & ignored ? NULL :
							  find_difference(group, &successes, trait);

		if (sentence)
			finding_add_evidence(&group->finding, "%s", sentence);
		if (sentence && !group->difference) {
			group->difference = sentence;
			group->differs_by = trait->differs_by;
		} else {
			free(sentence);
		}
	}
	free(successes.attempts);
}
