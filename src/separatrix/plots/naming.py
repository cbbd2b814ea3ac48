"""Users' names, cut to fit a figure and still told apart."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

# A word or a piece of a long one, with what follows it. Chinese and Japanese are cut at any character.
_WORD = re.compile(r"(?:[^\W_\u2e80-\uffff]{1,12}|.)[ _=:,.?/-]{0,2}")
_MOST_LETTERS = 1000


def shortened(names: Iterable[object], most: int = 32) -> list[str]:
    """Each name on one line of about `most` letters, and no two alike.

    A long name keeps the words at which it parts from the others, and then its two ends.
    """
    texts = ["".join(c if c.isprintable() else " " for c in str(name)[:_MOST_LETTERS]) for name in names]
    if max(map(breadth, texts), default=0) > most:
        worded = [tuple(_WORD.findall(text)) for text in texts]
        sharing = Counter(words[:k] for words in worded for k in range(len(words) + 1))
        texts = [_cut(words, sharing, most) for words in worded]
    counts = Counter(texts)
    return [text if counts[text] == 1 else f"{text} #{k + 1}" for k, text in enumerate(texts)]


def _cut(words: tuple[str, ...], sharing: Counter[tuple[str, ...]], most: int) -> str:
    """`sharing` counts the names that begin with each run of words."""
    if breadth(whole := "".join(words)) <= most:
        return whole
    places = range(len(words))
    forks = [k for k in reversed(places) if sharing[words[: k + 1]] < sharing[words[:k]]]
    from_the_ends = sorted(places, key=lambda k: min(k, 2 * (len(words) - 1 - k) + 0.5))
    kept: set[int] = set()
    for k in [*forks, *from_the_ends]:
        if not kept or breadth(_joined(words, kept | {k})) <= most:
            kept.add(k)
        elif k not in forks:
            break
    return _joined(words, kept)


def _joined(words: tuple[str, ...], kept: set[int]) -> str:
    return re.sub(" *…+", "…", "".join(word if k in kept else "…" for k, word in enumerate(words)))


def breadth(text: str) -> float:
    """How many ordinary letters the text is as wide as."""
    return sum(map(_breadth, text))


@cache
def _breadth(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF":
        return 2
    if letter in "mwMW…%@":
        return 1.7
    return 0.6 if letter in "ijlft .,:'" else 1.25 if letter.isupper() else 1.1


def wrapped(text: str, room: float) -> str:
    """The text in lines that are no wider than `room` ordinary letters."""
    for count in range(max(int(1.1 * room), 10), 9, -1):
        lines = textwrap.wrap(text, count, break_on_hyphens=False)
        if all(breadth(line) <= room for line in lines):
            break
    return "\n".join(lines)
