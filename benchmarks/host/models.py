from django.db import models


class Article(models.Model):
    title = models.CharField(max_length=200)
    body = models.TextField()
    description = models.CharField(max_length=160, blank=True)

    def __str__(self):
        return self.title


class PlainArticle(Article):
    """The same records in an admin without the mixin."""

    class Meta:
        proxy = True
