"""Removes functions, types, macros, parameters, fields and qualifiers."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from clmin.kernel.parse.reachability import unreachable
from clmin.kernel.parse.source import Function
from clmin.kernel.parse.syntax import Node
from clmin.kernel.parse.vocabulary import ATTRIBUTE, KERNEL, OPTIONAL_QUALIFIERS, TAG_KEYWORDS
from clmin.kernel.reduce.change import Change, combine, delete, one, replace_with
from clmin.kernel.reduce.variant import Variant


def skeletons(program: Variant) -> Iterator[Change]:
    """For failures that need no code: the host's kernels alone and empty, first without parameters."""
    if not program.kernels:
        yield delete(range(len(program.tokens)))
        return
    kernels = [function for function in program.functions if function.name in program.kernels]
    if {kernel.name for kernel in kernels} != set(program.kernels):
        return
    emptied = delete(*(kernel.body[1:-1] for kernel in kernels))
    parameters = [change for each in kernels for _, change in _parameter_removals(program, each, [each.at])]
    for change in (combine([emptied, *parameters]), emptied):
        ignored = {index for span in change.removed for index in span}
        rest = unreachable(program, filter(program.is_required, program.symbols), ignored)
        yield replace(combine([change, delete(*(symbol.extent for symbol in rest))]), is_deletion=True)


def unreachable_code(program: Variant) -> Iterator[Change]:
    roots = list(filter(program.is_required, program.symbols))
    if not program.kernels:
        roots = [program.declared_at[function.at] for function in program.functions if function.is_kernel]
    if roots:
        yield delete(*(symbol.extent for symbol in unreachable(program, roots)))


def unused_declarations(program: Variant) -> Iterator[Change]:
    spans = [item.span for item in program.items if not item.names] + [
        symbol.extent
        for symbol in program.symbols
        if symbol.is_top_level and not symbol.uses and not program.is_required(symbol)
    ]
    defined_at = {function.name: function.span.start for function in program.functions}
    spans += [
        symbol.extent
        for symbol in program.symbols
        if symbol.kind == "prototype" and symbol.uses and defined_at.get(symbol.name, inf) < min(symbol.uses)
    ]
    return map(delete, spans)


def directives(program: Variant) -> Iterator[Change]:
    spans = [range(family[0], family[-1] + 1) for family in program.conditionals]
    structural = {index for family in program.conditionals for index in family}
    spans += [
        one(index) for index, each in program.directives.items() if index not in structural and not each.macro
    ]
    return map(delete, spans)


def unused_parameters(program: Variant) -> Iterator[Change]:
    used = {symbol.at for symbol in program.symbols if symbol.uses}
    removals = parameter_removals(program)
    return (change for span, change in removals if used.isdisjoint(span))


def parameter_removals(program: Variant) -> Iterator[tuple[range, Change]]:
    """Each parameter, with the change that takes it from the function, its prototypes and its calls."""
    for function in program.functions:
        named = [index for index in program.mentions[function.name] if program.text_at(index + 1) == "("]
        yield from _parameter_removals(program, function, named)


def _parameter_removals(
    program: Variant, function: Function, named: list[int]
) -> Iterator[tuple[range, Change]]:
    name, own = function.name, program.listed(function.at + 1)
    lists = [program.listed(index + 1) for index in named]
    # The host's indices must be certain, and a macro or an #if could stand for any number of parameters.
    is_certain = (
        all(len(other) == len(own) for other in lists)
        and all(len(span) > 1 and program.text_at(span.start + 1) != "(" for span in own)
        and not any(index in program.directives for span in own for index in span)
        and len(program.definitions[name]) == 1
    )
    for position, span in enumerate(own) if is_certain else ():
        has_comma = position + 1 < len(own)
        removed = [range(other[position].start, other[position].stop + has_comma) for other in lists]
        yield span, Change(removed, dropped=((name, position),) if name in program.kernels else ())


def unused_enumerators(program: Variant) -> Iterator[Change]:
    """Each goes with the comma before it, or after it where no enumerator before it is used."""

    def is_used(constant: Node) -> bool:
        return len(program.mentions.get(program.text_at(constant.start), ())) > 1

    for node in program.nodes:
        if node.kind != "enumerator_list" or node.has_error:
            continue
        used = [constant.start for constant in node.children if is_used(constant)]
        for constant in node.children if used else ():
            if not is_used(constant):
                leads = constant.start < used[0]
                span = range(constant.start - (not leads), constant.stop + leads)
                yield Change([span])


def unused_results(program: Variant) -> Iterator[Change]:
    """Makes a function void when no caller looks at what it returns."""
    for function in program.functions:
        name = function.at
        calls = [program.identifiers.get(use) for use in program.declared_at[name].uses]
        is_ignored = all(call and call.parent.parent.kind == "expression_statement" for call in calls)
        returns = [index for index in function.body if program.text_at(index) == "return"]
        is_one_word = (
            program.tokens[name - 1].kind == "word" and program.text_at(name - 2) not in TAG_KEYWORDS
        )
        if is_ignored and is_one_word and returns and not program.returns_void(function):
            void = replace_with(program, one(name - 1), "void")
            yield combine([void, Change([one(index) for index in returns])])


def qualifiers(program: Variant) -> Iterator[Change]:
    """Words that seldom matter, and the tags of structures that are known by their typedef."""
    tags = {token.text for n, token in enumerate(program.tokens) if _is_tag_use(program, n)}
    spans = [
        one(index)
        for index, token in enumerate(program.tokens)
        if token.text in OPTIONAL_QUALIFIERS
        or (
            program.text_at(index - 1) in TAG_KEYWORDS
            and program.text_at(index + 1) == "{"
            and token.text not in tags
        )
    ]
    return (Change([span]) for span in spans)


def idle_typedefs(program: Variant) -> Iterator[Change]:
    """The typedef names of structures that are known only by their tags."""
    for item in program.items:
        name = item.span.stop - 2
        if item.is_typedef and item.names[1:] == (name,) and program.text_at(name - 1) == "}":
            uses = program.declared_at[name].uses
            if uses and all(_is_tag_use(program, use) for use in uses):
                yield Change([one(item.span.start), one(name)])


def _is_tag_use(program: Variant, index: int) -> bool:
    return program.text_at(index - 1) in TAG_KEYWORDS and program.text_at(index + 1) != "{"


def attributes(program: Variant) -> Iterator[Change]:
    spans = [
        range(index, program.partners[index + 1] + 1)
        for index, token in enumerate(program.tokens)
        if token.text in ATTRIBUTE and index + 1 in program.partners
    ]
    for function in program.functions:
        # Only a kernel may declare local memory.
        if function.name not in program.kernels and {"local", "__local"}.isdisjoint(
            program.texts(function.body)
        ):
            spans += [one(index) for index in function.head if program.text_at(index) in KERNEL]
    return (Change([span]) for span in spans)
