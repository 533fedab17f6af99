"""Wire the requests that try routes, review them and report on them."""

from functools import partial

from sembus_core.protocol.calibration import CALIBRATE
from sembus_core.protocol.evaluation import EVALUATE
from sembus_core.protocol.quality import QUALITY
from sembus_core.protocol.reviews import ANSWER_REVIEW, REVIEW, REVIEWS, UNDO_REVIEW
from sembus_core.protocol.routes import SUBSCRIBE_FOR
from sembus_router.api.answers import AnswerApi
from sembus_router.api.assign import AssignApi
from sembus_router.api.calibrate import CalibrateApi
from sembus_router.api.evaluate import EvaluateApi
from sembus_router.api.placing import Placer
from sembus_router.api.quality import QualityApi
from sembus_router.api.review import CaseApi
from sembus_router.api.subscribe_for import subscribe_for
from sembus_router.api.subscriptions import SubscriptionApi
from sembus_router.api.teach import TeachApi
from sembus_router.dispatch import Dispatch
from sembus_router.parts import Pipeline
from sembus_router.quality.ledger import Ledger
from sembus_service import Service


def wire_quality(
    service: Service, pipeline: Pipeline, dispatch: Dispatch, declaring: SubscriptionApi, teaching: TeachApi
) -> None:
    settings = service.settings
    follower = pipeline.follower
    engine = pipeline.engine
    handle = service.handle
    handle(SUBSCRIBE_FOR, partial(subscribe_for, pipeline, declaring), concurrency=16)
    handle(EVALUATE, EvaluateApi(settings, follower, engine).evaluate, concurrency=2, only_reads=True)
    handle(CALIBRATE, CalibrateApi(settings, follower, engine).calibrate, concurrency=1, only_reads=True)

    ledger = Ledger(pipeline, service.unreadable)
    answers = AnswerApi(pipeline, ledger, teaching, Placer(pipeline, AssignApi(pipeline, teaching)))
    # The dispatcher answers all of these, so that only one router reads the whole history.
    dispatch.serve(REVIEW, CaseApi(pipeline, ledger).review, concurrency=2)
    dispatch.serve(ANSWER_REVIEW, answers.answer, concurrency=8)
    dispatch.serve(UNDO_REVIEW, answers.undo, concurrency=8)
    dispatch.serve(REVIEWS, answers.reviews, concurrency=4)
    dispatch.serve(QUALITY, QualityApi(pipeline, ledger).quality, concurrency=2)
