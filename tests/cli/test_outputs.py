"""Fetches, as files and as text, and --time."""

import os
import re
import resource
import time

import numpy as np
import pytest
import tensorflow as tf

from support import trace

RUN = "run dense.pb --feed images=images.npy"


def names(shoal):
    return sorted(path.name for path in shoal.folder.iterdir())


def test_files_and_text_together(shoal, dense, launch):
    result = shoal.command(*RUN.split(), "--fetch=scores=a b.npy", "--fetch", "total", on=launch)
    assert (result.status, result.stderr) == (0, "")
    assert result.stdout == f"total: float32[] = {dense.sum():g}\n"
    np.testing.assert_array_equal(np.load(shoal.folder / "a b.npy"), dense, strict=True)
    assert names(shoal) == ["a b.npy", "dense.pb", "images.npy"]


def test_a_replaced_file_keeps_its_mode_and_its_links(shoal, dense):
    (shoal.folder / "link.npy").symlink_to("images.npy")
    (shoal.folder / "images.npy").chmod(0o600)
    assert shoal.command(*RUN.split(), "--fetch", "scores=link.npy").status == 0
    np.testing.assert_array_equal(np.load(shoal.folder / "images.npy"), dense)
    assert (shoal.folder / "images.npy").stat().st_mode & 0o777 == 0o600
    assert names(shoal) == ["dense.pb", "images.npy", "link.npy"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("absent/b.npy", "No such file"),
        ("dense.pb/b.npy", "Not a directory"),
        ("folder.npy", "it is a folder"),
        ("pipe.npy", "not an ordinary file"),
        ("folder.npy/../a.npy", "'scores' and 'total' would both"),
    ],
)
def test_paths_are_checked_before_the_work(shoal, dense, refusal, path, cause):
    (shoal.folder / "folder.npy").mkdir()
    os.mkfifo(shoal.folder / "pipe.npy")
    message = refusal(f"{RUN} --steps 999999999999 --fetch scores=a.npy --fetch total={path}")
    assert path in message and cause in message


def disturbed_run(shoal, meanwhile):
    """Calls `meanwhile` during the steps of a job with three outputs, of which one exists."""
    np.save(shoal.folder / "old.npy", [1, 2, 3])
    fetches = ["total=old.npy", "total=new.npy", "scores=last.npy"]
    changed = shoal.folder.stat().st_mtime_ns
    time.sleep(0.02)  # the clock of file times is coarse

    def once_checked(process):
        # Checking an output makes and removes a file, and the steps then take a good while.
        while shoal.folder.stat().st_mtime_ns == changed and process.poll() is None:
            time.sleep(0.001)
        time.sleep(0.02)
        meanwhile(process)

    feeds = {"images": "images.npy"}
    return shoal.attempt("dense.pb", feeds, fetches, "--steps", 3_000_000, meanwhile=once_checked)


def test_a_failed_rename_brings_the_older_files_back(shoal, dense):
    result = disturbed_run(shoal, lambda _: (shoal.folder / "last.npy").mkdir())
    assert result.status == 1 and "cannot write last.npy" in result.stderr
    assert list(np.load(shoal.folder / "old.npy")) == [1, 2, 3]
    assert names(shoal) == ["dense.pb", "images.npy", "last.npy", "old.npy"]


def test_a_full_disk_leaves_no_part_of_any_file(shoal, dense):
    # There is room for the totals and for the message, but not for the scores.
    result = disturbed_run(
        shoal, lambda job: resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (200,) * 2)
    )
    assert result.status == 1 and "last.npy: cannot write" in result.stderr
    assert list(np.load(shoal.folder / "old.npy")) == [1, 2, 3]
    assert names(shoal) == ["dense.pb", "images.npy", "old.npy"]


def printed(shoal, *arrays):
    traced = trace(lambda *inputs: [tf.identity(x) for x in inputs], *arrays)
    text = shoal.attempt(traced.graph, traced.feeds, traced.fetches).stdout
    return re.split(r"^Identity\S* ", text, flags=re.M)[1:]


def test_small_tensors_are_printed_whole(shoal):
    assert printed(
        shoal,
        np.float32([[0.1, -100], [np.nan, -np.inf]]),
        np.float64([1 / 3, 1e-300]),
        np.array([True, False]),
        np.uint64(2**64 - 1),
        np.complex64([1 - 2j, 0.5j]),
        np.zeros((2, 0), np.int8),
    ) == [
        "float32[2,2]\n[[ 0.1 -100]\n [ nan -inf]]\n",
        "float64[2]\n[0.3333333333333333             1e-300]\n",
        "bool[2]\n[ true false]\n",
        "uint64[] = 18446744073709551615\n",
        "complex64[2]\n[  1-2j 0+0.5j]\n",
        "int8[2,0]\n[]\n",
    ]


def test_large_tensors_are_abbreviated_as_numpy_does(shoal):
    cube = np.arange(2200).reshape(2, 11, 100)
    cube_text, many_axes, row = printed(shoal, cube, np.zeros((3,) * 11), np.arange(500))
    assert cube_text == f"int64[2,11,100]\n{cube}\n"
    assert many_axes.count("0") <= 1000
    assert re.findall(r"\d+", row)[2:] == [str(i) for i in range(500)]
    assert max(map(len, row.splitlines())) <= 100


def test_time(shoal, dense, launch):
    result = shoal.command(*RUN.split(), "--fetch", "total", "--time", "--steps", 20, on=launch)
    assert re.fullmatch(
        r"time: set-up \d+\.\d ms, first step \d+\.\d\d ms, "
        r"later steps \d+\.\d{3} ms \(median of 19\)\n",
        result.stderr,
    )
