"""The dashboard's addresses. All of them only read."""

from prometheus_client import CollectorRegistry
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from streamd.dashboard.board import Board


def routes(board: Board, registry: CollectorRegistry) -> list[BaseRoute]:
    async def page(request: Request) -> Response:
        return JSONResponse(list(board.seen))

    return [Route("/", page)]
