# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC1091
# Prints the host's kind of package, and the name of its system, such as "rpm el9-x86_64".
. /etc/os-release
case " $ID $ID_LIKE " in
*' debian '*) family=deb ;;
*' rhel '* | *' fedora '*) family=rpm ;;
*) family=unsupported ;;
esac
# RHEL and its rebuilds share a PLATFORM_ID, and can share packages.
system=${PLATFORM_ID#platform:}
echo "rdmafault-system $family ${system:-$ID-${VERSION_ID:-$VERSION_CODENAME}}-$(uname -m)"
