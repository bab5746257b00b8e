"""The only place that turns findings into English.

Each module has ``SENTENCES``, from a kind to the function that writes it. A kind that
is in none of them gets the sentence of ``comparison``, which suits most checks.
"""

from skoutlier._findings.finding import Finding, Sentences
from skoutlier._findings.sentences import (
    batches,
    labels,
    numbers,
    rows,
    series,
    verdicts,
)
from skoutlier._findings.sentences.comparison import comparison

_SENTENCES: Sentences = {
    **batches.SENTENCES,
    **labels.SENTENCES,
    **numbers.SENTENCES,
    **rows.SENTENCES,
    **series.SENTENCES,
    **verdicts.SENTENCES,
    "broken_line": lambda finding: finding.details["line"].reason,
}
_REMARKS = {
    "labelled": "labelled as an outlier; {}",
    "projected": "{} (figures for other rows are expectations, from the recent trend)",
}


def sentence(finding: Finding) -> str:
    """Say what is wrong, so that a reader who is no statistician follows it."""
    text = _SENTENCES.get(finding.kind, comparison)(finding)
    if finding.n_sampled:
        text += f" (in a sample of {finding.n_sampled:,} training rows)"
    for remark in finding.remarks:
        text = _REMARKS[remark].format(text)
    return text
