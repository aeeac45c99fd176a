"""Every op that Shoal supports is compared with TensorFlow, and is in the manual."""

import importlib
import subprocess
import sys
from pathlib import Path

from ops.harness import Batch
from support import BINARY

TESTS = Path(__file__).parents[1]

# Ops that no case can name, by the file that tests them.
ELSEWHERE = {
    # TensorFlow no longer builds the first two, and calls the third _MklFusedBatchMatMulV2.
    "ops/test_variants.py": "PlaceholderV2 TopK _FusedBatchMatMulV2",
    "ops/test_strings.py": "PrintV2",  # its result is on standard error
    "serve/test_saver.py": "MergeV2Checkpoints RestoreV2 SaveV2",  # their results are files
}


def all_cases():
    for path in sorted(TESTS.glob("ops/test_*.py")):
        module = importlib.import_module(f"ops.{path.stem}")
        for name, test in vars(module).items():
            if name.startswith("test_") and hasattr(test, "cases"):
                yield test.cases


def needed_ops(batch):
    """Those that the results depend on, and those of functions."""
    graph = batch.graph
    names = [name.partition(":")[0] for names in batch.fetches for name in names]
    waiting = [graph.get_operation_by_name(name) for name in [*names, batch.init]]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += [tensor.op for tensor in node.inputs] + node.control_inputs
    functions = graph.as_graph_def().library.function
    return {node.type for node in seen} | {node.op for f in functions for node in f.node_def}


def test_every_op_has_a_case(shoal):
    supported = set(shoal.command("ops").stdout.split())
    compared = set().union(*(needed_ops(Batch(cases)) for cases in all_cases()))
    elsewhere = {op for ops in ELSEWHERE.values() for op in ops.split()}
    assert len(supported) > 500
    assert not (untested := sorted(supported - compared - elsewhere)), " ".join(untested)
    assert elsewhere <= supported - compared
    assert all((TESTS / path).exists() for path in ELSEWHERE)


def test_the_manual_lists_the_op_table():
    script = TESTS.parent / "tools/list_ops.py"
    page = subprocess.check_output([sys.executable, script, BINARY], text=True)
    assert (TESTS.parent / "docs/ops.md").read_text() == page, "run tools/list_ops.py > docs/ops.md"
