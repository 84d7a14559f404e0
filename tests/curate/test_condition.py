import os
import subprocess
import sys

import pyarrow as pa
import pytest

from webtext.core.errors import UsageError
from webtext.curate.condition import check_condition, passing

ROWS = pa.table(
    {
        "date": ["2019-12-31", "2020-03-04", "2020", "2021-05", None],
        "text": ["now()", "a b", "b", "it's random()", ""],
        "metadata": ['{"tags": ["x"]}', '{"tags": ["y", "x"]}', "{}", '{"tags": []}', "{}"],
    }
)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("year(date) = 2020", [1, 2]),
        ("YEAR(date::DATE) >= 2020 -- recent", [1, 2, 3]),
        ("year(try_cast(date AS DATE)) = 2020", [1]),
        ("extract(month FROM date) = 5", [3]),
        ("date_trunc('year', date) = DATE '2020-01-01' AND text != 'it''s'", [1, 2]),
        ("strftime(date, '%Y/%m') = '2020/03'", [1]),
        ("date_diff('day', date, DATE '2020-01-01') = 1", [0]),
        ("age(date::TIMESTAMP, TIMESTAMP '2020-01-01') > INTERVAL 1 YEAR", [3]),
        ("date + INTERVAL 1 DAY < DATE '2020-01-02'", [0]),
        ("date >= '2020' AND length(date) = 4 AND date::TEXT = '2020'", [2]),
        ("text IN ('now()', 'it''s random()')", [0, 3]),
        ("year(date) > 0 AND (metadata->>'$.tags[0]') = 'y' AND 0.1 + 0.2 = 0.3", [1]),
        ("'b' IN (SELECT word FROM unnest(string_split(text, ' ')) AS words(word))", [1, 2]),
        ("EXISTS (SELECT 1 FROM json_each(metadata, '$.tags') WHERE value = '\"x\"')", [0, 1]),
        ("text IN (WITH wanted AS (SELECT 'b') FROM wanted)", [2]),
        ("nullif(text, '') IS NULL", [4]),
    ],
)
def test_what_follows_from_the_document_is_allowed(where, kept):
    assert passing(where, ROWS, "train").nonzero()[0].tolist() == kept


@pytest.mark.parametrize(
    ("where", "name"),
    [
        ("date::DATE > ago(INTERVAL 1 YEAR)", "ago"),
        ("date::DATE > pg_postmaster_start_time()", "pg_postmaster_start_time"),
        ("age(date::TIMESTAMP) < INTERVAL 1 YEAR", "age"),
        ("year(today()) > 2000", "today"),
        ("\"now\"() > DATE '2020-01-01'", "now"),
        ("random /* ' */ () < 0.5", "random"),
        ("current_setting('threads') = 1", "current_setting"),
        ("version() > 'v1'", "version"),
        ("__row < 5", "__row"),
        ("1 IN (SELECT * FROM range(9) USING SAMPLE 1)", "SAMPLE"),
        ("EXISTS (SELECT * FROM enable_logging())", "enable_logging"),
        ('EXISTS (FROM unnest([(SELECT 1 FROM system.main."Enable_Profiling"())]))', "(?i:enable_profiling)"),
        ("EXISTS (FROM query('FROM enable_logging()'))", "query"),
        ("EXISTS (FROM duckdb_logs)", "duckdb_logs"),
        ("get_block_size('memory') > 0", "get_block_size"),
    ],
)
def test_the_clock_chance_and_the_database_are_refused(where, name):
    with pytest.raises(UsageError, match=f"uses {name},"):
        check_condition(where, [])


def test_the_machine_s_time_zone_makes_no_difference():
    where = "hour(TIMESTAMPTZ '2020-01-01 05:00:00+00') = 5 AND year(TIMESTAMPTZ '2020-06-01') = 2020"
    code = f"from webtext.curate.condition import pa, passing; print(passing({where!r}, pa.table({{'a': [1]}}), ''))"
    environment = os.environ | {"TZ": "Asia/Tokyo", "LC_ALL": "th_TH.UTF-8"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "[ True]\n"
