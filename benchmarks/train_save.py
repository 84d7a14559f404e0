"""How long a save keeps the training thread from its work, beside a copy of the same state and a save that waits.

    python -m benchmarks.train_save [--model gpt2]

While a save goes on in the background, this thread sleeps for a millisecond at a time, and notes its longest delay.
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.train.rig import learnable_tokens, new_trainer, write_corpus
from webtext.train.checkpoint.description import saved_steps
from webtext.train.checkpoint.save import Saver
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.launch.machine import Machine
from webtext.train.parallel.mesh import Mesh
from webtext.train.presets import PRESETS, preset_model
from webtext.train.settings import Layout, Settings, TrainConfig


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(trainer, saver, run):
    runs = [values for kind in trainer.optimizer.kinds for _, _, values in trainer.optimizer.counted(kind)]
    found = {"a copy": seconds(lambda: [values.to("cpu", copy=True) for values in runs])}
    trainer.state.step += 1
    found["a save that waits"] = seconds(lambda: saver.start(goes_on=False))
    trainer.state.step += 1
    found["a save in the background"], delays = seconds(lambda: saver.start(goes_on=True)), [0.0]
    while trainer.state.step not in saved_steps(run):
        delays.append(seconds(lambda: (saver.poll(), time.sleep(0.001))))
    saver.finish()
    return found | {"its longest later delay": max(delays)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=PRESETS, default="gpt2")
    settings = Settings(preset_model(parser.parse_args().model), TrainConfig(), Layout())
    trainer = new_trainer(settings, Mesh(device=Machine.detect().take_device(0, 1)))
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            corpus = TokenizedCorpus.open(str(write_corpus(Path(folder, "corpus"), [learnable_tokens(1000, 0)])))
            found = measure(trainer, Saver(trainer, corpus, Path(folder), lambda _: None), Path(folder))
        print("; ".join(f"{name}: {value:.2f} s" for name, value in found.items()))


if __name__ == "__main__":
    main()
