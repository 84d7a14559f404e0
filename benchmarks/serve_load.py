"""The server with one client, with 16, and under overload. Further arguments go to `webtext serve`.

python benchmarks/serve_load.py [--tokens 64] [--overload-seconds 30] [--precision int8]

The clients share the server's cores. The server pads its batches, so the texts are the same alone and together. That
costs a lone client some speed, which --batch-size 1 gives back.
"""

import argparse
import asyncio
import collections
import re
import statistics
import subprocess
import sys
import time

import aiohttp
import psutil

CLIENTS, FLOOD, TARGET = 16, 200, 4.0
SUBJECTS = "river market teacher engine forest book port winter doctor bridge town garden comet violin desert mine"


async def ask(session, subject, tokens):
    order = {"prompt": f"The story of the old {subject} begins", "max_tokens": tokens, "temperature": 0}
    async with session.post("/v1/completions", json=order) as response:
        return response.status, await response.json()


async def throughput(session, tokens):
    """Return whether the texts are the same and the target is met."""

    async def one_by_one(asks):
        return [await each for each in asks]

    await asyncio.gather(*(ask(session, subject, 4) for subject in SUBJECTS.split()))  # warms up
    rates, texts = [], []
    for name, run in (("one client", one_by_one), (f"{CLIENTS} clients", lambda asks: asyncio.gather(*asks))):
        started = time.perf_counter()
        replies = [reply for _, reply in await run([ask(session, subject, tokens) for subject in SUBJECTS.split()])]
        rates.append(sum(reply["usage"]["completion_tokens"] for reply in replies) / (time.perf_counter() - started))
        texts.append([reply["choices"][0]["text"] for reply in replies])
        print(f"{name}: {rates[-1]:.1f} tokens/s, {rates[-1] / rates[0]:.2f}x")
    print(f"{sum(alone == together for alone, together in zip(*texts, strict=True))} of {CLIENTS} texts are the same")
    return texts[0] == texts[1] and rates[1] >= TARGET * rates[0]


async def overload(session, server, seconds):
    """Return whether the excess was refused, and memory stayed within 5%."""
    statuses, refusals = collections.Counter(), []

    async def client(number):
        while True:
            started = time.perf_counter()
            status, _ = await ask(session, f"house at number {number}", 8 + number % 16)
            statuses[status] += 1
            if status != 200:
                refusals.append(time.perf_counter() - started)
                await asyncio.sleep(0.5)

    def megabytes():
        return sum(process.memory_info().rss for process in (server, *server.children(recursive=True))) / 1e6

    memory, clients = [megabytes()], [asyncio.create_task(client(number)) for number in range(FLOOD)]
    for _ in range(6):
        await asyncio.sleep(seconds / 6)
        memory.append(megabytes())
    for task in clients:
        task.cancel()
    print(
        f"{FLOOD} clients for {seconds} s: {dict(statuses)}; median refusal {statistics.median(refusals) * 1e3:.0f} ms"
    )
    print("MB before and during it:", *(f"{value:,.0f}" for value in memory))
    return statuses.keys() == {200, 429} and max(memory) < 1.05 * memory[0]


async def main(args, server, url):
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        return all([await throughput(session, args.tokens), await overload(session, server, args.overload_seconds)])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="openai-community/gpt2")
parser.add_argument("--tokens", type=int, default=64)
parser.add_argument("--overload-seconds", type=int, default=30)
args, flags = parser.parse_known_args()
command = [sys.executable, "-m", "webtext", "serve", args.model, "--port=0", *flags]
with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        said = ""
        while not (found := re.search(r"http://127\.0\.0\.1:\d+", said)):
            said += server.stderr.readline() or sys.exit(said)
        met = asyncio.run(main(args, server, found[0]))
    finally:
        server.terminate()
sys.exit(not met)
