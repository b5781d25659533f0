"""A short run of what `python -m tests.fuzz` does at length."""

from tests.fuzz.campaign import run_cases
from tests.fuzz.decoder import Decoder


def test_mutated_traces_and_plans(tmp_path):
    decoder = Decoder(tmp_path)
    try:
        counts, problems = run_cases(range(400), tmp_path, decoder)
    finally:
        decoder.close()
    assert problems == []
    assert counts["traces that opened"] > 50
    assert 0 < counts["mutated plans that decoded"] < counts["mutated plans"]
