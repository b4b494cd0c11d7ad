/* cmocka with what it needs included first, and a pool that lasts for the test program. */
#ifndef RG_TESTS_UNIT_H
#define RG_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "loader/base/pool.h"

static struct rg_pool pool;

#define TEST(name) static void name(void **state __attribute__((unused)))
#define assert_contains(text, part) assert_non_null(strstr(text, part))

#endif
