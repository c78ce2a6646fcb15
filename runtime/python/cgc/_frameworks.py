"""What DLPack leaves out: how each array library names its current stream, and makes a new array."""

import sys
from collections.abc import Callable
from typing import Any

import numpy

from . import _core
from ._errors import ArgumentError

CPU = -1


class Framework:
    """Any library that supports DLPack. On the CPU, its outputs are NumPy's."""

    #: Takes a GPU's index. Without it, calls use the default stream and DLPack orders the library's work before them.
    current_stream: Callable[[int], Any] | None = None
    #: Takes a list of the caller's arrays that a call is about to write.
    on_write: Callable[[list[Any]], None] | None = None
    #: Why no call takes such an array, as the rest of a sentence that starts with its name.
    refusal: str | None = None
    immutable = False
    has_lazy_views = False
    has_quick_attributes = False

    def zeros(self, name: str, shape: tuple[int, ...], dtype: str, device: int, host: bool) -> Any:
        """An array for the `out` parameter `name`. With `host` and a GPU, it is in pinned host memory."""
        if device != CPU:
            raise ArgumentError(f"'{name}' must be passed, since cgc can't make such an array with this library")
        return numpy.zeros(shape, numpy_dtype(name, dtype))

    def written_on(self, array: Any, device: int, stream: int) -> Any:
        """What to return for one of `zeros` that is being written on a stream that the library doesn't know."""
        return array

    def exportable_view(self, array: Any) -> Any:
        """The same memory under a dtype that DLPack has, or None."""
        dtype = getattr(array, "dtype", None)
        if not isinstance(dtype, numpy.dtype) or dtype.hasobject:
            return None
        if dtype.name == "bfloat16":
            return array.view(numpy.uint16)
        return array[..., None].view(numpy.uint8) if dtype.kind == "V" else None


def numpy_dtype(name: str, dtype: str) -> Any:
    if dtype != "bfloat16":
        return dtype
    try:
        import ml_dtypes
    except ImportError:
        raise ArgumentError(f"'{name}' is bfloat16, which NumPy has only with the package ml_dtypes") from None
    return ml_dtypes.bfloat16


class Torch(Framework):
    has_lazy_views = True

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.current_stream = torch.cuda.current_stream
        # So that backward() fails if autograd has saved the old values.
        self.on_write = torch.autograd.graph.increment_version

    def zeros(self, name: str, shape: tuple[int, ...], dtype: str, device: int, host: bool) -> Any:
        if device == CPU or host:
            return self.torch.zeros(shape, dtype=getattr(self.torch, dtype), device="cpu", pin_memory=device != CPU)
        return self.torch.zeros(shape, dtype=getattr(self.torch, dtype), device=device)

    def exportable_view(self, array: Any) -> Any:
        return array.detach() if array.requires_grad else None


class CuPy(Framework):
    has_quick_attributes = True

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.current_stream = cupy.cuda.get_current_stream

    def zeros(self, name: str, shape: tuple[int, ...], dtype: str, device: int, host: bool) -> Any:
        with self.cupy.cuda.Device(device):
            if not host:
                return self.cupy.zeros(shape, numpy_dtype(name, dtype))
            import cupyx

            return cupyx.zeros_pinned(shape, numpy_dtype(name, dtype))


class Jax(Framework):
    immutable = True

    def __init__(self, jax: Any) -> None:
        self.jax = jax

    def zeros(self, name: str, shape: tuple[int, ...], dtype: str, device: int, host: bool) -> Any:
        if self.jax.dtypes.canonicalize_dtype(dtype) != self.jax.numpy.dtype(dtype):
            raise ArgumentError(f"'{name}' is {dtype}, which JAX has only with jax_enable_x64")
        if device == CPU:
            place = self.jax.local_devices(backend="cpu")[0]
        elif host:
            return super().zeros(name, shape, dtype, device, host)
        else:
            place = next(gpu for gpu in self.jax.local_devices(backend="gpu") if gpu.local_hardware_id == device)
        # Nothing else has seen this array yet, so it may still be written.
        return self.jax.numpy.zeros(shape, dtype, device=place)

    def written_on(self, array: Any, device: int, stream: int) -> Any:
        return self.jax.dlpack.from_dlpack(BeingWritten(array, device, stream))


class JaxTracer(Framework):
    refusal = "is being traced by JAX; call the function that jax_op() gives"


class BeingWritten:
    """An array whose importer must wait for a stream."""

    def __init__(self, array: Any, device: int, stream: int) -> None:
        self.array, self.device, self.stream = array, device, stream

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        _core.order_streams(self.device, self.stream, stream or 0)
        return self.array.__dlpack__(stream=stream, **options)


def framework_of(array_type: type) -> Framework:
    packages = {base.__module__.partition(".")[0] for base in array_type.__mro__}
    if "torch" in packages:
        return Torch(sys.modules["torch"])
    if "cupy" in packages:
        return CuPy(sys.modules["cupy"])
    if packages & {"jax", "jaxlib"}:
        jax = sys.modules["jax"]
        return JaxTracer() if issubclass(array_type, jax.core.Tracer) else Jax(jax)
    return Framework()
