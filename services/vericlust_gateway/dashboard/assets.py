"""The stylesheet, the script and the icon. The sign-in page needs them, so they need no token."""

import hashlib
import mimetypes
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

from vericlust_gateway.dashboard.templating import TEMPLATES

router = APIRouter()

_STATIC = files("vericlust_gateway.dashboard") / "static"
_SHARED_STYLES = [TEMPLATES.get_template(name).render() for name in ("base.css", "timeline.css")]
_CONTENTS = {each.name: each.read_bytes() for each in _STATIC.iterdir()}
_CONTENTS["dashboard.css"] = "\n".join([*_SHARED_STYLES, ""]).encode() + _CONTENTS["dashboard.css"]
ADDRESSES = {
    name: f"/static/{name}?v={hashlib.sha256(content).hexdigest()[:12]}"
    for name, content in _CONTENTS.items()
}
"""An address changes with its file, so a browser may keep the file for good."""


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _CONTENTS:
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(_CONTENTS[name], headers=headers, media_type=mimetypes.guess_type(name)[0])
