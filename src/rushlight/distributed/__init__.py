"""Collectives among processes, on MPI and, for CUDA tensors, NCCL."""

from rushlight import _surface
from rushlight.distributed._collectives import (
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    all_to_all,
    all_to_all_single,
    barrier,
    broadcast,
    gather,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    scatter,
)
from rushlight.distributed._groups import (
    Backend,
    GroupMember,
    ProcessGroup,
    destroy_process_group,
    get_backend,
    get_global_rank,
    get_group_rank,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_available,
    is_gloo_available,
    is_initialized,
    is_mpi_available,
    is_nccl_available,
    new_group,
)
from rushlight.distributed._mpi import ReduceOp
from rushlight.distributed._objects import (
    all_gather_object,
    broadcast_object_list,
    gather_object,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from rushlight.distributed._pairs import P2POp, batch_isend_irecv, irecv, isend, recv, send
from rushlight.distributed._work import Work

__all__ = [name for name in dir() if not name.startswith("_")]
_surface.claim(__name__, globals(), __all__)
