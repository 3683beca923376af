"""A program that gives a site its project and members, and prints their tokens and a session. It saves five starts."""

import json
import os

import django


def main():
    from django.test import Client

    from governance.access.projects import create_project
    from governance.access.tokens import issue_token
    from mpr_site.database.upgrades import prepare_database
    from tests.sample import member

    prepare_database()
    project = create_project(name="desk")
    keys = {}
    for name, role in {"qa": "qa", "rita": "reviewer", "ravi": "reviewer", "admin": "admin"}.items():
        actor = member(project, name, role)
        keys[name] = issue_token(actor=actor, member=project.members.get(user=actor.user), role=role)
    browser = Client()
    browser.force_login(actor.user)
    print(json.dumps(keys | {"session": browser.session.session_key}))


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "mpr_site.settings"
    django.setup()
    main()
