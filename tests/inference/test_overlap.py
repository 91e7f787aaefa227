import threading
from itertools import count

import pytest

from aqt.runtime.prefetch import map_ahead


def test_results_keep_their_order_while_calls_overlap():
    second_ran = threading.Event()

    def call(item):
        if item == 1:
            second_ran.set()
        return item if second_ran.wait(10) else None

    assert list(map_ahead(call, range(9), threads=2, ahead=2)) == list(range(9))


def test_it_runs_no_further_ahead_than_asked():
    called = []
    results = map_ahead(called.append, count(), threads=1, ahead=3)
    next(results)
    results.close()
    assert called == [0, 1, 2, 3]


def test_an_error_arrives_in_its_place():
    results = map_ahead(lambda item: 1 / item, [1, 0, 2], threads=2, ahead=2)
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)
