import uuid

from django.core.validators import MaxValueValidator
from django.db import models


class Category(models.Model):
    code = models.CharField(max_length=40, primary_key=True)
    name = models.CharField(max_length=100)
    blurb = models.TextField(blank=True)

    def __str__(self):
        return self.name


class Product(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    title = models.CharField(max_length=100)
    title_de = models.CharField(max_length=100, blank=True)
    body = models.TextField(blank=True)
    body_de = models.TextField(blank=True)
    teaser = models.CharField(max_length=80, blank=True)
    sku = models.CharField(max_length=20, null=True, blank=True, unique=True)
    size = models.CharField(max_length=1, blank=True, choices=[("s", "Small"), ("l", "Large")])
    rating = models.IntegerField(null=True, blank=True, validators=[MaxValueValidator(5)])
    category = models.ForeignKey(Category, models.SET_NULL, null=True, blank=True)
    photo = models.ImageField(blank=True)

    def __str__(self):
        return self.title

    def save(self, **options):
        self.sku = self.sku and self.sku.upper()
        super().save(**options)


class SaleProduct(Product):
    class Meta:
        proxy = True
