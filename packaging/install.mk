# SPDX-License-Identifier: GPL-2.0
# These targets install and package. See Documentation/install.md.

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
DEB_DIR ?= dist
RPM_DIR ?= dist

version := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)
sources_dir := $(PREFIX)/src/rdmafault-$(version)
dest := $(DESTDIR)$(PREFIX)

module_files := Kbuild module/common/probe.mk $(filter-out module/tests/%,$(wildcard module/*.[ch] module/*/*.[ch] \
	module/*/*/*.[ch] uapi/*.h))
# These keep the layout of the checkout, so that they find each other in the same way.
private_files := $(module_files) userspace/rdmafault userspace/librdmafault.so \
	userspace/rdmafault-probe userspace/rdmafault-io \
	$(wildcard userspace/workloads/*.sh userspace/workloads/*.workload) \
	$(wildcard userspace/lab/*.sh) userspace/lab/debug.config userspace/lab/bin \
	$(wildcard userspace/lab/*/*.py) userspace/lab/fabrics ansible

# $(call copy,FILES,DIRECTORY)
copy = install -d '$2' && cp -R --parents --remove-destination $1 '$2' && chmod -R u=rwX,go=rX '$2'
# $(call fill_in,TEMPLATE,FILE)
fill_in = sed 's|@PREFIX@|$(PREFIX)|; s|@SOURCES@|$(sources_dir)|' $1 | install -Dm644 /dev/stdin '$2'

.PHONY: check-prefix install uninstall deb rpm

# PREFIX is written into files whose formats have no common way to quote.
check-prefix:
	@echo '$(PREFIX)' | grep -qx '/[[:alnum:]/._+-]*' || { \
		echo "PREFIX must be an absolute path of letters, digits and /._+-, not '$(PREFIX)'" >&2; \
		exit 1; }

install: check-prefix tools
	@$(call copy,$(private_files),$(dest)/lib/rdmafault)
	@$(call copy,$(module_files) dkms.conf packaging/check-stack.sh,$(DESTDIR)$(sources_dir))
	@$(call copy,README.md Documentation/*.md,$(dest)/share/doc/rdmafault)
	@install -d '$(dest)/bin'
	@ln -sfT ../lib/rdmafault/userspace/rdmafault '$(dest)/bin/rdmafault'
	@umask 022 && packaging/man.sh userspace/rdmafault '$(dest)/share/man/man8' \
		$(PREFIX)/share/doc/rdmafault
	@install -Dm644 packaging/completion.bash '$(dest)/share/bash-completion/completions/rdmafault'
	@install -Dm644 -t '$(DESTDIR)$(UNITDIR)' packaging/rdmafault-export.timer
	@$(call fill_in,packaging/rdmafault-export.service.in,$(DESTDIR)$(UNITDIR)/rdmafault-export.service)
	@$(call fill_in,packaging/modprobe.conf.in,$(dest)/lib/modprobe.d/rdmafault.conf)
	@echo 'Installed in $(dest). For the module, as root:'
	@echo '    dkms install $(sources_dir) && modprobe rdmafault'

uninstall: check-prefix
	rm -rf '$(dest)/lib/rdmafault' '$(DESTDIR)$(sources_dir)' '$(dest)/share/doc/rdmafault'
	rm -f '$(dest)/bin/rdmafault' '$(dest)/share/man/man8/'rdmafault*.8 \
		'$(dest)/share/bash-completion/completions/rdmafault' \
		'$(DESTDIR)$(UNITDIR)/'rdmafault-export.* '$(dest)/lib/modprobe.d/rdmafault.conf'

# This builds in a copy, because dpkg-buildpackage cleans the tree and writes above it.
deb:
	@$(PACKAGES) deb
	rm -rf .build/deb
	mkdir -p .build/deb '$(DEB_DIR)'
	rsync -a --exclude=.git --exclude-from=.gitignore . .build/deb/rdmafault
	cd .build/deb/rdmafault && env -u MAKEFLAGS dpkg-buildpackage --build=binary --no-sign
	mv .build/deb/*.deb '$(DEB_DIR)'
	rm -rf .build/deb

# On RHEL, rpmbuild names the packages that the build lacks. On Debian, it knows of none.
on_debian := $(wildcard /etc/debian_version)

rpm:
	$(if $(on_debian),@$(PACKAGES) rpm)
	rm -rf .build/rpm
	mkdir -p .build/rpm/SOURCES '$(RPM_DIR)'
	sed 's|^/|./|; s|/$$||' .gitignore | tar -czf .build/rpm/SOURCES/rdmafault-$(version).tar.gz \
		--exclude=.git --exclude-from=- --transform='s|^\.|rdmafault-$(version)|S' .
	env -u MAKEFLAGS rpmbuild -bb $(if $(on_debian),--nodeps) \
		--define "packager $$(sed -n 's/^Maintainer: //p' debian/control)" \
		--define '_topdir $(CURDIR)/.build/rpm' packaging/rdmafault.spec
	mv .build/rpm/RPMS/*/*.rpm '$(RPM_DIR)'
	rm -rf .build/rpm
