import datetime
import uuid

from django.core.validators import MaxValueValidator
from django.db import models
from django.utils import timezone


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


class Tag(models.Model):
    name = models.CharField(max_length=40)

    def __str__(self):
        return self.name


class Notice(models.Model):
    """A model with the habits that real ones have."""

    title = models.CharField(max_length=100, unique_for_date="day")
    day = models.DateField(default=datetime.date(2027, 1, 1))
    summary = models.TextField(null=True, blank=True)  # noqa: DJ001
    status = models.CharField(max_length=5, default="draft", choices={"draft": "D", "live": "L"})
    level = models.IntegerField(default=2, choices={1: "Beginner", 2: "Expert"})
    live_at = models.DateTimeField(null=True, blank=True)
    title_no = models.CharField(max_length=20, blank=True)
    api_key = models.CharField(max_length=60, blank=True)
    reading_time = models.DurationField(null=True, blank=True)
    tags = models.ManyToManyField(Tag, blank=True)

    def __str__(self):
        return self.title

    def clean(self):
        if self.status == "live" and self.live_at is None:
            self.live_at = timezone.now()


class Remark(models.Model):
    notice = models.ForeignKey(Notice, models.CASCADE, related_name="remarks")
    text = models.TextField()

    def __str__(self):
        return self.text
