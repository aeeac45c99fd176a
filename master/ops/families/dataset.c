// The ops that make datasets. Each entry lists its kinds; see master/data/dataset.h. Inputs and
// attributes that only tune TensorFlow's threads and buffers are not read.
#include "master/data/kinds/kinds.h"

static Value *lower_cardinality(Op *op) {
    const Dataset *dataset = op_input_object(op, 0, OBJECT_DATASET);
    return build_int64(op->b, dataset ? dataset->cardinality : 0);
}

// Messages that are joined end to end are merged, and later fields win.
static void append_options(GString *merged, const Dataset *dataset) {
    for (int i = 0; i < dataset->inputs.count; i++)
        append_options(merged, dataset->inputs.at[i]);
    const Bytes *own = dataset->settings;
    if (dataset->kind == &options_kind)
        g_string_append_len(merged, own->data, (gssize)own->length);
}

static Value *lower_options(Op *op) {
    const Dataset *dataset = op_input_object(op, 0, OBJECT_DATASET);
    g_autoptr(GString) merged = g_string_new("");
    if (dataset)
        append_options(merged, dataset);
    return op_output_strings(op, strings_scalar(op->arena, op_keep_text(op, merged)));
}

static Value *lower_dummy(Op *op) {
    return op_output_object(op, object_create(OBJECT_NOTHING, sizeof(Object)));
}

#define DATASET(inputs, attributes, ...)                                                           \
    inputs, "handle", attributes, lower_dataset, .detail = (const DatasetKind *const[]) {          \
        __VA_ARGS__, NULL                                                                          \
    }
#define FROM(inputs, ...) DATASET("input_dataset " inputs, "", __VA_ARGS__)
#define WITH_FUNCTION(inputs, attributes, ...)                                                     \
    DATASET("input_dataset other_arguments*Targuments " inputs, attributes, __VA_ARGS__)
#define MAP(inputs, ...) WITH_FUNCTION(inputs, "f preserve_cardinality=false", __VA_ARGS__)
#define INTERLEAVE(inputs) WITH_FUNCTION("cycle_length block_length " inputs, "f", &interleave_kind)
#define BUFFERS "buffer_output_elements prefetch_input_elements"
#define SHUFFLE(inputs, ...)                                                                       \
    DATASET("input_dataset buffer_size seed seed2 " inputs, "reshuffle_each_iteration=true",       \
            __VA_ARGS__)
#define FILES(inputs, kind) DATASET("filenames compression_type buffer_size " inputs, "", kind)
#define CAPTURED(function) function "_other_arguments*T" function "_other_arguments "
#define RANDOM(inputs)                                                                             \
    DATASET("seed seed2 " inputs, "rerandomize_each_iteration=false", &random_kind)
#define CSV "header field_delim use_quote_delim na_value select_cols record_defaults*output_types"

