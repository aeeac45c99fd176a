#!/usr/bin/env python3
"""Writes the manual's page of ops from the op table of a built program.

tools/list_ops.py [SHOAL] > docs/ops.md
"""

import subprocess
import sys
from pathlib import Path

# Some ops of each family that is refused. This script fails if one of them is supported.
REFUSED = {
    "Collectives and transfers; leave the distribution to Shoal": (
        "CollectiveReduceV2 CollectiveGatherV2 NcclAllReduce CrossReplicaSum"
    ),
    "Queues, readers, and the rarer datasets": (
        "FIFOQueueV2 TFRecordReaderV2 ReadFile GeneratorDataset"
    ),
    "Parsing and codecs": "ParseSequenceExampleV2 ParseTensor DecodeJpeg DecodePng DecodeWav",
    "Python callbacks": "PyFunc EagerPyFunc",
    "Summaries": "ScalarSummary WriteSummary",
    "Kernels for other devices": "XlaCallModule TPUExecute CudnnRNNV3",
    "Fourier transforms and audio": "FFT RFFT IRFFT AudioSpectrogram Mfcc",
    "Boxes, warps and fractional pooling": (
        "CombinedNonMaxSuppression DrawBoundingBoxesV2 ImageProjectiveTransformV3 FractionalMaxPool"
    ),
    "Sequence losses and decoders": "CTCLoss CTCBeamSearchDecoder EditDistance",
    "Bessel functions and integrals": "BesselI0e BesselJ0 Dawsn Expint FresnelSin Spence",
    "General eigenvalues, matrix functions, banded solvers": (
        "Eig MatrixLogarithm MatrixSquareRoot TridiagonalSolve BandedTriangularSolve"
    ),
    "Other distributions, and candidate samplers": (
        "RandomGamma RandomPoissonV2 StatelessRandomBinomial LogUniformCandidateSampler"
    ),
    "Sparse and ragged algebra, and sets": (
        "SparseAdd SparseReshape SparseFillEmptyRows SparseMatrixMatMul RaggedGather SetSize"
    ),
    "Arithmetic on quantised tensors": "QuantizedConv2D QuantizedMatMul Requantize",
    "Unicode and n-grams": "UnicodeDecode UnicodeTranscode StringNGrams",
    "Dense hash tables, maps and mutexes": "MutableDenseHashTableV2 TensorMapInsert MutexV2",
    "Boosted trees": "BoostedTreesPredict",
    "Early versions of arrays, stacks and savers": "TensorArrayV2 StackPush Save RestoreSlice",
}

PAGE = """\
# Ops

Shoal supports {count} ops, with TensorFlow's names, attributes and results. `shoal ops` lists them,
and `shoal show MODEL` names those that a model has and Shoal lacks. [Arrays](arrays.md),
[Layers](layers.md), [Graphs](graphs.md), [Models](models.md) and [Numerics](numerics.md) give their
limits. `tools/list_ops.py` writes this page from the op table.

## Supported

A family's lowerings are in `master/ops/families/FAMILY.c`. An op that a client renames for oneDNN,
such as `_MklSoftmax`, runs as the plain one.

| Family | Ops |
|---|---|
{supported}

## Refused

Every other op is refused, if a fetch or a target needs it. The run ends with status 3 before any
step, and the message names all such ops. To get past a parser or a decoder, feed its outputs.

| Family | For example |
|---|---|
{refused}
"""


def rows(families: dict[str, str]) -> str:
    return "\n".join(
        f"| {family} | {', '.join(f'`{op}`' for op in sorted(ops.split()))} |"
        for family, ops in families.items()
    )


def main() -> None:
    shoal = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "build/bin/shoal"
    lines = subprocess.check_output([shoal, "ops", "--families"], text=True).splitlines()
    families = dict(line.split(": ") for line in lines)
    supported = set(" ".join(families.values()).split())
    if both := supported.intersection(" ".join(REFUSED.values()).split()):
        sys.exit(f"list_ops.py: no longer refused: {' '.join(sorted(both))}")
    print(
        PAGE.format(count=len(supported), supported=rows(families), refused=rows(REFUSED)), end=""
    )


if __name__ == "__main__":
    main()
