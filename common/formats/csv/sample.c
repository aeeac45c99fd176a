#include "common/formats/csv/sample.h"

enum {
    SAMPLE_ROWS = 100,
    SAMPLE_CELLS = 20000, // after which a few rows do
    FEWEST_ROWS = 10,
};

Sample take_sample(Arena *arena, Bytes text, Punctuation punctuation) {
    Sample sample = {punctuation};
    g_auto(Scanner) scanner;
    scanner_init(&scanner, punctuation, DIALECT_TABLE);
    scanner_start(&scanner, text);
    Row row = {0};
    int64_t line = 1;
    size_t counted = 0;
    Bytes cell;
    for (int64_t cells = 1; scanner_next(&scanner, &cell, 1) > 0; cells++) {
        LIST_PUSH(arena, &row.cells, bytes_copy(arena, cell.data, cell.length));
        row.filled += cell.length > 0;
        if (!scanner.ends_row)
            continue;
        row.end = scanner.offset;
        row.line = line +=
            count_bytes((Bytes){text.data + counted, row.end - 1 - counted}, punctuation.line_end);
        counted = row.end - 1;
        if (row.filled > 0)
            LIST_PUSH(arena, &sample.rows, row);
        row = (Row){0};
        if (sample.rows.count >= (cells > SAMPLE_CELLS ? FEWEST_ROWS : SAMPLE_ROWS))
            break;
    }
    return sample;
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
