import numpy as np
import pytest

from gar import GarError
from gar.training.config import Schedule
from gar.training.loop import ArrayBatches
from gar.training.runtime import BatchSampler

DATA = ArrayBatches(x=np.zeros(23))


def micro_batches(schedule, rank=0, processes=1, skip=0):
    sampler = BatchSampler(DATA, schedule, rank, processes)
    random = np.random.default_rng(0)
    return [indices.tolist() for indices in sampler.micro_batches(random, skip)]


@pytest.mark.parametrize("processes", [1, 2, 3, 7])
@pytest.mark.parametrize("accumulate", [1, 2, 50])
def test_the_processes_take_each_row_of_a_batch_once_in_as_many_parts_each(processes, accumulate):
    schedule = Schedule(batch=7, accumulate=accumulate)
    parts_per_process = set()
    taken = []
    for rank in range(processes):
        sampler = BatchSampler(DATA, schedule, rank, processes)
        parts_per_process.add(len(sampler.rows))
        for rows in sampler.rows:
            assert rows.start < rows.stop
            taken.extend(range(rows.start, rows.stop))

    assert sorted(taken) == list(range(7))
    assert len(parts_per_process) == 1


def test_two_processes_form_the_batches_of_one():
    schedule = Schedule(batch=7)
    first = micro_batches(schedule, rank=0, processes=2)
    second = micro_batches(schedule, rank=1, processes=2)
    joined = [ours + theirs for ours, theirs in zip(first, second, strict=True)]
    assert joined == micro_batches(schedule)


def test_samples_that_do_not_fill_a_batch_sit_the_epoch_out():
    assert [len(batch) for batch in micro_batches(Schedule(batch=7))] == [7, 7, 7]


def test_a_batch_is_no_larger_than_the_data():
    (batch,) = micro_batches(Schedule(batch=64))
    assert sorted(batch) == list(range(len(DATA)))


def test_skipping_leaves_out_whole_batches():
    schedule = Schedule(batch=7, accumulate=2)
    assert micro_batches(schedule, skip=1) == micro_batches(schedule)[2:]


def test_more_processes_than_samples_in_a_batch_are_refused():
    with pytest.raises(GarError, match="A batch of 2 cannot be shared by 3 processes"):
        BatchSampler(DATA, Schedule(batch=2), rank=0, processes=3)
