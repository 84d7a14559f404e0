"""Serve a model with OpenAI's completions and chat API. Concurrent requests share batches."""

import argparse
import contextlib
import functools
import ipaddress
import os
from pathlib import Path

from webtext.commands.model_flags import add_deployment, add_model, whole_number
from webtext.core.errors import require
from webtext.core.progress import say

_KEY_VARIABLE = "WEBTEXT_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen (default: 127.0.0.1)")
    parser.add_argument(
        "--port", type=whole_number(0, 65535), default=8000, metavar="N", help="0 takes a free one (default: 8000)"
    )
    parser.add_argument(
        "--api-key", metavar="KEY", help=f"require this key; {_KEY_VARIABLE} does so without showing it to other users"
    )
    parser.add_argument(
        "--queue", type=whole_number(0), default=64, metavar="N", help="completions that may wait (default: 64)"
    )
    parser.add_argument(
        "--max-body-bytes", type=whole_number(1), default=1 << 20, metavar="N", help="of a request (default: 1 MiB)"
    )
    parser.add_argument(
        "--context",
        type=whole_number(1),
        metavar="N",
        help="tokens of a prompt and its completion (default: the model's)",
    )
    parser.add_argument("--chat-template", type=Path, metavar="FILE", help="a Jinja template (default: the model's)")
    add_deployment(parser, 16, "completions that are written at once")


def run(args: argparse.Namespace) -> int:
    key = os.environ.get(_KEY_VARIABLE) if args.api_key is None else args.api_key
    require(key is None or bool(key.strip()), f"The API key is empty. Give one, or drop --api-key and {_KEY_VARIABLE}.")

    from webtext.train.chat.encoder import ChatEncoder
    from webtext.train.checkpoint.locate import config_of, locate_model
    from webtext.train.checkpoint.tokens import read_template
    from webtext.train.infer.deployment import Deployment
    from webtext.train.infer.vocabulary import Vocabulary
    from webtext.train.model.families import require_causal
    from webtext.train.serve.api import Service
    from webtext.train.serve.server import FINISHING, bind, serve

    deployment = Deployment.choose(locate_model(args.model, say), args.tp, args.precision, args.pp)
    require_causal(config_of(deployment.model), "`webtext serve`")
    name = os.path.basename(os.path.abspath(args.model)) if os.path.exists(args.model) else args.model
    longest = config_of(deployment.model).context
    context = args.context or longest
    require(context <= longest, f"--context {context} is more than the model's context of {longest:,} tokens.")
    vocabulary = Vocabulary(deployment.model)
    source = read_template(args.chat_template) if args.chat_template else vocabulary.chat_template
    chat = ChatEncoder(vocabulary.definition, source, vocabulary.special_tokens) if source else None
    service = Service(name, context, args.batch_size, args.queue, args.max_body_bytes, key and key.strip(), chat)
    # Under a launcher every rank comes here, and only the first listens.
    with bind(args.host, args.port if deployment.is_main else 0) as listener:
        if deployment.is_main and not key and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            say(f"Anyone who can reach {args.host} can use the model. Set {_KEY_VARIABLE} to require a key.")
        work = functools.partial(serve, service, vocabulary, listener, say)
        with contextlib.suppress(KeyboardInterrupt):  # it is how a server is meant to end
            deployment.run(work, args.batch_size, context, FINISHING)
    return 0
