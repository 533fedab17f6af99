"""Fit subscriptions to their examples. Pure arithmetic: the same lessons always give the same fit."""

from sembus_router.learning.fitting import Fit, Judgement, fit
from sembus_router.learning.training_set import Lesson

__all__ = ["Fit", "Judgement", "Lesson", "fit"]
