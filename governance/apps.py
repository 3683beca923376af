from django.apps import AppConfig


class GovernanceConfig(AppConfig):
    name = "governance"

    def ready(self) -> None:
        from governance.review.publication import cover_new_tools
        from memory.tools.catalogue import tools_added

        tools_added.connect(cover_new_tools)
