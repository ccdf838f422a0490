"""The HTTP client behind `tightfold run` and `tightfold predict`."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import httpx
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from tightfold.cli import stack


@dataclass(frozen=True)
class Client:
    http: httpx.Client
    keep_alive: Callable[[], None]

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self.http.request(method, path, **options)
        except httpx.TransportError as error:
            raise click.ClickException(f"No answer from {self.http.base_url}: {error}") from None
        if not response.is_success:
            ours = response.headers.get("content-type") == "application/problem+json"
            raise click.ClickException(
                response.json()["detail"] if ours else f"{path} answered {response.status_code}."
            )
        return response

    def send_files(self, path: str, matrix: Path, samples: Path | None, fields: dict[str, str]) -> Any:
        with contextlib.ExitStack() as opened:
            given = {"matrix": matrix, "samples": samples}
            files = {name: opened.enter_context(file.open("rb")) for name, file in given.items() if file}
            return self.call("POST", path, files=files, data=fields).json()

    def finish(self, request: dict[str, Any]) -> Any:
        """Submit a job and follow it to its success. Ctrl-C cancels it."""
        job = self.call("POST", "/v1/jobs", json=request).json()
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task(job["type"], total=1)
            try:
                while job["status"] in ("queued", "running"):
                    self.keep_alive()
                    job = self.call("GET", job["links"]["self"], headers={"Prefer": "wait=0.25"}).json()
                    bar.update(task, completed=job["progress"], description=f"{job['type']}: {job['status']}")
            except KeyboardInterrupt:
                self.call("POST", f"{job['links']['self']}/cancel")
                raise
        if job["status"] != "succeeded":
            raise click.ClickException(job["error"]["detail"] if job["error"] else "The job was canceled.")
        return job


@contextlib.contextmanager
def connect(url: str | None, key: str | None, *, will_draw: bool = False) -> Iterator[Client]:
    """To the service at `url`, or else to a temporary one."""
    with contextlib.ExitStack() as cleanup:
        own = None
        if url is None:
            own, url, key = cleanup.enter_context(stack.temporary(will_draw=will_draw))
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        timeout = httpx.Timeout(3600, connect=10)
        http = cleanup.enter_context(
            httpx.Client(base_url=url, headers=headers, timeout=timeout, trust_env=own is None)
        )
        yield Client(http, own.revive if own else lambda: None)
