"""Fit subscriptions to their examples. Pure arithmetic: the same training sets always give the same fit."""

from sembus_router.learning.fitting import Fit, Prediction
from sembus_router.learning.training_set import Rows, TrainingSet

__all__ = ["Fit", "Prediction", "Rows", "TrainingSet"]
