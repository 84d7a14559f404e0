"""A worker that imports this plans units of about 25 texts. Their size changes no byte of a corpus."""

from webtext.pipelines.engine import exchange

exchange.TEXT_BYTES_PER_UNIT = 35_000
