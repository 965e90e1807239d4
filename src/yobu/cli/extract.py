"""`yobu extract`: documents in, JSON Lines out."""

# ruff: noqa: B008  (the option groups are frozen)

import sys
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from yobu.cli.options import NO_MODEL, GenerationOptions, ModelOptions
from yobu.cli.terminal import note, reserved_stdout
from yobu.errors import RequestError, YobuError
from yobu.extraction.documents import Document, InputForm, Kind, find_files, read_documents
from yobu.extraction.journal import Journal, Record
from yobu.printable import json_line
from yobu.resumable import locked
from yobu.texts import read_argument


def extract(
    model: str | None = None,
    /,
    *inputs: Path,
    schema: str | None = None,
    instruction: str = "Extract the data from the document.",
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    read_as: Kind | None = None,
    field: str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    header_line: int | None = None,
    batch: int = 16,
    generation: GenerationOptions = GenerationOptions(),
    loading: ModelOptions = ModelOptions(),
) -> int:
    """Turn documents into JSON Lines of one schema, in order. The exit status is 1 if any document failed.

    Args:
        model: A Hugging Face id, a folder, a .gguf file, REPO:QUANT or a server's URL.
        inputs: Files and folders. Without any, standard input is read.
        schema: A JSON Schema file, or a Pydantic model as FILE.py or FILE.py:NAME.
        instruction: What the model is told to do with each document.
        output: Write here, and resume from what an earlier run wrote here.
        read_as: What an input holds, where its suffix does not say: one text, or one in each line or row.
        field: The column or key that holds the text. By default the model sees the whole record.
        encoding: That of inputs with no byte-order mark, such as cp1252, shift_jis, gbk or cp949.
        separator: The character between a table's cells, or "tab", where it is not detected rightly.
        header_line: The line of a table's header, where it is not detected rightly; 0 if there is none.
        batch: How many documents are in flight at once.
    """
    from yobu.options import make_request
    from yobu.progress import track
    from yobu.tools.files import load_schema
    from yobu.tools.fingerprints import first_schema
    from yobu.tools.results import jsonable
    from yobu.tools.types import typed_schema

    if not model:
        raise RequestError(NO_MODEL)
    if not schema or (not inputs and sys.stdin.isatty()):
        raise RequestError("Give a schema and some documents: yobu extract MODEL --schema FILE INPUT...")
    if batch < 1:
        raise RequestError(f"--batch must be at least 1, not {batch}.")
    system = read_argument(instruction, "--instruction")
    form = InputForm(read_as, field, encoding, "\t" if separator in ("tab", "\\t") else separator, header_line)

    async def work(document: Document) -> Record:
        if document.error:
            return {"error": document.error}
        if known := journal and journal.recall(document.text):
            return known
        # The instruction comes first, so that every document finds it in the prefix cache.
        messages = [{"role": "system", "content": system}, {"role": "user", "content": document.text}]
        try:
            return {"data": jsonable(await loaded.aextract(messages, into, **generation.keywords()))}
        except YobuError as error:
            return {"error": str(error)}

    with reserved_stdout() as stdout, locked(output) if output else nullcontext():
        into = load_schema(schema)
        make_request(generation.keywords(), raw_prompt="")  # mistakes show before a long download does
        wanted = typed_schema(into).schema
        files = find_files(inputs or [Path("-")], skip=output.resolve() if output else None)
        documents = list(read_documents(files, form, lambda remark: note(remark, "yellow")))
        if not documents:
            raise RequestError("The inputs hold no documents. (A CSV file's first row is its header.)")
        journal = (
            Journal(output, [model, wanted, instruction], [model, first_schema(into), instruction]) if output else None
        )
        failures = 0
        with (
            loading.load(model, max_queue=max(batch, 256)) as loaded,
            closing(_in_order(work, documents, batch)) as records,
        ):
            # Records that go to the terminal show the progress themselves, and would run through a bar.
            shown = sys.stderr.isatty() and (journal is not None or not stdout.isatty())
            for document, record in track(zip(documents, records, strict=True), "Documents", len(documents), shown):
                if "error" in record:
                    failures += 1
                    note(f"{document.source}: {record['error']}", "red")
                if journal:
                    journal.add({"source": document.source} | record, document.text)
                else:
                    print(json_line({"source": document.source} | record), file=stdout)
        if journal:
            journal.finish(files)
    if failures:
        note(f"{failures:,} of {len(documents):,} documents failed.", "red")
    return 1 if failures else 0


def _in_order(
    work: Callable[[Document], Coroutine[Any, Any, Record]], documents: Sequence[Document], batch: int
) -> Generator[Record, None, None]:
    """`batch` documents share the model's passes. More wait behind them, so that one slow document idles no place."""
    import asyncio
    from concurrent.futures import Future

    from yobu import bridge

    places = asyncio.Semaphore(batch)
    started: deque[Future[Record]] = deque()

    async def in_turn(document: Document) -> Record:
        async with places:
            return await work(document)

    try:
        for document in documents:
            started.append(bridge.spawn(in_turn(document)))
            if len(started) == 4 * batch:
                yield started[0].result()
                started.popleft()
        for future in started:
            yield future.result()
    finally:
        for future in started:
            future.cancel()
