import random

from rushlight._insight.blocks import BLOCK_BYTES, AppendOnlyList


def test_records_come_back_in_order_across_blocks():
    rng, records = random.Random(0), AppendOnlyList()
    given = [rng.randbytes(rng.randrange(300)) for _ in range(2000)]
    given[1000:1000] = [b"", rng.randbytes(3 * BLOCK_BYTES), b"", bytes(BLOCK_BYTES)]
    for count, each in enumerate(given):
        assert len(records) == count
        records.append(each)
    assert [bytes(each) for each in records] == given


def test_a_reference_stays_valid_and_writable_as_the_list_grows():
    records = AppendOnlyList()
    references = [records.append(bytes(8)) for _ in range(3 * BLOCK_BYTES // 8)]
    for at, each in enumerate(references):
        each[:] = at.to_bytes(8)
    assert [int.from_bytes(each) for each in records] == list(range(len(references)))
    assert [len(each) for each in {id(x.obj): x.obj for x in references}.values()] == [
        BLOCK_BYTES
    ] * 3


def test_clearing_empties_the_list_and_it_can_be_filled_again():
    records = AppendOnlyList()
    assert (len(records), list(records), records.nbytes) == (0, [], 0)
    old = records.append(b"old")
    records.clear()
    assert (len(records), list(records), records.nbytes) == (0, [], 0)
    records.append(b"new")
    assert (bytes(old), [bytes(each) for each in records]) == (b"old", [b"new"])


def test_a_reader_is_not_disturbed_by_appends():
    records = AppendOnlyList()
    for _ in range(10):
        records.append(b"x")
    assert [bytes(records.append(bytes(each))) for each in records] == [b"x"] * 10
    assert len(records) == 20
