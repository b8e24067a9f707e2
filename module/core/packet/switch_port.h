/* SPDX-License-Identifier: GPL-2.0 */
#include "core/rule/switch_port.h"
