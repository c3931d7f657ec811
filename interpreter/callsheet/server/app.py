"""The web application: the routes, the page's files, and the guards around them."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from pydantic.alias_generators import to_camel

from callsheet.core.records import JsonObject
from callsheet.server import completions, library_routes, mcp_routes, run_routes, timeline
from callsheet.server.errors import ErrorBody, handle_errors
from callsheet.server.guards import Guards
from callsheet.server.probes import Probes
from callsheet.server.shapes import RECORD_SCHEMAS, answers
from callsheet.server.site import Site

_PAGE = Path(__file__).with_name("page")
# Not left to `mimetypes`, which on Windows reads the registry, where .js is often text/plain.
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".png": "image/png",
    ".svg": "image/svg+xml",
}


class _App(FastAPI):
    def openapi(self) -> JsonObject:
        document = super().openapi()
        document["components"]["schemas"].update(RECORD_SCHEMAS)
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
        return document


def create_app(site: Site, token: str, allowed_hosts: Iterable[str] = ()) -> FastAPI:
    """`allowed_hosts` are the names that it answers to, besides loopback's."""
    app = _App(
        title="Callsheet",
        version=version("callsheet"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"description": "Refused", **answers(ErrorBody)[200]}},
        generate_unique_id_function=lambda route: to_camel(route.name),
    )
    app.state.site = site
    handle_errors(app)
    for router in (run_routes.router, library_routes.router, mcp_routes.router):
        app.include_router(router, prefix="/api")
    app.include_router(completions.router)
    app.include_router(timeline.router, include_in_schema=False)
    app.add_middleware(Guards, token, allowed_hosts, _add_page(app))
    app.add_middleware(Probes, site.host, lambda: site.is_stopping)
    return app


def _add_page(app: FastAPI) -> list[str]:
    """Each file gets a route of its own, so no path in a request reaches the file system."""
    found = (file for file in _PAGE.rglob("*") if file.suffix in _MEDIA_TYPES)
    files = {
        f"/{file.relative_to(_PAGE).as_posix()}".removesuffix("index.html"): file for file in found
    }

    def page_file(request: Request) -> Response:
        file = files[request.scope["path"]]
        return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])

    for path in files:
        app.add_route(path, page_file, include_in_schema=False)
    return list(files)
