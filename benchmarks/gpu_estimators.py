"""scikit-learn's own estimators on CUDA, from host data to predictions. `devices.cuda` runs them.

They need ``SCIPY_ARRAY_API=1`` in the environment.
"""

import cupy
import numpy as np
import sklearn
from gpu_harness import SHRINK, against, to_torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from mlarray.sklearn import OnDevice

ESTIMATORS = [
    StandardScaler(),
    MinMaxScaler(),
    PCA(8, svd_solver="covariance_eigh"),
    LinearDiscriminantAnalysis(),
    GaussianNB(),
    Ridge(solver="svd"),
    LogisticRegression(),
]
PEERS = {"CuPy": (cupy.asarray, cupy.asnumpy), "torch": (to_torch, lambda x: x.cpu().numpy())}


def fit_and_use(model, X, y):
    if y is None:
        return model.fit_transform(X)
    return model.fit(X, y).predict(X)


def own_estimators():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 2_000_000 // SHRINK)
    X = rng.standard_normal((len(labels), 48), "f4") + rng.random((4, 48), "f4")[labels]
    values = X @ rng.random(48, "f4")
    for estimator in ESTIMATORS:
        y = labels if is_classifier(estimator) else values if is_regressor(estimator) else None

        def ours():
            return fit_and_use(OnDevice(estimator, "cuda:0"), X, y)

        for name, (upload, download) in PEERS.items():
            # A peer uploads X once for both calls. OnDevice is given it on the host each time.
            def peer():
                with sklearn.config_context(array_api_dispatch=True):
                    target = None if y is None else upload(y)
                    return download(fit_and_use(clone(estimator), upload(X), target))

            work = f"{type(estimator).__name__}, 2M x 48 float32, from the host and back"
            yield against(work, ours, **{name: peer})


PARTS = [own_estimators]
