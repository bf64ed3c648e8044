import pickle

import pytest

from bnem import BnemError
from bnem.data.cases import SpillFile
from bnem.threads import Resources


def test_what_is_spilled_comes_back_in_order_even_in_another_process():
    spill_file = SpillFile(25)
    for number in range(5):
        spill_file.append([number], 10)
    assert spill_file.held == 20
    assert list(spill_file) == list(pickle.loads(pickle.dumps(spill_file))) == [[0], [1], [2], [3], [4]]


def test_sizes():
    assert [Resources.of(memory=text).memory for text in ("2GB", "1.5 g", "1MiB", 5000)] == [2e9, 1.5e9, 2**20, 5000]
    with pytest.raises(BnemError, match="--memory"):
        Resources.of(memory="2")
