#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# build.sh debug|SOURCE-TREE [FRAGMENT...]
#
# Builds a kernel with debug.config and the fragments, in a directory of the cache with the
# layout that kernel.sh describes, and prints that directory. Nothing is written to the source.
# "debug" is the debug kernel's own source. That never changes, so it is built only once.
# shellcheck disable=SC2004,SC2034,SC2178 # The arrays are associative, and are passed by name.
set -euo pipefail

. "$(dirname "$(readlink -f "$0")")/common.sh"
. "$here/kbuild.sh"

# read_options ARRAY FILE puts each option's value in the array. A later line overrides an earlier one.
read_options() {
	local -n values=$1
	local LC_ALL=C text line number=0 name='(CONFIG_[A-Za-z0-9_]+)' blank='[[:space:]]*'
	local value='("([^"\\]|\\.)*"|[YyMmNn]|-?[0-9]+|(0[xX])?[0-9A-Fa-f]+)'

	[[ -r $2 && ! -d $2 ]] || die "cannot read the configuration fragment $2"
	# This succeeds only if it stops before the end of the file, at a NUL or at the limit.
	! IFS= read -r -d '' -n 1048576 text < "$2" ||
		die "$2 is not a configuration fragment: it must be text in UTF-8, and smaller than 1 MiB"
	while IFS= read -r line; do
		number=$((number + 1))
		if [[ $line =~ ^$blank#$blank$name${blank}is${blank}not${blank}set$blank$ ]]; then
			values[${BASH_REMATCH[1]}]=n
		elif [[ $line =~ ^$blank$name$blank=$blank$value$blank(#.*)?$ ]]; then
			values[${BASH_REMATCH[1]}]=${BASH_REMATCH[2]}
			[[ ${BASH_REMATCH[2]} != [YMN] ]] || values[${BASH_REMATCH[1]}]=${BASH_REMATCH[2],}
		elif [[ ! $line =~ ^$blank(#.*)?$ || $line == *$'\r'?* ]]; then
			line=${line%$'\r'} line=${line:0:80}
			die "$2:$number: expected a line such as CONFIG_NAME=y, CONFIG_NAME=\"text\" or" \
				"'# CONFIG_NAME is not set', not '${line//[^[:print:]]/?}'"
		fi
	done <<< "${text#$'\xef\xbb\xbf'}"
}

# print_options ARRAY
print_options() {
	local -n values=$1
	local name

	for name in "${!values[@]}"; do
		echo "$name=${values[$name]}"
	done | LC_ALL=C sort
}

# not_taken ARRAY BUILD-TREE prints the options that have another value in the tree's .config.
not_taken() {
	print_options "$1" | awk -F = '
		NR == FNR { if (/^CONFIG_/) got[$1] = substr($0, length($1) + 2); next }
		{ value = $1 in got ? got[$1] : "n" }
		value "" != substr($0, length($1) + 2) { printf "%s%s (it is %s)", n++ ? ", " : "", $0, value }
	' "$2/.config" -
}

# configure BUILD-TREE
configure() {
	local refused

	mkdir -p "$1"
	# Of two members of a choice, Kconfig takes the later one.
	{ print_options debug; print_options wanted; } > "$1/lab.config"
	debug_make "$source" "$1" KCONFIG_ALLCONFIG="$1/lab.config" allnoconfig ||
		die "the kernel in $source could not be configured"
	refused=$(not_taken wanted "$1")
	[ -z "$refused" ] || die "Kconfig did not take $refused. Check the name, and add the options that it depends on"
	refused=$(missing_options "$1/.config")
	[ -z "$refused" ] || die "the kernel would lack these options, which the lab needs: $refused"
}

build() {
	debug_make "$source" "$folder/build" bzImage modules || die "the kernel in $source does not build"
	install_kernel "$folder"
}

# Two kinds of files hold the build tree's absolute path, and are corrected in the copy. The commands that
# built objtool would otherwise rebuild it, and then every object. Objects for gcov name their files
# of counts. The two directories' names are equally long, so a binary file stays valid.
copy_debug_build() {
	local plain file directories

	plain=$("$here/kernel.sh" debug)
	rm -rf "$folder/copy"
	cp -a --reflink=auto "$plain/build" "$folder/copy"
	mapfile -t directories < <(find "$folder/copy" -name '*.gcno' -printf '%h\n' | sort -u)
	while read -r file; do
		LC_ALL=C sed -i "s|/${plain##*/}/build|/${folder##*/}/build|g" "$file"
		touch -r "$plain/build${file#"$folder/copy"}" "$file"
	done <<< "$(grep -rlF "/${plain##*/}/build" "$folder/copy/tools" "${directories[@]}")"
	mv "$folder/copy" "$folder/build"
}

declare -A debug=() wanted=()
read_options debug "$here/debug.config"
for fragment in "${@:2}"; do
	read_options wanted "$fragment"
done
for option in "${!wanted[@]}"; do
	unset "debug[$option]"
done
"$here/packages.sh" --check debug

if [ "$1" = debug ]; then
	[ ${#wanted[@]} -gt 0 ] || exec "$here/kernel.sh" debug
	source=$("$here/kernel.sh" source)
	folder=$cache/kernels/debug-$({ print_options debug; print_options wanted; } | sha256sum | cut -c -12)
	if [ ! -e "$folder/.complete" ]; then
		# A fragment is tried first, so that a mistake in it costs neither a build nor a copy.
		trial=$(mktemp -d "$cache/kernels/trial.XXXXXX")
		trap 'rm -rf "$trial"' EXIT
		configure "$trial"
		lock "$folder" "$folder.lock"
	fi
	if [ ! -e "$folder/.complete" ]; then
		[ -d "$folder/build" ] || copy_debug_build
		say "building the debug kernel with your options in $folder"
		configure "$folder/build"
		build
	fi
else
	source=$(realpath "$1")
	folder=$cache/kernels/source-$({ echo "$source"; print_options wanted; } | sha256sum | cut -c -12)
	lock "$folder" "$folder.lock"
	configure "$folder/build"
	lacking=$(not_taken debug "$folder/build")
	[ -z "$lacking" ] || say "this kernel does not take these options of the debug kernel: $lacking"
	say "building $source in $folder"
	build
fi
echo "$folder"
