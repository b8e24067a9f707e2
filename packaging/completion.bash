# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completes rdmafault's arguments. Every word comes from the program's own tables.

_rdmafault() {
	local program=${1/#\~/$HOME} current=$2 previous=$3 word
	local -a before=()

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $word == -j || $word == --json ]] || before+=("$word")
	done
	COMPREPLY=()
	if [ "$previous" = -- ]; then
		mapfile -t COMPREPLY < <(compgen -c -- "$current")
	elif [[ " ${before[*]} " != *' -- '* ]]; then
		word=$("$program" --complete "${before[@]}" "$current" 2> /dev/null)
		mapfile -t COMPREPLY < <(compgen -W "$word" -- "$current")
	fi
}

complete -o default -F _rdmafault rdmafault
