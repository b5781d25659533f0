"""Removes functions, types, macros, parameters, fields and qualifiers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from clmin.kernel.parse.outline import Item
from clmin.kernel.parse.source import ParsedSource
from clmin.kernel.parse.symbols import Symbol
from clmin.kernel.parse.tokens import read_directive, split_at_commas
from clmin.kernel.parse.vocabulary import ATTRIBUTE, KERNEL, OPTIONAL_QUALIFIERS, TAG_KEYWORDS
from clmin.kernel.reduce.change import Change, combine, delete, one, replace_with

_TOP_LEVEL = ("global", "prototype", "macro")


def skeletons(program: ParsedSource) -> Iterator[Change]:
    """For failures that need no code: the host's kernels alone and empty, first without parameters."""
    if not program.kernels:
        yield delete(range(len(program.tokens)))
        return
    kernels = [(item, body) for item, body in program.functions() if program.name_of(item) in program.kernels]
    if {program.name_of(item) for item, _ in kernels} != set(program.kernels):
        return
    bodies = [range(body + 1, item.span.stop - 1) for item, body in kernels]
    parameters = [
        change
        for item, _ in kernels
        for _, change in _parameter_removals(program, item, [item.parameters or 0])
    ]
    for emptied in ([delete(*bodies), *parameters], [delete(*bodies)]):
        change = combine(emptied)
        ignored = {index for span in change.removed for index in span}
        rest = _unreachable(program, [s for s in program.symbols if program.is_required(s)], ignored)
        yield replace(combine([change, delete(*rest)]), is_deletion=True)


def unreachable_code(program: ParsedSource) -> Iterator[Change]:
    kernels = {item.names[0] for item, _ in program.functions() if item.is_kernel}
    roots = [
        symbol
        for symbol in program.symbols
        if (program.is_required(symbol) if program.kernels else symbol.at in kernels)
    ]
    if roots:
        yield delete(*_unreachable(program, roots, set()))


def _unreachable(program: ParsedSource, roots: list[Symbol], ignored: set[int]) -> list[range]:
    top_level = [symbol for symbol in program.symbols if symbol.kind in _TOP_LEVEL]
    owned = {index for symbol in top_level for index in symbol.extent}
    reached = set(roots)
    pending = [
        *(index for root in roots for index in root.extent),
        *(index for index in program.used_at if index not in owned),
    ]
    while pending:
        index = pending.pop()
        for symbol in () if index in ignored else program.used_at.get(index, ()):
            if symbol.kind in _TOP_LEVEL and symbol not in reached:
                reached.add(symbol)
                pending += symbol.extent
    return [symbol.extent for symbol in top_level if symbol not in reached]


def unused_declarations(program: ParsedSource) -> dict[int, Change]:
    spans = [item.span for item in program.items if not item.names] + [
        symbol.extent
        for symbol in program.symbols
        if symbol.kind in _TOP_LEVEL and not symbol.uses and not program.is_required(symbol)
    ]
    defined_at = {program.name_of(function): function.span.start for function, _ in program.functions()}
    spans += [
        symbol.extent
        for symbol in program.symbols
        if symbol.kind == "prototype" and symbol.uses and defined_at.get(symbol.name, inf) < min(symbol.uses)
    ]
    return {program.identity(span.start): delete(span) for span in sorted(spans, key=lambda span: span.start)}


def directives(program: ParsedSource) -> dict[int, Change]:
    spans = [range(family[0], family[-1] + 1) for family in program.conditionals]
    structural = {index for family in program.conditionals for index in family}
    spans += [
        one(index)
        for index, token in enumerate(program.tokens)
        if token.kind == "directive" and index not in structural and read_directive(token).name != "define"
    ]
    return {program.identity(span.start): delete(span) for span in spans}


def unused_parameters(program: ParsedSource) -> dict[int, Change]:
    used = {symbol.at for symbol in program.symbols if symbol.uses}
    removals = parameter_removals(program)
    return {program.identity(span.stop - 1): change for span, change in removals if used.isdisjoint(span)}


def parameter_removals(program: ParsedSource) -> Iterator[tuple[range, Change]]:
    """Each parameter, with the change that takes it from the function, its prototypes and its calls."""
    mentions = defaultdict(list)
    for index, token in enumerate(program.tokens):
        if token.kind == "word" and program.text_at(index + 1) == "(":
            mentions[token.text].append(index + 1)
    for function, _ in program.functions():
        yield from _parameter_removals(program, function, mentions[program.name_of(function)])


