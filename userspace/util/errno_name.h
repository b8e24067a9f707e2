/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_UTIL_ERRNO_NAME_H
#define RF_UTIL_ERRNO_NAME_H

/* Return: a name such as "ENOMEM", or "?" for a number that has none. */
const char *errno_name(unsigned int number);

#endif
