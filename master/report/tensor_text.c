#include "master/report/tensor_text.h"

#include "master/report/table.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ELEMENTS = 1000,
    EDGE_ELEMENTS = 3,
    LINE_WIDTH = 100,
};

typedef struct {
    char text[64];
} Number;

static Number real_text(DType dtype, const void *element) {
    Scalar value = scalar_load(dtype, element);
    Number out = {""};
    if (dtype == DTYPE_BOOL)
        return value.bits ? (Number){"true"} : (Number){"false"};
    if (dtype_is(dtype, KIND_SIGNED))
        snprintf(out.text, sizeof out.text, "%" PRId64, value.integer);
    if (dtype_is(dtype, KIND_UNSIGNED))
        snprintf(out.text, sizeof out.text, "%" PRIu64, value.bits);
    if (!dtype_is(dtype, KIND_FLOAT))
        return out;
    if (isnan(value.real))
        return (Number){"nan"};
    for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value.real);
        if (scalar_round(dtype, (Scalar){.real = strtod(out.text, NULL)}).real == value.real)
            break;
    }
    // 1e+02 is as short as it gets in digits, but 100 is easier to read.
    if (strstr(out.text, "e+") && fabs(value.real) < 1e16)
        snprintf(out.text, sizeof out.text, "%.0f", strtod(out.text, NULL));
    return out;
}

static Number element_text(const Tensor *tensor, int64_t offset) {
    DType part = dtype_component(tensor->type.dtype);
    const char *element = tensor_element(tensor, offset);
    Number out = real_text(part, element);
    if (part != tensor->type.dtype) {
        Number imaginary = real_text(part, element + dtype_bytes(part));
        g_strlcat(out.text, imaginary.text[0] == '-' ? "" : "+", sizeof out.text);
        g_strlcat(out.text, imaginary.text, sizeof out.text);
        g_strlcat(out.text, "j", sizeof out.text);
    }
    return out;
}

typedef struct {
    const Tensor *tensor; // or NULL, with strings
    const Strings *strings;
    Dims shape;
    Dims shown; // how many indices of each axis: the first half and the last
    GString *text;
    int width;  // of every number
    int widest; // so far
} Printer;

// Leaves out the middles of the long axes, and then, if there are many axes, more of the outer
// ones.
static Dims choose_shown(Dims shape) {
    Dims shown = shape;
    for (int i = 0; dims_product(shape) > MOST_ELEMENTS && i < shape.rank; i++)
        shown.at[i] = MIN(shown.at[i], 2 * EDGE_ELEMENTS);
    for (int i = 0; dims_product(shown) > MOST_ELEMENTS; i++)
        shown.at[i] = 1;
    return shown;
}

static void print_string(Printer *printer, Bytes string) {
    g_autoptr(GString) escaped = g_string_new("");
    for (size_t i = 0; i < string.length; i++) {
        if (string.data[i] == '"' || string.data[i] == '\\')
            g_string_append_c(escaped, '\\');
        if (string.data[i] == '\0')
            g_string_append(escaped, "\\x00");
        else
            g_string_append_c(escaped, string.data[i]);
    }
    g_autofree char *safe = printable(escaped->str);
    printer->widest = (int)MAX(printer->widest, MIN(g_utf8_strlen(safe, -1) + 2, LINE_WIDTH / 2));
    g_string_append_printf(printer->text, "\"%s\"", safe);
}

static void print_axis(Printer *printer, int axis, int64_t outer_offset) {
    const Dims *shape = &printer->shape;
    if (axis == shape->rank && printer->strings) {
        print_string(printer, printer->strings->at[outer_offset]);
        return;
    }
    if (axis == shape->rank) {
        Number number = element_text(printer->tensor, outer_offset);
        printer->widest = MAX(printer->widest, (int)strlen(number.text));
        g_string_append_printf(printer->text, "%*s", printer->width, number.text);
        return;
    }
    int64_t shown = printer->shown.at[axis];
    int64_t hidden = shape->at[axis] - shown;
    int64_t gap = hidden > 0 ? (shown + 1) / 2 : shown; // where "..." stands
    int on_a_line = axis < shape->rank - 1 ? 1 : (LINE_WIDTH - axis - 1) / (printer->width + 1);
    g_string_append_c(printer->text, '[');
    for (int64_t i = 0; i < shown + (hidden > 0); i++) {
        if (i > 0 && i % on_a_line == 0)
            g_string_append_printf(printer->text, "%s%*s", axis < shape->rank - 2 ? "\n\n" : "\n",
                                   axis + 1, "");
        else if (i > 0)
            g_string_append_c(printer->text, ' ');
        if (i == gap)
            g_string_append(printer->text, "...");
        else
            print_axis(printer, axis + 1,
                       outer_offset * shape->at[axis] + (i < gap ? i : i - 1 + hidden));
    }
    g_string_append_c(printer->text, ']');
}

static char *print_all(const char *name, const char *dtype, Printer printer) {
    g_autofree char *label = printable(name);
    GString *text = printer.text = g_string_new("");
    g_string_printf(text, "%s: %s%s%s", label, dtype, dims_text(printer.shape).text,
                    printer.shape.rank == 0 ? " = " : "\n");
    if (dims_product(printer.shape) > 0) {
        // The first pass finds the width.
        size_t start = text->len;
        printer.shown = choose_shown(printer.shape);
        print_axis(&printer, 0, 0);
        g_string_truncate(text, start);
        printer.width = printer.widest;
        print_axis(&printer, 0, 0);
    } else {
        g_string_append(text, "[]");
    }
    g_string_append_c(text, '\n');
    return g_string_free(text, false);
}

char *tensor_to_text(const char *name, const Tensor *tensor) {
    return print_all(name, dtype_name(tensor->type.dtype),
                     (Printer){tensor, NULL, tensor->type.shape});
}

char *strings_to_text(const char *name, const Strings *strings) {
    return print_all(name, "string", (Printer){NULL, strings, strings->shape});
}
