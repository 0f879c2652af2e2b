"""Chats with a language model: python chat.py FOLDER

FOLDER holds an ONNX decoder, its tokenizer.json and its chat template, as onnxruntime-genai's builder and Optimum write
them. It needs `pip install tokenizers jinja2`. An empty line starts a new conversation, and Ctrl-C ends a reply.
"""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import kernsmith


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {}


def refuse(message: str) -> NoReturn:
    raise ValueError(message)


class Template:
    """The model's own way to write a conversation, and the tokens that end a reply."""

    def __init__(self, folder: Path, tokenizer: Tokenizer) -> None:
        config, file = read_json(folder / "tokenizer_config.json"), folder / "chat_template.jinja"
        source = file.read_text(encoding="utf-8-sig") if file.exists() else config.get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not source:
            refuse(f"{folder} has no chat template")
        named = {key: config[key] for key in ("bos_token", "eos_token") if config.get(key)}
        special = {key: token if isinstance(token, str) else token["content"] for key, token in named.items()}
        helpers = {"raise_exception": refuse, "strftime_now": time.strftime}
        jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self.template = jinja.from_string(source, globals=special | helpers)

        configs = [
            read_json(folder / "genai_config.json").get("model", {}),
            read_json(folder / "generation_config.json"),
        ]
        stated = [tokenizer.token_to_id(special.get("eos_token", "")), *(each.get("eos_token_id") for each in configs)]
        self.stop = {token for ids in stated if ids is not None for token in (ids if isinstance(ids, list) else [ids])}

    def prompt(self, messages: list[dict[str, str]]) -> str:
        return str(self.template.render(messages=messages, add_generation_prompt=True))


class Chat:
    def __init__(self, options: argparse.Namespace) -> None:
        if not (file := options.folder / "tokenizer.json").exists():
            refuse(f"{options.folder} has no tokenizer.json")
        self.tokenizer = Tokenizer.from_file(str(file))
        self.template = Template(options.folder, self.tokenizer)
        self.decoder = kernsmith.Decoder(options.folder, context=options.context)
        self.sampling = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "seed")}
        self.max_tokens: int = options.max_tokens

    def reply(self, messages: list[dict[str, str]]) -> Iterator[str]:
        # A template may rewrite earlier turns, so the cache is kept as far as it still agrees.
        ids, held = (
            self.tokenizer.encode(self.template.prompt(messages), add_special_tokens=False).ids,
            self.decoder.tokens,
        )
        shared = next((at for at, (new, old) in enumerate(zip(ids, held)) if new != old), min(len(ids), len(held)))
        self.decoder.rewind(shared)
        self.decoder.feed(ids[shared:])

        stream, count = DecodeStream(skip_special_tokens=True), min(self.max_tokens, self.decoder.context - len(ids))
        for token in self.decoder.generate(count, stop=self.template.stop, **self.sampling):
            if token not in self.template.stop:
                yield stream.step(self.tokenizer, token) or ""


def converse(chat: Chat) -> None:
    messages: list[dict[str, str]] = []
    while True:
        if not (line := input("> " if sys.stdin.isatty() else "").strip()):
            messages = []
            continue
        asked, reply = [*messages, {"role": "user", "content": line}], ""
        try:
            for piece in chat.reply(asked):
                print(piece, end="", flush=True)
                reply += piece
        except KeyboardInterrupt:
            pass
        except ValueError as error:
            print(f"error: {error}; an empty line starts a new conversation", file=sys.stderr)
            continue
        print()
        messages = [*asked, {"role": "assistant", "content": reply}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--context", type=int, help="the most tokens in a conversation")
    parser.add_argument("--max-tokens", type=int, default=1024, help="the most tokens in a reply")
    parser.add_argument("--temperature", type=float, default=0.7)
    parser.add_argument("--top-k", type=int)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int)
    try:
        chat = Chat(parser.parse_args())
    except (ValueError, OSError, NotImplementedError, MemoryError) as error:
        sys.exit(f"error: {error}")
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        converse(chat)


if __name__ == "__main__":
    main()
