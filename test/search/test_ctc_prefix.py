import itertools
import math
from collections import defaultdict

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.kernels.ctc_frames import AskedFrames
from asr_toolkit.models.heads.ctc import CtcFrames
from asr_toolkit.search.ctc_prefix import CtcPrefixScorer

OUTPUTS = 5  # blank, three tokens, end
CPU = torch.device("cpu")


def brute_force(log_probs):
    """The probability of each transcript, summed over every path."""
    totals, table = defaultdict(float), log_probs.exp().tolist()
    for path in itertools.product(range(OUTPUTS), repeat=len(table)):
        transcript = tuple(token for token, _ in itertools.groupby(path) if token)
        totals[transcript] += math.prod(table[t][token] for t, token in enumerate(path))
    return totals


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=3),
    st.lists(st.integers(1, 3), min_size=5, max_size=5),
    st.sampled_from([1, 10]),
    st.integers(0, 999),
)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
def test_scores_equal_brute_force(lengths, tokens, sharpness, seed):
    logits = torch.randn(len(lengths), 5, OUTPUTS, generator=torch.Generator().manual_seed(seed))
    log_probs = (sharpness * logits.double()).log_softmax(2)
    scorer = CtcPrefixScorer(CtcFrames(log_probs), torch.tensor(lengths), 1, CPU)
    tables = [brute_force(row[:length]) for row, length in zip(log_probs, lengths, strict=True)]

    def starting_with(table, prefix):
        return sum(p for transcript, p in table.items() if transcript[: len(prefix)] == prefix)

    for step, token in enumerate(tokens):
        prefix = tuple(tokens[:step])
        for table, scores in zip(tables, scorer.next_scores()[:, 0], strict=True):
            expected = [0, *(starting_with(table, (*prefix, t)) for t in (1, 2, 3)), table[prefix]]
            found = scores.exp() * starting_with(table, prefix)
            assert found.tolist() == pytest.approx(expected, rel=1e-9, abs=0)
        column = torch.full((len(lengths), 1), token)
        scorer.advance(torch.zeros_like(column), column)


def test_a_long_utterance_sums_to_torchs_ctc_loss():
    generator = torch.Generator().manual_seed(0)
    log_probs = (8 * torch.randn(1, 900, OUTPUTS, generator=generator)).log_softmax(2)
    tokens = torch.randint(1, 4, (1, 300), generator=generator)
    scorer, total = CtcPrefixScorer(CtcFrames(log_probs), torch.tensor([900]), 1, CPU), 0.0
    for token in tokens.split(1, dim=1):
        total += scorer.next_scores()[0, 0, token].item()
        scorer.advance(torch.zeros_like(token), token)
    loss = F.ctc_loss(log_probs.double().transpose(0, 1), tokens, [900], [300], reduction="sum")
    assert total + scorer.next_scores()[0, 0, -1].item() == pytest.approx(-loss.item(), abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_candidates_computed_when_asked_score_as_in_the_whole_table(seed):
    torch.manual_seed(seed)
    output, encoded = torch.nn.Linear(4, 100).double(), 5 * torch.randn(3, 6, 4).double()
    lengths = torch.tensor([6, 4, 2])
    whole = CtcPrefixScorer(CtcFrames(output(encoded).log_softmax(2)), lengths, 3, CPU)
    asked = CtcPrefixScorer(AskedFrames(output, encoded, lengths), lengths, 3, CPU)
    for utterances in (3, 3, 2, 2):
        candidates = torch.tensor([0, 1, 2, 50, 99])[torch.randint(5, (len(whole.last), 3, 3))]
        expected = whole.next_scores().gather(2, candidates)
        torch.testing.assert_close(asked.scores_of(candidates), expected)
        assert (asked.bounds_of(candidates) >= expected).all()
        parents, tokens = torch.randint(3, (utterances, 3)), torch.randint(1, 3, (utterances, 3))
        for scorer in (whole, asked):
            scorer.keep(torch.arange(len(scorer.last))[-utterances:])
            scorer.advance(parents, tokens)
