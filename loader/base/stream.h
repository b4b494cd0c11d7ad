/* yajl, for JSON that is too large for a tree. */
#ifndef RG_BASE_STREAM_H
#define RG_BASE_STREAM_H

#include <yajl/yajl_parse.h>

#include "loader/base/compiler.h"

/* Never NULL: as with pools, running out of memory ends the process. Free it with yajl_free. */
RG_MUST_USE yajl_handle rg_stream_open(const yajl_callbacks *callbacks, void *context);

#endif
