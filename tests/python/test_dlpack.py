import gc
import weakref

import numpy as np
import pytest
import weft
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2", "i4", "u4", "i8", "f2", "f4", "f8"])
def test_memory_is_shared_both_ways_with_its_strides(dtype):
    array = np.zeros((4, 6), dtype).T[1::2]
    x = weft.from_dlpack(array)
    assert x.strides == (2, 6)
    x[2, 1] = True
    back = np.from_dlpack(x)
    assert (back.ctypes.data, back.strides, back.dtype) == (
        array.ctypes.data,
        array.strides,
        array.dtype,
    )
    back[0, 0] = 1
    assert array[2, 1] == x[0, 0].item() == 1


def test_an_array_lives_as_long_as_a_tensor_needs_it():
    array = np.arange(5.0)
    alive = weakref.ref(array)
    view = weft.from_dlpack(array)[3:]
    del array
    assert alive() is not None and view.tolist() == [3, 4]
    del view
    assert alive() is None


def test_a_tensor_lives_as_long_as_an_array_or_a_capsule_needs_it():
    gc.collect()
    before = weft.memory.statistics().live_bytes
    for borrow in (
        np.from_dlpack,
        np.asarray,
        lambda x: x.__dlpack__(),
        lambda x: x.__dlpack__(max_version=(1, 0)),
    ):
        loan = borrow(weft.ones(1000))
        assert weft.memory.statistics().live_bytes > before
        del loan
        assert weft.memory.statistics().live_bytes == before


def test_read_only_memory_is_never_written():
    array = np.frombuffer(bytes(8), np.float32)
    assert weft.from_dlpack(array).add_(1).tolist() == [1, 1]
    assert_array_equal(array, 0)


def test_copies_are_made_on_request():
    x = weft.zeros(2)
    for copy in (np.from_dlpack(x, copy=True), np.array(x), weft.tensor(x.numpy()).numpy()):
        assert not np.shares_memory(copy, x.numpy())


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(weft.ones(1, requires_grad=True))
    with pytest.raises(ValueError, match="negative stride"):
        weft.from_dlpack(np.ones(3)[::-1])
    with pytest.raises(TypeError, match="no dtype"):
        weft.from_dlpack(np.ones(3, complex))
    capsule = weft.ones(1).__dlpack__()
    weft.from_dlpack(capsule)
    with pytest.raises(ValueError, match="used"):
        weft.from_dlpack(capsule)


def test_a_long_chain_of_loans_is_returned_without_recursion():
    array = np.ones(3)
    alive = weakref.ref(array)
    x = weft.from_dlpack(array)
    del array
    for _ in range(60_000):
        x = weft.from_dlpack(x.numpy())
    del x
    assert alive() is None


def test_a_lack_of_memory_is_no_buffer_error() -> None:
    with pytest.raises(weft.OutOfMemoryError):
        weft.ones(1).expand(1 << 58).__dlpack__(copy=True)
