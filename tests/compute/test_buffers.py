import numpy as np

from egsflow.compute.buffers import Buffers

SHAPE = (64, 100, 80)


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    buffers = Buffers()
    first = buffers.empty(SHAPE)
    address, view = first.ctypes.data, first[3].T
    del first
    assert not np.may_share_memory(second := buffers.empty(SHAPE), view)
    del view
    assert buffers.empty(SHAPE).ctypes.data == address != second.ctypes.data
