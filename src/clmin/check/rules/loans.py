"""Memory that the application lends to the driver: it must stay there, and be lent only once."""

from clmin.api.constants import CL
from clmin.check.model.objects import Loan, Mem, Queue, Region
from clmin.check.model.state import State
from clmin.check.model.storage import Span
from clmin.trace.model import Call

_FREED = "freed-host-memory"
# A buffer is compared with this many others over the same block, at most.
_LOANS_KEPT = 16


def lend(region: Region, span: Span, mem: Mem) -> None:
    mem.loan = Loan(mem, region, span)
    region.loans = [*(loan for loan in region.loans[1 - _LOANS_KEPT :] if loan.buffer.alive), mem.loan]


def check_loan(state: State, call: Call, loan: Loan, writes: bool) -> None:
    """For a command that uses a CL_MEM_USE_HOST_PTR object, or a view of one."""
    region, name = loan.region, loan.buffer.name
    if region.lost_by is not None:
        message = f"The host memory behind {name} has been freed, unmapped or protected."
        remedy = f"Keep the memory until {name} is released and its commands are complete."
        state.undefined(_FREED, call, name, message, remedy, related=region.lost_by)
    elif region.storage.freed_by is not None:
        message = f"{name} lies over {region.name}, which has been freed."
        remedy = f"Free the block only after {name} is released."
        state.undefined("freed-svm", call, region.name, message, remedy, related=region.storage.freed_by)
    elif region.mapping and not region.mapping.active:
        owner = state.objects.get(region.mapping.owner)
        # The map of such an object points into memory that the application still has.
        is_hosts = isinstance(owner, Mem) and owner.flags & CL.MEM_USE_HOST_PTR
        message = f"{name} lies over {region.name}, which has been unmapped."
        remedy = f"Unmap only after {name} is released."
        state.undefined("not-mapped", call, region.name, message, remedy, is_sure=not is_hosts)
    loan.is_used = True
    loan.is_written |= writes
    for other in region.loans:
        overlaps = other.span.start < loan.span.end and loan.span.start < other.span.end
        if overlaps and other is not loan and other.is_used and other.buffer.alive:
            is_sure = loan.is_written or other.is_written
            message = f"Commands use both {name} and {other.buffer.name}, whose host memory overlaps."
            remedy = "Make one buffer over the memory, and sub-buffers of that."
            state.undefined("overlapping-host-memory", call, region.name, message, remedy, is_sure=is_sure)


def check_no_loans(state: State, call: Call, block: Region) -> None:
    """For the freeing of an SVM block."""
    for loan in block.loans:
        if loan.buffer.alive:
            message = f"{block.name} is freed while {loan.buffer.name}, which lies over it, exists."
            state.undefined("freed-svm", call, block.name, message, f"Release {loan.buffer.name} first.")


def free(state: State, call: Call) -> None:
    region = state.find(call["memory"], Region)
    if region is None:
        return
    region.lost_by = call.id
    if user := next((use.command for use in region.storage.uses if not use.command.done), None):
        name = region.storage.name
        message = f"The host frees the memory behind {name} while {user.call.name} may still use it."
        remedy = "Wait for the command first, or free the memory in a destructor callback."
        state.undefined(_FREED, call, name, message, remedy, related=user.call.id)
    elif loan := next((loan for loan in region.loans if loan.buffer.alive), None):
        message = f"The host frees the memory behind {loan.buffer.name}, which a driver may still touch."
        state.caution(_FREED, call, region.name, message, f"Release {loan.buffer.name} first.")


def free_in_transfer(state: State, call: Call) -> None:
    queue = state.find(call["command_queue"], Queue)
    if queue and (last := queue.timeline.last_transfer) and not last.done:
        message = f"The host frees the memory of a non-blocking transfer in {queue.name} before any wait."
        remedy = "Wait for the transfer first, or make it blocking."
        state.undefined(_FREED, call, queue.name, message, remedy, related=last.call.id)
