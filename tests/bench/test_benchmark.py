"""The benchmark's own arithmetic and judgement, with stand-ins for the engines."""

from dataclasses import dataclass

import numpy as np
import pytest

from bench import report
from bench.engines import Case, EngineError
from bench.rows import Row, measure_row
from bench.workloads import TEN, WORKLOADS


@pytest.mark.parametrize(
    ("name", "weights", "multiply_adds"),
    # Keras's counts of weights. Its MobileNetV2 has no biases before its 17,056 batch norms.
    [("resnet50", 25_636_712, 3.86e9), ("mobilenet", 3_538_984 + 17_056, 0.3e9)],
)
def test_networks_have_their_published_sizes(name, weights, multiply_adds):
    network = WORKLOADS[name](1)
    assert network.weight_bytes == 4 * weights
    assert network.operations == pytest.approx(2 * multiply_adds, rel=0.01)


@dataclass(eq=False)
class StandIn:
    name: str
    kind: str
    seconds: float
    answer: float | None = 1.0

    def first_turn(self, case, steps_for, guess):
        if self.answer is None:
            raise EngineError("it ended")
        return {"y": np.float32([self.answer])}, self.seconds

    def turn(self, case, steps):
        return self.seconds

    def close(self):
        pass


def test_a_peer_that_fails_or_differs_is_reported_and_never_the_best(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("bench.rows.FREE_MEMORY", 0)
    engines = [
        StandIn("slow", "peer", 0.009),
        StandIn("best", "peer", 0.004),
        StandIn("wrong", "peer", 0.001, answer=1.01),
        StandIn("broken", "peer", 0.001, answer=None),
        StandIn("run 1x2", "shoal", 0.002),
    ]
    erf, row = WORKLOADS["erf"], Row("erf", "", "erf 1")
    measure_row(row, Case(erf, (1,), tmp_path, "cuda"), erf(1), engines, most_turns=3)
    assert row.turns == {"slow": [0.009], "best": [0.004] * 3, "run 1x2": [0.002] * 3}
    report.Table(["1x2"], []).print_row(row)
    assert "| 4 best, wrong FAILED, broken FAILED | 2 (2.00) |" in capsys.readouterr().out


def test_the_verdict(capsys):
    def verdict(rows):
        report.print_verdict(rows, {}, report.Table(["2x1"], []))
        return capsys.readouterr().out

    kinds = {"jax": "peer", "run 2x1": "shoal"}
    rows = [
        Row(workload.name, "middle", workload.name, kinds, {"jax": [ratio], "run 2x1": [1.0]})
        for workload, ratio in zip(TEN, [0.5, *[4.0] * 9], strict=True)
    ]
    said = verdict(rows)
    assert f"middle size | ≥ 2 | {2**1.7:.2f} met |" in said
    assert "worst row | ≥ 0.9 | 0.50 missed |" in said
    assert "than the noise: mlp (0.50)." in said
    assert "mean of the ten" not in verdict(rows[1:])
