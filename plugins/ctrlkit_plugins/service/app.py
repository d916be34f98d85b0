"""The routes of the service."""

from collections.abc import AsyncIterator
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import attrs
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ctrlkit import InputError, Recipe, Record
from ctrlkit.toolkit import is_file_name, suggest
from ctrlkit_plugins.service import capabilities, documents, exports, schemas
from ctrlkit_plugins.service.config import ServiceConfig
from ctrlkit_plugins.service.errors import ApiError, build_too_large_error, convert_exception
from ctrlkit_plugins.service.guard import HEALTH_PATH, MULTIPART_OVERHEAD_BYTES
from ctrlkit_plugins.service.jobs import JobQueue, Listener
from ctrlkit_plugins.service.responses import (
    EVENT_STREAM_TYPE,
    await_unless_disconnected,
    build_json_response,
    respond_with_progress,
)

STATIC_DIRECTORY = Path(__file__).parent / "static"
JSON_TYPE, MULTIPART_TYPE = "application/json", "multipart/form-data"
CLIENT_CLOSED_STATUS = 499
_JSON_TEXT = {"type": "string", "contentMediaType": JSON_TYPE}
_ROW_OR_FILE = {
    "requestBody": {
        "required": True,
        "content": {
            JSON_TYPE: {"schema": {"$ref": "#/components/schemas/RequestRow"}},
            MULTIPART_TYPE: {
                "schema": {
                    "type": "object",
                    "required": ["file"],
                    "properties": {
                        "file": {"type": "string", "format": "binary"},
                        "targets": _JSON_TEXT,
                        "speakers": _JSON_TEXT,
                    },
                }
            },
        },
    },
    "responses": {"200": {"content": {EVENT_STREAM_TYPE: {"schema": {"type": "string"}}}}},
}
"""The OpenAPI description of a route that takes either type of body, which FastAPI cannot derive."""


class Upload(NamedTuple):
    file: UploadFile
    fields: schemas.UploadFields


