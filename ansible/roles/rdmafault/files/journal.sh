# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # guard.sh sets the directories.
# The journal is a stack of commands that undo the guard's changes, one in each numbered file.
# A command is recorded before its change is made, so it must succeed if the change never was.

# Sets "entries" to the journal's files, oldest first.
read_journal() {
	entries=("$state"/journal/*)
	[ -e "${entries[0]}" ] || entries=()
}

# on_undo COMMAND...
on_undo() {
	local entry

	read_journal
	printf -v entry '%s/journal/%04d' "$state" ${#entries[@]}
	printf '%q ' "$@" > "$entry"
	sync "$entry" "$state/journal"
}

# undo_to DEPTH goes on after a failure. An entry that fails stays, for the next run to try again.
undo_to() {
	local i said status=0

	read_journal
	for ((i = ${#entries[@]} - 1; i >= $1; i--)); do
		# shellcheck disable=SC1090
		if said=$(. "${entries[i]}" 2>&1); then
			rm "${entries[i]}"
		else
			echo "$(< "${entries[i]}")failed: $(tail -n 3 <<< "$said")" >&2
			status=1
		fi
	done
	return $status
}
