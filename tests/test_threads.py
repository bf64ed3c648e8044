import math
import threading

import pytest

from bnem.threads import OutOfTime, check_time, ordered_map, stopping_at


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_item_is_done_once_and_comes_back_in_order(threads):
    done = []

    def square(item):
        done.append(item)
        return item * item

    assert list(ordered_map(square, range(200), threads)) == [item * item for item in range(200)]
    assert sorted(done) == list(range(200))


@pytest.mark.parametrize("threads", [2, 3])
def test_the_caller_is_one_of_the_threads(threads):
    together = threading.Barrier(threads, timeout=30)

    def meet(_):
        together.wait()
        return threading.get_ident()

    used = set(ordered_map(meet, range(threads), threads))
    assert len(used) == threads
    assert threading.get_ident() in used


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_an_error_is_raised_in_its_turn(threads):
    results = ordered_map(lambda item: 6 // item, [3, 2, 1, 0, "not a number"], threads)
    assert [next(results) for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("threads", [1, 3])
def test_no_item_is_begun_past_the_deadline_on_any_thread(threads):
    done = []
    with stopping_at(-math.inf), pytest.raises(OutOfTime):
        list(ordered_map(done.append, range(50), threads))
    assert not done
    assert list(ordered_map(abs, [-1, -2], threads)) == [1, 2]


def test_an_inner_deadline_overrides_an_outer_one():
    with stopping_at(-math.inf):
        with stopping_at(math.inf):
            check_time()
        with pytest.raises(OutOfTime):
            check_time()
