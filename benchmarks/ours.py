"""This product as a contestant, through its public API with every check on."""

from django.apps import apps

from benchmarks import work
from benchmarks.host import site
from benchmarks.storage import stored_bytes


class Contestant:
    def __init__(self, url, folder, closing_reply, own_form=False):
        self.editor, self.approver = site.start(url, folder)
        from approvals import api as approvals
        from editor_actions import api as actions

        self.approvals, self.actions = approvals, actions
        self.model = apps.get_model("host.Article")
        if own_form:
            from django.contrib import admin

            from benchmarks.host.admin import ArticleForm

            admin.site.get_model_admin(self.model).form = ArticleForm
        self.path = folder / "db.sqlite3"
        apps.get_model("agent_runtime.Configuration").objects.update(closing_reply=closing_reply)

    def add_records(self, keys):
        site.add_articles(keys)

    def propose(self, keys):
        self.actions.start_batch(self.editor, site.ACTION, self.model, keys)

    def propose_singly(self, keys):
        for key in keys:
            self.propose([key])

    def propose_all(self, keys):
        inputs = self.editor, site.ACTION, self.model, keys
        return site.wait_for(self.actions.start_batch(*inputs, background=True))

    def approve(self, keys):
        for proposal in self.approvals.pending(self.approver):
            self.approvals.approve(self.approver, proposal.run_id, proposal.digest)

    def written(self):
        return self.model.objects.filter(description=work.DESCRIPTION).count()

    def stored(self):
        return stored_bytes(self.path, skip=self.model._meta.db_table)
