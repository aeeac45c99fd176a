#include "common/base/error.h"

#include <errno.h>
#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

void error_set(Error *error, ErrorCode code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    // Formatted apart from the error, because an argument may be its old message.
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error->code = code;
    g_strlcpy(error->message, message, sizeof error->message);
}

void error_add_context(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(error, error->code, "%s: %s", context, error->message);
}

static ErrorCode code_of_errno(int number) {
    switch (number) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_DENIED;
    case ENOMEM:
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return ERROR_EXHAUSTED;
    default:
        return ERROR_PRECONDITION;
    }
}

void error_set_from_errno(Error *error, const char *format, ...) {
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *action = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(error, code_of_errno(number), "%s: %s", action, g_strerror(number));
}
