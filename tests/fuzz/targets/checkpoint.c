// A checkpoint. The first field is its data file, and each later one has the key and the value of
// an entry in its index.
#include "common/formats/checkpoint.h"
#include "common/formats/sorted_table.h"
#include "tests/fuzz/target.h"

static void read_entry(Arena *arena, const Checkpoint *checkpoint, Bytes key, Error *error) {
    CheckpointEntry entry;
    if (!checkpoint_find(checkpoint, key, &entry, error))
        return;
    for (int i = 0; i < entry.pieces.count; i++) {
        if (entry.dtype == TENSORFLOW__DATA_TYPE__DT_STRING)
            piece_read_strings(arena, &entry.pieces.at[i], error);
        else
            saved_tensor_read(arena, &entry.pieces.at[i].saved, error);
    }
}

void fuzz(Bytes input, Arena *arena, Error *error) {
    Fields parts = fuzz_fields(arena, input);
    if (parts.count == 0)
        return;
    SortedTable table = {0};
    LIST_PUSH(arena, &table, ((TableEntry){text_bytes(""), text_bytes("\x08\x01")}));
    for (int i = 1; i < parts.count; i++) {
        Fields pair = fuzz_fields(arena, parts.at[i].value);
        if (pair.count == 2)
            LIST_PUSH(arena, &table, ((TableEntry){pair.at[0].value, pair.at[1].value}));
    }
    g_autoptr(GString) index = sorted_table_format(&table);
    fuzz_file(arena, "c.data-00000-of-00001", parts.at[0].value);
    fuzz_file(arena, "c.index", (Bytes){index->str, index->len});
    const Checkpoint *checkpoint =
        checkpoint_open(arena, arena_printf(arena, "%s/c", fuzz_folder()), error);
    Keys keys = checkpoint ? checkpoint_keys(checkpoint) : (Keys){0};
    for (int i = 0; i < keys.count; i++)
        read_entry(arena, checkpoint, keys.at[i], error);
}
