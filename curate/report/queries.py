"""The report's counts and samples, in SQL. Each works on a part of the records, and again on the parts' results."""

import numpy as np
import pyarrow as pa

from webtext.core.sql import query
from webtext.corpus.repeats import REPEAT
from webtext.curate.derived import sites_of
from webtext.curate.records import NEAR_COPY
from webtext.curate.report.evidence import LENGTH_EDGES

LEADERS = 10
SAMPLES_OF_A_KIND = 3
TALLIES = pa.schema(
    dict.fromkeys(("measure", "name", "rule"), pa.string()) | dict.fromkeys(("kept", "dropped", "tokens"), pa.int64())
)
# Of each table of samples: which records it is for, which of them compete with each other, and who wins.
_SAMPLES = {
    "samples": (f"reason IS DISTINCT FROM 'removed' AND NOT regexp_matches(id, '{REPEAT}')", "reason, rule", "id"),
    "near copies": (f"rule = '{NEAR_COPY}'", "reason", "similarity, id"),
    "group members": ("similarity IS NOT NULL", "kept_id", "id"),
    "named": ("true", "id", "id"),
}
_TALLY = """
    SELECT measure, name, rule,
        count_if(reason IS NULL) AS kept, count(reason) AS dropped, coalesce(sum(tokens + 1), 0) AS tokens
    FROM (
        SELECT 'reason' AS measure, coalesce(reason, '') AS name, coalesce(rule, '') AS rule, reason, tokens
        FROM records
        UNION ALL SELECT 'answer', http_status::TEXT, '', reason, tokens FROM records
        UNION ALL SELECT 'answer', reason, '', reason, tokens FROM records
            WHERE http_status IS NULL AND reason IN ('private_address', 'robots', 'unreachable', 'timeout')
        UNION ALL SELECT 'language', language, '', reason, tokens FROM records WHERE reason IS NULL
        UNION ALL SELECT 'language', detail, '', reason, tokens FROM records WHERE reason = 'language'
        UNION ALL SELECT 'domain', site, '', reason, tokens FROM records WHERE reason IS DISTINCT FROM 'removed'
        UNION ALL SELECT 'kept domain', site, '', reason, tokens FROM records WHERE reason IS NULL
        UNION ALL SELECT 'kept language', language, '', reason, tokens FROM records WHERE reason IS NULL
        UNION ALL SELECT 'group', kept_id, '', reason, tokens FROM records WHERE reason = 'duplicate'
    )
    WHERE name IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_OF_DOCUMENTS = """
    SELECT measure, name, '' AS rule, count(*) AS kept, 0 AS dropped, sum(token_count + 1) AS tokens
    FROM (
        SELECT 'length' AS measure, bin::TEXT AS name, token_count FROM documents
        UNION ALL SELECT 'year', coalesce(left(date, 4), ''), token_count FROM documents
    )
    GROUP BY ALL ORDER BY ALL
"""
_SUMS = """
    SELECT measure, name, rule, sum(kept) AS kept, sum(dropped) AS dropped, sum(tokens) AS tokens
    FROM tallies GROUP BY ALL ORDER BY ALL
"""
_LEADERS = f"""
    SELECT * FROM tallies
    QUALIFY measure NOT IN ('domain', 'kept domain', 'group')
        OR row_number() OVER (PARTITION BY measure ORDER BY tokens DESC, name) <= {LEADERS}
        OR row_number() OVER (PARTITION BY measure ORDER BY dropped DESC, name) <= {LEADERS}
    ORDER BY ALL
"""
_DOMAINS = """
    SELECT 'domains' AS measure, '' AS name, '' AS rule, count(*) AS kept, 0 AS dropped, 0 AS tokens
    FROM tallies WHERE measure = 'domain' AND kept > 0
"""


def tally_records(records: pa.Table) -> pa.Table:
    return query(_TALLY, records=records.append_column("site", sites_of(records))).cast(TALLIES)


def tally_documents(documents: pa.Table) -> pa.Table:
    bins = np.searchsorted(LENGTH_EDGES[1:], documents["token_count"], "right")
    return query(_OF_DOCUMENTS, documents=documents.append_column("bin", pa.array(bins))).cast(TALLIES)


def sums(tallies: pa.Table) -> pa.Table:
    return query(_SUMS, tallies=tallies).cast(TALLIES)


def count_domains(summed: pa.Table) -> pa.Table:
    return query(_DOMAINS, tallies=summed).cast(TALLIES)


def leaders(summed: pa.Table) -> pa.Table:
    """Of the domains and the groups of duplicates, keep only those with the most tokens or dropped records."""
    return query(_LEADERS, tallies=summed).cast(TALLIES)


def first_samples(kind: str, records: pa.Table) -> pa.Table:
    condition, rivals, order = _SAMPLES[kind]
    sql = f"""
        SELECT * FROM records WHERE {condition}
        QUALIFY row_number() OVER (PARTITION BY {rivals} ORDER BY {order}) <= {SAMPLES_OF_A_KIND}
        ORDER BY {rivals}, {order}
    """
    return query(sql, records=records).cast(records.schema)
