"""The HTTP API. Each route is one or two calls of a `Client` that acts for the request's token."""

from fastapi import FastAPI

from vericlust_gateway.v1 import (
    datasets,
    description,
    events,
    jobs,
    logins,
    pools,
    submitting,
    webhooks,
)


def install(app: FastAPI) -> None:
    for module in submitting, jobs, events, datasets, pools, logins, webhooks:
        app.include_router(module.router)
    description.install(app)
