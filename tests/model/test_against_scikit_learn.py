"""The textbook method on real data: scikit-learn's bundled sets, and Python's own help topics as text."""

import re
from pydoc_data.topics import topics

import numpy as np
import pytest
from sklearn import datasets, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer

from tests.support.offline import Learner


def assert_agrees(features, rows, labels, expected, weights=None, smoothing=1.0):
    settings = {"method": "textbook", "smoothing": smoothing}
    learner = Learner(features=features, model=settings, fields={"weight": "weight"}, output={"top": 100})
    weights = np.ones(len(rows)) if weights is None else weights
    learner.feed([row | {"label": int(y), "weight": w} for row, y, w in zip(rows, labels, weights)], batch=97)
    given = [[each["probabilities"][str(y)] for y in np.unique(labels)] for each in learner.feed(rows)]
    np.testing.assert_allclose(given, expected, rtol=0, atol=1e-9)


def table(kind, matrix):
    rows = [{f"f{i}": value for i, value in enumerate(row)} for row in matrix.tolist()]
    return {name: {"kind": kind} for name in rows[0]}, rows


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_iris])
def test_gaussian(load):
    x, y = load(return_X_y=True)
    reference = naive_bayes.GaussianNB(var_smoothing=0).fit(x, y)
    reference.var_ *= (reference.class_count_ / (reference.class_count_ - 1))[:, None]  # the sample variance
    assert_agrees(*table("number", x), y, reference.predict_proba(x))


def test_category():
    x, y = datasets.load_digits(return_X_y=True)
    x = np.array([np.unique(column, return_inverse=True)[1] for column in x.T]).T
    reference = naive_bayes.CategoricalNB(alpha=0.5).fit(x, y)
    assert_agrees(*table("category", x), y, reference.predict_proba(x), smoothing=0.5)


def test_boolean():
    x, y = datasets.load_digits(return_X_y=True)
    x = x[:, (x > 8).any(axis=0)] > 8
    assert_agrees(*table("boolean", x), y, naive_bayes.BernoulliNB().fit(x, y).predict_proba(x))


def fitted(distribution, counts, labels, weights):
    reference = getattr(naive_bayes, f"{distribution.title()}NB")().fit(counts, labels, weights)
    logs = reference.predict_joint_log_proba(counts)
    logs += reference.class_log_prior_ * (distribution == "complement")  # which scikit-learn leaves out
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("ngrams", [1, 2, 3])
@pytest.mark.parametrize("distribution", ["multinomial", "bernoulli", "complement"])
def test_text(distribution, ngrams):
    subjects = ["assignment", "exceptions", "function", "import", "numbers", "strings"]
    lines = [(line, y) for y, name in enumerate(subjects) for line in topics[name].splitlines()]
    # Each Python has its own text. scikit-learn would split some of what isn't ASCII in another way.
    texts, labels = zip(*((line, y) for line, y in lines if re.search(r"\w", line) and line.isascii()))
    weights = np.random.default_rng(0).uniform(0.5, 3, len(texts))
    counts = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, ngrams)).fit_transform(texts)
    features = {"text": {"kind": "text", "distribution": distribution, "ngrams": ngrams}}
    expected = fitted(distribution, counts, labels, weights)
    assert_agrees(features, [{"text": text} for text in texts], labels, expected, weights)


@pytest.mark.parametrize("distribution", ["multinomial", "bernoulli", "complement"])
def test_counts(distribution):
    x, y = datasets.load_digits(return_X_y=True)
    x = x[:, x.any(axis=0)]
    rows = [{"ink": dict(enumerate(row))} for row in x.tolist()]
    assert_agrees({"ink": {"kind": "counts", "distribution": distribution}}, rows, y, fitted(distribution, x, y, None))
