#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# man.sh CONTROLLER DIRECTORY PATH-OF-THE-MANUAL
#
# Writes a man page for the controller and for each command, from their --help.
set -euo pipefail

controller=$1 directory=$2 manual=$3
version=$("$controller" --version)
commands=$("$controller" --help | grep '^  [a-z]\+  ')

# The usage is the synopsis. Prose is filled, and indented lines stay as they are.
to_roff() {
	sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/^\./\\\&./' | awk '
		function end_block() { if (block) print ".EE"; block = 0 }
		NR == 1 { print ".SH SYNOPSIS\n.nf"; usage = 1 }
		usage && NF { sub(/^(Usage: |       )rdmafault/, "\\fBrdmafault\\fR"); print; next }
		usage { print ".fi\n.SH DESCRIPTION"; usage = 0; next }
		/^Examples?:$/ { end_block(); print ".SH EXAMPLES"; gap = 0; next }
		/^Options:$/ { end_block(); print ".SH OPTIONS"; gap = 0; next }
		!NF { end_block(); gap = 1; next }
		/^(The e|E)xit status/ && gap { print ".SH EXIT STATUS"; sub(/^Exit status: /, ""); gap = 0 }
		gap { print ".PP"; gap = 0 }
		/^ / && !block { print ".EX"; block = 1 }
		/^[^ ]/ { end_block() }
		{ print }
		END { end_block() }'
}

# page NAME SUMMARY SEE-ALSO < HELP
page() {
	{
		printf '.TH %s 8 "" "%s" "System Administration"\n' "${1^^}" "$version"
		printf '.SH NAME\n%s \\- %s\n' "$1" "$2"
		to_roff
		printf '.SH SEE ALSO\n.ad l\n.nh\n%s\n.PP\nThe manual, in %s\n' "$3" "$manual"
	} > "$directory/$1.8"
}

mkdir -p "$directory"
"$controller" --help | page rdmafault 'inject faults into RDMA, and count retransmits' \
	"$(awk '{ print ".BR rdmafault\\-" $1 " (8)," }' <<< "$commands" | sed '$s/,$//')"
while read -r command summary; do
	"$controller" help "$command" | page "rdmafault-$command" "$summary" '.BR rdmafault (8)'
done <<< "$commands"
