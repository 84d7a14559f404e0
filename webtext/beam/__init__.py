"""The stages as ordinary Beam transforms over PCollection[Document], for your own pipeline. See docs/python.md."""

from webtext.beam.clean import Clean
from webtext.beam.deduplicate import Deduplicate
from webtext.beam.download import Download
from webtext.beam.extract import Extract
from webtext.beam.read import ReadDocuments
from webtext.beam.stage import ApplyStage
from webtext.beam.write import WriteCorpus
from webtext.pipelines.runners.patches import mend_ipython

__all__ = ["ApplyStage", "Clean", "Deduplicate", "Download", "Extract", "ReadDocuments", "WriteCorpus"]

mend_ipython()
