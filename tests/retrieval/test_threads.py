import threading
from functools import partial

import pytest

from sembus_retrieval.threads import together


def test_results_keep_their_order_also_where_actions_share_work_again():
    def tens(number):
        return together([partial(int, 10 * number + each) for each in range(3)])

    assert together([partial(tens, number) for number in range(8)]) == [
        [10 * number, 10 * number + 1, 10 * number + 2] for number in range(8)
    ]
    assert together([]) == []


def test_an_error_is_raised_only_once_the_other_actions_have_ended():
    started, may_end, ended = threading.Event(), threading.Event(), threading.Event()

    def fail():
        started.wait(30)
        threading.Timer(0.05, may_end.set).start()
        raise KeyError

    def slow():
        started.set()
        may_end.wait(30)
        ended.set()

    with pytest.raises(KeyError):
        together([fail, slow])
    assert ended.is_set()
