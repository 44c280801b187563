"""Takes forgotten terms out of the events that came before they were forgotten."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bayesd.model.erasure import Erasure
from bayesd.model.layout import Layout, digest
from bayesd.model.model import Model
from bayesd.model.tenants import Example
from bayesd.model.terms_to_forget import NO_SALTS
from bayesd.model.tokens import TOKENISER, hash_names, tokenise

ByKey = dict[int, list[Erasure]]


def scrub(examples: Sequence[Example], erasures: Sequence[Erasure], layout: Layout, model: Model) -> None:
    whole: ByKey = defaultdict(list)
    words: ByKey = defaultdict(list)
    for erasure in erasures:
        for value in erasure.values:
            whole[value].append(erasure)
        for word in erasure.words:
            words[word].append(erasure)
    newest = max(each.generation for each in erasures)
    older = [each for each in examples if each.generation < newest]
    for choice in layout.choices:
        if choice.slot[1] == "category":
            _scrub_categories(older, choice.slot[0], whole)
    for spec in layout.terms:
        if spec.longest_phrase:
            table = model.counts.table(spec.slots[0])
            _scrub_texts(older, spec.feature, words, table.tokeniser if table else TOKENISER)
        else:
            _scrub_counts(older, spec.feature, whole)


def _is_forgotten(example: Example, key: int, erasures: ByKey) -> bool:
    later = (each for each in erasures.get(key, ()) if each.generation > example.generation)
    return any(each.tenant in (None, digest(example.tenant)) for each in later)


def _scrub_categories(examples: list[Example], feature: str, erasures: ByKey) -> None:
    keys = hash_names([str(each.features.get(feature) or "") for each in examples])
    for example, key in zip(examples, keys.tolist()):
        if _is_forgotten(example, key, erasures):
            example.features[feature] = None


def _scrub_counts(examples: list[Example], feature: str, erasures: ByKey) -> None:
    for example in examples:
        if isinstance(counts := example.features.get(feature), dict):
            keyed = zip(counts, hash_names(list(counts)).tolist())
            kept = (term for term, key in keyed if not _is_forgotten(example, key, erasures))
            example.features[feature] = {term: counts[term] for term in kept}


def _scrub_texts(examples: list[Example], feature: str, erasures: ByKey, tokeniser: int) -> None:
    if not (having := [each for each in examples if isinstance(each.features.get(feature), str)]):
        return
    tokens = tokenise([each.features[feature] for each in having], NO_SALTS[:1], 1, tokeniser)
    hits = np.isin(tokens.words[:, 0], np.array(list(erasures))).nonzero()[0]
    texts: dict[int, list[str]] = {}
    for at, (key, start, end) in zip(
        tokens.word_ends.searchsorted(hits, "right").tolist(), tokens.words[hits].tolist()
    ):
        if _is_forgotten(having[at], key, erasures):
            first = int(tokens.ends[at - 1]) if at else 0
            letters = texts[at] = texts.get(at) or list(tokens.joined[first : tokens.ends[at]])
            letters[start - first : end - first] = " " * (end - start)
    for at, letters in texts.items():  # it has been cleaned, and its links mustn't be read again
        having[at].features[feature] = "".join(letters).replace("://", ":/ /")
