# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completion for rdmafault. Every word comes from the program's own --help.

# Those in the usage, and in the first column of the table.
_rdmafault_options() {
	sed -nE -e 's/\[-j\]/--json/' -e '1,/^$/p' -e 's/^  ((-., )?--[a-z-]+).*/\1/p' |
		grep -oE -e '--[a-z][a-z-]*'
	echo --help
}

# "rule add RULE | del ID" has add and del.
_rdmafault_subcommands() {
	sed '/^$/q' | grep -oE "( $1| \|) [a-z]+" | sed 's/.* //'
}

_rdmafault() {
	local program=${1/#\~/$HOME} current=$2 previous=$3 word words
	local -a before=()

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $word == -j || $word == --json ]] || before+=("$word")
	done
	COMPREPLY=()
	if [ "$previous" = -- ]; then
		mapfile -t COMPREPLY < <(compgen -c -- "$current")
		return
	elif [[ " ${before[*]} " == *' -- '* ]]; then
		return
	elif [[ $current == -* ]]; then
		words=$("$program" help "${before[@]:0:1}" 2> /dev/null | _rdmafault_options)
	elif [[ ${before[*]} =~ ^(help)?$ ]]; then
		words=$("$program" help | sed -nE 's/^  ([a-z]+)  .*/\1/p')
	elif [ ${#before[@]} -eq 1 ]; then
		words=$("$program" help "${before[0]}" 2> /dev/null | _rdmafault_subcommands "${before[0]}")
	elif [[ ${before[*]} =~ ^scenario\ (show|check|run)$ ]]; then
		words=$("$program" scenario list | grep -oE '^[a-z][a-z0-9-]*')
	fi
	mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$current")
}

complete -o default -F _rdmafault rdmafault
