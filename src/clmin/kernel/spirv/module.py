"""A module as a list of instructions. It needs no grammar, so it also reads extensions that no tool knows."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from clmin.kernel.spirv import opcodes
from clmin.kernel.spirv.opcodes import Decoration, Op

_MAGIC = 0x07230203
_BYTE_ORDERS = {struct.pack(f"{order}I", _MAGIC): order for order in "<>"}
_HEADER_WORDS = 5
_LARGEST_ID = 1 << 31  # leaves room for new ones
_DECORATED_WITH_TEXT = (Decoration.LINKAGE_ATTRIBUTES, Decoration.USER_SEMANTIC, Decoration.USER_TYPE)


class Instruction(NamedTuple):
    op: int
    words: tuple[int, ...] = ()  # all but the first, so with the type and the result
    result: int = 0
    type: int = 0

    def word(self, place: int) -> int:
        """Returns 0, which is no id, for a word that a malformed instruction lacks."""
        return self.words[place] if -len(self.words) <= place < len(self.words) else 0

    def with_words(self, words: Iterable[int]) -> "Instruction":
        return self._replace(words=tuple(words))

    def decorates_with(self, *decorations: int) -> bool:
        return self.op in (Op.DECORATE, Op.DECORATE_ID) and self.word(1) in decorations

    @property
    def is_linked(self) -> bool:
        """Whether its text is a name that the host or a linker refers to."""
        return self.op == Op.ENTRY_POINT or self.decorates_with(Decoration.LINKAGE_ATTRIBUTES)

    @property
    def text_places(self) -> range:
        """The words that hold its string, if it has one."""
        start = opcodes.TEXT_AT.get(self.op, len(self.words))
        if self.op in (Op.DECORATE, Op.MEMBER_DECORATE):
            decoration = 1 if self.op == Op.DECORATE else 2
            start = decoration + 1 if self.word(decoration) in _DECORATED_WITH_TEXT else start
        ends = (i + 1 for i in range(start, len(self.words)) if 0 in self.words[i].to_bytes(4, "little"))
        return range(start, next(ends, len(self.words)))

    @property
    def text(self) -> str:
        data = b"".join(self.words[place].to_bytes(4, "little") for place in self.text_places)
        return data.partition(b"\0")[0].decode(errors="surrogateescape")

    def with_text(self, text: str) -> "Instruction":
        data, places = text.encode(errors="surrogateescape"), self.text_places
        count = len(data) // 4 + 1
        words = struct.unpack(f"<{count}I", data.ljust(4 * count, b"\0"))
        return self.with_words((*self.words[: places.start], *words, *self.words[places.stop :]))


NOTHING = Instruction(0)
Block = tuple[Instruction, ...]  # from its label to its branch


@dataclass(frozen=True)
class Function:
    places: range  # in the module's instructions
    instructions: tuple[Instruction, ...]

    @property
    def id(self) -> int:
        return self.instructions[0].result

    @property
    def parameters(self) -> list[Instruction]:
        return [each for each in self.instructions if each.op == Op.FUNCTION_PARAMETER]

    @cached_property
    def blocks(self) -> dict[int, Block]:
        """By label, with the entry first."""
        starts = [i for i, each in enumerate(self.instructions) if each.op == Op.LABEL]
        spans = pairwise([*starts, len(self.instructions) - 1])
        return {self.instructions[start].result: self.instructions[start:stop] for start, stop in spans}

    def with_blocks(self, blocks: Iterable[Block]) -> list[Instruction]:
        body = (each for block in blocks for each in block)
        return [self.instructions[0], *self.parameters, *body, self.instructions[-1]]


@dataclass(frozen=True)
class Module:
    instructions: tuple[Instruction, ...]
    version: int
    generator: int
    bound: int  # above every id
    byte_order: str = "<"

    def with_instructions(self, instructions: Iterable[Instruction]) -> "Module":
        kept = tuple(instructions)
        bound = max(self.bound, max((each.result for each in kept), default=0) + 1)
        return Module(kept, self.version, self.generator, bound, self.byte_order)

    def with_functions(self, changed: Mapping[int, Sequence[Instruction]]) -> "Module":
        instructions = list(self.instructions)
        for function in reversed(self.functions.values()):
            if function.id in changed:
                instructions[function.places.start : function.places.stop] = changed[function.id]
        return self.with_instructions(instructions)

    @cached_property
    def data(self) -> bytes:
        words = [_MAGIC, self.version, self.generator, self.bound, 0]
        for each in self.instructions:
            words += (min(len(each.words) + 1, 0xFFFF) << 16 | each.op, *each.words)
        return struct.pack(f"{self.byte_order}{len(words)}I", *words)

    def having(self, *ops: int) -> Iterator[Instruction]:
        return (each for each in self.instructions if each.op in ops)

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        return {each.result: each for each in self.instructions if each.result}

    def definition(self, result: int) -> Instruction:
        return self.definitions.get(result, NOTHING)

    def type_of(self, result: int) -> Instruction:
        return self.definition(self.definition(result).type)

    @cached_property
    def functions(self) -> dict[int, Function]:
        found, start = {}, 0
        for place, each in enumerate(self.instructions):
            if each.op == Op.FUNCTION:
                start = place
            elif each.op == Op.FUNCTION_END:
                function = Function(range(start, place + 1), self.instructions[start : place + 1])
                found[function.id] = function
        return found

    @cached_property
    def globals_end(self) -> int:
        return min((each.places.start for each in self.functions.values()), default=len(self.instructions))

    @cached_property
    def kernels(self) -> dict[str, Function]:
        entries = ((each.text, self.functions.get(each.word(1))) for each in self.having(Op.ENTRY_POINT))
        return {name: function for name, function in entries if function}

    def linked_names(self, imported: bool) -> dict[int, str]:
        """Returns by id the names that it imports, or those that it exports."""
        linked = (each for each in self.instructions if each.decorates_with(Decoration.LINKAGE_ATTRIBUTES))
        return {each.word(0): each.text for each in linked if (each.word(-1) == opcodes.IMPORT) == imported}

    @cached_property
    def _decorations(self) -> dict[int, list[tuple[int, ...]]]:
        found = defaultdict[int, list[tuple[int, ...]]](list)
        for each in self.having(Op.DECORATE):
            found[each.word(0)].append(each.words[1:])
        for each in self.having(Op.GROUP_DECORATE):
            shared = list(found[each.word(0)])
            for target in each.words[1:]:
                found[target] += shared
        return found

    def is_decorated(self, target: int, *words: int) -> bool:
        return any(each[: len(words)] == words for each in self._decorations.get(target, ()))

    def id_places(self, instruction: Instruction) -> list[int]:
        """Returns where it refers to ids. An entry point's interface does not count."""
        op, count = instruction.op, len(instruction.words)
        places: Iterable[int] = range(opcodes.LITERALS_FROM.get(op, count))
        if op in opcodes.ACCESS_MASK_AT:
            mask = opcodes.ACCESS_MASK_AT[op]
            places = (*range(mask), *range(mask + 1 + bool(instruction.word(mask) & opcodes.ALIGNED), count))
        elif op == Op.SWITCH:
            step = 3 if self.type_of(instruction.word(0)).word(1) > 32 else 2
            places = (0, *range(1, count, step))
        elif op == Op.EXT_INST and instruction.word(3) in opcodes.ENDS_IN_A_LITERAL:
            places = range(count - 1)
        elif op in (Op.ENTRY_POINT, Op.SOURCE):
            places = (1 if op == Op.ENTRY_POINT else 2,)
        skipped = (opcodes.LITERAL_AT.get(op), int(bool(instruction.type)) if instruction.result else None)
        return [place for place in places if place < count and place not in skipped]

    def operands(self, instruction: Instruction) -> list[int]:
        return [instruction.words[place] for place in self.id_places(instruction)]

    def substituted(self, others: Mapping[int, int]) -> "Module":
        """Returns the module without those values, and with another in each place where one was used."""

        def final(value: int) -> int:
            for _ in others:
                if value not in others:
                    break
                value = others[value]
            return value

        def changed(each: Instruction) -> Instruction:
            if each.op in opcodes.ANNOTATIONS or others.keys().isdisjoint(each.words):
                return each
            if each.op == Op.GROUP_DECORATE:
                return each.with_words(word for word in each.words if word not in others)
            places = set(self.id_places(each))
            return each.with_words(final(word) if i in places else word for i, word in enumerate(each.words))

        return self.with_instructions(
            changed(each) for each in self.instructions if each.result not in others
        )


