"""The kernel tests that ship with TensorFlow, with each of their sessions sent to a server.

Run as a script, this file is the runner: the tests need a process without eager execution.
"""

import importlib
import os
import subprocess
import sys
import unittest

import pytest

# All but cudnn_deterministic_base, whose tests need a GPU in the client.
MODULES = [
    "nn_ops.bias_op_base",
    "nn_ops.depthwise_conv_op_base",
    "nn_ops.xent_op_test_base",
    "sparse_ops.sparse_xent_op_test_base",
]


@pytest.mark.long
@pytest.mark.parametrize("module", MODULES)
def test_module(server, module):
    line = [sys.executable, "-P", __file__, server.target, module]
    result = subprocess.run(line, capture_output=True, text=True, timeout=1800)
    print(result.stderr[-6000:])
    assert result.returncode == 0


def run_module(target, name):
    import tensorflow.compat.v1 as tf
    from absl import flags
    from tensorflow.python.client.session import BaseSession

    tf.disable_eager_execution()
    flags.FLAGS(sys.argv[:1])
    create, run, steps = BaseSession.__init__, BaseSession._do_run, []

    def create_remotely(self, _="", graph=None, config=None, **__):
        isolated = tf.ConfigProto(isolate_session_state=True)
        isolated.MergeFrom(config or tf.ConfigProto())
        create(self, target, graph, isolated)

    def count_step(*arguments):
        steps.append(None)
        return run(*arguments)

    BaseSession.__init__, BaseSession._do_run = create_remotely, count_step
    # An error's class must match, but its wording is Shoal's own.
    tf.test.TestCase.assertRaisesRegex = lambda self, kind, _, *call, **named: self.assertRaises(
        kind, *call, **named
    )
    tf.test.TestCase.assertRaisesOpError = lambda self, _: self.assertRaises(tf.errors.OpError)
    module = importlib.import_module(f"tensorflow.python.kernel_tests.{name}")
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromModule(module))
    print(f"{len(steps)} steps ran on the server", file=sys.stderr)
    return result.wasSuccessful() and len(steps) > 0


if __name__ == "__main__":
    os._exit(0 if run_module(*sys.argv[1:]) else 1)
