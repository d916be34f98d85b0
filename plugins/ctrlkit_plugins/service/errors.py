"""The mapping from exceptions to HTTP error responses."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

import ctrlkit

MAX_REPORTED_PROBLEMS = 5
_STATUS_BY_ERROR = {
    ctrlkit.InputError: (HTTPStatus.UNPROCESSABLE_ENTITY, "input_error"),
    ctrlkit.UnanswerableError: (HTTPStatus.UNPROCESSABLE_ENTITY, "unanswerable_error"),
    ctrlkit.TargetError: (HTTPStatus.UNPROCESSABLE_ENTITY, "target_error"),
    ctrlkit.NoSummaryError: (HTTPStatus.UNPROCESSABLE_ENTITY, "no_summary_error"),
    ctrlkit.ComponentError: (HTTPStatus.INTERNAL_SERVER_ERROR, "component_error"),
    ctrlkit.BackboneError: (HTTPStatus.BAD_GATEWAY, "backbone_error"),
    ctrlkit.DocumentError: (HTTPStatus.UNPROCESSABLE_ENTITY, "document_error"),
    ctrlkit.UsageError: (HTTPStatus.SERVICE_UNAVAILABLE, "usage_error"),
}
"""Subclasses precede their bases."""
_TYPE_BY_STATUS = {404: "not_found", 405: "method_not_allowed", 413: "too_large"}


class ApiError(Exception):
    """An error as a client receives it."""

    def __init__(self, status: int, error_type: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
        # A message may quote a lone surrogate from the request, which has no UTF-8 form.
        self.body: dict[str, Any] = {
            "error": {"type": error_type, "message": message.encode(errors="replace").decode()}
        }

    def build_response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, self.headers)


def build_too_large_error(max_megabytes: float) -> ApiError:
    message = f"the request is larger than the limit of {max_megabytes:g} MB"
    return ApiError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", message)


def convert_exception(error: Exception) -> ApiError:
    """Return the error to send for `error`. An unexpected exception is logged, and its text is not sent."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        error_type = _TYPE_BY_STATUS.get(error.status_code, "invalid_request")
        return ApiError(error.status_code, error_type, error.detail, error.headers)
    if isinstance(error, ValidationError | RequestValidationError):
        problems = map(_describe_problem, error.errors()[:MAX_REPORTED_PROBLEMS])
        return ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, "invalid_request", "; ".join(problems))
    for error_class, (status, error_type) in _STATUS_BY_ERROR.items():
        if isinstance(error, error_class):
            return ApiError(status, error_type, str(error))
    logging.getLogger(__name__).error("A request failed", exc_info=error)
    return ApiError(HTTPStatus.INTERNAL_SERVER_ERROR, "internal_error", "an unexpected error; see the service's log")


def _describe_problem(problem: Mapping[str, Any]) -> str:
    location = ".".join(map(str, problem["loc"])) or "body"
    if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
        return f"{location}: unknown field (a target belongs in the JSON object 'targets')"
    return f"{location}: {problem['msg']}"
