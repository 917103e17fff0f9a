"""Run roc-validator with no network. The one document that it fetches comes with the rocrate package."""

from importlib.resources import files
from unittest import mock

import requests
from rocrate_validator import services
from rocrate_validator.utils.http import HttpRequester


def _bundled_context(_, address, **__):
    response = requests.Response()
    response.status_code = 200 if address.endswith("/context") else 404
    response.headers["Content-Type"] = "application/ld+json"
    response._content = (files("rocrate") / "data" / "ro-crate.jsonld").read_bytes()
    return response


def crate_issues(folder):
    settings = {"rocrate_uri": str(folder), "profile_identifier": "workflow-run-crate-0.5", "offline": True}
    with mock.patch.multiple(HttpRequester, get=_bundled_context, head=_bundled_context, create=True):
        return [issue.message for issue in services.validate(settings).get_issues()]
