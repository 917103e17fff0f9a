"""Run roc-validator on a folder with no network. The one document that it fetches comes with the rocrate package."""

import sys
from importlib.resources import files

import requests
from rocrate_validator import services
from rocrate_validator.utils.http import HttpRequester


def bundled_context(_, address, **__):
    response = requests.Response()
    response.status_code = 200 if address.endswith("/context") else 404
    response.headers["Content-Type"] = "application/ld+json"
    response._content = (files("rocrate") / "data" / "ro-crate.jsonld").read_bytes()
    return response


HttpRequester.get = HttpRequester.head = bundled_context
result = services.validate({"rocrate_uri": sys.argv[1], "profile_identifier": "workflow-ro-crate-1.0", "offline": True})
for issue in result.get_issues():
    print(issue.check.identifier, issue.message)
sys.exit(not result.passed())
