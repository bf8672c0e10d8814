"""The dashboard: pages that are rendered here, and that a small script keeps up to date.

Every page asks the owner with its reader's own token, so it can show nothing that the token
could not fetch.
"""

from fastapi import APIRouter, FastAPI

from vericlust_gateway.dashboard import actions, assets, signing_in, views


def install(app: FastAPI) -> None:
    """Add the dashboard's routes."""
    routers: list[APIRouter] = [assets.router, signing_in.router, views.router, actions.router]
    for router in routers:
        app.include_router(router, include_in_schema=False)
