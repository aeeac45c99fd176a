"""Every op across its dtypes and attributes, on scalars, empty and odd shapes, NaN, infinities and
invalid arguments. See variations/__init__.py."""

from pathlib import Path

import numpy as np
import pytest
from tensorflow.python.framework import op_def_registry

from ops.harness import families
from ops.variations import derive, trials
from ops.variations.judge import Judge
from ops.variations.specimens import Node, sightings, specimens
from support import Cluster

TESTS = Path(__file__).parents[1]
FAMILIES = families()
SAMPLED_OPS, SAMPLED_VARIATIONS = 30, 4  # of each

# Ops that no case can name, by the file that tests them.
ELSEWHERE = {
    "serve/test_eager.py": "NonDeterministicInts",  # its results differ
    # TensorFlow no longer builds the first two, and calls the third _MklFusedBatchMatMulV2.
    "ops/test_variants.py": "PlaceholderV2 TopK _FusedBatchMatMulV2",
    "ops/test_strings.py": "PrintV2",  # its result is on standard error
    "serve/test_saver.py": "MergeV2Checkpoints RestoreV2 SaveV2",  # their results are files
    # They give no tensors, or depend on earlier steps or on files.
    "serve/test_datasets.py": " ".join(
        [
            *FAMILIES["dataset"],
            *FAMILIES["iterator"],
            *FAMILIES["packed_sparse"],
            *FAMILIES["packed_ragged"],
            "MatchingFiles",
        ]
    ),
}
WITHOUT_CASES = {op for ops in ELSEWHERE.values() for op in ops.split()}


def judgeable(ops):
    return [op for op in ops if op not in WITHOUT_CASES and derive.cpu_kernels(op)]


ALL_OPS = judgeable(op for ops in FAMILIES.values() for op in ops)


@pytest.fixture(scope="module")
def judge():
    judge = Judge()
    yield judge
    judge.close()


def test_every_op_has_a_case(shoal):
    supported, compared = set(shoal.command("ops").stdout.split()), set(sightings())
    assert len(supported) > 500
    assert not (untested := sorted(supported - compared - WITHOUT_CASES)), " ".join(untested)
    assert supported - compared >= WITHOUT_CASES
    assert all((TESTS / path).exists() for path in ELSEWHERE)


def wanted_of(op, stands_alone):
    """How the variations' names must begin, by the op's definition."""
    inputs = op_def_registry.get(op).input_arg
    wanted = ["dtypes", "empty", "odd", "scalar", "invalid"] if inputs else []
    dtypes = {each.name: derive.dtypes_of(op, each) for each in derive.type_attributes(op)}
    numbers = {x.type for x in inputs}
    numbers |= {t.as_datatype_enum for x in inputs for t in dtypes.get(x.type_attr, ())}
    if any(t.is_floating and t.as_datatype_enum in numbers for t in derive.DTYPES):
        wanted += [f"not_finite, {number}" for number in derive.NOT_FINITE]
    if stands_alone:
        wanted = [each for each in wanted if each != "dtypes"]
        wanted += [f"dtypes, {name}={t.name}:" for name in dtypes for t in dtypes[name]]
        wanted += [f"attributes, {each.name}=" for each in derive.settings(op)]
    return wanted


def test_every_op_has_each_kind_of_variation():
    lacking = []
    for op in ALL_OPS:
        found = specimens(op)
        names = "".join(f"\n{x.kind}, {x.description}:" for x in derive.variations(found))
        wanted = wanted_of(op, any(isinstance(each, Node) for each in found))
        lacking += [f"{op}: {name}" for name in wanted if f"\n{name}" not in names]
    assert len(ALL_OPS) > 500
    assert not lacking, "add a case that feeds these ops plain tensors:\n" + "\n".join(lacking)


def check(shoal, judge, items):
    faults = list(trials.faults(shoal, judge, items, Cluster(3, split=True)))
    judge.renew()
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.any_device
def test_a_sample(request, shoal, judge):
    random = np.random.default_rng(request.config.getoption("--seed"))
    chosen = []
    for op in random.choice(ALL_OPS, SAMPLED_OPS, replace=False):
        variations = list(derive.variations(specimens(str(op))))
        chosen += [variations[i] for i in random.permutation(len(variations))[:SAMPLED_VARIATIONS]]
    items = list(trials.judged(judge, chosen))
    assert len(items) > len(chosen) / 2
    check(shoal, judge, items)


@pytest.mark.long
@pytest.mark.parametrize("family", [name for name, ops in FAMILIES.items() if judgeable(ops)])
def test_all(shoal, judge, family):
    items = []
    for op in judgeable(FAMILIES[family]):
        variations = list(derive.variations(specimens(op)))
        judged = list(trials.judged(judge, variations))
        answered = any(item.verdict.results for item in judged)
        assert answered or not variations, f"TensorFlow runs no variation of {op}"
        items += judged
    check(shoal, judge, items)