class Declarations:
    """Finds types and constants in a module, and makes those that it lacks."""

    def __init__(self, module: Module) -> None:
        self._next_id, self.new = module.bound, list[Instruction]()
        self._known = {
            (each.op, each.type, each.words[1 + bool(each.type) :]): each.result
            for each in module.instructions[: module.globals_end]
        }

    def id_of(self, op: int, type_id: int, *operands: int) -> int:
        if (op, type_id, operands) not in self._known:
            result = self._known[op, type_id, operands] = self._next_id
            words = (type_id, result, *operands) if type_id else (result, *operands)
            self.new.append(Instruction(op, words, result, type_id))
            self._next_id += 1
        return self._known[op, type_id, operands]

    def zero(self, type_id: int) -> int:
        return self._known.get((Op.CONSTANT, type_id, (0,))) or self.id_of(Op.CONSTANT_NULL, type_id)

    def added_to(self, module: Module) -> Module:
        end = module.globals_end
        return module.with_instructions((*module.instructions[:end], *self.new, *module.instructions[end:]))


def starts_like_module(data: bytes) -> bool:
    return data[:4] in _BYTE_ORDERS


@lru_cache(maxsize=32)
def read_module(data: bytes) -> Module | None:
    """Returns None unless the data is whole instructions, with its functions closed and its ids distinct."""
    if not starts_like_module(data) or len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
        return None
    order = _BYTE_ORDERS[data[:4]]
    words = struct.unpack(f"{order}{len(data) // 4}I", data)
    instructions, types, is_inside, place = [], set[int](), False, _HEADER_WORDS
    while place < len(words):
        count, op = divmod(words[place], 1 << 16)
        if not count or place + count > len(words) or op == (Op.FUNCTION if is_inside else Op.FUNCTION_END):
            return None
        is_inside = op == Op.FUNCTION or (is_inside and op != Op.FUNCTION_END)
        instructions.append(each := _with_result(op, words[place + 1 : place + count], types, is_inside))
        if each.result and not each.type and not is_inside:
            types.add(each.result)
        place += count
    results = [each.result for each in instructions if each.result]
    if is_inside or len(set(results)) < len(results) or max([words[3], *results]) > _LARGEST_ID:
        return None
    return Module((), words[1], words[2], words[3], order).with_instructions(instructions)


def _with_result(op: int, words: tuple[int, ...], types: set[int], is_in_function: bool) -> Instruction:
    """Ids are distinct, so an instruction that starts with a type's has that type, and its result next."""
    if not words or op in opcodes.NO_RESULT:
        return Instruction(op, words)
    if words[0] in types and len(words) > 1 and op not in opcodes.TYPES:
        return Instruction(op, words, words[1], words[0])
    return Instruction(op, words, words[0] if op == Op.LABEL or not is_in_function else 0)
