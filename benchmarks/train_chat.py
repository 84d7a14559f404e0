"""Teach SmolLM2-135M to chat, and see whether it stops, and replies alike in our server, transformers and llama.cpp.

python -m benchmarks.train_chat FOLDER
"""

import argparse
import contextlib
import json
import random
import time
from pathlib import Path

import webtext
from benchmarks.measure import data_folder
from tests.train.twins import their_model, their_tokens
from tests.train.using.test_chat import chat, their_prompt
from tests.train.using.test_gguf import llama_cpp
from tests.train.using.test_serve import Server
from webtext.train.chat.files import read_conversations

MODEL, HELD_OUT, ASKED, COMPARED, MOST_TOKENS = "HuggingFaceTB/SmolLM2-135M", 55, 20, 5, 64


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(exist_ok=True)
    talks = [messages for _, messages in read_conversations(data_folder() / "chat/instructions.json")]
    prompts = sorted({talk[0]["content"] for talk in talks})
    held_out = random.Random(0).sample(prompts, HELD_OUT)
    files = [folder / "train.json", folder / "validation.json"]
    for file, is_held_out in zip(files, (False, True), strict=True):
        own = [{"messages": talk} for talk in talks if (talk[0]["content"] in held_out) == is_held_out]
        file.write_text(json.dumps(own))

    started = time.process_time()
    run = webtext.finetune(MODEL, files, folder / "run", steps=30, settings={"train.batch_size": 4})
    losses = [row["validation_loss"] for row in run.metrics if "validation_loss" in row]
    print(
        f"Held-out loss: {losses[0]:.2f} before, {losses[-1]:.2f} after, in {time.process_time() - started:.0f} CPU-s"
    )

    questions = [[{"role": "user", "content": prompt}] for prompt in held_out[:ASKED]]
    with contextlib.closing(Server(run.path, "--context=256")) as server:
        ours = [chat(server, messages, max_tokens=MOST_TOKENS).choices[0] for messages in questions]
    print(f"Replies that end by themselves: {sum(each.finish_reason == 'stop' for each in ours)} of {ASKED}")

    from transformers import AutoTokenizer

    for kind in ("hf", "gguf"):
        assert webtext.main(["export", str(run.path), f"--format={kind}", f"--out={folder / kind}"]) == 0
    model, tokenizer, same = their_model(folder / "hf"), AutoTokenizer.from_pretrained(folder / "hf"), 0
    with llama_cpp(folder / "gguf") as post:
        for messages, own in zip(questions[:COMPARED], ours, strict=False):
            tokens = their_tokens(model, their_prompt(folder / "hf", messages), MOST_TOKENS)
            (choice,) = post("/v1/chat/completions", messages=messages, temperature=0, max_tokens=MOST_TOKENS)[
                "choices"
            ]
            replies = {own.message.content, tokenizer.decode(tokens, True), choice["message"]["content"]}
            same += len(replies) == 1
    print(f"Replies that are the same in all three: {same} of {COMPARED}")


if __name__ == "__main__":
    main()
