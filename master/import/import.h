// From a TensorFlow model to a program of primitives.
#pragma once

#include "common/formats/tensor_proto.h"
#include "common/ir/builder.h"
#include "master/ops/effect.h"
#include "master/ops/host_value.h"

typedef struct Model Model;

// Reads a GraphDef, binary or text, or a SavedModel, and checks its structure. Errors name the
// path.
Model *model_read(const char *path, Error *error);
void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)

typedef struct {
    const char *name;  // as the user would type it
    const char *op;    // in a signature: the graph's name for it
    const char *dtype; // NULL if the graph does not say
    const char *shape; // such as "[?,28,28]"; NULL if the graph does not say
} TensorInfo;

typedef LIST(TensorInfo) TensorInfos;
typedef LIST(const char *) Names;

typedef struct {
    const char *name;
    TensorInfos inputs; // by key
    TensorInfos outputs;
} Signature;

typedef LIST(Signature) Signatures;

typedef struct {
    const char *graph;
    const char *folder;  // a SavedModel's, or NULL
    const char *weights; // the prefix of the checkpoint that its setup first restores, or NULL
} ModelFiles;

ModelFiles model_files(const Model *model);

// The same for models that have as many nodes of each op, whatever their names and constants.
uint64_t model_outline(const Model *model);

// Whether the path is a folder, or the saved_model.pb in one.
bool path_is_saved_model(const char *path);

// Lets feeds and fetches be named by this signature's keys, in place of those of "serving_default"
// or of the only one.
bool model_choose_signature(Model *model, const char *name, Error *error);
const Signature *model_signature(const Model *model, Error *error); // NULL if none is chosen

// With signatures, it lists no other inputs, outputs or targets.
typedef struct {
    int node_count;
    Signatures signatures;
    TensorInfos inputs;  // the placeholders
    TensorInfos outputs; // the tensors that nothing consumes
    TensorInfos variables;
    Names targets;     // the nodes that nothing consumes and that give no tensor
    Names missing_ops; // sorted
} ModelSummary;

ModelSummary model_summarise(const Model *model, Arena *arena);

// The dtype that a feed of this name must have, or DTYPE_NONE if only an import can tell.
DType model_feed_dtype(const Model *model, const char *name);
bool model_feed_is_strings(const Model *model, const char *name);
PartialShape model_feed_shape(const Model *model, const char *name); // as far as the graph says

// Every op that Shoal supports, sorted.
Names supported_ops(Arena *arena);

typedef struct {
    const char *name;
    Type type;
    HostValue host; // a feed's strings, or a variable at rest; `type` is then not used
} NamedType;

typedef LIST(NamedType) NamedTypes;

// For a step that is taken in several requests.
typedef struct {
    Names finished; // nodes that earlier ones have run; control inputs from them count as given

    // So many of the last fetches and targets are for later ones. Unless each is a tensor or a node
    // outside TensorFlow 1's loops and branches, the import fails with ERROR_UNSUPPORTED.
    int handed_fetches;
    int handed_targets;
} Sequel;

typedef struct {
    NamedTypes feeds;
    Names fetches;
    Names targets;
    NamedTypes variables; // those that hold a value now, by the names of their ports

    // See Builder. Without it, a shape that depends on data is an error.
    const Tensor *(*probe)(void *context, Program *program, Value *value, Error *error);
    void *probe_context;

    FileUse *files;                // is filled in; with NULL, an op that writes a file is an error
    struct DataHost *data;         // with NULL, so is one that uses an iterator
    const char *private_container; // for what sessions do not share, such as random ops' state
    bool keeps_nothing;            // leaves out the changes to variables and files
    uint64_t entropy;              // for random ops that have no seed
    bool sketches;                 // only types matter, so feeds may stand in for random numbers
    Sequel sequel;
} ImportRequest;

typedef LIST(ImportRequest) ImportRequests;

// What must run once, in this order, before anything else: a SavedModel's restore and init ops.
ImportRequests model_setup(const Model *model);

// Lets go of the constants that these fetches and targets do not need, such as the first values of
// variables. No program may borrow from the model, and one that needs them will fail to import.
void model_shed_constants(Model *model, Names needed);

// A program that borrows from the model, specialised to the feeds' types. Feed and fetch ports
// have the request's names, spelled as there, and the fetches come in its order. Only the nodes
// that the fetches and targets need are looked at. If ops or dtypes are lacking among those, the
// error is ERROR_UNSUPPORTED and names them all.
Program *import_model(const Model *model, const ImportRequest *request, Error *error);