const OpSpec dataset_ops[] = {
    {"AssertCardinalityDataset", FROM("cardinality", &counted_kind)},
    {"BatchDatasetV2", FROM("batch_size drop_remainder", &batch_kind)},
    {"CSVDataset", FILES(CSV, &csv_kind)},
    {"CSVDatasetV2", FILES(CSV " exclude_cols", &csv_kind)},
    {"CacheDataset", FROM("filename", &cache_kind)},
    {"CacheDatasetV2", FROM("filename cache", &cache_kind)},
    {"ConcatenateDataset", FROM("another_dataset", &concatenate_kind)},
    {"DatasetCardinality", "input_dataset", "cardinality", "", lower_cardinality},
    {"DirectedInterleaveDataset",
     DATASET("input_dataset input_datasets*N", "stop_on_empty_dataset=false", &directed_kind)},
    {"DummyMemoryCache", "", "handle", "", lower_dummy},
    {"DummySeedGenerator", "", "handle", "", lower_dummy},
    {"FilterDataset", WITH_FUNCTION("", "predicate", &filter_kind)},
    {"FixedLengthRecordDatasetV2",
     DATASET("filenames header_bytes record_bytes footer_bytes buffer_size compression_type", "",
             &fixed_kind)},
    {"FlatMapDataset", WITH_FUNCTION("", "f", &interleave_kind)},
    {"GetOptions", "input_dataset", "serialized_options", "", lower_options},
    {"GroupByWindowDataset", DATASET("input_dataset " CAPTURED("key_func") CAPTURED("reduce_func")
                                         CAPTURED("window_size_func"),
                                     "key_func reduce_func window_size_func", &groups_kind)},
    {"IgnoreErrorsDataset", FROM("", &forgiving_kind)},
    {"InterleaveDataset", INTERLEAVE("")},
    {"LegacyParallelInterleaveDatasetV2", INTERLEAVE(BUFFERS)},
    {"MapAndBatchDataset",
     MAP("batch_size num_parallel_calls drop_remainder", &map_kind, &batch_kind)},
    {"MapDataset", MAP("", &map_kind)},
    {"ModelDataset", FROM("", &same_kind)},
    {"OptimizeDataset", FROM("optimizations", &same_kind)},
    {"OptionsDataset", DATASET("input_dataset", "serialized_options", &options_kind)},
    {"PaddedBatchDatasetV2",
     FROM("batch_size padded_shapes*N padding_values*Toutput_types drop_remainder",
          &padded_batch_kind)},
    {"ParallelBatchDataset", FROM("batch_size num_parallel_calls drop_remainder", &batch_kind)},
    {"ParallelInterleaveDatasetV4", INTERLEAVE(BUFFERS " num_parallel_calls")},
    {"ParallelMapDatasetV2", MAP("num_parallel_calls", &map_kind)},
    {"ParseExampleDatasetV2",
     DATASET("input_dataset num_parallel_calls dense_defaults*Tdense",
             "sparse_keys= dense_keys= ragged_keys= sparse_types= Tdense= dense_shapes "
             "ragged_value_types= ragged_split_types=",
             &examples_kind)},
    {"PrefetchDataset", FROM("buffer_size", &same_kind)},
    {"RandomDataset", RANDOM("")},
    {"RandomDatasetV2", RANDOM("seed_generator")},
    {"RangeDataset", DATASET("start stop step", "output_types", &range_kind)},
    {"RepeatDataset", FROM("count", &repeat_kind)},
    {"RewriteDataset", FROM("rewrite_name", &same_kind)},
    {"ScanDataset", DATASET("input_dataset initial_state*Tstate other_arguments*Targuments",
                            "f preserve_cardinality=false", &scan_kind)},
    {"ShardDataset", FROM("num_shards index", &shard_kind)},
    {"ShuffleAndRepeatDataset", SHUFFLE("count", &shuffle_kind, &repeat_kind)},
    {"ShuffleDataset", SHUFFLE("", &shuffle_kind)},
    {"ShuffleDatasetV3", SHUFFLE("seed_generator", &shuffle_kind)},
    {"SkipDataset", FROM("count", &skip_kind)},
    {"TFRecordDataset", FILES("", &records_kind)},
    {"TakeDataset", FROM("count", &take_kind)},
    {"TakeWhileDataset", WITH_FUNCTION("", "predicate", &take_while_kind)},
    {"TensorDataset", DATASET("components*Toutput_types", "", &tensors_kind)},
    {"TensorSliceDataset", DATASET("components*Toutput_types", "", &slices_kind)},
    {"TextLineDataset", FILES("", &lines_kind)},
    {"UnbatchDataset", FROM("", &unbatch_kind)},
    {"UniqueDataset", FROM("", &unique_kind)},
    {"WindowDataset", FROM("size shift stride drop_remainder", &window_kind)},
    {"ZipDataset", DATASET("input_datasets*N", "", &zip_kind)},
    {NULL},
};