def _parameter_removals(
    program: ParsedSource, function: Item, openings: list[int]
) -> Iterator[tuple[range, Change]]:
    def items(opening: int) -> list[range]:
        closing = program.partners.get(opening, opening)
        return split_at_commas(program.tokens, program.partners, opening + 1, closing)

    name, own = program.name_of(function), items(function.parameters or 0)
    lists = [items(opening) for opening in openings]
    # The host's indices must be certain, and a macro or an #if could stand for any number of parameters.
    is_certain = (
        all(len(other) == len(own) for other in lists)
        and all(len(span) > 1 and program.text_at(span.start + 1) != "(" for span in own)
        and not any(program.tokens[index].kind == "directive" for span in own for index in span)
        and program.definition_counts[name] == 1
    )
    for position, span in enumerate(own) if is_certain else ():
        has_comma = position + 1 < len(own)
        removed = [range(other[position].start, other[position].stop + has_comma) for other in lists]
        yield span, Change(removed, dropped=((name, position),) if name in program.kernels else ())


def unused_fields(program: ParsedSource) -> dict[int, Change]:
    """A field that is only assigned goes with those statements, since without them it would be undefined."""
    assignments = {
        index: node.span
        for node in program.nodes
        if node.kind == "expression_statement" and node.parent.kind == "compound_statement"
        for child in node.children[:1]
        if child.kind == "assignment_expression"
        for index in child.children[0].span
    }
    return {
        program.identity(symbol.at): Change([symbol.extent, *{assignments[use]: None for use in symbol.uses}])
        for symbol in program.symbols
        if symbol.kind == "field" and all(use in assignments for use in symbol.uses)
    }


def unused_enumerators(program: ParsedSource) -> dict[int, Change]:
    """Each goes with the comma before it, or after it where no enumerator before it is used."""
    mentions = Counter(token.text for token in program.tokens)
    changes = {}
    for node in program.nodes:
        if node.kind != "enumerator_list" or node.has_error:
            continue
        used = [constant.start for constant in node.children if mentions[program.text_at(constant.start)] > 1]
        for constant in node.children if used else ():
            if mentions[program.text_at(constant.start)] == 1:
                leads = constant.start < used[0]
                span = range(constant.start - (not leads), constant.stop + leads)
                changes[program.identity(constant.start)] = Change([span])
    return changes


def unused_results(program: ParsedSource) -> Iterator[Change]:
    """Makes a function void when no caller looks at what it returns."""
    for function, body in program.functions():
        name = function.names[0]
        calls = [program.identifiers.get(use) for use in program.declared_at[name].uses]
        is_ignored = all(call and call.parent.parent.kind == "expression_statement" for call in calls)
        returns = [index for index in range(body, function.span.stop) if program.text_at(index) == "return"]
        is_one_word = (
            program.tokens[name - 1].kind == "word" and program.text_at(name - 2) not in TAG_KEYWORDS
        )
        if is_ignored and is_one_word and returns and not program.returns_void(function):
            void = replace_with(program, one(name - 1), "void")
            yield combine([void, Change([one(index) for index in returns])])


def qualifiers(program: ParsedSource) -> dict[int, Change]:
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
    return {program.identity(span.start): Change([span]) for span in spans}


def idle_typedefs(program: ParsedSource) -> dict[int, Change]:
    """The typedef names of structures that are known only by their tags."""
    changes = {}
    for item in program.items:
        name = item.span.stop - 2
        if item.is_typedef and item.names[1:] == (name,) and program.text_at(name - 1) == "}":
            uses = program.declared_at[name].uses
            if uses and all(_is_tag_use(program, use) for use in uses):
                changes[program.identity(name)] = Change([one(item.span.start), one(name)])
    return changes


def _is_tag_use(program: ParsedSource, index: int) -> bool:
    return program.text_at(index - 1) in TAG_KEYWORDS and program.text_at(index + 1) != "{"


def attributes(program: ParsedSource) -> dict[int, Change]:
    spans = [
        range(index, program.partners[index + 1] + 1)
        for index, token in enumerate(program.tokens)
        if token.text in ATTRIBUTE and index + 1 in program.partners
    ]
    for function, _ in program.functions():
        if program.name_of(function) not in program.kernels:
            head = range(function.span.start, function.names[0])
            spans += [one(index) for index in head if program.text_at(index) in KERNEL]
    return {program.identity(span.start): Change([span]) for span in spans}
