import math
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sorter.errors import BadInputError
from sorter.faults import Fault
from sorter.journal import schema
from sorter.journal.capped_directory import CappedDirectory
from sorter.journal.totals import totals
from sorter.journal.writer import FaultChange, Journal, LaneCleared
from sorter.records import Identification, Outcome, Reason, Span, TrackedItem


def outcome(item, time_s=0.0, product="peach", lane=5, is_final=True):
    tracked = TrackedItem(item, Span(0, 1), Identification(product, None, 0.9), time_s, True, (300, 200), "abcd")
    if not is_final:
        return Outcome(tracked, None, Reason.UNCONFIRMED, lane, is_final=False)
    return Outcome(tracked, lane, None if lane else Reason.UNKNOWN, lane, "fired" if lane else None)


def rows(journal, query):
    return [tuple(row) for row in journal.database.execute(query)]


def test_a_crash_leaves_cartons_on_their_way_unconfirmed_and_faults_ended(tmp_path):
    with closing(Journal(tmp_path, math.inf)) as journal:
        entries = [
            outcome(1, is_final=False),
            outcome(2, is_final=False),
            outcome(1),
            FaultChange(Fault.JAM, "lane 2", 3),
        ]
        journal.write(entries, now_s=7, to_wall_s=100)
    with closing(Journal(tmp_path, math.inf)) as journal:
        assert [record_id for record_id, _ in journal.write([outcome(1)], 0, 0)] == [3]
        assert rows(journal, "SELECT lane, reason, bound_for, plc_said FROM cartons")[:2] == [
            (5, None, 5, "fired"),
            (None, "unconfirmed", 5, None),
        ]
        assert rows(journal, "SELECT fault, detail, start_s, end_s FROM faults") == [("jam", "lane 2", 103, 107)]
        assert journal.lane_contents() == [(5, "peach")]
        journal.write([LaneCleared(5, {"peach"})], 0, 0)
        assert journal.lane_contents() == []


def test_the_cap_holds_and_ids_and_totals_outlive_it(tmp_path):
    with closing(Journal(tmp_path, 500_000)) as journal:
        for first in range(0, 30_000, 100):
            flapping = [FaultChange(Fault.BLIND, detail, first) for detail in ("", None) * 10]
            journal.write([outcome(item, item / 2) for item in range(first, first + 100)] + flapping, 0, 0)
            journal.prune()
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 700_000
        [(oldest, newest)] = rows(journal, "SELECT min(id), max(id) FROM cartons")
        assert 10_000 < oldest < 29_000 < newest == 30_000
        assert sum(totals(journal.database, 0, 90_000).values()) == 30_000


def test_the_cap_counts_the_records_that_it_takes_from_the_broker(tmp_path):
    with closing(Journal(tmp_path, 100_000)) as journal:
        journal.write([outcome(item) for item in range(100)], 0, 0)
        journal.start_publishing()
        journal.write([outcome(item) for item in range(1900)], 0, 0)
        assert journal.prune() == 400


def test_s4_the_cap_covers_what_an_earlier_run_left(tmp_path):
    for number in range(20):
        (tmp_path / f"{number}.jpg").write_bytes(bytes(8000))
    directory = CappedDirectory(tmp_path, 50_000)
    assert len(list(tmp_path.iterdir())) == 6
    newest = [directory.put(f"new-{number}.jpg", bytes(8000)) for number in range(10)]
    assert set(tmp_path.iterdir()) == set(newest[-6:])


def test_a_later_format_is_migrated_to_and_not_read_back(tmp_path, monkeypatch):
    with closing(Journal(tmp_path, math.inf)) as journal:
        journal.write([outcome(1)], 0, 0)
    with monkeypatch.context() as later_release:
        later_release.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "ALTER TABLE cartons ADD weight_g;"])
        with closing(Journal(tmp_path, math.inf)) as journal:
            assert rows(journal, "SELECT product, weight_g FROM cartons") == [("peach", None)]
    with pytest.raises(BadInputError, match="Upgrade sorter"):
        Journal(tmp_path, math.inf)


def test_what_is_not_a_journal_is_left_as_it_is(tmp_path):
    path = tmp_path / schema.FILE_NAME
    with closing(sqlite3.connect(path)) as other:
        other.execute("CREATE TABLE recipes (name)")
    for content, cause in ((path.read_bytes(), "another program"), (b"not a database" * 100, "damaged")):
        path.write_bytes(content)
        with pytest.raises(BadInputError, match=cause):
            Journal(tmp_path, math.inf)
        assert path.read_bytes() == content


times_s = st.integers(0, 40).map(lambda step: step * 225.0) | st.integers(0, 9000).map(float)


@given(
    st.lists(st.tuples(times_s, st.sampled_from([None, "a", "b"]), st.sampled_from([None, 1])), max_size=40),
    times_s,
    times_s,
)
def test_totals_of_any_period_are_those_of_its_cartons(tmp_path_factory, cartons, start_s, for_s):
    with closing(Journal(tmp_path_factory.mktemp("journal"), math.inf)) as journal:
        journal.write([outcome(item, *carton) for item, carton in enumerate(cartons)], 0, 0)
        found = Counter()
        for group, count in totals(journal.database, start_s, start_s + for_s).items():
            found[group.product, group.lane] += count
    assert found == Counter((product, lane) for time_s, product, lane in cartons if start_s <= time_s < start_s + for_s)
