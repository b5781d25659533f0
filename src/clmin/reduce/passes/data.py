"""Less data: zeroed, made up, cut down to the bytes that matter, or taken as a snapshot from the device."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from msgspec.structs import replace

from clmin.api import host
from clmin.api.model import Effect, Role
from clmin.api.table import READ_BUFFER
from clmin.check.il import module_of
from clmin.offers import Offer, at_most, by_halves
from clmin.reduce.contract import Edit, Search, Terms, each_by_halves
from clmin.reduce.guard import with_initial_data
from clmin.reduce.passes.arguments import edit_call
from clmin.reduce.passes.slices import SURROUNDINGS, last_launch
from clmin.reduce.rounds import finishing
from clmin.trace.dependencies import Dependencies
from clmin.trace.made_up import EXTREMES, FLOATS, INTEGERS, own_data
from clmin.trace.model import Call, Trace, new_call
from clmin.trace.readable import without_text
from clmin.trace.values import Memory, Ref, Value, memory_of

_WORD = 4
_FEW_OFFERS = 5
_MOST_SPLITS = 64  # for one block: data that matters all over is not worth a replay for each word
_LARGEST_COPY = 256 << 20
_LARGEST_TEXT = 1 << 20  # a search for text in more takes longer than a replay
_MOST_PROOFS = 32  # in one pass; more blocks than that are not few bytes


def _blocks(trace: Trace) -> Iterator[tuple[int, str, Memory]]:
    for call in trace.calls:
        # Programs and include files are not data that can be thinned out, and an expected result is not ours.
        is_data = not call.does(Effect.TAKES_CODE) and call.function not in (host.FILE, host.EXPECT)
        for param, value in zip(call.function.params, call.args, strict=True):
            if isinstance(value, Memory) and value.pieces and is_data:
                yield call.id, param.name, value


def _changing(call_id: int, param: str, change: Callable[[Memory], Memory]) -> Callable[[Trace], Trace]:
    def changed(call: Call) -> Call:
        memory = call[param]
        return call.with_args(**{param: change(memory)}) if isinstance(memory, Memory) else call

    return edit_call(call_id, changed)


def _thin_out(search: Search, call_id: int, param: str, memory: Memory) -> bytes:
    data = memory.content()
    spans = [(0, len(data))]
    for _ in range(_MOST_SPLITS):
        if not spans:
            break
        start, end = spans.pop(0)
        if end - start <= _WORD:
            continue
        middle = start + -(-(end - start) // (2 * _WORD)) * _WORD
        halves = [(a, b) for a, b in ((middle, end), (start, middle)) if data[a:b].strip(b"\0")]
        versions = [data[:a] + bytes(b - a) + data[b:] for a, b in halves] if len(halves) == 2 else []
        edits = (
            _changing(call_id, param, partial(Memory.with_content, data=version)) for version in versions
        )
        # Runs with short gaps are stored whole, so fewer bytes need not look simpler.
        if (found := search.first((edit(search.best) for edit in edits), Terms.ANY_SIZE)) is not None:
            data = versions[found]
            del halves[found]
        spans += halves
    return data


def _trimmed_write(call: Call) -> Call:
    to, memory = call["to"], call["data"]
    if not isinstance(to, Ref) or not isinstance(memory, Memory) or memory.pointers or not memory.pieces:
        return call
    if memory.content_size > _LARGEST_COPY:
        return call
    data = memory.content()
    start = (len(data) - len(data.lstrip(b"\0"))) // 8 * 8
    kept = data[start:].ljust(min(-(-(len(data) - start) // 8) * 8, memory.size - start), b"\0")
    return call.with_args(to=Ref(to.name, to.offset + start), data=memory_of(kept))


def _zeroed(trace: Trace, places: Sequence[tuple[int, str, Memory]]) -> Trace:
    calls = {call.id: call for call in trace.calls}
    for call_id, param, memory in places:
        if call_id in calls:
            calls[call_id] = calls[call_id].with_args(**{param: replace(memory, pieces=())})
    return trace.with_calls(calls.values())


def _zeroing(trace: Trace) -> Iterator[Offer[Edit]]:
    return by_halves(list(_blocks(trace)), lambda done, group: partial(_zeroed, places=group))


def zero_most_data(search: Search) -> None:
    search.offer(at_most(_FEW_OFFERS, _zeroing(search.best)))


def _blanked(memory: Memory, blank: bytes) -> Memory:
    """Returns it with that byte in the place of its text."""
    if memory.content_size > _LARGEST_TEXT:
        return memory
    return memory.with_content(without_text(memory.content(), blank))


def _stand_ins(memory: Memory) -> Iterator[Memory]:
    """Yields blocks that give less away, however many bytes the failure needs. The likeliest come first."""
    own, data = own_data(memory), memory.content()
    for each in (_blanked(memory, blank) for blank in (b"\0", b"x")):
        if own_data(each).is_few and own_data(each) != own:
            yield each
    if own.is_text or len(own.nonzero) > 4 * _WORD:
        # As an index, a float would send a kernel far out of its buffer.
        are_small = not data[_WORD - 1 :: _WORD].strip(b"\0\xff")
        for pattern in (*([INTEGERS] if are_small else [FLOATS, INTEGERS]), *EXTREMES):
            yield memory.with_content(
                (pattern * -(-len(data) // len(pattern)))[: len(data) + -len(data) % _WORD]
            )


def _putting(call_id: int, param: str, memory: Memory) -> Edit:
    return _changing(call_id, param, lambda old: replace(old, pieces=memory.pieces))


def _replace(search: Search, call_id: int, param: str, others: Iterable[Memory]) -> bool:
    candidates = (_putting(call_id, param, other)(search.best) for other in others)
    return search.first(candidates, Terms.ANY_SIZE) is not None


def _private_blocks(search: Search) -> Iterator[tuple[int, str, Memory]]:
    """Yields those that would be withheld."""
    for call_id, param, memory in list(_blocks(search.best)):
        if memory.content_size <= _LARGEST_COPY:
            own = own_data(memory)
            if own.is_text or not (own.is_plain or own in search.needed_data):
                yield call_id, param, memory


def has_private_data(search: Search) -> bool:
    is_large = (memory.content_size > _LARGEST_COPY for _, _, memory in _blocks(search.best))
    return any(is_large) or any(_private_blocks(search))


def _without_binaries(trace: Trace) -> Trace:
    def zeroed(value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(map(zeroed, value))
        return replace(value, pieces=()) if isinstance(value, Memory) else value

    calls = (call for call in trace.calls_that(Effect.TAKES_CODE) if not module_of(call))
    return trace.with_changes({call.id: call.changed(args=tuple(map(zeroed, call.args))) for call in calls})


def make_up_data(search: Search) -> None:
    """Gives every block its likeliest stand-in, in a few replays."""
    search.attempt(_without_binaries(search.best))
    stand_ins = ((i, param, next(_stand_ins(memory), None)) for i, param, memory in _private_blocks(search))
    edits = [_putting(call_id, param, memory) for call_id, param, memory in stand_ins if memory]
    search.offer(at_most(_FEW_OFFERS, each_by_halves(edits)), Terms.ANY_SIZE)


def prove_data(search: Search) -> None:
    """Replaces each small block, or shows that the failure needs it. Only then may it be sent."""
    few = (place for place in _private_blocks(search) if own_data(place[2]).is_few)
    for call_id, param, memory in islice(few, _MOST_PROOFS):
        if not (
            _replace(search, call_id, param, [replace(memory, pieces=())])
            or _replace(search, call_id, param, _stand_ins(memory))
        ):
            search.needed_data.add(own_data(memory))


def _shrink_block(search: Search, call_id: int, param: str, memory: Memory) -> None:
    thinned = memory.with_content(_thin_out(search, call_id, param, memory))
    if own_data(thinned).is_text or not own_data(thinned).is_few:
        _replace(search, call_id, param, _stand_ins(thinned))


def shrink_private_data(search: Search) -> None:
    for call_id, param, memory in _private_blocks(search):
        if not _replace(search, call_id, param, [replace(memory, pieces=())]):
            _shrink_block(search, call_id, param, memory)


def shrink_data(search: Search) -> None:
    search.offer(_zeroing(search.best))
    for call_id, param, memory in list(_blocks(search.best)):
        if (call_id, param, memory) not in search.settled and memory.content_size <= _LARGEST_COPY:
            _shrink_block(search, call_id, param, memory)
    search.settled.update(_blocks(search.best))
    search.apply_all([edit_call(c.id, _trimmed_write) for c in search.best.calls if c.function is host.WRITE])


def without_any_text(trace: Trace) -> Trace:
    """Returns it with the text in its data blanked as that of a string literal is."""
    for call_id, param, memory in _blocks(trace):
        if own_data(blank := _blanked(memory, b"x")).is_few and own_data(blank) != own_data(memory):
            trace = _putting(call_id, param, blank)(trace)
    return trace


def snapshot_buffers(search: Search) -> None:
    """Gives the last kernel's buffers the content that they had, so that what computed it can go."""
    best, launch = search.best, last_launch(search.best)
    if launch is None or launch.loop:
        return
    graph = Dependencies(best)
    roots = graph.closure([launch.id])
    earlier = [call for call in best.calls if call.id < launch.id]
    commands = [call for call in earlier if call.function.role is Role.ENQUEUE]
    fillable = (call for call in earlier if call.id in roots and with_initial_data(call, Memory(0)))
    buffers = [call for call in fillable if call.number("size") <= _LARGEST_COPY]
    if not buffers or all(call.id in roots for call in commands):
        return
    probe = [*earlier, *finishing(earlier, search.new_id)]
    reads = [_read_whole(search.new_id(), launch, buffer) for buffer in buffers]
    contents = search.read_back(best.with_calls([*probe, *reads]))
    if all(read.id in contents for read in reads):
        filled = {
            b.id: with_initial_data(b, memory_of(contents[read.id]))
            for b, read in zip(buffers, reads, strict=True)
        }
        kept = (call.id for call in best.calls if call.id >= launch.id or call.function in SURROUNDINGS)
        search.attempt(graph.keeping(kept).with_changes(filled))


def _read_whole(call_id: int, launch: Call, creation: Call) -> Call:
    size = creation.number("size")
    source = {"command_queue": launch["command_queue"], "buffer": Ref(creation.returned)}
    return new_call(call_id, READ_BUFFER, **source, blocking_read=1, size=size, ptr=Memory(size))
