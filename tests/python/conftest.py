import functools
import importlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy
import pytest

import cgc

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
GRAPHS = Path(__file__).parent / "graphs.cg"


def pytest_collection_modifyitems(items):
    """JAX goes last, since some time after it has run, a thread synchronises streams and so breaks any capture."""
    items.sort(key=lambda item: "jax" in item.nodeid)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ.setdefault("CGC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def fresh():
    """A new Function for one of graphs.cg."""
    return lambda name, **options: cgc.jit(GRAPHS, graph=name, **options)


@pytest.fixture(scope="session")
def graph(fresh):
    """As `fresh`, but shared between tests."""
    return functools.cache(fresh)


@pytest.fixture(scope="session")
def gpu():
    if cgc._core.architecture(None) is None:
        pytest.skip("there is no GPU")


@pytest.fixture(scope="session")
def torch(gpu):
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def cupy(gpu):
    return pytest.importorskip("cupy")


@dataclass
class Library:
    """One library's arrays on one device."""

    name: str
    on_gpu: bool

    def array(self, values, dtype):
        values = numpy.asarray(values, dtype)
        module = importlib.import_module(self.name)
        if self.name == "torch":
            return module.tensor(values, device="cuda" if self.on_gpu else "cpu")
        if self.name == "jax":
            return module.device_put(values, module.devices("gpu" if self.on_gpu else "cpu")[0])
        return module.array(values)

    def values(self, array):
        """Also checks that the array is this library's, on this device."""
        sample = self.array([0], "int32")
        assert type(array) is type(sample) and array.__dlpack_device__() == sample.__dlpack_device__()
        return array.tolist()


@pytest.fixture(params=["numpy", "torch", "jax", "torch-gpu", "cupy-gpu", "jax-gpu"])
def library(request):
    name, _, device = request.param.partition("-")
    if device:
        request.getfixturevalue("gpu")
    pytest.importorskip(name)
    return Library(name, bool(device))


@pytest.fixture
def writable(library):
    if library.name == "jax":
        pytest.skip("JAX's arrays are immutable")
    return library
