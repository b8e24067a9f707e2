# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # The control node writes the settings.
#
# bash guard.sh claim | poll | ask NUMBER STEP [ARGUMENT...] | abort REASON | fetch FILE | release
#
# The guard is a detached process that makes every change to a host, and undoes it. It lives from
# "claim" until "release", or until the heartbeats stop. "poll", "ask" and "abort" are heartbeats.
#
# The calls and the guard talk through files in this script's directory. That is in /run, so a
# fault that stalls the host's disks does not stall the heartbeat. The journal is on a disk, so
# that the next run can finish the undoing if the host crashes.
set -u

run=${0%/*}
state=/var/lib/rdmafault-role
PATH=$PATH:/usr/sbin:/sbin

# shellcheck disable=SC1091
. "$run/settings"
. "$run/journal.sh"
. "$run/install.sh"
. "$run/steps.sh"

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

# Sets "now" to the seconds since boot, which a change of the wall clock does not affect.
read_clock() {
	IFS=. read -r now _ < /proc/uptime
}

# within SECONDS COMMAND... repeats the command until it succeeds.
within() {
	local deadline

	read_clock
	deadline=$((now + $1))
	shift
	until "$@"; do
		read_clock
		[ "$now" -lt "$deadline" ] || return 1
		sleep 0.5
	done
}

# Only the first reason is kept.
stop() {
	[ -s "$run/stop" ] || printf '%s\n' "$1" > "$run/stop"
}

beat() {
	read_clock
	echo "$now" > "$run/beat"
}

is_abandoned() {
	local latest

	# The file is empty for a moment while it is written.
	! read -r latest < "$run/beat" || last_beat=$latest
	read_clock
	[ $((now - last_beat)) -gt "$heartbeat_timeout" ]
}

# The step does not inherit the lock, because a process that it starts may outlive the guard.
take_step() {
	local number step status

	read -r number step < "$run/request"
	rm "$run/request"
	# shellcheck disable=SC2086 # A step's arguments are numbers and keywords.
	(set -e; step_$step) > "$run/output" 2>&1 9<&-
	status=$?
	if [ $status -eq 0 ]; then
		echo "$number" > "$run/step"
	else
		stop "the step '${step%% *}' failed: $(tail -n 20 "$run/output")"
	fi
}

# A step is never interrupted, because a package manager that is killed leaves a broken system.
# No fault is delayed by that: between "start" and "end", the guard is in no step.
serve() {
	local last_beat=0

	trap 'stop "its guard got SIGTERM"' TERM
	until [ -s "$run/stop" ]; do
		if is_abandoned; then
			stop "it heard nothing from the control node for $heartbeat_timeout s"
		elif [ -e "$run/request" ]; then
			take_step
		else
			sleep 0.5
		fi
	done
	undo_to 0 2> "$run/left" 9<&-
	echo yes > "$run/finished"
	until [ -e "$run/released" ] || is_abandoned; do
		sleep 0.5
	done
	cat "$run/stop" "$run/left" | timeout 5 logger -t rdmafault-role
	rm -f "$state/owner"
	rmdir "$state/journal" "$state"
	# If the guard of an earlier run was killed, its directory is still there.
	rm -rf "$run" "$(cat "$run/previous")"
}

# The guard inherits the lock. The last guard may have removed the directory just before the lock
# was granted, and then another run could lock a new one. The short wait is for the last "sleep"
# of a guard that was killed.
claim() {
	mkdir -p "$state" && exec 9< "$state" || exit 1
	if ! flock -w 3 9 || [ ! "$state" -ef /proc/self/fd/9 ]; then
		fail "another run of the role is using this host; its files are in $(cat "$state/owner")"
	fi
	mkdir -p "$state/journal" && chmod 700 "$state" || exit 1
	[ ! -s "$state/owner" ] || cp "$state/owner" "$run/previous"
	echo "$run" > "$state/owner"
	beat
	(cd / && exec setsid "$BASH" "$0" serve) < /dev/null > /dev/null 2>&1 &
	echo $! > "$run/guard"
}

# Prints the guard's state, with a NUL before each field.
poll() {
	local field text

	beat
	if ! kill -0 "$(< "$run/guard")" 2> /dev/null; then
		stop "its guard was killed"
		claim
	fi
	for field in finished step seed duration ended stop left; do
		text=''
		[ ! -e "$run/$field" ] || read -r -d '' text < "$run/$field"
		printf '\0%s=%s' "$field" "$text"
	done
}

ask() {
	echo "$*" > "$run/request.new"
	mv "$run/request.new" "$run/request"
	poll
}

abort() {
	stop "$1"
	poll
}

fetch() {
	printf '\0%s=' data
	[ ! -e "$run/$1" ] || base64 -w 0 "$run/$1"
}

release() {
	: > "$run/released"
	within "$heartbeat_timeout" test ! -e "$run"
}

"$@"
