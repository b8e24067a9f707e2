# SPDX-License-Identifier: GPL-2.0
# For RHEL 9 and its rebuilds. "make rpm" builds it: see Documentation/install.md.

# No debug symbols are shipped.
%global debug_package %{nil}
%global _build_id_links none
# This is not lib64, so that the path in LD_PRELOAD is the same on every distribution.
%global lib %{_exec_prefix}/lib
%global private %{lib}/%{name}
%global __provides_exclude_from ^%{private}/
%global units %{lib}/systemd/system

Name:           rdmafault
Version:        0.1.0
Release:        1%{?dist}
Summary:        RDMA fault injection and retransmission accounting
License:        GPL-2.0-only
Group:          Development/Debuggers
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  json-c-devel
BuildRequires:  libdeflate-devel
BuildRequires:  libmnl-devel
BuildRequires:  libpcap-devel
BuildRequires:  make
BuildRequires:  ncurses-devel
BuildRequires:  pkgconf-pkg-config
BuildRequires:  rdma-core-devel
BuildRequires:  zlib-devel

%global about %{expand:
This tool injects drops, delays, RNR NAKs, corruption and failed verbs into
RDMA traffic, and counts each queue pair's retransmissions by cause.}

%description %{about}

%package tools
Summary:        RDMA fault injection and retransmission accounting (tools)
Group:          Development/Debuggers
Suggests:       %{name}-dkms

%description tools %{about}

This package has the controller, the preload library and the Ansible role.
Diagnosing captures and faults inside a program need no module.

%package dkms
Summary:        RDMA fault injection and retransmission accounting (kernel module)
Group:          System Environment/Kernel
BuildArch:      noarch
Provides:       %{name}-source = %{version}-%{release}
Requires:       dkms
Requires:       gawk
Requires:       kmod
Requires(preun): dkms
Requires(posttrans): dkms
Recommends:     %{name}-tools

%description dkms %{about}

This package has the source of the kernel module, which DKMS builds for Linux
5.10 or later. The module is loaded only by "modprobe rdmafault".

%prep
%autosetup

%build
%set_build_flags
%make_build tools

%install
%make_install PREFIX=%{_prefix}
gzip -9n %{buildroot}%{_mandir}/man8/*.8
cd %{buildroot}%{private}
strip userspace/rdmafault userspace/rdmafault-io userspace/rdmafault-probe userspace/librdmafault.so
# The lab runs only on Debian, and only the lab uses this copy of the module's source.
rm -r Kbuild module uapi userspace/lab

%check
%{buildroot}%{_bindir}/rdmafault --version | grep -Fx '%{name} %{version}'

%preun tools
if [ "$1" -eq 0 ]; then
    systemctl disable --now rdmafault-export.timer > /dev/null 2>&1 || :
fi

# On an upgrade too, as the new package's module is built later, in its posttrans.
%preun dkms
dkms remove -m %{name} -v %{version} --all || :

# By now the old package is gone, and kernel headers of the same transaction are there.
# DKMS says why if it skips a kernel or the build fails, and the other kernels still get theirs.
%posttrans dkms
dkms add -m %{name} -v %{version} || :
for headers in /lib/modules/*/build; do
    [ -e "$headers" ] || continue
    dkms install -m %{name} -v %{version} -k "$(basename "$(dirname "$headers")")" || :
done

%files tools
%license COPYING
%doc %{_datadir}/doc/%{name}
%{_bindir}/rdmafault
%{private}
%{_datadir}/bash-completion/completions/rdmafault
%{_mandir}/man8/rdmafault*.8*
%{units}/rdmafault-export.service
%{units}/rdmafault-export.timer

%files dkms
%license COPYING
%doc README.md
%{lib}/modprobe.d/rdmafault.conf
%{_prefix}/src/%{name}-%{version}

%changelog
* Fri Dec 25 2026 rdmafault developers <rdmafault@example.org> - 0.1.0-1
- First release.
