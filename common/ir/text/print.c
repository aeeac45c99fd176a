#include "common/ir/primitive.h"
#include "common/ir/text.h"
#include "common/ir/text/words.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    MAX_LISTED_ELEMENTS = 64 // a larger tensor is written in base 64
};

typedef struct {
    GString *out;
    int *numbers; // by value id: 1 + its number in the text, or 0 before its definition
    int defined;
    int depth;
} Printer;

static void put(GString *out, const char *text) {
    g_string_append(out, text);
}

// Most of a program is small integers, for which printf is slow.
static void put_unsigned(GString *out, uint64_t value) {
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    g_string_append_len(out, digits + first, (gssize)(sizeof digits - first));
}

static void put_integer(GString *out, const char *before, int64_t value) {
    put(out, before);
    if (value < 0)
        put(out, "-");
    put_unsigned(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

// Writes nothing for NULL.
static void put_quoted(GString *out, const char *before, const char *text) {
    if (!text)
        return;
    put(out, before);
    put(out, "\"");
    for (; *text; text++) {
        if (g_ascii_isprint(*text) && *text != '"' && *text != '\\')
            g_string_append_c(out, *text);
        else
            g_string_append_printf(out, "\\%02x", (unsigned char)*text);
    }
    put(out, "\"");
}

static void put_dims(GString *out, const Dims *dims) {
    put(out, "[");
    for (int i = 0; i < dims->rank; i++)
        put_integer(out, i > 0 ? "," : "", dims->at[i]);
    put(out, "]");
}

static void put_type(GString *out, const Type *type) {
    put(out, dtype_name(type->dtype));
    put_dims(out, &type->shape);
}

// As a decimal if one reads back to the same bits, and otherwise as the bits. The tiniest
// numbers are always bits, because the reader may be flushing subnormals to zero.
static void put_float(GString *out, DType dtype, const void *element) {
    static const char *const formats[] = {"%g", "%.9g", "%.17g"};
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)dtype_bytes(dtype));
    double value = scalar_load(dtype, element).real;
    bool tiny = value != 0 && fabs(value) <= (dtype == DTYPE_F64 ? DBL_MIN : FLT_MIN);
    for (size_t i = 0; i < G_N_ELEMENTS(formats) && !tiny; i++) {
        char text[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_formatd(text, sizeof text, formats[i], value);
        uint64_t read_back = 0;
        scalar_store(dtype, &read_back, (Scalar){.real = g_ascii_strtod(text, NULL)});
        if (read_back == bits) {
            put(out, text);
            return;
        }
    }
    g_string_append_printf(out, "0x%" PRIx64, bits);
}

static void put_tensor(GString *out, const Tensor *tensor) {
    put_type(out, &tensor->type);
    int64_t bytes = type_bytes(tensor->type);
    if (tensor_count(tensor) > MAX_LISTED_ELEMENTS) {
        g_autofree char *encoded = g_base64_encode(tensor->data, (gsize)bytes);
        put(out, "<");
        put(out, encoded);
        put(out, ">");
        return;
    }
    DType dtype = dtype_component(tensor->type.dtype);
    put(out, "{");
    for (int64_t at = 0; at < bytes; at += dtype_bytes(dtype)) {
        const char *element = (const char *)tensor->data + at;
        put(out, at > 0 ? "," : "");
        if (dtype_is(dtype, KIND_FLOAT))
            put_float(out, dtype, element);
        else if (dtype_is(dtype, KIND_SIGNED))
            put_integer(out, "", scalar_load(dtype, element).integer);
        else
            put_unsigned(out, scalar_load(dtype, element).bits);
    }
    put(out, "}");
}

static void put_attribute(GString *out, const Attributes *attributes, const AttributeField *field) {
    const void *value = (const char *)attributes + field->offset;
    put(out, " ");
    put(out, field->name);
    put(out, field->kind == ATTRIBUTE_FLAG ? "" : "=");
    switch (field->kind) {
    case ATTRIBUTE_DTYPE:
        put(out, dtype_name(*(const DType *)value));
        break;
    case ATTRIBUTE_COMBINER:
        put(out, combiner_name(*(const Combiner *)value));
        break;
    case ATTRIBUTE_INTEGER:
        put_integer(out, "", *(const int64_t *)value);
        break;
    case ATTRIBUTE_FLAG:
        break;
    case ATTRIBUTE_DIMS:
        put_dims(out, value);
        break;
    case ATTRIBUTE_TENSOR:
        put_tensor(out, *(const Tensor *const *)value);
        break;
    case ATTRIBUTE_TEXT:
        put_quoted(out, "", *(const char *const *)value);
        break;
    }
}

static void put_cut(GString *out, const char *before, Cut cut) {
    if (!is_cut(cut))
        return;
    put(out, before);
    put(out, cut_text(cut).text);
}

static void put_pin(GString *out, const char *before, Pin pin) {
    if (pin.is_set)
        put_integer(out, before, pin.worker);
}

// Types, each with its layout and place.
static void put_descriptions(GString *out, Values values) {
    for (int i = 0; i < values.count; i++) {
        const Value *value = values.at[i];
        put(out, i == 0 ? " : " : ", ");
        put_type(out, &value->type);
        if (value->layout.kind != LAYOUT_REPLICATED) {
            put(out, " ");
            put(out, layout_text(value->layout).text);
        }
        if (value->place.space != SPACE_NONE) {
            put(out, " @");
            put(out, space_words[value->place.space]);
            put_integer(out, "+", value->place.offset);
        }
    }
}

static void put_port(GString *out, const Port *port) {
    put(out, " ");
    put(out, port_kind_words[port->kind]);
    put_quoted(out, " ", port->name);
    if (port->axis != 0)
        put_integer(out, " axis=", port->axis);
    if (port->pinned)
        put(out, " pinned");
}

static void start_line(Printer *printer, Values defined, const char *word) {
    for (int i = 0; i < printer->depth; i++)
        put(printer->out, "  ");
    for (int i = 0; i < defined.count; i++) {
        put_integer(printer->out, "%", printer->defined++);
        put(printer->out, i == defined.count - 1 ? " = " : " ");
        printer->numbers[defined.at[i]->id] = printer->defined;
    }
    put(printer->out, word);
}

// A value that is used before its definition appears as %-1.
static void put_uses(Printer *printer, Values values) {
    for (int i = 0; i < values.count; i++)
        put_integer(printer->out, " %", printer->numbers[values.at[i]->id] - 1);
}

static void put_node(Printer *printer, const Node *node);

static void put_region(Printer *printer, const Region *region) {
    put(printer->out, " {\n");
    printer->depth++;
    for (int i = 0; i < region->parameters.count; i++) {
        start_line(printer, VALUES(region->parameters.at[i]), "parameter");
        put_descriptions(printer->out, VALUES(region->parameters.at[i]));
        put(printer->out, "\n");
    }
    for (int i = 0; i < region->nodes.count; i++)
        put_node(printer, region->nodes.at[i]);
    start_line(printer, NO_VALUES, "return");
    put_uses(printer, region->results);
    put(printer->out, "\n");
    printer->depth--;
    start_line(printer, NO_VALUES, "}");
}

static void put_node(Printer *printer, const Node *node) {
    GString *out = printer->out;
    start_line(printer, node->results, node->primitive->name);
    put_uses(printer, node->operands);
    for (int i = 0; i < attribute_field_count; i++)
        if (attribute_is_set(node->attributes, &attribute_fields[i]))
            put_attribute(out, node->attributes, &attribute_fields[i]);
    if (node->split.columns > 0)
        put_integer(out, " columns=", node->split.columns);
    put_cut(out, " split=", node->split.over[0]);
    put_cut(out, " across=", node->split.over[1]);
    put_pin(out, " worker=", node->split.pin);
    put_cut(out, " block=", node->block);
    for (int i = 0; i < node->sheets.count; i++)
        put_integer(out, " sheet=", node->sheets.labels[i]);
    put_quoted(out, " node=", node->origin.name);
    put_quoted(out, " op=", node->origin.op);
    put_pin(out, " task=", node->origin.pin);
    put_descriptions(out, node->results);
    for (int i = 0; i < node->regions.count; i++)
        put_region(printer, node->regions.at[i]);
    put(out, "\n");
}

static void put_totals(GString *out, const Program *program) {
    if (program->workers == 1 && program->private_bytes == 0 && program->window_bytes == 0 &&
        program->block_bytes == 0)
        return;
    put_integer(out, "program workers=", program->workers);
    put_integer(out, " private=", program->private_bytes);
    put_integer(out, " window=", program->window_bytes);
    put_integer(out, " block=", program->block_bytes);
    put(out, "\n");
}

char *program_to_text(const Program *program) {
    g_autoptr(Arena) scratch = arena_create();
    GString *out = g_string_new(NULL);
    Printer printer = {out, ARENA_ARRAY(scratch, int, program->value_count)};
    const Region *main = program->main;
    put_totals(out, program);
    for (int i = 0; i < main->parameters.count; i++) {
        start_line(&printer, VALUES(main->parameters.at[i]), "input");
        put_port(out, &program->inputs.at[i]);
        put_descriptions(out, VALUES(main->parameters.at[i]));
        put(out, "\n");
    }
    for (int i = 0; i < main->nodes.count; i++)
        put_node(&printer, main->nodes.at[i]);
    for (int i = 0; i < main->results.count; i++) {
        put(out, "output");
        put_port(out, &program->outputs.at[i]);
        put_uses(&printer, VALUES(main->results.at[i]));
        put(out, "\n");
    }
    return g_string_free(out, false);
}
