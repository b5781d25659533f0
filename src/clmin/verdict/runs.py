"""The obligations that runs of repro.c settle: `reproduces` and `witness`."""

from collections.abc import Mapping

from clmin.compare.witnesses import Witness, weight
from clmin.render.result import Evidence, Obligation, Runs, Status
from clmin.run.experiment import Ending
from clmin.text import counted

_MODEL_WEIGHT = 0.5  # that of any stand-in


def judge_reproduces(runs: Runs, repro: str = "repro.c") -> Evidence:
    ran = "repro.c was built, and" if repro == "repro.c" else f"repro.c could not be built here; {repro}"
    if runs.failures:
        why = f"{ran} failed this way in {runs.failures} of {counted(runs.runs, 'run')}."
        return Evidence(Obligation.REPRODUCES, Status.PROVED, why)
    if runs.runs:
        return Evidence(
            Obligation.REPRODUCES, Status.REFUTED, f"{repro} did not fail in this way when it was run."
        )
    return Evidence(Obligation.REPRODUCES, Status.OPEN, f"{repro} was {runs.note}.")


def judge_witness(
    endings: Mapping[Witness, Ending],
    control: Witness | None,
    is_needed: bool,
    passes_on_model: bool = False,
    repro: str = "repro.c",
) -> Evidence:
    """`endings` are the repro's. `is_needed` is false where the specification alone says what is due."""

    def found(status: Status, why: str) -> Evidence:
        return Evidence(Obligation.WITNESS, status, why)

    # The same build without optimisation is not independent, and a relative that fails has the same bug.
    passing = [
        each for each, ending in endings.items() if ending is Ending.PASSES and not each.how.build_option
    ]
    failing = [
        each for each, ending in endings.items() if ending is Ending.FAILS and not each.has_same_code_base
    ]
    names, dissent = (", ".join(each.name for each in group) for group in (passing, failing))
    if control and endings.get(control, Ending.PASSES) is not Ending.PASSES:
        return found(Status.REFUTED, f"{repro} does not pass on {control.name}, though the original does.")
    support = weight(passing) + _MODEL_WEIGHT * (
        passes_on_model and not any(each.is_simulator for each in passing)
    )
    if failing and not support:
        return found(Status.REFUTED, f"{repro} passes on no driver, and fails the same way on {dissent}.")
    if is_needed and failing and weight(failing) >= support:
        return found(Status.OPEN, f"The other drivers do not agree: {repro} fails the same way on {dissent}.")
    if support:
        return found(
            Status.PROVED, f"{repro} passes on {names}." if names else "The same calls pass on Oclgrind."
        )
    if is_needed:
        return found(Status.OPEN, f"No other driver was seen to pass {repro}. Name one with --also ICD_FILE.")
    return found(Status.PROVED, "No other driver is needed: the specification alone says what is right.")
