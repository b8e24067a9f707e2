#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# run.sh WORKLOAD describe|prepare|exercise|check|cleanup
#
# Runs one phase of a workload, which is a file, or a directory with a file "workload".
# Documentation/workloads.md describes the phases, the file, and the helpers that it may call.
#
# The exit status is 0 for success, 1 if a step failed, 2 for a bad file or bad arguments, and 3
# for wrong data. A sweep runs this script hundreds of times under emulation, where each new process
# costs 50 ms, so every phase but "prepare" keeps to the shell's builtins.
#
# The workload shares this shell, so the names that are not meant for it start with "_".
set -Eeuo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

_settings=(summary modules load parameters needs timeout)
_functions=(setup connect io reconnect disconnect teardown recovered)
_file=${1-} _phase=${2-} _step='' _refused=''
[[ $0 == /* ]] && _here=${0%/*} || _here=$PWD/$0 _here=${_here%/run.sh}

_say() {
	printf '%s: %s\n' "$_name${_step:+: $_step}" "$*" >&2
}

# fail MESSAGE
fail() {
	_say "$@"
	exit 1
}

# wrong_data MESSAGE. The mark is a file, so that it also works in a subshell.
wrong_data() {
	: > "$state/.wrong"
	fail "wrong data: $*"
}

# put FILE VALUE
put() {
	local error

	printf '%s\n' "$2" 2> "$state/.error" > "$1" && return
	read -r error < "$state/.error"
	fail "cannot write '$2' to $1: ${error##*: }"
}

# holds FILE VALUE
holds() {
	local value

	{ read -r value < "$1"; } 2> /dev/null && [ "$value" = "$2" ]
}

# wait_until SECONDS COMMAND...
wait_until() {
	local end=$((SECONDS + $1))

	until "${@:2}"; do
		((SECONDS <= end)) || fail "'${*:2}' is still false after $1 s"
		read -r -t 0.03 <> "$state/.idle" || true
	done
}

# verify COMMAND... runs a command whose exit status 3 means wrong data.
verify() {
	local output status cause

	"$@" &> "$state/.output" && return || status=$?
	read -r -d '' output < "$state/.output" || true
	[[ $output != *$'\n'* ]] || printf '%s\n' "$output" >&2
	cause="${1##*/} failed with status $status"
	[[ -z $output || $output == *$'\n'* ]] || cause=${output#"${1##*/}: "}
	[ "$status" -ne 3 ] || wrong_data "$cause"
	_say "$cause"
	return 1
}

# verify_file PATH
verify_file() {
	verify "$rdmafault_io" file "$1" "$state/.journal"
}

# find_device ADDRESS sets DEVICE to the RoCE device that has this IPv4 address.
find_device() {
	local gid index path

	# shellcheck disable=SC2086 # The address is split into its bytes.
	printf -v gid '0000:0000:0000:0000:0000:ffff:%02x%02x:%02x%02x' ${1//./ }
	for index in {0..15}; do
		for path in /sys/class/infiniband/*; do
			# shellcheck disable=SC2034
			DEVICE=${path##*/}
			! holds "$path/ports/1/gids/$index" "$gid" || return 0
		done
	done
	fail "no RoCE device has the address $1; use 'rdmafault lab'," \
		"or set RDMAFAULT_CLIENT and RDMAFAULT_SERVER"
}

mount_configfs() {
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config
}

_refuse() {
	printf '%s\n' "$*" >&2
	_refused=yes
	exit 2
}

# No other command's exit status may pass for "wrong data".
_exit() {
	local status=$?

	[ "$_refused" != reading ] || _refuse "$_file: the workload cannot be read"
	[ -z "$_refused" ] || exit 2
	[[ $_phase != @(exercise|check) || ! -e $state/.wrong ]] || exit 3
	exit $((status != 0))
}

_report_error() {
	[[ $BASH_COMMAND == return* ]] || _say "'${BASH_COMMAND%% *}' failed with status $1"
}

# If the command that failed is the one that reads the file, bash has already named the line.
_refuse_line() {
	[[ ${BASH_SOURCE[1]} != "$0" ]] || exit 2
	_refuse "$_file: line $1: '${BASH_COMMAND%% *}' failed"
}

# Sets _names to the names of all variables that start with a letter.
_list_variables() {
	eval '_names=(' '"${!'{{a..z},{A..Z}}'@}"' ')'
}

_read_workload() {
	local _text _known _names _word

	[[ -f $_file && -r $_file ]] || _refuse "$_file: there is no such workload file"
	! IFS= read -r -d '' -n 65537 _text < "$_file" ||
		_refuse "$_file: a workload must be UTF-8 text of at most 64 KiB"
	_list_variables
	_known=" ${_names[*]} "

	_refused=reading
	trap '_refuse_line $LINENO' ERR
	# shellcheck disable=SC1090
	if [[ $_text == *$'\r'* || $_text == $'\xef\xbb\xbf'* ]]; then
		_text=${_text#$'\xef\xbb\xbf'} _text=${_text//$'\r\n'/$'\n'}
		. <(printf '%s\n' "${_text//$'\r'/$'\n'}")
	else
		. "$_file"
	fi
	_refused=''

	_list_variables
	for _word in "${_names[@]}"; do
		[[ $_word != *[a-z]* || $_known == *" $_word "* || ${!_word@a} == *x* ]] ||
			_refuse "$_file: unknown setting '$_word'; the settings are: ${_settings[*]}." \
				"Name your own variables in upper case"
	done
	for _word in "${_functions[@]}"; do
		declare -F "$_word" > /dev/null || _refuse "$_file: the function '$_word' is missing"
	done
	[[ -n ${summary-} && $summary != *[[:cntrl:]]* ]] ||
		_refuse "$_file: 'summary' must be one line of text"
	[[ ${timeout-} =~ ^[1-9][0-9]{0,3}$ ]] ||
		_refuse "$_file: 'timeout' must be a number of seconds from 1 to 9999"
	# A list may be an array or a string.
	read -r -d '' -a modules <<< "${modules[*]//-/_}" || true
	read -r -d '' -a load <<< "${load[*]//-/_}" || true
	read -r -d '' -a parameters <<< "${parameters[*]}" || true
	read -r -d '' -a needs <<< "${needs[*]}" || true
	for _word in "${modules[@]}" "${load[@]}"; do
		[[ $_word =~ ^[[:alnum:]_]+$ ]] ||
			_refuse "$_file: ${_word@Q} is not the name of a module"
	done
	for _word in "${parameters[@]}"; do
		[[ $_word == ?*.?*=* && " ${modules[*]} ${load[*]} " == *" ${_word%%.*} "* ]] ||
			_refuse "$_file: ${_word@Q} in 'parameters' is not MODULE.NAME=VALUE," \
				"with a module from 'modules' or 'load'"
	done
	for _word in "${needs[@]}"; do
		[[ $_word == ?*:?* ]] || _refuse "$_file: ${_word@Q} in 'needs' is not PROGRAM:PACKAGE"
	done
}

_run() {
	_step=$1
	"$1"
}

# The server's data is new, so the journal of verify_file starts again.
_set_up() {
	: > "$state/.journal"
	: > "$state/.serving"
	_run setup
	echo yes > "$state/.serving"
}

_describe() {
	printf 'summary %s\nmodules%s\ntimeout %s\n' "$summary" "${modules[*]:+ ${modules[*]}}" "$timeout"
}

_load() {
	local parameter own=()

	[ ! -e "/sys/module/$1/initstate" ] || return 0
	for parameter in "${parameters[@]}"; do
		[[ $parameter != "$1".* ]] || own+=("${parameter#*.}")
	done
	modprobe "$1" "${own[@]}" || fail "cannot load the module $1; 'rdmafault lab --kernel debug'" \
		"has the modules of all the workloads that come with rdmafault"
}

_prepare() {
	local _word

	for _word in "${needs[@]}"; do
		type -P "${_word%%:*}" > /dev/null ||
			fail "${_word%%:*} is missing; install the Debian package ${_word#*:}"
	done
	[ -x "$rdmafault_io" ] || fail "$rdmafault_io is missing; run 'make tools'"
	for _word in "$client" "$server"; do
		[[ $_word =~ ^((0|[1-9][0-9]{0,2})\.){3}(0|[1-9][0-9]{0,2})$ ]] ||
			fail "${_word@Q} is not an IPv4 address"
		find_device "$_word"
	done
	[ $EUID -eq 0 ] || fail "a workload must run as root"
	for _word in "${load[@]}" "${modules[@]}"; do
		_load "$_word"
	done
	[ ! -e "$state/.prepared" ] || return 0
	mkdir -p "$state"
	[ -p "$state/.idle" ] || mkfifo "$state/.idle"
	! declare -F prepare > /dev/null || _run prepare
	: > "$state/.prepared"
}

_exercise() {
	_set_up
	_run connect
	_run io
	_run reconnect
	_run io
	: > "$state/.serving"
	_run disconnect
	_run teardown
}

# The server must serve again without a restart, unless it was only half there.
_check() {
	if ! holds "$state/.serving" yes; then
		_run disconnect
		_run teardown
		_set_up
	fi
	_run recovered
}

# "set -e" has no effect inside a command whose status is tested, so it is set in a subshell.
_cleanup() {
	local _next _status=0

	: > "$state/.serving"
	trap - ERR
	set +e
	for _next in disconnect teardown; do
		(set -e; trap '_report_error $?' ERR; _run $_next)
		_status=$((_status | $?))
	done
	exit $_status
}

[[ $# -eq 2 && $_phase == @(describe|prepare|exercise|check|cleanup) ]] ||
	_refuse "usage: run.sh WORKLOAD describe|prepare|exercise|check|cleanup"
[[ $_file == /* ]] || _file=$PWD/$_file
[ ! -d "$_file" ] || _file=${_file%/}/workload
_name=${_file%/workload} _name=${_name##*/} _name=${_name%.workload}

# shellcheck disable=SC2034 # The workload reads these variables.
readonly client=${RDMAFAULT_CLIENT:-192.0.2.1} server=${RDMAFAULT_SERVER:-192.0.2.2} \
	directory=${_file%/*} state=/run/rdmafault-workloads/$_name shipped=$_here \
	rdmafault_io=$_here/../rdmafault-io
summary='' modules=() load=() parameters=() needs=() timeout=60

trap _exit EXIT
_read_workload
trap '_report_error $?' ERR
case $_phase in
exercise | check)
	[ -e "$state/.prepared" ] || _refuse "$_name: the phase 'prepare' must come first"
	[ ! -e "$state/.wrong" ] || rm "$state/.wrong"
	;;
cleanup)
	[ -e "$state/.prepared" ] || exit 0
	;;
esac
"_$_phase"
