from django import forms
from django.contrib import admin

from benchmarks.host.models import Article, PlainArticle
from editor_actions.admin import EditorActionsMixin

admin.site.register(PlainArticle)


class ArticleForm(forms.ModelForm):
    """As hosts write them: with a field of its own making, and a rule."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.fields["description"].help_text = "Shown in search results."

    def clean(self):
        values = super().clean()
        if values.get("description") == values.get("title"):
            raise forms.ValidationError("The description must differ from the title.")
        return values


@admin.register(Article)
class ArticleAdmin(EditorActionsMixin, admin.ModelAdmin):
    pass
