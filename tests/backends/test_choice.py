"""Which back end `auto` is, and to which threads a choice applies."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import fieldwright as fw
from fieldwright.backends import registry
from fieldwright.backends.cuda import presence

DRIVER = """
int cuInit(unsigned flags) { return %d; }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """One without CuPy, with a driver whose start gives `status`, and with some device files."""

    def set_up(status, devices):
        if status is not None:
            line = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "driver.so"]
            subprocess.run(line, input=DRIVER % status, text=True, check=True)
            assert ctypes.CDLL(tmp_path / "driver.so").cuInit(0) == status
        for name in devices:
            (tmp_path / name).touch()

    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(registry, "_created", {})
    monkeypatch.setattr(presence, "_DRIVER", str(tmp_path / "driver.so"))
    monkeypatch.setattr(presence, "_DEVICE_FOLDER", tmp_path)
    return set_up


@pytest.mark.parametrize(
    ("status", "devices", "sign"),
    [
        (0, [], "its driver is for CUDA 12.4"),
        (803, ["nvidia0"], "does not start, with error 803"),
        (None, ["nvidia3"], "cannot be loaded"),
    ],
)
def test_a_gpu_that_cannot_be_used_stops_the_job(machine, monkeypatch, status, devices, sign):
    machine(status, devices)
    with pytest.raises(fw.FieldwrightError, match=f"{sign}.*cupy cannot be imported.*backend cpu"):
        registry.get_backend("auto")
    assert registry.get_backend("cpu").name == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert registry.get_backend("auto") is registry.get_backend("cpu")


@pytest.mark.parametrize(
    ("status", "devices"), [(None, []), (100, ["nvidia0"]), (34, ["nvidiactl"])]
)
def test_without_a_gpu_the_cpu_is_taken(machine, status, devices):
    machine(status, devices)
    assert registry.get_backend("auto").name == "cpu"


@pytest.fixture
def other_thread(monkeypatch):
    monkeypatch.setenv("FIELDWRIGHT_BACKEND", "cpu")
    monkeypatch.setattr(registry._of_main_thread, "latest", None)
    with ThreadPoolExecutor(1) as pool:
        yield pool


def name():
    return fw.current_backend().name


def test_a_block_belongs_to_its_thread(other_thread):
    with fw.use("numpy"):
        assert (name(), other_thread.submit(name).result()) == ("numpy", "cpu")
    other_thread.submit(fw.use, "numpy").result()
    assert (name(), other_thread.submit(name).result()) == ("cpu", "numpy")


def test_a_statement_of_the_main_thread_is_the_default(other_thread):
    fw.use("numpy")
    with fw.use("cpu"):
        assert (name(), other_thread.submit(name).result()) == ("cpu", "numpy")
    assert name() == "numpy"


def test_a_block_that_is_about_to_begin_is_no_statement(other_thread, monkeypatch):
    monkeypatch.setattr(registry, "_SECONDS_TO_ENTER", 60)
    block = fw.use("numpy")
    asked = other_thread.submit(name)
    with pytest.raises(TimeoutError):
        asked.result(0.05)
    with block:
        assert asked.result() == "cpu"
