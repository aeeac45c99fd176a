"""The examples and other users, built outside the checkout in each way that the docs give."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from client.binding import BUILD, PROTOTYPES, ROOT, get, so

EXAMPLES = ["classifier", "conjugate_gradients", "neighbours"]
STRICT = "-Wall -Wextra -Wpedantic -Werror"
PROJECT = """cmake_minimum_required(VERSION 3.25)
project(user C)
{}
foreach(name classifier conjugate_gradients neighbours)
  add_executable(${{name}} ${{name}}.c)
  target_link_libraries(${{name}} shoal::shoal)
endforeach()
"""


def sh(script, folder, **environment):
    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def nearest():
    """By NumPy, from the same random points."""
    c = so.connect(None)
    points = get(c, so.normal(c, np.float32, (200000, 32), 1))
    queries = get(c, so.normal(c, np.float32, (256, 32), 2))
    assert so.close(c)
    return [
        np.argsort(np.linalg.norm(points - query, axis=1))[:5].tolist() for query in queries[:8]
    ]


def check_examples(output, nearest, trains=False):
    error, steps = re.search(r"largest error (\S+) after (\d+) steps", output).groups()
    assert float(error) < 1e-8 and 5 < int(steps) < 200
    found = [[*map(int, row.split())] for row in re.findall(r"query \d+:(.*)", output)]
    assert found == nearest
    if trains:
        accuracies = re.findall(r"epoch +\d+ of 10: loss \S+, test accuracy (\S+)%", output)
        assert len(accuracies) == 10 and float(accuracies[-1]) >= 88


def run_examples(folder, arguments="", names=EXAMPLES):
    return "".join(f"\n{folder}/{name} {arguments}" for name in names)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it was installed, to a path with a space."""
    folder = tmp_path_factory.mktemp("installed")
    sh(f"cmake --install {BUILD} --prefix first && mv first 'a prefix'", folder)
    return folder / "a prefix"


@pytest.fixture
def outside(tmp_path):
    for source in [*ROOT.glob("examples/*.c"), *ROOT.glob("tests/client/user.*")]:
        shutil.copy(source, tmp_path)
    return tmp_path


def compile_examples(flags=""):
    flags += " $(pkg-config --cflags --libs shoal)"
    return "".join(f'\neval "cc {name}.c -o {name} {STRICT} {flags}"' for name in EXAMPLES)


def test_the_library_is_thin():
    symbols = sh("nm -D --defined-only --format=just-symbols lib/libshoal.so", BUILD).split()
    assert set(symbols) == {f"shoal_{name}" for name in PROTOTYPES}
    dynamic = sh("readelf -d lib/libshoal.so", BUILD)
    assert "soname: [libshoal.so.0]" in dynamic and not re.search("mpi|LLVM", dynamic)


def test_examples_in_the_build_tree_on_two_workers(tmp_path, nearest):
    script = run_examples(BUILD / "examples", "'-n 2'", EXAMPLES[1:])
    check_examples(sh(script, tmp_path), nearest)


def test_pkg_config(prefix, outside, nearest):
    script = compile_examples() + run_examples(".")
    check_examples(sh(script, outside, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"), nearest, True)


def test_cpp_and_fortran(prefix, outside):
    script = f"""flags=$(pkg-config --cflags --libs shoal)
        eval "c++ -std=c++11 {STRICT} user.cpp $flags" && ./a.out
        eval "cc -std=c99 {STRICT} -fsyntax-only -xc /dev/null -include shoal.h $flags"
        eval "gfortran -std=f2018 -Wall -Werror '{prefix}/include/shoal.f90' user.f90 $flags"
        ./a.out"""
    output = sh(script, outside, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    assert re.match(r"3 12 27 6 14 22 2 *\ncall \d+ \(shoal_transpose\)", output)


def test_the_tutorial(prefix, outside):
    """Its blocks of C after the first are statements, which go on from each other."""
    page = (ROOT / "docs/library.md").read_text()
    whole, *parts = re.findall(r"```c\n(.*?)```", page, re.S)
    ending = "    return !shoal_close(c);"
    (outside / "tutorial.c").write_text(whole.replace(ending, "".join(parts) + ending))
    script = f'eval "cc tutorial.c {STRICT} $(pkg-config --cflags --libs shoal)" && ./a.out'
    output = sh(script, outside, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    assert output.splitlines() == re.findall(r"// prints: (.*)", page)


def test_the_manuals(prefix):
    reference = (ROOT / "docs/library-reference.md").read_text()
    assert [name for name in PROTOTYPES if not re.search(rf"`(shoal_)?{name}[`(]", reference)] == []
    for page, word in ("man1/shoal.1", "--data-root"), ("man3/libshoal.3", "shoal_model_variable"):
        shown = sh(f"groff -man -Tascii -ww {page} 2>&1", prefix / "share/man")
        assert word in shown and "warning" not in shown


def test_find_package(prefix, outside, nearest):
    (outside / "CMakeLists.txt").write_text(PROJECT.format("find_package(shoal 0.1 REQUIRED)"))
    script = "cmake -B out -G Ninja && ninja -C out" + run_examples("out", "", EXAMPLES[1:])
    check_examples(sh(script, outside, CMAKE_PREFIX_PATH=prefix), nearest)


@pytest.mark.long
@pytest.mark.parametrize("with_server", [False, True])
def test_fetch_content(outside, nearest, with_server):
    """Without the server, the build may look for neither MPI nor LLVM."""
    ignored = shutil.ignore_patterns("build", "build-*", ".*")
    shutil.copytree(ROOT, outside / "origin", ignore=ignored)
    fetch = f"""include(FetchContent)
        FetchContent_Declare(shoal GIT_REPOSITORY file://{outside}/origin GIT_TAG main)
        FetchContent_MakeAvailable(shoal)"""
    (outside / "CMakeLists.txt").write_text(PROJECT.format(fetch))
    script = """git -C origin init -qb main && git -C origin add .
        git -C origin -c user.name=test -c user.email=test@localhost commit -qm test"""
    if with_server:
        script += "\ncmake -B out -G Ninja"
    else:
        script += "\ncmake -B out -G Ninja -DLLVM_CONFIG= -DSHOAL_MPIRUN="
        script += "\nif grep -iE 'openmpi|llvm-19' out/build.ninja; then exit 1; fi"
        script += f"\nPATH={BUILD}/bin:$PATH"
    check_examples(sh(f"{script}\nninja -C out" + run_examples("out"), outside), nearest, True)


@pytest.mark.long
@pytest.mark.skipif(os.geteuid() != 0, reason="dpkg and the mounts need root")
def test_debian_package(outside, nearest):
    """It is installed into overlays that only this test's mount namespace sees."""
    sh(f"cpack --config {BUILD}/CPackConfig.cmake -B .", outside)
    script = """mkdir layers && mount -t tmpfs layers layers
        for folder in usr etc var; do
            mkdir -p layers/$folder/{upper,work}
            layers=lowerdir=/$folder,upperdir=layers/$folder/upper,workdir=layers/$folder/work
            mount -t overlay layer -o $layers /$folder
        done
        dpkg --install shoal_*.deb
        dpkg-query -Wf '${Depends}' shoal | grep -q 'libgrpc.*openmpi-bin\\|openmpi-bin.*libgrpc'
        cc neighbours.c -lshoal && ./a.out '-n 2' >/dev/null"""
    (outside / "inside").write_text(script + compile_examples() + run_examples("."))
    check_examples(
        sh("unshare --mount --propagation private bash -e inside", outside), nearest, True
    )
