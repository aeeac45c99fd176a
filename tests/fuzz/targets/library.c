// libshoal's protocol, on the server's side. Each field is one message of a client's stream.
#include "master/services/services.h"
#include "tests/fuzz/cluster.h"

void fuzz(Bytes input, Arena *arena, G_GNUC_UNUSED Error *error) {
    fuzz_file(arena, "graph.pbtxt",
              text_bytes("node {name: 'x' op: 'Placeholder' attr {key: 'dtype' value {type: 1}}}"
                         "node {name: 'y' op: 'Neg' input: 'x' attr {key: 'T' value {type: 1}}}"));
    Fields messages = fuzz_fields(arena, input);
    RpcCall *stream = fuzz_call(&library_service, "Run");
    for (int i = 0; i < messages.count; i++)
        fuzz_request(stream, messages.at[i].value);
    fuzz_end(stream);
}
