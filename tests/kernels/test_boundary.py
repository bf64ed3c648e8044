"""What every kernel does with its arguments, and the choice of a variant."""

import json
import os
import platform
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from bnem import kernels

DATA, STARTS, ENDS = np.int32([5, 6, 7, 8]), np.int64([2, 0]), np.int64([4, 1])


def read_only(array):
    array.flags.writeable = False
    return array


def test_a_tuple_is_a_struct_and_only_what_is_written_must_be_writable():
    packed = np.zeros(3, np.int32)
    assert kernels.pack_records((read_only(DATA.copy()), STARTS, ENDS), packed) is None
    assert packed.tolist() == [7, 8, 5]


@pytest.mark.parametrize(
    ("records", "packed", "message"),
    [
        ((DATA, STARTS), DATA.copy(), "arguments[0] must be a tuple of 3"),
        ([DATA, STARTS, ENDS], DATA.copy(), "arguments[0] must be a tuple of 3"),
        ((DATA, np.int32(STARTS), ENDS), DATA.copy(), "arguments[0][1] must be a C-contiguous array of int64"),
        ((np.uint32(DATA), STARTS, ENDS), DATA.copy(), "arguments[0][0] must be a C-contiguous array of int32"),
        ((np.float32(DATA), STARTS, ENDS), DATA.copy(), "arguments[0][0] must be a C-contiguous array of int32"),
        ((DATA.astype(">i4"), STARTS, ENDS), DATA.copy(), "arguments[0][0] must be a C-contiguous array of int32"),
        ((DATA, STARTS, ENDS), np.zeros(6, np.int32)[::2], "arguments[1] must be a writable C-contiguous array"),
        ((DATA, STARTS, ENDS), read_only(DATA.copy()), "arguments[1] must be a writable C-contiguous array"),
        ((DATA, STARTS, ENDS), None, "arguments[1] must be a writable C-contiguous array"),
    ],
    ids=["short", "list", "narrow", "unsigned", "float", "big-endian", "strided", "read-only", "none"],
)
def test_an_argument_that_does_not_fit_is_named(records, packed, message):
    with pytest.raises(TypeError) as refusal:
        kernels.pack_records(records, packed)
    assert str(refusal.value).startswith(f"kernels.pack_records: {message}")


def test_the_number_of_arguments_and_of_axes_is_checked():
    with pytest.raises(TypeError, match="arguments must be a tuple of 2"):
        kernels.pack_records((DATA, STARTS, ENDS))
    words = np.zeros(3, np.uint64)
    with pytest.raises(TypeError, match="uint16 with 2 axes"):
        kernels.hash_cases_uint16(words, np.zeros(3, np.uint16), words[None], words)


def test_a_string_is_taken_as_its_bytes():
    assert kernels.count_newlines("é\n" * 100) == kernels.count_newlines(b"e\n" * 100) == 100
    with pytest.raises(TypeError, match="uint8"):
        kernels.count_newlines(["\n"])


def test_no_array_is_kept_after_a_call_or_a_refusal():
    data = DATA.copy()
    before = sys.getrefcount(data)
    kernels.pack_records((data, STARTS, ENDS), np.zeros(3, np.int32))
    with pytest.raises(TypeError):
        kernels.pack_records((data, STARTS, ENDS), None)
    assert sys.getrefcount(data) == before


def test_python_runs_while_a_kernel_does():
    text = b"\n" * 100_000_000
    go, turns = threading.Lock(), []
    go.acquire()
    other = threading.Thread(target=lambda: go.acquire() and turns.append("other"))
    interval = sys.getswitchinterval()
    kernel = kernels.count_newlines
    sys.setswitchinterval(100)  # so that this thread gives up the GIL only inside the kernel
    try:
        other.start()
        go.release()
        for _ in range(100):
            assert kernel(text) == len(text)
            if turns:
                break
        assert turns
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_aligned_arrays_start_on_a_cache_line():
    arrays = [kernels.aligned_zeros(rows, 3) for rows in range(1, 20)]
    assert all(array.ctypes.data % 64 == 0 and not array.any() for array in arrays)
    assert arrays[4].shape == kernels.aligned_empty(5, 3).shape == (5, 3)
    assert all(kernels.aligned_empty(rows).ctypes.data % 64 == 0 for rows in range(1, 20))


def with_variant(variant, *arguments):
    environment = os.environ | {"BNEM_KERNELS": variant}
    return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)


@pytest.mark.skipif(platform.machine() != "x86_64" or sys.platform != "linux", reason="reads Linux's flags of x86-64")
def test_the_variants_on_offer_are_those_that_the_processor_has():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    built = {path.stem for path in (Path(kernels.__file__).parent / "lib").iterdir()}
    needs = {"x86-64-v4": {"avx512f", "avx512bw", "avx512vl"}, "x86-64-v3": {"avx2", "fma"}, "baseline": set()}
    expected = [variant for variant, own in needs.items() if own <= flags and variant in built]
    assert [variant for variant in kernels.variants() if variant != "checked"] == expected


@pytest.mark.parametrize(
    ("sample", "flags"),
    [("clinic", "--bootstrap 8"), ("shoppers", ""), ("members", ""), ("visits", "")],
)
def test_every_variant_gives_the_same_fit(samples, sample, flags):
    files = samples / f"{sample}.yaml", samples / f"{sample}.csv"
    options = f"--restarts 1 --max-iter 5 --plain --format json -q {flags}".split()
    results = [with_variant(variant, "-m", "bnem", "fit", *files, *options) for variant in kernels.variants()]
    traces = [json.loads(result.stdout)["fit"]["trace"] for result in results]
    assert len(traces[0]) > 1
    assert all(trace == approx(traces[0], rel=1e-9) for trace in traces)


def test_a_variant_that_is_not_there_is_refused():
    result = with_variant("x86-64-v9", "-m", "bnem", "fit", "net.yaml", "data.csv", "--engine", "compiled")
    assert result.returncode == 2
    assert "BNEM_KERNELS is 'x86-64-v9'" in result.stderr and kernels.variants()[0] in result.stderr


@pytest.mark.skipif("checked" not in kernels.variants(), reason="`make test-kernels` builds the checked variant")
def test_the_checked_variant_stops_at_an_index_out_of_bounds():
    script = """
import numpy as np
from bnem import kernels
kernels.pack_records((np.int32([1, 2]), np.int64([0]), np.int64([2])), np.zeros(1, np.int32))
"""
    result = with_variant("checked", "-c", script)
    assert result.returncode == -signal.SIGABRT
    assert "index is 1, but must be from 0 to 0" in result.stderr
