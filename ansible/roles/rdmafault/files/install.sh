# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # The control node writes the settings.
# These functions install rdmafault for the guard, from packages or from a build's files.

on_uninstall() {
	[ -n "$keep_installed" ] || on_undo "$@"
}

# refuse_upgrades NAME...
refuse_upgrades() {
	[[ $# -eq 0 || -n $keep_installed ]] ||
		fail "installing would replace $*, which cannot be undone; upgrade or remove that first, or set rdmafault_keep_installed"
}

deb_status() {
	dpkg-query -W -f '${db:Status-Status}' "$1" 2> /dev/null
}

# deb_has NAME|FILE
deb_has() {
	local name=$1

	[[ $1 != /* ]] || name=$(dpkg-deb -f "$1" Package)
	[ "$(deb_status "$name")" = installed ] || return 1
	[[ $1 != /* || $(dpkg-query -W -f '${Version}' "$name") == "$(dpkg-deb -f "$1" Version)" ]]
}

# deb_remove NAME... -- NAME... also purges the packages after "--". Unlike apt, dpkg refuses
# to remove a package that another has come to depend on. It does not wait for its lock.
deb_remove() {
	local names=" $* "

	export DEBIAN_FRONTEND=noninteractive
	# shellcheck disable=SC2086 # A package's name is one word.
	within 60 dpkg --remove ${names/ -- / } &&
		{ [ -z "${names#* -- }" ] || dpkg --purge ${names#* -- }; }
}

deb_install() {
	local apt=(env LC_ALL=C DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-remove
		--no-install-recommends -o DPkg::Lock::Timeout=120 -o APT::Keep-Downloaded-Packages=false)
	local plan verb name version new=() configured=() upgrades=()

	plan=$("${apt[@]}" --simulate "$@") || fail "$plan"
	while read -r verb name version _; do
		[ "$verb" = Inst ] || continue
		if [[ $version == \[* ]]; then
			upgrades+=("$name")
		elif [ "$(deb_status "$name")" = config-files ]; then
			configured+=("$name")
		else
			new+=("$name")
		fi
	done <<< "$plan"
	refuse_upgrades "${upgrades[@]}"
	on_uninstall deb_remove "${configured[@]}" -- "${new[@]}"
	"${apt[@]}" "$@"
}

# rpm_has NAME|FILE
rpm_has() {
	local name=$1

	[[ $1 != /* ]] || name=$(rpm -qp "$1")
	rpm -q --quiet "$name"
}

rpm_remove() {
	local package installed=()

	for package; do
		! rpm_has "$package" || installed+=("$package")
	done
	[ ${#installed[@]} -eq 0 ] || rpm -e "${installed[@]}"
}

# dnf prints its plan only for people to read, so the plan is taken from what it downloads.
# That leaves out the packages that are given as files.
rpm_install() {
	local dnf=(dnf install -qy --setopt=install_weak_deps=False)
	local file name new=() upgrades=()

	"${dnf[@]}" --downloadonly --destdir="$work/rpms" "$@"
	for file in "$@" "$work"/rpms/*.rpm; do
		[[ $file == /* && -e $file ]] || continue
		name=$(rpm -qp --qf '%{NAME}' "$file")
		# The headers of several kernels are installed side by side.
		if [[ $name != kernel*-devel ]] && rpm_has "$name"; then
			upgrades+=("$name")
		else
			new+=("$(rpm -qp "$file")")
		fi
	done
	rm -rf "$work/rpms"
	refuse_upgrades "${upgrades[@]}"
	on_uninstall rpm_remove "${new[@]}"
	"${dnf[@]}" "$@"
}

# install_missing NAME|FILE... leaves out what is installed, which apt would mark as wanted.
install_missing() {
	local package missing=()

	[[ $family == deb || $family == rpm ]] || fail "the role cannot install $* on this distribution"
	for package; do
		"${family}_has" "$package" || missing+=("$package")
	done
	[ ${#missing[@]} -eq 0 ] || "${family}_install" "${missing[@]}"
}

# A module that is already loaded is used as it is, because it may hold other people's rules.
needs_module() {
	[[ -n $with_module && ! -d /sys/module/rdmafault ]]
}

install_packages() {
	local -A headers=([deb]=linux-headers [rpm]=kernel-devel)
	local packages=("$run/rdmafault-tools.$family") release

	release=$(uname -r)
	if needs_module; then
		packages+=("$run/rdmafault-dkms.$family")
		[ -e "/lib/modules/$release/build" ] || packages+=("${headers[$family]}-$release")
	fi
	install_missing "${packages[@]}"
	! needs_module || modinfo -k "$release" -n rdmafault ||
		fail "DKMS built no module for Linux $release"
}

remove_directory() {
	[ ! -d "$1" ] || rmdir --ignore-fail-on-non-empty "$1"
}

make_directory() {
	[ ! -d "$1" ] || return 0
	make_directory "$(dirname "$1")"
	on_uninstall remove_directory "$1"
	mkdir -m 755 "$1"
}

put_back() {
	[[ ! -e $1.orig-role && ! -L $1.orig-role ]] || mv -T "$1.orig-role" "$1"
}

# copy_file MODE NAME
copy_file() {
	local file=$prefix/$2

	if [[ -z $keep_installed && (-e $file || -L $file) ]]; then
		on_undo put_back "$file"
		mv -T "$file" "$file.orig-role"
	else
		on_uninstall rm -f "$file"
	fi
	install -m "$1" "$run/$2" "$file"
}

install_files() {
	local built_for

	if needs_module; then
		built_for=$(modinfo -F vermagic "$run/rdmafault.ko")
		[ "${built_for%% *}" = "$(uname -r)" ] ||
			fail "rdmafault_module was built for Linux ${built_for%% *}, but this host runs $(uname -r)"
	fi
	make_directory "$prefix"
	copy_file 755 rdmafault
	copy_file 755 librdmafault.so
	[ -z "$with_module" ] || copy_file 644 rdmafault.ko
	if [[ $("$controller" --version 2>&1) == *'error while loading shared libraries'* ]]; then
		install_missing "${libraries[@]}"
	fi
}