def create_app(recipe: Recipe, config: ServiceConfig, jobs: JobQueue) -> FastAPI:
    """Build the application. It does no access control: wrap it in a `RequestGuard`."""
    description = capabilities.describe_capabilities(recipe, config.max_upload_bytes)
    writer_classes = capabilities.collect_writers(recipe)
    app = FastAPI(
        title="ctrlkit",
        version=version("ctrlkit"),
        lifespan=lambda _: jobs.run_scheduler(),
        max_body_size=config.max_upload_bytes + MULTIPART_OVERHEAD_BYTES,
        responses={"4XX": {"model": schemas.ErrorBody}, "5XX": {"model": schemas.ErrorBody}},
        separate_input_output_schemas=False,
        # FastAPI's documentation pages load scripts from another host, and its telemetry logs requests' errors.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    async def handle_error(_: Request, error: Exception) -> Response:
        if isinstance(error, ClientDisconnect):
            return Response(status_code=CLIENT_CLOSED_STATUS)
        if isinstance(error, HTTPException) and error.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            error = build_too_large_error(config.max_upload_megabytes)
        return convert_exception(error).build_response()

    for error_class in (ApiError, HTTPException, RequestValidationError, ValidationError, ClientDisconnect):
        app.add_exception_handler(error_class, handle_error)

    async def reserve_slot() -> AsyncIterator[None]:
        with jobs.reserve_slot():
            yield

    async def read_body(request: Request) -> AsyncIterator[schemas.RequestRow | Upload]:
        """Parse a JSON row or a form. The form's temporary file is deleted once the response has been sent."""
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().casefold()
        if media_type == JSON_TYPE:
            yield schemas.RequestRow.model_validate_json(await request.body())
        elif media_type == MULTIPART_TYPE:
            async with request.form(max_files=1) as form:
                if not isinstance(file := form.get("file"), UploadFile):
                    raise ApiError(
                        HTTPStatus.UNPROCESSABLE_ENTITY, "invalid_request", "the form needs a file in 'file'"
                    )
                if (file.size or 0) > config.max_upload_bytes:
                    raise build_too_large_error(config.max_upload_megabytes)
                yield Upload(file, schemas.UploadFields.model_validate({k: v for k, v in form.items() if k != "file"}))
        else:
            message = f"expected the Content-Type {JSON_TYPE} or {MULTIPART_TYPE}, not {media_type!r}"
            raise ApiError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message)

    async def read_records(body: schemas.RequestRow | Upload, listener: Listener | None) -> list[Record]:
        if isinstance(body, schemas.RequestRow):
            if is_file_name(recipe, body.document):
                raise InputError(
                    f"{body.document.strip()!r} is a file name or a URL, which the service never opens; "
                    "upload the file, or send its text"
                )
            return [body.build_record()]
        file, fields = body
        read_file = partial(documents.read_upload, recipe, file.file, file.filename or "", config.max_documents)
        return [
            attrs.evolve(r, targets={**r.targets, **fields.targets}, speakers={**r.speakers, **fields.speakers})
            for r in await jobs.run_job(read_file, listener)
        ]

    queued = [Depends(reserve_slot)]

    @app.get(HEALTH_PATH)
    async def get_health() -> dict[str, str | int]:
        """Report the numbers of running and queued requests. This route needs no token."""
        return {"status": "ok", "running": jobs.request_count - jobs.queued_count, "queued": jobs.queued_count}

    @app.get("/v1/capabilities")
    async def get_capabilities() -> Response:
        """List the attributes, the readable file types, the upload limit and the export formats."""
        return build_json_response(description)

    @app.post("/v1/documents", response_model=schemas.ParsedDocuments, dependencies=queued, openapi_extra=_ROW_OR_FILE)
    async def parse_documents(request: Request, body: Annotated[Any, Depends(read_body)]) -> Response:
        """Read a file or a text, and return each document's structure with a row for `/v1/summaries`."""

        async def parse(listener: Listener | None) -> dict[str, Any]:
            records = await read_records(body, listener)
            return await jobs.run_job(lambda: documents.parse_documents(recipe, records).model_dump())

        return await respond_with_progress(request, parse)

    @app.post("/v1/summaries", response_model=schemas.ResultRow, dependencies=queued, openapi_extra=_ROW_OR_FILE)
    async def create_summary(request: Request, body: Annotated[Any, Depends(read_body)]) -> Response:
        """Summarize a row or a file. With `Accept: text/event-stream`, stream each stage and accepted sentence."""

        async def summarize(listener: Listener | None) -> dict[str, Any]:
            record, *others = await read_records(body, listener)
            if others:
                raise InputError(
                    f"the file holds {len(others) + 1} documents; read it with /v1/documents, and send one"
                )
            capabilities.reject_path_targets(recipe, record.targets)
            return (await jobs.summarize(record, listener)).row()

        return await respond_with_progress(request, summarize)

    @app.post("/v1/revisions", response_model=schemas.ResultRow, dependencies=queued)
    async def create_revision(request: Request, body: schemas.RevisionRequest) -> Response:
        """Apply edits to a result, and measure its targets again. An edited sentence is marked as unverified."""
        job = jobs.run_job(partial(exports.revise_result, recipe, body))
        return build_json_response((await await_unless_disconnected(request, job)).row())

    @app.post("/v1/exports", response_class=Response, dependencies=queued)
    async def create_export(request: Request, body: schemas.ExportRequest) -> Response:
        """Apply edits as `/v1/revisions` does, and return the result as a file."""
        if not (writer_class := writer_classes.get(body.format)):
            message = f"format: unknown format {body.format!r}. {suggest(body.format, writer_classes)}"
            raise ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, "invalid_request", message)
        job = jobs.run_job(partial(exports.export_result, recipe, body, writer_class))
        return Response(
            await await_unless_disconnected(request, job),
            headers={"Content-Disposition": f'attachment; filename="summary{writer_class.suffixes[0]}"'},
            media_type=capabilities.get_media_type(writer_class),
        )

    app.frontend("/", directory=STATIC_DIRECTORY, fallback=None)
    return app
