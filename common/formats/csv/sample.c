#include "common/formats/csv/sample.h"

#include "common/formats/csv/cutter.h"

enum {
    SAMPLE_ROWS = 100,
    SAMPLE_CELLS = 20000, // after which a few rows do
    FEWEST_ROWS = 10,
};

typedef struct {
    Arena *arena;
    Sample sample;
    Row next;
    int64_t cells;
} Sampler;

static void keep_cell(void *data, size_t length, void *context) {
    Sampler *sampler = context;
    LIST_PUSH(sampler->arena, &sampler->next.cells, bytes_copy(sampler->arena, data, length));
    sampler->next.filled += length > 0;
    sampler->cells++;
}

static void keep_row(int terminator G_GNUC_UNUSED, void *context) {
    Sampler *sampler = context;
    if (sampler->next.filled > 0)
        LIST_PUSH(sampler->arena, &sampler->sample.rows, sampler->next);
    sampler->next = (Row){.end = sampler->next.end, .line = sampler->next.line};
}

// Past the next LF, CRLF or CR.
static size_t pass_line(Bytes text, size_t at) {
    while (at < text.length && text.data[at] != '\n' && text.data[at] != '\r')
        at++;
    bool is_pair = at + 1 < text.length && memcmp(text.data + at, "\r\n", 2) == 0;
    return MIN(at + 1 + is_pair, text.length);
}

// libcsv gets a line at a time, since it does not say where a row ends.
Sample take_sample(Arena *arena, Bytes text, Punctuation punctuation) {
    Sampler sampler = {arena, {punctuation}, {.line = 1}};
    g_auto(CellCutter) cutter;
    cutter_init(&cutter, punctuation.delimiter, DIALECT_LOOSE_TABLE,
                (CellVisitor){keep_cell, keep_row, &sampler});
    for (size_t start = 0; start < text.length; start = sampler.next.end) {
        size_t end = sampler.next.end = pass_line(text, start);
        Bytes line = {text.data + start, end - start};
        if (end < text.length)
            cutter_feed(&cutter, line);
        else
            cutter_finish(&cutter, line);
        sampler.next.line += text.data[end - 1] == punctuation.line_end;
        if (sampler.sample.rows.count >= (sampler.cells > SAMPLE_CELLS ? FEWEST_ROWS : SAMPLE_ROWS))
            break;
    }
    return sampler.sample;
}

int usual_width(const Sample *sample, int *rows) {
    int width = 0;
    *rows = 0;
    for (int i = 0; i < sample->rows.count; i++) {
        int alike = 0;
        for (int j = 0; j < sample->rows.count; j++)
            alike += sample->rows.at[j].cells.count == sample->rows.at[i].cells.count;
        if (alike >= *rows) {
            *rows = alike;
            width = sample->rows.at[i].cells.count;
        }
    }
    return width;
}
