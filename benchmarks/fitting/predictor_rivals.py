"""Standard models on the predictor's own features and folds, to compare it with."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.fitting.predictor_data import Measured
from foretrain.netsearch.predictor import floor_and_headroom, logit, sigmoid, traits

REGRESSORS = {
    "ridge regression": Ridge(10),
    "boosted trees": GradientBoostingRegressor(
        n_estimators=200, learning_rate=0.04, max_depth=4, subsample=0.6, max_features=0.2, random_state=0
    ),
    "support vectors": SVR(C=0.5, gamma=0.005, epsilon=0.02),
    "Gaussian process": GaussianProcessRegressor(
        Matern(16) + 0.002 * DotProduct(), alpha=0.05, optimizer=None, normalize_y=True
    ),
}


def regress(measured: Measured, regressor: BaseEstimator) -> np.ndarray:
    """Left-out accuracies, from a regression on the share of the headroom that a net keeps."""
    profiles = [measured.profiles[task] for task in measured.tasks]
    inputs = np.hstack([measured.features, [traits(profile) for profile in profiles]])
    floor, headroom = np.transpose([floor_and_headroom(profile) for profile in profiles])
    shares, predicted = (logit(measured.accuracy) - floor) / headroom, np.zeros(len(inputs))
    for train, test in measured.folds():
        scaled = StandardScaler().fit(inputs[train]).transform(inputs)
        predicted[test] = regressor.fit(scaled[train], shares[train]).predict(scaled[test])
    return sigmoid(floor + headroom * predicted)


def rank_pairs(measured: Measured) -> np.ndarray:
    """Left-out scores, from a logistic regression on which of two nets did better on one task."""
    rng, scores = np.random.default_rng(0), np.zeros(len(measured.accuracy))
    for train, test in measured.folds():
        scaled = StandardScaler().fit(measured.features[train]).transform(measured.features)
        one, other = np.hstack([rng.choice(rows, (2, 400)) for _, rows in measured.by_task(train)])
        wins = measured.accuracy[one] > measured.accuracy[other]
        ranker = LogisticRegression(C=0.02, fit_intercept=False).fit(scaled[one] - scaled[other], wins)
        scores[test] = ranker.decision_function(scaled[test])
    return scores
