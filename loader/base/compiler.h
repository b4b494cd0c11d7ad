#ifndef RG_BASE_COMPILER_H
#define RG_BASE_COMPILER_H

#define RG_MUST_USE __attribute__((warn_unused_result))
#define RG_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define RG_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define RG_KIB ((size_t)1024)
#define RG_MIB (1024 * RG_KIB)

#endif
