"""The commands that call the service."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tightfold.cli.client import Client, connect

_Command = TypeVar("_Command", bound=Callable[..., Any])
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _pairs(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter("expected NAME=VALUE")
    return dict(pair.split("=", 1) for pair in given)


def _takes_a_matrix(command: _Command) -> _Command:
    field_help = "A field of the upload, such as orientation=samples_in_rows or scale=counts. May be repeated."
    for parameter in (
        click.option("--key", envvar="TIGHTFOLD_API_KEY", help="The API key for --url.  [env: TIGHTFOLD_API_KEY]"),
        click.option("--url", help="A running service. Without it, a temporary one is started."),
        click.option("--field", "fields", multiple=True, callback=_pairs, metavar="NAME=VALUE", help=field_help),
        click.option("--samples", type=_FILE, help="A sample sheet or CLS file."),
        click.argument("matrix", type=_FILE),
    ):
        command = parameter(command)
    return command


def _warn(answer: dict[str, Any]) -> None:
    for warning in answer["warnings"]:
        click.echo(f"Warning ({warning['code']}): {warning['message']}", err=True)


def _save(client: Client, job: dict[str, Any], out: Path) -> None:
    links = {"result.json": job["links"]["result"], "model.json": job["model_id"] and f"{job['links']['model']}/export"}
    links |= {item["name"]: item["url"] for item in client.call("GET", job["links"]["artifacts"]).json()["items"]}
    for name, link in links.items():
        if link:
            (out / Path(name).name).write_bytes(client.call("GET", link).content)
    click.echo((out / "summary.txt").read_text("utf-8"))
    click.echo(f"Saved to {out}. Open {out / 'report.html'}.")


@click.command()
@_takes_a_matrix
@click.option("--spec", type=_FILE, required=True, help="A JSON file that holds an `analysis` object.")
@click.option("--seed", default=0, show_default=True, help="The same data, analysis and seed give the same numbers.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save the result, the model and the artifacts in this folder, and print a summary instead of the result.",
)
def run(
    matrix: Path,
    samples: Path | None,
    fields: dict[str, str],
    url: str | None,
    key: str | None,
    spec: Path,
    seed: int,
    out: Path | None,
) -> None:
    """Run one analysis on MATRIX, and print its result as JSON."""
    try:
        analysis = json.loads(spec.read_bytes())
    except ValueError as error:
        raise click.ClickException(f"{spec} is not JSON: {error}.") from None
    if out:
        if any(out.glob("*")):
            raise click.ClickException(f"{out} is not empty. Name a new folder, so that two runs cannot be mixed up.")
        out.mkdir(parents=True, exist_ok=True)
    with connect(url, key, will_draw=out is not None) as client:
        dataset = client.send_files("/v1/datasets", matrix, samples, {"name": matrix.name} | fields)
        _warn(dataset)
        job = client.finish({"dataset_id": dataset["id"], "analysis": analysis, "seed": seed})
        if out:
            _save(client, job, out)
        else:
            result = client.call("GET", job["links"]["result"])
            _warn(result.json())
            click.echo(result.content)


@click.command()
@_takes_a_matrix
@click.option("--model", required=True, help="An exported model's file, or the id of a model at --url.")
def predict(
    matrix: Path, samples: Path | None, fields: dict[str, str], url: str | None, key: str | None, model: str
) -> None:
    """Classify the samples of MATRIX, and print the predictions as JSON."""
    imported = Path(model).is_file()
    if not imported and not (url and model.startswith("model_")):
        raise click.ClickException(f"There is no file {model}. Give a model.json, or a model's id with --url.")
    with connect(url, key) as client, contextlib.ExitStack() as cleanup:
        if imported:
            model = client.call("POST", "/v1/models", content=Path(model).read_bytes()).json()["id"]
            cleanup.callback(client.call, "DELETE", f"/v1/models/{model}")
        answer = client.send_files(f"/v1/models/{model}/predictions", matrix, samples, fields)
    _warn(answer)
    click.echo(json.dumps(answer, indent=2))
