from django.contrib import admin

from benchmarks.host.models import Article, PlainArticle
from editor_actions.admin import EditorActionsMixin

admin.site.register(PlainArticle)


@admin.register(Article)
class ArticleAdmin(EditorActionsMixin, admin.ModelAdmin):
    pass
