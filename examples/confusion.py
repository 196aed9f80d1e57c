"""A metric: a plain function over labels of any type, with no estimator to record anything on."""

import numpy as np

import mlarray as ml
from mlarray import MLArray


@ml.reflect(data="y_true", labels=False)
def confusion_matrix(y_true: object, y_pred: object, sample_weight: object = None) -> MLArray:
    """Count the samples of each true class (rows) and predicted class (columns), both sorted."""
    ml.check_consistent_length(y_true, y_pred, sample_weight)
    truth, actual = ml.encode_labels(y_true, input_name="y_true")
    guess, predicted = ml.encode_labels(y_pred, device=truth.device, input_name="y_pred")
    if truth.ndim != 1 or guess.ndim != 1:
        raise ValueError("y_true and y_pred must be flat, with one label for each sample.")
    weights = ml.check_sample_weight(sample_weight, truth)
    # Either side may lack a class of the other's, so both are renumbered over their union.
    classes = np.union1d(actual, predicted)
    rows, _ = ml.encode_labels(actual, classes=classes, device=truth.device, input_name="y_true")
    columns, _ = ml.encode_labels(predicted, classes=classes, device=truth.device)
    size = len(classes)
    return ml.bincount(rows[truth] * size + columns[guess], weights, size**2).reshape(size, size)
